"""A run whose frames are image files."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from natsort import natsorted, ns

from cell.core.arrays import Array
from cell.core.claims import note_input
from cell.core.documents import reading
from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.sensor import Sensor
from cell.runs.source import NOMINAL_RATE, Run

PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
PICTURE_KINDS = "PNG, JPEG, TIFF, BMP, PGM, PPM or WebP; convert RAW and DNG files first"
MAX_PICTURE_BYTES = 1 << 29
MAX_PIXELS = 160_000_000
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION


@dataclass(frozen=True, slots=True)
class View:
    """An image's file, and what other files say about it."""

    picture: Path
    base_from_camera: Pose | None = None
    lens: Lens | None = None
    time: float | None = None


class Pictures(Run):
    """Image files as a run."""

    def __init__(self, path: Path, views: Sequence[View]) -> None:
        self.path, self.views = path, views

    def __len__(self) -> int:
        return len(self.views)

    def _read(self, index: int) -> Frame:
        view = self.views[index]
        time = index / NOMINAL_RATE if view.time is None else view.time
        image = self._sensor.developed(read_picture(view.picture))
        return Frame(image, time, view.lens, view.base_from_camera, name=view.picture.name)

    @cached_property
    def _sensor(self) -> Sensor:
        samples = [read_picture(self.views[0].picture)]
        if samples[0].dtype != np.uint8:  # the first may be too dark to show the range
            samples += [read_picture(self.views[index].picture) for index in (len(self) // 2, -1)]
        return Sensor.of(samples, self.path)


def list_folder(folder: Path) -> list[Path]:
    """What a folder shows to its owner, in natural name order."""
    with reading(folder):
        shown = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return natsorted(sorted(shown), key=lambda path: path.name, alg=ns.IGNORECASE)


def list_pictures(folder: Path) -> list[Path]:
    """A folder's images, in natural name order."""
    pictures = [path for path in list_folder(folder) if path.suffix.lower() in PICTURE_SUFFIXES]
    for picture in pictures:
        note_input(picture)
    return pictures


def name_of(source: Path) -> str:
    """What the user called some images: their file or folder, or the one above if that is just `images`."""
    source = source.absolute()
    return source.parent.name if source.name.lower() == "images" else source.name


def picture_size(path: Path) -> tuple[int, int]:
    """The width and the height."""
    height, width = read_picture(path).shape[:2]
    return width, height


def read_picture(path: Path) -> Array:
    """Grey or colour, in the file's own depth."""
    try:
        if path.stat().st_size > MAX_PICTURE_BYTES:
            raise InputError(f"{path} is over {MAX_PICTURE_BYTES >> 20} MB, the limit for an image.")
        return decode_picture(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read the image {path}: {error.strerror}. Restore it.") from error


def decode_picture(content: bytes, name: object) -> Array:
    """As the sensor saw it: a tag that says to turn the image would falsify the lens."""
    if _is_oversized(content):
        raise InputError(
            f"{name} has over {MAX_PIXELS // 10**6} million pixels, the limit. Scale it and its intrinsics down."
        )
    with suppress(cv2.error):
        if (image := cv2.imdecode(np.frombuffer(content, np.uint8), _AS_STORED)) is not None:
            return image
    raise InputError(f"{name} is damaged, or is not an image. Restore it, or remove it and its pose.")


def _is_oversized(content: bytes) -> bool:
    """By the header alone, which OpenCV cannot read without the pixels."""
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(content)) as header:
            return header.width * header.height > MAX_PIXELS
    except PIL.Image.DecompressionBombError:
        return True
    except (OSError, ValueError):  # OpenCV knows more kinds of TIFF, and names what is damaged
        return False
