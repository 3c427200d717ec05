"""Where the views converge, which is where the part is; and what is wrong with poses that do not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose

FARTHEST = 20.0  # metres; no arm scans from there, so such numbers are millimetres
LEAST_SPAN = math.radians(8)


@dataclass(frozen=True)
class Focus:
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
    across, trust = np.eye(3) - axes[:, :, None] * axes[:, None, :], np.ones(len(poses))
    half_view = min(max(lens.width / lens.fx, lens.height / lens.fy) / 2, 1.0)
    for _ in range(4):
        normal, target = np.einsum("v,vij->ij", trust, across), np.einsum("v,vij,vj->i", trust, across, eyes)
        if table_z is not None:  # a gantry's axes are parallel, and meet nowhere
            normal[2, 2], target[2] = normal[2, 2] + 0.01 * trust.sum(), target[2] + 0.01 * trust.sum() * table_z
        point = np.linalg.lstsq(normal, target, rcond=1e-6)[0] if box is None else box.mean(axis=0)
        depths = ((point - eyes) * axes).sum(axis=1)
        misses = np.linalg.norm(np.einsum("vij,vj->vi", across, point - eyes), axis=1)
        trust = 1 / (1 + (misses / (3 * np.median(misses) + 1e-12)) ** 2)
    sees = misses < half_view * depths
    if sees.mean() < 0.7:
        return None
    distance = float(np.median(depths[sees]))
    towards = (eyes[sees] - point) / np.linalg.norm(eyes[sees] - point, axis=1, keepdims=True)
    radius = distance * half_view if box is None else float(np.linalg.norm(box[1] - box[0])) * 0.75
    return Focus(point, distance, radius, math.acos(np.clip((towards @ towards.T).min(), -1, 1)))


def fault_in(base_from_cameras: Sequence[Pose], lens: Lens, table_z: float | None, box: Array | None) -> str | None:
    """Why no part can be learned from these poses, if the poses alone show that."""
    eyes = np.array([pose.translation for pose in base_from_cameras])
    focus = find_focus(base_from_cameras, lens, table_z, box)
    if np.ptp(eyes, axis=0).max() < 1e-3 or (focus and focus.span < LEAST_SPAN):
        return (
            f"All {len(eyes)} views look from nearly the same place, so they have no baseline and fix no depth. "
            "Move the camera around the part, over 30° or more."
        )
    if focus and focus.distance > FARTHEST:
        return (
            f"The views converge {focus.distance:.0f} m from the camera. Read as millimetres, the poses would fit: "
            "give them in metres."
        )
    if focus is None and box is not None and find_focus(base_from_cameras, lens, table_z):
        return f"Most views do not show the box {box.tolist()}. Give its corners in metres, in the base frame."
    if focus is None:
        inverted = find_focus([pose.inverse() for pose in base_from_cameras], lens, None)
        flipped = find_focus([pose @ Pose.from_rotvec([math.pi, 0, 0]) for pose in base_from_cameras], lens, None)
        if flipped:
            advice = "They would if the camera looked along -z: give OpenCV's axes, with x right, y down and z forward."
        elif inverted:
            advice = "Inverted, they would: give base_from_camera, the camera's pose in the base frame."
        else:
            advice = "Check that they are the camera's poses, not the flange's, with the quaternion as qx, qy, qz, qw."
        if (other := flipped or inverted) and other.distance > FARTHEST:
            advice += " They also seem to be in millimetres: give them in metres."
        return f"The {len(eyes)} poses do not converge on anything. {advice}"
    if table_z is not None and np.median(eyes[:, 2]) < table_z:
        return (
            f"The camera is below the table at z = {table_z:g} m. Give the table's height in metres, in the base frame."
        )
    return None
