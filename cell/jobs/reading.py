"""What the jobs that read a run share."""

import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.jobs.events import Notice
from cell.runs.source import Run

LARGE_PICTURE = 1_000_000  # bytes; a smaller one decodes too quickly for a thread to pay


@dataclass
class Stopwatch:
    seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - start


def table_of(run: Run, table_z: float | None) -> float | None:
    """The height that was given, or else the run's own."""
    if table_z is not None and not math.isfinite(table_z):
        raise InputError(f"The table's height must be a number of metres, not {table_z}.")
    return run.table_z if table_z is None else table_z


def remarks_on(run: Run) -> Iterator[Notice]:
    if not run.complete:
        yield Notice(f"{run.path} was cut short. Its {len(run)} finished frames are used.")


def decoded_ahead(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The same frames. While a large one is worked on, a thread decodes the next."""
    source = iter(frames)
    with ThreadPoolExecutor(1, "decoder") as decoder:
        frame = next(source, None)
        while frame:
            coming = decoder.submit(next, source, None) if frame.image.size > LARGE_PICTURE else None
            yield frame
            frame = coming.result() if coming else next(source, None)
