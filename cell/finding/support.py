"""What a table says about a part that rests on it: its height and its tilt, as well as the arm knows its own pose."""

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.finding.pose_em import arm_covariance
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose

HOBBY_ARM = ArmError(0.0025, math.radians(0.6))


def table_from_camera(frame: Frame, table_z: float | None) -> Pose | None:
    if table_z is None or frame.base_from_camera is None:
        return None
    return Pose.from_translation((0, 0, -table_z)) @ frame.base_from_camera


@dataclass(frozen=True, eq=False)
class Support:
    """A part's resting plane on the table. The arm is as good as it is said to be, or else no better than a hobby's."""

    table_from_camera: Pose
    plane: Array
    """n · x + d = 0 in the part's frame."""
    stated: ArmError

    @property
    def doubted(self) -> ArmError:
        return ArmError(max(2 * self.stated.position, HOBBY_ARM.position), max(2 * self.stated.angle, HOBBY_ARM.angle))

    def offence(self, camera_from_part: Array) -> tuple[Array, Array]:
        """The step that would set the part on the table, as a height and two tilts; and their 3×6 directions."""
        table = self.table_from_camera.matrix
        x, y, _ = table[:3, :3] @ (camera_from_part[:3, :3] @ self.plane[:3])
        directions = np.zeros((3, 6))
        directions[0, :3], directions[1:, 3:] = table[2, :3], table[:2, :3]
        return np.array([self.plane[3] - table[2] @ camera_from_part[:, 3], y, -x]), directions

    def loosely(self, camera_from_part: Array) -> tuple[Array, Array]:
        """The table's information [Λ | Λ step] about the pose, if the arm is doubted."""
        step, directions = self.offence(camera_from_part)
        weighted = directions.T @ np.linalg.inv(directions @ arm_covariance(camera_from_part, self.doubted) @ directions.T)
        return weighted @ directions, weighted @ step

    def tightly(self, camera_from_part: Array, covariance: Array) -> tuple[Array, Array, ArmError]:
        """Believe the stated arm as far as a fit made under the doubted one agrees with it.

        Returns the step to the improved pose, its covariance, and the arm's error as it now appears.
        """
        step, directions = self.offence(camera_from_part)
        tight, loose = (directions @ arm_covariance(camera_from_part, e) @ directions.T for e in (self.stated, self.doubted))
        spread = directions @ covariance @ directions.T + tight
        inverse = np.linalg.inv(spread)
        # Savage and Dickey: the Bayes factor is the posterior density at no offence over the prior's. That posterior
        # is Student's t with 4 degrees of freedom, because a fit now and then takes one edge for its neighbour.
        log_odds = 3 + 0.5 * math.log(np.linalg.det(loose) / np.linalg.det(spread)) - 3.5 * math.log1p(step @ inverse @ step / 4)
        trust, gain = 1 / (1 + math.exp(min(-log_odds, 50))), covariance @ directions.T @ inverse
        move = gain @ step
        covariance = covariance - trust * gain @ directions @ covariance + trust * (1 - trust) * np.outer(move, move)
        return trust * move, covariance, self.stated if trust > 0.5 else self.doubted
