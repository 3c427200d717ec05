"""The M-step: the visual hull of the silhouettes, as a signed distance on a grid, and as a mesh."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from cell.carving.crops import covered_by, dehomogenised, interpolated, is_inside
from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.geometry.mesh import Mesh
from cell.geometry.vectors import along, row
from cell.mixture.silhouettes import PART, UNSEEN, Silhouettes

OVERRULING = 2  # views that must miss a point, for each that is overruled
MOST_OVERRULED = 0.2  # of the views
SMOOTHING = 0.42  # voxels
BAND = 2.0  # voxels from the surface, beyond which a distance is not worked out
_CACHED = 256  # points that are looked up together, so that their results stay in the fastest cache


class Field(NamedTuple):
    """Depths inside a solid on a grid, negative outside it."""

    depths: Array
    origin: Array
    voxel: float

    @classmethod
    def filling(cls, box: Array, voxel: float) -> "Field":
        """A box as a solid, with room around it."""
        axes = [np.arange(low - 1.5 * voxel, high + 2 * voxel, voxel) for low, high in box.T]
        x, y, z = (np.minimum(axis - low, high - axis) for axis, (low, high) in zip(axes, box.T, strict=True))
        depths = np.minimum(np.minimum(x[:, None, None], y[:, None]), z).astype(np.float32)
        return cls(depths, np.array([axis[0] for axis in axes]), voxel)

    def above(self, planes: Iterable[Array]) -> "Field":
        """The solid's share of the half-spaces n · x + d > 0."""
        i, j, k = np.ix_(*map(np.arange, self.depths.shape))
        x, y, z = self.origin[0] + self.voxel * i, self.origin[1] + self.voxel * j, self.origin[2] + self.voxel * k
        depths = self.depths.copy()
        for a, b, c, d in planes:
            np.minimum(depths, a * x + b * y + (c * z + d), out=depths, casting="same_kind")
        return self._replace(depths=depths)

    def main_piece(self, centre: Array) -> "Field":
        """Without the pieces that are small, or far from `centre`."""
        labels, count = ndimage.label(self.depths > 0)
        if count < 2:
            return self
        places, numbers = np.argwhere(labels), labels[labels > 0]
        distances = np.linalg.norm(
            (self.origin + self.voxel * places - centre) / (self.voxel * max(labels.shape)), axis=1
        )
        best = np.bincount(numbers, np.exp(-((distances / 0.25) ** 2))).argmax()
        return self._replace(depths=np.where((labels > 0) & (labels != best), -self.depths, self.depths))

    def smoothed(self) -> "Field":
        """Without the steps of pixels and voxels."""
        return self._replace(depths=ndimage.gaussian_filter(self.depths, SMOOTHING))

    def median_under(self, motions: Array) -> "Field":
        """Of its copies under (N, 4, 4) motions."""
        base_from_voxel = np.vstack([np.column_stack([self.voxel * np.eye(3), self.origin]), [0, 0, 0, 1]])
        maps = np.linalg.inv(base_from_voxel) @ motions @ base_from_voxel
        copies = [ndimage.affine_transform(self.depths, one, order=1, cval=-BAND * self.voxel) for one in maps]
        return self._replace(
            depths=np.minimum(
                np.median(copies, axis=0),
                np.pad(np.full(np.subtract(self.depths.shape, 2), np.inf), 1, constant_values=-self.voxel),
            ).astype(np.float32)
        )

    def grown_to_fill(self, silhouettes: Silhouettes) -> "Field":
        """Every silhouette's noise carves, and none adds. This gives back what the solid lacks of them on the whole."""
        if (mesh := self.mesh()) is None:
            return self
        beyond = signed_distances(covered_by(mesh, silhouettes.projections, silhouettes.labels.shape[1:]))
        own = signed_distances(silhouettes.labels == PART, reach=2)
        gaps = (own - beyond)[(np.abs(own) < 1) & (np.abs(beyond) < 2.5)]
        growth = np.clip(gaps.sum() / (len(gaps) + 1), 0, 1) * silhouettes.pixels.mean()
        return self._replace(depths=self.depths + np.float32(growth))

    def mesh(self) -> Mesh | None:
        """Its closed surface; None if nothing is left of it."""
        if self.depths.max() < 0.01 * self.voxel:
            return None
        nudged = np.where(
            np.abs(self.depths) < 0.01 * self.voxel, -0.01 * self.voxel, self.depths
        )  # no degenerate faces
        vertices, faces, *_ = marching_cubes(nudged, 0.0, gradient_direction="ascent")
        return Mesh(self.origin + self.voxel * vertices.astype(float), np.ascontiguousarray(faces, np.int64))


def signed_distances(masks: Array, reach: int = 16) -> Array:
    """(V, rows, columns) pixels inside each mask, negative outside it, and there no less than `-reach`."""
    distances = np.full(masks.shape, -reach, np.float32)
    for mask, distance in zip(masks.view(np.uint8), distances, strict=True):
        window = window_around(mask, reach)
        inside, outside = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (mask[window], 1 - mask[window]))
        distance[window] = np.minimum(inside, 1e3) - np.minimum(outside, reach + 0.5) + (np.float32(0.5) - mask[window])
    return distances


