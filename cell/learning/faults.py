"""Why a scan gives no model, or would give a wrong one, in words that say what to do."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.learning.focal import FocalError
from cell.learning.focus import LEAST_SPAN, Focus, find_focus
from cell.learning.scan import Scan

FARTHEST = 20.0  # metres; no arm scans from there, so such numbers are millimetres
MOST_FOCAL_ERROR = 0.02  # a smaller one goes into the model's `scale_error`
SAME_SIDE, LIKE_ANGLE = 0.6, 0.1  # radians between two views, and between two such angles
BROKEN = 0.6  # of the usual likeness of two views
TOO_ALIKE = "The views are too alike to fix any depth. Move the camera around the part, over 30° or more."
OR_INVERTED = " Inverted, the poses would converge too: they must be base_from_camera."
LEAST_BASELINE = 1e-3  # metres
SHOWN = 0.6  # the responsibility from which a view shows a component
FEWEST_VIEWS, FEWEST_EDGES = 4, 30  # on each side of a moment at which the part may have moved
MOSTLY, SOMETIMES = 0.5, 0.2  # shares of one side's views that show a component
LASTING = 0.4  # the share of the components that show on both sides, under which the part has changed


def fault_in_poses(
    base_from_cameras: Sequence[Pose], lens: Lens, table_z: float | None, box: Array | None
) -> str | None:
    """Why no part can be learned from these poses, if the poses alone show that."""
    eyes = np.array([pose.translation for pose in base_from_cameras])
    focus = find_focus(base_from_cameras, lens, table_z, box)
    if fault := _fault_in_axes(base_from_cameras, lens, table_z):
        return fault
    if np.ptp(eyes, axis=0).max() < LEAST_BASELINE or (focus and focus.span < LEAST_SPAN):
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
        inverted = _inverted_focus(base_from_cameras, lens)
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


def _fault_in_axes(base_from_cameras: Sequence[Pose], lens: Lens, table_z: float | None) -> str | None:
    """If it is the poses' x axes that point down at the part, as a body frame's do.

    Those of a camera on its side converge too, but upward. Those of inverted poses converge if the part lies near the
    base's x axis, but high above the table.
    """
    body_from_optical = Pose.from_rotation(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))
    optical = [pose @ body_from_optical for pose in base_from_cameras]
    focus = find_focus(optical, replace(lens, fx=2 * lens.fx, fy=2 * lens.fy), None)
    if focus is None or focus.span <= 3 * LEAST_SPAN or np.mean([pose.rotation[2, 2] for pose in optical]) > 0:
        return None
    inverted = _inverted_focus(base_from_cameras, lens)
    if inverted and table_z is not None and focus.point[2] - table_z > focus.distance / 2:
        return None
    return (
        f"The {len(optical)} poses converge along their x axes, as those of ROS's camera_link do (x forward, z up). "
        "Give the optical frame's poses, with x right, y down and z forward."
    ) + (OR_INVERTED if inverted and table_z is None else "")


def _inverted_focus(base_from_cameras: Sequence[Pose], lens: Lens) -> Focus | None:
    return find_focus([pose.inverse() for pose in base_from_cameras], lens, None)


def fault_in_lens(error: FocalError) -> str | None:
    """If the images show another focal length than was given. Locating would err by it too, so it is refused."""
    if error.proven <= MOST_FOCAL_ERROR:
        return None
    share = abs(math.expm1(-error.log_ratio)) - error.deviation
    how, size = ("long", "small") if error.log_ratio < 0 else ("short", "large")
    return (
        f"The images show that the focal length is too {how}, by {share:.0%} or more, so the model would be too "
        f"{size}. Calibrate the camera at this zoom, focus and image size with `cell calibrate`, and learn again."
    )


def fault_in_time(scan: Scan) -> str | None:
    """If the views before some moment show other edges than those after it, though they look from the same sides."""
    order, part = np.argsort(scan.key_views.numbers), scan.part()
    shown = scan.matches.shares[part][:, order] > SHOWN
    angles = scan.angles[np.ix_(order, order)]
    likeness = _likeness(shown, scan.matches.ratios[part][:, order] >= 0)
    for moment in range(FEWEST_VIEWS, len(order) - FEWEST_VIEWS + 1):
        close = angles[:moment, moment:] < SAME_SIDE
        before, after = shown[:, :moment][:, close.any(axis=1)], shown[:, moment:][:, close.any(axis=0)]
        if min(before.shape[1], after.shape[1]) >= FEWEST_VIEWS:
            then, now = before.mean(axis=1) > MOSTLY, after.mean(axis=1) > MOSTLY
            lasting = then & (after.mean(axis=1) > SOMETIMES) | now & (before.mean(axis=1) > SOMETIMES)
            changed = min(then.sum(), now.sum()) >= FEWEST_EDGES and lasting.sum() < LASTING * (then | now).sum()
            if changed and _is_a_break(likeness, angles, moment):
                return (
                    f"The part seems to have moved at about {scan.key_views.names[order[moment]]}: later views show "
                    "its edges elsewhere. Scan it again, or give the images before and after as two scans."
                )
    return None


def _likeness(shown: Array, in_view: Array) -> Array:
    """(V, V): of the components that two views both have in their images, the share of one's that the other shows."""
    own = shown.T.astype(float) @ in_view
    return 2 * (shown.T.astype(float) @ shown) / (own + own.T + 1)


def _is_a_break(likeness: Array, angles: Array, moment: int) -> bool:
    """Whether views across a moment are much less alike than views as far apart on one side of it.

    A tall part's edges change quickly with the view, at any moment.
    """
    later = np.arange(len(angles)) >= moment
    across = later[:, None] != later
    close, together = across & (angles < SAME_SIDE), ~across & np.isfinite(angles)
    weights = np.exp(-0.5 * np.minimum(np.abs(angles[close][:, None] - angles[together]) / LIKE_ANGLE, 20) ** 2)
    usual = weights @ likeness[together] / weights.sum(axis=1)
    return bool(likeness[close].mean() < BROKEN * usual.mean())


def why_no_part(base_from_cameras: Sequence[Pose], lens: Lens, poses_hold: bool) -> str:
    """The likely cause of a scan that shows nothing."""
    if poses_hold:
        return "The views show no part, only the table. Put the part where the camera looks, and light its edges."
    inverted = _inverted_focus(base_from_cameras, lens)
    return (
        "The views show no part: no edges above the table agree across them. Put the part where the camera looks, "
        "light it so that its edges show, and check the intrinsics, that each pose belongs to its image, and that the "
        "camera does not mirror its images."
    ) + (OR_INVERTED if inverted else "")
