"""A first look at thousands of poses: a few rounds of EM on the edge map, and the evidence that is quickest to get."""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.alignment import anneal
from cell.cues.appearance import bin_of
from cell.cues.candidates import FLANK, ColouredMap, look_in_map
from cell.cues.colours import chromaticity, sample_colours
from cell.cues.contours import choose
from cell.cues.lines import UNSEEN, expect, log_likelihood, predicted_offset
from cell.cues.sight import Sight, colour_near, shows
from cell.estimation.solver import Prior, put_pose
from cell.finding.evidence import sureness
from cell.geometry.lens import pixel_of
from cell.geometry.vectors import Vector, along, vector
from cell.mixture.directions import seen_from
from cell.mixture.surface import DARK, ColourComponents, Contours

OTHER_LIGHT = 0.7  # the share of the detectable edges that a map of clear edges has
LONGEST = 1200  # pixels of contour beyond which more says no more
THIN = 16.0  # pixels, of four times the area over the perimeter
NARROWING = 0.42  # of the scatter, from the first look to the second
FIRST_TURN, SECOND_TURN = 0.15, 0.1  # radians by which a pose may be turned at each
COLOUR_SAMPLES = 20
ALIKE_HUE, ALIKE_LUMA = 0.05, 0.4  # differences of chromaticity, and of relative luma, at which colours are half alike


class Screening(NamedTuple):
    """How thoroughly poses are screened."""

    lines: int
    radius: float
    """Metres by which they may be off."""
    sigma: float
    """Pixels: the least scatter at which they are judged."""
    rough: bool
    """Whether all poses that look from one tabulated direction share their lines."""


class Glimpse(NamedTuple):
    """The evidence of a screening."""

    likelihood: float
    """The mean log likelihood ratio of a line."""
    length: float
    """The log of the pixels of contour in the image."""
    amount: float
    """The likelihood times the square root of those pixels."""
    outer_share: float
    """The share of the silhouette that has found an edge."""
    thinness: float
    """1 for a silhouette so thin that its two sides claim the same edges, and 0 for a broad one."""
    colours_within: float
    colours_inside: float
    colours_outside: float
    """From -1 to 1, how much the colours are the model's: on the part, and just inside and outside its silhouette."""
    plain_within: float
    plain_inside: float
    plain_outside: float
    """Likewise, how much they are the mean colour on the part."""


_GLIMPSE = len(Glimpse._fields)


@kernel
def screen(
    contours: Contours,
    colours: ColourComponents,
    poses: Array,
    information: Array,
    edges: ColouredMap,
    sight: Sight,
    plan: Screening,
) -> Array:
    """Improve many poses in place, and return a row of `Glimpse` for each. `information` holds each near its start."""
    glimpses, groups, focal = np.zeros((len(poses), _GLIMPSE)), np.empty(len(poses), np.int64), sight.focal
    for i in range(len(poses)):
        groups[i] = seen_from(contours.centre, poses[i]) if plan.rough else i
    for first in range(len(poses)):
        group = groups[first]
        if group < 0:
            continue
        lines = choose(contours, poses[first], plan.lines)
        for line in lines:
            line.detection *= OTHER_LIGHT
        for i in range(first, len(poses)):
            if groups[i] != group:
                continue
            pose, groups[i] = poses[i].copy(), -1
            prior, first_sigma = Prior(pose, information), max(plan.radius * focal / pose[2, 3], plan.sigma)
            second_sigma = max(NARROWING * first_sigma, plan.sigma)
            for sigma, turn in ((first_sigma, FIRST_TURN), (second_sigma, SECOND_TURN)):
                look_in_map(lines, pose, edges, 2.2 * sigma, turn)
                pose = anneal(lines, pose, prior, focal, sigma, 0.55 * sigma, 2)
            expect(lines, pose, focal, max(0.5 * second_sigma, plan.sigma))
            put_pose(poses, i, pose)
            samples = sample_colours(colours, contours.centre, pose, sight, COLOUR_SAMPLES)
            for k, value in enumerate(_glimpse(lines, samples, pose, edges.likeness, sight)):
                glimpses[i, k] = value
    return glimpses


@kernel
def _glimpse(lines: Array, samples: Array, pose: Array, likeness: Array, sight: Sight) -> Glimpse:
    mean, colours, plain = (0.0, 0.0, 0.0), np.zeros(3), np.zeros(3)  # within, inside and outside
    for sample in samples:
        mean = along(mean, vector(sample.seen), 1 / len(samples))
    for sample in samples:
        colours[0] += _hinted(likeness, vector(sample.seen)) / len(samples)
        plain[0] += _alike(mean, vector(sample.seen)) / len(samples)
    pixels = found = width = 0.0
    outer, middle_x, middle_y = 1e-9, 0.0, 0.0
    for line in lines:
        middle_x, middle_y = middle_x + line.x / len(lines), middle_y + line.y / len(lines)
    for line in lines:
        if line.count == UNSEEN:
            continue
        pixels += line.span * sight.focal / abs(pose[2, 3])
        if line.outer:
            found, outer = found + sureness(line.ratio), outer + 1
            width += 2 * ((line.x - middle_x) * line.nx + (line.y - middle_y) * line.ny) * sight.focal
            offset = predicted_offset(line, pose, sight.focal)[0]
            for side in (1, 2):
                reach = (offset + (2 * side - 3) * FLANK) / sight.focal
                u, v = pixel_of(sight.optics, line.x + reach * line.nx, line.y + reach * line.ny)
                if shows(sight, u, v):
                    colour = colour_near(sight.pixels, u, v)
                    colours[side] += _hinted(likeness, colour)
                    plain[side] += _alike(mean, colour)
    likelihood, pixels = log_likelihood(lines) / max(len(lines), 1), min(max(pixels, 1.0), LONGEST)
    return Glimpse(
        likelihood,
        math.log(pixels),
        likelihood * math.sqrt(pixels),
        found / outer,
        1 / (1 + (width / outer / THIN) ** 2) if outer > 1 else 0.0,
        colours[0],
        colours[1] / outer,
        colours[2] / outer,
        plain[0],
        plain[1] / outer,
        plain[2] / outer,
    )


@inner
def _hinted(likeness: Array, colour: Vector) -> float:
    return 2.0 * likeness[bin_of(colour)] - 1 if len(likeness) else 0.0


@inner
def _alike(mean: Vector, colour: Vector) -> float:
    (x, y), (u, v) = chromaticity(colour), chromaticity(mean)
    hue = ((x - u) ** 2 + (y - v) ** 2) / (ALIKE_HUE**2 + 0.08 * (u * u + v * v))
    return 2 / (1 + hue + ((colour[0] - mean[0]) / (mean[0] + DARK) / ALIKE_LUMA) ** 2) - 1
