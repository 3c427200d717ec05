"""Where a part will be next: a Kalman filter of constant velocity that learns how hard the part accelerates."""

import numpy as np

from cell.core.arrays import Array
from cell.estimation.linear import inverse
from cell.geometry.pose import step_between, stepped

FIRST_SPEED = 0.1  # diameters, and radians, a frame: how fast a part just found may be moving
LEAST_ACCELERATION = 0.004  # likewise, a frame squared
FIRST_ACCELERATION = 0.3  # of FIRST_SPEED, in a frame
ADAPTATION = 0.3  # the weight of the latest frame in the mean squared acceleration
PROCESS_NOISE = [[0.5, 0.6], [0.6, 1]]  # of pose and velocity; white acceleration would give 1/3, 1/2 and 1
_STAY, _DRIFT = np.eye(12), np.eye(12, k=6)


class Motion:
    """A pose in a frame that stands still: the base, or else the camera. Time is counted in frames."""

    def __init__(self, pose: Array, covariance: Array, diameter: float) -> None:
        self._units = np.repeat([diameter, 1.0], 3) ** 2
        self._process_noise = np.kron(PROCESS_NOISE, np.diag(self._units))
        self.pose, self.velocity = pose, np.zeros(6)
        self._covariance = np.diag(np.concatenate([np.zeros(6), FIRST_SPEED**2 * self._units]))
        self._covariance[:6, :6] = covariance
        self._squared_acceleration = (FIRST_ACCELERATION * FIRST_SPEED) ** 2
        self._updates = 0

    @property
    def covariance(self) -> Array:
        """6×6, of the pose."""
        return self._covariance[:6, :6].copy()

    def advance(self, frames: float) -> None:
        """The Kalman filter's prediction."""
        advance = _STAY + frames * _DRIFT
        self.pose = stepped(self.pose, frames * self.velocity)
        self._covariance = advance @ self._covariance @ advance.T
        self._covariance += (self._squared_acceleration + LEAST_ACCELERATION**2) * frames**3 * self._process_noise

    def update(self, pose: Array, covariance: Array) -> None:
        """Take on a pose that was fitted under this prediction, and its posterior covariance."""
        predicted = self.covariance
        gain = self._covariance[:, :6] @ inverse(predicted)
        change = gain[6:] @ step_between(self.pose, pose)
        self._covariance += gain @ (covariance - predicted) @ gain.T
        self.pose = pose
        self.velocity = self.velocity + change
        self._updates = self._updates + 1
        if self._updates > 1:  # the first change is the speed itself
            self._squared_acceleration += ADAPTATION * (
                float(change @ (change / self._units)) / 3 - self._squared_acceleration
            )
