"""What a table says about a part that rests on it: its height and its tilt, as well as the arm knows its own pose."""

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.core.linear import inverse
from cell.geometry.frame import ArmError
from cell.geometry.vectors import cross, dot, origin, rotate, row, set_row, vector

HOBBY_ARM = ArmError(0.0025, math.radians(0.6))
UNEVENNESS = ArmError(0.00005, 0.0005)  # of any table, and of how a part sits on it


@dataclass(frozen=True, eq=False)
class Support:
    """A part's resting plane on the table. The arm is as good as it is said to be, or else no better than a hobby's."""

    table_from_camera: Array
    plane: Array
    """n · x + d = 0 in the part's frame."""
    stated: ArmError

    @property
    def doubted(self) -> ArmError:
        return ArmError(max(2 * self.stated.position, HOBBY_ARM.position), max(2 * self.stated.angle, HOBBY_ARM.angle))

    def loosely(self, camera_from_part: Array) -> tuple[Array, Array]:
        """The table's information Λ about the pose if the arm is doubted, and Λ times the step that it asks for."""
        step, directions, variances = self._offence(camera_from_part, self.doubted)
        weighted = directions.T / variances
        return weighted @ directions, weighted @ step

    def tightly(self, camera_from_part: Array, covariance: Array) -> tuple[Array, Array, ArmError]:
        """Believe the stated arm as far as a fit made under the doubted one agrees with it.

        Returns the step to the improved pose, its covariance, and the arm's error as it now appears.
        """
        doubted = self.doubted
        step, directions, tight = self._offence(camera_from_part, self.stated)
        shared = covariance @ directions.T
        spread = directions @ shared
        spread.flat[::4] += tight
        precision = inverse(spread)
        # Savage and Dickey: the Bayes factor is the posterior density at no offence over the prior's. That posterior
        # is Student's t with 4 degrees of freedom, because a fit now and then takes one edge for its neighbour.
        narrowing = math.prod(self._offence(camera_from_part, doubted)[2].tolist()) * np.linalg.det(precision)
        log_odds = 3 + 0.5 * math.log(narrowing) - 3.5 * math.log1p(step @ precision @ step / 4)
        trust, gain = 1 / (1 + math.exp(min(-log_odds, 50))), shared @ precision
        move = gain @ step
        covariance = covariance - trust * (gain @ shared.T - (1 - trust) * move[:, None] * move)
        return trust * move, covariance, self.stated if trust > 0.5 else doubted

    def _offence(self, camera_from_part: Array, error: ArmError) -> tuple[Array, Array, Array]:
        position, angle = math.hypot(error.position, UNEVENNESS.position), math.hypot(error.angle, UNEVENNESS.angle)
        return _offence(self.table_from_camera, self.plane, camera_from_part, position, angle)


@kernel
def _offence(
    table_from_camera: Array, plane: Array, pose: Array, position: float, angle: float
) -> tuple[Array, Array, Array]:
    """The rise and the two tilts that would set the part on the table; their 3×6 directions; their variances."""
    step, directions, variances = np.empty(3), np.zeros((3, 6)), np.full(3, angle * angle)
    up, (x, y, _) = row(table_from_camera, 2), rotate(table_from_camera, rotate(pose, vector(plane)))
    step[0], step[1], step[2] = plane[3] - dot(up, origin(pose)) - table_from_camera[2, 3], y, -x
    set_row(directions, 0, up)
    for tilt in range(2):
        set_row(directions[:, 3:], 1 + tilt, row(table_from_camera, tilt))
    lever = cross(up, origin(pose))
    variances[0] = position * position + angle * angle * dot(lever, lever)
    return step, directions, variances
