"""A camera's intrinsics from any tool's file, checked against the size of its images; and ROS's file for them."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.runs.formats.lens_files import read_keys
from cell.runs.formats.lens_keys import LensKeys, checked_matrix, choose_camera, plain
from cell.runs.formats.parsing import parsing

Size = tuple[int, int]
Note = Callable[[str], None]

log = logging.getLogger("cell")

# How far the principal point lies from the image's middle, as a share of its width or height.
USUALLY_OFF = 0.05
"""Lenses are mounted within this. Neighbouring sizes, such as 640×480 and 720×480, differ by more."""
RARELY_OFF = 0.09
"""Only a poor calibration or a cropped image is further off."""
NEVER_OFF = 0.35
COMMON_SIZES = (
    *((320, 240), (424, 240), (640, 360), (640, 480), (752, 480), (800, 600), (848, 480), (960, 540), (1024, 768)),
    *((1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1440, 1080), (1600, 1200), (1920, 1080), (1920, 1200)),
    *((2048, 1536), (2448, 2048), (2560, 1440), (2592, 1944), (3840, 2160)),
)

_RECTIFIED = re.compile(r"image_rect|(?<!un)(?<!no[nt][-_ ])rectified|undistorted", re.IGNORECASE)


def read_lens(path: Path | str, size: Size | None = None, images: str = "", note: Note = log.warning) -> Lens:
    """`FILE#NAME` picks one of several cameras, and `FILE#raw` or `FILE#rectified` one of ROS's two lenses.

    `size` is the images' width and height, for files that lack it, and `images` their name, which may tell that they
    are rectified. `note` hears what was taken to hold.
    """
    path, names = Path(path), list[str]()
    while "#" in path.name[1:] and not path.exists():
        file, _, name = path.name.rpartition("#")
        path, names = path.with_name(file), [name.lower(), *names]
    kind = next((name for name in names if name in ("raw", "rectified")), None)
    with parsing(path, "camera file"):
        document = read_keys(path)
        if "transformation" in document:
            raise InputError("This is an easy_handeye result, which holds no intrinsics. Give the camera's own file.")
        if document.get("kind") == "calibration":  # ours: its size was measured, and all else is about the arm
            document = {"lens": document["lens"] | {"cropped": True}}
        keys = LensKeys(choose_camera(document, next((name for name in names if name != kind), "")))
        if unused := keys.unused():
            note(f"Not used from {path.name}: {', '.join(unused)}.")
        raw, rectified = lenses_in(keys, size)
        if kind == "rectified" and not rectified:
            raise InputError("It has no projection_matrix, which rectified images need. Leave #rectified out.")
    if kind or not rectified or rectified.optics == raw.optics:
        return rectified if rectified and kind == "rectified" else raw
    if is_rectified(images):
        note(f"Took {images} for rectified images, and used P. If they are raw, pass --camera '{path}#raw'.")
        return rectified
    if path.name != "camera.yaml" or (rectified.matrix != raw.matrix).any():  # a run folder's own is for raw images
        note(f"Took the images for raw, and used K and D. If they are rectified, pass --camera '{path}#rectified'.")
    return raw


def is_rectified(name: str) -> bool:
    """Whether a topic or a folder is named as one of rectified images."""
    return bool(_RECTIFIED.search(name))


def lenses_in(keys: LensKeys, size: Size | None = None) -> tuple[Lens, Lens | None]:
    """The lens of the raw images and, if there is a projection matrix, that of the rectified ones."""
    matrix, stated = keys.matrix(), _size(keys)
    if _is_matlab(keys):
        matrix = matrix - [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    if not (size := stated or size):
        raise InputError("It does not state the images' size. Add image_width and image_height.")
    # These tools have no key for distortion. Among the others, a missing one is likelier misspelt.
    bare = keys.name_of("fx") or plain(keys.name_of("matrix")) in ("intrinsicmatrix", "camk")
    raw = Lens.from_matrix(*size, matrix, *keys.distortion(required=not bare))
    if not keys.value("cropped"):
        _check_centre(raw, bool(stated))
    projection = keys.numbers("projection")
    if projection is None or len(projection) != 12 or not projection.any():
        return _as_published(raw, keys), None
    rectified = Lens.from_matrix(*size, checked_matrix(projection.reshape(3, 4)[:, :3]))
    return _as_published(raw, keys), _as_published(rectified, keys)


def ros_distortion(lens: Lens) -> tuple[str, Array]:
    """ROS's name for the lens's model, and all of that model's coefficients."""
    model, count = ("plumb_bob", 5) if len(lens.distortion) <= 5 else ("rational_polynomial", 8)
    if lens.fisheye:
        model, count = "equidistant", 4
    return model, np.array([*lens.distortion, *[0.0] * 8][:count])


