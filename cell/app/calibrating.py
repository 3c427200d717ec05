"""Calibrating a live cell from the terminal, whichever way its camera is mounted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cell.app.live import operator
from cell.app.options import refuse_options
from cell.app.output import stderr
from cell.calibration.board import Board
from cell.calibration.calibration import Calibration, Mount
from cell.core.errors import CellError, InputError
from cell.core.files import keep_previous
from cell.jobs.calibrate import Progress, board_for, thickness_for
from cell.jobs.calibration_live import VIEWS, calibrate_live
from cell.jobs.calibration_table import calibrate_on_table, measure_table
from cell.jobs.live import new_recording
from cell.jobs.operator import lay_board
from cell.station.opening import open_cell
from cell.station.rig import doubt_about_table, open_cameras, stored_calibration
from cell.station.settings import Settings, named_for


@dataclass(frozen=True)
class LiveCalibration:
    """Of the camera that is first in `settings`; without an arm, of all of them at once."""

    settings: Settings
    board: Board
    thickness: float
    yes: bool
    dry_run: bool

    @classmethod
    def of(
        cls,
        config: Path,
        camera: str | None,
        mount: Mount | None,
        board: str | None,
        thickness: float,
        yes: bool,
        dry_run: bool,
    ) -> LiveCalibration:
        """From the command's options, checked against the settings."""
        settings = Settings.load(config)
        if not settings.has_arm:
            refuse_options("to a cell without an arm", camera_name=camera, dry_run=dry_run)
            if settings.hand_camera or mount not in {None, "table"}:
                raise InputError(
                    f"{config} has `arm: none`, so the robot's own program must take the views, through `cell serve`. "
                    "Fixed cameras with no robot at all take --mount table."
                )
        elif mount not in {None, (settings := settings.for_camera(camera or settings.camera.name)).camera.mount}:
            raise InputError(
                f"--mount is {mount}, but {config} has an arm and a camera with `mount: {settings.camera.mount}`. The "
                "arm keeps clear of the camera by those settings. `cell init ARM --mount fixed` writes an example."
            )
        return cls(settings, board_for(settings, board), thickness_for(settings, thickness), yes, dry_run)

    def outputs(self, out: Path | None) -> list[Path]:
        """The calibration files that the job will give."""
        settings = self.settings
        first = out or settings.calibration_path or settings.beside("calibration.yaml")
        further = [] if settings.has_arm else settings.cameras
        return [first, *(named_for(first, camera.name) for camera in further)]

    def new_recording(self) -> Path:
        """A free path for this job's recording."""
        return new_recording(self.settings, "calibrate")

    @contextmanager
    def job(self, record: Path, views: int | None, overwrite: bool) -> Iterator[Iterator[Progress]]:
        """The job's events, once the operator has agreed."""
        views, thickness = VIEWS if views is None else views, self.thickness
        if not self.settings.has_arm:
            with open_cameras(self.settings, calibrated=False) as rig:
                yield calibrate_on_table(rig, self.board, record, views=views, thickness=thickness, overwrite=overwrite)
            return
        with open_cell(self.settings, confirm=operator(self.yes), dry_run=self.dry_run, calibrated=False) as station:
            if station.simulation and not station.layout.fixed_at:
                lay_board(station.simulation, self.board)
            events = calibrate_live(station, self.board, record, views=views, thickness=thickness, overwrite=overwrite)
            next(events)  # the operator is asked first, and no spinner may hide the question
            stderr.print(f"Recording to {record}.")
            yield events

    def remarks(self, calibration: Calibration, out: Path) -> Iterator[str]:
        """What is left for the operator to do."""
        settings = self.settings
        if doubt := doubt_about_table(settings, calibration):
            yield doubt
        if not settings.calibration_path or settings.calibration_path.resolve() != out.resolve():
            naming = f"put `calibration: {out.resolve()}` in {settings.source}"
            move = f"move it to {settings.calibration_path}" if settings.cameras and settings.calibration_path else ""
            yield f"For the cell to use this calibration, {move or naming}."
        if calibration.mount == "fixed":
            yield "Take the board off the flange before the next move: the arm no longer allows for it."
        if calibration.mount == "fixed" and not settings.cameras:
            yield "To measure the table's height, lay the board on it and run `cell calibrate --table-only`."

    def measure_table(self, overwrite: bool) -> Calibration:
        """Add the table to the calibration's file."""
        if not (stored := stored_calibration(self.settings)) or not (path := self.settings.calibration_path):
            raise InputError("There is no calibration file to add the table to. Run `cell calibrate` first.")
        if stored.base_from_table and not overwrite:
            raise InputError(f"{path} has a table already. To replace it, pass --overwrite.")
        with open_cell(self.settings, confirm=operator(self.yes), dry_run=self.dry_run) as station:
            measured = replace(
                stored, base_from_table=measure_table(station, self.board, self.thickness).base_from_table
            )
        if doubt := doubt_about_table(self.settings, measured):
            raise CellError(f"Nothing was saved. {doubt}")
        keep_previous(path)
        measured.save(path)
        return measured
