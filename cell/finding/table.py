"""Parts that rest on a table have three degrees of freedom, so every image edge can vote for whole poses.

An image edge and a component that is not upright agree at two yaws at most, and each yaw fixes the part's place.
"""

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.features.edge_map import EdgeMap
from cell.geometry.pose import Pose
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model

CELLS = 14  # across a part
YAWS = 36
VOTERS = 80  # components
EDGELETS = 800
FARTHEST = 3.5  # times the scan's distance
_ELEVATIONS = 9


@dataclass(frozen=True, eq=False)
class Rest:
    """A model standing on one of its faces, at the origin of a table whose z is up."""

    table_from_part: Pose
    voters: Array
    """Rows of the mean, the tangent's heading, and its rise over its run."""
    detection: Array
    """By voter, then by the elevation and the azimuth of the camera."""
    cell: float
    reach: float


def rests_of(model: Model) -> list[Rest]:
    """The ways in which the part has been seen to lie; without any, as it lay in its first scan."""
    planes = model.rests if len(model.rests) else np.array([[0, 0, 1, -model.bounds[0, 2]]])
    return [_rest(model, plane) for plane in planes]


def _rest(model: Model, plane: Array) -> Rest:
    rotation = Pose.looking_at((0, 0, 0), plane[:3]).rotation.T
    table_from_part = Pose.from_rotation(rotation, np.append(-(rotation @ model.centre)[:2], plane[3]))
    edges = model.edge_components
    elevation, azimuth = np.meshgrid(
        (np.arange(_ELEVATIONS) + 0.5) * np.pi / 2 / _ELEVATIONS, np.arange(YAWS) * 2 * np.pi / YAWS, indexing="ij"
    )
    towards = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    nearest = np.argmax(towards @ rotation @ DIRECTIONS.T, axis=2)
    tangents = edges.tangents @ rotation.T
    merit = np.cumsum(
        edges.weights * edges.detection[:, nearest[2:, ::3]].mean(axis=(1, 2)) * (abs(tangents[:, 2]) < 0.9)
    )
    chosen = np.unique(np.searchsorted(merit, (np.arange(VOTERS) + 0.5) * merit[-1] / VOTERS))
    x, y, z = tangents[chosen].T
    voters = np.column_stack([table_from_part.apply(edges.means[chosen]), np.arctan2(y, x), z / np.hypot(x, y)])
    detection = edges.detection[chosen][:, nearest] / 255
    detection = np.ascontiguousarray(
        detection / np.sqrt(detection.mean(axis=0) + 0.05), np.float32
    )  # fair to plain sides
    return Rest(table_from_part, voters, detection, model.diameter / CELLS, FARTHEST * model.distance)


def edgelets_of(edge_map: EdgeMap, table_from_camera: Pose) -> Array:
    """The clearest pieces of edge, as rows of: the ray per unit of descent, the heading and rise over run of the sight
    plane's normal, the camera's elevation and azimuth, and a weight."""
    points = edge_map.points[3::5]
    weights = points["rarity"] * np.minimum(points["straight"], 20) * np.sqrt(np.minimum(points["contrast"], 4))
    rays = np.column_stack([points["x"], points["y"], np.ones(len(points))]) @ table_from_camera.rotation.T
    weights *= rays[:, 2] < -0.1
    chosen = np.argsort(-weights, kind="stable")[: min(EDGELETS, np.count_nonzero(weights))]
    chosen.sort()
    points, rays = points[chosen], rays[chosen]
    normals = np.column_stack([points["nx"], points["ny"], -points["nx"] * points["x"] - points["ny"] * points["y"]])
    x, y, z = table_from_camera.rotation @ normals.T
    run = rays[:, :2] / -rays[:, 2:]
    elevation, azimuth = np.arctan2(1, np.hypot(*run.T)), np.arctan2(-run[:, 1], -run[:, 0])
    return np.column_stack([run, np.arctan2(y, x), z / np.hypot(x, y), elevation, azimuth, weights[chosen]])


def propose_on_table(rest: Rest, edgelets: Array, table_from_camera: Pose, count: int) -> Array:
    """(count, 4, 4) camera_from_part at most, those with the most votes."""
    eye = table_from_camera.translation.copy()
    edgelets = edgelets[eye[2] / np.sin(edgelets[:, 4]) < rest.reach]
    if eye[2] <= 0 or not len(edgelets):
        return np.empty((0, 4, 4))
    ground = eye[:2] + edgelets[:, :2] * eye[2]
    low = ground.min(axis=0) - CELLS * rest.cell
    columns, rows = ((ground.max(axis=0) - low) / rest.cell + CELLS).astype(int)
    votes = np.zeros((rows, columns, YAWS), np.float32)
    eye[:2] -= low
    _vote(votes, edgelets, rest.voters, rest.detection, eye / rest.cell, rest.cell)
    peaks = _peaks(votes, count)
    yaws = (peaks[:, 2] + 0.5) * 2 * np.pi / YAWS
    places = np.tile(np.eye(4), (len(peaks), 1, 1))
    places[:, 0, 0], places[:, 0, 1], places[:, 1, 0], places[:, 1, 1] = (
        np.cos(yaws),
        -np.sin(yaws),
        np.sin(yaws),
        np.cos(yaws),
    )
    places[:, :2, 3] = low + (peaks[:, 1::-1] + 1) * rest.cell
    return table_from_camera.inverse().matrix @ places @ rest.table_from_part.matrix


