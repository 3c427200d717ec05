"""Edge points without lens distortion, linked into chains, and indexed by where they lie."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edges import BRIGHTNESS, GX, GY, EdgePoints, X, Y
from cell.geometry.lens import Lens

POINT = np.dtype(
    [
        ("x", "f4"),  # the ray (x, y, 1)
        ("y", "f4"),
        ("nx", "f4"),  # unit normal, towards the brighter side
        ("ny", "f4"),
        ("contrast", "f4"),  # grey levels a pixel
        ("brightness", "f4"),
        ("rarity", "f4"),  # 1 / background density, that density being edges a pixel and radian
        ("chain", "u2"),
        ("straight", "u2"),  # how many points long the nearly straight run is that this one belongs to
    ]
)
MAX_POINTS = (1 << 16) - 1
SHORTEST_CHAIN = 5  # points, if they are clear; faint ones count for less
WIDEST_RAY = 2.0  # 63° off the axis; a pinhole stretches anything wider out of use
WORTHLESS = 1.2  # times the noise: a point this faint adds nothing to its chain, and is clear from 1 more
LINKED = 0.8  # the cosine between neighbours' normals under which a chain ends: 37°
STRAIGHT = 0.85  # the cosine between normals within which points are on one straight run: 32°
STEADYING = 3  # points each way over which a normal is averaged
SPILL = 0.6  # pixels along its edge, each way, at which a point fills a cell too
LEVELS_AN_OCTAVE = 1.5  # bins of contrast, in measuring the clutter density
FULL_CONTRAST = 8  # grey levels a pixel from which an edge is no clearer
SHORTEST_BOLD, LONG_BOLD = 12, 40  # points of a run: the fewest in `boldest`, and from which it ranks no higher
MOST_COUNTED = 80  # points of one run, so that a table's long edge does not use up the count
BOLD_GAIN, LEAST_BOLD_RARITY = 2.5, 8  # the factor on `rarity` once the clutter is gone, and its floor before that
_GRID = 8  # pixels between the rays that are computed; the rest are interpolated
_TILE, _DIRECTIONS, _CONTRASTS = 16, 16, 8  # the clutter's histogram: pixels across a tile, and its bins


class EdgeMap(NamedTuple):
    """`cells[y, x]` is the index of the point whose ray lands there in a pinhole picture, and 0 where none does."""

    points: Array
    """Of type POINT, chain after chain. The first is a blank."""
    cells: Array
    focal: float
    cx: float
    cy: float

    def boldest(self, count: int) -> "EdgeMap":
        """The map of about `count` points on the longest and clearest runs: what can be matched from afar."""
        points = self.points
        starts = np.flatnonzero(np.diff(points["straight"], prepend=0) | np.diff(points["chain"], prepend=1))
        lengths = np.diff(starts, append=len(points))
        strengths = np.sqrt(np.minimum(points["contrast"], FULL_CONTRAST))
        clarity = np.add.reduceat(strengths * points["rarity"], starts) / lengths
        order = np.argsort(-clarity * np.minimum(lengths, LONG_BOLD) * (lengths >= SHORTEST_BOLD), kind="stable")
        kept = np.zeros(len(starts), bool)
        kept[order] = (np.cumsum(np.minimum(lengths[order], MOST_COUNTED)) < count) & (lengths[order] >= SHORTEST_BOLD)
        kept[0] = True
        sparse = self._replace(points=points[np.repeat(kept, lengths)], cells=np.zeros_like(self.cells))
        sparse.points["rarity"] = BOLD_GAIN * sparse.points["rarity"].clip(LEAST_BOLD_RARITY)
        _paint(sparse)
        return sparse


def map_edges(edges: EdgePoints, lens: Lens) -> EdgeMap:
    """Link, undistort and index an image's edge points."""
    grid, (left, top), (right, bottom) = ray_grid(lens)
    found = edges.table
    if len(found) > MAX_POINTS - 1:
        strengths = np.hypot(found[:, GX], found[:, GY])
        found = found[np.sort(np.argpartition(-strengths, MAX_POINTS - 1)[: MAX_POINTS - 1])]
    order, chains = _link(found, float(edges.noise), lens.width, lens.height)
    points = np.zeros(len(order) + 1, POINT)
    _undistort(found, order, chains, grid, points)
    _follow_chains(points)
    size = math.ceil((bottom - top) * lens.focal) + 3, math.ceil((right - left) * lens.focal) + 3
    edge_map = EdgeMap(points, np.zeros(size, np.uint16), lens.focal, 1 - left * lens.focal, 1 - top * lens.focal)
    _paint(edge_map)
    _rate(edge_map)
    return edge_map


