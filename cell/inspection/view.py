"""One image with the model laid on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.cues.sight import Sight
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.explanation import CELL, Silhouette, silhouette_of
from cell.finding.fit import Fit
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.inspection.skin import Skin

FINEST = 6.0  # pixels to a tolerance, beyond which an image is binned: the judges know no finer ones
FAR = 1024.0  # metres: the depth where the model is not
REACH = 24  # pixels from the model's surface within which differences are sought
SMALLEST_IMAGE = 100  # pixels that binning leaves of its shorter side


@dataclass(frozen=True, eq=False)
class View:
    """`tolerance` is in metres. Its image is binned to suit that."""

    frame: Frame
    fit: Fit
    skin: Skin
    up: Array
    """The base's z in the part's frame."""
    tolerance: float

    @property
    def pose(self) -> Array:
        """camera_from_part, for the model at its own size."""
        return self.fit.camera_from_part

    @cached_property
    def eye(self) -> Array:
        """The camera's place in the part's frame."""
        return Pose(self.pose).inverse().translation

    @cached_property
    def picture(self) -> Picture:
        """The image, binned if its pixels are far finer than the tolerance."""
        picture = Picture.of(self.frame)
        factor = np.ceil(self.tolerance * picture.lens.focal / self.fit.centre[2] / FINEST)
        return picture.binned(int(min(factor, max(min(picture.image.shape[:2]) // SMALLEST_IMAGE, 1))))

    @cached_property
    def sight(self) -> Sight:
        """That image as kernels read it."""
        return Sight.of(self.picture)

    @cached_property
    def pixel(self) -> float:
        """Metres that one covers at the part."""
        return self.fit.centre[2] / self.sight.focal

    @cached_property
    def edge_map(self) -> EdgeMap:
        """Of the image around the part."""
        lens = self.picture.lens
        pixels = np.nan_to_num(lens.project(Pose(self.pose).apply(self.fit.model.extremes)))
        left, top = (pixels.min(axis=0) - 2 * REACH).clip(0, 1e5).astype(int).tolist()
        right, bottom = (pixels.max(axis=0) + 2 * REACH).clip(0, 1e5).astype(int).tolist()
        return map_edges(find_edges(self.picture, np.s_[top:bottom, left:right]), lens)

    @cached_property
    def silhouette(self) -> Silhouette:
        """The model's surface, drawn at its pose."""
        surface = self.fit.model.surface
        return silhouette_of(surface.vertices, surface.faces, self.pose, self.edge_map)

    @cached_property
    def depths(self) -> Array:
        """Of the model's surface at each cell of the edge map; FAR off the part."""
        nearness, left, top = self.silhouette
        whole = np.zeros(np.add(self.edge_map.cells.shape, 2 * CELL), np.float32)
        fine = nearness.repeat(CELL, axis=0).repeat(CELL, axis=1)
        whole[top : top + fine.shape[0], left : left + fine.shape[1]] = fine
        return 1 / np.maximum(whole[: -2 * CELL, : -2 * CELL], 1 / FAR)

    def cells_of(self, rays: Array) -> tuple[Array, Array]:
        """The rows and columns in the edge map of (N, 2) rays, or of the nearest within it."""
        _, cells, focal, cx, cy = self.edge_map
        columns, rows = np.rint(rays * focal + (cx, cy)).clip(0, np.subtract(cells.shape[::-1], 1)).astype(int).T
        return rows, columns

    def heights(self, points: Array) -> Array:
        """Of (..., 3) points of the part's frame, above the plane on which it lies."""
        return points @ self.up - (self.skin.model.extremes @ self.up).min()

    def behind(self, points: Array) -> Array:
        """Metres by which (N, 3) points of the part's frame lie behind the model's surface; negative in the open."""
        seen = Pose(self.pose).apply(points)
        return seen[:, 2] - self.depths[self.cells_of(seen[:, :2] / seen[:, 2:])]


def typical_pixel(views: Sequence[View]) -> float:
    """Metres that one covers at the part."""
    return float(np.median([view.pixel for view in views]))
