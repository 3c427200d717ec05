"""Matching a grasp to a destination: at once, or by way of a stopover at which the part is gripped anew."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np

from cell.core.arrays import Array
from cell.core.documents import choices
from cell.core.errors import CellError, InputError
from cell.geometry.pose import Pose, turning
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about
from cell.station.destinations import UP, Destination, called, goals, laid_at
from cell.station.grasps import LEAST_CLEARANCE, Grasp
from cell.station.guard import UnsafeMoveError
from cell.station.layout import Layout
from cell.station.obstacles import Obstacle
from cell.station.pick_plan import TOO_SMALL, GraspError, PickPlanner, Visit, grasps_for
from cell.station.scene import Held, Lying, Scene
from cell.station.settings import Settings

SPOT_CHECKS = 5  # slots of a tray that are tried before it counts as out of reach
OTHER_FACES = 0.003  # metres by which two grasps differ in width, if they hold other faces
OUTWARDS = 0.15  # of the work area's size: how far beyond its middle a stopover lies
ELSEWHERE = (0.2, 0.5, 0.8)  # of its size: where else a stopover may lie, if that spot is taken
MOST_STOPOVERS = 16  # vacant poses that are tried; each costs two plans
TURNS = np.radians([0, 90, -90, 45, -45, 135, -135, 180])


@dataclass(frozen=True, eq=False)
class Chooser:
    """Plans from the posture `start`, and moves nothing. What cannot be done raises `UnsafeMoveError`."""

    settings: Settings
    layout: Layout
    as_planned: Callable[[Pose], Pose]
    start: Array

    def take(
        self,
        scene: Scene,
        part: Lying,
        grasps: Sequence[Grasp],
        destination: Destination | None,
        *,
        may_regrasp: bool = True,
    ) -> Visit:
        """A pick after which the part can be put at the destination; or else the best, if a stopover leads there."""
        picking, placing, others = self._planner(), self._planner(), scene.without(part)
        poses = [] if destination is None else self._goals(destination, part)
        best, reason = None, ""
        for take in self._takes(picking, scene, part, grasps):
            if destination is None or placing.put(others, take.held, poses, take.up[-1]):
                return take
            best, reason = best or take, reason or placing.reason
        if best is None or destination is None:
            raise UnsafeMoveError(
                f"{part.model.name} cannot be picked: {picking.reason}. Move it, or what is in the way."
            )
        if may_regrasp and replace(self, start=best.up[-1]).stopover(others, best.held, destination):
            return best
        raise _cannot_put(part.model.name, destination, reason)

    def put(self, scene: Scene, held: Held, destination: Destination) -> Visit:
        """A way to put the held part at its destination, or an error that says why there is none."""
        assert held.origin
        planner = self._planner()
        if not (put := planner.put(scene, held, self._goals(destination, held.origin), self.start)):
            raise _cannot_put(held.name, destination, planner.reason)
        return put

    def stopover(self, scene: Scene, held: Held, destination: Destination) -> Visit | None:
        """A way to put the part down, turned if need be, so that another grasp takes it to its destination."""
        assert held.origin
        origin, scene = held.origin, replace(scene, held=None)
        grasps = grasps_for(self.layout, origin)
        if self._unreached(scene, origin, grasps, destination):
            return None
        spots = self._spare_spots(origin)
        if self.layout.floor_under(origin.obstacle.corners) is None:  # the part may have hidden what bore it
            scene = replace(scene, things=(*scene.things, _space_under(origin, self.layout.table_z)))
        else:
            spots.insert(0, origin.base_from_part)
        poses = [turn_about(pose.apply(origin.model.centre), yaw * UP) @ pose for pose, yaw in product(spots, TURNS)]
        for pose in _vacant(scene, origin, poses)[:MOST_STOPOVERS]:
            turned = Lying(origin.model, pose)
            with suppress(UnsafeMoveError):
                put = self.put(scene, held, pose)
                self.take(scene.with_parts([turned]), turned, grasps, destination, may_regrasp=False)
                return put
        return None

    def require_possible(self, model: Model, mark: str | None, place: str | None) -> None:
        """Raise unless, on one of its rests and in an empty cell, the part can be gripped and reach the place."""
        empty = Scene(seen={area.name: np.array(True) for area in self.layout.areas})
        refusals: list[CellError] = []
        for rest in model.rests:
            part = Lying(model, turning(rest[:3], UP, np.zeros(3)))
            try:
                grasps = grasps_for(self.layout, part, mark)
            except GraspError as refusal:
                refusals.append(refusal)
                continue
            if not (place and (reason := self._unreached(empty, part, grasps, place))):
                return
            refusals.insert(0, _cannot_put(model.name, place, reason))
        if refusals:
            raise refusals[0]

    def _takes(self, planner: PickPlanner, scene: Scene, part: Lying, grasps: Sequence[Grasp]) -> Iterator[Visit]:
        """The best ones, which mostly hold the same faces; then others, whose fingers may fit where those do not."""
        others = grasps
        for take in planner.takes(scene, part, grasps, self.start):
            yield take
            assert take.held.grasp
            others = [grasp for grasp in others if abs(grasp.width - take.held.grasp.width) > OTHER_FACES]
        if 0 < len(others) < len(grasps):
            yield from planner.takes(scene, part, others, self.start)

    def _spare_spots(self, part: Lying) -> list[Pose]:
        """On the table in the work area. A little beyond its middle comes first: there the arm is less folded."""
        low, high = self.layout.work_area[:, :2]
        roomy = 0.5 + np.where(low + high > 0, OUTWARDS, -OUTWARDS)
        shares = [roomy, *sorted(product(ELSEWHERE, repeat=2), key=lambda share: math.dist(share, roomy))]
        return [laid_at(part, np.append(low + (high - low) * share, self.layout.table_z)) for share in shares]

    def _unreached(self, scene: Scene, part: Lying, grasps: Sequence[Grasp], destination: Destination) -> str | None:
        """Why no grasp at all serves at a destination, if none does: the part could not be taken from there."""
        planner, poses = self._planner(), self._goals(destination, part)
        poses = _vacant(scene, part, poses) or poses
        for pose in poses[:: len(poses) // SPOT_CHECKS + 1]:
            there = Lying(part.model, pose)
            if any(planner.takes(replace(scene, parts=(*scene.parts, there)), there, grasps, self.start)):
                return None
        return planner.reason if poses else TOO_SMALL

    def _goals(self, destination: Destination, part: Lying) -> list[Pose]:
        return goals(self.settings, self.layout, destination, part)

    def _planner(self) -> PickPlanner:
        return PickPlanner(self.layout, self.as_planned)


def check_mark(model: Model, mark: str | None) -> None:
    """Refuse a mark that the model lacks."""
    if mark is not None and mark not in model.marks:
        advice = choices(mark, model.marks) if model.marks else "Store one with `cell mark`."
        raise InputError(f"{model.name} has no mark {mark!r}. {advice}")


def _space_under(part: Lying, table_z: float) -> Obstacle:
    corners = part.obstacle.corners
    levels = [np.column_stack([corners[:, :2], np.full(len(corners), z)]) for z in (table_z, corners[:, 2].min())]
    return Obstacle.around(f"what {part.model.name} lay on", np.vstack(levels))


def _vacant(scene: Scene, part: Lying, goals: Sequence[Pose]) -> list[Pose]:
    """Those at which the part would touch nothing."""
    corners = part.base_from_part.inverse().apply(part.obstacle.corners)
    hulls = np.array([goal.apply(corners) for goal in goals]).reshape(-1, *corners.shape)
    is_vacant = np.ones(len(goals), bool)
    for obstacle in scene.obstacles:
        is_vacant &= obstacle.to_hulls(hulls, enough=LEAST_CLEARANCE) >= LEAST_CLEARANCE
    return list(compress(goals, is_vacant))


def _cannot_put(name: str, destination: Destination, reason: str) -> UnsafeMoveError:
    return UnsafeMoveError(f"{name} cannot be put down at {called(destination)}: {reason}. Choose another place.")
