"""The true error of a live calibration on simulated hobby arms, beside the error that it states.

python -m tests.benchmarks.calibration [SEEDS] [ARM...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from cell.calibration.board import DEFAULT_BOARD, Board
from cell.station.opening import open_cell
from cell.station.settings import Settings
from tests.jobs.calibration_trials import base_errors, calibrated, rms

COLUMNS = ("true error in the base", "stated bound", "scatter between views", "held-out error", "table", "delay")


def trial(arm, seed):
    with tempfile.TemporaryDirectory() as folder:
        rough = Settings.simulated(arm, grade="hobby", seed=seed, mount_error_mm=10, mount_error_deg=5)
        result, settings = calibrated(rough, Board.parse(DEFAULT_BOARD), Path(folder), yaw=seed)
        with open_cell(settings) as station:
            errors, truth = base_errors(station), station.simulation.true_calibration
    found, verdict = result.calibration, result.calibration.verdict
    figures = rms(errors), verdict.base_uncertainty, rms(errors - errors.mean(axis=0)), verdict.held_out_error
    return 1e3 * np.abs([*figures, found.table_z - truth.table_z, found.camera_delay - truth.camera_delay])


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 6
    for arm in sys.argv[2:] or ("so101", "mycobot280"):
        rows = np.array([trial(arm, seed) for seed in range(seeds)])
        print(f"{arm}: the stated bound holds in {np.sum(rows[:, 0] <= rows[:, 1])} of {seeds}. In mm or ms:")
        for name, column in zip(COLUMNS, rows.T, strict=True):
            print(f"  {name:24}median {np.median(column):6.2f}, {column.min():.2f} to {column.max():.2f}", flush=True)
