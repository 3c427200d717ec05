"""The key views: a bounded, diverse set whose features and poses are kept, so that they can be fitted again."""

from typing import Any, NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import MAX_POINTS, POINT, EdgeMap
from cell.geometry.pose import Pose

MAX_KEY_VIEWS = 64
FREE, TABLE, TAKEN = 0, 1, 2


class Views(NamedTuple):
    """Edge maps stacked for kernels, one row a view."""

    points: Array
    counts: Array
    cells: Array
    pinholes: Array
    """Focal length and centre of each map."""
    poses: Array
    """camera_from_base, as corrected so far."""
    claims: Array
    """For each point, bits that say what explains it: TABLE, TAKEN by a component, or neither."""
    blur: Array
    """Pixels by which each pose may still be off."""


class KeyViews:
    """Owns the stack. It has one row to spare, for the view that is being folded in."""

    def __init__(self) -> None:
        rows = MAX_KEY_VIEWS + 1
        self.names: list[str] = []
        self.reported: list[Pose] = []
        """base_from_camera, as the arm gave it."""
        self.edge_shift = 0.0
        """As in `Model`. The points have been moved back by it."""
        self._stack = Views(
            np.zeros((rows, MAX_POINTS), POINT),
            np.zeros(rows, np.int64),
            np.zeros((rows, 1, 1), np.uint16),
            np.zeros((rows, 3)),
            np.zeros((rows, 4, 4)),
            np.zeros((rows, MAX_POINTS), np.uint8),
            np.zeros(rows),
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def views(self) -> Views:
        return Views(*(column[: len(self)] for column in self._stack))

    @property
    def eyes(self) -> Array:
        """(V, 3) corrected camera positions."""
        poses = self.views.poses
        return -np.einsum("vij,vi->vj", poses[:, :3, :3], poses[:, :3, 3])

    def edge_map(self, index: int) -> EdgeMap:
        stack = self._stack
        return EdgeMap(stack.points[index, : stack.counts[index]], stack.cells[index], *stack.pinholes[index].tolist())

    def add(self, name: str, base_from_camera: Pose, edge_map: EdgeMap, blur: float) -> None:
        index, count, (height, width) = len(self), len(edge_map.points), edge_map.cells.shape
        if height > self._stack.cells.shape[1] or width > self._stack.cells.shape[2]:
            old = self._stack.cells
            cells = np.zeros(np.maximum(old.shape, (0, height, width)), np.uint16)
            cells[:index, : old.shape[1], : old.shape[2]] = old[:index]
            self._stack = self._stack._replace(cells=cells)
        stack = self._stack
        stack.points.view(np.uint8)[index, : edge_map.points.nbytes] = edge_map.points.view(np.uint8)
        stack.counts[index], stack.claims[index], stack.cells[index] = count, FREE, 0
        stack.cells[index, :height, :width] = edge_map.cells
        stack.pinholes[index] = edge_map.focal, edge_map.cx, edge_map.cy
        stack.poses[index], stack.blur[index] = base_from_camera.inverse().matrix, blur
        self.names.append(name)
        self.reported.append(base_from_camera)
        if self.edge_shift:
            _shift(stack.points[index, :count], self.edge_shift / edge_map.focal)

    def shift_edges(self, more: float) -> None:
        self.edge_shift += more
        for edge_map in map(self.edge_map, range(len(self))):
            _shift(edge_map.points, more / edge_map.focal)

    def boldest(self, points: int) -> "KeyViews":
        """The same views at the arm's poses, with only their boldest edges."""
        sparse = KeyViews()
        for index, (name, pose) in enumerate(zip(self.names, self.reported, strict=True)):
            sparse.add(name, pose, self.edge_map(index).boldest(points), 0.0)
        return sparse

    def remove(self, index: int) -> None:
        """The last view takes its place."""
        for column in (*self._stack, self.names, self.reported):
            column[index] = column[len(self) - 1]
        del self.names[-1], self.reported[-1]


@inner
def relative_slope(edge: Any) -> float:
    """Contrast over brightness, with an offset that tames the darkest greys. It is 0 if the brightness is unknown."""
    return edge.contrast / (edge.brightness + 10) if edge.brightness else 0.0


@kernel
def _shift(points: Array, gain: float) -> None:
    for edge in points:
        edge.x, edge.y = edge.x + gain * relative_slope(edge) * edge.nx, edge.y + gain * relative_slope(edge) * edge.ny


def bearings(eyes: Array, centre: Array) -> Array:
    """Unit vectors from `centre` to each camera."""
    return (eyes - centre) / np.linalg.norm(eyes - centre, axis=1, keepdims=True)


def angles_between(directions: Array) -> Array:
    """(V, V) radians, with infinity on the diagonal."""
    angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
    np.fill_diagonal(angles, np.inf)
    return angles
