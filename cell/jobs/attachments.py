"""The models that a recording carries, so that it replays with no other file. No attachment's name becomes a path."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from cell.core.errors import InputError
from cell.mixture.model import Model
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


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder, "model.npz")
