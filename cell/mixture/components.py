"""The mixture's components: 3D Gaussians that a camera detects from some directions and not from others."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array, Index
from cell.geometry.pose import Pose
from cell.mixture.directions import DIRECTIONS, turned_directions

PIECE = 6  # pixels of its scan that an edge component, an edgelet, is long
FIRM = 0.9  # the weight from which a learned edge is a crease, and no shadow


class Components(NamedTuple):
    """One row a component. A piece of edge is stretched along its tangent; a corner has no length, and is round."""

    means: Array
    tangents: Array
    lengths: Array
    spreads: Array
    """The standard deviation across the tangent."""
    weights: Array
    """The chance that it belongs to the part, and is no trick of the light in which the part was scanned."""
    detection: Array
    """(N, len(DIRECTIONS)) uint8: in 255ths, the chance that it is in view and is detected, from each direction."""
    strands: Array
    """Pieces of one smooth edge share a number. They tend to vanish, and to be off, together."""
    sides: Array
    """(N, 2, 3) outward normals of the faces that meet in it; zeros where they are not known."""

    @classmethod
    def none(cls) -> Components:
        """An empty table."""
        points, numbers = np.empty((0, 3)), np.empty(0)
        detection = np.empty((0, len(DIRECTIONS)), np.uint8)
        return cls(points, points, numbers, numbers, numbers, detection, np.empty(0, np.int64), np.empty((0, 2, 3)))

    @property
    def size(self) -> int:
        """How many there are."""
        return len(self.means)

    @property
    def covariances(self) -> Array:
        """(N, 3, 3): the papers' K. Along its tangent, a piece has the variance of an even spread over its length."""
        stretch = self.tangents[:, :, None] * self.tangents[:, None, :]
        return self.spreads[:, None, None] ** 2 * np.eye(3) + self.lengths[:, None, None] ** 2 / 12 * stretch

    @property
    def segments(self) -> Array:
        """(N, 2, 3) ends."""
        half = self.tangents * self.lengths[:, None] / 2
        return np.stack([self.means - half, self.means + half], axis=1)

    def where(self, chosen: Index) -> Components:
        """Only these rows."""
        return Components(*(column[chosen] for column in self))

    def thinned(self, most: int) -> Components:
        """At most so many, evenly spread over the rows."""
        return self.where(np.linspace(0, self.size - 1, min(self.size, most)).astype(int))

    def on_longest_strands(self, most: int) -> Components:
        """At most so many, in their order."""
        return self.where(np.sort(np.argsort(-np.bincount(self.strands)[self.strands], kind="stable")[:most]))

    def renumbered(self, chosen: Array) -> Components:
        """As `where`, with the strands that are left numbered from 0 again."""
        kept = self.where(chosen)
        return kept._replace(strands=np.unique(kept.strands, return_inverse=True)[1])

    def joined(self, other: Components) -> Components:
        """These, then the others on strands of their own."""
        other = other._replace(strands=other.strands + self.strands.max(initial=-1) + 1)
        return Components(*(np.concatenate(columns) for columns in zip(self, other, strict=True)))

    def moved(self, new_from_old: Pose) -> Components:
        """In another frame."""
        return self._replace(
            means=new_from_old.apply(self.means),
            tangents=self.tangents @ new_from_old.rotation.T,
            sides=self.sides @ new_from_old.rotation.T,
            detection=np.ascontiguousarray(self.detection[:, turned_directions(new_from_old.rotation)]),
        )
