"""From a fit to a sighting: the table's say, the symmetry, and every error that the covariances must carry."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.cues.lines import matches_of
from cell.estimation.priors import arm_covariance, in_axes
from cell.finding.fit import Fit, weakly_near
from cell.finding.sighting import Mark, Sighting
from cell.geometry.frame import HOBBY_ARM, ArmError, Frame
from cell.geometry.pose import Pose, lever, stepped
from cell.mixture.model import Model

HEAVY_TAILS = 1.9  # on the covariance: a fit now and then takes an edge for its neighbour, which no Gaussian foresees
LOOSE = 0.085  # diameters: the deviation at which half of the poses are over a tenth of a diameter off
LARGE = 100.0  # pixels across, under which a part's distance is not expected to be as exact


@dataclass(frozen=True, eq=False)
class Estimate:
    """A pose with its covariance, and the error that the arm is then taken to have."""

    camera_from_part: Pose
    covariance: Array
    arm_error: ArmError
    pinned_down: float
    """As the function of that name gives it."""
    contradicts_table: bool = False
    """Whether the table shows the arm to be worse than it was taken for."""


def _arm_error_of(frame: Frame, model: Model) -> ArmError:
    """What the frame states; else a hobby arm's, or the scan's if that was worse.

    A good scan does not vouch for poses that may come from another arm, and a table checks only three axes of six.
    """
    return frame.arm_error or _worse(HOBBY_ARM, model.arm_error)


def estimate(fit: Fit, frame: Frame, belief: Array | None = None) -> Estimate:
    """Add what the table says. `belief` is prior information."""
    pose = fit.camera_from_part
    belief = weakly_near(fit.model, pose).information if belief is None else belief
    arm_error = _arm_error_of(frame, fit.model)
    if fit.support is None:
        covariance = fit.covariance(belief)
        return Estimate(Pose(pose), covariance, arm_error, pinned_down(fit, covariance))
    step, covariance, odds = fit.seated(belief)
    if odds <= 0:
        arm_error = _worse(arm_error, fit.support.doubted)
    return Estimate(Pose(stepped(pose, step)), covariance, arm_error, pinned_down(fit, covariance), odds <= 0)


def sighting_of(
    fit: Fit,
    found: Estimate,
    frame: Frame,
    probability: float,
    like: Array | None = None,
    number: int | None = None,
    velocity: Array | None = None,
) -> Sighting:
    """Of a symmetric part's equal poses it gives the nearest to the rotation `like`, or else to its first scan."""
    model, base_from_camera = fit.model, frame.base_from_camera
    if like is None:
        like = np.eye(3) if base_from_camera is None else base_from_camera.rotation.T
    pose = model.symmetry.nearest(found.camera_from_part, like)
    covariance = HEAVY_TAILS * ((found.covariance + found.covariance.T) / 2 + model.frame_covariance)
    covariance, spin = _without_spin(model, pose, covariance)
    components, shares = matches_of(fit.lines)
    in_camera = (
        model.name,
        pose,
        probability * found.pinned_down,
        covariance + spin,
        dict(zip(components.tolist(), shares.tolist(), strict=True)),
    )
    if base_from_camera is None:
        return Sighting(*in_camera, id=number, time=frame.time, velocity=velocity)
    base_from_part, arm = base_from_camera @ pose, found.arm_error
    in_base = in_axes(base_from_camera.matrix, covariance + arm_covariance(pose.matrix, arm.position, arm.angle))
    marks = {name: _mark(base_from_part, in_base, mark) for name, mark in model.marks.items()}
    in_base += in_axes(base_from_camera.matrix, spin)
    if frame.base_doubt is not None:  # not for marks: it cancels when the same arm reaches for what it saw
        to_part = lever(base_from_part.translation)
        in_base += to_part @ frame.base_doubt @ to_part.T
    return Sighting(*in_camera, base_from_part, in_base, marks=marks, id=number, time=frame.time, velocity=velocity)


def pinned_down(fit: Fit, covariance: Array) -> float:
    """The chance that a pose is near enough to be right. It may be surely the part, and its tilt or distance not."""
    model, pose = fit.model, fit.camera_from_part
    pixels = model.diameter * fit.sight.focal / pose[2, 3]
    loose = LOOSE * max(LARGE / pixels, 1.0) ** 2
    return 1 / (1 + (model.pose_std(pose, covariance) / loose) ** 4)


def _worse(first: ArmError, second: ArmError) -> ArmError:
    return ArmError(max(first.position, second.position), max(first.angle, second.angle))


def _without_spin(model: Model, pose: Pose, covariance: Array) -> tuple[Array, Array]:
    """The covariance of all but a round part's spin, and that of an even spin."""
    if model.symmetry.axis is None:
        return covariance, np.zeros((6, 6))
    spin = model.symmetry.spin_step(pose.matrix)
    rest = np.eye(6)
    rest[:, 3:] -= spin[:, None] * spin[3:]
    return rest @ covariance @ rest.T, math.pi**2 / 3 * spin[:, None] * spin


def _mark(base_from_part: Pose, covariance: Array, part_from_flange: Pose) -> Mark:
    to_flange = lever(base_from_part.rotation @ part_from_flange.translation)[:3]
    return Mark(base_from_part @ part_from_flange, math.sqrt(np.trace(to_flange @ covariance @ to_flange.T)))