def window_around(mask: Array, margin: int) -> tuple[slice, slice]:
    """The rows and columns that hold a mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]


def visual_hull(room: Field, silhouettes: Silhouettes, outvoted: int, centre: Array) -> Field:
    """What is left of `room` within all silhouettes, or all but a few `outvoted` ones.

    A silhouette that lacks a piece would carve it from the solid. That shows in the others, which the solid then no
    longer fills. So a point is given back if more views miss it than deny it (after Landabaso, Pardàs and Casas, 2008).
    """
    projections, band = silhouettes.projections, BAND * room.voxel
    voxels = np.flatnonzero(room.depths > -band)
    points = room.origin + room.voxel * np.column_stack(np.unravel_index(voxels, room.depths.shape))
    ranked = np.sort(depths_at(projections, depths_in(silhouettes), points))  # NaN comes last
    witnessed = ~np.isnan(ranked[:, len(projections) // 3])

    def carved(denials: Array) -> Field:
        depths = np.full(room.depths.size, -band, np.float32)
        kept = np.take_along_axis(ranked, denials[:, None], axis=1)[:, 0]
        depths[voxels] = np.where(witnessed, np.fmin(kept, band).clip(-band), -band)
        within = np.minimum(depths.reshape(room.depths.shape), room.depths.clip(-band))
        return room._replace(depths=within).main_piece(centre)

    denials, most = np.full(len(voxels), outvoted), outvoted + round(MOST_OVERRULED * len(projections))
    strict, shape = carved(denials).mesh(), silhouettes.labels.shape
    covered = covered_by(strict, projections, shape[1:]) if strict else np.zeros(shape, bool)
    unfilled = ((silhouettes.labels == PART) & ~_dilated(covered, 3)).astype(np.float32)
    disputed = (ranked[:, outvoted] < band) & ~(ranked[:, most] < -band)
    missing = np.count_nonzero(depths_at(projections, unfilled, points[disputed]) > 0.5, axis=1)
    denials[disputed] = np.minimum(outvoted + missing // OVERRULING, most)
    return carved(denials)


def confirmed_hull(room: Field, silhouettes: Silhouettes, holes: Array, outvoted: int, centre: Array) -> Field:
    """`visual_hull`, but no view opens one of these `holes` alone: a hollow's wall can look just like the table."""
    if outvoted or not holes.any():
        return visual_hull(room, silhouettes, outvoted, centre)
    closed = silhouettes._replace(labels=np.where(_dilated(holes, 5), np.uint8(PART), silhouettes.labels))
    return visual_hull(visual_hull(room, closed, 0, centre), silhouettes, 1, centre)


def depths_in(silhouettes: Silhouettes) -> Array:
    """(V, rows, columns) metres inside each silhouette, negative outside it, and NaN where the view shows nothing."""
    depths = signed_distances(_filled(silhouettes.labels)) * silhouettes.pixels.astype(np.float32)[:, None, None]
    depths[silhouettes.labels == UNSEEN] = np.nan
    return depths


def boundary_gaps(mesh: Mesh, silhouettes: Silhouettes) -> Array:
    """For all pixels on the silhouettes' boundaries: how many pixels each lies inside a mesh, negative outside it."""
    inside = signed_distances(covered_by(mesh, silhouettes.projections, silhouettes.labels.shape[1:]))
    return inside[np.abs(depths_in(silhouettes)) < silhouettes.pixels[:, None, None]]


def _filled(labels: Array) -> Array:
    """The part, and what is unseen next to it: where the image ends, the part does not."""
    part = labels == PART
    return part | (_dilated(part, 7) & (labels == UNSEEN))


def _dilated(masks: Array, size: int) -> Array:
    square = np.ones((size, size), np.uint8)
    return np.array([cv2.dilate(mask.view(np.uint8), square) for mask in masks]).view(bool).reshape(masks.shape)


@kernel
def depths_at(projections: Array, depths: Array, points: Array) -> Array:
    """(N, V) `depths_in` silhouettes, where points project; NaN outside the images."""
    found, maps = np.empty((len(points), len(depths)), np.float32), np.expand_dims(depths, 3)
    for first in range(0, len(points), _CACHED):
        run = slice(first, first + _CACHED)
        for view in range(len(depths)):
            _look_up(found[run, view], maps[view], projections[view], points[run])
    return found


@inner
def _look_up(found: Array, image: Array, projection: Array, points: Array) -> None:
    x, y, z, start = row(projection.T, 0), row(projection.T, 1), row(projection.T, 2), row(projection.T, 3)
    for i in range(len(points)):
        u, v = dehomogenised(along(along(along(start, x, points[i, 0]), y, points[i, 1]), z, points[i, 2]))
        found[i] = interpolated(image, u, v, 0) if is_inside(image, u, v) else np.nan
