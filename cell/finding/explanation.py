"""The image's side of the evidence: which of its edges a pose explains, and which it should and does not."""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.appearance import membership
from cell.cues.contours import choose
from cell.cues.lines import UNSEEN, aim
from cell.cues.shading import Rendering
from cell.features.edge_map import EdgeMap, walk
from cell.finding.evidence import WHOLE, saturated, sureness
from cell.geometry.raster import in_perspective, rasterise
from cell.geometry.vectors import row
from cell.mixture.surface import Contours

ALL_LINES = 4000
CELL = 2  # pixels of the edge map in one of a silhouette
RIM = 2  # such cells inside the silhouette, from which an edge is within it
SHORTEST_OWN, SHORTEST_FOREIGN = 6, 10  # points
CLEAR = 14.0  # the rarity of an edge that stands alone


class Explanation(NamedTuple):
    """Amounts of the image's straight runs, as log(1 + amount)."""

    explained: float
    running_on: float
    """What the explained edges go on for, outside the silhouette: a part's own edges end with it."""
    foreign: float
    """The share of the clear edges in the silhouette that the model does not have."""
    foreign_patch: float
    """The largest amount of those in one chain."""


class Silhouette(NamedTuple):
    """A part's inverse depth over a window of the edge map."""

    nearness: Array
    """1 / depth, and 0 off the part."""
    left: int
    top: int
    """Of its first cell, in the edge map."""


