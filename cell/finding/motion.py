"""Where a part will be next: a Kalman filter of constant velocity that learns how hard the part accelerates."""

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import step_between, stepped

FIRST_SPEED = 0.1  # diameters, and radians, a frame: how fast a part just found may be moving
LEAST_ACCELERATION = 0.003  # likewise, a frame squared
_ADVANCE = np.block([[np.eye(6), np.eye(6)], [np.zeros((6, 6)), np.eye(6)]])


class Motion:
    """A pose in a frame that stands still: the base, or else the camera. Time is counted in frames."""

    def __init__(self, pose: Array, covariance: Array, diameter: float) -> None:
        self._units = np.repeat([diameter, 1.0], 3) ** 2
        self.pose, self.velocity = pose, np.zeros(6)
        self._covariance = np.diag(np.concatenate([np.zeros(6), FIRST_SPEED**2 * self._units]))
        self._covariance[:6, :6] = covariance
        self._agitation, self._updates = (0.3 * FIRST_SPEED) ** 2, 0

    @property
    def covariance(self) -> Array:
        return self._covariance[:6, :6]

    def advance(self, frames: float) -> None:
        advance = _ADVANCE if frames == 1 else np.eye(12) + frames * np.eye(12, k=6)
        self.pose = stepped(self.pose, frames * self.velocity)
        self._covariance = advance @ self._covariance @ advance.T
        self._covariance += (self._agitation + LEAST_ACCELERATION**2) * frames**3 * self._jolt

    @property
    def _jolt(self) -> Array:
        return np.kron([[0.5, 0.6], [0.6, 1]], np.diag(self._units))

    def update(self, pose: Array, covariance: Array) -> None:
        """Take on a pose that was fitted under this prediction, and its posterior covariance."""
        surprise = step_between(self.pose, pose)
        gain = np.linalg.solve(self.covariance, self._covariance[:6]).T
        change = gain[6:] @ surprise
        self._covariance += gain @ (covariance - self.covariance) @ gain.T
        self.pose, self.velocity, self._updates = pose, self.velocity + change, self._updates + 1
        if self._updates > 1:  # the first change is the speed itself
            self._agitation += 0.3 * (float(change**2 @ (1 / self._units)) / 3 - self._agitation)
