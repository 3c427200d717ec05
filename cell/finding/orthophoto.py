"""Images as seen from straight above the table. What lies in its plane is in the same cells from every camera."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.geometry.frame import HOBBY_ARM, Frame

CELLS_ACROSS = 320  # over an image's width, in its middle
COARSER = 1.4  # for a single image, which needs no fine parallax
MOST_CELLS = 640  # along a side of the grid
FARTHEST = 1.7  # times the distance to the table in the middle of the image; beyond that it is too foreshortened
GRAZING = 0.25  # the sine of the least elevation at which the table is looked at
NODE = 8  # cells between the points that are projected exactly
BLACK = 12.0  # grey levels added before the logarithm, so that noise in the dark stays small
AROUND = 0.04  # metres around an open region, so that a thing on its border is seen whole
OPPONENT = np.array([[1, 1, 1], [1.5, 0, -1.5], [-0.75, 1.5, -0.75]], np.float32) / 3
"""From the logarithms of blue, green and red to brightness and two hues. Shade changes the first alone."""
COVER_MARGIN, MOST_COVER_SLACK = 2, 4  # cells around a known thing: always, and at most for the arm's error
LEAST_DROP = 0.05  # of the camera's height: a point nearer to its level is cast as if from there
ANTIALIAS = 0.8  # pixels of blur before resampling


@dataclass(frozen=True)
class Region:
    """A rectangle of the table: its least and greatest x and y in the base. A tray has walls `rim` high around it."""

    low: tuple[float, float]
    high: tuple[float, float]
    rim: float | None = None
    fixtures: Sequence[Sequence[Sequence[float]]] = ()
    """Known things nearby, such as other trays: each the points in the base that span it."""

    def holds(self, point: Array) -> bool:
        """Whether a point lies over it."""
        return bool(((point[:2] >= self.low) & (point[:2] <= self.high)).all())


@dataclass(frozen=True, eq=False)
class Grid:
    """Square cells in the table's plane. Columns run along the base's x, and rows along its y."""

    origin: Array
    """(3,) the middle of the first cell, in the base."""
    pitch: float
    shape: tuple[int, int]

    @classmethod
    def under(cls, frames: Sequence[Frame], table_z: float, region: Region | None = None) -> Grid | None:
        """Over what the frames show of the table, or of a region of it. None if they show nothing of it."""
        spans = [span for frame in frames if (span := _span(frame, table_z))]
        if not spans:
            return None
        points = np.vstack([points for points, _ in spans])
        low, high = points.min(axis=0), points.max(axis=0)
        if region:
            around = AROUND if region.rim is None else 0.0
            low, high = np.maximum(low, np.subtract(region.low, around)), np.minimum(high, np.add(region.high, around))
        if (high <= low).any():
            return None
        pitch = float(np.median([pitch for _, pitch in spans])) * (COARSER if len(frames) == 1 else 1)
        pitch = max(pitch, float((high - low).max()) / MOST_CELLS)
        columns, rows = (np.ceil((high - low) / pitch / NODE).astype(int) * NODE).tolist()
        return cls(np.append(low, table_z), pitch, (rows, columns))

    def cells(self, points: Array) -> Array:
        """The (..., 3) column, row and height of points in the base, all in cells."""
        return np.asarray((points - self.origin) / self.pitch)

    def points(self, cells: Array) -> Array:
        """The (..., 3) points in the base of (..., 2) columns and rows."""
        return np.asarray(self.origin + self.pitch * np.concatenate([cells, np.zeros_like(cells[..., :1])], axis=-1))


@dataclass(frozen=True, eq=False)
class Orthophoto:
    """One frame on a grid. Lengths are in cells."""

    colours: Array
    """(rows, columns, 3) float32 brightness and two hues, as logarithms."""
    shown: Array
    """Which cells are in the image."""
    covered: Array
    """Which cells a known thing hides, or may hide."""
    eye: Array
    """The camera's column, row and height."""
    slack: float
    """The standard deviation by which the arm's error shifts it."""
    unit: float
    """The image's width, over CELLS_ACROSS."""

    @classmethod
    def of(
        cls, frame: Frame, grid: Grid, known: Sequence[Array] = (), region: Region | None = None
    ) -> Orthophoto | None:
        """`known` things are each (n, 3) points in the base. None if the frame does not show the table."""
        if not (span := _span(frame, grid.origin[2])):
            return None
        assert frame.base_from_camera
        colours, shown = _resampled(frame, grid, span[1])
        eye = grid.cells(frame.base_from_camera.translation)
        arm = frame.arm_error or HOBBY_ARM
        slack = math.hypot(arm.position / grid.pitch, arm.angle * eye[2])
        covered = np.zeros(grid.shape, bool)
        for points in (*known, *map(np.array, region.fixtures if region else ())):
            covered |= filled_hull(cast(grid.cells(points), eye), grid.shape)
        if region and region.rim is not None:
            (left, near), (right, far) = region.low, region.high
            corners = grid.cells(np.array([(x, y, grid.origin[2]) for x in (left, right) for y in (near, far)]))
            for height in (0, region.rim / grid.pitch):
                inside = filled_hull(cast(np.add(corners, (0, 0, height)), eye), grid.shape)
                covered |= ~inside | ~np.pad(inside[1:-1, 1:-1], 1)
        covered = grown(covered, COVER_MARGIN + min(2 * slack, MOST_COVER_SLACK))
        return cls(colours, shown, covered, eye, slack, span[1] / grid.pitch)

    @cached_property
    def open(self) -> Array:
        """Which cells show the table, or something unknown."""
        return np.asarray(self.shown & ~self.covered)

    @cached_property
    def slopes(self) -> Array:
        """(rows, columns, 2): the brightness's gradient."""
        smooth = cv2.GaussianBlur(self.colours[..., 0], (0, 0), 1.0)
        return cv2.merge([cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)]) * self.shown[..., None]

    def along_rays(self, cells: Array, heights: Array) -> Array:
        """(h, n, 3): the points at each of some heights that show in (n, 2) cells."""
        places = cells - self.lean(cells) * heights[:, None, None]
        return np.dstack([places, np.broadcast_to(heights[:, None], places.shape[:2])])

    def lean(self, cells: Array) -> Array:
        """(..., 2): how far a point over these columns and rows is displaced, for each cell of its height."""
        return np.asarray((cells - self.eye[:2]) / self.eye[2])


