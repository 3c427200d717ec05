"""A model's surface as points, for laying one on another.

A carved surface holds the part, and touches it where a silhouette grazes it. So when two scans are laid together
rightly, the points where one touches the part lie inside the other, or on it.
"""

from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from cell.carving.crops import project
from cell.carving.hull import boundary_gaps, depths_at, depths_in
from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.mixture.directions import DIRECTIONS, farthest_out, spread_over_sphere
from cell.mixture.model import Model
from cell.mixture.surface import DARK

SAMPLES, CONTACTS = 12_000, 400
GRAZED = 1.5  # pixels from a silhouette's boundary
FLAWED = 3.0  # pixels outside the surface
STRETCH = 5.0  # pixels of that boundary that count as one contact
CANDIDATES = 4  # along the line on which a silhouette grazes the surface
FACING, FEWEST_WATCHING = 0.4, 15  # the cosine from which a direction shows a face; how many must
OTHER_COLOUR = 0.25  # in chromaticity
SUNKEN = 4.0  # pixels under the surface, from which a point may be hidden in a hollow
REACHES = 500  # directions in which the farthest vertices stand for the convex hull
NORMALS = spread_over_sphere(120)
ROTATIONS = Rotation.random(3000, rng=0).as_matrix()  # any rotation is within about 15° of one
_TURNED_NORMALS = (NORMALS @ ROTATIONS).reshape(-1, 3).T.astype(np.float32)
CONTENDING = 0.6  # by how much the mean robust misfit of a motion may pass the best
NEARLY_NEAREST = 0.5  # how much farther than the nearest a sample may be: it stands for its tangent plane
POLISHED, POLISHING_STEPS = 160, 8


