"""The simulated cell: a firmware emulator behind a serial port, a webcam on its true flange, and a table with parts."""

import math
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import override

from cell.core.arrays import Array, Image
from cell.core.clock import Clock, RealClock, SimulatedClock
from cell.core.documents import choices
from cell.core.errors import InputError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.station.arm import plugin
from cell.station.layout import Area, Layout
from cell.station.settings import Settings
from cell.station.simulation import Simulation
from cell_drivers.sim.contacts import contacts
from cell_drivers.sim.firmware.base import Firmware
from cell_drivers.sim.grippers.base import GripperEmulator
from cell_drivers.sim.mounted import MountedCamera, Sight, misplaced
from cell_drivers.sim.nominal import nominal_calibrations
from cell_drivers.sim.parts import PARTS, SOLIDS, extrude, part
from cell_drivers.sim.tabletop import Placing, Tabletop
from cell_drivers.sim.webcam import FAULTS
from cell_drivers.sim.world import Body, Sheet, World, in_colour

CONTACT_STEP = 0.04  # seconds between the postures that are tested for contact
HAND_TIME, HAND_REST = 1.5, 2.0  # seconds for which a simulated hand moves the arm, and lets it rest
TRAY_ALBEDO = 0.3
GRIPPER_FAULTS = {
    "slip": "loses the part that it holds, once, now",
    "slippery": "closes on parts, but leaves them behind",
    "jammed": "ignores its commands",
}
IDLE_ARM = "mycobot280"  # the emulator of a cell without an arm: nothing connects to it, and no camera shows it


