"""Lens files: ROS, OpenCV, Kalibr, aslam, ViSP, BOP, a calibration of ours, or a bare 3×3 matrix."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from cell.core.arrays import Array
from cell.core.documents import MAX_YAML_BYTES, choices, parse_number, read_text, read_yaml
from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.runs.formats.parsing import parsing, read_json
from cell.runs.formats.tables import read_matrix

Size = tuple[int, int]

MAX_SKEW_PIXELS = 0.5
MAX_OFF_CENTRE = 0.15

# Keys and names as `_plain` spells them.
_MATRIX = ("cameramatrix", "k", "intrinsic", "intrinsics", "intrinsicmatrix", "mtx", "m", "camk")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")
_PINHOLE = {"plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none", "nodistortion"}
_FISHEYE = {"equidistant", "equi", "fisheye", "kannalabrandt"}


def read_lens(path: Path | str, size: Size | None = None) -> Lens:
    """`size` is the pictures' width and height, for files that lack it. `FILE#NAME` picks one of several cameras."""
    path, name = Path(path), ""
    if "#" in path.name and not path.exists():
        file, _, name = path.name.rpartition("#")
        path = path.parent / file
    with parsing(path, "lens file"):
        keys = _choose_camera(_read_keys(path), name)
        matrix, (distortion, fisheye) = _matrix(keys), _distortion(keys)
        return Lens.from_matrix(*(_size(keys) or _borrowed(size, matrix)), matrix, distortion, fisheye)


def checked_matrix(numbers: Any) -> Array:
    """A camera matrix from its nine numbers, by rows."""
    matrix = np.array(numbers, float).reshape(3, 3)
    if matrix[2].tolist() != [0, 0, 1] or matrix[1, 0]:
        raise InputError(f"The camera matrix {matrix.tolist()} must read fx 0 cx, 0 fy cy, 0 0 1. Is it transposed?")
    if abs(matrix[0, 1]) > MAX_SKEW_PIXELS:
        raise InputError(f"A skew of {matrix[0, 1]:g} is not supported. Calibrate without skew.")
    return matrix


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Array:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def unsupported(model: Any) -> InputError:
    return InputError(
        f"The lens model {model} is not supported: only pinholes with OpenCV's radial-tangential, rational or "
        "fisheye (equidistant) distortion are. Calibrate with one of these, or with `cell calibrate`."
    )


def lens_as_ros(lens: Lens) -> str:
    """The text of a ROS `camera_info` file."""
    model, count = ("plumb_bob", 5) if len(lens.distortion) <= 5 else ("rational_polynomial", 8)
    if lens.fisheye:
        model, count = "equidistant", 4

    def block(matrix: Array) -> dict[str, Any]:
        return {"rows": len(matrix), "cols": len(matrix[0]), "data": matrix.ravel().tolist()}

    keys = {
        "image_width": lens.width,
        "image_height": lens.height,
        "camera_name": "camera",
        "camera_matrix": block(lens.matrix),
        "distortion_model": model,
        "distortion_coefficients": block(np.array([[*lens.distortion, *[0.0] * 8][:count]])),
        "rectification_matrix": block(np.eye(3)),
        "projection_matrix": block(lens.matrix @ np.eye(3, 4)),
    }
    return yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, width=200)


def _read_keys(path: Path) -> dict[str, Any]:
    match path.suffix.lower():
        case ".xml":
            try:
                root = ElementTree.fromstring(read_text(path, MAX_YAML_BYTES))
            except ElementTree.ParseError as error:
                raise ValueError(error) from error
            camera = root.find("camera")
            return _visp_keys(camera) if camera is not None else {_plain(node.tag): _xml_value(node) for node in root}
        case ".txt" | ".csv":
            return {"k": read_matrix(path).reshape(3, 3), "d": []}
        case ".json":
            return _plain_keys(read_json(path))
        case _:
            return _plain_keys(read_yaml(path))


def _xml_value(node: ElementTree.Element) -> Any:
    words = (node.findtext("data") or node.text or "").split()
    values = [word if (number := parse_number(word)) is None else number for word in words]
    return values[0] if len(values) == 1 else values


def _visp_keys(camera: ElementTree.Element) -> dict[str, Any]:
    """ViSP lists the model without distortion first, so the later one's values win."""
    keys = {_plain(node.tag): _xml_value(node) for node in camera.iter()}
    if not str(keys.setdefault("type", "perspective")).startswith("perspective"):
        raise unsupported(keys["type"])
    matrix = [keys[key] for key in ("px", "py", "u0", "v0")]
    return keys | {"type": "pinhole", "model": "pinhole", "k": matrix, "d": [keys.get("kud", 0.0)]}


