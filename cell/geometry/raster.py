"""The rasteriser, and what it tells about a mesh: which points it hides from which directions."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.geometry.vectors import dot, perpendiculars, row, set_row, transform

NEAREST = 1e-4  # metres before the camera, to which a vertex behind it is moved


@kernel
def rasterise(vertices: Array, faces: Array, nearness: Array, owners: Array | None = None) -> None:
    """Raise each pixel of a float32 map to the nearest triangle that covers its centre.

    `vertices` are (N, 3) column, row and nearness: 1 / depth under perspective, or minus the depth without it.
    `owners`, if given, is a map that gets the index of each pixel's triangle.
    """
    height, width = nearness.shape
    # Most triangles of a fine mesh lie between the pixels' centres, which the first centre past each vertex tells.
    firsts = np.empty((len(vertices), 2), np.int32)
    for i in range(len(vertices)):
        firsts[i, 0], firsts[i, 1] = _first_centre(vertices[i, 0], width), _first_centre(vertices[i, 1], height)
    spanning, count = np.empty(len(faces) + 1, np.uint32), np.uintp(0)
    for face in range(len(faces)):
        left, top, right, bottom = _box(firsts, faces, face)
        spanning[count] = face
        count += np.uintp((left < right) & (top < bottom))
    for face in spanning[:count]:
        a, b, c = row(vertices, faces[face, 0]), row(vertices, faces[face, 1]), row(vertices, faces[face, 2])
        left, top, right, bottom = _box(firsts, faces, face)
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


@kernel
def in_perspective(vertices: Array, camera_from_part: Array) -> tuple[Array, tuple[float, float, float, float]]:
    """Each vertex as x / z, y / z and 1 / z; and the left, top, right and bottom of them all."""
    drawn, left, top, right, bottom = np.empty((len(vertices), 3)), math.inf, math.inf, -math.inf, -math.inf
    for i in range(len(vertices)):
        x, y, z = transform(camera_from_part, row(vertices, i))
        nearness = 1 / (z if z > NEAREST else NEAREST)
        x, y = x * nearness, y * nearness
        set_row(drawn, i, (x, y, nearness))
        left, top = x if x < left else left, y if y < top else top  # `min` would wait on NaN
        right, bottom = x if x > right else right, y if y > bottom else bottom
    return drawn, (left, top, right, bottom)


@inner
def _first_centre(coordinate: float, size: int) -> int:
    """The first pixel whose centre is not before a coordinate; 0 for NaN."""
    return math.ceil((coordinate if coordinate < size else size) if coordinate > 0 else 0.0)


@inner
def _box(firsts: Array, faces: Array, face: int) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the pixels that a triangle may cover, the last two exclusive."""
    a, b, c = np.uintp(faces[face, 0]), np.uintp(faces[face, 1]), np.uintp(faces[face, 2])
    columns, rows = (firsts[a, 0], firsts[b, 0], firsts[c, 0]), (firsts[a, 1], firsts[b, 1], firsts[c, 1])
    return min(columns), min(rows), max(columns), max(rows)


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
