"""Proposals for all six axes: the model's views, at every roll and size, slid over maps of edge direction.

The maps are stereographic, so a view keeps its shape wherever it lies in the picture. Their cells grow with the size
that is tried, so one set of offsets serves every distance.
"""

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import EdgeMap
from cell.finding.probes import choose
from cell.finding.responses import (
    CHANCE,
    EDGELET,
    FEATURES,
    HEADINGS,
    RUN,
    SMALLEST_CELL,
    respond,
    set_edgelet,
    sum_run,
)
from cell.geometry.pose import Pose, rotation_of
from cell.geometry.vectors import rotate, row, set_row, unit
from cell.mixture.directions import DIRECTIONS, spread_over_sphere
from cell.mixture.model import Model

CELLS = 16  # across a part
ROLLS = 24
SIZES_AN_OCTAVE = 4
_MARGIN = CELLS // 2 + 2


@dataclass(frozen=True, eq=False)
class Templates:
    rotations: Array
    """(T, 3, 3) camera_from_part, for a part on the optical axis."""
    features: Array
    """(T, FEATURES, 3) heading, row and column."""
    worth: Array
    """(T,) at most 1: less for a view that is only a few parallel lines, which much would match by chance."""
    centre: Array
    cell: float
    """Metres."""

    def some(self, share: slice) -> "Templates":
        return Templates(
            self.rotations[share].copy(), self.features[share].copy(), self.worth[share].copy(), self.centre, self.cell
        )


