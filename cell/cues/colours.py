"""The colour cue: what an image shows where the colour components project, against what they expect."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.sight import Sight, colour_near, luma_and_chroma, shows
from cell.geometry.lens import pixel_of
from cell.geometry.vectors import Vector, dot, rotate, row, transform, vector
from cell.mixture.directions import seen_from
from cell.mixture.surface import DARK, ColourComponents

GRAZING = 0.2  # the cosine below which a component is too near the outline to be sampled
WHITE_BALANCE = 0.035  # the standard deviation of a chromaticity that should be neutral
HUE_ERROR, SATURATION_ERROR = 0.16, 0.35  # likewise, as shares of the expected saturation
SHADE, EXPOSURE_ERROR = 0.8, 0.45  # how much darker than its own colour a part usually is; the error of that, as a log
NEUTRAL, PALE = 0.1, 0.3  # chromaticities up to which a part may be metal, and at which its reflections end
MIRRORED = 0.5  # the agreement of such a reflection
SAMPLE = np.dtype(
    [
        ("x", "f8"),  # its ray (x, y, 1)
        ("y", "f8"),
        ("seen", "f8", 3),  # luma and chroma
        ("expected", "f8", 3),
    ]
)


@kernel
def sample_colours(colours: ColourComponents, centre: Array, camera_from_part: Array, sight: Sight, most: int) -> Array:
    """The first `most` components that are in view."""
    samples, count, visibility = np.empty(most, SAMPLE), 0, colours.visibility[seen_from(centre, camera_from_part)]
    for i in range(len(visibility)):
        if visibility[i] < 200 or count == most:
            continue
        point, normal = (
            transform(camera_from_part, row(colours.means, i)),
            rotate(camera_from_part, row(colours.normals, i)),
        )
        if point[2] > 0 and -dot(point, normal) > GRAZING * math.sqrt(dot(point, point)):
            sample = samples[count]
            sample.x, sample.y = point[0] / point[2], point[1] / point[2]
            u, v = pixel_of(sight.optics, sample.x, sample.y)
            if shows(sight, u, v):
                sample.seen[0], sample.seen[1], sample.seen[2] = colour_near(sight.pixels, u, v)
                sample.expected[0], sample.expected[1], sample.expected[2] = luma_and_chroma(*row(colours.colours, i))
                count += 1
    return samples[:count]


@inner
def chromaticity(colour: Vector) -> tuple[float, float]:
    """Chroma over luma, which shading leaves alone."""
    return colour[1] / (colour[0] + DARK), colour[2] / (colour[0] + DARK)


@inner
def colour_distance(seen: Vector, expected: Vector) -> float:
    """Squared standard deviations between two colours. Light changes the luma most, and the hue least."""
    (x, y), (u, v) = chromaticity(seen), chromaticity(expected)
    saturation = math.sqrt(u * u + v * v) + 1e-9
    radial, around = ((x - u) * u + (y - v) * v) / saturation, (x * v - y * u) / saturation
    radial_error, around_error = WHITE_BALANCE + SATURATION_ERROR * saturation, WHITE_BALANCE + HUE_ERROR * saturation
    lightness = math.log((seen[0] + DARK) / (SHADE * expected[0] + DARK))
    return (radial / radial_error) ** 2 + (around / around_error) ** 2 + (lightness / EXPOSURE_ERROR) ** 2


@inner
def agreement(seen: Vector, expected: Vector) -> float:
    """From 1 for the expected colour, through a half at two standard deviations, to 0.

    A light, neutral part may be bare metal, which shows a paler shade of whatever lies around it.
    """
    (x, y), (u, v) = chromaticity(seen), chromaticity(expected)
    metal = max(1 - (u * u + v * v) / NEUTRAL**2, 0.0) * min(expected[0] / 128, 1.0)
    return max(1 / (1 + (colour_distance(seen, expected) / 4) ** 2), MIRRORED * metal / (1 + (x * x + y * y) / PALE**2))


@kernel
def colour_agreement(samples: Array) -> float:
    """From 0 to 1: the share of the samples that have the expected colour."""
    total = 0.0
    for sample in samples:
        total += agreement(vector(sample.seen), vector(sample.expected))
    return total / max(len(samples), 1)
