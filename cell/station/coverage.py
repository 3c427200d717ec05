"""What a set of views has seen: of a part's sides, and of the work area."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.mixture.directions import SIDES

FACING = math.cos(math.radians(68))
VIEWS_A_SIDE = 3
NEAR = math.cos(math.radians(15))


def hemisphere(count: int, lowest: float) -> Array:
    """(count, 3) evenly spread unit vectors at least `lowest` above the horizon, steepest first."""
    height = np.linspace(1, math.sin(lowest), count + 1)[1:]
    around, radius = np.arange(count) * math.pi * (3 - math.sqrt(5)), np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(around), radius * np.sin(around), height])


def directions_of(cameras: Sequence[Pose], spot: ArrayLike) -> Array:
    """(m, 3) unit vectors from `spot` to each camera."""
    offsets = np.reshape([camera.translation for camera in cameras], (-1, 3)) - spot
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Coverage:
    """How a part has been seen. For merged scans, give the cameras in the part's frame."""

    views_a_side: Array
    """How many views face each of `SIDES`."""
    share: float
    """Of all directions over 20° above the table, those within 15° of a view."""

    @classmethod
    def of(cls, cameras: Sequence[Pose], spot: ArrayLike = (0, 0, 0)) -> Coverage:
        """How well cameras at these poses surround a spot."""
        directions = directions_of(cameras, spot)
        around = np.arange(len(SIDES)) * 2 * np.pi / len(SIDES)
        facing = directions[:, :2] @ (np.cos(around), np.sin(around)) > FACING
        near = hemisphere(500, math.radians(20)) @ directions.T > NEAR
        return cls(facing.sum(axis=0), float(near.any(axis=1).mean()))

    @property
    def unseen(self) -> list[str]:
        """The sides too seldom seen to be learned, named by the way they face."""
        return [side for side, views in zip(SIDES, self.views_a_side, strict=True) if views < VIEWS_A_SIDE]

    def best_turn(self, scan: Coverage | None = None) -> float | None:
        """The yaw to give the part, from how it lies in this coverage, so that `scan` (default: the same views again)
        shows the most new sides. Anticlockwise from above; None if no turn shows anything new.
        """
        wanted = np.maximum(VIEWS_A_SIDE - self.views_a_side, 0)
        offered = (scan or self).views_a_side
        steps = (4, 3, -3, 2, -2, 1, -1)
        gains = [np.minimum(wanted, np.roll(offered, -step)).sum() for step in steps]
        return steps[np.argmax(gains)] * 2 * math.pi / len(SIDES) if max(gains) else None


def in_picture(lens: Lens, base_from_camera: Pose, points: Array, radius: float) -> Array:
    """Which of (m, 3) points are in the image with a ball of `radius` around them."""
    points_camera = base_from_camera.inverse().apply(points)
    depth = np.maximum(points_camera[:, 2], 1e-9)
    # Beyond the image's corners, distortion can fold a point back inside.
    ahead = np.hypot(*points_camera[:, :2].T) < 1.5 * depth * math.hypot(lens.width, lens.height) / (2 * lens.focal)
    pixels, border = lens.project(points_camera), (lens.focal * radius / depth)[:, None]
    return ahead & ((pixels >= border) & (pixels <= (lens.width - 1, lens.height - 1) - border)).all(axis=1)
