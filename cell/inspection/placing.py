"""Where a part lies and how large it is, from fits in several views.

One image cannot tell a larger part from a nearer one, so each view is fitted with the model at its own size. The
cameras' poses and the table then say how large the part is. All else in this package works in the model's size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.estimation.linear import inverse
from cell.estimation.priors import arm_covariance
from cell.estimation.solver import Prior, combine
from cell.finding.fit import Fit, weakly_near
from cell.geometry.frame import HOBBY_ARM, Frame
from cell.geometry.pose import Pose

WIDE_POSE, WIDE_SCALE = 3.0, 0.3  # priors that only keep the equations solvable; the first in diameters and radians
SCALES = 0.5, 2.0  # the least and the greatest
TABLE_ERROR = 0.001  # metres, of its stated height
OUTLIER = 12.0  # χ² of a view's pose at which it counts half
MISFIT = 2.0  # times that a fit errs more than it states, on a part that may differ from its model
ROUNDS = 5  # of reweighted Gauss-Newton
SHAKES, SHAKE_VIEWS = 2 ** np.arange(-5, 4, 0.5), 5  # factors on the arm's stated error, and the views that tell them
SHARED = 0.3  # of an arm's error, the share that all views have in common
EDGE_BIAS = 0.4  # pixels by which light, blur and sharpening change the part's width in all views alike
EXACT = 1e-14 * np.eye(6)  # the covariance of an arm that states no error
SCALE = 6  # the index of the scale among the unknowns, after a step of the pose


class Placing(NamedTuple):
    """Where the part lies, and how many times larger than its model it is."""

    base_from_part: Pose
    scale: float
    shake: float = 1.0
    """How many times the stated error the cameras' poses have shown."""

    @classmethod
    def seen(cls, frame: Frame, camera_from_part: Array, scale: float) -> Placing:
        """That of a part of this scale which looks as the model does at this pose."""
        true = Pose.from_rotation(camera_from_part[:3, :3], camera_from_part[:3, 3] * scale)
        return cls((frame.base_from_camera or Pose.identity()) @ true, scale)

    def in_view(self, frame: Frame) -> Array:
        """The camera_from_part at which the model looks as the part does."""
        pose = ((frame.base_from_camera or Pose.identity()).inverse() @ self.base_from_part).matrix
        pose[:3, 3] /= self.scale
        return pose

    def turned(self, part_from_turned: Array) -> Placing:
        """After a motion of the model in its own frame."""
        turn = Pose.from_rotation(part_from_turned[:3, :3], part_from_turned[:3, 3] * self.scale)
        return self._replace(base_from_part=self.base_from_part @ turn)

    def residual(self, frame: Frame, camera_from_part: Array) -> tuple[Array, Array]:
        """The step from `in_view` to a fit, and the 6×7 derivative of `in_view` by a step in the base and the scale."""
        expected = self.in_view(frame)
        jacobian = np.zeros((6, 7))
        camera_from_base = expected[:3, :3] @ self.base_from_part.rotation.T
        jacobian[:3, :3], jacobian[3:, 3:6] = camera_from_base / self.scale, camera_from_base
        jacobian[:3, SCALE] = -expected[:3, 3] / self.scale
        return Pose(expected).step_to(Pose(camera_from_part)), jacobian

    def covariance_in(self, frame: Frame) -> Array:
        """What the arm's error does to `in_view`."""
        return self.shake**2 * _arm_covariance(frame, self.in_view(frame)) + EXACT

    def steadied(self, fit: Fit, frame: Frame) -> Fit:
        """With the pose that the arm and the image give together. A fit alone would follow the part's own faults."""
        by_arm = Prior(self.in_view(frame), inverse(self.covariance_in(frame)))
        by_image = Prior(fit.camera_from_part, inverse(_covariance(fit)))
        return replace(fit, camera_from_part=combine(by_arm, by_image).pose)


def adjusted(
    placing: Placing, frames: Sequence[Frame], fits: Sequence[Fit], table_z: float | None
) -> tuple[Placing, float | None]:
    """The placing that agrees best with a free fit in each frame, and the error of its scale if anything measures that.

    Only a single view leans on the table: several measure the size without trusting its height.
    """
    if not fits:
        return placing, None
    model = fits[0].model
    seen = [fit.camera_from_part for fit in fits]
    covariances = np.array([_covariance(fit) for fit in fits])
    arms = np.array(list(map(_arm_covariance, frames, seen)))
    belief = np.diag([*np.diag(weakly_near(model, np.eye(4), WIDE_POSE).information), WIDE_SCALE**-2])
    for done in range(ROUNDS):
        residuals, jacobians = map(np.array, zip(*map(placing.residual, frames, seen), strict=True))
        if done > 1 and len(fits) >= SHAKE_VIEWS:
            placing = placing._replace(shake=_likeliest_shake(residuals, covariances, arms))
        weights = np.linalg.inv(covariances + placing.shake**2 * arms)
        if done:
            weights /= 1 + np.einsum("ni,nij,nj->n", residuals, weights, residuals)[:, None, None] / OUTLIER
        information = belief + np.einsum("nia,nij,njb->ab", jacobians, weights, jacobians)
        gradient = belief[SCALE] * (1 - placing.scale) + np.einsum("nia,nij,nj->a", jacobians, weights, residuals)
        if table_z is not None and len(fits) == 1:
            lowest = (model.extremes @ placing.base_from_part.rotation[2]).min()
            slope = np.array([0, 0, 1, 0, 0, 0, lowest]) / TABLE_ERROR
            gap = table_z - placing.base_from_part.translation[2] - placing.scale * lowest
            information += np.outer(slope, slope)
            gradient += slope * gap / TABLE_ERROR
        step = np.linalg.solve(information, gradient)
        scale = float(np.clip(placing.scale + step[SCALE], *SCALES))
        placing = placing._replace(base_from_part=placing.base_from_part.stepped(step[:6]), scale=scale)
    error = math.sqrt(np.linalg.inv(information)[SCALE, SCALE])
    return placing, math.hypot(error, _scale_bias(placing, frames[0], fits)) if error < WIDE_SCALE / 3 else None


def _scale_bias(placing: Placing, frame: Frame, fits: Sequence[Fit]) -> float:
    """The error of a scale that no number of views averages out."""
    model = fits[0].model
    distance = np.median([fit.centre[2] for fit in fits])
    across = model.diameter * fits[0].sight.focal / distance
    arm = SHARED * placing.shake * (frame.arm_error or HOBBY_ARM).position
    return math.hypot(model.scale_error, EDGE_BIAS / across, arm / distance)


def _arm_covariance(frame: Frame, pose: Array) -> Array:
    error = frame.arm_error or HOBBY_ARM
    return arm_covariance(pose, error.position, error.angle)


def _covariance(fit: Fit) -> Array:
    return MISFIT**2 * fit.covariance(weakly_near(fit.model, fit.camera_from_part).information)


def _likeliest_shake(residuals: Array, covariances: Array, arms: Array) -> float:
    """For (N, 6) steps between the views' fits and the placing, whose two sources of error have these covariances."""
    wholes = covariances + SHAKES[:, None, None, None] ** 2 * arms
    surprises = np.einsum("ni,knij,nj->kn", residuals, np.linalg.inv(wholes), residuals)
    costs = np.linalg.slogdet(wholes)[1] + (OUTLIER + 6) * np.log1p(surprises / OUTLIER)  # Student's t
    return float(SHAKES[costs.sum(axis=1).argmin()])
