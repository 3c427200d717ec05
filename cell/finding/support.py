"""What a table says about a part that rests on it: its height and its tilt, as well as the arm knows its own pose."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.cues.likelihood import chance
from cell.estimation.linear import inverse
from cell.estimation.solver import Prior
from cell.geometry.frame import HOBBY_ARM, ArmError
from cell.geometry.pose import stepped
from cell.geometry.vectors import cross, dot, origin, perpendiculars, rotate, row, set_row, vector
from cell.mixture.model import Model

TRUST = 3.0  # log odds beforehand that an arm is as good as stated
SAME_SIZE = 0.027  # of the camera's height: three standard deviations of a hobby arm that states no error
STATED_DEVIATIONS, MOST_MISFIT = 3.0, 25.0  # of the stated arm in height; χ² of the doubted one
UNEVEN = 0.00005, 0.0005  # metres and radians: of any table, and of how a part sits on it
ONE_PLANE = math.cos(math.radians(2.5))
DRAWN, MERGED, CARVED = 0.2, 0.7, 1.5  # pixels by which a rest may be off: a mesh's, a later scan's, a carved surface's
WOBBLE = 0.07  # radians by which a part on a narrow foot may lie off its rest


class Seated(NamedTuple):
    """What the table makes of a fit."""

    step: Array
    """To the improved pose."""
    covariance: Array
    log_odds: float
    """That the arm is as good as stated."""


@dataclass(frozen=True, eq=False)
class Support:
    """A part's resting plane on the table. The arm is as good as it is said to be, or else no better than a hobby's."""

    table_from_camera: Array
    plane: Array
    """n · x + d = 0 in the part's frame."""
    stated: ArmError
    uneven: tuple[float, float] = UNEVEN
    """Metres and radians by which the part may lie off that plane."""
    firm: bool = False
    """Whether fits take the arm at its word. By default they doubt it."""

    @cached_property
    def doubted(self) -> ArmError:
        """The error of an arm that is not as good as stated."""
        return ArmError(max(2 * self.stated.position, HOBBY_ARM.position), max(2 * self.stated.angle, HOBBY_ARM.angle))

    def prior(self, camera_from_part: Array) -> Prior:
        """The nearest pose that rests on the table, and the table's information, which leaves three axes free."""
        step, directions, (tight, loose) = self._residual(camera_from_part)
        information = directions.T / (tight if self.firm else loose) @ directions
        return Prior(stepped(camera_from_part, step @ directions), information)

    def table_misfit(self, camera_from_part: Array) -> float:
        """The χ², of three degrees of freedom, by which a pose misfits the table even if the arm is doubted."""
        step, _, (_, loose) = self._residual(camera_from_part)
        return float(step / loose @ step)

    def bears(self, camera_from_part: Array) -> bool:
        """Whether the part lies on the table. If it seems to float or sink by more, it may be of another size."""
        (rise, *_), _, (tight, _) = self._residual(camera_from_part)
        allowed = max(STATED_DEVIATIONS * math.sqrt(tight[0]), SAME_SIZE * self.table_from_camera[2, 3])
        return abs(rise) < allowed and self.table_misfit(camera_from_part) < MOST_MISFIT

    def seated(self, camera_from_part: Array, scatter: Array, covariance: Array) -> Seated:
        """Weigh a fit, which was made under the doubted arm, against the table again, with all of its errors.

        `scatter` is the covariance that the fit took the image to have, and `covariance` its true one.
        """
        step, directions, (tight, loose) = self._residual(camera_from_part)
        pulled = scatter @ directions.T @ (step / loose)
        residual, shared = step + directions @ pulled, covariance @ directions.T
        steps, covariances, likelihoods = [], [], []
        for variances in (tight, loose):
            spread = directions @ shared + np.diag(variances)
            precision = inverse(spread)
            gain = shared @ precision
            steps.append(gain @ residual - pulled)
            covariances.append(covariance - gain @ shared.T)
            # Student's t with 4 degrees of freedom, because a fit now and then takes one edge for its neighbour.
            distance = residual @ precision @ residual
            likelihoods.append(-0.5 * math.log(np.linalg.det(spread)) - 3.5 * math.log1p(distance / 4))
        log_odds = TRUST + likelihoods[0] - likelihoods[1]
        trust, gap = chance(log_odds), steps[0] - steps[1]
        blended = trust * covariances[0] + (1 - trust) * (covariances[1] + trust * np.outer(gap, gap))
        return Seated(steps[1] + trust * gap, blended, log_odds)

    def _residual(self, camera_from_part: Array) -> tuple[Array, Array, Array]:
        errors = (self.stated.position, self.stated.angle), (self.doubted.position, self.doubted.angle)
        return _residual(self.table_from_camera, self.plane, camera_from_part, errors, self.uneven)


@lru_cache(maxsize=1024)
def unevenness_of(model: Model, plane: tuple[float, ...]) -> tuple[float, float]:
    """How well a model knows one of its rests. Only the table of its first scan was measured in its own frame.

    Any other is as firm as its foot is wide: on a line or a point, a small error of shape tips the part far.
    """
    normal = np.array(plane[:3])
    if model.mesh is None or (model.is_carved and len(model.rests) and model.rests[0, :3] @ normal > ONE_PLANE):
        return UNEVEN
    pixels = DRAWN if model.from_cad else CARVED if is_guessed(model, normal) else MERGED
    error, heights = pixels * model.resolution, model.extremes @ normal
    foot = model.extremes[heights < heights.min() + error] @ np.transpose(perpendiculars(vector(normal)))
    width = min(cv2.minAreaRect(foot.astype(np.float32))[1])
    return error, min(2 * error / (width + 1e-9), WOBBLE)


def is_guessed(model: Model, plane: Array) -> bool:
    """Whether a rest was only worked out from a carved surface."""
    return model.is_carved and not (model.rests[:, :3] @ plane[:3] > ONE_PLANE).any()


@kernel
def _residual(
    table_from_camera: Array,
    plane: Array,
    pose: Array,
    errors: tuple[tuple[float, float], ...],
    uneven: tuple[float, float],
) -> tuple[Array, Array, Array]:
    """The rise and the two tilts that would set the part on the table; their 3×6 directions; and their variances for
    each error of the arm."""
    step, directions, variances = np.empty(3), np.zeros((3, 6)), np.empty((len(errors), 3))
    up, (x, y, _) = row(table_from_camera, 2), rotate(table_from_camera, rotate(pose, vector(plane)))
    step[0], step[1], step[2] = plane[3] - dot(up, origin(pose)) - table_from_camera[2, 3], y, -x
    set_row(directions, 0, up)
    for tilt in range(2):
        set_row(directions[:, 3:], 1 + tilt, row(table_from_camera, tilt))
    lever = cross(up, origin(pose))
    for i, (position, angle) in enumerate(errors):
        variances[i, 1] = variances[i, 2] = angle**2 + uneven[1] ** 2
        variances[i, 0] = position**2 + uneven[0] ** 2 + (angle**2 + UNEVEN[1] ** 2) * dot(lever, lever)
    return step, directions, variances
