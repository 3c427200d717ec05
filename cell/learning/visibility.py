"""From the views that showed a component, to its chance of showing from any direction."""

import math

import numpy as np
from scipy.spatial import ConvexHull

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.vectors import dot, minus, perpendiculars, row, unit
from cell.mixture.directions import DIRECTIONS

AROUND, ALONG = 0.3, 0.8  # radians: visibility changes quickly around an edge, and slowly along it
PRIOR_WEIGHT = 0.03  # in views
HIDDEN_PRIOR, EXPOSED_GAIN = 0.15, 0.65  # the chance of detection where no view looked; and more on the convex hull
GAIN = 1.1  # on the smoothed chance, since responsibilities stay under 1
FEW_SIDES, FLOOR_SLOPE, MOST_FLOOR = 0.2, 4, 0.7  # the least chance on the hull rises from this share of the views
ON_HULL, DEEP = 2, 10  # pixels within which a point is on the hull; times that, from which it is not exposed
HULL_POINTS = 2000  # more change the hull little
SAME_SIDE = 0.25  # radians within which a view counts for a direction


def exposure_of(means: Array, part: Array, resolution: float) -> Array:
    """(N, len(DIRECTIONS)): 1 where a ray leaves the convex hull of the `part` at once, and 0 if it has far to go."""
    faces = ConvexHull(part[:: len(part) // HULL_POINTS + 1], qhull_options="QJ").equations
    return _exposure(means, faces, np.ascontiguousarray(DIRECTIONS.T), ON_HULL * resolution)


def detection_table(
    means: Array, tangents: Array, eyes: Array, shares: Array, in_view: Array, exposure: Array
) -> Array:
    """A `Components.detection` from (N, V) responsibilities. Where no view says otherwise, the exposure decides."""
    shares = np.asarray(shares, np.float32)
    table = _smooth(means, tangents, eyes, shares, in_view, exposure, np.ascontiguousarray(DIRECTIONS.T))
    return np.round(255 * table).astype(np.uint8)


def scanned_directions(towards: Array) -> Array:
    """How many of these unit vectors lie near each of DIRECTIONS."""
    return np.exp((DIRECTIONS @ towards.T - 1) / SAME_SIDE**2).sum(axis=1)


@kernel
def _exposure(means: Array, faces: Array, directions: Array, tolerance: float) -> Array:
    exposure = np.zeros((len(means), directions.shape[1]), np.float32)
    for i in range(len(means)):
        for face in range(len(faces)):
            x, y, z = row(faces, face)
            depth = max(-dot((x, y, z), row(means, i)) - faces[face, 3] - tolerance, 0.0) + 0.05 * tolerance
            for d in range(directions.shape[1] if depth < DEEP * tolerance else 0):
                rate = x * directions[0, d] + y * directions[1, d] + z * directions[2, d]
                exposure[i, d] = max(exposure[i, d], min(0.5 * rate * tolerance / depth, 1.0))
    return exposure


@kernel
def _smooth(
    means: Array, tangents: Array, eyes: Array, shares: Array, in_view: Array, exposure: Array, directions: Array
) -> Array:
    count = directions.shape[1]
    table = np.empty((len(means), count))
    local = np.empty((3, count), np.float32)
    hits, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(len(means)):
        tangent = row(tangents, i)
        a, b = perpendiculars(tangent)
        for d in range(count):
            direction = directions[0, d], directions[1, d], directions[2, d]
            local[2, d] = dot(direction, tangent) / ALONG
            width = AROUND * math.sqrt(1.001 - dot(direction, tangent) ** 2)
            local[0, d], local[1, d] = dot(direction, a) / width, dot(direction, b) / width
            hits[d], weights[d] = PRIOR_WEIGHT * (HIDDEN_PRIOR + EXPOSED_GAIN * exposure[i, d]), PRIOR_WEIGHT
        for view in range(len(eyes)):
            if in_view[i, view]:
                towards = unit(minus(row(eyes, view), row(means, i)))
                width = AROUND * math.sqrt(1.001 - dot(towards, tangent) ** 2)
                x, y = np.float32(dot(towards, a) / width), np.float32(dot(towards, b) / width)
                z = np.float32(dot(towards, tangent) / ALONG)
                share, one = np.float32(shares[i, view]), np.float32(1)
                for d in range(count):
                    u, v, w = local[0, d] - x, local[1, d] - y, local[2, d] - z
                    near = one / (one + u * u + v * v + w * w)
                    hits[d] += near * near * near * share
                    weights[d] += near * near * near
        # An edge on the hull that showed from many sides vanished from the others only because of the light.
        # One that showed from few may be the outline of a round surface.
        seen = 0.0
        for view in range(len(eyes)):
            seen += shares[i, view] / len(eyes)
        floor = min(FLOOR_SLOPE * (seen - FEW_SIDES), MOST_FLOOR)
        for d in range(count):
            table[i, d] = max(min(GAIN * hits[d] / weights[d], 1.0), floor * exposure[i, d])
    return table
