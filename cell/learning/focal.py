"""The focal length that a scan's images show, by their perspective alone.

From one distance, a wrong focal length looks like a part of another size, and the arm's poses fit either. So the poses
are set free: what is left is how much nearer things look larger.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.learning.corrections import POSE, WITH_FOCAL, reduced_equations
from cell.learning.scan import Scan

SIGNIFICANT = 3.5  # standard deviations
FREE = 0.3  # radians, and shares of the distance: a prior this wide only holds the frame and the scale still


class FocalError(NamedTuple):
    """The log of the focal length that the images show over the stated one."""

    log_ratio: float
    deviation: float

    @property
    def proven(self) -> float:
        """The share by which that puts the model's size off; 0 if it may be chance."""
        return abs(self.log_ratio) if abs(self.log_ratio) > SIGNIFICANT * self.deviation else 0.0


def focal_error(scan: Scan) -> FocalError:
    """One Gauss-Newton step on all poses and one focal length."""
    count = len(scan.key_views)
    information, gradient = reduced_equations(scan.key_views.views, scan.pieces, scan.matches, WITH_FOCAL)
    shared = np.column_stack([np.kron(np.eye(count), np.eye(WITH_FOCAL, POSE)), np.tile(np.eye(WITH_FOCAL)[-1], count)])
    widths = FREE * np.append(np.tile(np.repeat([scan.focus.distance, 1], 3), count), 1)
    covariance = np.linalg.inv(shared.T @ information @ shared + np.diag(widths**-2))
    # Where few edges agree across the views, many of those are outlines that slide, or chance.
    deviation = math.sqrt(covariance[-1, -1]) / max(scan.agreement(), 1e-3)
    return FocalError(float(covariance[-1] @ (shared.T @ gradient)), deviation)
