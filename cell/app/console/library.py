"""The parts library: a folder of models. A part is found by the name inside its file, so no name is ever a path."""

import re
import threading
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from cell.core.documents import choices
from cell.core.errors import CellError, InputError
from cell.mixture.model import Model


@dataclass(frozen=True, eq=False)
class Shelves:
    edition: int = 0
    models: dict[str, Model] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """Why some files are left out."""


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._stamps: list[tuple[Path, int, int]] = []
        self._shelves = Shelves()

    def shelves(self) -> Shelves:
        """The same object, until a file changes."""
        with self._lock:
            files = sorted(path for path in self.folder.glob("*.npz") if path.is_file())
            stamps = [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in files]
            if stamps != self._stamps:
                self._stamps, self._shelves = stamps, _read(files, self._shelves.edition + 1)
            return self._shelves

    def model(self, name: str) -> Model:
        if name not in (models := self.shelves().models):
            raise InputError(f"The library has no part {name!r:.120}. {choices(name, models)}")
        return models[name]

    def store(self, model: Model) -> None:
        """In place of the part of that name, if there is one."""
        model.save(self.shelves().paths.get(model.name) or _free_path(self.folder, model.name))

    def remove(self, name: str) -> Path:
        """Set a part aside, and say where."""
        self.model(name)
        path, target = self.shelves().paths[name], _free_path(self.folder / "removed", name)
        try:
            target.parent.mkdir(exist_ok=True)
            with self._lock:
                return path.rename(target)
        except OSError as error:
            raise CellError(f"Cannot move {path}: {error.strerror}. Check the folder's permissions.") from error


def _read(files: list[Path], edition: int) -> Shelves:
    shelves = Shelves(edition)
    for path in files:
        try:
            model = Model.load(path)
        except InputError as error:
            shelves.faults.append(str(error))
            continue
        if model.name in shelves.models:
            shelves.faults.append(f"{path} is left out: it is a second part called {model.name!r}. Move one away.")
        else:
            shelves.models[model.name], shelves.paths[model.name] = model, path
    return shelves


def _free_path(folder: Path, name: str) -> Path:
    stem = re.sub(r"\W+", "-", name)[:50].strip("-") or "part"
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.npz" for number in count(1))
    return next(path for path in paths if not path.exists())
