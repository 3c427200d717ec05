"""Why a scan gives no model, or would give a wrong one, in words that say what to do."""

import math
from collections.abc import Sequence

import numpy as np

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.learning.focus import LEAST_SPAN, find_focus
from cell.learning.scan import LONG_RUN, TABLE_DOUBT, Scan

FARTHEST = 20.0  # metres; no arm scans from there, so such numbers are millimetres
TOO_ALIKE = "The views are too alike to fix any depth. Move the camera around the part, over 30° or more."


def fault_in_poses(
    base_from_cameras: Sequence[Pose], lens: Lens, table_z: float | None, box: Array | None
) -> str | None:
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


def fault_in_table(scan: Scan) -> str | None:
    """If the edges show the table at another height than was given. A box overrules them."""
    if scan.table_z is None or scan.bounds is not None:
        return None
    doubt, part = TABLE_DOUBT * scan.focus.distance, scan.pieces.means[scan.part()]
    if len(part) and np.count_nonzero(scan.on_table) < 20 and np.percentile(part[:, 2], 5) > scan.table_z + doubt:
        level = float(np.percentile(part[:, 2], 5))
        lowest, rest = part[part[:, 2] < level + doubt / 2], part[part[:, 2] > level + doubt / 2]
        # A part may overhang so that its foot is never seen. But marks that lie all around it are on the table.
        if len(rest) >= 20 and np.ptp(lowest[:, :2], axis=0).prod() > 2.5 * np.ptp(rest[:, :2], axis=0).prod():
            return _table_elsewhere(scan.table_z, level)
    if scan.agreement() < 0.6:
        trial = Scan(scan.key_views.boldest(), scan.focus, None, None)
        trial.key_views.views.poses[:] = scan.key_views.views.poses
        trial.sow(range(0, len(scan.key_views), 1 + len(scan.key_views) // 5), LONG_RUN)
        heights = trial.pieces.means[trial.evidence > 25, 2]
        if len(heights) >= 40 and np.mean(heights < scan.table_z - doubt) > 0.5:  # more than a mirror could show
            return _table_elsewhere(scan.table_z, float(np.percentile(heights, 10)))
    return None


def _table_elsewhere(given: float, seen: float) -> str:
    return (
        f"The table was given at z = {given:g} m, but the views show it at about z = {seen:.3f} m. Give that height. "
        "If the part stands on something, give the top of that, or bound the part with a box."
    )


def why_no_part(base_from_cameras: Sequence[Pose], lens: Lens, poses_hold: bool) -> str:
    if poses_hold:
        return "The views show no part, only the table. Put the part where the camera looks, and light its edges."
    inverted = find_focus([pose.inverse() for pose in base_from_cameras], lens, None)
    return (
        "The views show no part: no edges above the table agree across them. Put the part where the camera looks, "
        "light it so that its edges show, and check the lens and that each pose belongs to its picture."
    ) + (" Inverted, the poses would converge too: they must be base_from_camera." if inverted else "")
