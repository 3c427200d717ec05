"""Writing a file whole or not at all, and the versioned archive that models are kept in."""

import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from cell.core.arrays import Array
from cell.core.claims import claim_holds, note_input, real_path, release_claim
from cell.core.errors import CellError, InputError
from cell.core.locks import is_locked, locked
from cell.core.signals import signals_as_exits

MESH_SUFFIXES = {".glb", ".obj", ".off", ".ply", ".step", ".stl", ".stp"}
MAX_ARCHIVE_BYTES = 1 << 30
PREVIOUS = "previous"
"""The folder, beside a model or a calibration, that holds its earlier versions."""
_DRAFT = ".cell-draft-"


class WriteError(CellError):
    """The disk is full, or the place cannot be written."""

    def __init__(
        self, path: Path | str, cause: str | None, advice: str = "Make room, or choose another place."
    ) -> None:
        super().__init__(path, cause, advice)
        self.cause = cause

    def __str__(self) -> str:
        return "Cannot write {}: {}. {}".format(*self.args)


@contextmanager
def sole_writer(path: Path) -> Iterator[Path]:
    """No other job replaces `path` during the block, so it can be read, changed and written. Yields its real path."""
    target = real_path(path)
    with _reported(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with locked(target.parent):
            yield target


@contextmanager
def drafting(path: Path, check: Callable[[], None] | None = None) -> Iterator[Path]:
    """Where to build a file or a folder that takes `path`'s place once the block ends without an error.

    `check` may still refuse, at the moment of writing. If another writer has changed a claimed output meanwhile, both
    are kept.
    """
    with signals_as_exits(), _reported(path), _workshop(path) as workshop:
        draft = workshop / f"new{path.suffix}"
        yield draft
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        with sole_writer(path) as target:
            if check:
                check()
            if not claim_holds(target):
                kept = draft.rename(free_path(target))
                raise CellError(f"Another job wrote {path} meanwhile, so that stays. This job's result is in {kept}.")
            _swap(draft, target)
            release_claim(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes `path`'s place once the block ends without an error."""
    with drafting(path) as draft, draft.open("xb") as file:
        yield file


def keep_previous(path: Path) -> Path | None:
    """Copy a file that is about to be replaced into the folder `PREVIOUS`. Says where, if there was one."""
    with sole_writer(path) as target:
        if not target.is_file():
            return None
        copy = free_path(target.parent / PREVIOUS / target.name)
        with drafting(copy) as draft:
            shutil.copy2(target, draft)
        return copy


def free_path(path: Path) -> Path:
    """`path`, or else the first of NAME-2, NAME-3 and so on that is not taken."""
    paths = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(one for one in paths if not os.path.lexists(one))


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """A path in a temporary folder, for code that only takes files."""
    with _reported("a temporary file"), TemporaryDirectory() as folder:
        yield Path(folder, name)


def save_archive(path: Path, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    """Write arrays to an `.npz` file that states what `kind` of thing it holds, and the format's version."""
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, kind=kind, format_version=version, **arrays)


def refuse_mesh(path: Path, wanted: str) -> None:
    """Say how to use a CAD file that was given in place of a run or a model."""
    if path.suffix.lower() in MESH_SUFFIXES:
        raise InputError(f"{path} is a mesh, not a {wanted}. Make a model from it with `cell learn --mesh {path}`.")


def load_archive(path: Path, kind: str, newest_version: int) -> dict[str, Array]:
    """Read what `save_archive` wrote. Runs no code from the file."""
    note_input(path)
    try:
        with zipfile.ZipFile(path) as listing:
            if sum(entry.file_size for entry in listing.infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_ARCHIVE_BYTES >> 20} MB, the limit for a {kind}.")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        found, version = str(arrays["kind"]), int(arrays["format_version"])
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        refuse_mesh(path, kind)
        raise InputError(f"{path} is damaged, or is not a {kind}. Restore it from a copy, or make it again.") from error
    if found != kind:
        raise InputError(f"{path} holds a {found}, but a {kind} is needed here.")
    if version > newest_version:
        raise InputError(f"{path} has format {version}; this release reads up to {newest_version}. Upgrade robot-cell.")
    return arrays


@contextmanager
def _reported(path: Path | str) -> Iterator[None]:
    """A failure is reported under the name that the user gave, not a draft's."""
    try:
        yield
    except OSError as error:
        raise WriteError(path, error.strerror) from error
    except WriteError as error:
        raise WriteError(path, error.cause) from error


@contextmanager
def _workshop(path: Path) -> Iterator[Path]:
    """A folder beside the output, in plain sight. One that a killed job left is removed by the next to write there."""
    with ExitStack() as stack:
        with sole_writer(path) as target:
            for other in target.parent.glob(f"*{_DRAFT}{'[0-9a-f]' * 8}"):
                with suppress(OSError):  # it is another user's, or has just been finished
                    if not is_locked(other):
                        shutil.rmtree(other)
            workshop = target.with_name(f"{target.name[:40]}{_DRAFT}{uuid.uuid4().hex[:8]}")
            stack.callback(shutil.rmtree, workshop, ignore_errors=True)
            workshop.mkdir()
            stack.enter_context(locked(workshop))
        yield workshop


def _swap(draft: Path, target: Path) -> None:
    if not target.exists():
        draft.replace(target)
    elif draft.is_dir() and target.is_dir():
        old = target.rename(draft.with_name("old"))
        try:
            draft.rename(target)
        except BaseException:
            if not target.exists():
                old.rename(target)
            raise
    elif not (draft.is_file() and target.is_file()):
        raise InputError(f"{target} is no {'folder' if draft.is_dir() else 'plain file'}. Choose another name.")
    elif is_locked(target):
        raise InputError(f"A running job is writing {target}. Let it end, or choose another name.")
    else:
        shutil.copymode(target, draft)
        draft.replace(target)
