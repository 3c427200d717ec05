"""The one likelihood of learning and finding.

A component that is in view gives an image edge with its detection probability p. That edge lies off the component's
projection by a Gaussian, and runs its way up to another. All other edges are background, whose density depends on
place, direction and contrast. Against background alone a component then scores log(1 - p + p Σ ratio), summed over
the edges that it might have given, and its responsibility for one of them is that edge's share of the sum.
Offsets are in pixels.
"""

import math

from cell.core.arrays import Array
from cell.core.kernel import inner
from cell.geometry.vectors import Vector, cross, rotate, transform

TURN_NOISE = 0.07  # radians, of an image edge's direction
BLACK_LEVEL = 10  # grey levels added to a brightness under a relative contrast, so that noise in the dark stays small
END_ON = 0.25  # an edge foreshortened to less than this has no direction in the picture


@inner
def project_edge(camera_from_part: Array, mean: Vector, tangent: Vector) -> tuple[Vector, float, float, float]:
    """An edge component in the camera: its mean, the unit normal of its image, and its foreshortening.

    The foreshortening is 1 for an edge seen square on, and 0 for one behind the lens.
    """
    point = transform(camera_from_part, mean)
    nx, ny, _ = cross(point, rotate(camera_from_part, tangent))
    length = math.sqrt(nx * nx + ny * ny) + 1e-30
    return point, nx / length, ny / length, length / point[2] if point[2] > 0 else 0.0


@inner
def gaussian(offset: float, variance: float) -> float:
    """The normal density of mean zero."""
    return math.exp(-0.5 * offset * offset / variance) / math.sqrt(2 * math.pi * variance)


@inner
def edge_density(offset: float, variance: float, turn: float, turning: float) -> float:
    """The product of the Gaussians of an edge's offset and of its turn."""
    return math.exp(-0.5 * (offset * offset / variance + turn * turn / turning)) / (
        2 * math.pi * math.sqrt(variance * turning)
    )


@inner
def turn_variance(foreshortening: float, doubt: float) -> float:
    """Of the angle between a component's image and its edge; `doubt` is that of its tangent, in radians."""
    return TURN_NOISE**2 + (doubt / foreshortening) ** 2


@inner
def log_likelihood_ratio(detection: float, ratio: float) -> float:
    """Of a component in view, against background alone."""
    return math.log(1 - detection + detection * ratio)


@inner
def responsibility(detection: float, ratio: float) -> float:
    """The posterior probability that a component gave one of its candidates."""
    return detection * ratio / (1 - detection + detection * ratio)


def chance(log_odds: float) -> float:
    """The logistic function."""
    return 1 / (1 + math.exp(min(-log_odds, 50)))