@lru_cache(maxsize=8)
def ray_grid(lens: Lens) -> tuple[Array, list[float], list[float]]:
    """The rays of every eighth pixel, and their least and greatest x and y. Blank points lie at 0, so that counts."""
    x, y = np.meshgrid(np.arange(0, lens.width + _GRID, _GRID), np.arange(0, lens.height + _GRID, _GRID))
    grid = lens.rays(np.dstack([x, y]))[..., :2].copy()
    grid[~(np.abs(grid).max(axis=2) < WIDEST_RAY)] = np.nan
    return grid, np.nanmin(grid, (0, 1), initial=0).tolist(), np.nanmax(grid, (0, 1), initial=0).tolist()


@kernel
def _link(found: Array, noise: float, width: int, height: int) -> tuple[Array, Array]:
    """Indices of the points that form chains, in order along them, and the number of each one's chain."""
    stride = width + 2
    free = np.zeros(stride * (height + 2), np.uint16)
    cell_of = np.zeros(len(found), np.int32)
    nx, ny = np.empty(len(found), np.float32), np.empty(len(found), np.float32)
    worth = np.empty(len(found), np.float32)
    for i in range(len(found)):
        strength = math.sqrt(found[i, GX] ** 2 + found[i, GY] ** 2)
        if -0.5 <= found[i, X] < width - 0.5 and -0.5 <= found[i, Y] < height - 0.5 and strength > 0:
            cell_of[i] = int(found[i, Y] + 1.5) * stride + int(found[i, X] + 1.5)
            free[cell_of[i]] = i + 1
            nx[i], ny[i] = found[i, GX] / strength, found[i, GY] / strength
            worth[i] = min(strength / (noise + 1e-12) - WORTHLESS, 1.0)
    order, chains = np.empty(len(found), np.int32), np.empty(len(found), np.int32)
    count, chain = 0, 1
    for start in range(len(found)):
        if free[cell_of[start]] != start + 1:
            continue
        first = count
        order[count], free[cell_of[start]] = start, 0
        count, total = count + 1, worth[start]
        for sense in (-1.0, 1.0):
            for i in range((count - first) // 2):  # the start goes last, so that the second walk continues from it
                order[first + i], order[count - 1 - i] = order[count - 1 - i], order[first + i]
            at, tx, ty = start, -sense * ny[start], sense * nx[start]
            while True:
                step_x, step_y = 1 if tx > 0 else -1, stride if ty > 0 else -stride
                ahead, aside = (step_x, step_y) if abs(tx) > abs(ty) else (step_y, step_x)
                cell = cell_of[at] + ahead
                cell = cell if free[cell] else cell + aside if free[cell + aside] else cell - aside
                at = int(free[cell]) - 1
                agreement = ty * nx[at] - tx * ny[at] if at >= 0 else 0.0
                if abs(agreement) < LINKED:
                    break
                tx, ty = (-1.0 * ny[at], 1.0 * nx[at]) if agreement > 0 else (1.0 * ny[at], -1.0 * nx[at])
                order[count], free[cell] = at, 0
                count, total = count + 1, total + worth[at]
        if total < SHORTEST_CHAIN:
            count = first
        else:
            for i in range(first, count):
                chains[i] = chain
            chain += 1
    return order[:count], chains[:count]


@kernel
def _undistort(found: Array, order: Array, chains: Array, grid: Array, points: Array) -> None:
    for k in range(len(order)):
        i, point = order[k], points[k + 1]
        column, line = int(max(found[i, X], 0) / _GRID), int(max(found[i, Y], 0) / _GRID)
        a, b = found[i, X] / _GRID - column, found[i, Y] / _GRID - line
        x, xu, xv = _bilinear(grid, line, column, 0, a, b)
        y, yu, yv = _bilinear(grid, line, column, 1, a, b)
        if math.isnan(x + y):
            continue
        gx, gy = yv * found[i, GX] - yu * found[i, GY], xu * found[i, GY] - xv * found[i, GX]
        length = math.sqrt(gx * gx + gy * gy)
        point.x, point.y, point.nx, point.ny = x, y, gx / length, gy / length
        point.contrast = math.sqrt(found[i, GX] ** 2 + found[i, GY] ** 2)
        point.brightness, point.chain = found[i, BRIGHTNESS], chains[k]


@inner
def _bilinear(grid: Array, line: int, column: int, axis: int, a: float, b: float) -> tuple[float, float, float]:
    """The value at (a, b) within a square of the grid, and its slopes along a and b."""
    corner = grid[line, column, axis]
    across, down = grid[line, column + 1, axis] - corner, grid[line + 1, column, axis] - corner
    twist = grid[line + 1, column + 1, axis] - corner - across - down
    return corner + a * across + b * down + a * b * twist, across + b * twist, down + a * twist


@kernel
def _follow_chains(points: Array) -> None:
    """Steady each normal by its neighbours along the chain, and measure the straight runs."""
    nx, ny = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    for k in range(len(points)):
        point, x, y = points[k], 0.0, 0.0
        for j in range(max(k - STEADYING, 0), min(k + STEADYING + 1, len(points))):
            agreement = points[j].nx * point.nx + points[j].ny * point.ny
            weight = agreement * points[j].contrast * ((points[j].chain == point.chain) & (abs(agreement) > STRAIGHT))
            x, y = x + weight * points[j].nx, y + weight * points[j].ny
        length = math.sqrt(x * x + y * y) + 1e-12
        nx[k], ny[k] = x / length, y / length
    first = 0
    for k in range(len(points) + 1):
        if k < len(points):
            points[k].nx, points[k].ny = nx[k], ny[k]
            if points[k].chain == points[first].chain and abs(nx[k] * nx[first] + ny[k] * ny[first]) > STRAIGHT:
                continue
        for j in range(first, k):
            points[j].straight = k - first
        first = k


@kernel
def _paint(edge_map: EdgeMap) -> None:
    points, cells, focal, cx, cy = edge_map
    # A point also fills the cells beside it, so that no walk across a chain slips between two points.
    for reach in (-SPILL, SPILL, 0.0):
        for k in range(1, len(points)):
            if points[k].chain:
                x, y = points[k].x * focal + cx - reach * points[k].ny, points[k].y * focal + cy + reach * points[k].nx
                cells[int(y + 0.5), int(x + 0.5)] = k


@kernel
def _rate(edge_map: EdgeMap) -> None:
    """The background at a point: how dense the nearby edges are that run its way and are at least about as strong."""
    points, cells, focal, cx, cy = edge_map
    rows, columns = cells.shape[0] // _TILE + 3, cells.shape[1] // _TILE + 3
    counts = np.zeros(rows * columns * _DIRECTIONS * _CONTRASTS, np.uint16)
    slots = np.empty(len(points), np.int32)
    tile = _DIRECTIONS * _CONTRASTS
    for k in range(len(points)):
        point = points[k]
        place = int((point.y * focal + cy) / _TILE + 1) * columns + int((point.x * focal + cx) / _TILE + 1)
        turn = half_turns(point.nx, point.ny) * _DIRECTIONS
        level = min(max(LEVELS_AN_OCTAVE * math.log2(point.contrast + 1e-6), 0), _CONTRASTS - 1)
        slots[k] = place * tile + int(turn + 0.5) % _DIRECTIONS * _CONTRASTS + int(level + 0.5)
        for direction in (int(turn) % _DIRECTIONS, int(turn + 1) % _DIRECTIONS):
            for weaker in range(_CONTRASTS):
                counts[place * tile + direction * _CONTRASTS + weaker] += weaker <= level + 1
    window = (3 * _TILE) ** 2 * 2 * math.pi / _DIRECTIONS
    for k in range(len(points)):
        near = 0
        for down in (-columns, 0, columns):
            middle = slots[k] + down * tile
            near += counts[middle - tile] + counts[middle] + counts[middle + tile]
        points[k].rarity = rarity(window / (3 * _TILE), max(near / (3 * _TILE), 1.0))  # one edge alone fills 3 tiles


@inner
def rarity(room: float, crowd: float) -> float:
    """1 / the clutter density, where `crowd` edges that are about as strong share `room` pixel-radians.

    The power allows for picking the strongest of many.
    """
    return room / (crowd * math.sqrt(crowd))


@inner
def walk(cells: Array, x0: float, y0: float, x1: float, y1: float, met: Array) -> int:
    """Fill `met` with the points on a line between two cells, in order, and count them."""
    steps = int(max(abs(x1 - x0), abs(y1 - y0))) + 1
    dx, dy = (x1 - x0) / steps, (y1 - y0) / steps
    count, last = 0, 0
    for step in range(steps + 1):
        x, y = x0 + step * dx + 0.5, y0 + step * dy + 0.5
        if 0 <= x < cells.shape[1] and 0 <= y < cells.shape[0] and count < len(met):
            k = met[count] = cells[np.uintp(y), np.uintp(x)]
            count += (k != 0) & (abs(np.int64(k) - last) > 1)  # a chain's next point is the same crossing
            last = int(np.int64(k))
    return count


@inner
def half_turns(nx: float, ny: float) -> float:
    """The angle of an unsigned unit normal, from 0 to 1 for half a turn, to within 0.1°."""
    low, high = min(abs(nx), abs(ny)), max(abs(nx), abs(ny))
    ratio = low / (high + 1e-30)
    angle = ratio * (0.25 + (1 - ratio) * (0.0779 + 0.0211 * ratio))
    angle = angle if abs(nx) >= abs(ny) else 0.5 - angle
    return angle if nx * ny >= 0 else 1 - angle
