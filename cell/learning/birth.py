"""Proposals for new components, from the image edges that nothing explains yet.

An edge point fixes a ray. Each edge that the ray's image crosses in a second view fixes a depth and a tangent, and
the neighbouring views vote on those. The table gets the first try, so that its texture is not taken for the part.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.likelihood import log_likelihood_ratio, responsibility
from cell.features.edge_map import walk
from cell.geometry.vectors import Vector, along, cross, dot, minus, row, set_row, transform, unit, unrotate, viewpoint
from cell.learning.pieces import (
    COARSE_BLUR,
    MOST_CANDIDATES,
    add_match,
    claim,
    match_one,
    piece_length,
    sight_plane,
    solve_piece,
)
from cell.learning.views import FREE, TABLE, TAKEN, Views
from cell.mixture.components import PIECE

PARTNERS = 3  # views in which a ray is followed
LEAST_PARALLAX = 0.08  # sine of the angle between two sight planes, below which they fix no depth
RARE = 9.0  # the least `rarity`: edges in denser clutter start nothing, though they may support what others start
BOLD = 22.0  # a run's length times its contrast; noise makes less
LANDMARK = 12  # straight runs this long are kept even on the table: they steady the poses, and some are the part's foot
SHORTEST_RUN = 3  # unexplained points in a row that start a component
NEAREST = 0.2  # of the farthest depth along a ray: nothing is sought closer to a camera
DETECTION, FIT_DETECTION = 0.5, 0.4  # the chance that a neighbour shows a proposal: in voting, and in fitting it
HALF_FITTED = 0.3  # the `freshness` of a proposal that lies on the table, or has been fitted once
TABLE_REFUTED, TABLE_PROVEN = -2, 4.5  # log likelihood ratios at which the vote on a table's mark ends
SAME_CONTRAST = 2  # the factor within which such a mark keeps its contrast
PROVEN = 12  # the log likelihood ratio at which a ray is followed in no further view
HOPELESS, PATIENCE = -1.3, 0.8  # the same, at which a vote ends; and how much lower for a fitted proposal
MOST_CROSSINGS = 256  # edges on one epipolar line


class Space(NamedTuple):
    """Where components may be born: a box, whose floor may be a table."""

    low: Vector
    high: Vector
    table: Vector
    """Its plane z = a x + b y + c; NaN without a table."""

    def heights(self, points: Array) -> Array:
        """Of (N, 3) points above the table."""
        return points[:, 2] - points[:, :2] @ self.table[:2] - self.table[2]


@kernel
def propose(
    views: Views, view: int, neighbours: Array, space: Space, least: float, shortest: int
) -> tuple[Array, Array]:
    """Means and tangents of components that one view starts, and for which its neighbours give `least` evidence.

    Only points on straight runs of `shortest` or more start one.
    """
    room = views.counts[view] // 3 + 1
    means, tangents, born = np.empty((room, 3)), np.empty((room, 3)), 0
    met, crossed = np.empty(MOST_CANDIDATES, np.uint16), np.empty(MOST_CROSSINGS, np.uint16)
    sums, parallax = np.empty((3, 4)), np.empty(len(neighbours))
    eye = viewpoint(views.poses[view])
    free_run = 0
    for k in range(1, views.counts[view] - 1):
        edge = views.points[view, k]
        usable = (
            views.claims[view, k] == FREE and edge.chain == views.points[view, k + 1].chain and edge.rarity > RARE / 2
        )
        free_run = free_run + 1 if usable and edge.straight >= shortest and edge.straight * edge.contrast > BOLD else 0
        if free_run < SHORTEST_RUN:
            continue
        free_run = SHORTEST_RUN - piece_length(views.blur[view])
        ray = unrotate(views.poses[view], (1.0 * edge.x, 1.0 * edge.y, 1.0))
        plane = sight_plane(views, view, k)
        near, far = _span(space, eye, ray)
        if near >= far:
            continue
        for j in range(len(neighbours)):
            towards = unit(minus(viewpoint(views.poses[neighbours[j]]), along(eye, ray, far)))
            parallax[j] = abs(dot(unit(plane), towards))

        up = -space.table[0], -space.table[1], 1.0
        to_table = (space.table[2] - dot(up, eye)) / dot(up, ray)
        mean, tangent, score = along(eye, ray, to_table), unit(cross(plane, up)), 0.0
        if to_table > 0 and views.blur[view] < COARSE_BLUR:
            score = _table_evidence(views, neighbours, parallax, mean, tangent, edge.contrast, met)
        if score > least / 2:
            claim(views, view, k, PIECE // 2, TABLE)
            if edge.straight < LANDMARK or edge.rarity < RARE:
                continue
        elif edge.rarity < RARE:
            continue
        else:
            mean, tangent, score = _sweep(views, neighbours, parallax, eye, ray, plane, near, far, crossed, met)
            if score < least / 3:
                continue
        for freshness in (1.0, HALF_FITTED):
            sums.fill(0.0)
            add_match(sums, views, view, k, mean, 1.0)
            for other in neighbours:
                point, ratio = match_one(views, other, mean, tangent, freshness, met)
                if ratio > 0:
                    add_match(sums, views, other, point, mean, responsibility(FIT_DETECTION, ratio))
            mean, tangent, _ = solve_piece(sums, mean, tangent)
        if _vote(views, neighbours, -1, mean, tangent, 0.0, met) >= least and born < room:
            set_row(means, born, mean)
            set_row(tangents, born, tangent)
            born += 1
    return means[:born], tangents[:born]


@inner
def _span(space: Space, eye: Vector, ray: Vector) -> tuple[float, float]:
    """The depths between which a ray is inside the space."""
    near, far = 0.0, math.inf
    for axis in range(3):
        a, b = (space.low[axis] - eye[axis]) / ray[axis], (space.high[axis] - eye[axis]) / ray[axis]
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return max(near, NEAREST * far), far


@inner
def _table_evidence(
    views: Views, neighbours: Array, parallax: Array, mean: Vector, tangent: Vector, contrast: float, met: Array
) -> float:
    """Only views that would notice a height may vote, and a mark on the table keeps its contrast."""
    score = 0.0
    for j in range(len(neighbours)):
        if parallax[j] > LEAST_PARALLAX and TABLE_REFUTED < score < TABLE_PROVEN:
            point, ratio = match_one(views, neighbours[j], mean, tangent, HALF_FITTED, met)
            if ratio >= 0:
                alike = 1 / SAME_CONTRAST < views.points[neighbours[j], point].contrast / contrast < SAME_CONTRAST
                score += log_likelihood_ratio(DETECTION, ratio if alike else 0.0)
    return score


@inner
def _sweep(
    views: Views,
    neighbours: Array,
    parallax: Array,
    eye: Vector,
    ray: Vector,
    plane: Vector,
    near: float,
    far: float,
    crossed: Array,
    met: Array,
) -> tuple[Vector, Vector, float]:
    """The best supported mean and tangent along a ray, and its evidence."""
    best_mean, best_tangent, best, partners = eye, ray, 0.0, 0
    for j in range(len(neighbours)):
        other = neighbours[j]
        start = transform(views.poses[other], along(eye, ray, near))
        end = transform(views.poses[other], along(eye, ray, far))
        if parallax[j] < 2 * LEAST_PARALLAX or min(start[2], end[2]) < NEAREST * near:
            continue
        if partners == PARTNERS or best > PROVEN:
            break
        partners += 1
        focal, cx, cy = row(views.pinholes, other)
        x0, y0 = start[0] / start[2] * focal + cx, start[1] / start[2] * focal + cy
        x1, y1 = end[0] / end[2] * focal + cx, end[1] / end[2] * focal + cy
        baseline = minus(viewpoint(views.poses[other]), eye)
        for i in range(walk(views.cells[other], x0, y0, x1, y1, crossed)):
            k = crossed[i]
            if views.claims[other, k] != FREE or views.points[other, k].rarity < RARE / 2:
                continue
            second = sight_plane(views, other, k)
            depth = dot(second, baseline) / dot(second, ray)
            tangent = unit(cross(plane, second))
            if near < depth < far:
                score = _vote(views, neighbours, other, along(eye, ray, depth), tangent, 1.0, met)
                if score > best:
                    best_mean, best_tangent, best = along(eye, ray, depth), tangent, score
    return best_mean, best_tangent, best


@inner
def _vote(
    views: Views, neighbours: Array, partner: int, mean: Vector, tangent: Vector, freshness: float, met: Array
) -> float:
    """The neighbours' evidence, nearest first; it stops early once a proposal is hopeless."""
    score = 0.0
    for other in neighbours:
        if other != partner and score > HOPELESS - PATIENCE * (freshness == 0):
            point, ratio = match_one(views, other, mean, tangent, freshness, met)
            if ratio >= 0:
                is_taken = views.claims[other, point] & TAKEN
                score += log_likelihood_ratio(DETECTION, min(ratio, 1.0) if is_taken else ratio)
    return score
