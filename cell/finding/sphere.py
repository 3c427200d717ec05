"""An image's edges and colours on stereographic maps, where a view of a part keeps its shape wherever it lies.

The cells of a map grow with the size that is tried, so one template serves every distance. All models share the maps.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.appearance import bin_of
from cell.cues.sight import colour_near
from cell.features.edge_map import EdgeMap, ray_grid
from cell.features.picture import Picture
from cell.finding.responses import CHANCE, EDGELET, HEADINGS, respond, set_edgelet
from cell.finding.templates import FINE, INSIDE, OUTSIDE
from cell.geometry.lens import Lens
from cell.geometry.pose import rotation_of
from cell.geometry.vectors import rotate, row, set_row, unit, vector

SIZES_AN_OCTAVE = 4  # so a template is at most 9% off in size
MARGIN = FINE.radius + 3  # cells


class SphereMap(NamedTuple):
    """Edge responses on a stereographic map, at one scale."""

    responses: Array
    """(HEADINGS + 2, rows, columns). The last two are painted anew for each model that has colours."""
    colours: Array
    """(rows, columns) bins of colour."""
    corner: Array
    cell: float
    """Radians."""


class SphereMaps:
    """Size k has cells of 2 ** (k / SIZES_AN_OCTAVE) radians."""

    def __init__(self, edge_map: EdgeMap, picture: Picture) -> None:
        self._edgelets = _stereographic(edge_map.points, edge_map.focal)
        self._lens = picture.lens
        self._pixels = np.atleast_3d(cv2.blur(picture.image, (3, 3)))
        self._maps: dict[int, SphereMap] = {}

    def at(self, size: int, colour_responses: Array | None) -> SphereMap:
        """The map of one size, with a model's `colour_responses` painted in."""
        if size not in self._maps:
            cell = 2 ** (size / SIZES_AN_OCTAVE)
            (corner, pixels) = _cells(self._lens, size)
            responses = np.empty((HEADINGS + 2, *pixels.shape[:2]), np.uint8)
            respond(self._edgelets, corner, cell, responses[:HEADINGS])
            self._maps[size] = SphereMap(responses, _bins(self._pixels, pixels), corner, cell)
        found = self._maps[size]
        if self._pixels.shape[2] == 1:
            found.responses[INSIDE:] = CHANCE
        elif colour_responses is not None:
            colour_responses.take(found.colours, axis=1, out=found.responses[INSIDE : OUTSIDE + 1], mode="clip")
        return found


@lru_cache(maxsize=64)
def _cells(lens: Lens, size: int) -> tuple[Array, Array]:
    """Where a map's first cell is, and each cell's pixel: the nearest, if it lies outside the image."""
    rays = ray_grid(lens)[0].reshape(-1, 2)
    cell = 2 ** (size / SIZES_AN_OCTAVE)
    places = rays * 2 / (1 + np.sqrt(1 + (rays * rays).sum(axis=1, keepdims=True)))
    corner = np.nanmin(places, axis=0, initial=0) - MARGIN * cell
    columns, rows = ((np.nanmax(places, axis=0, initial=0) - corner) / cell).astype(int) + MARGIN + 2
    x, y = np.meshgrid(corner[0] + cell * np.arange(columns), corner[1] + cell * np.arange(rows))
    pixels = np.nan_to_num(lens.project(np.dstack([x, y, 1 - (x * x + y * y) / 4])))
    return corner, pixels.clip(0, (lens.width - 1, lens.height - 1)).astype(np.float32)


@kernel
def _bins(image: Array, pixels: Array) -> Array:
    bins = np.empty(pixels.shape[:2], np.intp)
    for y, x in np.ndindex(bins.shape):
        bins[y, x] = bin_of(colour_near(image, pixels[y, x, 0], pixels[y, x, 1]))
    return bins


@kernel
def _stereographic(points: Array, focal: float) -> Array:
    edgelets = np.empty(len(points) // 2, EDGELET)
    for k in range(len(edgelets)):
        point = points[2 * k + 1]
        x, y = _onto_map(point.x, point.y)
        ahead_x, ahead_y = _onto_map(point.x - point.ny / focal, point.y + point.nx / focal)
        set_edgelet(edgelets[k], point, x, y, ahead_x - x, ahead_y - y)
    return edgelets


@inner
def _onto_map(x: float, y: float) -> tuple[float, float]:
    shrink = 2 / (1 + math.sqrt(1.0 + x * x + y * y))
    return shrink * x, shrink * y


@kernel
def poses_at(places: Array, distances: Array, rotations: Array, centre: Array) -> Array:
    """camera_from_part for views whose centres lie at (N, 2) places on the map, as large as from these distances."""
    poses = np.zeros((len(places), 4, 4))
    for i in range(len(places)):
        x, y, pose = places[i, 0], places[i, 1], poses[i]
        radius = math.hypot(x, y) + 1e-12
        tilt = 2 * math.atan(radius / 2) / radius
        towards = rotation_of(-y * tilt, x * tilt, 0.0)
        ray = unit((x, y, 1 - radius * radius / 4))
        for axis in range(3):
            set_row(pose.T, axis, rotate(towards, row(rotations[i].T, axis)))
        offset = rotate(pose, vector(centre))
        for axis in range(3):
            pose[axis, 3] = ray[axis] * distances[i] * (1 + radius * radius / 4) - offset[axis]
        pose[3, 3] = 1
    return poses
