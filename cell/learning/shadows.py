"""Telling the part's own edges from the shadows that it casts on itself.

Shadows stand still, so they triangulate as well as edges do. But the shadows on the table give the lamps away, and an
edge that lies just where a lamp would throw another edge, and looks the same from every side, is a shadow.
"""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.likelihood import project_edge
from cell.geometry.vectors import Vector, along, cross, dot, minus, row, unit
from cell.learning.pieces import Matches, Pieces
from cell.learning.views import Views, relative_slope

MOST_LAMPS = 3  # more would explain any edge
STEADY = 0.5  # the relative scatter of a contrast over the views, under which it is the same from all sides
FEWEST_MARKS = 8  # on the table, to seek a lamp by
LEAST_BREADTH, FURTHER_BREADTH = 4.0, 0.25  # a lamp's marks in their rarest direction; of that, for a further lamp
PEAKS, PEAK_RADIUS = 4, 3  # of the vote: those that are refined, and the bins that each suppresses
PARALLEL_DISCOUNT = 0.8  # the share of their votes that parallel marks lose
ONE_SHEET = 0.98  # the squared cosine within which an edge and its shadow lie in one plane with the lamp
LAMP_ERROR = 0.01  # radians
# In edgelet lengths:
TOLERANCES = (0.5, 0.3, 0.2)  # between a mark and its caster's shadow, in each round of refining a lamp
THROWN, PENUMBRA = 0.25, 0.7  # the same, for an edge to be dropped, and for a mark to be used up
LEAST_HEIGHT, LEAST_GAP = 1.5, 0.3  # of a caster: above the table, to vote; and from its shadow
_BINS, _LOWEST = 128, 0.64  # votes for lamps: a stereographic map of the sky, down to 25° above the table


def steady_contrast(views: Views, pieces: Pieces, matches: Matches) -> Array:
    """For each component, its contrast over its brightness if that is the same from all sides, else 0.

    Paint, shadows and hollow creases keep theirs. An outer edge is seen now against a face, now against the room.
    """
    contrasts = _signed_contrasts(views, pieces.means, pieces.tangents, matches.points)
    shares = matches.shares**2
    mean = (shares * contrasts).sum(axis=1) / shares.sum(axis=1)
    scatter = np.sqrt((shares * (contrasts - mean[:, None]) ** 2).sum(axis=1) / shares.sum(axis=1))
    return np.where(scatter < STEADY * np.abs(mean), np.abs(mean), 0.0)


def find_lamps(part: Pieces, marks: Pieces, step: float) -> list[Array]:
    """Unit vectors towards the lamps that would throw the part's edges onto these marks on the table."""
    lamps: list[Array] = []
    least = LEAST_BREADTH
    while len(lamps) < MOST_LAMPS and len(marks.means) >= FEWEST_MARKS:
        tries = [_refine(lamp, part, marks, step) for lamp in _best_votes(_vote(part, marks, step))]
        lamp, thrown = max(tries, key=lambda found: _breadth(marks.tangents[found[1]]))
        if _breadth(marks.tangents[thrown]) < least:
            break
        lamps.append(lamp)
        least = max(least, FURTHER_BREADTH * _breadth(marks.tangents[thrown]))
        marks = marks.where(_casters(marks, part, lamp, step, PENUMBRA * step) < 0)
    return lamps


def is_thrown(pieces: Pieces, part: Pieces, lamps: list[Array], step: float) -> Array:
    """Which pieces lie where one of the lamps throws an edge of the part."""
    thrown = np.zeros(len(pieces.means), bool)
    for lamp in lamps:
        thrown |= _casters(pieces, part, lamp, step, THROWN * step) >= 0
    return thrown


def _breadth(tangents: Array) -> float:
    """How firmly marks fix a lamp: parallel ones alone do not."""
    return float(np.linalg.eigvalsh(tangents[:, :2].T @ tangents[:, :2])[0])


def _best_votes(votes: Array) -> list[Array]:
    lamps = []
    for _ in range(PEAKS):
        down, across = np.unravel_index(votes.argmax(), votes.shape)
        votes[tuple(slice(max(at - PEAK_RADIUS, 0), at + PEAK_RADIUS + 1) for at in (down, across))] = 0
        x, y = (2 * np.array([across, down]) / _BINS - 1) * _LOWEST
        lamps.append(np.array([2 * x, 2 * y, 1 - x * x - y * y]) / (1 + x * x + y * y))
    return lamps


