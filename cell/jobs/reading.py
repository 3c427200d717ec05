"""What the jobs share, whether their frames come from a run or from a cell."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cell.geometry.frame import Frame
from cell.jobs.events import Notice
from cell.runs.source import Run

if TYPE_CHECKING:
    from cell.station.rig import Rig
    from cell.station.station import Station

LARGE_PICTURE = 1_000_000  # bytes; a smaller one decodes too quickly for a thread to pay


@dataclass
class Stopwatch:
    """Sums the wall time of several blocks."""

    seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the block's time."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - start


def table_of(source: "Run | Station | Rig", table_z: float | None) -> float | None:
    """The height that was given, or else the run's or the cell's own."""
    return source.table_z if table_z is None else table_z


def remarks_on(run: Run, table_z: float | None = None) -> Iterator[Notice]:
    """A notice if the run was cut short, and one if the table that was given is above its first camera."""
    if not run.complete:
        yield Notice(f"{run.path} was cut short. Its {len(run)} finished frames are used.")
    if table_z is not None and (first := next(iter(run), None)) and first.base_from_camera:
        camera_z = first.base_from_camera.translation[2]
        if camera_z <= table_z:
            yield Notice(
                f"The table at z = {table_z:g} m is above the camera, which starts at z = {camera_z:.3f} m. "
                "--table-z is in metres, in a base frame whose z points up."
            )


def decoded_ahead(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The same frames. While a large one is worked on, a thread decodes the next."""
    source = iter(frames)
    with ThreadPoolExecutor(1, "decoder") as decoder:
        frame = next(source, None)
        while frame:
            coming = decoder.submit(next, source, None) if frame.image.size > LARGE_PICTURE else None
            yield frame
            frame = coming.result() if coming else next(source, None)