def _choose_camera(keys: dict[str, Any], name: str) -> dict[str, Any]:
    if "transformation" in keys:
        raise InputError("This is an easy_handeye result, which holds no lens. Give the camera's own file.")
    cameras = {key: _plain_keys(keys[key]) for key in keys if re.fullmatch(r"cam\d+|lens", key)}
    for key in keys:
        if re.fullmatch(r"[mk]\d", key) and f"d{key[1]}" in keys:  # OpenCV's stereo sample
            cameras[key[1]] = keys | {"k": keys[key], "d": keys[f"d{key[1]}"]}
    if name and name not in cameras:
        raise InputError(f"It has no camera {name}. {choices(name, cameras) if cameras else 'Leave the name out.'}")
    if not name and len(cameras) > 1:
        raise InputError(f"It holds several cameras. Add one of #{', #'.join(cameras)} to the file's name.")
    return cameras[name] if name else next(iter(cameras.values()), keys)


def _matrix(keys: dict[str, Any]) -> Array:
    for key in ("cameramodel", "type"):
        if _plain(keys.get(key, "pinhole")) != "pinhole":
            raise unsupported(keys[key])
    if "fx" in keys:
        return pinhole(*(keys[key] for key in ("fx", "fy", "cx", "cy")))
    if (found := _first(keys, _MATRIX)) is None:
        raise InputError("It has no camera_matrix. Give a ROS, OpenCV, Kalibr or ViSP lens file.")
    if len(numbers := _numbers(found)) not in (4, 9):
        raise InputError(f"The camera_matrix has {len(numbers)} numbers, not 9. Write decimals with a point.")
    return pinhole(*numbers) if len(numbers) == 4 else checked_matrix(numbers)


def _distortion(keys: dict[str, Any]) -> tuple[Array, bool]:
    found, model = _first(keys, _DISTORTION), keys.get("distortionmodel")
    if found is None:
        if "fx" not in keys:
            raise InputError("It has no distortion_coefficients. Add them, or `distortion_coefficients: []` for none.")
        order = ("k1", "k2", "k3", "k4") if _plain(model) in _FISHEYE else ("k1", "k2", "p1", "p2", "k3")
        found = keys.get("coeffs") or [keys.get(key, 0) for key in order]
        model = model or (keys.get("model") if any(found) else None)
    if isinstance(found, dict) and "type" in found:  # aslam
        found, model = found.get("parameters", []), found["type"]
    if (flag := _first(keys, ("fisheye", "fisheyemodel"))) is not None:
        model = "fisheye" if flag else "plumb_bob"
    coefficients = _numbers(found)
    if model and _plain(model) not in _PINHOLE | _FISHEYE:
        raise unsupported(model)
    if not model and len(coefficients) == 4 and coefficients.any():
        raise InputError("Four coefficients could be either model. Add `distortion_model: plumb_bob` or `equidistant`.")
    if len(coefficients) in (6, 7, 9, 10):
        raise InputError(f"No such lens has {len(coefficients)} distortion coefficients. Write decimals with a point.")
    return coefficients if coefficients[8:].any() else coefficients[:8], _plain(model) in _FISHEYE


def _size(keys: dict[str, Any]) -> Size | None:
    sides = [_first(keys, (f"image{side}", side)) for side in ("width", "height")]
    pair = _first(keys, ("resolution", "imagesize")) or (sides if any(sides) else None)
    if pair is None:
        return None
    width, height = _numbers(pair)
    if width % 1 or height % 1 or None in pair:
        raise InputError(f"image_width and image_height must be whole numbers, not {pair}.")
    return int(width), int(height)


def _borrowed(size: Size | None, matrix: Array) -> Size:
    """The pictures' size, if the principal point shows that the lens was calibrated at it."""
    if not size:
        raise InputError("It does not state the pictures' size. Add image_width and image_height.")
    if np.abs(matrix[:2, 2] / size - 0.5).max() > MAX_OFF_CENTRE:
        raise InputError(
            f"It states no size, and its principal point {matrix[:2, 2].round().tolist()} is far from the middle of "
            f"{size[0]}×{size[1]} pictures. If it is their lens, use a file with image_width and image_height."
        )
    return size


def _numbers(value: Any) -> Array:
    if not isinstance(value, dict):
        return np.array(value, float).ravel()
    block = _plain_keys(value)
    numbers = np.array(block["data"], float).ravel()
    if len(numbers) > (stated := int(block.get("rows", 1)) * int(block.get("cols", len(numbers)))) > 0:
        raise InputError(f"{numbers.tolist()} should be {stated} numbers. Write decimals with a point.")
    return numbers


def _first(keys: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((keys[name] for name in names if name in keys), None)


def _plain(word: Any) -> str:
    return re.sub(r"[\W_]", "", str(word).lower())


def _plain_keys(keys: dict[str, Any]) -> dict[str, Any]:
    return {_plain(key): value for key, value in keys.items()}
