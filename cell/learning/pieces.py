"""Edge components while they are being learned, and one EM round on them: match, weigh, fit and prune."""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array, Index
from cell.core.kernel import inner, kernel
from cell.cues.likelihood import END_ON, edge_density, project_edge, turn_variance
from cell.features.edge_map import walk
from cell.geometry.vectors import Vector, along, dot, perpendiculars, row, set_row, unit, unrotate, viewpoint
from cell.learning.views import TABLE, TAKEN, Views
from cell.mixture.components import PIECE

EDGE_NOISE = 0.35  # pixels: the standard deviation of an edge point, across its edge
UNSEEN = -1.0  # the ratio of a component that is outside a picture, or end on
TURN = 0.02  # radians by which a fitted tangent is off
FRESH_TURN, FRESH_VARIANCE = 0.05, 2  # what one from only two views adds: radians, and times the offset's variance
OFFSET_GATE, TURN_GATE = 2.5, 10  # for a candidate: standard deviations of its offset, and χ² of its direction
EVEN = 2  # the likelihood ratio at which a view counts as half a detection
PRIOR_HITS, PRIOR_VIEWS = 0.06, 0.3  # pseudo-counts: with no view nearby, the chance of detection is a fifth
MOST_DETECTION = 0.9  # so that one miss cannot refute a component
COARSE_BLUR = 1  # pixels of pose error from which short edgelets cannot be told apart
DEGENERATE = 1e-4  # the weakest direction's share of the information, under which the views fix no depth
LEAST_FITTED, LEAST_FOLDED = 0.05, 0.5  # responsibilities of a match: to enter an M-step, and to be kept for good
OWN_EVIDENCE = 0.35  # the share of a component's evidence that no better one may have claimed
FEWEST_SUPPORTING, SUPPORTING = 3, 0.5  # views, since any two agree; and the log likelihood ratio of such a view
MOST_CANDIDATES = 64  # on one correspondence line


class Pieces(NamedTuple):
    """One row a component, in the base frame."""

    means: Array
    tangents: Array
    folded: Array
    """(N, 3, 4) equation 18's sums [Σ w m mᵀ, Σ w m mᵀ eye] over the views that were not kept."""

    @classmethod
    def born(cls, means: Array, tangents: Array) -> "Pieces":
        """New ones, into which no view has been folded."""
        return cls(means, tangents, np.zeros((len(means), 3, 4)))

    def where(self, chosen: Array) -> "Pieces":
        """Only these rows."""
        return Pieces(*(column[chosen] for column in self))

    def joined(self, other: "Pieces") -> "Pieces":
        """These, then the others."""
        return Pieces(*(np.concatenate(columns) for columns in zip(self, other, strict=True)))


class Matches(NamedTuple):
    """The E-step: (N, V) arrays over components and key views."""

    points: Array
    """The likeliest image point, or 0."""
    ratios: Array
    """Its likelihood against the background's, or UNSEEN."""
    detection: Array
    """The chance of a match, going by the neighbouring views alone."""
    shares: Array
    """Responsibilities."""

    @classmethod
    def weighed(cls, points: Array, ratios: Array, nearness: Array) -> "Matches":
        """`nearness` (V, V) says how much one view tells about what is visible in another."""
        in_view, ratio = (ratios >= 0).astype(np.float32), np.maximum(ratios, 0)
        hits = (ratio / (EVEN + ratio)) @ nearness + PRIOR_HITS
        detection = np.minimum(hits / (in_view @ nearness + PRIOR_VIEWS), MOST_DETECTION) * in_view
        return cls(points, ratios, detection, detection * ratio / (1 - detection + detection * ratio))

    @property
    def gains(self) -> Array:
        """What each view says for each component, as a log likelihood ratio."""
        return np.log(1 - self.detection + self.detection * np.maximum(self.ratios, 0))

    def where(self, chosen: Index) -> "Matches":
        """Only these rows."""
        return Matches(*(np.ascontiguousarray(table[chosen]) for table in self))


