"""EM over which pixels are the part: the silhouettes given the solid, then the solid given the silhouettes.

It starts from a ball in a box, and goes from coarse to fine as the box closes in.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import trimesh

from cell.carving.crops import OUTWARD, Crops, covered_by, crop_views
from cell.carving.hull import Field, confirmed_hull
from cell.carving.segmenter import Segmenter
from cell.core.arrays import Array
from cell.features.picture import Picture
from cell.geometry.mesh import Mesh
from cell.mixture.silhouettes import PART, Silhouettes


class Level(NamedTuple):
    """One stage of the coarse-to-fine schedule."""

    pixels: int
    voxels: int
    """Along the box's diagonal, at most."""
    outvoted: tuple[float, ...]
    """For each round, the share of the views that may deny a point of the solid."""
    reach: float
    """Diameters by which a silhouette may pass the solid in one round."""


COARSE, FINE = Level(150, 64, (0.35, 0.2), 0.25), Level(320, 80, (0.1, 0.04), 0.12)
MARGIN, GROWTH = 0.06, 0.3  # diameters by which the next box passes the solid: where it had room, and where not
MOST_LEVELS = 6
LEAST_OVERLAP = 0.5  # intersection over union
SMALLEST = 14  # pixels


class Carving(NamedTuple):
    """What the EM ends with."""

    crops: Crops
    silhouettes: Silhouettes
    solid: Mesh

    @property
    def is_sound(self) -> bool:
        """Whether the solid is what the silhouettes show, in most views, and more than a speck on the table."""
        found = self.silhouettes.labels == PART
        covered = covered_by(self.solid, self.silhouettes.projections, found.shape[1:]) & self.crops.shown
        common, either = (covered & found).sum(axis=(1, 2)), (covered | found).sum(axis=(1, 2))
        return bool(np.median(common / (either + 1)) > LEAST_OVERLAP and np.median(common) > SMALLEST**2)


@dataclass(frozen=True, eq=False)
class Carver:
    """One scan's images, and what is known of the scene. All is in the base frame."""

    pictures: Sequence[Picture]
    camera_from_bases: Array
    bounds: Array
    """(2, 3): the part lies within these corners."""
    table: Array | None
    """The plane z = a x + b y + c."""
    edges: Array
    """(N, 2, 3) segments that are known to be the part's."""
    resolution: float
    """Metres that a pixel covers at the part."""

    def carve(self, box: Array) -> Carving | None:
        """From a box that holds much of the part. None if the images show nothing there."""
        sphere = trimesh.creation.icosphere(2)
        ball = Mesh(box.mean(axis=0) + np.ptp(box, axis=0).max() / 2 * sphere.vertices, np.array(sphere.faces))
        box = self._within_bounds(box)
        level, carving = COARSE, self._rounds(COARSE, box, ball, guessed=True)
        for _ in range(MOST_LEVELS - 1):
            if carving is None:
                return None
            solid, voxel = carving.solid, math.dist(*box) / level.voxels
            cramped = (np.abs(solid.bounds - box) < 2 * voxel) & (box != self._within_bounds(self.bounds))
            if level is FINE and not cramped.any():
                break
            margins = np.where(cramped, GROWTH, MARGIN) * solid.diameter + 2 * voxel
            level, box = COARSE if cramped.any() else FINE, self._within_bounds(solid.bounds + OUTWARD * margins)
            carving = self._rounds(level, box, solid)
        return carving if carving and carving.is_sound else None

    def _within_bounds(self, box: Array) -> Array:
        low, high = self.bounds.copy()
        if self.table is not None:
            low[2] = max(low[2], min(self.table @ (x, y, 1) for x in self.bounds[:, 0] for y in self.bounds[:, 1]))
        return np.clip(box, low, high)

    def _rounds(self, level: Level, box: Array, solid: Mesh, guessed: bool = False) -> Carving | None:
        diagonal = math.dist(*box)
        crops = crop_views(self.pictures, self.camera_from_bases, box, max(diagonal / level.pixels, self.resolution))
        room = Field.filling(box, max(diagonal / level.voxels, self.resolution))
        if self.table is not None:
            room = room.above([np.array([-self.table[0], -self.table[1], 1, -self.table[2]])])
        segmenter = Segmenter(crops, self.table, box.mean(axis=0), self.edges, level.reach)
        for share in level.outvoted:
            silhouettes, holes, obstructed = segmenter.silhouettes(solid, guessed, last=share == FINE.outvoted[-1])
            outvoted = max(int(share * len(self.pictures)), obstructed)
            carved = confirmed_hull(room, silhouettes, holes, outvoted, solid.bounds.mean(axis=0)).mesh()
            if carved is None:
                return None
            solid, guessed = carved, False
        return Carving(crops, silhouettes, solid)
