"""Proposals for a part that rests on a table: its edges at every yaw, slid over maps of edge direction.

The maps are drawn on level planes, one above the other. There a part keeps its shape wherever it stands, and the
search of the three axes that it has left is exhaustive. All models of about one size share the maps.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.core.lanes import LANES, sum_lanes
from cell.cues.contours import choose
from cell.features.edge_map import EdgeMap, half_turns
from cell.finding.responses import CHANCE, EDGELET, FULL_RESPONSE, HEADINGS, SMALLEST_CELL, respond, set_edgelet
from cell.geometry.pose import Pose
from cell.geometry.vectors import rotate, row, scaled
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about

CELLS = 18  # across a part
ALIKE = 1.6  # the ratio of sizes up to which models share maps
YAWS, FEATURES = 48, 48  # templates in a turn, and edgelets in each
LAYER = 1.5  # cells from one plane to the next
LOWEST_RAY = 0.2  # the tangent of the least angle at which the table is searched
CROWD = 10  # proposals in one place, so that one part cannot crowd out another
HIGHEST = 0.8  # of the camera's height: the planes stay below it
LEAST_RESPONSE = 4  # of a peak's mean edgelet, above chance
PEAKS = 3  # for each proposal, since many are near repeats
UPRIGHT_SINE = 0.97  # from which an edge counts as upright
_ELEVATIONS, _AZIMUTHS = 9, 24  # of the directions from which the visible edges are chosen
_UPRIGHT = HEADINGS  # one more map, of the edges that point away from the camera's foot, as upright ones do
_MARGIN = 14  # cells around the maps: the farthest that a template reaches
_YAW_STRIDE = 19  # coprime with YAWS: an order that finds a high peak early
_HIT = np.dtype([("score", "i8"), ("yaw", "i8"), ("row", "i8"), ("column", "i8")])
_SAMPLING = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class Rest:
    """A model standing on one of its faces, at the origin of a table whose z is up."""

    def __init__(self, model: Model, plane: Array) -> None:
        rotation = Pose.looking_at((0, 0, 0), plane[:3]).rotation.T
        self.table_from_part = Pose.from_rotation(rotation, np.append(-(rotation @ model.centre)[:2], plane[3]))
        self.height = float(self.table_from_part.apply(model.extremes)[:, 2].max())
        self.model = model
        self.features = cache(self._features)

    @cached_property
    def spins(self) -> Array:
        """(N, 4, 4) part_from_part: turns of 5° about the upright through its middle."""
        up = self.table_from_part.rotation[2]
        return np.array([turn_about(self.model.centre, up * angle).matrix for angle in np.radians(range(0, 360, 5))])

    def _features(self, elevation: int) -> Array:
        """(_AZIMUTHS, FEATURES, 6) means and tangents of the edges that show from each side."""
        model = self.model
        up = (elevation + 0.5) * math.pi / 2 / _ELEVATIONS
        features = np.zeros((_AZIMUTHS, FEATURES, 6))
        for side, around in enumerate(np.arange(_AZIMUTHS) * 2 * math.pi / _AZIMUTHS):
            towards = math.cos(up) * math.cos(around), math.cos(up) * math.sin(around), math.sin(up)
            camera_from_part = np.eye(4)  # only the camera's place matters
            camera_from_part[:3, 3] = -model.centre - model.distance * (towards @ self.table_from_part.rotation)
            lines = choose(model.bold_contours, camera_from_part, FEATURES)
            if not len(lines):
                continue
            lines = lines[np.arange(FEATURES) % len(lines)]
            features[side, :, :3] = self.table_from_part.apply(lines["mean"])
            features[side, :, 3:] = lines["tangent"] @ self.table_from_part.rotation.T
        return features


def rest_planes(model: Model) -> Array:
    """The ways in which a part may lie: those that its model knows, or else as in its first scan."""
    return np.vstack([model.rests if len(model.rests) else [[0, 0, 1, -model.bounds[0, 2]]], model.other_rests])


def rests_by_size(models: Iterable[Model]) -> list[list[Rest]]:
    """The ways in which the parts may lie, in groups that share maps."""
    groups: list[list[Rest]] = []
    for model in sorted(models, key=lambda model: model.diameter):
        if not groups or model.diameter > ALIKE * groups[-1][0].model.diameter:
            groups.append([])
        groups[-1] += [Rest(model, plane) for plane in rest_planes(model)]
    return groups


class TableMaps:
    """One picture's edges on the planes above a table. The maps' x runs ahead from under the camera."""

    def __init__(self, edge_map: EdgeMap, table_from_camera: Pose, rests: Sequence[Rest]) -> None:
        cell = math.sqrt(rests[0].model.diameter * rests[-1].model.diameter) / CELLS
        height = min(max(rest.height for rest in rests), HIGHEST * table_from_camera.translation[2])
        ahead = table_from_camera.rotation[:2, 2]
        turn = Pose.from_rotvec((0, 0, -math.atan2(ahead[1], ahead[0])))
        eye = table_from_camera.translation[2] / cell
        map_from_camera = Pose.from_rotation((turn @ table_from_camera).rotation, (0, 0, eye * cell))
        self.cell = cell
        self._camera_from_map = map_from_camera.inverse().matrix
        run, _, rise = map_from_camera.rotation[:, 2]
        self._elevation = max(math.atan2(-rise, run), 2 * LOWEST_RAY)
        edgelets = _on_table(edge_map.points, edge_map.focal, map_from_camera.matrix, eye)
        self._layers = np.empty((0, 0, 0, 0), np.uint8)
        if len(edgelets) and eye > 0:
            low, high = np.array([[edgelets[axis].min(), edgelets[axis].max()] for axis in "xy"], float).T
            columns, rows = (high - low).astype(int) + 2 * _MARGIN + 3
            ground = np.empty((HEADINGS, rows, columns), np.uint8)
            self._corner = low - _MARGIN
            respond(edgelets, self._corner, 1.0, ground)
            self._layers = _layers(ground, self._corner, eye, round(max(height, 0) / cell / LAYER) + 1)

    def propose(self, rest: Rest, count: int) -> tuple[Array, Array]:
        """(count, 4, 4) camera_from_part at most, best first, and the share of its edges that each seems to find."""
        if not self._layers.size:
            return np.empty((0, 4, 4)), np.empty(0)
        features = rest.features(min(int(self._elevation * 2 / math.pi * _ELEVATIONS), _ELEVATIONS - 1))
        peaks = _slide(self._layers, features, self.cell, 1 / math.tan(self._elevation), PEAKS * count)
        hits = _best_apart(peaks, count)
        places = _places(hits, self._corner, self.cell)
        return self._camera_from_map @ places @ rest.table_from_part.matrix, hits["score"] / FULL_RESPONSE / FEATURES


@kernel
def _on_table(points: Array, focal: float, map_from_camera: Array, eye: float) -> Array:
    """Edgelets where the rays meet the table, in cells. `eye` is the camera's height."""
    edgelets, count = np.empty(len(points) // 2, EDGELET), 0
    for point in points[1::2]:
        x, y, z = rotate(map_from_camera, (1.0 * point.x, 1.0 * point.y, 1.0))
        dx, dy, dz = rotate(map_from_camera, (-point.ny / focal, point.nx / focal, 0.0))
        if -z > max(LOWEST_RAY * math.sqrt(x * x + y * y), eye * SMALLEST_CELL / focal):
            depth = -eye / z
            set_edgelet(
                edgelets[count], point, depth * x, depth * y, depth * (dx - dz * x / z), depth * (dy - dz * y / z)
            )
            count += 1
    return edgelets[:count]


def _layers(ground: Array, corner: Array, eye: float, count: int) -> Array:
    """The maps of each plane: those of the table, shrunk towards the point under the camera."""
    _, rows, columns = ground.shape
    layers = np.empty((count, HEADINGS + 1, rows, columns), np.uint8)
    layers[0, :HEADINGS] = ground
    layers[0, _UPRIGHT] = _upright(ground, corner)
    for layer in range(1, count):
        zoom = eye / (eye - layer * LAYER)
        ground_from_plane = np.column_stack([zoom * np.eye(2), (zoom - 1) * corner])
        for below, above in zip(layers[0], layers[layer], strict=True):
            cv2.warpAffine(below, ground_from_plane, (columns, rows), above, _SAMPLING, borderValue=CHANCE)
    return layers


@kernel
def _upright(ground: Array, corner: Array) -> Array:
    upright = np.empty(ground.shape[1:], np.uint8)
    for y, x in np.ndindex(upright.shape):
        upright[y, x] = ground[int(HEADINGS * half_turns(corner[1] + y, -corner[0] - x) + 0.5) % HEADINGS, y, x]
    return upright


@kernel
def _slide(layers: Array, features: Array, cell: float, run: float, count: int) -> Array:
    """The `count` highest peaks, of type _HIT. Rays advance by `run` as they fall by 1.

    Only every other yaw is slid. The yaws between are tried at the peaks.
    """
    _, _, rows, columns = layers.shape
    flat = layers.reshape(-1)
    first, last = _MARGIN * (columns + 1), (rows - _MARGIN) * columns - _MARGIN
    sums = np.zeros(rows * columns, np.uint16)
    offsets = np.empty((YAWS, FEATURES), np.int32)
    hits: Array = np.zeros(count, _HIT)
    weakest = 0
    starts = np.arange(first, last, LANES)
    starts[-1] = last - LANES
    bests = np.empty(len(starts), np.int64)
    for yaw in range(YAWS):
        _lay_out(offsets[yaw], features[(_AZIMUTHS // 2 - yaw * _AZIMUTHS // YAWS) % _AZIMUTHS], yaw, cell, run, layers)
    for turn in range(0, YAWS, 2):
        yaw = turn * _YAW_STRIDE % YAWS
        for k in range(len(starts)):
            bests[k] = sum_lanes(sums[starts[k] :], flat, starts[k], offsets[yaw])
        for k in range(len(starts)):
            least = CHANCE * FEATURES + max(hits[weakest].score, LEAST_RESPONSE * FEATURES)
            for at in range(first + k * LANES, starts[k] + LANES if bests[k] > least else 0):
                if sums[np.uintp(at)] > least and _is_peak(sums, at, columns):
                    hit = hits[weakest]
                    hit.score, hit.yaw = sums[at] - CHANCE * FEATURES, yaw
                    hit.row, hit.column = divmod(at, columns)
                    for i in range(count):
                        weakest = i if hits[i].score < hits[weakest].score else weakest
                    least = max(least, CHANCE * FEATURES + hits[weakest].score)
    for hit in hits:
        yaw, at = hit.yaw, hit.row * columns + hit.column
        for near in range(2 * 9 if hit.score else 0):  # the yaw on each side, in 3 × 3 cells
            between = (yaw - 1 + near // 9 * 2) % YAWS
            beside = at + (near // 3 % 3 - 1) * columns + near % 3 - 1
            score = _sum_at(flat, min(max(beside, first), last - 1), offsets[between]) - CHANCE * FEATURES
            if score > hit.score:
                hit.score, hit.yaw = score, between
                hit.row, hit.column = divmod(beside, columns)
    return hits


@inner
def _sum_at(flat: Array, at: int, offsets: Array) -> int:
    total = 0
    for offset in offsets:
        total += flat[np.uintp(at + offset)]
    return total


@inner
def _lay_out(offsets: Array, features: Array, yaw: int, cell: float, run: float, layers: Array) -> None:
    count, maps, rows, columns = layers.shape
    cos, sin = math.cos(2 * math.pi * yaw / YAWS), math.sin(2 * math.pi * yaw / YAWS)
    for k in range(FEATURES):
        x, y, z = scaled(row(features, k), 1 / cell)
        tx, ty, tz = features[k, 3], features[k, 4], features[k, 5]
        layer = min(max(int(z / LAYER + 0.5), 0), count - 1)
        across = min(max(round(cos * x - sin * y + run * (z - layer * LAYER)), -_MARGIN), _MARGIN)
        down = min(max(round(sin * x + cos * y), -_MARGIN), _MARGIN)
        heading = int(HEADINGS * half_turns(sin * tx + cos * ty, sin * ty - cos * tx - run * tz) + 0.5) % HEADINGS
        heading = _UPRIGHT if abs(tz) > UPRIGHT_SINE else heading
        offsets[k] = ((layer * maps + heading) * rows + down) * columns + across


@inner
def _is_peak(sums: Array, at: int, columns: int) -> bool:
    highest = sums[at] > max(sums[at - 1], sums[at - columns]) and sums[at] >= max(sums[at + 1], sums[at + columns])
    return highest and _MARGIN <= at % columns < columns - _MARGIN


@kernel
def _best_apart(hits: Array, count: int) -> Array:
    """The best hits, without near repeats, and at most CROWD in one place."""
    kept, chosen = np.empty(count, _HIT), 0
    while chosen < count:
        best = 0
        for i in range(len(hits)):
            best = i if hits[i].score > hits[best].score else best
        if hits[best].score <= 0:
            break
        crowd = 0
        for i in range(chosen):
            gap = max(abs(kept[i].row - hits[best].row), abs(kept[i].column - hits[best].column))
            crowd += CROWD if gap <= 1 and (kept[i].yaw - hits[best].yaw + 1) % YAWS <= 2 else gap < CELLS // 2
        kept[chosen] = hits[best]
        hits[best].score = 0
        chosen += crowd < CROWD
    return kept[:chosen]


@kernel
def _places(hits: Array, corner: Array, cell: float) -> Array:
    places = np.zeros((len(hits), 4, 4))
    for i in range(len(hits)):
        place, yaw = places[i], 2 * math.pi * hits[i].yaw / YAWS
        place[0, 0], place[0, 1], place[0, 3] = math.cos(yaw), -math.sin(yaw), (corner[0] + hits[i].column) * cell
        place[1, 0], place[1, 1], place[1, 3] = math.sin(yaw), math.cos(yaw), (corner[1] + hits[i].row) * cell
        place[2, 2] = place[3, 3] = 1
    return places
