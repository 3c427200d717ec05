"""Opening a recording, a run folder or a video as frames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cell.core.errors import InputError
from cell.core.files import refuse_mesh
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.runs.folder import open_folder, open_picture
from cell.runs.formats.lenses import read_lens
from cell.runs.pictures import PICTURE_SUFFIXES, name_of
from cell.runs.ros.bag import Bag
from cell.runs.ros.storage import is_bag
from cell.runs.source import Run
from cell.runs.video import VIDEO_SUFFIXES, Video

if TYPE_CHECKING:
    from cell.calibration.calibration import Calibration


def open_run(
    path: Path | str,
    *,
    camera: Lens | Path | str | None = None,
    calibration: Calibration | Path | str | None = None,
    flange_poses: bool = False,
) -> Run:
    """Open a recording, a run folder, a bag, a video or one image. A frame's lens and poses may be None.

    `camera`, a lens or a lens file, replaces the run's own. With `flange_poses` the run's poses are the flange's, and
    frames have no `base_from_camera`. A `calibration` implies that, and supplies the camera's pose, the lens, the
    table and the arm's error.
    """
    if isinstance(calibration, Path | str):
        from cell.calibration.calibration import Calibration  # pydantic is slow to load

        calibration = Calibration.load(Path(calibration))
    run = _open(Path(path), with_lens=not camera and not calibration)
    lens = read_lens(camera, run.picture_size(), name_of(run.path)) if isinstance(camera, Path | str) else camera
    if calibration and lens:
        calibration = replace(calibration, lens=lens)
    return _Recalibrated(run, lens, calibration, flange_poses) if lens or calibration or flange_poses else run


def _open(path: Path, with_lens: bool) -> Run:
    if is_bag(path):
        return Bag(path, with_lens=with_lens)
    if path.is_dir():
        return open_folder(path, with_lens)
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}. Give a recording (.mcap), a run folder or a video.")
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return open_picture(path, with_lens)
    if path.suffix.lower() == ".npz":
        raise InputError(f"{path} is a model, not a run. Give a recording (.mcap), a run folder or a video.")
    refuse_mesh(path, "run")
    from cell.runs.recording import Recording  # mcap and protobuf are slow to load

    return Recording(path)


class _Recalibrated(Run):
    """Another run, seen through a given lens or calibration."""

    def __init__(self, run: Run, lens: Lens | None, calibration: Calibration | None, flange_poses: bool) -> None:
        self._run, self._lens, self._calibration = run, lens, calibration
        self._flange_poses = flange_poses or calibration is not None
        self._cameras: set[str] = set()
        self.path, self.job = run.path, run.job
        self.table_z, self.complete = run.table_z, run.complete
        if calibration and calibration.table_z is not None:
            self.table_z = calibration.table_z

    def __len__(self) -> int:
        return len(self._run)

    def __iter__(self) -> Iterator[Frame]:
        return map(self._adapt, self._run)

    def _read(self, index: int) -> Frame:
        return self._adapt(self._run[index])

    def _adapt(self, frame: Frame) -> Frame:
        self._cameras.add(frame.camera)
        if len(self._cameras) > 1:
            raise InputError(
                f"{self.path} holds frames of several cameras, and a camera file or a calibration fits only one. "
                "Use the recording's own."
            )
        if self._flange_poses:
            base_from_flange = frame.base_from_flange or frame.base_from_camera
            frame = replace(frame, base_from_flange=base_from_flange, base_from_camera=None)
        return self._calibration.apply(frame) if self._calibration else replace(frame, lens=self._lens or frame.lens)
