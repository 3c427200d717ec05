"""How a part and the background around it look just now: a colour histogram of each, learned from the images.

Which pixels are the part is missing information. Given a pose, the colour components and the silhouette say which are;
given the histograms, each candidate on a line is weighed by whether it has the part on one side only.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.colours import sample_colours
from cell.cues.contours import choose
from cell.cues.lines import UNSEEN, aim_all
from cell.cues.sight import Sight, colour_near, shows
from cell.geometry.lens import pixel_and_slopes
from cell.geometry.vectors import Vector, vector
from cell.mixture.surface import ColourComponents, Contours

LUMAS, CHROMAS = 24, 28  # bins
BINS = LUMAS * CHROMAS * CHROMAS
CHROMA_BIN = 6.0  # grey levels; stronger colours than the bins hold share the outermost
PART, BACKGROUND = 0, 1
SURROUND = (4.0, 6.0, 9.0, 13.0, 18.0)  # pixels outside the silhouette at which the background is sampled
PART_SAMPLES = 250
RARE = 1e-3  # the share of a histogram below which a colour says little
MEMBERSHIP_NOISE = 0.36  # of the step in membership across a contour
STRAY = 0.5  # the share of contours at which the histograms mislead, falling as they separate better


class Appearance(NamedTuple):
    """The colours of a part and of its surroundings."""

    histograms: Array
    """(2, bins) float32, of the part and the background; each sums to 1, or to 0 while nothing is known."""
    separation: Array
    """(1,): from 0 to 1, the usual step in membership across the silhouette."""


@inner
def membership(histograms: Array, colour: Vector) -> float:
    """From -1 for a colour that only the background has, to 1 for one that only the part has."""
    index = bin_of(colour)
    part, background = histograms[PART, index], histograms[BACKGROUND, index]
    return (part - background) / (part + background + RARE)


@inner
def region_ratio(separation: float, outer: bool, inside: float, outside: float) -> float:
    """The likelihood ratio that the memberships on the two sides of an image edge give for its being the contour."""
    step = (inside - outside) / 2 if outer else (1 + min(inside, outside)) / 2
    ratio = math.exp(separation * (min(step, separation) - separation / 2) / MEMBERSHIP_NOISE**2)
    stray = STRAY * (1 - separation) ** 3
    return stray + (1 - stray) * (ratio if outer else min(ratio, 1.0))


@kernel
def learn_appearance(
    appearance: Appearance,
    colours: ColourComponents,
    centre: Array,
    lines: Array,
    pose: Array,
    sight: Sight,
    rate: float,
) -> None:
    """Move the histograms by `rate` towards what this pose shows. `lines` must have been aimed at about that pose."""
    samples = sample_colours(colours, centre, pose, sight, PART_SAMPLES)
    part, background = np.empty(len(samples), np.int64), np.empty(len(lines) * len(SURROUND), np.int64)
    for i in range(len(samples)):
        part[i] = bin_of(vector(samples[i].seen))
    count = 0
    for line in lines:
        if line.outer and line.count != UNSEEN:
            u, v, ux, uy, vx, vy = pixel_and_slopes(sight.optics, line.x, line.y)
            du, dv = (ux * line.nx + uy * line.ny) / sight.focal, (vx * line.nx + vy * line.ny) / sight.focal
            for reach in SURROUND:
                if shows(sight, u + reach * du, v + reach * dv):
                    background[count] = bin_of(colour_near(sight.pixels, u + reach * du, v + reach * dv))
                    count += 1
    if len(part) and count:
        _blend(appearance.histograms[PART], part, rate)
        _blend(appearance.histograms[BACKGROUND], background[:count], rate)
        # What the histograms would say of the samples themselves, less what so few samples would say by chance.
        step = _mean_membership(appearance.histograms, part) - _mean_membership(
            appearance.histograms, background[:count]
        )
        appearance.separation[0] += rate * (max(step / 2 - 0.1, 0.0) - appearance.separation[0])


@kernel
def first_appearance(contours: Contours, colours: ColourComponents, pose: Array, sight: Sight) -> Appearance:
    """What one image shows at this pose, right or wrong. Nothing, for a model without a surface."""
    if not len(colours.means):
        return Appearance(np.empty((2, 0), np.float32), np.zeros(1))
    appearance, lines = Appearance(np.zeros((2, BINS), np.float32), np.zeros(1)), choose(contours, pose, 100)
    aim_all(lines, pose)
    learn_appearance(appearance, colours, contours.centre, lines, pose, sight, 1.0)
    return appearance


@inner
def _mean_membership(histograms: Array, bins: Array) -> float:
    total = 0.0
    for index in bins:
        part, background = histograms[PART, index], histograms[BACKGROUND, index]
        total += (part - background) / (part + background + RARE)
    return total / len(bins)


@inner
def _blend(histogram: Array, bins: Array, rate: float) -> None:
    """A sample also counts in the bins a shade lighter and darker."""
    for index in range(len(histogram)):
        histogram[index] = histogram[index] * np.float32(1 - rate) if histogram[index] > 1e-9 else 0.0
    share = rate / len(bins)
    for index in bins:
        histogram[index] += 0.5 * share
        histogram[index - (index % LUMAS > 0)] += 0.25 * share
        histogram[index + (index % LUMAS < LUMAS - 1)] += 0.25 * share


@inner
def bin_of(colour: Vector, lumas: int = LUMAS) -> int:
    """In a histogram with so many bins of luma."""
    luma, blue, red = colour
    first = min(max(int(blue / CHROMA_BIN + CHROMAS / 2 + 0.5), 0), CHROMAS - 1)
    second = min(max(int(red / CHROMA_BIN + CHROMAS / 2 + 0.5), 0), CHROMAS - 1)
    return (first * CHROMAS + second) * lumas + int(luma * (lumas - 1) / 256 + 0.5)


@inner
def colour_of(index: int, lumas: int = LUMAS) -> Vector:
    """The middle of a bin."""
    blue, red = index // lumas // CHROMAS - CHROMAS // 2, index // lumas % CHROMAS - CHROMAS // 2
    return index % lumas * 256 / (lumas - 1), blue * CHROMA_BIN, red * CHROMA_BIN