@kernel
def silhouette_of(vertices: Array, faces: Array, camera_from_part: Array, edge_map: EdgeMap) -> Silhouette:
    """A surface as the edge map's pinhole would see it."""
    height, width = edge_map.cells.shape
    drawn, (left, top, right, bottom) = in_perspective(vertices, camera_from_part)
    _, _, focal, cx, cy = edge_map
    first, upper = int(max(left * focal + cx, 0)), int(max(top * focal + cy, 0))
    last, lower = int(min(right * focal + cx, width)), int(min(bottom * focal + cy, height))
    for i in range(len(vertices)):
        drawn[i, 0], drawn[i, 1] = (drawn[i, 0] * focal + cx - first) / CELL, (drawn[i, 1] * focal + cy - upper) / CELL
    shape = max((lower - upper) // CELL + 1, 0), max((last - first) // CELL + 1, 0)
    nearness_map = np.zeros(shape, np.float32)
    rasterise(drawn, faces, nearness_map)
    return Silhouette(nearness_map, first, upper)


@inner
def covers(silhouette: Silhouette, u: float, v: float, rim: int) -> bool:
    """Whether a place in the edge map lies `rim` cells or more inside."""
    nearness, x, y = (
        silhouette.nearness,
        int((u - silhouette.left) / CELL + 0.5),
        int((v - silhouette.top) / CELL + 0.5),
    )
    if not (rim <= x < nearness.shape[1] - rim and rim <= y < nearness.shape[0] - rim):
        return False
    return min(nearness[y, x - rim], nearness[y, x + rim], nearness[y - rim, x], nearness[y + rim, x]) > 0


@kernel
def own_edges(contours: Contours, camera_from_part: Array, edge_map: EdgeMap, step: float, tolerance: float) -> Array:
    """Which of the map's points lie within `tolerance` pixels of a contour, whose components are `step` long."""
    points, cells, focal, cx, cy = edge_map
    own, met, reach = np.zeros(len(points), np.bool_), np.empty(16, np.uint16), tolerance + 0.6
    for line in choose(contours, camera_from_part, ALL_LINES):
        foreshortening = aim(line, camera_from_part)
        u, v, nx, ny = line.x * focal + cx, line.y * focal + cy, line.nx, line.ny
        half = int(min(0.65 * step * foreshortening * focal / camera_from_part[2, 3], 30.0) + 1)
        for i in range(walk(cells, u - reach * nx, v - reach * ny, u + reach * nx, v + reach * ny, met)):
            k = int(met[i])
            edge = points[k]
            offset = ((edge.x - line.x) * nx + (edge.y - line.y) * ny) * focal
            if abs(edge.nx * ny - edge.ny * nx) < 0.25 and abs(offset) < tolerance:
                for near in range(max(k - half, 1), min(k + half + 1, len(points))):
                    own[near] |= points[near].chain == edge.chain
    return own


@kernel
def explain(edge_map: EdgeMap, own: Array, silhouette: Silhouette) -> Explanation:
    """Go through the map's straight runs. A foreign one counts for less if it is fainter than the part's own."""
    points, _, focal, cx, cy = edge_map
    contrast, count = 0.0, 1e-9
    for k in range(len(points)):
        if own[k]:
            contrast, count = contrast + math.log(points[k].contrast), count + 1
    explained = running_on = foreign = in_chain = worst = 0.0
    usual, first = math.exp(contrast / count), 1
    while first < len(points):
        length, mine, inside, beyond, clarity = max(int(points[first].straight), 1), 0, 0.0, 0, 0.0
        for k in range(first, first + length):
            mine += own[k]
        for k in range(first, first + length if mine or length >= SHORTEST_FOREIGN else first):
            u, v = points[k].x * focal + cx, points[k].y * focal + cy
            clarity += min(points[k].rarity / CLEAR, 1.0) / length
            if not own[k] and covers(silhouette, u, v, 0):
                inside += min(points[k].contrast / usual, 1.0) * covers(silhouette, u, v, RIM)
            else:
                beyond += not own[k]
        in_chain *= points[first].chain == points[first - 1].chain
        if mine >= SHORTEST_OWN:
            explained += math.sqrt(clarity) * saturated(mine / WHOLE)
            running_on += saturated(beyond / WHOLE)
        else:
            foreign += clarity * saturated(inside / WHOLE)
            in_chain += clarity * inside / WHOLE
        worst, first = max(worst, in_chain), first + length
    share = foreign / (explained + foreign + 1)
    return Explanation(math.log1p(explained), math.log1p(running_on), share, math.log1p(worst))


@kernel
def in_dispute(mine: Array, theirs: Array, breadth: Array, focal: float, depth: float) -> tuple[float, float]:
    """Of the contours that one hypothesis expects where its rival expects none: the amounts found, and missing.

    `breadth` is as in `Model`. An edge that shows from all around is a sharp one, which no light could have made.
    """
    found = missing = hit = lost = 0.0
    reach = (1.2 * max(mine[0].span, theirs[0].span) / depth + 2 / focal) ** 2 if len(mine) and len(theirs) else 0.0
    for i in range(len(mine)):
        line, disputed = mine[i], 1.0 * (mine[i].count != UNSEEN)
        for other in theirs:
            dx, dy = other.x - line.x, other.y - line.y
            if dx * dx + dy * dy < reach and abs(line.nx * other.ny - line.ny * other.nx) < 0.45:
                gap = min(abs(dx * line.nx + dy * line.ny), abs(dx * other.nx + dy * other.ny))
                disputed = min(disputed, max(gap * focal - 1.5, 0) / 3)  # light moves a rounded edge
        share, length = sureness(line.ratio), disputed * line.span * focal / depth / (WHOLE / 2)
        sharpness = min(max(4 * breadth[line.component] - 1.3, 0.6), 1.6) if line.component >= 0 else 1.0
        hit += share * line.detection * length * sharpness
        lost += ((1 - share) * line.detection) ** 2 * length
        if i + 1 == len(mine) or mine[i + 1].strand != line.strand:
            found, missing, hit, lost = found + saturated(hit), missing + saturated(lost), 0.0, 0.0
    return found, missing


@kernel
def region_in_dispute(mine: Rendering, theirs: Rendering, histograms: Array) -> float:
    """Of the area that one hypothesis covers and its rival does not: the part's colours less the background's.

    It is a share of the whole area. A handle or a leg has few edges to its name, but it has the part's colour.
    """
    total, area, (rows, columns) = 0.0, 1.0, theirs.faces.shape
    for y, x in np.ndindex(mine.faces.shape):
        if mine.faces[y, x] >= 0:
            across = int(min(max((mine.left + x * mine.cell - theirs.left) / theirs.cell, 0), columns - 2))
            down = int(min(max((mine.top + y * mine.cell - theirs.top) / theirs.cell, 0), rows - 2))
            is_disputed = theirs.faces[down : down + 2, across : across + 2].max() < 0
            total += membership(histograms, row(mine.seen, y * mine.faces.shape[1] + x)) if is_disputed else 0.0
            area += 1
    return total / area