def templates_of(model: Model) -> Templates:
    """Views from every scanned direction, but only one of those that the part's symmetry makes alike."""
    directions = spread_over_sphere(140)
    directions = directions[model.scanned[np.argmax(directions @ DIRECTIONS.T, axis=1)] > 0.4]
    cell, rotations, features, seen = model.diameter / CELLS, [], [], np.empty((0, 3))
    rolls = np.array([Pose.from_rotvec((0, 0, 2 * math.pi * k / ROLLS)).rotation for k in range(ROLLS)])
    for direction in directions:
        pose = Pose.looking_at(model.centre + model.distance * direction, model.centre).inverse()
        probes = choose(model.bold_components, pose.matrix, FEATURES)
        if len(probes) < 8 or (seen @ direction > math.cos(0.17)).any():
            continue
        seen = np.vstack([seen, model.symmetry.alike(direction)])
        probes = np.resize(probes, FEATURES)
        points = pose.apply(probes["mean"])
        rays, normals = points / points[:, 2:], np.cross(points, probes["tangent"] @ pose.rotation.T)
        places = np.round(rolls[:, :2] @ rays.T * model.distance / cell).clip(-_MARGIN, _MARGIN)
        x, y = (rolls[:, :2] @ normals.T).transpose(1, 0, 2)
        features.append(
            np.dstack([np.round(np.arctan2(y, x) / math.pi * HEADINGS) % HEADINGS, places[:, 1], places[:, 0]])
        )
        rotations.append(rolls @ pose.rotation)
    shaped = np.reshape(features, (-1, FEATURES, 3)).astype(np.int32)
    crossing = 1 - np.abs(np.exp(2j * np.pi * shaped[..., 0] / HEADINGS).mean(axis=1))
    distinct = (np.diff(np.sort(shaped // (2, 2, 2) @ (10_000, 100, 1), axis=1), axis=1) > 0).mean(axis=1)
    boxy = np.abs(np.exp(4j * np.pi * shaped[..., 0] / HEADINGS).mean(axis=1))
    worth = (distinct * (0.4 + 0.6 * crossing) * (1 - 0.3 * boxy)) ** 0.33
    return Templates(np.reshape(rotations, (-1, 3, 3)), shaped, worth, model.centre, cell)


class SphereMaps:
    """One picture's edges, as maps of how well each place shows an edge of each heading. All models share them."""

    def __init__(self, edge_map: EdgeMap) -> None:
        self._focal, self._edgelets = edge_map.focal, _stereographic(edge_map.points, edge_map.focal)
        self._maps: dict[int, tuple[Array, Array]] = {}

    def sizes(self, templates: Templates, nearest: float, farthest: float) -> list[int]:
        """Size k has cells of 2 ** (k / SIZES_AN_OCTAVE) radians."""
        least = max(templates.cell / farthest, SMALLEST_CELL / self._focal)
        first, last = (round(SIZES_AN_OCTAVE * math.log2(angle)) for angle in (least, templates.cell / nearest))
        return list(range(first, last + 1)) if len(self._edgelets) else []

    def at(self, size: int) -> tuple[Array, Array]:
        if size not in self._maps:
            self._maps[size] = respond(self._edgelets, 2 ** (size / SIZES_AN_OCTAVE), _MARGIN)
        return self._maps[size]


def propose_anywhere(templates: Templates, maps: SphereMaps, sizes: list[int], count: int) -> Array:
    """(count, 4, 4) camera_from_part at most: the best places of any view at these sizes."""
    found, least, pool = np.empty((0, 5)), 0, 4 * count
    for size in reversed(sizes):
        response, corner = maps.at(size)
        cell = 2 ** (size / SIZES_AN_OCTAVE)
        hits = _slide(response, templates.features, templates.worth, least, pool)
        places = corner + cell * np.column_stack(np.divmod(hits[:, 2], response.shape[2])[::-1])
        found = np.vstack([found, np.column_stack([hits[:, :2], places, np.full(len(hits), templates.cell / cell)])])
        found = found[np.argsort(-found[:, 0], kind="stable")[:pool]]
        least = int(found[-1, 0]) if len(found) == pool else 0
    return _poses(_spread_out(found, templates.cell * CELLS / 3, count), templates.rotations, templates.centre[None])


@kernel
def _spread_out(found: Array, radius: float, count: int) -> Array:
    """The first `count` rows, but at most a quarter of them in one place, so that one part cannot crowd out another."""
    kept, chosen = np.empty((count, 5)), 0
    for hit in found:
        crowd = 0
        for i in range(chosen):
            crowd += (kept[i, 2] - hit[2]) ** 2 + (kept[i, 3] - hit[3]) ** 2 < (radius / hit[4]) ** 2
        if 4 * crowd < count and chosen < count:
            for j in range(5):
                kept[chosen, j] = hit[j]
            chosen += 1
    return kept[:chosen]


@kernel
def _stereographic(points: Array, focal: float) -> Array:
    edgelets = np.empty(len(points) // 2, EDGELET)
    for k in range(len(edgelets)):
        point = points[2 * k + 1]
        x, y = _onto_map(point.x, point.y)
        ahead_x, ahead_y = _onto_map(point.x - point.ny / focal, point.y + point.nx / focal)
        set_edgelet(edgelets[k], point, x, y, ahead_x - x, ahead_y - y)
    return edgelets


@inner
def _onto_map(x: float, y: float) -> tuple[float, float]:
    shrink = 2 / (1 + math.sqrt(1.0 + x * x + y * y))
    return shrink * x, shrink * y


@kernel
def _slide(response: Array, features: Array, worth: Array, least: int, count: int) -> Array:
    """Rows of score, template and place, among which are the `count` best that score over `least`."""
    _, rows, columns = response.shape
    flat, first, last = response.reshape(-1), _MARGIN * (columns + 1), (rows - _MARGIN) * columns - _MARGIN
    hits, found, tally = np.empty((4 * count, 3), np.int64), 0, np.zeros(32 * FEATURES, np.int64)
    sums, offsets, above = np.empty(RUN, np.uint16), np.empty((len(features), FEATURES), np.int32), 0
    for template in range(len(features)):
        for k in range(FEATURES):
            offsets[template, k] = (features[template, k, 0] * rows + features[template, k, 1]) * columns + features[
                template, k, 2
            ]
    for start in range(first, last, RUN):
        length = min(RUN, last - start)
        for template in range(len(features)):
            best = sum_run(sums, length, flat, start, offsets[template])
            score = int((best - CHANCE * FEATURES) * worth[template])
            if score <= least:
                continue
            if found == len(hits):
                found = _drop_below(hits, least)
            place = 0
            while sums[place] != best:
                place += 1
            hits[found, 0], hits[found, 1], hits[found, 2] = score, template, start + place
            found, above, tally[score] = found + 1, above + 1, tally[score] + 1
            while above > 2 * count or above - tally[least + 1] >= count:
                least += 1
                above -= tally[least]
    return hits[:found]


@inner
def _drop_below(hits: Array, least: int) -> int:
    kept = 0
    for i in range(len(hits)):
        hits[kept, 0], hits[kept, 1], hits[kept, 2] = hits[i, 0], hits[i, 1], hits[i, 2]
        kept += hits[i, 0] > least
    return kept


@kernel
def _poses(found: Array, rotations: Array, centre: Array) -> Array:
    """From rows of score, template, place on the map, and the distance that its size would mean on the axis."""
    poses = np.zeros((len(found), 4, 4))
    for i in range(len(found)):
        x, y, on_axis = found[i, 2], found[i, 3], rotations[int(found[i, 1])]
        radius = math.hypot(x, y) + 1e-12
        tilt, pose = 2 * math.atan(radius / 2) / radius, poses[i]
        towards, ray = rotation_of(-y * tilt, x * tilt, 0.0), unit((x, y, 1 - radius * radius / 4))
        for axis in range(3):
            set_row(pose.T, axis, rotate(towards, row(on_axis.T, axis)))
        offset = rotate(pose, row(centre, 0))
        for axis in range(3):
            pose[axis, 3] = ray[axis] * found[i, 4] * (1 + radius * radius / 4) - offset[axis]
        pose[3, 3] = 1
    return poses