def lens_as_ros(lens: Lens) -> str:
    """The text of a ROS `camera_info` file."""
    model, coefficients = ros_distortion(lens)

    def block(matrix: Array) -> dict[str, Any]:
        return {"rows": len(matrix), "cols": len(matrix[0]), "data": matrix.ravel().tolist()}

    keys = {
        "image_width": lens.width,
        "image_height": lens.height,
        "camera_name": "camera",
        "camera_matrix": block(lens.matrix),
        "distortion_model": model,
        "distortion_coefficients": block(coefficients[None]),
        "rectification_matrix": block(np.eye(3)),
        "projection_matrix": block(lens.matrix @ np.eye(3, 4)),
    }
    if _off_centre(lens, (lens.width, lens.height)) > RARELY_OFF:
        keys["cropped"] = True
    return yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, width=200)


def _is_matlab(keys: LensKeys) -> bool:
    """MATLAB counts pixels from 1, and gives the height first."""
    return keys.name_of("radial") == "RadialDistortion"


def _size(keys: LensKeys) -> Size | None:
    pair, shape = keys.numbers("size"), keys.numbers("shape")
    if keys.name_of("width") or keys.name_of("height"):
        pair = np.array([keys.value("width"), keys.value("height")], float).ravel()
    elif pair is not None and _is_matlab(keys):
        pair = pair[::-1]
    elif pair is None and shape is not None:
        pair = shape[1::-1]
    if pair is None or not len(pair):
        return None
    if len(pair) != 2 or not all(map(float.is_integer, pair.tolist())):
        raise InputError(f"image_width and image_height must be whole numbers, not {pair.tolist()}.")
    return int(pair[0]), int(pair[1])


def _off_centre(lens: Lens, size: Size) -> float:
    return max(abs((lens.cx + 0.5) / size[0] - 0.5), abs((lens.cy + 0.5) / size[1] - 0.5))


def _check_centre(lens: Lens, size_is_stated: bool) -> None:
    """Intrinsics of another size give confident poses that are centimetres off. Only the principal point tells."""
    off = _off_centre(lens, (lens.width, lens.height))
    likeliest = min(COMMON_SIZES, key=lambda size: _off_centre(lens, size))
    fits_another = _off_centre(lens, likeliest) < USUALLY_OFF
    if off > (USUALLY_OFF if not size_is_stated else RARELY_OFF if fits_another else NEVER_OFF):
        guess = f", and suits the size {likeliest[0]}×{likeliest[1]}" if fits_another else ""
        remedy = "`cropped: true`" if size_is_stated else "image_width and image_height, in a YAML or JSON file"
        raise InputError(
            f"Its principal point ({lens.cx:.0f}, {lens.cy:.0f}) is far from the middle of {lens.width}×{lens.height} "
            f"images{guess}. Use a calibration made at the images' size. If this is one, add {remedy}."
        )


def _as_published(lens: Lens, keys: LensKeys) -> Lens:
    """ROS states the whole sensor's lens, and publishes a region of interest, binned."""
    region = keys.value("roi")
    if isinstance(region, dict) and region.get("width"):
        cx, cy = lens.cx - region["x_offset"], lens.cy - region["y_offset"]
        lens = replace(lens, width=int(region["width"]), height=int(region["height"]), cx=cx, cy=cy)
    across, down = (int(keys.value(role) or 1) for role in ("binning x", "binning y"))
    if across == down == 1:
        return lens
    width, height = lens.width // across, lens.height // down
    return replace(lens, width=width * across, height=height * down).resized(width, height)