class Simulator(Simulation):
    """The `Simulation` that ships with the project. That protocol documents the methods."""

    built_in = PARTS + SOLIDS

    def __init__(self, settings: Settings) -> None:
        assert settings.simulation
        self._chosen = chosen = settings.simulation
        settings = settings if settings.has_arm else settings.changed(arm={"driver": IDLE_ARM}, gripper=None)
        self.clock: Clock = RealClock() if chosen.real_time else SimulatedClock()
        wiring = settings.driver_settings(port="emulated").model_dump(exclude={"port"})
        self.firmware: Firmware = plugin("cell.emulators", settings.arm.driver)(
            self.clock, seed=chosen.seed, grade=chosen.grade, parked=chosen.calibrated, settings=wiring
        )
        level = settings.changed(work_area={"table_height_mm": settings.work_area.table_height_mm or 0})
        self._with_board = Layout.of(level, self.firmware.body, None)
        self._layout = Layout.of(level.changed(board=None), self.firmware.body, None)
        nominal = nominal_calibrations(self._layout, self.firmware.mechanics, settings.all_cameras)
        self._mounted = {
            camera.name: MountedCamera(camera, chosen, nominal[camera.name], self.clock, self._scene)
            for camera in settings.all_cameras
        }
        self.cameras = {name: mounted.driver for name, mounted in self._mounted.items()}
        self.true_calibrations = {name: mounted.truth for name, mounted in self._mounted.items()}
        self._first = first = self._mounted[settings.camera.name]
        self.camera, self.webcam, self.true_calibration = first.driver, first.webcam, first.truth
        self._on_hand = self._mounted[settings.hand_camera.name] if settings.hand_camera else None
        face = settings.board.flange_from_face if settings.board else Pose.identity()
        self._flange_from_sheet = misplaced(face, chosen, np.random.default_rng([chosen.seed, 2]))
        self._held_sheet: Sheet | None = None
        self._carried_to: Pose | None = None
        trays = [_tray(area) for area in self._layout.places.values() if area.walls]
        self._tabletop = Tabletop(self.clock, self._layout.table_z, trays, self.base_from_flange)
        self.gripper: GripperEmulator | None = None
        if settings.gripper:
            emulator = plugin("cell.gripper_emulators", settings.gripper.driver)
            self.gripper = gripper = emulator(self.firmware, settings.gripper_settings(**emulator.wiring).model_dump())
            self._tabletop.serve(gripper)
        self._sheet: Sheet | None = None
        self._hits: dict[str, float] = {}
        found, bare = self.firmware.true_joints()[None], World([], table_z=self._layout.table_z)
        self._resting = set(contacts(self._layout, found, self._flange_from_camera, bare, opening=0.0))
        """A folded arm lies on the table and on itself. That is no collision, until it has come free."""
        self._checked_until, self._lock = self.clock.now(), threading.RLock()
        if chosen.part:
            is_file = "." in chosen.part
            if not is_file and chosen.part not in self.built_in:
                raise InputError(
                    f"{settings.source}: simulation.part is unknown. {choices(chosen.part, self.built_in)}"
                )
            self.place(settings.beside(chosen.part) if is_file else chosen.part, name="part" * is_file)
        self._resources = ExitStack()
        self.port = self._resources.enter_context(self.firmware.serve())
        self.gripper_wiring: Mapping[str, Any] = (
            self._resources.enter_context(self.gripper.serve()) if self.gripper else {}
        )

    @override
    def close(self) -> None:
        self._resources.close()

    @override
    def place(
        self,
        shape: str | Path | Mesh,
        x: float | None = None,
        y: float | None = None,
        yaw: float = 0.0,
        name: str = "",
        *,
        pose: Pose | None = None,
        on_top: bool = False,
    ) -> str:
        if isinstance(shape, Mesh):
            mesh, stem = shape, "part"
        elif isinstance(shape, Path) or "." in shape:
            mesh, stem = Mesh.load(shape, 1e-3), Path(shape).stem
            mesh = mesh if pose else mesh.standing()
        else:
            mesh, stem = part(shape), shape
        stem = name or stem
        names = (stem, *(f"{stem}-{number}" for number in range(2, len(self.parts()) + 2)))
        name = next(name for name in names if name not in self.parts())
        middle = Pose.from_translation((*self._layout.spot[:2], self._layout.table_z))
        body = Body(mesh, Pose.from_matrix(pose) if pose else _updated(middle, x, y, yaw), name=name)
        if on_top:
            high = replace(body, base_from_part=Pose.from_translation((0, 0, 1)) @ body.base_from_part)
            body = replace(body, base_from_part=self._tabletop.resting(high))
        self._put(name, Placing(mesh, body.base_from_part, self.clock.now()))
        return name

    @override
    def move(
        self,
        name: str,
        x: float | None = None,
        y: float | None = None,
        yaw: float | None = None,
        *,
        pose: Pose | None = None,
    ) -> None:
        mesh = self._tabletop.placing(name).mesh
        pose = Pose.from_matrix(pose) if pose else _updated(self.base_from_part(name), x, y, yaw)
        self._put(name, Placing(mesh, pose, self.clock.now()))

    @override
    def turn(self, name: str, angle: float) -> None:
        self._tabletop.placing(name)
        self.move(name, yaw=_yaw(self.base_from_part(name)) + angle)

    @override
    def slide(self, name: str, velocity: ArrayLike = (0, 0), spin: float = 0.0) -> None:
        mesh = self._tabletop.placing(name).mesh
        self._put(name, Placing(mesh, self.base_from_part(name), self.clock.now(), np.append(velocity, spin)))

    @override
    def remove(self, name: str) -> None:
        self._tabletop.placing(name)
        self._put(name, None)

    @override
    def lay_sheet(self, picture: Image | None, width: float = 0.0, yaw: float = 0.0) -> None:
        x, y, _ = self._layout.spot
        self._sheet = None if picture is None else Sheet(picture, width, x, y, yaw)

    @override
    def hold_sheet(self, picture: Image | None, width: float = 0.0) -> None:
        self._check_contacts()
        self._held_sheet = None if picture is None else Sheet(picture, width)

    @override
    def carry(self, base_from_flange: Pose) -> None:
        self._carried_to = base_from_flange

    @override
    def guide(self, postures: Sequence[Array]) -> None:
        if not isinstance(clock := self.clock, SimulatedClock):
            raise InputError("A simulated hand needs the simulated clock. Set `real_time: false` under simulation.")
        waiting, began = deque(enumerate(postures)), clock.now()

        def hand() -> None:
            if not waiting:
                clock.devices.remove(hand)
            elif clock.now() >= began + HAND_REST + waiting[0][0] * (HAND_TIME + HAND_REST):
                self.firmware.mechanics.drive(waiting.popleft()[1], HAND_TIME, ramp=HAND_TIME / 3)

        clock.devices.append(hand)

    @override
    def bump_camera(self, step: ArrayLike) -> None:
        self._first.hand_eye = self._first.hand_eye.stepped(step)

    @override
    def faults(self) -> Mapping[str, str]:
        arm = {name: f"the arm: {effect}" for name, effect in self.firmware.known_faults().items()}
        gripper = {name: f"the gripper: {effect}" for name, effect in GRIPPER_FAULTS.items() if self.gripper}
        return arm | {name: f"the camera: {effect}" for name, effect in FAULTS.items()} | gripper

    @override
    def inject(self, fault: str) -> None:
        if (fault := self._fault(fault)) in GRIPPER_FAULTS:
            self._fail_gripper(fault, True)
        else:
            (self.webcam.faults.add if fault in FAULTS else self.firmware.inject)(fault)

    @override
    def clear(self, fault: str) -> None:
        if (fault := self._fault(fault)) in GRIPPER_FAULTS:
            self._fail_gripper(fault, False)
        else:
            (self.webcam.faults.discard if fault in FAULTS else self.firmware.clear)(fault)

    @override
    def parts(self) -> Mapping[str, Mesh]:
        return {name: placing.mesh for name, placing in self._tabletop.placings().items()}

    @override
    def held(self) -> str | None:
        return self._tabletop.held()

    @override
    def base_from_flange(self, time: float | None = None) -> Pose:
        with self.firmware.lock:
            return self._carried_to or self.firmware.true_pose(time)

    @override
    def base_from_part(self, name: str, time: float | None = None) -> Pose:
        poses = {body.name: body.base_from_part for body in self.world(time).bodies}
        if name not in poses:
            raise InputError(f"There is no part {name!r} on the table at that time. {choices(name, poses)}")
        return poses[name]

    @override
    def base_from_camera(self, time: float | None = None, name: str = "") -> Pose:
        return self._pose_of(self._mounted[name] if name else self._first, time)

    @override
    def collisions(self) -> list[str]:
        self._check_contacts()
        return [f"{hit} at {time:.0f} s" for hit, time in self._hits.items()]

    def world(self, time: float | None = None) -> World:
        """What the cameras can see, now or at that time."""
        bodies = self._tabletop.bodies(self.clock.now() if time is None else time)
        world = World([*bodies, *self._tabletop.trays], self._chosen.table, self._layout.table_z, sheet=self._sheet)
        return in_colour(world) if self._chosen.colour else world

    @property
    def _flange_from_camera(self) -> Pose:
        return self._on_hand.hand_eye if self._on_hand else Pose.identity()

    def _pose_of(self, camera: MountedCamera, time: float | None) -> Pose:
        return self.base_from_flange(time) @ camera.hand_eye if camera is self._on_hand else camera.hand_eye

    def _scene(self, camera: MountedCamera, time: float) -> Sight:
        if time - self._checked_until > 100:  # before the emulator forgets
            self._check_contacts()
        base_from_sheet = self.base_from_flange(time) @ self._flange_from_sheet
        return Sight(self.world(time), self._pose_of(camera, time), self._held_sheet, base_from_sheet)

    def _check_contacts(self) -> None:
        """Follow the arm since the last check, a second at a time, or until a part changes hands."""
        true_path = self.firmware.mechanics.true_path
        with self._lock:
            while (start := self._checked_until) < (now := self.clock.now()):
                self._checked_until = end = min(start + 1, now, self._tabletop.next_change(start))
                with self.firmware.lock:
                    joints = true_path((start, (start + end) / 2, end))
                    if np.ptp(joints, axis=0).any():
                        joints = true_path(np.linspace(start, end, math.ceil((end - start) / CONTACT_STEP) + 1))
                hits = self._contacts(joints, start, end)
                self._resting &= set(hits)
                for hit in (hit for hit in hits if hit not in self._resting):
                    self._hits.setdefault(hit, end)

    def _contacts(self, joints: Array, start: float, end: float) -> list[str]:
        middle, layout = (start + end) / 2, self._with_board if self._held_sheet else self._layout
        world, held = self.world(middle), None
        if name := self._tabletop.held(middle):
            placing = self._tabletop.placings(middle)[name]
            held = Body(placing.mesh, placing.pose, name=name)
            world = replace(world, bodies=[body for body in world.bodies if body.name != name])
        first, last = (self.gripper.jaws.opening(time) if self.gripper else None for time in (start, end))
        # Jaws move while the arm stands, so each end of the stretch has its own opening.
        stretches = [(joints, first)] if first == last else [(joints[:1], first), (joints[-1:], last)]
        camera = self._flange_from_camera
        return [hit for path, opening in stretches for hit in contacts(layout, path, camera, world, opening, held)]

    def _fail_gripper(self, fault: str, failing: bool) -> None:
        assert self.gripper
        with self.firmware.lock:
            if fault == "jammed":
                self.gripper.jaws.jammed = failing
            elif fault == "slippery":
                self._tabletop.slippery = failing
            elif failing:
                self._tabletop.drop()

    def _put(self, name: str, placing: Placing | None) -> None:
        self._tabletop.put(name, placing)
        # The very next image shows it.
        self.clock.sleep(self._chosen.camera_delay_ms / 1000 if isinstance(self.clock, SimulatedClock) else 0)

    def _fault(self, fault: str) -> str:
        names = {name.lower(): name for name in self.faults()}
        if fault.lower() not in names:
            raise InputError(f"This cell has no fault {fault!r}. {choices(fault, names.values())}")
        return names[fault.lower()]


def _yaw(pose: Pose) -> float:
    return math.atan2(pose.rotation[1, 0], pose.rotation[0, 0])


def _updated(pose: Pose, x: float | None, y: float | None, yaw: float | None) -> Pose:
    old = np.array([*pose.translation[:2], _yaw(pose)])
    new = np.array([kept if given is None else given for kept, given in zip(old, (x, y, yaw), strict=True)], float)
    if not np.isfinite(new).all():
        raise InputError(f"A part's x, y and yaw must be finite numbers, not {new.tolist()}.")
    turned = Pose.from_rotvec((0, 0, new[2] - old[2])).rotation @ pose.rotation
    return Pose.from_rotation(turned, (*new[:2], pose.translation[2]))


def _tray(area: Area) -> Body:
    boxes = [wall * 1000 for wall in area.walls]
    walls = [extrude([(a, b), (c, b), (c, d), (a, d)], bottom=low, top=high) for (a, b, low), (c, d, high) in boxes]
    return Body(Mesh.joined(*walls), albedo=TRAY_ALBEDO, name=f"the tray at {area.name}")
