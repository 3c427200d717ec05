"""Where everything in a cell is, in metres: the settings, improved by the calibration if there is one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.core.documents import choices
from cell.core.errors import InputError
from cell.geometry.chain import Chain
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.station.arm import installed, plugin
from cell.station.body import Body, Capsule
from cell.station.hand import Hand
from cell.station.mounts import camera_boxes, carried
from cell.station.sections import CameraSettings, PlaceSettings, direction
from cell.station.settings import Settings

TOOL = "the tool"
CLOSE_MARGIN = 0.002
"""The fingers' clearance on a slow, straight move, before the arm's own error is added."""
SPOT_MM = 60  # the side of the square that is kept for a place without a size
WALL = 0.003  # a tray's
ON_TABLE = 0.003  # metres within which a part's lowest point counts as on the table or a tray's floor
BLIND_ROLL = math.radians(30)
"""How far a hand may roll from where it was found, while the roll's zero, and so the cable's slack, is unknown."""


@dataclass(frozen=True, eq=False)
class Area:
    """Where parts may lie: the work area, or a place."""

    name: str
    """As messages call it."""
    box: Array
    """(2, 3) corners: from its floor up to the tallest part."""
    walls: tuple[Array, ...] = ()
    """Such boxes for a tray's floor and rim."""

    @classmethod
    def of(cls, name: str, place: PlaceSettings, base_from_table: Pose, tallest: float) -> Area:
        """From a place's settings. Its box is `tallest` metres high."""
        centre, half = np.divide(place.centre_mm, 1000), np.divide(place.size_mm or (SPOT_MM, SPOT_MM), 2000)
        table_z = _height_at(base_from_table, centre)
        (left, near), (right, far) = centre - half, centre + half
        floor, rim = table_z + place.floor_mm / 1000, table_z + place.rim_mm / 1000
        walls = [[(left, near, table_z), (right, far, floor)]] * bool(place.floor_mm)
        if place.rim_mm:
            walls += [[(x, near - WALL, table_z), (x + WALL, far + WALL, rim)] for x in (left - WALL, right)]
            walls += [[(left, y, table_z), (right, y + WALL, rim)] for y in (near - WALL, far)]
        box = np.array([(left, near, floor), (right, far, floor + tallest)])
        return cls(f"the place {name}", box, tuple(np.array(walls)))

    @property
    def floor(self) -> float:
        """The height in the base at which parts rest here."""
        return float(self.box[0, 2])

    def holds(self, point: Array) -> bool:
        """Whether a point lies over it."""
        return bool(((self.box[0, :2] <= point[:2]) & (point[:2] <= self.box[1, :2])).all())


