"""Looking through the cell's recordings, frame by frame. No job runs, and nothing moves."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cell.app.console import views
from cell.app.drawing import SURE, as_jpeg, overlay, scan_overlay
from cell.core.errors import InputError
from cell.finding.sighting import Sighting
from cell.jobs.attachments import LEARNED, attached_models, recorded_sightings
from cell.jobs.learn import scans_in
from cell.runs.recording import Recording

MOST_LISTED, TIMELINE_CELLS = 500, 1000


def listing(folder: Path) -> list[dict[str, str]]:
    """The newest first."""
    files = sorted(((path.stat(), path.name) for path in _files(folder)), key=lambda file: -file[0].st_mtime)
    return [
        {"name": name, "about": f"{time.strftime('%d %b %H:%M', time.localtime(stat.st_mtime))}, {_size(stat.st_size)}"}
        for stat, name in files[:MOST_LISTED]
    ]


def recording_path(folder: Path, name: str) -> Path:
    """The name is only compared, so that it can lead nowhere else."""
    for path in _files(folder):
        if path.name == name:
            return path
    raise InputError(f"There is no recording {name!r:.120} in {folder}. Choose one from the list.")


class Playback:
    def __init__(self, path: Path) -> None:
        self.recording = recording = Recording(path)
        self.models = attached_models(recording)
        self.sightings = list(recorded_sightings(recording))
        self.learned = next(iter(attached_models(recording, LEARNED)), None)
        self._first_scan = scans_in(recording)[0] if not self.models else range(0)

    @staticmethod
    def of(folder: Path, name: str) -> "Playback":
        stat = (path := recording_path(folder, name)).stat()
        return _opened(path, stat.st_size, stat.st_mtime_ns)

    def overview(self) -> dict[str, Any]:
        """`timeline` is 2 where parts were found for sure, 1 where in doubt, and 0 where none was."""
        grades = [1 + all(one.probability >= SURE for one in found) if found else 0 for found in self.sightings]
        stretches = np.array_split(grades, min(len(grades), TIMELINE_CELLS)) if grades else []
        model = self.learned or next(iter(self.models), None)
        return self.recording.describe() | {
            "timeline": [stretch.min() for stretch in stretches],
            "unfinished": self.unfinished_part(),
            "scene": views.scene(model) if model else None,
        }

    def unfinished_part(self) -> str | None:
        """The part's name, if this is a scan that came to no model."""
        job = self.recording.job
        return job.options.get("name") if job and job.name == "learn" and not self.learned else None

    def found(self, index: int) -> list[Sighting]:
        if not 0 <= index < len(self.recording):
            raise InputError(f"The recording has {len(self.recording)} frames, so there is no frame {index}.")
        return self.sightings[index]

    def jpeg(self, index: int) -> bytes:
        sightings, frame = self.found(index), self.recording[index]
        if self.learned and index in self._first_scan:
            return as_jpeg(scan_overlay(frame, self.learned))
        return as_jpeg(overlay(frame, sightings, self.models))


@lru_cache(2)
def _opened(path: Path, *_: int) -> Playback:
    return Playback(path)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.mcap") if path.is_file()]


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