def cast(cells: Array, eye: Array) -> Array:
    """Where the rays from an eye through (..., 3) points meet the table, as (..., 2) columns and rows."""
    drop = np.maximum(eye[2] - cells[..., 2:], LEAST_DROP * eye[2])
    return np.asarray(eye[:2] + (cells[..., :2] - eye[:2]) * eye[2] / drop)


def filled_hull(cells: Array, shape: tuple[int, ...]) -> Array:
    """The mask of the convex hull of (n, 2) columns and rows."""
    mask = np.zeros(shape, np.uint8)
    if len(cells):
        cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(cells).astype(np.int32)), 1)
    return mask.view(bool)


def cells_of(mask: Array) -> Array:
    """The (n, 2) columns and rows that are set."""
    return np.argwhere(mask)[:, ::-1]


def some_of(mask: Array, count: int) -> Array:
    """At most so many of `cells_of`, spread over all of them."""
    return np.random.default_rng(0).permutation(cells_of(mask))[:count]


def disc(radius: float) -> Array:
    """A structuring element."""
    offsets = np.arange(-round(radius), round(radius) + 1)
    return (np.hypot(offsets, offsets[:, None]) <= round(radius) + 0.45).astype(np.uint8)


def grown(mask: Array, radius: float) -> Array:
    """A mask with all cells within a radius of it."""
    return cv2.dilate(mask.astype(np.uint8), disc(radius)).view(bool)


