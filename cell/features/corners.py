"""Sub-pixel corners: where two straight runs of edge points, each fitted as a line, end near one another."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.features.edge_map import EdgeMap

SHORTEST_ARM = 8  # points
GAP = 5.0  # pixels by which smoothing may keep an arm from its corner


def find_corners(edge_map: EdgeMap) -> Array:
    """(N, 2) rays (x, y, 1). Three arms that meet give up to three corners, nearly at one place."""
    return _meet(_arms(edge_map.points), GAP / edge_map.focal)


@kernel
def _arms(points: Array) -> Array:
    """Both ends of each clear run, as rows of x, y, the line's unit normal and its distance."""
    arms, count, first = np.empty((2 * len(points) // SHORTEST_ARM, 5)), 0, 1
    while first < len(points):
        length = max(int(points[first].straight), 1)
        if length >= SHORTEST_ARM and points[first + length // 2].rarity > 9:
            # The points next to a corner are bent round it, so the line is fitted a little way back.
            skip = min(length // 4, 4)
            half = min(length - 2 * skip, 14) // 2
            for end, start in ((first, first + skip), (first + length - 1, first + length - skip - 2 * half)):
                x = y = nx = ny = 0.0
                for k in range(start, start + half):
                    one, other = points[k], points[k + half]
                    x, y = x + (one.x + other.x) / (2 * half), y + (one.y + other.y) / (2 * half)
                    nx, ny = nx + one.y - other.y, ny + other.x - one.x
                size = math.hypot(nx, ny)
                arms[count, 0], arms[count, 1] = points[end].x, points[end].y
                arms[count, 2], arms[count, 3], arms[count, 4] = nx / size, ny / size, (nx * x + ny * y) / size
                count += 1
        first += length
    return arms[:count]


@kernel
def _meet(arms: Array, gap: float) -> Array:
    corners, count = np.empty((2 * len(arms), 2)), 0
    for i in range(len(arms)):
        for j in range(i):
            if abs(arms[i, 0] - arms[j, 0]) + abs(arms[i, 1] - arms[j, 1]) > 3 * gap:
                continue
            sine = arms[i, 2] * arms[j, 3] - arms[i, 3] * arms[j, 2]
            x = (arms[i, 4] * arms[j, 3] - arms[j, 4] * arms[i, 3]) / sine
            y = (arms[j, 4] * arms[i, 2] - arms[i, 4] * arms[j, 2]) / sine
            reach = max(math.hypot(x - arms[i, 0], y - arms[i, 1]), math.hypot(x - arms[j, 0], y - arms[j, 1]))
            if abs(sine) > 0.5 and reach < gap and count < len(corners):
                corners[count, 0], corners[count, 1] = x, y
                count += 1
    return corners[:count]
