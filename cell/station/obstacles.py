"""Things that the arm keeps clear of. Each counts as convex, so a hollow is never entered unawares."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.station.distances import segments_to_box, to_convex

RING = 48  # directions around z, along which upright things most often meet
FLATS = 20  # of a mesh's largest flats, each gives a plane


def _directions() -> Array:
    lattice = np.array([one for one in product(range(-2, 3), repeat=3) if np.gcd.reduce(one) == 1 and one[2]], float)
    angles = np.arange(RING) * 2 * np.pi / RING
    ring = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(RING)])
    directions = np.vstack([ring, lattice / np.linalg.norm(lattice, axis=1, keepdims=True)])
    return directions[np.argsort(-np.abs(directions).max(axis=1), kind="stable")]


DIRECTIONS = _directions()
"""The first six lie along the axes, so their planes are a box around the solid."""


@dataclass(frozen=True, eq=False)
class Obstacle:
    """A convex solid. Make one with `around`, `of_box` or `of_mesh`."""

    name: str
    corners: Array
    """(n, 3) points that span it."""
    planes: Array
    """(4, f), as `to_convex` takes them."""
    box: Array | None = None
    """(2, 3) its lowest and its highest corner, if it is a box along the axes."""

    @classmethod
    def around(cls, name: str, points: ArrayLike, normals: ArrayLike = ()) -> Obstacle:
        """What holds these (n, 3) points. It fits most closely along `normals`."""
        points = np.asarray(points, float)
        if points.ndim != 2 or points.shape[1] != 3 or not points.size or not np.isfinite(points).all():
            raise InputError(f"The obstacle {name!r} needs one or more points of three finite numbers each.")
        directions = np.vstack([DIRECTIONS, np.reshape(normals, (-1, 3))])
        farthest = np.array([np.argmax(points @ direction) for direction in directions])
        offsets = (points[farthest] * directions).sum(axis=1)
        return cls(name, points[np.unique(farthest)], np.ascontiguousarray(np.vstack([directions.T, offsets])))

    @classmethod
    def of_box(cls, name: str, box: ArrayLike) -> Obstacle:
        """From two opposite corners."""
        box = np.sort(np.asarray(box, float), axis=0)
        corners = np.array(list(product(*box.T)))
        return cls(name, corners, np.vstack([DIRECTIONS.T, (corners @ DIRECTIONS.T).max(axis=0)]).copy(), box)

    @classmethod
    def of_mesh(cls, name: str, mesh: Mesh, base_from_mesh: Pose) -> Obstacle:
        """What holds a mesh at that pose. It fits most closely along the mesh's largest flats."""
        hull = _hull(mesh)
        normals = base_from_mesh.rotation @ hull.planes[:3]
        planes = np.vstack([normals, hull.planes[3] + base_from_mesh.translation @ normals])
        return cls(name, base_from_mesh.apply(hull.corners), planes)

    def to_segments(self, starts: Array, ends: Array, enough: float = math.inf) -> Array:
        """The distances from (..., 3) segments. Those over `enough` may be understated, down to that."""
        if self.box is not None:
            return segments_to_box(starts, ends, self.box)
        return self.to_hulls(np.stack([starts, ends], axis=-2), enough)

    def to_hulls(self, points: Array, enough: float = math.inf) -> Array:
        """The same for the convex hulls of (..., p, 3) points."""
        flat = np.ascontiguousarray(points.reshape(-1, *points.shape[-2:]))
        return to_convex(flat, self.planes, enough).reshape(points.shape[:-2])


def largest_flats(normals: Array, areas: Array, count: int) -> Array:
    """The mean unit normals of the `count` bundles of alike normals that have the most area."""
    _, bundle = np.unique(np.rint(normals * 8).astype(int) @ (1, 32, 1024), return_inverse=True)
    sums = np.column_stack([np.bincount(bundle, areas * normals[:, axis]) for axis in range(3)])
    sizes = np.linalg.norm(sums, axis=1)
    largest = np.argsort(-sizes)[: min(count, np.count_nonzero(sizes))]
    return np.asarray(sums[largest] / sizes[largest, None])


@lru_cache(maxsize=256)
def _hull(mesh: Mesh) -> Obstacle:
    return Obstacle.around("", mesh.vertices, largest_flats(mesh.normals, mesh.areas, FLATS))