def sampled(values: Array, places: Array, outside: int = 0) -> Array:
    """An image at (m, n, 2) columns and rows, between its pixels too."""
    columns, rows = cv2.split(places.astype(np.float32))
    return cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderValue=outside)


def local_mean(values: Array, mask: Array, sigma: float) -> Array:
    """Around each cell, the mean of the (rows, columns, 3) values in a mask; zero far from it."""
    rows, columns = mask.shape
    sums, counts = (
        cv2.GaussianBlur(cv2.resize(one, (columns // 4, rows // 4), interpolation=cv2.INTER_AREA), (0, 0), sigma / 4)
        for one in (cv2.copyTo(values, mask.view(np.uint8)), mask.astype(np.float32))
    )
    return cv2.resize(sums / (counts[..., None] + 0.02), (columns, rows))


def _span(frame: Frame, table_z: float) -> tuple[Array, float] | None:
    """(n, 2) points of the table all over an image, and the pitch that suits it."""
    lens, camera = frame.lens, frame.base_from_camera
    if not (lens and camera) or (height := camera.translation[2] - table_z) <= 0:
        return None
    pixels = np.stack(np.meshgrid(np.linspace(0, lens.width, 25), np.linspace(0, lens.height, 19)), axis=-1)
    rays = lens.rays(pixels.reshape(-1, 2)) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    if not len(rays := rays[-rays[:, 2] > GRAZING]):
        return None
    distances = height / -rays[:, 2]
    usual = float(np.median(distances))
    points = (camera.translation + rays * distances[:, None])[distances < FARTHEST * usual]
    return points[:, :2], usual * lens.width / lens.focal / CELLS_ACROSS


def _resampled(frame: Frame, grid: Grid, own_pitch: float) -> tuple[Array, Array]:
    assert frame.lens
    assert frame.base_from_camera
    # Two pixels a cell at most, so that fine texture does not alias.
    scale = min(2 * CELLS_ACROSS * own_pitch / grid.pitch / frame.lens.width, 1.0)
    lens = frame.lens.resized(max(round(frame.lens.width * scale), 1), max(round(frame.lens.height * scale), 1))
    image = cv2.resize(frame.image, (lens.width, lens.height), interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), ANTIALIAS)
    rows, columns = grid.shape
    nodes = np.meshgrid(*((np.arange(-1, size // NODE + 1) + 0.5) * NODE - 0.5 for size in (columns, rows)))
    points = frame.base_from_camera.inverse().apply(grid.points(np.stack(nodes, axis=-1)))
    pixels = lens.project(points)
    distances = np.linalg.norm(points, axis=-1)
    usual = own_pitch * CELLS_ACROSS * lens.focal / lens.width
    # Beyond the image's corners, distortion can fold a point back inside.
    ahead = np.hypot(points[..., 0], points[..., 1]) < points[..., 2] * math.hypot(lens.width, lens.height) / lens.focal
    pixels[~ahead | (distances > FARTHEST * usual)] = -1e6
    sources = cv2.resize(pixels.astype(np.float32), None, fx=NODE, fy=NODE)[NODE:-NODE, NODE:-NODE]
    clear = np.ones(frame.image.shape[:2], np.uint8) if frame.mask is None else (frame.mask == 0).astype(np.uint8)
    clear = cv2.resize(clear, (lens.width, lens.height), interpolation=cv2.INTER_NEAREST)
    shown = cv2.erode(sampled(clear, sources), disc(1)).view(bool)
    flat = sampled(image, sources)
    flat = cv2.cvtColor(flat, cv2.COLOR_GRAY2BGR) if flat.ndim == 2 else flat
    flat[~shown] = cv2.mean(flat, shown.view(np.uint8))[:3]  # so that no filter meets an edge there
    return cv2.transform(cv2.LUT(flat, np.log(np.arange(256, dtype=np.float32) + BLACK)), OPPONENT), shown
