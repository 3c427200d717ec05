"""The image's side of the evidence: edges that the model lacks, and whether they have shape.

Print and shadows lie on the model's surface, and look the same from every side. Marks on the table lie on the table.
A highlight lies nowhere. Only a change of shape gives an edge off the surface, or one on it whose look changes as the
camera goes round, such as the rim of a hole.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.finding.explanation import own_edges
from cell.inspection.looks import looks_of
from cell.inspection.sweep import SLOPES, Rays, vote
from cell.inspection.view import FAR, REACH, View, typical_pixel
from cell.inspection.witnesses import AROUND, NEAR, Neighbours, Witnesses
from cell.mixture.components import PIECE

EVERY = 3  # pixels between the edge points that are followed
MOST_POINTS = 900  # of one view: the strongest
DEPTHS = 64  # tried along a ray, a pixel apart
OWN = 1.3  # pixels from a contour within which an edge is the model's
LEAST_VOTES = 2.0  # the log likelihood ratio from which an edge is taken to lie somewhere
NOWHERE, UNLIKELY = -20.0, -5.0  # the votes of a depth that is not tried, and the fewest that a rival is given
PREFERENCE = 3.0  # log odds by which the table and the surface are likelier places than any other depth
POOLED = [
    *("votes", "off_surface", "raised", "sunk", "through", "bend"),
    *("contrast", "unsteady", "reshaped", "sided", "lopsided", "tinted", "glitter"),
]
INSIDE_FIRST = 3  # times its contrast, in choosing points: outside the silhouette most edges are the table's
FAR_FROM_EDGES = 20  # pixels from the model's edges, from which more says no more
UNVOTED_WEIGHT = 0.3  # in a mean, of an edge with no votes; one with votes adds their square
PRIOR_WEIGHT = 1e3  # of zero, in a mean over the whole part


def foreign_edges(views: Sequence[View]) -> Witnesses:
    """From views of a part at rest. Each has what the other views say of it, and what they say of its neighbours."""
    pixel, skin = typical_pixel(views), views[0].skin
    owns = [own_edges(skin.model.contours, v.pose, v.edge_map, PIECE * skin.model.resolution, OWN) for v in views]
    thick = [_thickened(view) for view in views]
    located = [_located(number, views, owns, thick) for number in range(len(views))]
    evidence = {name: np.concatenate([one[name] for one in located]) for name in located[0]}
    numbers = np.repeat(np.arange(len(views)), [len(one["votes"]) for one in located])
    places, tangents = evidence.pop("places"), evidence.pop("tangents")
    heights, normals = skin.nearest(places)
    evidence |= looks_of(views, places, tangents, normals)
    evidence |= {
        "raised": np.log1p(heights.clip(0) / pixel) * evidence["is_off"],
        "sunk": np.log1p((-heights).clip(0) / pixel) * evidence["is_off"],
        "from_edges": np.log1p(np.minimum(skin.from_edges(places) / pixel, FAR_FROM_EDGES)),
        "bend": np.sqrt(skin.bends(places).clip(0)),
        "shade": np.sqrt(skin.shade(places, views[0].up)),
        "upright": np.abs(np.einsum("ni,ni->n", tangents, normals)),
        "faces_up": normals @ views[0].up,
        "height": np.log1p(views[0].heights(places).clip(0) / pixel),
    }
    ones = np.ones(len(places))
    sure = UNVOTED_WEIGHT + evidence["votes"].clip(0) ** 2
    for title, reach in ("near", NEAR), ("around", AROUND):
        near = Neighbours.of(places, places, reach * pixel)
        evidence[f"{title}_amount"] = np.log(near.total(ones)) - evidence["shown"]
        means = near.means(np.array([evidence[name] for name in POOLED]), sure)
        evidence |= {f"{title}_{name}": mean for name, mean in zip(POOLED, means, strict=True)}
    spread = near.means(np.einsum("ni,nj->ijn", tangents, tangents).reshape(9, -1), sure)
    evidence["turning"] = 1 - (spread**2).sum(axis=0)
    total = sure.sum() + PRIOR_WEIGHT
    usual = {f"usually_{name}": (evidence[name] @ sure) / total for name in ("reshaped", "unsteady", "sunk")}
    usual |= {"busy": np.log1p(len(places) / len(views)), "views": np.log(len(views))}
    usual |= {"from_cad": skin.model.from_cad}
    evidence |= {name: ones * value for name, value in usual.items()}
    return Witnesses(places, numbers, EVERY * ones, evidence)


def _thickened(view: View) -> Array:
    """The edge map's cells, in which each edge also fills the empty ones beside it."""
    cells = view.edge_map.cells
    return np.where(cells, cells, cv2.dilate(cells, np.ones((3, 3), np.uint8)))


