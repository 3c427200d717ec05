"""`cell replay`."""

import math
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from cell.app.options import Box, Flag, refuse_options
from cell.app.output import AsJson, emit, progress, stderr, stdout
from cell.app.wording import comparison_text
from cell.core.errors import InputError
from cell.core.words import counted
from cell.jobs.comparing import Tolerance
from cell.jobs.replay import Changes, Replayed
from cell.jobs.replay_many import recordings_in, replay_many


def command(
    *recordings: Path,
    tolerance_mm: float = 0.1,
    tolerance_deg: float = 0.1,
    tolerance_probability: float = 0.05,
    model: Annotated[tuple[Path, ...], Parameter(negative="", show_default=False)] = (),
    table_z: float | None = None,
    box: Box = None,
    camera: Path | None = None,
    calibration: Path | None = None,
    real_time: Flag = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    as_json: AsJson = False,
) -> int:
    """Run recorded jobs again and report what differs. The exit status is 1 past a tolerance.

    Parameters
    ----------
    recordings
        Recordings of live jobs, or folders of them.
    tolerance_mm
        How far a position may move.
    tolerance_deg
        How far an orientation may turn.
    tolerance_probability
        How far a sighting's probability may change.
    model
        Locate or track with these models, not the recorded ones.
    table_z
        Another height of the table, in metres.
    camera
        Other intrinsics.
    calibration
        Another calibration.
    real_time
        Keep to the recorded pace.
    jobs
        Replay this many at a time on this computer.
    scheduler
        Replay on the Dask cluster at this address. Its workers must see the files at the same paths.
    """
    if not recordings:
        raise InputError("Give one recording or more, or a folder of them.")
    if scheduler:
        refuse_options("to a cluster", jobs=jobs)
    paths, status = recordings_in(recordings), 0
    changes = Changes(model, table_z, camera, calibration, box)
    tolerance = Tolerance(tolerance_mm / 1000, math.radians(tolerance_deg), tolerance_probability)
    results = replay_many(
        paths, changes, tolerance, jobs=1 if jobs is None else jobs, scheduler=scheduler, real_time=real_time
    )
    with progress(f"Replaying {counted(len(paths), 'recording')}") as spinner:
        for result in results:
            spinner.stop()  # it would draw stdout to stderr
            if result.error:
                stderr.print(f"cell: {result.error}")
            elif not result.complete:
                stderr.print(f"{result.path} was cut short. Its finished frames are compared.")
            if as_json:
                emit(_line(result))
            elif not result.error:
                summary = f"{result.path}: {result.job}, {comparison_text(result.comparison)}"
                stdout.print("\n  ".join([summary, *result.comparison.examples]))
            status = max(status, result.status)
            spinner.start()
    return status


def _line(result: Replayed) -> dict[str, Any]:
    line = {"recording": str(result.path), "same": result.status == 0}
    if result.error:
        return line | {"error": result.error}
    tally = {key: value for key, value in vars(result.comparison).items() if key not in ("tolerance", "most_examples")}
    return line | {"job": result.job, "complete": result.complete} | tally
