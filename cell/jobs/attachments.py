"""The models and sightings that a recording carries, so that it needs no other file. No name in it becomes a path."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cell.core.errors import InputError
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.runs.formats.parsing import parsing
from cell.runs.recorder import Recorder
from cell.runs.recording import Recording

GIVEN, LEARNED = "given", "learned"


def attach_models(recorder: Recorder, models: Sequence[Model], role: str = GIVEN) -> None:
    with _scratch_file() as path:
        for number, model in enumerate(models):
            model.save(path)
            recorder.attach(f"{role}-{number}.npz", path.read_bytes())


def attached_models(recording: Recording, role: str = GIVEN) -> list[Model]:
    files, models = recording.attachments(), []
    with _scratch_file() as path:
        for name in takewhile(files.__contains__, (f"{role}-{number}.npz" for number in count())):
            path.write_bytes(files[name])
            try:
                models.append(Model.load(path))
            except InputError as error:
                raise InputError(str(error).replace(str(path), f"The model {name} in {recording.path}")) from error
    return models


def recorded_sightings(recording: Recording) -> Iterator[list[Sighting]]:
    """For each frame, what the live job found in it: names, ids, poses, probabilities and covariances."""
    results = (result for result in recording.results() if "parts" in result.values)
    result = next(results, None)
    for index in range(len(recording)):
        parts = []
        while result and result.frame <= index:
            parts, result = result.values["parts"], next(results, None)
        with parsing(f"{recording.path}, frame {index}", "result"):
            sightings = [_sighting(part) for part in parts]
        yield sightings


def _sighting(part: Mapping[str, Any]) -> Sighting:
    return Sighting(
        str(part["name"]),
        Pose.from_matrix(part["camera_from_part"]),
        float(part["probability"]),
        np.array(part["covariance"], float).reshape(6, 6),
        base_from_part=Pose.from_matrix(part["base_from_part"]) if "base_from_part" in part else None,
        id=int(part["id"]) if "id" in part else None,
    )


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder, "model.npz")
