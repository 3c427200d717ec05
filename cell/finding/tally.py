"""What speaks for a fitted pose and what against it, counted in whole edges.

Neighbouring edge points stand and fall together, under one occluder or one shadow. So the unit of evidence is a
straight run of the picture, or a strand of the model, however many points it has.
"""

import math
from typing import Any

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import EdgeMap, walk
from cell.finding.probes import choose
from cell.geometry.vectors import vector
from cell.mixture.components import Components
from cell.mixture.likelihood import project_edge

WHOLE = 24.0  # pixels from which an edge counts in full
INNER = 0.6  # how much less surely an edge shows between two faces than against the background
_SIDES = 16  # of the polygon that stands for the outline


@kernel
def count_in_model(probes: Array, focal: float, depth: float, sigma: float) -> tuple[float, float, float]:
    """After an E-step at `sigma`: the strands found; the share found of the expected length; and how far the matched
    edges miss, as a root mean square in standard deviations."""
    outermost = _outermost(probes, focal)
    found = hit = expected = seen = squares = 0.0
    first = 0
    for i in range(len(probes)):
        probe = probes[i]
        if probe.count >= 0:
            share, length = _sureness(probe), probe.span * focal / depth / WHOLE
            due = probe.detection * (1.0 if outermost[i] else INNER)
            hit += share * length
            expected, seen = expected + due, seen + due * share
            squares += due * share * probe.sharpness * (probe.miss / sigma) ** 2
        if _ends_run(probes, first, i):
            found, hit, first = found + _saturated(hit), 0.0, i + 1
    return found, seen / (expected + 1e-9), math.sqrt((squares + 1) / (seen + 1))


@kernel
def count_in_dispute(mine: Array, theirs: Array, breadth: Array, focal: float, depth: float) -> tuple[float, float]:
    """Of the edges that one reading expects where its rival expects none: the strands found, and those missing.

    `breadth` is as in `Model`. An edge that shows from all around is a sharp one, which no light could have made.
    """
    found = missing = hit = lost = 0.0
    reach = (1.2 * max(mine[0].span, theirs[0].span) / depth + 2 / focal) ** 2 if len(mine) and len(theirs) else 0.0
    for i in range(len(mine)):
        probe, disputed = mine[i], 1.0 * (mine[i].count >= 0)
        for other in theirs:
            dx, dy = other.x - probe.x, other.y - probe.y
            if dx * dx + dy * dy < reach and abs(probe.nx * other.ny - probe.ny * other.nx) < 0.45:
                gap = min(abs(dx * probe.nx + dy * probe.ny), abs(dx * other.nx + dy * other.ny))
                disputed = min(disputed, max(gap * focal - 1.5, 0) / 3)  # light moves a rounded edge
        share, length = _sureness(probe), disputed * probe.span * focal / depth / (WHOLE / 2)
        hit += share * probe.detection * length * min(max(4 * breadth[probe.component] - 1.3, 0.6), 1.6)
        lost += ((1 - share) * probe.detection) ** 2 * length
        if i + 1 == len(mine) or mine[i + 1].strand != probe.strand:
            found, missing, hit, lost = found + _saturated(hit), missing + _saturated(lost), 0.0, 0.0
    return found, missing


@inner
def _ends_run(probes: Array, first: int, last: int) -> bool:
    """At the end of a strand, and wherever it has turned by 60°: a ring is as unlikely a chance as a hexagon."""
    if last + 1 == len(probes) or probes[last + 1].strand != probes[last].strand:
        return True
    return abs(probes[first].nx * probes[last + 1].nx + probes[first].ny * probes[last + 1].ny) < 0.5


@inner
def _sureness(probe: Any) -> float:
    """That a probe has found its edge, whatever the model expected."""
    return probe.ratio / (probe.ratio + 1.5)


@kernel
def _outermost(probes: Array, focal: float) -> Array:
    """Which probes have the whole part on one side of them."""
    x, y = np.empty(len(probes), np.float32), np.empty(len(probes), np.float32)
    outermost = np.empty(len(probes), np.bool_)
    for i in range(len(probes)):
        x[i], y[i] = probes[i].x * focal, probes[i].y * focal
    for i in range(len(probes)):
        nx, ny, before, behind = np.float32(probes[i].nx), np.float32(probes[i].ny), 0, 0
        for j in range(len(probes)):
            side = (x[j] - x[i]) * nx + (y[j] - y[i]) * ny
            before, behind = before + (side > 3), behind + (side < -3)
        outermost[i] = min(before, behind) <= 0.02 * len(probes)
    return outermost


@inner
def _saturated(length: float) -> float:
    """A short edge counts for its length, in units of WHOLE, and a long one for little more than 1."""
    return length if length < 1 else 1 + 0.4 * math.log(length)


@kernel
def count_in_picture(components: Components, camera_from_part: Array, edge_map: EdgeMap) -> tuple[float, float, Array]:
    """The image edges that the model explains; the clear ones inside its outline that it does not have; and which of
    the map's points are its own."""
    points, cells, focal, cx, cy = edge_map
    on_model, met = np.zeros(len(points), np.bool_), np.empty(16, np.uint16)
    sides, contrast, matches = np.empty((_SIDES, 3)), 0.0, 1e-9
    for side in range(_SIDES):
        angle = 2 * math.pi * (side * 7 % _SIDES) / _SIDES  # in an order that rules most points out early
        sides[side, 0], sides[side, 1], sides[side, 2] = math.cos(angle), math.sin(angle), -math.inf
    for probe in choose(components, camera_from_part, len(components.means)):
        point, nx, ny, foreshortening = project_edge(camera_from_part, vector(probe.mean), vector(probe.tangent))
        x, y = point[0] / point[2], point[1] / point[2]
        u, v = x * focal + cx, y * focal + cy
        half = 0.65 * components.lengths[probe.component] * foreshortening * focal / point[2]
        for side in range(_SIDES):
            sides[side, 2] = max(sides[side, 2], x * sides[side, 0] + y * sides[side, 1] - 3 / focal)
        for i in range(walk(cells, u - 1.5 * nx, v - 1.5 * ny, u + 1.5 * nx, v + 1.5 * ny, met)):
            k = int(met[i])
            edge = points[k]
            if abs(edge.nx * ny - edge.ny * nx) < 0.2 and abs((edge.x - x) * nx + (edge.y - y) * ny) * focal < 0.9:
                contrast, matches = contrast + math.log(edge.contrast), matches + 1
                reach = int(min(half, 30.0) + 1)
                for near in range(max(k - reach, 1), min(k + reach + 1, len(points))):
                    on_model[near] |= points[near].chain == edge.chain
    explained = foreign = 0.0
    usual, first = math.exp(contrast / matches), 1
    while first < len(points):
        length, mine, inside, clarity = max(int(points[first].straight), 1), 0, 0.0, 0.0
        for k in range(first, first + length):
            mine += on_model[k]
        for k in range(first, first + length if mine or length >= 12 else first):
            clarity += min(points[k].rarity / 14, 1.0) / length
            side = 0
            while side < _SIDES and points[k].x * sides[side, 0] + points[k].y * sides[side, 1] < sides[side, 2]:
                side += 1
            inside += min(points[k].contrast / usual, 1.0) * (side == _SIDES and not on_model[k])
        if mine >= 6:
            explained += math.sqrt(clarity) * _saturated(mine / WHOLE)
        else:
            foreign += clarity * _saturated(inside / WHOLE)
        first += length
    return explained, foreign, on_model
