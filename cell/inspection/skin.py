"""A model's surface as evenly spread points, for asking how far anything lies from it."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.geometry.raster import unhidden
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model

POINTS = 30_000  # two or three pixels apart, on a part that fills half the image
PATCH = 24  # points that make the surface around a place
RASTER = 200  # pixels across the part, in testing what it hides
LOWEST = 0.34  # the sine of the least elevation of a camera or a lamp
GRAZING = 0.2  # the cosine below which a lamp hardly lights a surface
LIFT = 1.5  # raster pixels by which a point is raised, so that its own face does not hide it


def sky_of(up: Array) -> Array:
    """Evenly spread directions well above the table."""
    return DIRECTIONS[DIRECTIONS @ up > LOWEST]


class Skin:
    """Made once for a model."""

    def __init__(self, model: Model) -> None:
        self.model, surface = model, model.surface
        self.points, faces = surface.sample(POINTS)
        self.normals = surface.normals[faces]
        self._tree = KDTree(self.points)

    def nearest(self, places: Array) -> tuple[Array, Array]:
        """For (N, 3) places: their heights above the surface, negative within it; and its normals there."""
        nearest = self._tree.query(places)[1]
        return np.einsum("ni,ni->n", places - self.points[nearest], self.normals[nearest]), self.normals[nearest]

    def unhidden(self, points: Array, normals: Array, directions: Array) -> Array:
        """(len(directions), N): whether the way is free from each point of the surface."""
        surface, centre = self.model.surface, self.model.centre
        pixel = self.model.diameter / RASTER
        lifted = points + LIFT * pixel * normals
        return unhidden(surface.vertices - centre, surface.faces, lifted - centre, directions, pixel)

    def shade(self, places: Array, up: Array) -> Array:
        """Of the lamps that could light the surface by each place, the share under which the part would shade it."""
        nearest = self._tree.query(places)[1]
        sky = sky_of(up)
        facing = sky @ self.normals[nearest].T > GRAZING
        hidden = ~self.unhidden(self.points[nearest], self.normals[nearest], sky)
        return (facing & hidden).sum(axis=0) / (facing.sum(axis=0) + 1)

    def bends(self, places: Array) -> Array:
        """How much the surface turns near each place: 0 where it is flat, 0.3 at a square edge."""
        return 1 - np.linalg.norm(self.normals[self._tree.query(places, PATCH)[1]].mean(axis=1), axis=1)

    @cached_property
    def hollowness(self) -> Array:
        """For each edge component, the sine by which the surface around it rises: positive in a groove."""
        means = self.model.edge_components.means
        near = self._tree.query(means, PATCH)[1]
        arms = self.points[near] - means[:, None]
        rises = np.einsum("nki,ni->nk", arms, self.normals[near].mean(axis=1))
        return rises.sum(axis=1) / np.linalg.norm(arms, axis=2).sum(axis=1)

    def from_edges(self, places: Array) -> Array:
        """The distance of each place from the model's nearest edge; at most the part's diameter."""
        return np.minimum(self._edges.query(places)[0], self.model.diameter)

    @cached_property
    def _edges(self) -> KDTree:
        edges = self.model.edge_components
        return KDTree(
            np.vstack([edges.means + share * edges.lengths[:, None] * edges.tangents for share in (-1 / 3, 0, 1 / 3)])
        )
