from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from cell.core.errors import InputError
from cell.features.corners import find_corners
from cell.features.edge_map import map_edges
from cell.features.edges import EdgePoints, find_edges
from cell.features.picture import Picture
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens


def square(seed, width=200, height=150, contrast=80):
    """A frame of a turned square, and the rays of its corners, each followed by its neighbour."""
    random = np.random.default_rng(seed)
    lens = Lens(width, height, width, width, width / 2, height / 2, (-0.15, 0.05))
    turn, middle = np.exp(1j * random.uniform(0, np.pi)), random.uniform(-0.02, 0.02, 2) @ (1, 1j)
    rays = lens.rays(np.dstack(np.meshgrid(np.arange(width), np.arange(height))))[..., :2] @ (1, 1j)
    local = (rays - middle) / turn
    inside = np.prod(
        [0.5 + 0.5 * np.tanh((0.2 - abs(axis)) * width / 0.8) for axis in (local.real, local.imag)], axis=0
    )
    image = np.round(70 + contrast * inside + random.normal(0, 1, inside.shape)).astype(np.uint8)
    corners = middle + turn * 0.2 * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    return Frame(image, lens=lens), np.column_stack([corners.real, corners.imag])


def mapped(frame):
    picture = Picture.of(frame)
    return map_edges(find_edges(picture), picture.lens)


@pytest.mark.parametrize("seed", range(6))
def test_edges_and_corners_are_found_within_a_fraction_of_a_pixel(seed):
    frame, corners = square(seed)
    edge_map = mapped(frame)
    points = edge_map.points[edge_map.points["straight"] > 20]
    outline = KDTree(np.linspace(corners, np.roll(corners, 1, axis=0), 8000).reshape(-1, 2))
    misses = outline.query(np.column_stack([points["x"], points["y"]]))[0] * edge_map.focal
    assert len(points) > 200
    assert np.median(misses) < 0.04
    assert KDTree(find_corners(edge_map)).query(corners)[0].max() * edge_map.focal < 0.3


def test_colour_and_size_make_no_difference():
    frame, corners = square(0, 1600, 1200)
    edge_map = mapped(replace(frame, image=cv2.cvtColor(frame.image, cv2.COLOR_GRAY2BGR)))
    assert edge_map.focal == 800
    assert KDTree(find_corners(edge_map)).query(corners)[0].max() * edge_map.focal < 0.3


def test_noise_and_masked_pixels_give_no_edges():
    frame, _ = square(0)
    assert mapped(square(0, contrast=0)[0]).points["straight"].max() < 15
    assert len(mapped(replace(frame, mask=np.ones(frame.image.shape, bool))).points) == 1  # the blank


def test_another_detector_may_not_give_nan():
    with pytest.raises(InputError, match="NaN"):
        EdgePoints.of([[1, np.nan]], [[1, 0]])


def test_a_cropped_picture_need_not_hold_the_principal_point():
    frame, _ = square(0)
    edge_map = mapped(replace(frame, lens=replace(frame.lens, cx=-60, cy=300, fx=900, fy=900)))
    assert 0 <= edge_map.cx < edge_map.cells.shape[1]
    assert 0 <= edge_map.cy < edge_map.cells.shape[0]
