"""Writing a file whole or not at all, and the versioned archive that models are kept in."""

import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import CellError, InputError

MAX_ARCHIVE_BYTES = 1 << 30


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes `path`'s place once the block ends without an error."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CellError(f"Cannot write {path}: {error.strerror}. Make room, or choose another place.") from error


def save_archive(path: Path, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    """Write arrays to an `.npz` file that states what `kind` of thing it holds, and the format's version."""
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, kind=kind, format_version=version, **arrays)


def load_archive(path: Path, kind: str, newest_version: int) -> dict[str, Array]:
    """Read what `save_archive` wrote. Runs no code from the file."""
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
        raise InputError(f"{path} is damaged, or is not a {kind}. Restore it from a copy, or make it again.") from error
    if found != kind:
        raise InputError(f"{path} holds a {found}, but a {kind} is needed here.")
    if version > newest_version:
        raise InputError(f"{path} has format {version}; this release reads up to {newest_version}. Upgrade robot-cell.")
    return arrays
