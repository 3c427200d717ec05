"""Carrying out one planned visit. Whatever fails on the way, the gripper keeps what it holds, and the error says so."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from cell.core.errors import CellError, DeviceError, InputError
from cell.station.destinations import Destination, called
from cell.station.gripper import Gripper
from cell.station.holding import no_gripper, note
from cell.station.pick_plan import GraspError, LostError, Visit
from cell.station.scene import Held, Lying, Scene

if TYPE_CHECKING:
    from cell.station.station import Station

WRONG_WIDTH = 0.003  # metres by which the jaws may close off the width that the model gives
SLIPPED = WRONG_WIDTH + 0.001  # metres under that width from which they hold nothing
LIKELY = 0.5  # enough for a part that the gripper has just set down there

log = logging.getLogger("cell")


class Handling:
    """Moves the hand and works the gripper, and keeps the guard's scene in step."""

    def __init__(self, station: Station) -> None:
        self._station, self._motion, self._searcher = station, station.motion, station.searcher
        self._stops = 0

    @property
    def _scene(self) -> Scene:
        return self._motion.guard.scene

    def begin(self) -> None:
        """From now on, a stop keeps the gripper as it is, even if the arm has been resumed since."""
        self._stops = self._motion.stops

    def require_gripper(self) -> Gripper:
        """The gripper, if this cell is able to pick."""
        if not self._motion.gripper:
            raise no_gripper()
        if self._motion.manual:
            raise InputError("This arm is moved by hand, so it cannot pick. Set `manual: false` under arm.")
        self._station.require_calibration()
        return self._motion.gripper

    def require_empty(self) -> None:
        """Refuse if the gripper holds a part."""
        self.require_gripper()
        if self._scene.held and (grip := self._motion.feel()) and grip.holding is False:
            self._note_lost()
        if held := self._scene.held:
            raise GraspError(f"The gripper holds {held.name}. Put it down first, or run `cell release --part`.")

    def take(self, part: Lying, take: Visit) -> str | None:
        """Why the part is not in the gripper afterwards, if it is not."""
        gripper, grasp = self.require_gripper(), take.held.grasp
        assert grasp
        self._approach(take)
        self._motion.raise_if_stopped(self._stops)
        self._motion.guard.know(self._scene.without(part))
        self._note(take.held)  # from here on, an error must not be taken for an empty hand
        grip = gripper.grip()
        width = grasp.width if grip.opening is None else grip.opening
        if grip.holding is False or not -WRONG_WIDTH < width - grasp.width < grasp.widening + WRONG_WIDTH:
            self._leave(part, take.opening)
            self._motion.follow(take.down[-2::-1])
            found = f"{width * 1000:.0f} mm, where the model has {grasp.width * 1000:.0f}"
            return f"the jaws closed on {'nothing' if grip.holding is False else found}"
        self._motion.feel()
        self._motion.follow(take.up)
        grip = self._motion.feel() or grip
        if grip.holding is False or (grip.holding is None and self._stayed(part)):
            self._leave(part, take.opening)
            return "it did not come up with the gripper"
        return None

    def _stayed(self, part: Lying) -> bool:
        """For a gripper that cannot tell what it holds."""
        seen = self._searcher.closer_look(part, least=LIKELY)
        return seen is not None and seen is not part and seen.is_at(part)

    def put(self, put: Visit, destination: Destination) -> Lying:
        """Carry the held part along a planned way, set it down and let go."""
        assert put.held.origin
        self._motion.move(put.down[0], f"put {put.held.name} down at {called(destination)}")
        self.check_grip(put.held)
        self._motion.follow(put.down, lambda: self.check_grip(put.held))  # empty fingers would come down on it
        self.check_grip(put.held)
        self._leave(lying := Lying(put.held.origin.model, put.base_from_part), put.opening)
        self._motion.follow(put.up)
        return lying

    def check_grip(self, held: Held) -> None:
        """Raise `LostError` if the part has slipped out. Jaws show that long before they have shut."""
        if self._has_lost(held) and self._has_lost(held):  # one reading may be noise
            self._note_lost()
            raise LostError(f"{held.name} has slipped out of the gripper, which is empty now. Locate it again.")

    def _has_lost(self, held: Held) -> bool:
        grip, least = self._motion.feel(), (held.grasp.width if held.grasp else 0) - SLIPPED
        return bool(grip and (grip.holding is False or (grip.opening is not None and grip.opening < least)))

    def _approach(self, take: Visit) -> None:
        """Jaws widen only at the top of the way down: there the guard has passed them open."""
        widens = self._scene.opening is not None and take.opening > self._scene.opening
        if not widens:
            self.open(take.opening)
        self._motion.move(take.down[0])
        if widens:
            self.open(take.opening)
        self._motion.follow(take.down)

    def open(self, opening: float) -> None:
        """Open by so many metres, unless the cell has been stopped meanwhile."""
        self._motion.raise_if_stopped(self._stops)
        self.require_gripper().open(opening)
        self._motion.feel()

    def _leave(self, part: Lying, opening: float) -> None:
        self._motion.raise_if_stopped(self._stops)
        self.require_gripper().open(opening)
        self._motion.guard.know(self._scene.with_parts([part]))
        self._note(None)
        self._motion.feel()  # last: if this reading fails, the part has been let go all the same

    def _note_lost(self) -> None:
        """The part may have landed anywhere, so nothing counts as seen."""
        self._note(None)
        self._motion.guard.know(replace(self._scene, seen={}))

    def _note(self, held: Held | None) -> None:
        note(self._motion, held, self._station.settings.held_path)

    @contextmanager
    def accounting(self) -> Iterator[None]:
        """Any failure in the block also names a held part. A device's failure says so if there is none."""
        try:
            yield
        except BaseException as error:
            if (held := self._scene.held) and isinstance(error, CellError):
                error.args = (f"{error} The gripper holds {held.name}.",)
            elif isinstance(error, DeviceError):
                error.args = (f"{error} The gripper is empty.",)
            elif held:
                log.warning("The gripper holds %s.", held.name)
            raise
