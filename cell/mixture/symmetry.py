"""The turns that leave a part looking the same."""

import math
from dataclasses import dataclass, field

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.pose import Pose
from cell.geometry.vectors import dot, minus, row, transform


@dataclass(frozen=True, eq=False)
class Symmetry:
    turns: Array = field(default_factory=lambda: np.eye(4)[None])
    """(S, 4, 4) part_from_part, the identity first. A round part has that alone, or a flip as well."""
    axis: Array | None = None
    """A round part's axis, about which any turn is as good as any other."""
    centre: Array = field(default_factory=lambda: np.zeros(3))
    """A point that every turn leaves in place."""

    def __str__(self) -> str:
        if self.axis is not None:
            return "round"
        return f"{len(self.turns)}-fold" if len(self.turns) > 1 else "none"

    @property
    def is_any(self) -> bool:
        return self.axis is not None or len(self.turns) > 1

    def nearest(self, a_from_part: Pose, rotation: Array) -> Pose:
        """Of the poses that look the same as this one, that whose rotation is nearest to `rotation`."""
        if not self.is_any:
            return a_from_part
        poses = a_from_part.matrix @ self.turns
        if self.axis is not None:
            poses = np.array([pose @ self._spin(self.axis, pose[:3, :3].T @ rotation) for pose in poses])
        return Pose(poses[np.argmax((poses[:, :3, :3] * rotation).sum(axis=(1, 2)))])

    def alike(self, direction: Array) -> Array:
        """(N, 3) directions from which the part looks as it does from this one."""
        directions = self.turns[:, :3, :3] @ direction
        if self.axis is None:
            return directions
        return np.vstack([Pose.from_rotvec(self.axis * angle).apply(directions) for angle in np.arange(0, 6.28, 0.1)])

    def _spin(self, axis: Array, wanted: Array) -> Array:
        """The turn about the axis that is nearest to a rotation."""
        sine = axis @ (wanted - wanted.T)[[2, 0, 1], [1, 2, 0]]
        return turn_about(self.centre, axis * np.arctan2(sine, np.trace(wanted) - axis @ wanted @ axis)).matrix


def turn_about(centre: Array, rotvec: Array) -> Pose:
    rotation = Pose.from_rotvec(rotvec).rotation
    return Pose.from_rotation(rotation, centre - rotation @ centre)


@kernel
def least_displacements(poses: Array, equals: Array, landmarks: Array) -> Array:
    """For each pose, how far it puts a landmark at most from where the nearest of some equal poses does."""
    least = np.full(len(poses), math.inf)
    for i in range(len(poses)):
        for equal in equals:
            most = 0.0
            for k in range(len(landmarks)):
                gap = minus(transform(poses[i], row(landmarks, k)), transform(equal, row(landmarks, k)))
                most = max(most, dot(gap, gap))
            least[i] = min(least[i], math.sqrt(most))
    return least
