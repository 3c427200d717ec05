"""What the page is to show. Threads replace whole values here, and requests read them."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cv2
import numpy as np
from numba.core.event import Listener

from cell.app.console import views
from cell.app.console.phrasing import for_the_page, remedy_in
from cell.app.drawing import PART_COLOURS, as_jpeg, overlay, resting_portrait, scan_overlay
from cell.core.arrays import Array, Image
from cell.core.words import counted
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs import calibrate
from cell.jobs.events import Folded, Found, Lay, Notice, Stage, Taken, Turn
from cell.mixture.model import Model
from cell.station.arm import Reading
from cell.station.coverage import directions_of
from cell.station.station import Station

LINGER = 0.7
"""Seconds for which a job's image stays before the plain live one returns."""
JOURNAL_LINES = 40
_numbers = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Picture:
    """An image for the page. Each has a new `number`."""

    number: int
    jpeg: Callable[[], bytes]
    """Drawn only when a page asks, so that no job waits for it."""
    caption: str


class Display(logging.Handler, Listener):
    """It also hears the cell's warnings, and the compiler."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.stage, self.compiling = "", 0
        self.progress: float | None = None
        self.problem: dict[str, Any] | None = None
        self.blind: str | None = None
        """Why there is no live image."""
        self.journal: tuple[dict[str, str], ...] = ()
        self.picture: Picture | None = None
        self.reading: Reading | None = None
        self.scene: dict[str, Any] | None = None
        """The model that the job at hand is learning. Stored ones are each page's own choice."""
        self.report: dict[str, Any] | None = None
        """What the last job came to, if that is more than a line."""
        self.found: tuple[Sequence[Sighting], str] = (), ""
        self.models: Sequence[Model] = ()
        """Those of the job that found them."""
        self._busy_until = self._streaming_until = -math.inf
        self._latest: Frame | None = None
        self._scan: _Scan | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """Put one of the cell's warnings in the journal."""
        self.note(record.getMessage())

    def on_start(self, _: object) -> None:
        """The compiler has begun a kernel."""
        self.compiling += 1

    def on_end(self, _: object) -> None:
        """The compiler has finished a kernel."""
        self.compiling -= 1

    def note(self, text: str) -> None:
        """Add a line to the journal."""
        line = {"time": time.strftime("%H:%M:%S"), "text": for_the_page(text)}
        self.journal = (line, *self.journal[: JOURNAL_LINES - 1])

    def fail(self, message: str) -> None:
        """Show a problem in the banner, and add it to the journal."""
        self.problem = {"id": next(_numbers), "text": for_the_page(message), "remedy": remedy_in(message)}
        self.note(message)

    def show_report(self, report: dict[str, Any]) -> None:
        """Replace the report, under a new id so that pages fetch it."""
        self.report = report | {"id": next(_numbers)}

    def clear(self, models: Sequence[Model] = ()) -> None:
        """Before a job, or when earlier sightings no longer hold."""
        self.found, self.models, self._scan = ((), ""), models, None
        self._busy_until = -math.inf

    def glance(self, station: Station, *, idle: bool) -> None:
        """Show what the camera sees, unless a job is taking images: it must lose none."""
        latest, now = station.capture.latest, time.monotonic()
        is_new, self._latest = latest is not self._latest, latest
        if latest and is_new and not idle:
            self._streaming_until = now + LINGER
            if now > self._busy_until:
                self._show(lambda: overlay(latest, (), ()))
        if now < max(self._busy_until, self._streaming_until):
            return
        frame, models, sightings = Frame(station.capture.camera.newest().image), self.models, []
        if idle and self.reading and station.calibration:
            frame = station.calibration.apply(
                replace(frame, base_from_flange=station.layout.chain.forward(self.reading.joints))
            )
            assert frame.base_from_camera
            sightings = [
                replace(one, camera_from_part=frame.base_from_camera.inverse() @ one.base_from_part)
                for one in self.found[0]
                if one.base_from_part
            ]
        if time.monotonic() >= self._busy_until:
            self._show(lambda: overlay(frame, sightings, models), "Outlined where last found" if sightings else "")

    def follow(self, event: object, spot: Array | None) -> None:
        """`spot` is what the cameras of a scan look at, where that is known."""
        match event:
            case Stage(activity):
                self.stage, self.progress = activity, None
            case Notice(text):
                self.note(text)
            case calibrate.Viewed(frame, corners, number, planned):
                self._linger(lambda: _with_corners(frame, corners), "No board seen" if corners is None else "")
                if number:
                    self.stage, self.progress = f"View {number} of {planned}", number / planned
            case Folded(frame, learner, planned):
                model, planned = learner.model, max(planned, learner.views)
                self._scan = scan = self._scan or _Scan()
                scan.add(frame, learner.views, model.base_from_part.apply(model.centre) if spot is None else spot)
                self.scene = views.scene(model, "this scan, not saved", scan.towards) | {"id": next(_numbers)}
                self._linger(lambda: scan_overlay(frame, model), f"{len(model.edges)} edges so far")
                self.stage = f"View {learner.views} of {planned}"
                self.progress = learner.views / planned
            case Taken(frame, number, planned):
                self._linger(lambda: overlay(frame, (), ()), "")
                self.stage, self.progress = f"View {number} of {planned}", number / planned
            case Turn(angle) if self._scan and event.done.is_set():
                self._scan.turn(angle)
            case Lay() if event.done.is_set():
                self._scan = None
            case Found(index, frame, sightings):
                models = self.models
                how = f"from {counted(event.views, 'view')}" if event.views else f"frame {index + 1}"
                self.found = sightings, how if event.final else f"{how}, still looking"
                self.stage = self.stage if event.views else f"{counted(len(sightings), 'part')} in view"
                self._linger(
                    lambda: overlay(frame, sightings, models, strangers=event.strangers),
                    f"{event.seconds * 1000:.0f} ms",
                )

    @contextmanager
    def showing_rest(self, lay: Lay) -> Iterator[None]:
        """In place of the camera's image, the part as the operator is asked to lay it."""
        self._busy_until = math.inf
        self._show(lambda: resting_portrait(lay.model, lay.up), "Lay the part like this")
        try:
            yield
        finally:
            self._busy_until = -math.inf

    def _linger(self, draw: Callable[[], Image], caption: str) -> None:
        self._busy_until = time.monotonic() + LINGER
        self._show(draw, caption)

    def _show(self, draw: Callable[[], Image], caption: str = "") -> None:
        self.picture = Picture(next(_numbers), cache(lambda: as_jpeg(draw())), caption)


class _Scan:
    """The directions from which a part has been seen, in the axes of the part as it lies now."""

    def __init__(self) -> None:
        self._earlier, self._now = np.empty((0, 3)), np.empty((0, 3))
        self._cameras = list[Pose]()

    @property
    def towards(self) -> Array:
        return np.vstack([self._earlier, self._now])

    def add(self, frame: Frame, number: int, spot: Array) -> None:
        assert frame.base_from_camera
        self._cameras = [*self._cameras, frame.base_from_camera][-number:]
        self._now = directions_of(self._cameras, spot)

    def turn(self, angle: float) -> None:
        self._earlier = Pose.from_rotvec((0, 0, angle)).apply(self.towards)
        self._now = np.empty((0, 3))


def _with_corners(frame: Frame, corners: Array | None) -> Image:
    canvas = overlay(frame, (), ())
    for corner in () if corners is None else corners[np.isfinite(corners).all(axis=1)]:
        centre = np.rint(corner * canvas.shape[1] / frame.image.shape[1]).astype(int).tolist()
        cv2.circle(canvas, centre, 5, PART_COLOURS[0], 2, cv2.LINE_AA)
    return canvas
