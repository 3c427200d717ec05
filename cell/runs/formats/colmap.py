"""COLMAP's text and binary models. They store the world in the camera, and the first pixel's centre at (0.5, 0.5)."""

import os
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from cell.core.claims import note_input
from cell.core.documents import read_text
from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.formats.lens_keys import pinhole, unsupported
from cell.runs.formats.parsing import parsing
from cell.runs.formats.poses import Reading
from cell.runs.formats.vendors import POSE_FORMATS
from cell.runs.pictures import View

MAX_MODEL_BYTES = 512 << 20
PIXEL_ORIGIN = 0.5

_MODELS = {  # how many focal lengths, and how many distortion coefficients
    "SIMPLE_PINHOLE": (1, 0),
    "PINHOLE": (2, 0),
    "SIMPLE_RADIAL": (1, 1),
    "RADIAL": (1, 2),
    "OPENCV": (2, 4),
    "FULL_OPENCV": (2, 8),
    "SIMPLE_RADIAL_FISHEYE": (1, 1),
    "RADIAL_FISHEYE": (1, 2),
    "OPENCV_FISHEYE": (2, 4),
}
_BY_NUMBER = (
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV", "FOV"),
    *("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE"),
)
_POINT_BYTES = 24


def read_colmap(path: Path, reading: Reading) -> list[View]:
    """The registered views in `images.txt` or `images.bin`, with the images' names as the model gives them."""
    is_binary, scale, views = path.suffix.lower() == ".bin", reading.scale_of(path), []
    with parsing(cameras := path.with_stem("cameras"), "COLMAP camera list"):
        lenses = dict((_binary_cameras if is_binary else _text_cameras)(cameras))
    with parsing(path, "COLMAP image list"):
        for (w, x, y, z, *translation), camera, name in (_binary_images if is_binary else _text_images)(path):
            camera_from_base = POSE_FORMATS["ros"].to_pose([*(value * scale for value in translation), x, y, z, w])
            views.append(View(Path(name), camera_from_base.inverse(), lenses[camera]))
    return views


def write_colmap(folder: Path, views: Sequence[View]) -> None:
    """A model with known poses and no points, as COLMAP's `point_triangulator` takes it."""
    cameras: dict[Lens, int] = {}
    images = []
    for number, view in enumerate(views, start=1):
        if not view.lens or not view.base_from_camera:
            raise InputError("COLMAP needs each frame's intrinsics and camera pose. Pass --camera or --calibration.")
        camera = cameras.setdefault(view.lens, len(cameras) + 1)
        images.append(f"{number} {_pose_fields(view.base_from_camera.inverse())} {camera} {view.picture.name}\n\n")
    folder.mkdir(parents=True)
    lenses = (f"{number} {_lens_fields(lens)}\n" for lens, number in cameras.items())
    for name, lines in (("cameras", lenses), ("images", images), ("points3D", [])):
        (folder / f"{name}.txt").write_text("".join(lines), encoding="utf-8")


def _lines(path: Path) -> list[str]:
    return [line for line in read_text(path, MAX_MODEL_BYTES).split("\n") if not line.startswith("#")]


def _text_images(path: Path) -> Iterator[tuple[list[float], int, str]]:
    lines = iter(_lines(path))
    for line in filter(str.strip, lines):
        _, *numbers, camera, name = line.split(maxsplit=9)
        yield list(map(float, numbers)), int(camera), name.strip()
        if len(next(lines, "").split(maxsplit=11)) not in (0, 3, 6, 9, 12):
            raise ValueError(f"the line of points after {name} is missing")


def _text_cameras(path: Path) -> Iterator[tuple[int, Lens]]:
    for line in filter(str.strip, _lines(path)):
        camera, model, width, height, *words = line.split()
        yield int(camera), _lens(model, int(width), int(height), list(map(float, words)))


def _binary_images(path: Path) -> Iterator[tuple[list[float], int, str]]:
    for file in _records(path):
        _, *numbers, camera = _unpack(file, "<I7dI")
        name = b"".join(letter for (letter,) in iter(partial(_unpack, file, "c"), (b"\0",)))
        file.seek(_POINT_BYTES * _unpack(file, "<Q")[0], os.SEEK_CUR)
        yield numbers, camera, name.decode()


def _binary_cameras(path: Path) -> Iterator[tuple[int, Lens]]:
    for file in _records(path):
        camera, number, width, height = _unpack(file, "<IIQQ")
        model = _BY_NUMBER[number] if number < len(_BY_NUMBER) else f"number {number}"
        yield camera, _lens(model, width, height, _unpack(file, f"<{_parameters(model)}d"))


def _records(path: Path) -> Iterator[BinaryIO]:
    """The open file, once for each record that it counts."""
    note_input(path)
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            yield file


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _parameters(model: str) -> int:
    if model not in _MODELS:
        raise unsupported(model)
    return sum(_MODELS[model]) + 2


def _lens(model: str, width: int, height: int, numbers: Sequence[float]) -> Lens:
    if len(numbers) != _parameters(model):
        raise ValueError(f"{model} takes {_parameters(model)} numbers, not {len(numbers)}")
    focals = _MODELS[model][0]
    cx, cy, *distortion = numbers[focals:]
    matrix = pinhole(numbers[0], numbers[focals - 1], cx - PIXEL_ORIGIN, cy - PIXEL_ORIGIN)
    return Lens.from_matrix(width, height, matrix, distortion, "FISHEYE" in model)


def _pose_fields(camera_from_base: Pose) -> str:
    numbers = POSE_FORMATS["wxyz"].from_pose(camera_from_base)
    return " ".join(map(str, [*numbers[3:], *numbers[:3]]))


def _lens_fields(lens: Lens) -> str:
    model = "FULL_OPENCV" if any(lens.distortion[4:]) else "OPENCV" if any(lens.distortion) else "PINHOLE"
    model = "OPENCV_FISHEYE" if lens.fisheye else model
    distortion = [*lens.distortion, *[0.0] * 8][: _MODELS[model][1]]
    centre = lens.cx + PIXEL_ORIGIN, lens.cy + PIXEL_ORIGIN
    return " ".join(map(str, [model, lens.width, lens.height, lens.fx, lens.fy, *centre, *distortion]))