def _located(number: int, views: Sequence[View], owns: Sequence[Array], thick: Sequence[Array]) -> dict[str, Array]:
    """One view's foreign edge points that lie somewhere in space, and not on the table."""
    view = views[number]
    rays, points, surface = _rays(view, owns[number])
    votes = np.zeros((*rays.depths.shape, len(SLOPES)), np.float32)
    misses = np.zeros(rays.depths.shape, np.float32)
    for other, own, cells in zip(views, owns, thick, strict=True):
        if other is not view:
            vote(rays, other.pose, other.edge_map._replace(cells=cells), own, other.depths, votes, misses)
    scores = np.where(np.isnan(rays.depths), NOWHERE, votes.max(axis=2) + misses)
    each = np.arange(len(points))
    table = scores[:, 0].copy()
    scores[:, 0] = NOWHERE
    is_on = np.abs(rays.depths - surface[:, None]) < view.tolerance
    best = (scores + PREFERENCE * is_on).argmax(axis=1)
    # An edge on the part that no other view bears out is taken to lie on its surface.
    inside = np.isfinite(surface)
    best[inside & (scores[each, best] < LEAST_VOTES)] = DEPTHS // 2
    depths = rays.depths[each, best]
    slopes = SLOPES[votes[each, best].argmax(axis=1)]
    won = scores[each, best]

    def lead_over(rivals: Array) -> Array:
        return _squashed(won - scores.max(axis=1, where=rivals, initial=UNLIKELY))

    kept = np.isfinite(depths) & (inside | (won > np.maximum(table + PREFERENCE, LEAST_VOTES)))
    ahead = rays.rays / np.linalg.norm(rays.rays, axis=1, keepdims=True)
    located = {
        "places": rays.eye + depths[:, None] * rays.rays,
        "tangents": np.cos(slopes)[:, None] * rays.across + np.sin(slopes)[:, None] * ahead,
        "votes": _squashed(won),
        "share": won / (1 - misses[each, best]),
        "off_surface": lead_over(is_on),
        "is_off": 1.0 - is_on[each, best],
        "off_table": _squashed(won - table.clip(UNLIKELY)),
        "through": inside * _squashed(table.clip(0)),
        "unique": lead_over(np.abs(rays.depths - depths[:, None]) > NEAR * view.pixel),
        "outside": 1.0 - inside,
        "familiar": np.full(len(points), view.fit.setting.familiar),
        "strength": np.log(points["contrast"]),
        "rarity": np.log1p(points["rarity"]),
        "straight": np.log1p(points["straight"]),
        "stray": np.full(len(points), np.log1p(np.count_nonzero(inside & (won < LEAST_VOTES)))),
    }
    return {name: values[kept] for name, values in located.items()}


def _rays(view: View, own: Array) -> tuple[Rays, Array, Array]:
    """The foreign edge points near the silhouette, and the model's depth at each. The first depth is the table's."""
    points = view.edge_map.points[EVERY::EVERY][~own[EVERY::EVERY]]
    cells = view.cells_of(np.column_stack([points["x"], points["y"]]))
    nearest = cv2.erode(view.depths, np.ones((2 * REACH + 1,) * 2, np.uint8))[cells]
    surface = np.where(view.depths[cells] < FAR, view.depths[cells], np.inf)
    worth = points["contrast"] * np.where(np.isfinite(surface), INSIDE_FIRST, 1) * (nearest < FAR)
    chosen = np.argsort(-worth, kind="stable")[: min(np.count_nonzero(worth), MOST_POINTS)]
    points, surface, nearest = points[chosen], surface[chosen], nearest[chosen]
    in_camera = np.column_stack([points["x"], points["y"], np.ones(len(points))])
    normals = np.column_stack([points["nx"], points["ny"], -points["nx"] * points["x"] - points["ny"] * points["y"]])
    across = np.cross(normals, in_camera) @ view.pose[:3, :3]
    rays = in_camera @ view.pose[:3, :3]
    table = -view.heights(view.eye) / np.minimum(rays @ view.up, -1e-9)
    middles = np.where(np.isfinite(surface), surface, nearest + REACH * view.pixel / 2)
    depths = middles[:, None] + (np.arange(DEPTHS) - DEPTHS // 2) * view.pixel
    depths[depths > table[:, None] + view.pixel] = np.nan
    depths[:, 0] = table
    return Rays(view.eye, rays, across / np.linalg.norm(across, axis=1, keepdims=True), depths), points, surface


def _squashed(odds: Array) -> Array:
    return np.sign(odds) * np.log1p(np.abs(odds))
