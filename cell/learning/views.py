"""The key views: a bounded, diverse set whose features and poses are kept, so that they can be fitted again."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.likelihood import BLACK_LEVEL
from cell.features.edge_map import POINT, EdgeMap
from cell.features.picture import Picture
from cell.geometry.pose import Pose

FREE, TABLE, TAKEN = 0, 1, 2  # the bits of `Views.claims`
MAX_KEY_VIEWS = 64  # bounds the memory, and the time that a view takes
BOLD_POINTS = 1600  # of a view: few enough to be matched while its pose is far off
SPARE = 1.4  # times the points of the view that outgrows it, so that the stack is seldom copied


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
    has_proposed: Array
    """Whether each view has proposed components from all its edges."""


class KeyViews:
    """Owns the stack. It has one row to spare, for the view that is being folded in."""

    def __init__(self) -> None:
        rows = MAX_KEY_VIEWS + 1
        self.names: list[str] = []
        self.numbers: list[int] = []
        """In the order in which they came."""
        self.reported: list[Pose] = []
        """base_from_camera, as the arm gave it."""
        self.pictures: list[Picture | None] = []
        """None where only the edges were given."""
        self.edge_shift = 0.0
        """As in `Model`. The points have been moved back by it."""
        self._stack = Views(
            points=np.zeros((rows, 1), POINT),
            counts=np.zeros(rows, np.int64),
            cells=np.zeros((rows, 1, 1), np.uint16),
            pinholes=np.zeros((rows, 3)),
            poses=np.zeros((rows, 4, 4)),
            claims=np.zeros((rows, 1), np.uint8),
            blur=np.zeros(rows),
            has_proposed=np.zeros(rows, bool),
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def views(self) -> Views:
        """The rows that are in use."""
        return Views(*(column[: len(self)] for column in self._stack))

    @property
    def eyes(self) -> Array:
        """(V, 3) corrected camera positions."""
        poses = self.views.poses
        return -np.einsum("vij,vi->vj", poses[:, :3, :3], poses[:, :3, 3])

    def edge_map(self, index: int) -> EdgeMap:
        """Of one view; it shares the stack's memory."""
        stack = self._stack
        return EdgeMap(stack.points[index, : stack.counts[index]], stack.cells[index], *stack.pinholes[index].tolist())

    def add(
        self, name: str, base_from_camera: Pose, edge_map: EdgeMap, blur: float, picture: Picture | None = None
    ) -> None:
        """Put a view in the next row."""
        index, count = len(self), len(edge_map.points)
        height, width = edge_map.cells.shape
        self._stack = stack = self._stack._replace(
            points=_roomy(self._stack.points, index, (count,), SPARE),
            claims=_roomy(self._stack.claims, index, (count,), SPARE),
            cells=_roomy(self._stack.cells, index, (height, width), 1),
        )
        stack.points.view(np.uint8)[index, : edge_map.points.nbytes] = edge_map.points.view(np.uint8)
        stack.counts[index], stack.claims[index], stack.has_proposed[index] = count, FREE, False
        stack.cells[index, height:] = stack.cells[index, :, width:] = 0
        stack.cells[index, :height, :width] = edge_map.cells
        stack.pinholes[index] = edge_map.focal, edge_map.cx, edge_map.cy
        stack.poses[index], stack.blur[index] = base_from_camera.inverse().matrix, blur
        self.names.append(name)
        self.numbers.append(max(self.numbers, default=0) + 1)
        self.reported.append(base_from_camera)
        self.pictures.append(picture)
        if self.edge_shift:
            _shift(stack.points[index, :count], self.edge_shift / edge_map.focal)

    def shift_edges(self, more: float) -> None:
        """Raise `edge_shift`, and move all points to match."""
        self.edge_shift += more
        for edge_map in map(self.edge_map, range(len(self))):
            _shift(edge_map.points, more / edge_map.focal)

    def boldest(self, points: int = BOLD_POINTS, poses: Sequence[Pose] | None = None) -> "KeyViews":
        """The same views with only their boldest edges, at these base_from_camera or else at the arm's."""
        sparse = KeyViews()
        for index, (name, pose) in enumerate(zip(self.names, poses or self.reported, strict=True)):
            sparse.add(name, pose, self.edge_map(index).boldest(points), 0.0)
        return sparse

    def copy(self) -> "KeyViews":
        """One that shares only the pictures."""
        return deepcopy(self, {id(picture): picture for picture in self.pictures})

    def remove(self, index: int) -> None:
        """The last view takes its place."""
        columns: list[Any] = [*self._stack, self.names, self.numbers, self.reported, self.pictures]
        for column in columns:
            column[index] = column[len(self) - 1]
        del self.names[-1], self.numbers[-1], self.reported[-1], self.pictures[-1]


def _roomy(stack: Array, used: int, shape: tuple[int, ...], spare: float) -> Array:
    """The stack, or a copy of its used rows in a larger one, so that a row holds `shape`."""
    if np.less_equal(shape, stack.shape[1:]).all():
        return stack
    larger = np.zeros(np.maximum(stack.shape, (0, *np.multiply(shape, spare).astype(int))), stack.dtype)
    kept = stack[:used].view(np.uint8)  # records copy field by field, which is slow
    larger.view(np.uint8)[tuple(slice(size) for size in kept.shape)] = kept
    return larger


@inner
def relative_slope(edge: Any) -> float:
    """Contrast over brightness. It is 0 if the brightness is unknown."""
    return edge.contrast / (edge.brightness + BLACK_LEVEL) if edge.brightness else 0.0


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