def _refine(lamp: Array, part: Pieces, marks: Pieces, step: float) -> tuple[Array, Array]:
    """The lamp that best lies in the planes through marks and their casters, and which marks those are."""
    for tolerance in TOLERANCES:
        casters = _casters(marks, part, lamp, step, tolerance * step)
        thrown = casters >= 0
        planes = np.cross(part.means[casters[thrown]] - marks.means[thrown], marks.tangents[thrown])
        lamp = np.linalg.solve(planes.T @ planes + step**2 * np.eye(3), lamp)
        lamp /= np.linalg.norm(lamp)
    return lamp, thrown


@kernel
def _signed_contrasts(views: Views, means: Array, tangents: Array, points: Array) -> Array:
    contrasts = np.empty(points.shape)
    for view in range(points.shape[1]):
        for i in range(len(means)):
            _, nx, ny, _ = project_edge(views.poses[view], row(means, i), row(tangents, i))
            edge = views.points[view, points[i, view]]
            contrasts[i, view] = (edge.nx * nx + edge.ny * ny) * relative_slope(edge)
    return contrasts


@inner
def _in_one_sheet(lamp: Vector, first: Vector, second: Vector) -> bool:
    """Whether the light that passes an edge with the first tangent could draw a line with the second."""
    a, b = cross(first, lamp), cross(second, lamp)
    return dot(a, b) ** 2 > ONE_SHEET * dot(a, a) * dot(b, b)


@kernel
def _vote(part: Pieces, marks: Pieces, step: float) -> Array:
    """For each lamp, how many marks it explains in the direction in which it explains fewest."""
    shape = _BINS + 2, _BINS + 2
    counts, voter = np.zeros(shape), np.full(shape, -1)
    cosines, sines = np.zeros(shape), np.zeros(shape)  # sums, of twice each mark's angle
    for i in range(len(marks.means)):
        tangent = row(marks.tangents, i)
        for j in range(len(part.means)):
            gap = minus(row(part.means, j), row(marks.means, i))
            lamp = unit(gap)
            x, y = lamp[0] / (1 + lamp[2]) / _LOWEST, lamp[1] / (1 + lamp[2]) / _LOWEST
            is_high = gap[2] > LEAST_HEIGHT * step and x * x + y * y < 1
            if is_high and _in_one_sheet(lamp, row(part.tangents, j), tangent):
                for cell in range(4):
                    down, across = int((y + 1) * _BINS / 2) + cell // 2, int((x + 1) * _BINS / 2) + cell % 2
                    if voter[down, across] != i:
                        voter[down, across] = i
                        counts[down, across] += 1
                        cosines[down, across] += tangent[0] ** 2 - tangent[1] ** 2
                        sines[down, across] += 2 * tangent[0] * tangent[1]
    votes = np.empty(shape)
    for cell in range(votes.size):
        down, across = divmod(cell, _BINS + 2)
        votes[down, across] = counts[down, across] - PARALLEL_DISCOUNT * math.hypot(
            cosines[down, across], sines[down, across]
        )
    return votes


@kernel
def _casters(pieces: Pieces, part: Pieces, towards: Array, step: float, tolerance: float) -> Array:
    """For each piece, a component of the part that lies between it and the lamp; -1 if none does."""
    casters = np.full(len(pieces.means), -1)
    lamp = (towards[0], towards[1], towards[2])
    for i in range(len(pieces.means)):
        tangent, best = row(pieces.tangents, i), math.inf
        sheet = unit(cross(tangent, lamp))
        for j in range(len(part.means)):
            gap = minus(row(part.means, j), row(pieces.means, i))
            height = dot(gap, lamp)
            residual = abs(dot(gap, sheet))
            aside = along(gap, lamp, -height)
            between = height > LEAST_GAP * step and dot(aside, aside) < step * step
            near = between and residual < min(tolerance + LAMP_ERROR * height, best)
            apart = dot(gap, gap) - dot(gap, tangent) ** 2 > (LEAST_GAP * step) ** 2  # an edge does not shade itself
            if near and apart and _in_one_sheet(lamp, row(part.tangents, j), tangent):
                casters[i], best = j, residual
    return casters
