"""`transforms.json`, of nerfstudio and instant-ngp. Its camera looks down -z with y up; its pixels are COLMAP's."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.formats.colmap import PIXEL_ORIGIN
from cell.runs.formats.lenses import Size, pinhole, unsupported
from cell.runs.formats.parsing import parsing, read_json
from cell.runs.formats.poses import Reading
from cell.runs.pictures import View, picture_size

_MODELS = {"OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"}


def read_transforms(path: Path, reading: Reading) -> list[View]:
    """The views, with the pictures' names as the file gives them."""
    scene, scale, views = read_json(path), reading.scale_of(path), []
    with parsing(path, "transforms.json"):
        for frame in scene["frames"]:
            keys, picture = scene | frame, Path(frame["file_path"].replace("\\", "/"))
            picture = picture if picture.suffix else picture.with_suffix(".png")  # Blender's scenes leave it off
            matrix = np.array(frame["transform_matrix"], float) * (1, -1, -1, 1)
            matrix[:3, 3] *= scale
            size = (keys["w"], keys["h"]) if "w" in keys else picture_size(path.parent / picture)
            views.append(View(picture, Pose.from_matrix(matrix), _lens(keys, size)))
    return views


def _lens(keys: dict[str, Any], size: Size) -> Lens:
    model = keys.get("camera_model", "OPENCV_FISHEYE" if keys.get("is_fisheye") else "OPENCV")
    if model not in _MODELS:
        raise unsupported(model)
    fisheye = model == "OPENCV_FISHEYE"
    if keys.get("k4") and not fisheye:
        raise unsupported(f"{model} with k4")  # the tools disagree on what it means
    width, height = size
    fx = keys.get("fl_x") or width / 2 / math.tan(keys["camera_angle_x"] / 2)
    fy = keys.get("fl_y") or (height / 2 / math.tan(keys["camera_angle_y"] / 2) if "camera_angle_y" in keys else fx)
    matrix = pinhole(fx, fy, keys.get("cx", width / 2) - PIXEL_ORIGIN, keys.get("cy", height / 2) - PIXEL_ORIGIN)
    order = ("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3")
    return Lens.from_matrix(width, height, matrix, [keys.get(key, 0) for key in order], fisheye)