@dataclass(frozen=True, eq=False)
class Layout:
    """The cell's geometry in metres, from its settings and its calibration."""

    body: Body
    """With the cell's own limits, and the joint offsets built in: its chain takes the joints as they are reported."""
    lens: Lens
    flange_from_camera: Pose
    hand: tuple[Capsule, ...]
    """What the flange carries, but for a gripper's fingers; last, the camera."""
    base_from_table: Pose
    work_area: Array
    """(2, 3): the lowest and the highest corner of the box in which parts may stand."""
    keep_out: dict[str, Array]
    """Such boxes by name, in the frame that stands still in the room."""
    margin: float
    close_margin: float
    flange_from_tcp: Pose
    """The gripper's tool centre point, or the tip of a plain tool."""
    gripper: Hand | None
    places: dict[str, Area]
    roll_zero: float | None = None
    """The last joint's true angle less its reported one, where it was found ahead of a calibration."""
    fixed_at: Pose | None = None
    """`base_from_camera`, if the first camera is fixed. `carried` says what `flange_from_camera` is then."""

    @classmethod
    def of(
        cls, settings: Settings, body: Body, calibration: Calibration | None, roll_zero: float | None = None
    ) -> Layout:
        """The calibration's figures replace the settings' guesses."""
        area, safety, camera = settings.work_area, settings.safety, settings.camera
        if calibration and calibration.base_from_table:
            base_from_table = calibration.base_from_table
        elif area.table_height_mm is not None:
            base_from_table = Pose.from_translation((0, 0, area.table_height_mm / 1000))
        else:
            raise InputError(
                f"{settings.source}: work_area.table_height_mm is missing. Until the cell is calibrated, "
                "it keeps the arm off the table. Measure it from the arm's base, and add it."
            )
        centre, half = np.divide(area.centre_mm, 1000), np.divide(area.size_mm, 2000)
        table_z, tallest = _height_at(base_from_table, centre), area.tallest_part_mm / 1000
        margin = (safety.margin_mm if calibration else max(safety.uncalibrated_margin_mm, safety.margin_mm)) / 1000
        if not calibration:
            margin += body.model_error
        if calibration and calibration.arm_error:
            margin += 2 * calibration.arm_error.position
        if calibration and calibration.base_from_table and calibration.verdict:  # on a gantry, this is millimetres
            margin += 2 * calibration.verdict.uncertainty.get("table_z", 0.0)
        mount, beside_tool = carried(settings, calibration)
        tip = direction(settings.tool.points_along) * settings.tool.length_mm / 1000
        tool: tuple[Capsule, ...] = (Capsule(TOOL, -1, np.array([np.zeros(3), tip]), settings.tool.radius_mm / 1000),)
        if gripper := gripper_of(settings):
            tool = (
                *tool * bool(settings.tool.length_mm or settings.tool.radius_mm),
                *gripper.on_flange(gripper.housing),
            )
        layout = cls(
            _fitted(body, settings, calibration, roll_zero),
            calibration.lens if calibration else camera.rough_lens,
            mount,
            (
                *tool,
                *beside_tool,
            ),
            base_from_table,
            np.array([[*centre - half, table_z], [*centre + half, table_z + tallest]]),
            {
                f"keep-out box {number} {box.name}".strip(): np.sort([box.from_mm, box.to_mm], axis=0) / 1000
                for number, box in enumerate(safety.keep_out, 1)
            }
            | camera_boxes(settings, calibration),
            margin,
            margin - safety.margin_mm / 1000 + CLOSE_MARGIN,
            gripper.flange_from_tcp if gripper else Pose.from_translation(tip),
            gripper,
            {name: Area.of(name, place, base_from_table, tallest) for name, place in settings.places.items()},
            roll_zero,
        )
        if camera.mount == "hand":
            return layout
        return replace(layout, fixed_at=calibration.hand_eye if calibration else layout.facing_work_area(camera))

    @property
    def chain(self) -> Chain:
        """The arm's kinematics."""
        return self.body.chain

    @property
    def areas(self) -> list[Area]:
        """The work area, then the places."""
        return [Area("the work area", self.work_area), *self.places.values()]

    @property
    def tool_length(self) -> float:
        """From the flange to the tool centre point."""
        return float(np.linalg.norm(self.flange_from_tcp.translation))

    def floor_under(self, corners: Array) -> float | None:
        """The height of the table or tray on which a solid with these (n, 3) corners rests; None if it is on none."""
        floors = [area.floor for area in reversed(self.areas) if area.holds(corners.mean(axis=0))]
        return next((z for z in (*floors, self.table_z) if abs(z - corners[:, 2].min()) < ON_TABLE), None)

    def around(self, name: str, point: Array) -> Area:
        """A spot on the table, outside the work area and the places."""
        spot = PlaceSettings.model_construct(centre_mm=tuple(point[:2] * 1000))
        return replace(Area.of("", spot, self.base_from_table, float(np.ptp(self.work_area[:, 2]))), name=name)

    def fingers(self, opening: float | None = None) -> tuple[Capsule, ...]:
        """A gripper's, on the flange; by default at its widest."""
        if not (hand := self.gripper):
            return ()
        return hand.on_flange(hand.fingers(hand.stroke if opening is None else opening))

    def base_from_tcp(self, joints: Array) -> Pose:
        """The tool centre point's pose at a joint configuration."""
        return self.chain.forward(joints) @ self.flange_from_tcp

    @property
    def table_z(self) -> float:
        """The table's height in the middle of the work area."""
        return float(self.work_area[0, 2])

    @property
    def spot(self) -> Array:
        """Where a scan looks."""
        return spot_in(self.work_area)

    def facing_work_area(self, camera: CameraSettings) -> Pose:
        """The guess at a fixed camera's pose in the base."""
        return Pose.looking_at(np.divide(camera.position_mm, 1000), self.spot)

    def base_from_camera(self, joints: Array) -> Pose:
        """A hand camera's pose at a joint configuration."""
        return self.chain.forward(joints) @ self.flange_from_camera


