"""Which of a part's surface has been seen, and which views would show the rest."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.inspection.result import Difference
from cell.inspection.skin import Skin, sky_of
from cell.inspection.sweep import BURNT, colours_at
from cell.inspection.view import View

EVERY = 5  # of the skin's points
FACING = 0.45  # the cosine from which a view shows a surface: at less, a small hole is only a slit
OPEN = 0.14  # the share of the sky that must show a point, for it to be due: the depth of a bore is not
SHOWN, WANTED = 2, 4  # views of a point that tell shape from print, and that a plan aims for
GAP = 2.0  # tolerances from all that has been seen, at which a defect could hide
COARSEST = 0.7  # tolerances that a pixel may cover
BLACK = 14.0  # the grey level below which no edge shows
FAMILIAR = 0.1  # views of the scan from about the same side, without which the model knows nothing of it
BESIDE = 0.04  # diameters
DISTINCT = 0.996  # the cosine of the angle within which two views are one


class Coverage:
    """Points spread over one model's surface. Masks are over these."""

    def __init__(self, skin: Skin) -> None:
        self.model, self._skin = skin.model, skin
        self.points, self.normals = skin.points[::EVERY].copy(), skin.normals[::EVERY].copy()

    def facing(self, directions: Array) -> Array:
        """(len(directions), N): the points that a camera in each direction sees well."""
        return self._skin.unhidden(self.points, self.normals, directions) & (directions @ self.normals.T > FACING)

    def due(self, up: Array) -> Array:
        """What can be seen of a part that lies with this direction upward."""
        return self.facing(sky_of(up)).mean(axis=0) > OPEN

    def around(self, difference: Difference) -> Array:
        """The points on and beside it."""
        reach = difference.size / 2 + BESIDE * self.model.diameter
        return np.linalg.norm(self.points - difference.place, axis=1) < reach

    def towards(self, eyes: Array) -> Array:
        """Unit vectors from the part to (M, 3) places in its frame."""
        arms = np.reshape(eyes, (-1, 3)) - self.model.centre
        return arms / np.linalg.norm(arms, axis=1, keepdims=True)

    def shown(self, views: Sequence[View]) -> Array:
        """(len(views), N): the points that each image shows finely enough, and neither black nor burnt out."""
        shown = self.facing(self.towards(np.array([view.eye for view in views])))
        for row, view in zip(shown, views, strict=True):
            colours = colours_at(self.points, view.pose, view.sight)
            row &= (colours.max(axis=1) > BLACK) & (colours.min(axis=1) < BURNT)
            row &= view.pixel < COARSEST * view.tolerance and self.model.scanned_from(view.pose) > FAMILIAR
        return shown

    def gaps(self, due: Array, seen: Array, tolerance: float) -> Array:
        """The points that are due and far from any that was seen. The two sides of a thin wall are far apart."""
        places = np.hstack([self.points, GAP * tolerance * self.normals / 2])
        return due & (KDTree(places[seen]).query(places)[0] > GAP * tolerance)


def best_views(shown: Array, directions: Array, needs: Array, taken: Array, fewest: int, most: int) -> list[int]:
    """Rows of `shown` that give each point the views that it `needs`, greedily. None repeats another, or one `taken`.

    Once no need can be met, the direction farthest from the others is added, until there are `fewest`.
    """
    chosen, needs = list[int](), needs.astype(float)
    nearness = (directions @ taken.T).max(axis=1, initial=-1)
    while len(chosen) < most and (nearness < DISTINCT).any():
        gains = np.where(nearness < DISTINCT, shown @ needs.clip(0) ** 2, -1)
        if gains.max() <= 0 and len(chosen) >= fewest:
            break
        chosen.append(best := int(np.argmax(gains * (2 - nearness) if gains.max() > 0 else -nearness)))
        needs -= shown[best]
        nearness = np.maximum(nearness, directions @ directions[best])
    return chosen
