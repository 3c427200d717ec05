"""The fixed viewing directions at which detection probabilities are tabulated. A model file depends on them."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.vectors import dot, minus, row, vector, viewpoint


def spread_over_sphere(count: int) -> Array:
    """Evenly spread unit vectors: a Fibonacci spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


def farthest_out(points: Array, directions: int) -> Array:
    """Those of (N, 3) points that reach farthest in one of so many evenly spread directions."""
    return points[np.unique(np.argmax(spread_over_sphere(directions) @ points.T, axis=1))]


DIRECTIONS = spread_over_sphere(256)
"""From the part towards the camera, in the part's frame; 13° apart."""
OPPOSITES = np.argmin(DIRECTIONS @ DIRECTIONS.T, axis=1)
SIDES = ("+x", "+x+y", "+y", "-x+y", "-x", "-x-y", "-y", "+x-y")
"""What messages call the directions around the base's z axis."""


@kernel
def seen_from(centre: Array, camera_from_part: Array) -> int:
    """The direction that is nearest to the camera's, from a part's centre."""
    towards, best, nearest = minus(viewpoint(camera_from_part), vector(centre)), -math.inf, 0
    for i in range(len(DIRECTIONS)):
        if dot(row(DIRECTIONS, i), towards) > best:
            best, nearest = dot(row(DIRECTIONS, i), towards), i
    return nearest


def turned_directions(rotation: Array) -> Array:
    """For a table that is turned by `rotation`, the old row that each new row takes."""
    return np.argmax(DIRECTIONS @ rotation @ DIRECTIONS.T, axis=1)
