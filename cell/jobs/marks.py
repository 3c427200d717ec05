"""Marks: tool poses that travel with a part."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cell.core.documents import choices
from cell.core.errors import InputError
from cell.geometry.pose import Pose
from cell.jobs.attachments import GIVEN, LEARNED, attached_models, recorded_sightings
from cell.jobs.learn import checked_name, scans_in
from cell.mixture.model import Model
from cell.runs.recording import Recording

SURE = 0.9
LONGEST_TOOL = 0.5
TOOL_SLACK = 0.03  # metres by which a tool may be longer than the settings say


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Where a part is taken to lie, and on whose word."""

    base_from_part: Pose
    source: str

    @classmethod
    def as_scanned(cls, model: Model) -> "Whereabouts":
        return cls(model.base_from_part, "its first scan")


def with_mark(
    model: Model, name: str, base_from_flange: Pose, base_from_part: Pose, tool_length: float = LONGEST_TOOL
) -> Model:
    """The model with a mark where the flange is while the part lies at `base_from_part`."""
    part_from_flange = base_from_part.inverse() @ base_from_flange
    distance = float(np.linalg.norm(part_from_flange.translation - model.centre))
    if distance > model.diameter + tool_length + TOOL_SLACK:
        raise InputError(
            f"That flange pose is {distance * 1000:.0f} mm from {model.name}, so the tool is not on the part. "
            "Bring the tool to the part; for a typed pose, check --pose-format and its units."
        )
    return replace(model, marks={**model.marks, checked_name(name, "mark"): part_from_flange})


def without_mark(model: Model, name: str) -> Model:
    if name not in model.marks:
        raise InputError(f"{model.name} has no mark {name!r}. {choices(name, model.marks) if model.marks else ''}")
    return replace(model, marks={key: pose for key, pose in model.marks.items() if key != name})


def last_seen(model: Model, folder: Path) -> Whereabouts:
    """By the cell's newest recording that dealt with a part of this name; failing any, by its first scan."""
    for path in sorted(folder.glob("*.mcap"), key=lambda path: path.stat().st_mtime, reverse=True):
        try:
            recording = Recording(path)
            names = [other.name for other in _models_in(recording)]
        except InputError:  # a damaged file says nothing about any part
            continue
        if model.name in names or (recording.job and recording.job.options.get("name") == model.name):
            return seen_in(model, recording)
    return Whereabouts.as_scanned(model)


def seen_in(model: Model, recording: Recording) -> Whereabouts:
    """Where the part lay when a live job ended. Anything short of one sure place is refused."""
    advice = "Run `cell locate`, leave the part where it is, and mark it then."
    if not any(_share_a_frame(model, other) for other in _models_in(recording)):
        raise InputError(f"{recording.path} does not hold this model, so where {model.name} lies is unknown. {advice}")
    if recording.job and recording.job.name == "learn":
        if len(scans_in(recording)) > 1 or attached_models(recording, GIVEN):
            raise InputError(f"{model.name} has been turned since its first scan ({recording.path}). {advice}")
        return Whereabouts.as_scanned(model)
    parts = [one for last in deque(recorded_sightings(recording), 1) for one in last if one.name == model.name]
    if len(parts) != 1 or parts[0].probability < SURE or not parts[0].base_from_part:
        raise InputError(f"{recording.path} does not end with just one sure sighting of {model.name}. {advice}")
    return Whereabouts(parts[0].base_from_part, str(recording.path))


def _models_in(recording: Recording) -> list[Model]:
    return attached_models(recording, GIVEN) + attached_models(recording, LEARNED)


def _share_a_frame(model: Model, other: Model) -> bool:
    return model.name == other.name and np.array_equal(model.base_from_part.matrix, other.base_from_part.matrix)
