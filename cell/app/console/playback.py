"""Looking through the cell's recordings, frame by frame. No job runs, and nothing moves."""

import time
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cell.app.console import views
from cell.app.drawing import as_jpeg, inspection_overlay, overlay, scan_overlay
from cell.app.inspecting import inspection_title
from cell.app.wording import calibration_facts, model_facts
from cell.core.claims import Stamp
from cell.core.errors import InputError
from cell.finding.sighting import SURE, Sighting
from cell.jobs.attachments import (
    LEARNED,
    attached_calibration,
    attached_models,
    has_models,
    recorded_sightings,
    recorded_strangers,
)
from cell.jobs.inspect import recorded_inspection
from cell.jobs.learn import scans_in
from cell.jobs.replay import JOBS
from cell.runs.recording import Recording

MOST_LISTED, TIMELINE_CELLS = 500, 1000


def listing(folder: Path) -> list[dict[str, Any]]:
    """The newest first."""
    files = [(stamp, path) for path in _files(folder) if (stamp := Stamp.of(path))]
    files.sort(key=lambda file: -file[0].changed_ns)
    return [_listed(path, stamp) for stamp, path in files[:MOST_LISTED]]


def unfinished_part(recording: Recording) -> str | None:
    """The part's name, if this is a scan that came to no model."""
    job = recording.job
    return job.options.get("name") if job and job.name == "learn" and not has_models(recording, LEARNED) else None


def recording_path(folder: Path, name: str) -> Path:
    """The name is only compared, so that it can lead nowhere else."""
    for path in _files(folder):
        if path.name == name:
            return path
    raise InputError(f"There is no recording {name!r:.120} in {folder}. Choose one from the list.")


class Playback:
    """An open recording, with its models and each frame's sightings."""

    def __init__(self, path: Path) -> None:
        self.recording = recording = Recording(path)
        self.models = attached_models(recording)
        self.sightings, self._strangers = list(recorded_sightings(recording)), list(recorded_strangers(recording))
        self.learned = next(iter(attached_models(recording, LEARNED)), None)
        self.inspection = recorded_inspection(recording)
        self._first_scan = scans_in(recording)[0] if not self.models else range(0)

    @staticmethod
    def of(folder: Path, name: str) -> "Playback":
        """The recording of that name. It is read again only if its file has changed."""
        return _opened(path := recording_path(folder, name), Stamp.of(path))

    def overview(self) -> dict[str, Any]:
        """`timeline` is 2 where parts were found for sure, 1 where in doubt, and 0 where none was."""
        grades = [1 + all(one.probability >= SURE for one in found) if found else 0 for found in self.sightings]
        stretches = np.array_split(grades, min(len(grades), TIMELINE_CELLS)) if grades else []
        job, unfinished = self.recording.job, unfinished_part(self.recording)
        return self.recording.describe() | {
            "timeline": [stretch.min() for stretch in stretches],
            "unfinished": unfinished,
            "replayable": bool(job and job.name in JOBS and not unfinished),
            "scene": self._scene(),
            "report": self._report(),
        }

    def _scene(self) -> dict[str, Any] | None:
        """What the job learned; or else, of the models that it was given, the one that it saw most."""
        if self.learned:
            return views.scene(self.learned, "learned in this recording")
        seen = Counter(one.name for found in self.sightings for one in found)
        model = max(self.models, key=lambda model: seen[model.name], default=None)
        return views.scene(model, "given to this recording") if model else None

    def _report(self) -> dict[str, Any] | None:
        if self.inspection:
            return views.inspection_report(self.inspection)
        if self.learned:
            title, facts = "Learned", model_facts(self.learned)
        elif calibration := attached_calibration(self.recording):
            title, facts = "Calibrated", calibration_facts(calibration)
        else:
            return None
        return {"title": title, "good": True, "lines": [f"{name}: {value}" for name, value in facts.items()]}

    def found(self, index: int) -> list[Sighting]:
        """That frame's recorded sightings."""
        if not 0 <= index < len(self.recording):
            raise InputError(f"The recording has {len(self.recording)} frames, so there is no frame {index}.")
        return self.sightings[index]

    def jpeg(self, index: int) -> bytes:
        """That frame, under its sightings or the model that was learned from it."""
        sightings, frame = self.found(index), self.recording[index]
        if self.learned and index in self._first_scan:
            return as_jpeg(scan_overlay(frame, self.learned))
        if self.inspection and self.models:
            return as_jpeg(inspection_overlay(frame, index, self.inspection, self.models[0]))
        return as_jpeg(overlay(frame, sightings, self.models, strangers=self._strangers[index]))


@lru_cache(2)
def _opened(path: Path, _: Stamp | None) -> Playback:
    return Playback(path)


@lru_cache(MOST_LISTED)
def _listed(path: Path, stamp: Stamp) -> dict[str, Any]:
    when = time.strftime("%d %b %H:%M", time.localtime(stamp.changed_ns / 1e9))
    line = {"name": path.name, "about": f"{when}, {stamp.size / 1e6:.1f} MB"}
    try:
        recording = Recording(path)
        flaw = "unfinished" if unfinished_part(recording) else "" if recording.complete else "cut short"
        return line | {"parts": _parts_in(recording), "flaw": flaw}
    except InputError:
        return line | {"parts": "", "flaw": "damaged"}


def _parts_in(recording: Recording) -> str:
    """The one that was scanned or inspected, or those that the job saw last."""
    if inspection := recorded_inspection(recording):
        return inspection_title(inspection)
    if recording.job and "name" in recording.job.options:
        return str(recording.job.options["name"])
    last = next((result.values for result in recording.results(newest_first=True) if "parts" in result.values), None)
    return ", ".join(sorted({str(part.get("name")) for part in last["parts"]})) or "no part" if last else ""


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.mcap") if path.is_file()]
