"""Running a job on a live cell from the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from cell.app.live import ask, operator
from cell.app.output import stderr
from cell.jobs.events import Turn
from cell.jobs.live import new_recording
from cell.station.opening import open_cell
from cell.station.station import Station

Event = TypeVar("Event")


@contextmanager
def driving(job: str, config: Path, record: Path | None, yes: bool, dry_run: bool) -> Iterator[tuple[Station, Path]]:
    """The open cell, and where to record. However the job ends, the operator is told what was kept."""
    with open_cell(config, confirm=operator(yes), dry_run=dry_run) as station:
        path = record or new_recording(station.settings, job)
        before, finished = _changed_at(path), False
        try:
            yield station, path
            finished = True
        finally:
            if _changed_at(path) != before:
                go_on = f" To go on with this scan, run `cell learn --continue {path}`."
                stderr.print(f"Recorded {path}.{go_on if job == 'learn' and not finished else ''}")


def turning(job: Iterator[Event], station: Station) -> Iterator[Event]:
    """Put each request to turn the part to the operator. Without a terminal, the answer is no."""
    from cell.jobs.learn_live import turn_parts

    for event in job:
        if isinstance(event, Turn) and station.simulation:
            stderr.print(f"{event.request} The simulator does so.")
            turn_parts(station.simulation, event)
        elif isinstance(event, Turn) and ask(f"{event.request}\nIs it turned, and are your hands clear of the arm?"):
            event.done.set()
        yield event


def until_interrupted(job: Iterator[Event]) -> Iterator[Event]:
    """For a job that has no other end, Ctrl-C is no failure."""
    with suppress(KeyboardInterrupt):
        yield from job


def _changed_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