@kernel
def _vote(votes: Array, edgelets: Array, voters: Array, detection: Array, eye: Array, cell: float) -> None:
    rows, columns, _ = votes.shape
    cosines, sines = np.empty(len(voters)), np.empty(len(voters))
    for j in range(len(voters)):
        cosines[j], sines[j] = math.cos(voters[j, 3]), math.sin(voters[j, 3])
    per_radian = YAWS / (2 * math.pi)
    for edgelet in edgelets:
        normal_cos, normal_sin = math.cos(edgelet[2]), math.sin(edgelet[2])
        elevation = min(int(edgelet[4] * 2 / math.pi * _ELEVATIONS), _ELEVATIONS - 1)
        for j in range(len(voters)):
            # The tangent lies in the sight plane if its heading is this far from the normal's.
            apart_cos = -edgelet[3] * voters[j, 4]
            if not abs(apart_cos) < 0.9:
                continue
            apart = math.pi / 2 - apart_cos * (1 + 0.27 * apart_cos * apart_cos)
            apart_sin, descent = math.sqrt(1 - apart_cos * apart_cos), eye[2] - voters[j, 2] / cell
            base_cos = normal_cos * cosines[j] + normal_sin * sines[j]
            base_sin = normal_sin * cosines[j] - normal_cos * sines[j]
            x, y = voters[j, 0] / cell, voters[j, 1] / cell
            for side in (-1.0, 1.0):
                yaw = edgelet[2] - voters[j, 3] + side * apart
                cos, sin = (
                    base_cos * apart_cos - side * base_sin * apart_sin,
                    base_sin * apart_cos + side * base_cos * apart_sin,
                )
                across = eye[0] + edgelet[0] * descent - (cos * x - sin * y)
                down = eye[1] + edgelet[1] * descent - (sin * x + cos * y)
                if 0 <= across < columns and 0 <= down < rows:
                    azimuth = np.uint32((edgelet[5] - yaw) * per_radian + 4 * YAWS + 0.5) % np.uint32(YAWS)
                    turn = np.uint32(yaw * per_radian + 4 * YAWS + 0.5) % np.uint32(YAWS)
                    votes[np.uint32(down), np.uint32(across), turn] += edgelet[6] * detection[j, elevation, azimuth]


@kernel
def _peaks(votes: Array, count: int) -> Array:
    """Row, column and yaw of the strongest local peaks, once each cell holds the votes of the 2×2×2 from it on."""
    rows, columns, _ = votes.shape
    flat, line, best = votes.reshape(-1), columns * YAWS, np.zeros((rows, columns), np.float32)
    pooled = np.zeros(len(flat), np.float32)
    right, below, beyond = flat[YAWS:], flat[line:], flat[line + YAWS :]
    for i in range(len(beyond)):
        pooled[i] = flat[i] + right[i] + below[i] + beyond[i]
    for cell in range(rows * columns):
        here, out, top = pooled[cell * YAWS :], flat[cell * YAWS :], np.int32(0)
        for turn in range(YAWS - 1):
            out[turn] = here[turn] + here[turn + 1]
        out[YAWS - 1] = here[YAWS - 1] + here[0]
        for turn in range(YAWS):
            top = max(top, np.int32(out[turn]))
        best[cell // columns, cell % columns] = top
    found, heights, weakest, floor = np.zeros((count, 3), np.int64), np.zeros(count), 0, 0.0
    for height in best.reshape(-1):
        floor = max(floor, 0.25 * height)
    for down in range(1, rows - 1):
        for across in range(1, columns - 1):
            for turn in range(YAWS if best[down, across] > max(floor, heights[weakest]) else 0):
                height = votes[down, across, turn]
                is_peak = height > max(floor, heights[weakest])
                for near in range(27 if is_peak else 0):
                    is_peak &= (
                        height >= votes[down + near // 9 - 1, across + near // 3 % 3 - 1, (turn + near % 3 - 1) % YAWS]
                    )
                if is_peak:
                    found[weakest, 0], found[weakest, 1], found[weakest, 2], heights[weakest] = (
                        down,
                        across,
                        turn,
                        height,
                    )
                    weakest = 0
                    for i in range(count):
                        weakest = i if heights[i] < heights[weakest] else weakest
    filled = 0
    while filled < count and heights[filled] > 0:
        filled += 1
    return found[:filled]
