"""Locating and tracking in a run."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np

from cell.core.errors import InputError
from cell.finding.locator import Locator
from cell.finding.orthophoto import Region
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.jobs.events import Found, Notice, stopped
from cell.jobs.reading import decoded_ahead, remarks_on, table_of
from cell.mixture.model import Model
from cell.runs.source import Run

MOST_FUSED = 24
FARTHEST_USUAL = 20.0  # metres; a greater distance was probably meant as millimetres


def model_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for all the models in it."""
    files = [file for path in paths for file in (sorted(path.glob("*.npz")) if path.is_dir() else [path])]
    if not files:
        raise InputError("No model was given. Pass --model with a file that `cell learn` wrote, or a folder of them.")
    return list({file.resolve(): file for file in files}.values())


def load_models(paths: Sequence[Path]) -> list[Model]:
    """From model files, and folders of them."""
    return [Model.load(file) for file in model_files(paths)]


def locate_run(
    run: Run,
    models: Sequence[Model],
    *,
    table_z: float | None = None,
    distances: tuple[float, float] | None = None,
    fuse: bool = False,
    strangers: bool = True,
) -> Iterator[Found | Notice]:
    """An answer for each frame; or with `fuse`, one from all views of a scene at rest, in the last frame's camera."""
    locator = Locator(models, table_of(run, table_z), distances)
    yield from _remarks_on_search(run, table_z, distances)
    if not fuse:
        for found in each_frame(locator.locate, decoded_ahead(run)):
            yield with_strangers(found, locator, [found.frame]) if strangers else found
    elif len(run):
        chosen = np.linspace(len(run) - 1, 0, min(len(run), MOST_FUSED)).round().astype(int)[::-1]
        found = fused(locator, frames := [run[index] for index in chosen.tolist()], len(run) - 1)
        if len(chosen) < len(run):
            yield Notice(f"Of the {len(run)} frames, {len(chosen)} evenly spread ones are fused.")
        yield with_strangers(found, locator, frames) if strangers else found


def track_run(
    run: Run,
    models: Sequence[Model],
    *,
    table_z: float | None = None,
    distances: tuple[float, float] | None = None,
    stop: Event | None = None,
) -> Iterator[Found | Notice]:
    """An answer for each frame, by tracking."""
    from cell.finding.tracker import Tracker  # locating starts sooner without it
    from cell.jobs.several_cameras import CellTracker

    tracker = CellTracker(models, lambda: Tracker(models, table_of(run, table_z), distances))
    yield from _remarks_on_search(run, table_z, distances)
    yield from each_frame(tracker.update, decoded_ahead(run), stop)


def each_frame(
    find: Callable[[Frame], list[Sighting]], frames: Iterable[Frame], stop: Event | None = None
) -> Iterator[Found]:
    """`find`'s answer for each frame, until the job is stopped."""
    for index, frame in enumerate(frames):
        if stopped(stop):
            return
        yield found_in(find, frame, index)


def found_in(find: Callable[[Frame], list[Sighting]], frame: Frame, index: int) -> Found:
    """`find`'s answer for one frame, with the time that it took."""
    start = time.perf_counter()
    return Found(index, frame, find(frame), time.perf_counter() - start)


def fused(locator: Locator, frames: Sequence[Frame], index: int) -> Found:
    """One answer from all frames, reported for the last."""
    return replace(found_in(lambda _: locator.fuse(frames), frames[-1], index), views=len(frames))


def with_strangers(found: Found, locator: Locator, frames: Sequence[Frame], region: Region | None = None) -> Found:
    """With what else the frames of that answer show on the table, and the time that this took."""
    start = time.perf_counter()
    strangers = locator.strangers(frames, found.sightings, region)
    return replace(found, strangers=strangers, seconds=found.seconds + time.perf_counter() - start)


def _remarks_on_search(run: Run, table_z: float | None, distances: tuple[float, float] | None) -> Iterator[Notice]:
    yield from remarks_on(run, table_z)
    if table_z is not None and (first := next(iter(run), None)) and not first.base_from_camera:
        yield Notice(f"{run.path} has no camera poses, so the table's height is of no use. The search is in 6-DoF.")
    if distances and distances[0] > FARTHEST_USUAL:
        yield Notice(f"The search begins {distances[0]:g} m from the camera. --distances is in metres.")