class Shell:
    """Samples of a model's surface."""

    def __init__(self, model: Model) -> None:
        mesh = model.surface
        self.points, faces = mesh.sample(SAMPLES)
        self.normals, self._tree, self._model = mesh.normals[faces], KDTree(self.points), model
        colours = None if mesh.colours is None else mesh.colours[mesh.faces[faces]].mean(axis=1)
        self.hues = None if colours is None else (colours + DARK) / (colours + DARK).mean(axis=1, keepdims=True) / 2
        self._vertices = mesh.vertices

    @cached_property
    def contacts(self) -> Array:
        """(CONTACTS, CANDIDATES) indices: of the points in each row, one or more are known to be on the part."""
        silhouettes = self._model.silhouettes
        gaps = depths_at(silhouettes.projections, depths_in(silhouettes), self.points) / silhouettes.pixels
        views, near = np.nonzero(gaps.T < GRAZED)
        if not len(near):
            return np.linspace(0, SAMPLES - 1, CONTACTS).astype(int)[:, None].repeat(CANDIDATES, axis=1)
        places = np.array([project(projection, self.points) for projection in silhouettes.projections])[views, near]
        stretches = (places[:, :2] // STRETCH).astype(int) @ (1, 1 << 10) + (views << 20)
        order = np.lexsort((places[:, 2], stretches))
        _, starts, counts = np.unique(stretches[order], return_index=True, return_counts=True)
        chosen = np.linspace(0, len(starts) - 1, CONTACTS).astype(int)[:, None]
        return near[order][starts[chosen] + (np.linspace(0, 1, CANDIDATES) * (counts[chosen] - 1)).astype(int)]

    def protrusions(self, other: "Shell", own_from_other: Pose, most: int = CONTACTS) -> tuple[Array, Array, Array]:
        """For some of another's contacts: the least height over this surface, its point there, and the nearest here."""
        rows = other.contacts[:: max(CONTACTS // most, 1)]
        heights, nearest = self._heights(own_from_other.apply(other.points[rows.ravel()]))
        lowest = np.arange(0, rows.size, CANDIDATES) + heights.reshape(rows.shape).argmin(axis=1)
        return heights[lowest], rows.ravel()[lowest], nearest[lowest]

    def recoloured(self, other: "Shell", own_from_other: Pose) -> float:
        """The share of another's surface that lands on another hue, of what both scans have watched."""
        if self.hues is None or other.hues is None:
            return 0.0
        some = np.arange(0, SAMPLES, SAMPLES // CONTACTS)
        nearest = self._heights(own_from_other.apply(other.points[some]))[1]
        watched = self._faced(nearest) & other._faced(some)
        changed = np.linalg.norm(self.hues[nearest] - other.hues[some], axis=1) > OTHER_COLOUR
        return int((changed & watched).sum()) / max(int(watched.sum()), CONTACTS // 4)

    @cached_property
    def flaws(self) -> float:
        """The share of its silhouettes' boundaries that the surface falls well short of: they disagree there."""
        gaps = boundary_gaps(self._model.surface, self._model.silhouettes)
        return np.count_nonzero(gaps < -FLAWED) / max(len(gaps), 1)

    @cached_property
    def extremes(self) -> Array:
        """The vertices that reach farthest in some direction."""
        corners = self._vertices[ConvexHull(self._vertices, qhull_options="QJ").vertices]
        return farthest_out(corners, REACHES)

    def is_watched(self, points: Array) -> Array:
        """Whether each point lies on the surface or outside it, where several views of its scans looked."""
        heights, nearest = self._heights(points)
        return (heights > -SUNKEN * self._model.resolution) & self._faced(nearest)

    def _faced(self, samples: Array) -> Array:
        return (self.normals[samples] @ DIRECTIONS.T > FACING) @ np.minimum(self._model.scanned, 1) > FEWEST_WATCHING

    def _heights(self, points: Array) -> tuple[Array, Array]:
        """How far each point is outside the surface, negative inside it, and the index of the nearest sample."""
        distances, nearest = self._tree.query(points, eps=NEARLY_NEAREST)
        heights = ((points - self.points[nearest]) * self.normals[nearest]).sum(axis=1)
        spacing = 2 * self._model.diameter / np.sqrt(SAMPLES)
        return np.copysign(np.maximum(np.abs(heights), distances - spacing), heights), nearest


shell_of = lru_cache(maxsize=2)(Shell)


def motions_between(fixed: Shell, moving: Shell) -> Array:
    """(N, 4, 4) fixed_from_moving under which the two reach equally far in every direction, the best first.

    That reach is the support function. Silhouettes give it exactly, even for the sides that a scan never saw.
    """
    wanted, size = (NORMALS @ fixed.extremes.T).max(axis=1), np.ptp(fixed.extremes, axis=0).max()
    middle = moving.extremes.mean(axis=0)
    corners = (moving.extremes - middle).astype(np.float32)
    few = corners[:: len(corners) // 40 + 1]
    misses = wanted - (few @ _TURNED_NORMALS).max(axis=0).reshape(len(ROTATIONS), -1)
    shifts = misses @ np.linalg.pinv(NORMALS).T
    best = np.argsort(np.abs(misses - shifts @ NORMALS.T).sum(axis=1), kind="stable")[:POLISHED]
    rotations, shifts = ROTATIONS[best], shifts[best]
    for scatter in np.geomspace(0.1, 0.015, POLISHING_STEPS) * size:
        farthest = corners[((NORMALS @ rotations).astype(np.float32) @ corners.T).argmax(axis=2)]
        arms = farthest @ rotations.swapaxes(1, 2)
        misses = wanted - ((arms + shifts[:, None]) * NORMALS).sum(axis=2)
        jacobians = np.dstack([np.broadcast_to(NORMALS, arms.shape), np.cross(arms, NORMALS) / size])
        weighted = (jacobians / (1 + (misses / scatter) ** 2)[..., None]).swapaxes(1, 2)
        steps = np.linalg.solve(weighted @ jacobians + 0.02 * np.eye(6), weighted @ misses[..., None])[..., 0]
        rotations, shifts = Rotation.from_rotvec(steps[:, 3:] / size).as_matrix() @ rotations, shifts + steps[:, :3]
    motions = np.tile(np.eye(4), (len(best), 1, 1))
    motions[:, :3, :3], motions[:, :3, 3] = rotations, shifts - rotations @ middle
    misfits = np.log1p((misses / scatter) ** 2).mean(axis=1)
    return motions[np.argsort(misfits, kind="stable")[: np.count_nonzero(misfits < misfits.min() + CONTENDING)]]
