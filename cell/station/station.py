"""A live cell, real or simulated."""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cell.calibration.calibration import Calibration
from cell.core.clock import Clock
from cell.core.errors import CellError, InputError
from cell.core.words import counted
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.station.arm import Arm, Tap
from cell.station.capture import BadPictureError, Capture, RestlessError
from cell.station.feed import Feed
from cell.station.guard import Guard, UnsafeMoveError
from cell.station.holding import let_go
from cell.station.layout import Layout
from cell.station.motion import Motion
from cell.station.obstacles import Obstacle
from cell.station.planner import Planner, View
from cell.station.rig import TABLE_SLACK_MM, describe_cell
from cell.station.settings import Settings
from cell.station.simulation import Simulation

if TYPE_CHECKING:
    from cell.finding.sighting import Sighting
    from cell.finding.strangers import Stranger
    from cell.mixture.model import Model
    from cell.station.picking import Picker, Placed
    from cell.station.search import Searcher

MOST_SKIPPED = 3
REST_TIME, REST_PLAY, LONGEST_IDLE = 0.6, 0.3, 60.0
"""A hand-moved arm rests once it has stayed this many seconds within so many degrees; it may idle this long."""

log = logging.getLogger("cell")


@dataclass(eq=False)
class Station:
    """Made by `open_cell`. `planner` chooses views, `motion` jogs, hovers and parks, and the methods yield frames."""

    settings: Settings
    calibration: Calibration | None
    clock: Clock
    planner: Planner
    motion: Motion
    capture: Capture
    simulation: Simulation | None
    taps: list[Tap]
    """Each hears all serial traffic from when it is appended."""
    _resources: ExitStack = field(repr=False)
    further: Sequence[Feed] = ()
    """The cameras after the first. They are fixed."""

    @property
    def arm(self) -> Arm:
        """The bare driver. It checks no clearance: move the arm through `motion`."""
        return self.motion.arm

    @property
    def layout(self) -> Layout:
        """The cell's geometry."""
        return self.planner.layout

    @property
    def table_z(self) -> float:
        """The table's height in the base."""
        return self.layout.table_z

    def about(self) -> dict[str, Any]:
        """The keywords that tell a `Recorder` about this cell. A stream's password is left out."""
        return describe_cell(self.capture, self.table_z)

    def require_calibration(self) -> Calibration:
        """Call this before a job that needs the lens or the camera's pose."""
        for feed in self.further:
            feed.require_calibration()
        return self.capture.require_calibration()

    def require_table(self, table_z: float | None) -> float:
        """The height on which a job looks for parts: the cell's own, or a given one that agrees with it."""
        if table_z is not None and abs(table_z - self.table_z) * 1000 >= TABLE_SLACK_MM:
            raise InputError(
                f"--table-z is {table_z * 1000:g} mm, but the arm keeps clear of a table at {self.table_z * 1000:z.0f} "
                "mm. Leave it out, or correct work_area.table_height_mm and run `cell calibrate --overwrite`."
            )
        return self.table_z if table_z is None else table_z

    def zero_roll(self, zero: float) -> None:
        """Plan and guard from now on with this zero of the wrist roll: its true angle less the reported one."""
        layout = Layout.of(self.settings, self.arm.body, self.calibration, zero)
        self.motion.guard = Guard(layout, self.motion.guard.scene)
        self.planner = Planner(self.motion.guard, self.settings.scan)

    def stop(self) -> None:
        """Halt the arm and keep it holding, from any thread. Whatever yields frames raises ArmStoppedError."""
        self.motion.stop()

    def resume(self) -> None:
        """Allow moves again after `stop`."""
        self.motion.resume()

    def frames(self) -> Iterator[Frame]:
        """The newest frame, for ever. This moves nothing, and poses are right while another thread moves the arm."""
        return self.capture.stream()

    def all_frames(self) -> Iterator[Frame]:
        """The same from each of the cell's cameras in turn."""
        for frame in self.frames():
            yield frame
            yield from (feed.newest() for feed in self.further)

    def look(self, view: View | None = None) -> Frame:
        """Go to a view, if one is given, and take a frame at rest."""
        if view:
            self._prepare("look from one view", [view])
            self.motion.move(view.joints)
        if view or self.motion.manual:
            self.capture.tune_once()
        return self.capture.still()

    def scan(self, spot: ArrayLike | None = None, count: int | None = None) -> Iterator[Frame]:
        """Frames from all around a spot, by default the middle of the work area. Stop whenever there are enough."""
        if self.motion.manual:
            return self.rests(count)
        self.motion.ensure_homed()
        return self.visit(self.planner.around(spot, count, self.motion.joints()), "scan")

    def visit(self, views: Iterable[View], purpose: str = "look") -> Iterator[Frame]:
        """A frame from each view. One with no safe path or no good image is left out, unless several in a row are."""
        views = list(views)
        self._prepare(f"{purpose} from {counted(len(views), 'view')}", views)
        skipped, stops = 0, self.motion.stops
        for number, view in enumerate(views, 1):
            self.motion.raise_if_stopped(since=stops)
            try:
                frame, skipped = self.look(view), 0
            except (BadPictureError, UnsafeMoveError) as error:
                if (skipped := skipped + 1) == min(MOST_SKIPPED, len(views)):
                    raise
                log.warning("View %d is left out. %s", number, error)
            else:
                yield frame

    def sweep(self, views: Iterable[View], speed: float | None = None) -> Generator[Frame, None, None]:
        """Frames on the way through views, at a share of top speed up to the cap. Closing this halts the arm."""
        views = list(views)
        self._prepare(f"sweep through {counted(len(views), 'view')}", views)
        with closing(self.motion.glide([view.joints for view in views], speed)) as gliding:
            for _, frame in zip(gliding, self.frames(), strict=False):
                yield frame

    def rests(self, count: int | None = None) -> Iterator[Frame]:
        """A frame whenever the operator lets the arm rest somewhere new. Ends after a minute without one."""
        anchor, since = self.motion.joints(), self.clock.now()
        known, last_at = [self.layout.base_from_camera(anchor)], since
        while len(known) <= (count or self.planner.count) and self.clock.now() - last_at < LONGEST_IDLE:
            self.motion.raise_if_stopped()
            self.clock.sleep(0.1)
            joints = self.motion.joints()
            if (np.abs(joints - anchor) > REST_PLAY * self.layout.body.units).any():
                anchor, since = joints, self.clock.now()
            here = self.layout.base_from_camera(joints)
            if self.clock.now() - since >= REST_TIME and all(self.capture.is_elsewhere(here, old) for old in known):
                try:
                    frame = self.look()
                except (BadPictureError, RestlessError) as error:
                    log.warning("No view was taken here. %s", error)
                    since = self.clock.now()
                else:
                    known.append(here)
                    yield frame
                    last_at = self.clock.now()
        if len(known) == 1:
            raise CellError("The arm came to rest nowhere new. Run `cell release`, then guide it around the part.")

    def locate(self, models: Iterable[Model]) -> list[Sighting]:
        """Look over the work area, and at each thing from a second direction. The guard keeps clear of what is found.

        Parts that lie in a named place are left out.
        """
        survey = self.searcher.begin(list(models))
        if survey:
            self.motion.agree("look over the work area", [view.joints for view in survey])
        *_, last = self.searcher.looks(self.layout.areas[0], survey)
        if survey and len(survey.missed):
            log.warning("%s", survey)
        places = self.layout.places.values()
        sorted_away = [one.sighting for one in self.searcher.scene.parts if any(p.holds(one.centre) for p in places)]
        return [sighting for sighting in last.sightings if sighting not in sorted_away]

    @property
    def strangers(self) -> list[Stranger]:
        """The unknown things that the last `locate` saw in the work area."""
        return self.searcher.strangers

    def pick(
        self,
        sighting: Sighting | Sequence[Sighting],
        grasp: str | None = None,
        *,
        to: Pose | str | Mapping[str, Pose | str] | None = None,
    ) -> Sighting:
        """Grip and lift a part that `locate` found: by a mark's name, or by a grasp that the cell chooses.

        Of several sightings, one that lies free is taken, and returned. With `to`, the grasp suits that destination,
        or the one under the part's name; if none does, the pick is refused before anything moves.
        """
        return self.picker.pick(list(sighting) if isinstance(sighting, Sequence) else [sighting], grasp, to)

    def place(self, base_from_part: Pose | str) -> Placed:
        """Put the held part down at this pose or in a named place, let go, withdraw, and see where it lies.

        One that is off its pose is moved again. If the wrist cannot turn so far, the part is gripped anew first.
        """
        return self.picker.place(base_from_part)

    @property
    def held(self) -> str | None:
        """The name of what the gripper held when the cell last knew."""
        return held.name if (held := self.motion.guard.scene.held) else None

    def let_go(self) -> None:
        """Open the gripper where it is. What it holds falls, so someone must take it."""
        let_go(self.motion, self.settings.held_path)

    def avoid(self, things: Mapping[str, ArrayLike]) -> None:
        """From now on keep clear of these things, in place of any given before. Each is (n, 3) points in the base."""
        obstacles = tuple(Obstacle.around(name, points) for name, points in things.items())
        self.motion.guard.know(replace(self.motion.guard.scene, things=obstacles))

    @cached_property
    def searcher(self) -> Searcher:
        """What carries out `locate`."""
        from cell.station.search import Searcher  # parking an arm needs no vision code

        return Searcher(self)

    @cached_property
    def picker(self) -> Picker:
        """What carries out `pick` and `place`."""
        from cell.station.picking import Picker

        return Picker(self)

    def close(self) -> None:
        """Stop any move and free the devices. The arm keeps holding."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, purpose: str, views: Sequence[View]) -> None:
        self.motion.agree(purpose, [view.joints for view in views])
        self.capture.take_witness()
