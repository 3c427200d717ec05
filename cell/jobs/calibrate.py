"""Calibrating from a run, or on a live cell. Either job ends with a `Calibrated`, unless it is stopped."""

from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event

from cell.calibration.board import Board
from cell.calibration.solve import Calibrated, Calibrator
from cell.core.arrays import Array
from cell.geometry.frame import Frame
from cell.runs.source import Run


@dataclass(frozen=True)
class Stage:
    """What the job turns to next, in words."""

    activity: str


@dataclass(frozen=True, eq=False)
class Viewed:
    """A picture has been searched for the board."""

    frame: Frame
    corners: Array | None
    number: int
    planned: int


def calibrate_run(
    run: Run, board: Board, *, thickness: float = 0.0, stop: Event | None = None
) -> Iterator[Stage | Viewed | Calibrated]:
    """`run` has the flange's poses: open it with `flange_poses=True`."""
    calibrator = Calibrator(board, thickness=thickness)
    for number, frame in enumerate(run, start=1):
        if stop and stop.is_set():
            return
        yield Viewed(frame, calibrator.add(frame), number, len(run))
    yield Stage("Fitting")
    yield calibrator.finish()
