"""Pick, check, place, check. What to try, when to look, and when to try again."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cell.core.errors import CellError, InputError
from cell.finding.sighting import SURE, Sighting
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.station import destinations
from cell.station.destinations import UP, Destination, called
from cell.station.grasps import Grasp
from cell.station.guard import Guard, UnsafeMoveError
from cell.station.handling import LIKELY, Handling
from cell.station.layout import Area
from cell.station.pick_choice import TURNS, Chooser, check_mark
from cell.station.pick_plan import GraspError, LostError, Visit, grasps_for
from cell.station.scene import Lying, Scene

if TYPE_CHECKING:
    from cell.station.station import Station

TRIES = 3
SAME_GRASP = (0.006, 0.3)  # metres and radians within which a grasp counts as one that has failed
CORRECTED = (0.0012, math.radians(1.2))
"""A part that is seen farther than this from its goal is moved again. A hobby arm's camera can tell no less."""
MISPLACED = (0.004, math.radians(5))
CORRECTIONS = 2

log = logging.getLogger("cell")


@dataclass(frozen=True, eq=False)
class Placed:
    """Where a part was seen after it was put down, and how far that is from its goal: metres sideways, and radians."""

    name: str
    base_from_part: Pose
    miss: float | None
    """None if the camera cannot make it out there."""
    turn: float | None


