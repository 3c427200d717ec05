"""Locating and tracking on a live cell. `stop` is heeded between frames; `station.stop()` halts the arm at once."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import numpy as np

from cell.core.documents import choices
from cell.core.errors import CellError, InputError
from cell.finding.confirming import UNCONFIRMED
from cell.finding.sighting import SURE, Sighting
from cell.finding.tracker import Tracker
from cell.geometry.frame import ArmError, Frame
from cell.jobs.events import Found, Notice, Stage, stopped
from cell.jobs.find import found_in
from cell.jobs.find_fixed import locate_fixed
from cell.jobs.lines import found_line
from cell.jobs.live import agree, recorded, searches_recorded, stored_meanwhile
from cell.jobs.reading import table_of
from cell.jobs.several_cameras import CellTracker
from cell.mixture.model import Model
from cell.runs.source import Job
from cell.station.rig import Rig
from cell.station.station import Station

HOVER_HEIGHTS = (0.005, 0.5)  # metres
SPARE_BYTES = 200 << 20


def locate_live(
    station: Station | Rig,
    models: Sequence[Model],
    recording: Path,
    *,
    table_z: float | None = None,
    hover: str | None = None,
    height: float = 0.05,
    then: str = "",
    overwrite: bool = False,
    stop: Event | None = None,
) -> Iterator[Stage | Notice | Found]:
    """Look over the work area, then from the side that best settles any doubt, and from a second direction.

    Until the whole area has been seen, a `Found` is of the newest view alone. From then on it fuses all views, and the
    `final` one is the answer. With `hover`, the tool then goes `height` above that mark. `then` names, for the
    plan, any other move that the caller will make.
    """
    station.require_calibration()
    table_z = table_of(station, table_z)
    if isinstance(station, Rig):
        if hover is not None:
            raise InputError("This cell has no arm to hover with. Leave out --hover.")
        yield from locate_fixed(station, models, recording, table_z, overwrite)
        return
    if hover is not None:
        _check_hover(station, models, hover, height)
    survey = station.searcher.begin(models, table_z)
    if survey:
        then = f", then hover over {hover}" if hover else then and f", then {then}"
        agree(station, f"look over the work area, and again from other sides if in doubt{then}", survey.views)
    else:
        agree(station, "look once from where the arm stands", [])
    with (
        recorded(station, recording, Job("locate"), models, table_z=table_z, overwrite=overwrite) as recorder,
        searches_recorded(station, recorder, table_z) as news,
    ):
        yield Stage("Looking")
        looks = station.searcher.looks(station.layout.areas[0], survey, table_z)
        while not stopped(stop):
            look = next(looks)
            yield from news()
            if look.final:
                break
        else:
            return
        if survey and len(survey.missed):
            yield Notice(str(survey))
        yield from _unconfirmed(station, look.sightings if look.confirming else [])
        yield from _too_tall(station, look.sightings)
        if hover and not stopped(stop):
            yield _hover(station, look.sightings, hover, height)


def track_live(
    station: Station | Rig,
    models: Sequence[Model],
    recording: Path,
    *,
    table_z: float | None = None,
    seconds: float | None = None,
    stay: bool = False,
    overwrite: bool = False,
    stop: Event | None = None,
) -> Iterator[Stage | Found]:
    """Watch the work area from above, or `stay` where the arm is, for `seconds` or until stopped."""
    station.require_calibration()
    table_z = table_of(station, table_z)
    if seconds is not None and not seconds > 0:
        raise InputError(f"Cannot track for {seconds} s. Give a time above zero.")
    if isinstance(station, Station):
        station.require_table(table_z)
    tracker = CellTracker(models, lambda: Tracker(models, table_z))
    frames = station.frames() if isinstance(station, Rig) else _watching(station, stay)
    with (
        recorded(station, recording, Job("track"), models, table_z=table_z, overwrite=overwrite) as recorder,
        ExitStack() as ending,
    ):
        yield Stage("Starting to watch")
        end, last = None, list[Sighting]()
        if isinstance(station, Station):
            ending.callback(lambda: station.searcher.remember(models, last))
        for index, frame in enumerate(frames):
            if stopped(stop) or (seconds and frame.time >= (end := end or frame.time + seconds)):
                return
            if index % 100 == 0 and shutil.disk_usage(recording).free < SPARE_BYTES:
                raise CellError(f"Tracking has stopped, as the disk that holds {recording} is nearly full.")
            with stored_meanwhile(recorder, frame):
                found = found_in(tracker.update, frame, index)
            last = found.sightings
            recorder.add_result(found_line(found))
            yield found


def _watching(station: Station, stay: bool) -> Iterator[Frame]:
    """The operator is asked at once. The arm moves when the first frame is asked for."""
    views = []
    if not (stay or station.motion.manual):
        station.motion.ensure_homed()
        views = [station.planner.nearest((0, 0, 1), start=station.motion.joints())]
    agree(station, "watch the work area", views)

    def frames() -> Iterator[Frame]:
        for view in views:
            station.look(view)
        yield from station.all_frames()

    return frames()


def _unconfirmed(station: Station, sightings: Sequence[Sighting]) -> Iterator[Notice]:
    """Parts in the places are left out, as the search does not go round them."""
    for part in station.searcher.scene.parts:
        is_capped = part.sighting and part.sighting in sightings and part.sighting.probability == UNCONFIRMED
        if is_capped and not any(place.holds(part.centre) for place in station.layout.places.values()):
            yield Notice(f"{part.model.name} is not sure, as only one direction shows it. Move it to the middle.")


def _too_tall(station: Station, sightings: Sequence[Sighting]) -> Iterator[Notice]:
    """The guard knows such a part now, but the next job starts without having seen it."""
    found = [part for part in station.searcher.scene.parts if part.sighting in sightings]
    tops = {part.model.name: part.obstacle.corners[:, 2].max() for part in found}
    for name, top in tops.items():
        if top > station.layout.work_area[1, 2] + station.layout.close_margin:
            yield Notice(
                f"{name} stands {(top - station.table_z) * 1000:.0f} mm tall. Raise work_area.tallest_part_mm, or "
                "another job may move the arm into it before it has seen it."
            )


def _check_hover(station: Station, models: Sequence[Model], mark: str, height: float) -> None:
    if mark not in (marks := sorted({name for model in models for name in model.marks})):
        advice = choices(mark, marks) if marks else "Store one with `cell mark`."
        raise InputError(f"No model has a mark {mark!r}. {advice}")
    if not HOVER_HEIGHTS[0] <= height <= HOVER_HEIGHTS[1]:
        raise InputError(f"Cannot hover {height * 1000:g} mm above a mark. Give 5 to 500 mm.")
    if station.motion.manual:
        raise InputError("This arm is moved by hand, so it cannot be sent to hover. Leave out --hover.")


def _hover(station: Station, sightings: Sequence[Sighting], mark: str, height: float) -> Notice:
    marked = [one for one in sightings if mark in one.marks and one.probability >= SURE]
    if not marked:
        raise CellError(f"No part with the mark {mark!r} was found for sure, so the arm stays where it is.")
    part = min(marked, key=lambda sighting: sighting.marks[mark].expected_miss)
    goal = part.marks[mark].base_from_flange
    reached, tcp = station.motion.hover(goal, height), station.layout.flange_from_tcp
    step = (goal @ tcp).step_to(reached @ tcp)
    arm_error = station.require_calibration().arm_error or ArmError(0.0, 0.0)
    # The arm errs once where it looked, which the sighting allows for, and again where it hovers.
    at_tip = math.hypot(arm_error.position, arm_error.angle * station.layout.tool_length) * math.sqrt(3)
    miss = math.hypot(part.marks[mark].expected_miss, *step[:2], at_tip)
    tilt = math.degrees(float(np.linalg.norm(step[3:])))
    return Notice(
        f"The tool hovers {step[2] * 1000:.0f} mm above {mark} on {part.name}, and is expected to miss that spot by "
        f"{miss * 1000:.1f} mm.{f' This arm can reach it only tilted by {tilt:.0f}°.' * (tilt >= 1)}"
    )
