"""Where the views converge, which is where the part is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose

LEAST_SPAN = math.radians(8)  # between two views; less fixes no depth
TABLE_WEIGHT = 0.01  # of the optical axes' weight: the table decides only where they are parallel
OUTLIER = 3  # times the median distance from an axis, at which a view counts half
IN_SIGHT = 0.7  # the share of the views that must show the point
BOX_RADIUS = 0.75  # of a box's diagonal


@dataclass(frozen=True)
class Focus:
    """The point that the views look at, and their usual distance from it."""

    point: Array
    distance: float
    radius: float
    """How far from the point a part could reach, and still be in most pictures."""
    span: float
    """The widest angle between two views."""


def find_focus(
    base_from_cameras: Sequence[Pose], lens: Lens, table_z: float | None, box: Array | None = None
) -> Focus | None:
    """The middle of the box, or else the point nearest to the optical axes; None unless most views have it in sight."""
    poses = np.array([pose.matrix for pose in base_from_cameras])
    eyes, axes = poses[:, :3, 3], poses[:, :3, 2]
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    trust = np.ones(len(poses))
    half_view = min(max(lens.width / lens.fx, lens.height / lens.fy) / 2, 1.0)
    for _ in range(4):
        normal, target = np.einsum("v,vij->ij", trust, across), np.einsum("v,vij,vj->i", trust, across, eyes)
        if table_z is not None:  # a gantry's axes are parallel, and meet nowhere
            normal[2, 2] += TABLE_WEIGHT * trust.sum()
            target[2] += TABLE_WEIGHT * trust.sum() * table_z
        point = np.linalg.lstsq(normal, target, rcond=1e-6)[0] if box is None else box.mean(axis=0)
        depths = ((point - eyes) * axes).sum(axis=1)
        residuals = np.linalg.norm(np.einsum("vij,vj->vi", across, point - eyes), axis=1)
        trust = 1 / (1 + (residuals / (OUTLIER * np.median(residuals) + 1e-12)) ** 2)
    sees = residuals < half_view * depths
    if sees.mean() < IN_SIGHT:
        return None
    distance = float(np.median(depths[sees]))
    towards = (eyes[sees] - point) / np.linalg.norm(eyes[sees] - point, axis=1, keepdims=True)
    radius = distance * half_view if box is None else float(np.linalg.norm(box[1] - box[0])) * BOX_RADIUS
    return Focus(point, distance, radius, math.acos(np.clip((towards @ towards.T).min(), -1, 1)))
