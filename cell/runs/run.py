"""Opening a recording, a run folder or a video as frames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.runs.folder import open_folder
from cell.runs.formats.lenses import read_lens
from cell.runs.source import Job, Run

if TYPE_CHECKING:
    from cell.calibration.calibration import Calibration

__all__ = ["Job", "Run", "open_run"]


def open_run(
    path: Path | str,
    *,
    camera: Lens | Path | str | None = None,
    calibration: Calibration | Path | str | None = None,
    flange_poses: bool = False,
) -> Run:
    """Open a recording, a run folder, a video or one picture. A frame's lens and poses are None if the run has none.

    `camera`, a lens or a lens file, replaces the run's own. With `flange_poses` the run's poses are the flange's, and
    frames have no `base_from_camera`. A `calibration` implies that, and supplies the camera's pose, the lens, the
    table and the arm's error.
    """
    path = Path(path)
    lens = read_lens(Path(camera)) if isinstance(camera, Path | str) else camera
    if isinstance(calibration, Path | str):
        from cell.calibration.calibration import Calibration

        calibration = Calibration.load(Path(calibration))
    if calibration:
        lens = lens or calibration.lens
    run = _open(path, lens)
    return _Recalibrated(run, lens, calibration, flange_poses) if lens or flange_poses else run


def _open(path: Path, lens: Lens | None) -> Run:
    if path.is_dir():
        return open_folder(path, lens)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a recording (.mcap), a run folder or a video.")
    from cell.runs.recording import Recording  # mcap and protobuf are slow to load

    return Recording(path)


class _Recalibrated(Run):
    """Another run, seen through a given lens or calibration."""

    def __init__(self, run: Run, lens: Lens | None, calibration: Calibration | None, flange_poses: bool) -> None:
        self._run, self._lens, self._calibration = run, lens, calibration
        self._flange_poses = flange_poses or calibration is not None
        self.path, self.job, self.table_z = run.path, run.job, run.table_z
        if calibration and calibration.table_z is not None:
            self.table_z = calibration.table_z

    def __len__(self) -> int:
        return len(self._run)

    def __iter__(self) -> Iterator[Frame]:
        return map(self._adapt, self._run)

    def _read(self, index: int) -> Frame:
        return self._adapt(self._run[index])

    def _adapt(self, frame: Frame) -> Frame:
        frame = replace(frame, lens=self._lens or frame.lens)
        if not self._flange_poses:
            return frame
        base_from_flange = frame.base_from_flange or frame.base_from_camera
        frame = replace(frame, base_from_flange=base_from_flange, base_from_camera=None)
        if not self._calibration or not base_from_flange:
            return frame
        base_from_camera = base_from_flange @ self._calibration.flange_from_camera
        return replace(frame, base_from_camera=base_from_camera, arm_error=self._calibration.arm_error)