@inner
def match_one(
    views: Views, view: int, mean: Vector, tangent: Vector, freshness: float, met: Array
) -> tuple[int, float]:
    """The image point that a component most likely gave in one view, and the likelihood ratio of that.

    `freshness` is 0 for a fitted component, and 1 for one that rests on two views.
    """
    point, nx, ny, foreshortening = project_edge(views.poses[view], mean, tangent)
    focal, cx, cy = row(views.pinholes, view)
    x, y = point[0] / point[2], point[1] / point[2]
    u, v = x * focal + cx, y * focal + cy
    if not (foreshortening > END_ON and 0 < u < views.cells.shape[2] and 0 < v < views.cells.shape[1]):
        return 0, UNSEEN
    blur = views.blur[view]
    variance = (EDGE_NOISE**2 + blur**2) * (1 + FRESH_VARIANCE * freshness)
    turning = turn_variance(foreshortening, TURN + FRESH_TURN * freshness)
    reach = 0.5 + OFFSET_GATE * math.sqrt(variance)
    best, best_ratio = 0, 0.0
    for i in range(walk(views.cells[view], u - reach * nx, v - reach * ny, u + reach * nx, v + reach * ny, met)):
        edge = views.points[view, met[i]]
        turn = edge.nx * ny - edge.ny * nx
        if turn * turn < TURN_GATE * turning:
            offset = ((edge.x - x) * edge.nx + (edge.y - y) * edge.ny) * focal
            ratio = edge.rarity * edge_density(offset, variance, turn, turning)
            if ratio > best_ratio:
                best, best_ratio = int(met[i]), ratio
    return best, best_ratio


@inner
def piece_length(blur: float) -> int:
    """Pixels of image edge that one component takes, if the poses are `blur` pixels off."""
    return PIECE if blur < COARSE_BLUR else 2 * PIECE


@kernel
def match_all(views: Views, means: Array, tangents: Array, first_view: int) -> tuple[Array, Array]:
    """`match_one` for each component in each view from the first given: the points, and their ratios."""
    shape = len(means), len(views.poses) - first_view
    points, ratios = np.empty(shape, np.uint16), np.empty(shape, np.float32)
    met = np.empty(MOST_CANDIDATES, np.uint16)
    for column in range(shape[1]):
        for i in range(len(means)):
            points[i, column], ratios[i, column] = match_one(
                views, first_view + column, row(means, i), row(tangents, i), 0.0, met
            )
    return points, ratios


@inner
def sight_plane(views: Views, view: int, point: int) -> Vector:
    """The normal m, in the base, of the plane through a camera and an image edge.

    m · (X - eye) / depth is how far X lands from that edge, in focal lengths.
    """
    edge = views.points[view, point]
    return unrotate(views.poses[view], (1.0 * edge.nx, 1.0 * edge.ny, -1.0 * (edge.nx * edge.x + edge.ny * edge.y)))


@inner
def magnification(views: Views, view: int, mean: Vector) -> float:
    """Pixels a metre."""
    return views.pinholes[view, 0] / (dot(row(views.poses[view], 2), mean) + views.poses[view, 2, 3])


@inner
def add_match(sums: Array, views: Views, view: int, point: int, mean: Vector, share: float) -> None:
    """Add one match to equation 18's sums."""
    plane = sight_plane(views, view, point)
    weight = share * magnification(views, view, mean) ** 2 / (EDGE_NOISE**2 + views.blur[view] ** 2)
    height = dot(plane, viewpoint(views.poses[view]))
    for i in range(3):
        for j in range(3):
            sums[i, j] += weight * plane[i] * plane[j]
        sums[i, 3] += weight * plane[i] * height


