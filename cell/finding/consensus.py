"""One pose from several views' beliefs, when the arm may be worse than it says and the part may have been nudged.

Both are summed out: each size of the arm's error, with each moment of a nudge or none, is weighed by how well it
predicts the views. The result is where the part lies at the last view, and its covariance covers what stays in doubt.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.estimation.priors import arm_covariance, in_axes
from cell.finding.fit import WEAK, Fit
from cell.finding.reporting import Estimate, estimate, pinned_down
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose

NUDGED = 0.02  # the chance beforehand that a part moves while it is being looked at
AS_STATED = {1: 0.8, 2: 0.1, 4: 0.05, 8: 0.03, 16: 0.015, 32: 0.005}  # factors on an arm's error, with their chances
UNSTATED = {1 / 32: 0.1, 1 / 16: 0.1, 1 / 8: 0.1, 1 / 4: 0.1, 1 / 2: 0.2, 1: 0.3, 2: 0.08, 4: 0.02}


class Look(NamedTuple):
    """A part in one view."""

    fit: Fit
    frame: Frame
    last_from_camera: Pose


def consensus(looks: Sequence[Look]) -> Estimate:
    """In the last view's camera. The looks are in the order in which they were taken."""
    symmetry = looks[0].fit.model.symmetry
    found = [estimate(look.fit, look.frame) for look in looks]
    turns = [look.last_from_camera for look in looks]
    poses = [turn @ own.camera_from_part for turn, own in zip(turns, found, strict=True)]
    last = poses[-1]
    steps = np.array([last.step_to(symmetry.nearest(pose, last.rotation)) for pose in poses])
    stated = max((own.arm_error for own in found), key=lambda error: error.position)
    in_images = np.array([in_axes(turn.matrix, own.covariance) for turn, own in zip(turns, found, strict=True)])
    of_arm = np.array(
        [
            in_axes(turn.matrix, arm_covariance(own.camera_from_part.matrix, stated.position, stated.angle))
            for turn, own in zip(turns, found, strict=True)
        ]
    )
    is_stated = all(look.frame.arm_error for look in looks)
    nudge, rows = _nudge(looks[-1]), []
    for factor, chance in (AS_STATED if is_stated else UNSTATED).items():
        evidence, means, covariances = _by_moment(steps, in_images + factor**2 * of_arm, nudge)
        # Seen from the last camera, the result is off by that camera's own error too.
        covariances += arm_covariance(last.matrix, factor * stated.position, factor * stated.angle)
        rows.append((evidence + np.log(chance), means, covariances))
    evidence, means, covariances = map(np.concatenate, zip(*rows, strict=True))
    weights = np.exp(evidence - np.logaddexp.reduce(evidence))
    # The likeliest account gives the pose: a mean of two places is neither.
    mean = means[weights.argmax()]
    covariance = np.einsum("k,kij->ij", weights, covariances + (means - mean)[:, :, None] * (means - mean)[:, None])
    # The arm's error displaces the last camera, and makes the pose no less right than it is in its best view.
    pinned = max(pinned_down(looks[-1].fit, covariance), *(own.pinned_down for own in found))
    # Views that agree may still share an error, as those of a fixed camera do.
    return Estimate(last.stepped(mean), covariance, ArmError(0.0, 0.0) if is_stated else stated, pinned)


def _nudge(look: Look) -> Array:
    """The covariance of a nudge, in the last camera's axes. A part on the table stays on it."""
    fit = look.fit
    slides = turns = np.eye(3)
    if fit.support:
        up = look.last_from_camera.rotation @ fit.support.table_from_camera[2, :3]
        turns = np.outer(up, up)
        slides = np.eye(3) - turns
    return WEAK**2 * (np.kron(np.diag([fit.model.diameter**2, 0]), slides) + np.kron(np.diag([0, 1]), turns))


def _by_moment(steps: Array, covariances: Array, nudge: Array) -> tuple[Array, Array, Array]:
    """With no nudge, then with one before each later view: the log probability, the last pose and its covariance."""
    information = np.linalg.inv(covariances)
    gradients = np.matvec(information, steps)
    common = (np.linalg.slogdet(information)[1].sum() - (gradients * steps).sum()) / 2
    before, before_covariance, before_evidence = _running(information, gradients)
    since, since_covariance, since_evidence = (column[::-1] for column in _running(information[::-1], gradients[::-1]))
    gap = before[:-1] - since[1:]
    gap_covariance = before_covariance[:-1] + since_covariance[1:] + nudge
    gap_information = np.linalg.inv(gap_covariance)
    link = (np.linalg.slogdet(gap_information)[1] - (np.matvec(gap_information, gap) * gap).sum(axis=1)) / 2
    gain = since_covariance[1:] @ gap_information
    nudged = before_evidence[:-1] + since_evidence[1:] + link + np.log(NUDGED / max(len(gap), 1))
    return (
        common + np.append(since_evidence[0], nudged),
        np.vstack([since[:1], since[1:] + np.matvec(gain, gap)]),
        np.vstack([since_covariance[:1], since_covariance[1:] - gain @ since_covariance[1:]]),
    )


def _running(information: Array, gradients: Array) -> tuple[Array, Array, Array]:
    """The product of the first one, two and more beliefs: its mean, its covariance, and the log of its mass."""
    covariances, totals = np.linalg.inv(information.cumsum(axis=0)), gradients.cumsum(axis=0)
    means = np.matvec(covariances, totals)
    return means, covariances, (np.linalg.slogdet(covariances)[1] + (means * totals).sum(axis=1)) / 2
