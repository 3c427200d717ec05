"""One model fitted to one picture: the pose, and how sure it is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.core.linear import inverse
from cell.finding.pose_em import Prior, arm_covariance, observed_information
from cell.finding.probes import Sight
from cell.finding.refine import FINE, polish
from cell.finding.sighting import Mark, Sighting
from cell.finding.support import TRUST, Support
from cell.finding.tally import count_in_model
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose, lever, stepped
from cell.mixture.model import Model

OUTLINE_BIAS = 0.1  # pixels by which light and blur make a whole part look larger or smaller
_SHIFTS, _TURNS = np.diag([1.0, 1, 1, 0, 0, 0]), np.diag([0.0, 0, 0, 1, 1, 1])


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    camera_from_part: Array
    probes: Array
    information: Array
    """The picture's alone."""
    support: Support | None
    focal: float
    found: float
    share: float
    miss: float
    """These three are as `count_in_model` gives them."""

    @cached_property
    def centre(self) -> list[float]:
        """Of the part, in the camera."""
        return self.model.centre_at(self.camera_from_part).tolist()

    @cached_property
    def quality(self) -> float:
        """The share of edges found, less an allowance for how loosely they fit: near 0.8 for a part in full view."""
        return self.share - 0.45 * max(self.miss - 0.6, 0)

    @cached_property
    def seating(self) -> float:
        """The log of how much more exactly it sits on the table than a chance fit would; 0 without a table."""
        if self.support is None:
            return 0.0
        pose = self.camera_from_part
        odds = self.support.tightly(pose, self.covariance(near(self.model, pose).information))[2]
        return float(np.logaddexp(odds, 0)) - TRUST - min(0.4 * max(self.support.strain(pose) - 6, 0), 6)

    def covariance(self, belief: Array) -> Array:
        """Under this prior information, and with the errors that no number of edge points averages out."""
        pose, covariance = self.camera_from_part, inverse(self.information + belief)
        # A part that looks too large seems too near, as does one that was learned too small.
        swelling = OUTLINE_BIAS * pose[2, 3] / (self.focal * 0.3 * self.model.diameter)
        covariance[:3, :3] += (self.model.scale_error**2 + swelling**2) * pose[:3, 3:] * pose[:3, 3]
        return covariance


@dataclass(frozen=True, eq=False)
class Estimate:
    camera_from_part: Pose
    covariance: Array
    arm_error: ArmError


def fit_pose(
    model: Model,
    sight: Sight,
    start: Array,
    prior: Prior,
    support: Support | None,
    probes: int,
    sigma: float,
    blur: float = 1.0,
) -> Fit:
    """EM from a start that is about `sigma` pixels off. `blur` is how many times wider than usual the edges are."""
    if support:
        information, pull = support.pull(prior.pose)
        information += prior.information
        prior = Prior(stepped(prior.pose, inverse(information) @ pull), information)
    # From nearer than it was scanned, the model is coarser than the picture.
    stride = max(blur, min(0.75 * sight.focal * model.resolution / abs(start[2, 3]), 3.0))
    pose, looked = polish(
        model.edge_components, start, prior, sight._replace(edge_shift=model.edge_shift), probes, sigma, stride
    )
    found, share, miss = count_in_model(looked, sight.focal, abs(pose[2, 3]), FINE * stride)
    information = observed_information(looked, pose, sight.focal, FINE * stride)
    information *= 1 / (0.3 + 2 * miss**2)  # by the scatter that the edges really have
    return Fit(model, pose, looked, information, support, sight.focal, found, share, miss)


def near(model: Model, pose: Array, size: float = 0.3) -> Prior:
    """The weak belief that a pose is within `size` diameters and radians of this one. It holds a free axis still."""
    return Prior(pose, _SHIFTS / (size * model.diameter) ** 2 + _TURNS / size**2)


def estimate(fit: Fit, frame: Frame, belief: Array) -> Estimate:
    """Add what the table says. `belief` is prior information."""
    pose, covariance = fit.camera_from_part, fit.covariance(belief)
    if fit.support is None:
        return Estimate(Pose(pose), covariance, frame.arm_error or fit.model.arm_error)
    step, covariance, odds = fit.support.tightly(pose, covariance)
    return Estimate(Pose(stepped(pose, step)), covariance, fit.support.stated if odds > 0 else fit.support.doubted)


def sighting_of(
    fit: Fit, found: Estimate, frame: Frame, probability: float, like: Array | None = None, number: int | None = None
) -> Sighting:
    """Of a symmetric part's equal poses it gives the nearest to the rotation `like`, or else to its first scan."""
    model, base_from_camera, probes = fit.model, frame.base_from_camera, fit.probes
    if like is None:
        like = np.eye(3) if base_from_camera is None else base_from_camera.rotation.T
    pose, placing = model.symmetry.nearest(found.camera_from_part, like), model.frame_error
    covariance = (found.covariance + found.covariance.T) / 2
    # A turn about an axis that is off adds as much again.
    covariance += (2 if model.symmetry.is_any else 1) * (placing.position**2 * _SHIFTS + placing.angle**2 * _TURNS)
    covariance, spin = _without_spin(model, pose, covariance)
    odds = probes["ratio"] * probes["detection"]
    matches = dict(zip(probes["component"].tolist(), (odds / (odds + 1 - probes["detection"])).tolist(), strict=True))
    if base_from_camera is None:
        return Sighting(model.name, pose, probability, covariance + spin, matches, id=number)
    base_from_part, turn = base_from_camera @ pose, turning(base_from_camera.matrix)
    in_base = turn @ (covariance + arm_covariance(pose.matrix, found.arm_error)) @ turn.T
    marks = {name: _mark(base_from_part, in_base, mark) for name, mark in model.marks.items()}
    in_base += turn @ spin @ turn.T
    if frame.base_doubt is not None:  # not for marks: it cancels when the same arm reaches for what it saw
        to_part = lever(base_from_part.translation)
        in_base += to_part @ frame.base_doubt @ to_part.T
    return Sighting(
        model.name, pose, probability, covariance + spin, matches, base_from_part, in_base, number, marks=marks
    )


def turning(new_from_old: Array) -> Array:
    """The 6×6 matrix that carries steps into other axes."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = new_from_old[:3, :3]
    return turn


def _without_spin(model: Model, pose: Pose, covariance: Array) -> tuple[Array, Array]:
    """The covariance of all but a round part's spin, and that of an even spin."""
    if model.symmetry.axis is None:
        return covariance, np.zeros((6, 6))
    axis = pose.rotation @ model.symmetry.axis
    spin = np.concatenate([np.cross(pose.rotation @ model.symmetry.centre, axis), axis])
    rest = np.eye(6) - np.outer(spin, [0, 0, 0, *axis])
    return rest @ covariance @ rest.T, math.pi**2 / 3 * np.outer(spin, spin)


def _mark(base_from_part: Pose, covariance: Array, part_from_flange: Pose) -> Mark:
    to_flange = lever(base_from_part.rotation @ part_from_flange.translation)[:3]
    return Mark(base_from_part @ part_from_flange, math.sqrt(np.trace(to_flange @ covariance @ to_flange.T)))
