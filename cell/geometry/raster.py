"""The rasteriser, and what it tells about a mesh: which points it hides from which directions."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.geometry.vectors import dot, perpendiculars, row, set_row


@kernel
def rasterise(vertices: Array, faces: Array, nearness: Array, owners: Array | None = None) -> None:
    """Raise each pixel of a float32 map to the nearest triangle that covers its centre.

    `vertices` are (N, 3) column, row and nearness: 1 / depth under perspective, or minus the depth without it.
    `owners`, if given, is a map that gets the index of each pixel's triangle.
    """
    height, width = nearness.shape
    for face in range(len(faces)):
        a, b, c = row(vertices, faces[face, 0]), row(vertices, faces[face, 1]), row(vertices, faces[face, 2])
        top, bottom = _covered(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), height)
        left, right = _covered(min(a[0], b[0], c[0]), max(a[0], b[0], c[0]), width)
        if top >= bottom or left >= right:
            continue
        scale = 1 / ((b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1]))
        for y in range(top, bottom):
            for x in range(left, right):
                u = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) * scale
                v = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) * scale
                value, at = a[2] + u * (b[2] - a[2]) + v * (c[2] - a[2]), (np.uintp(y), np.uintp(x))
                is_nearer = (u >= 0) & (v >= 0) & (u + v <= 1) & (value > nearness[at])
                nearness[at] = value if is_nearer else nearness[at]
                if owners is not None:
                    owners[at] = face if is_nearer else owners[at]


@inner
def _covered(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of pixel centres between two coordinates."""
    return math.ceil(min(max(low, 0.0), size)), math.floor(min(max(high, -1.0), size - 1)) + 1


@kernel
def unhidden(vertices: Array, faces: Array, points: Array, directions: Array, pixel: float) -> Array:
    """(len(directions), len(points)): whether the ray from a point along a direction meets nothing of the mesh.

    The mesh lies about the origin, and is drawn with pixels of this size. Lift points that lie on it by a pixel.
    """
    radius = 0.0
    for i in range(len(vertices)):
        radius = max(radius, math.sqrt(dot(row(vertices, i), row(vertices, i))) / pixel)
    middle = int(radius) + 2
    nearness, drawn = np.empty((2 * middle + 1, 2 * middle + 1), np.float32), np.empty((len(vertices), 3))
    free = np.ones((len(directions), len(points)), np.bool_)
    for d in range(len(directions)):
        towards = row(directions, d)
        right, down = perpendiculars(towards)
        for i in range(len(vertices)):
            vertex = row(vertices, i)
            place = dot(vertex, right) / pixel + middle, dot(vertex, down) / pixel + middle, dot(vertex, towards)
            set_row(drawn, i, place)
        nearness.fill(-np.inf)
        rasterise(drawn, faces, nearness)
        for i in range(len(points)):
            point = row(points, i)
            x, y = int(dot(point, right) / pixel + middle + 0.5), int(dot(point, down) / pixel + middle + 0.5)
            if min(x, y) >= 0 and max(x, y) <= 2 * middle:
                free[d, i] = nearness[y, x] < dot(point, towards) + pixel
    return free
