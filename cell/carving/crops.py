"""The views, resampled so that each looks straight at the part's box through a pinhole, at one scale."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner
from cell.features.picture import Picture
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.raster import in_perspective, rasterise
from cell.geometry.vectors import Vector

BORDER = 6  # pixels around the box, so that every crop shows some background
WIDEST = 1.25  # times the box's longest side: its corners are empty
OUTWARD = np.array([[-1], [1]])
"""The senses in which the two corners of a box move as it grows."""
_GRID = 8  # pixels between the rays that are projected; the rest are interpolated
_ONE = np.uint32(1)  # unsigned indices spare numba's test for negative ones


class Crops(NamedTuple):
    """One row a view."""

    colours: Array
    """(V, rows, columns, 3) float32 luma and chroma."""
    shown: Array
    """(V, rows, columns): whether the image has that pixel."""
    projections: Array
    """(V, 3, 4) from a point in the base to its column and row times its depth, and that depth."""
    pixel: float
    """Metres that a pixel covers at the box's centre."""


def nearness_of(mesh: Mesh, projections: Array, shape: tuple[int, ...]) -> Array:
    """(V, rows, columns): one over the depth of a mesh, and 0 beside it."""
    nearness = np.zeros((len(projections), *shape), np.float32)
    for drawn, projection in zip(nearness, projections, strict=True):
        rasterise(project(projection, mesh.vertices), mesh.faces, drawn)
    return nearness


def covered_by(mesh: Mesh, projections: Array, shape: tuple[int, ...]) -> Array:
    """(V, rows, columns): which pixels a mesh covers."""
    return nearness_of(mesh, projections, shape) > 0


def project(projection: Array, points: Array) -> Array:
    """(N, 3) column, row, and one over the depth."""
    return in_perspective(np.ascontiguousarray(points), projection)[0]


def draw_segments(image: Array, projection: Array, segments: Array, value: float, width: int = 1) -> None:
    """Paint (N, 2, 3) segments into a view."""
    ends = project(projection, segments.reshape(-1, 3))[:, :2].reshape(-1, 2, 2).clip(-1e4, 1e4)
    cv2.polylines(image, list((16 * ends).round().astype(np.int32)), False, value, width, shift=4)


def crop_views(pictures: Sequence[Picture], camera_from_bases: Array, box: Array, pixel: float) -> Crops:
    """`box` is (2, 3), in the base. Every camera must have its centre in front."""
    centre, corners = box.mean(axis=0), np.array(list(product(*box.T)))
    cameras = [Pose(pose).inverse() for pose in camera_from_bases]
    facing = [Pose.looking_at(camera.translation, centre) for camera in cameras]
    focals = np.array([math.dist(camera.translation, centre) / pixel for camera in cameras])
    seen = np.array([pose.inverse().apply(corners) for pose in facing])
    reaches = np.abs(seen[..., :2] / np.maximum(seen[..., 2:], 1e-9) * focals[:, None, None]).max(axis=(0, 1))
    reach = np.minimum(reaches, WIDEST * np.ptp(box, axis=0).max() / (2 * pixel)) + BORDER
    width, height = (_GRID * np.ceil(2 * reach / _GRID)).astype(int).tolist()
    colours, shown = (
        np.empty((len(pictures), height, width, 3), np.float32),
        np.empty((len(pictures), height, width), bool),
    )
    projections = np.empty((len(pictures), 3, 4))
    for view, (picture, focal) in enumerate(zip(pictures, focals, strict=True)):
        intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        projections[view] = intrinsics @ facing[view].inverse().matrix[:3]
        ray_from_pixel = cameras[view].rotation.T @ facing[view].rotation @ np.linalg.inv(intrinsics)
        binned = picture.binned(max(int(picture.lens.focal / focal), 1))
        colours[view], shown[view] = _resampled(binned, ray_from_pixel, width, height)
    return Crops(colours, shown, projections, pixel)


def _resampled(picture: Picture, ray_from_pixel: Array, width: int, height: int) -> tuple[Array, Array]:
    lens, (rows, columns) = (
        picture.lens,
        np.mgrid[-1 : height // _GRID + 1, -1 : width // _GRID + 1] * _GRID + (_GRID - 1) / 2,
    )
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ ray_from_pixel.T
    field = 1.3 * np.nan_to_num(lens.rays([(0, 0), (lens.width, lens.height)]), nan=2.0)
    rays /= np.maximum(rays[..., 2:], 1e-6)
    rays[..., :2] = rays[..., :2].clip(-np.abs(field[0, :2]), np.abs(field[1, :2]))  # distortion folds over far outside
    coarse = np.nan_to_num(lens.project(rays), nan=-1.0).astype(np.float32)
    u, v = (cv2.resize(coarse[..., k], None, fx=_GRID, fy=_GRID)[_GRID:-_GRID, _GRID:-_GRID] for k in range(2))
    image = cv2.remap(picture.image, u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    shown = (u >= 0) & (v >= 0) & (u <= lens.width - 1) & (v <= lens.height - 1)
    if picture.mask is not None:
        shown[shown] = ~picture.mask[v[shown].round().astype(int), u[shown].round().astype(int)]
    colour = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(colour, cv2.COLOR_BGR2YCrCb)[..., (0, 2, 1)] - np.array([0, 128, 128], np.float32), shown


@inner
def dehomogenised(projected: Vector) -> tuple[float, float]:
    """Column and row; far outside for a point behind the camera."""
    x, y, depth = projected
    return (x / depth, y / depth) if depth > 0 else (-1.0, -1.0)


@inner
def is_inside(image: Array, u: float, v: float) -> bool:
    """Whether an image can be interpolated here."""
    return (u >= 0) & (u < image.shape[1] - 1) & (v >= 0) & (v < image.shape[0] - 1)


@inner
def interpolated(image: Array, u: float, v: float, channel: int) -> np.float32:
    """Bilinearly, in a (rows, columns, channels) float32 image."""
    left, top = np.uint32(np.int32(u)), np.uint32(np.int32(v))
    right, bottom, across, down = left + _ONE, top + _ONE, np.float32(u - left), np.float32(v - top)
    upper = image[top, left, channel] + across * (image[top, right, channel] - image[top, left, channel])
    lower = image[bottom, left, channel] + across * (image[bottom, right, channel] - image[bottom, left, channel])
    return np.float32(upper + down * (lower - upper))