class Picker:
    """Carries out what `Chooser` plans. `Station` offers its main methods."""

    def __init__(self, station: Station) -> None:
        self._station, self._motion, self._searcher = station, station.motion, station.searcher
        self._handling = Handling(station)

    def require_empty(self) -> None:
        """Raise unless the cell can pick, and its gripper is free."""
        self._handling.require_empty()

    def require_possible(self, models: Sequence[Model], mark: str | None, places: Mapping[str, str]) -> None:
        """Refuse a part that cannot be gripped however it lies, and a place that cannot be reached. Nothing moves."""
        self._handling.require_empty()
        for model in models:
            check_mark(model, mark)
            self._chooser().require_possible(model, mark, places.get(model.name))

    @property
    def origin(self) -> Pose | None:
        """Where the held part was picked up."""
        return held.origin.base_from_part if (held := self._scene.held) and held.origin else None

    def pick(
        self, sightings: Sequence[Sighting], mark: str | None, to: Destination | Mapping[str, Destination] | None
    ) -> Sighting:
        """See `Station.pick`."""
        self._handling.require_empty()
        self._motion.ensure_homed()
        self._handling.begin()
        refusals = []
        if not sightings:
            raise InputError("There is no sighting to pick. `locate` found no part.")
        for sighting in sorted(sightings, key=self._readiness, reverse=True):
            wanted = to.get(sighting.name) if isinstance(to, Mapping) else to
            destination = None if wanted is None else destinations.checked(self._station.settings, wanted)
            try:
                part = self._lying(sighting, mark)
                grasps = grasps_for(self._station.layout, part, mark)
                take = self._chooser().take(self._best_case(part), part, grasps, destination)
            except (GraspError, UnsafeMoveError) as refusal:
                refusals.append(refusal)
                continue
            self._motion.agree(f"pick up {sighting.name}, and check each step with the camera", [take.down[0]])
            try:
                with self._handling.accounting():
                    self._look_round(part, destination)
                    self._pick(part, destination, mark)
            except UnsafeMoveError as refusal:  # the closer looks have shown something in the way
                if self._scene.held:
                    raise
                refusals.append(refusal)
            else:
                return sighting
        raise type(refusals[0])(" ".join(dict.fromkeys(map(str, refusals))))

    def place(self, destination: Destination) -> Placed:
        """See `Station.place`."""
        self._handling.require_gripper()
        destination = destinations.checked(self._station.settings, destination)
        if not (held := self._scene.held):
            raise GraspError("The gripper holds nothing. Pick a part first.")
        if not held.origin:
            raise GraspError(f"How the gripper holds {held.name} is unknown. Take it out with `cell release --part`.")
        self._handling.begin()
        with self._handling.accounting():
            self._motion.ensure_homed()
            self._handling.check_grip(held)
            put = self._plan_put(destination, may_regrasp=True)
            for corrections_left in range(CORRECTIONS, -1, -1):
                placed, seen = self._checked(self._handling.put(put, destination), destination)
                is_exact = destinations.is_exact(self._station.settings, destination)
                if not (corrections_left and is_exact and _exceeds(placed, CORRECTED)):
                    break
                if not (again := self._take_again(seen, put)):
                    break
                put = again
        if _exceeds(placed, MISPLACED) and (is_exact or not self._area_of(destination).holds(seen.centre)):
            raise GraspError(
                f"{placed.name} lies {(placed.miss or 0) * 1000:.0f} mm and {math.degrees(placed.turn or 0):.0f}° from "
                f"its goal at {called(destination)}. Run `cell check`, and see that it rests firmly there."
            )
        return placed

    def present(self, sighting: Sighting) -> None:
        """Bring the gripper above a part, pointing down, and open it there: where teaching a grasp starts."""
        self._handling.require_empty()
        part, hand = self._lying(sighting, None), self._handling.require_gripper().hand
        own: list[Grasp] = []
        with suppress(GraspError):
            own = [grasp for grasp in grasps_for(self._station.layout, part) if not grasp.mark][:2]
        tcps = [part.base_from_part @ grasp.part_from_open_tcp(hand) for grasp in own]
        tcps += [Pose.looking_at(part.centre, part.centre - UP, roll) for roll in TURNS]
        opening = own[0].opening(hand) if own else hand.stroke
        self._handling.begin()
        for tcp in tcps:
            with suppress(UnsafeMoveError):
                height = part.obstacle.corners[:, 2].max() - tcp.translation[2] + self._station.layout.margin
                self._motion.hover(tcp @ hand.flange_from_tcp.inverse(), height)
                opened = Guard(self._station.layout, replace(self._scene, opening=opening))
                if not opened.danger_along([self._motion.joints()] * 2):
                    self._handling.open(opening)
                    return
        raise UnsafeMoveError(f"The arm has no safe posture above {sighting.name}. Move the part.")

    @property
    def _scene(self) -> Scene:
        return self._motion.guard.scene

    def _chooser(self) -> Chooser:
        layout = self._station.layout
        start = self._motion.way_start() if self._station.arm.homed else layout.body.rest
        return Chooser(self._station.settings, layout, self._motion.as_planned, start)

    def _readiness(self, sighting: Sighting) -> tuple[bool, float]:
        """Parts that lie free come first, and of those the highest, to the centimetre."""
        known = (part for part in self._scene.parts if part.sighting is sighting)
        height = next((round(float(part.obstacle.corners[:, 2].min()), 2) for part in known), 0.0)
        return sighting.free is not False, height

    def _lying(self, sighting: Sighting, mark: str | None) -> Lying:
        model = next((model for model in self._searcher.models if model.name == sighting.name), None)
        if not model or not sighting.base_from_part:
            raise InputError(f"This cell has not located {sighting.name}. Pick a sighting that `station.locate` gave.")
        check_mark(model, mark)
        if sighting.probability < SURE:
            shown = min(sighting.probability, SURE - 0.01)  # rounding must not make it look enough
            raise GraspError(
                f"The sighting of {model.name} is not sure: its probability is {shown:.2f}, and "
                f"picking needs {SURE}. Move the parts apart, or scan the side that it shows."
            )
        if sighting.free is False:
            raise GraspError(f"Another part lies on {model.name}. Take that away first.")
        seen = Lying(model, sighting.base_from_part)
        if not (part := next((part for part in self._scene.parts if part.is_at(seen)), None)):
            raise GraspError(f"{model.name} no longer lies where that sighting has it. Locate it again.")
        return part

    def _best_case(self, target: Lying) -> Scene:
        """The scene if all that is yet to be looked at turns out empty. What fails even then is refused at once."""
        scene = self._scene
        seen = {area.name: np.array(True) for area in self._station.layout.places.values()} | dict(scene.seen)
        parts = tuple(part for part in scene.parts if part is target or part not in self._searcher.stale)
        strangers = {name: some for name, some in scene.strangers.items() if name in scene.seen}
        return replace(scene, seen=seen, parts=parts, strangers=strangers)

    def _look_round(self, target: Lying, destination: Destination | None) -> None:
        """Look wherever the part may go, while none is in the camera's way."""
        areas = [self._area_of(destination)] if destination is not None else self._station.layout.places.values()
        for area in areas:
            if area.name not in self._scene.seen:
                self._searcher.search(area)
        for part in self._scene.parts if destination is None else ():
            if part in self._searcher.stale and part in self._scene.parts and part is not target:
                self._searcher.closer_look(part)

    def _area_of(self, destination: Destination) -> Area:
        layout = self._station.layout
        if isinstance(destination, str):
            return layout.places[destination]
        known = (area for area in reversed(layout.areas) if area.holds(destination.translation))
        return next(known, None) or layout.around(called(destination), destination.translation)

    def _pick(self, part: Lying, destination: Destination | None, mark: str | None = None) -> None:
        failed: list[Grasp] = []
        for _ in range(TRIES):
            if not (seen := self._searcher.closer_look(part)):
                raise LostError(f"{part.model.name} is no longer seen for sure where it lay. Locate it again.")
            part, grasps = seen, grasps_for(self._station.layout, seen, mark)
            untried = [grasp for grasp in grasps if not any(_are_alike(grasp, other) for other in failed)]
            take = self._plan_take(part, untried or grasps, destination)
            if not (failure := self._handling.take(part, take)):
                return
            log.warning("A grasp on %s failed: %s.", part.model.name, failure)
            failed += filter(None, [take.held.grasp])
        raise GraspError(f"{part.model.name} could not be picked in {TRIES} tries: {failure}. Teach a grasp on it.")

    def _plan_take(self, part: Lying, grasps: Sequence[Grasp], destination: Destination | None) -> Visit:
        """The hand may have to reach over other places than the part's own. Those are looked at only then."""
        try:
            return self._chooser().take(self._scene, part, grasps, destination)
        except UnsafeMoveError:
            if not (
                unseen := [one for one in self._station.layout.places.values() if one.name not in self._scene.seen]
            ):
                raise
        self._chooser().take(self._best_case(part), part, grasps, destination)
        for area in unseen:
            self._searcher.search(area)
        part = next((one for one in self._scene.parts if one.is_at(part)), part)
        return self._chooser().take(self._scene, part, grasps, destination)

    def _plan_put(self, destination: Destination, *, may_regrasp: bool = False) -> Visit:
        """The wrist cannot turn all round. So the part may have to be put down on the way, and gripped anew."""
        held, chooser = self._scene.held, self._chooser()
        assert held
        try:
            return chooser.put(self._scene, held, destination)
        except UnsafeMoveError:
            if not (may_regrasp and (stopover := chooser.stopover(self._scene, held, destination))):
                raise
        self._pick(self._handling.put(stopover, stopover.base_from_part), destination)
        return self._plan_put(destination)

    def _checked(self, goal: Lying, destination: Destination) -> tuple[Placed, Lying]:
        name, where = goal.model.name, called(destination)
        try:
            seen = self._searcher.closer_look(goal, least=LIKELY)
        except CellError as error:
            error.args = (f"{error} {name} was put down at {where}, but not checked.",)
            raise
        if not seen and any(part.is_at(goal) for part in self._scene.parts):
            seen = goal  # the camera neither confirms it nor rules it out
        if not seen:
            self._motion.guard.know(replace(self._scene.with_parts([goal]), seen={}))
            is_empty = (grip := self._motion.feel()) and grip.holding is False
            state = "The gripper is empty." if is_empty else "The gripper cannot tell whether it came off: look at it."
            raise (LostError if is_empty else GraspError)(
                f"{name} was let go at {where}, but is not seen there. {state}"
            )
        if seen is goal:
            log.warning("The camera cannot make out %s at %s, so where it lies was not checked.", name, where)
            return Placed(name, goal.base_from_part, None, None), seen
        seen = Lying(goal.model, goal.model.symmetry.nearest(seen.base_from_part, goal.base_from_part.rotation))
        turn = (goal.base_from_part.inverse() @ seen.base_from_part).angle
        return Placed(name, seen.base_from_part, math.dist(seen.centre[:2], goal.centre[:2]), turn), seen

    def _take_again(self, seen: Lying, put: Visit) -> Visit | None:
        """Close the jaws just where they opened. The part does not shift then, and how it lies in them is known."""
        assert put.held.grasp
        part = next(part for part in self._scene.parts if part.is_at(seen))
        part_from_tcp = part.base_from_part.inverse() @ put.base_from_part @ put.held.grasp.part_from_tcp
        goal = part.model.symmetry.nearest(put.base_from_part, part.base_from_part.rotation)
        grasp = replace(put.held.grasp, part_from_tcp=part_from_tcp)
        try:
            take = self._chooser().take(self._scene, part, [grasp], goal, may_regrasp=False)
        except UnsafeMoveError:
            return None
        if failure := self._handling.take(part, take):
            raise LostError(f"{part.model.name} lay off its goal, and could not be picked again: {failure}.")
        return self._plan_put(goal)


def _exceeds(placed: Placed, limits: tuple[float, float]) -> bool:
    return (placed.miss or 0) > limits[0] or (placed.turn or 0) > limits[1]


def _are_alike(grasp: Grasp, other: Grasp) -> bool:
    """Whether the same faces are gripped at the same spot, with the hand either way round."""
    one, two = grasp.part_from_tcp, other.part_from_tcp
    offset = one.inverse().apply(two.translation)
    is_parallel = abs(one.rotation[:, 0] @ two.rotation[:, 0]) > math.cos(SAME_GRASP[1]) or not grasp.width
    return bool(is_parallel and np.linalg.norm(offset[1 if grasp.width else 0 :]) < SAME_GRASP[0])
