"""What the robot programs that use a cell's cameras share: those cameras, and the library of parts."""

import logging
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cell.calibration.board import Board
from cell.calibration.calibration import Calibration
from cell.calibration.table import with_table
from cell.core.documents import choices
from cell.core.errors import CellError, InputError
from cell.core.files import keep_previous
from cell.finding.locator import Locator
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.jobs.marks import part_from_flange, with_mark
from cell.jobs.operator import board_on_table
from cell.jobs.storing import change_model, share_a_frame, store_model
from cell.jobs.whereabouts import Whereabouts
from cell.mixture.model import Model
from cell.station.feed import Feed
from cell.station.layout import gripper_of
from cell.station.rig import Rig, doubt_about_table

HARMLESS_OFFSET = np.radians(0.05)  # a joint offset that moves a flange half a metre away by under half a millimetre
_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

log = logging.getLogger("cell")


@dataclass(eq=False)
class Service:
    """Hold `lock` to use a camera, the locator or a file. No file is replaced unless `overwrite` says so."""

    rig: Rig
    library: Mapping[Path, Model]
    parts: Path
    """The folder for the models that scans make."""
    board: Board
    thickness: float = 0.0
    record: bool = False
    """Whether searches are recorded. Scans and calibrations always are."""
    overwrite: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self) -> None:
        self._locators: dict[float | None, Locator] = {}
        if self.library:
            self.locator(self.rig.table_z)  # ahead of the first request
        self.gripper = gripper_of(self.rig.settings)

    @property
    def models(self) -> list[Model]:
        """All that are being served."""
        return list(self.library.values())

    def locator(self, floor: float | None) -> Locator:
        """A locator for those models, on a floor at that height. It is kept until they change."""
        if not self.library:
            raise CellError("There is no model to look for. Send `scan NAME`, or start the server with --model.")
        if floor not in self._locators:
            self._locators[floor] = Locator(self.models, floor)
        return self._locators[floor]

    def model(self, name: str) -> Model:
        """An unknown name is answered with the known ones."""
        if name not in (models := {model.name: model for model in self.models}):
            raise InputError(f"There is no model {name!r:.80}. {choices(name, models)}")
        return models[name]

    def feed(self, name: str = "") -> Feed:
        """The camera of that name, by default the first."""
        feeds = {feed.settings.camera.name: feed for feed in self.rig.feeds}
        return feeds[self.rig.settings.for_camera(name or self.rig.settings.camera.name).camera.name]

    def require_calibration(self, feed: Feed) -> Calibration:
        """One that holds for the flange poses which a robot's controller reports."""
        if not (calibration := feed.calibration):
            raise CellError(f"The camera {feed.settings.camera.name} is not calibrated. Send `calibrate` first.")
        if np.abs(calibration.joint_offsets).max(initial=0) > HARMLESS_OFFSET:
            raise CellError(
                "The calibration corrects this arm's joints, and the poses of its own controller lack that correction. "
                "Calibrate again through the server."
            )
        return calibration

    def require_robot_base(self) -> None:
        """Call before a flange's pose goes in or out with a part's."""
        if self.require_calibration(self.feed()).mount == "table":
            raise CellError(
                "The camera is calibrated in the frame of a board on the table, which is not the robot's base. "
                "For grasps, calibrate it through the server."
            )

    def model_path(self, name: str) -> Path:
        """Where a scanned part is to be saved: in the place of its namesake, if the library has one."""
        if not _FILE_NAME.fullmatch(name):
            raise InputError(f"{name!r:.80} cannot name a part. Give up to 64 letters, digits, - and _.")
        paths = (path for path, model in self.library.items() if model.name == name)
        return self.writable(next(paths, self.parts / f"{name}.npz"))

    def calibration_path(self, feed: Feed) -> Path:
        """Where that camera's calibration goes."""
        if not (path := feed.settings.calibration_path):
            raise CellError(
                f"There is no file to save to. Add `calibration: calibration.yaml` to {feed.settings.source}."
            )
        return path

    def writable(self, path: Path) -> Path:
        """The path, unless a file is there that the server may not replace."""
        if path.exists() and not self.overwrite:
            raise CellError(f"{path} exists already. To replace it, start the server with --overwrite.")
        return path

    def add_model(self, model: Model) -> None:
        """Store a model, and serve it."""
        with self.lock:
            store_model(model, path := self.model_path(model.name))
            self._serve(model, path)

    def store_calibration(self, feed: Feed, calibration: Calibration) -> None:
        """Save a camera's calibration and use it, unless it contradicts the settings' table."""
        if doubt := doubt_about_table(feed.settings, calibration):
            raise CellError(doubt)
        with self.lock:
            keep_previous(path := self.calibration_path(feed))
            calibration.save(path)
            feed.calibration, self._locators = calibration, {}
        log.info("Wrote %s.", path)

    def add_mark(self, part: Sighting, seen_as: Model, name: str, base_from_flange: Pose) -> None:
        """Store where the flange is, on a part that still lies where it was seen by that model."""

        def marked(model: Model) -> Model:
            assert part.base_from_part
            if not share_a_frame(model, seen_as):
                raise CellError(f"{path} has been replaced since this part was located. Start the server again.")
            if name in model.marks and not self.overwrite:
                raise CellError(f"{part.name} has a mark {name} already. To replace it, start with --overwrite.")
            return with_mark(model, name, part_from_flange(model, Whereabouts(part.base_from_part), base_from_flange))

        with self.lock:
            path = next(path for path, model in self.library.items() if model.name == part.name)
            self._serve(change_model(path, marked), path)

    def measure_table(self, base_from_flange: Pose | None) -> Pose:
        """Find the table by the board that lies on it, and keep it in the first camera's calibration."""
        with self.lock, board_on_table(self.rig.simulation, self.board):
            calibration = self.require_calibration(feed := self.feed())
            if calibration.base_from_table:
                self.writable(self.calibration_path(feed))
            measured = with_table(calibration, self.rig.take(feed, base_from_flange), self.board, self.thickness)
            self.store_calibration(feed, measured)
        assert measured.base_from_table
        return measured.base_from_table

    def _serve(self, model: Model, path: Path) -> None:
        self.library, self._locators = {**self.library, path: model}, {}
        log.info("Wrote %s.", path)