@inner
def solve_piece(sums: Array, mean: Vector, tangent: Vector) -> tuple[Vector, Vector, float]:
    """Equation 18 across the tangent; the tangent that lies in all sight planes; the mean's worst deviation."""
    a, b = perpendiculars(tangent)
    sums_a = dot(row(sums, 0), a), dot(row(sums, 1), a), dot(row(sums, 2), a)
    sums_b = dot(row(sums, 0), b), dot(row(sums, 1), b), dot(row(sums, 2), b)
    aa, ab, bb = dot(sums_a, a), dot(sums_a, b), dot(sums_b, b)
    weakest = (aa + bb) / 2 - math.sqrt((aa - bb) ** 2 / 4 + ab * ab)
    if weakest <= DEGENERATE * (aa + bb):
        return mean, tangent, math.inf
    goal = (sums[0, 3], sums[1, 3], sums[2, 3])
    determinant = aa * bb - ab * ab
    u, v = (dot(goal, a) - dot(sums_a, mean)) / determinant, (dot(goal, b) - dot(sums_b, mean)) / determinant
    mean = along(along(mean, a, bb * u - ab * v), b, aa * v - ab * u)
    u, v = -dot(sums_a, tangent) / determinant, -dot(sums_b, tangent) / determinant
    return mean, unit(along(along(tangent, a, bb * u - ab * v), b, aa * v - ab * u)), 1 / math.sqrt(weakest)


@kernel
def fit_all(views: Views, pieces: Pieces, points: Array, shares: Array) -> Array:
    """The M-step, in place. Returns how uncertain each mean is."""
    deviations, sums = np.empty(len(points)), np.empty((3, 4))
    for i in range(len(points)):
        for j in range(12):
            sums[j // 4, j % 4] = pieces.folded[i, j // 4, j % 4]
        mean = row(pieces.means, i)
        for view in range(points.shape[1]):
            if shares[i, view] > LEAST_FITTED:
                add_match(sums, views, view, points[i, view], mean, shares[i, view])
        mean, tangent, deviations[i] = solve_piece(sums, mean, row(pieces.tangents, i))
        set_row(pieces.means, i, mean)
        set_row(pieces.tangents, i, tangent)
    return deviations


@inner
def claim(views: Views, view: int, point: int, reach: int, mark: int) -> None:
    """Mark a point, and `reach` more each way along its chain."""
    for k in range(max(point - reach, 1), min(point + reach + 1, views.counts[view])):
        if views.points[view, k].chain == views.points[view, point].chain:
            views.claims[view, k] |= mark


@kernel
def assign_points(views: Views, order: Array, points: Array, gains: Array, on_table: Array, least: float) -> Array:
    """Let each image point support one component, best first. Returns the evidence that each is left with."""
    for view in range(len(views.poses)):
        claims = views.claims[view]
        for k in range(np.uintp(views.counts[view])):
            claims[k] &= TABLE
    left = np.zeros(len(points))
    for i in order:
        rivals = TAKEN if on_table[i] else TAKEN | TABLE
        whole, own, own_views = 0.0, 0.0, 0
        for view in range(points.shape[1]):
            whole += gains[i, view]
            if gains[i, view] <= 0 or not views.claims[view, points[i, view]] & rivals:
                own += gains[i, view]
                own_views += gains[i, view] > SUPPORTING
        if own >= max(least, OWN_EVIDENCE * whole) and own_views >= FEWEST_SUPPORTING:
            left[i] = own
            for view in range(points.shape[1]):
                if gains[i, view] > 0:
                    claim(views, view, int(points[i, view]), piece_length(views.blur[view]) // 2, TAKEN)
    return left


@kernel
def fold_view(views: Views, view: int, pieces: Pieces, points: Array, shares: Array) -> None:
    """Add a view's matches to the sums for good."""
    for i in range(len(points)):
        if shares[i, view] > LEAST_FOLDED:
            add_match(pieces.folded[i], views, view, points[i, view], row(pieces.means, i), shares[i, view])
