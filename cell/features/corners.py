"""Sub-pixel corners: where two straight runs of edge points, each fitted as a line, end near one another."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.features.edge_map import EdgeMap

SHORTEST_ARM = 8  # points
GAP = 5.0  # pixels by which smoothing may keep an arm from its corner
RARE = 9  # the `rarity` under which a run lies in texture
BENT, FITTED = 4, 14  # points of an arm: the most that are skipped at its end, and that its line is fitted to
LEAST_SINE = 0.5  # between two arms: under 30° their crossing is ill defined
_ARM = np.dtype([("x", "f8"), ("y", "f8"), ("nx", "f8"), ("ny", "f8"), ("distance", "f8")])
"""One end of a straight run, and its line nx x + ny y = distance."""


def find_corners(edge_map: EdgeMap) -> Array:
    """(N, 2) rays (x, y, 1). Three arms that meet give up to three corners, nearly at one place."""
    return _meet(_arms(edge_map.points), GAP / edge_map.focal)


@kernel
def _arms(points: Array) -> Array:
    """Both ends of each clear run."""
    arms, count = np.empty(2 * len(points) // SHORTEST_ARM, _ARM), 0
    first = 1
    while first < len(points):
        length = max(int(points[first].straight), 1)
        if length >= SHORTEST_ARM and points[first + length // 2].rarity > RARE:
            # The points next to a corner are bent round it, so the line is fitted a little way back.
            skip = min(length // 4, BENT)
            half = min(length - 2 * skip, FITTED) // 2
            for end, start in ((first, first + skip), (first + length - 1, first + length - skip - 2 * half)):
                x = y = nx = ny = 0.0
                for k in range(start, start + half):
                    one, other = points[k], points[k + half]
                    x, y = x + (one.x + other.x) / (2 * half), y + (one.y + other.y) / (2 * half)
                    nx, ny = nx + one.y - other.y, ny + other.x - one.x
                size = math.hypot(nx, ny)
                arm = arms[count]
                arm.x, arm.y = points[end].x, points[end].y
                arm.nx, arm.ny, arm.distance = nx / size, ny / size, (nx * x + ny * y) / size
                count += 1
        first += length
    return arms[:count]


@kernel
def _meet(arms: Array, gap: float) -> Array:
    corners, count = np.empty((2 * len(arms), 2)), 0
    for i in range(len(arms)):
        for j in range(i):
            a, b = arms[i], arms[j]
            if abs(a.x - b.x) + abs(a.y - b.y) > 3 * gap:
                continue
            sine = a.nx * b.ny - a.ny * b.nx
            x = (a.distance * b.ny - b.distance * a.ny) / sine
            y = (b.distance * a.nx - a.distance * b.nx) / sine
            reach = max(math.hypot(x - a.x, y - a.y), math.hypot(x - b.x, y - b.y))
            if abs(sine) > LEAST_SINE and reach < gap and count < len(corners):
                corners[count, 0], corners[count, 1] = x, y
                count += 1
    return corners[:count]
