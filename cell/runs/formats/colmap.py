"""COLMAP's text model. It stores the world in the camera, and puts the first pixel's centre at (0.5, 0.5)."""

from collections.abc import Sequence
from pathlib import Path

from cell.core.documents import read_text
from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.formats.lenses import pinhole, unsupported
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


def read_colmap(folder: Path, reading: Reading) -> list[View]:
    """The registered views, with the pictures' names as the model gives them."""
    lenses, path, views = _read_cameras(folder / "cameras.txt"), folder / "images.txt", []
    scale = reading.scale_of(path)
    with parsing(path, "COLMAP image list"):
        lines = iter(_lines(path))
        for line in filter(str.strip, lines):
            _, *numbers, camera, name = line.split(maxsplit=9)
            w, x, y, z, *translation = map(float, numbers)
            camera_from_base = POSE_FORMATS["ros"].to_pose([*(value * scale for value in translation), x, y, z, w])
            views.append(View(Path(name.strip()), camera_from_base.inverse(), lenses[camera]))
            if len(next(lines, "").split(maxsplit=11)) not in (0, 3, 6, 9, 12):
                raise ValueError(f"the line of points after {name} is missing")
    return views


def write_colmap(folder: Path, views: Sequence[View]) -> None:
    """A model with known poses and no points, as COLMAP's `point_triangulator` takes it."""
    cameras: dict[Lens, int] = {}
    images = []
    for number, view in enumerate(views, start=1):
        if not view.lens or not view.base_from_camera:
            raise InputError("COLMAP needs each frame's lens and camera pose. Pass --camera or --calibration.")
        camera = cameras.setdefault(view.lens, len(cameras) + 1)
        images.append(f"{number} {_pose_fields(view.base_from_camera.inverse())} {camera} {view.picture.name}\n\n")
    folder.mkdir(parents=True)
    lenses = (f"{number} {_lens_fields(lens)}\n" for lens, number in cameras.items())
    for name, lines in (("cameras", lenses), ("images", images), ("points3D", [])):
        (folder / f"{name}.txt").write_text("".join(lines), encoding="utf-8")


def _lines(path: Path) -> list[str]:
    return [line for line in read_text(path, MAX_MODEL_BYTES).split("\n") if not line.startswith("#")]


def _read_cameras(path: Path) -> dict[str, Lens]:
    lenses = {}
    with parsing(path, "COLMAP camera list"):
        for line in filter(str.strip, _lines(path)):
            camera, model, width, height, *words = line.split()
            if model not in _MODELS:
                raise unsupported(model)
            (focals, coefficients), numbers = _MODELS[model], list(map(float, words))
            if len(numbers) != focals + 2 + coefficients:
                raise ValueError(f"{model} takes {focals + 2 + coefficients} numbers, not {len(numbers)}")
            cx, cy, *distortion = numbers[focals:]
            matrix = pinhole(numbers[0], numbers[focals - 1], cx - PIXEL_ORIGIN, cy - PIXEL_ORIGIN)
            lenses[camera] = Lens.from_matrix(int(width), int(height), matrix, distortion, "FISHEYE" in model)
    return lenses


def _pose_fields(camera_from_base: Pose) -> str:
    numbers = POSE_FORMATS["wxyz"].from_pose(camera_from_base)
    return " ".join(map(str, [*numbers[3:], *numbers[:3]]))


def _lens_fields(lens: Lens) -> str:
    model = "FULL_OPENCV" if any(lens.distortion[4:]) else "OPENCV" if any(lens.distortion) else "PINHOLE"
    model = "OPENCV_FISHEYE" if lens.fisheye else model
    distortion = [*lens.distortion, *[0.0] * 8][: _MODELS[model][1]]
    centre = lens.cx + PIXEL_ORIGIN, lens.cy + PIXEL_ORIGIN
    return " ".join(map(str, [model, lens.width, lens.height, lens.fx, lens.fy, *centre, *distortion]))
