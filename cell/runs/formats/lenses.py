"""Lens files."""

from pathlib import Path

from cell.core.documents import read_yaml
from cell.geometry.lens import Lens


def read_lens(path: Path) -> Lens:
    keys = read_yaml(path)
    matrix, distortion = keys["camera_matrix"]["data"], keys["distortion_coefficients"]["data"]
    return Lens.from_matrix(keys["image_width"], keys["image_height"], matrix, distortion)