def spot_in(box: Array) -> Array:
    """The middle of an area, a third of the tallest part up."""
    low, high = box
    return np.asarray(low + (high - low) * (1 / 2, 1 / 2, 1 / 3))


def _height_at(base_from_table: Pose, point: Array) -> float:
    normal, origin = base_from_table.rotation[:, 2], base_from_table.translation
    return float(origin[2] - normal[:2] @ (point - origin[:2]) / normal[2])


def gripper_of(settings: Settings) -> Hand | None:
    """Its shape. One that the cell never connects to needs no port."""
    if not settings.gripper:
        return None
    is_unwired = settings.simulation or (
        not settings.has_arm and settings.gripper.driver in installed("cell.gripper_emulators").names
    )
    stand_ins = plugin("cell.gripper_emulators", settings.gripper.driver).wiring if is_unwired else {}
    hand: Hand = plugin("cell.grippers", settings.gripper.driver).describe(settings.gripper_settings(**stand_ins))
    return hand


def _fitted(body: Body, settings: Settings, calibration: Calibration | None, roll_zero: float | None) -> Body:
    chain, safety = body.chain, settings.safety
    lower, upper = chain.lower.copy(), chain.upper.copy()
    offsets = calibration.corrected_joints(np.zeros(len(chain))) if calibration else np.zeros(len(chain))
    offsets[-1] += roll_zero or 0.0
    rest, roll_range = body.rest.copy(), np.array([-1, 1]) * math.radians(safety.wrist_roll_deg)
    zeroed = body.roll_is_zeroed or bool(calibration) or roll_zero is not None
    if not zeroed:
        roll_range = rest[-1] + roll_range.clip(-BLIND_ROLL, BLIND_ROLL)
    elif not body.roll_is_zeroed:
        roll_range -= offsets[-1]
        rest[-1] = np.clip(-offsets[-1], chain.lower[-1], chain.upper[-1])
    if body.room_frame < len(chain) and not chain.slides[-1]:
        lower[-1], upper[-1] = roll_range
    names = [name.lower() for name in chain.names]
    if body.working_range is not None:
        usual = ~np.isin(names, [name.lower() for name in safety.joint_limits])
        lower[usual], upper[usual] = np.clip([lower, upper], *body.working_range)[:, usual]
    for name, limits in safety.joint_limits.items():
        if name.lower() not in names:
            raise InputError(f"{settings.source}: safety.joint_limits.{name} is no joint. {choices(name, chain.names)}")
        i = names.index(name.lower())
        lower[i] = max(lower[i], min(limits) * body.units[i])
        upper[i] = min(upper[i], max(limits) * body.units[i])
        if lower[i] >= upper[i]:
            raise InputError(f"{settings.source}: safety.joint_limits.{name} leaves that joint no room. Widen it.")
    if safety.rest and len(safety.rest) != len(chain):
        raise InputError(f"{settings.source}: safety.rest needs a value for each of {', '.join(chain.names)}.")
    joints = []
    for joint, offset in zip(chain.limited(lower, upper).joints, offsets, strict=True):
        motion = (Pose.from_translation if joint.slides else Pose.from_rotvec)(np.multiply(joint.axis, offset))
        joints.append(replace(joint, parent_from_joint=joint.parent_from_joint @ motion))
    rest = np.multiply(safety.rest, body.units) if safety.rest else rest
    return replace(body, chain=Chain(joints, chain.link_from_flange), rest=rest, roll_is_zeroed=zeroed)
