"""What speaks for a fitted pose and what against it, by name. `verification.py` turns it into a probability.

Neighbouring lines stand and fall together, under one occluder or one shadow. So amounts are counted in whole edges,
and enter as log(1 + amount). Besides totals there are worst patches, so that what fits cannot outvote what is missing.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.colours import chromaticity, colour_agreement
from cell.cues.lines import UNSEEN, predicted_offset, weigh_candidates
from cell.geometry.vectors import vector

WHOLE = 24.0  # pixels from which an edge counts in full
TIGHT, LOOSE = 0.25, 1.0  # strides: the scatters at which lines are asked whether they have found their edge
EVEN = 1.5  # the likelihood ratio at which a line counts as half found
PATCH = 0.12  # diameters within which lines make one patch
SECTORS = 6  # of the directions in which the silhouette faces


class ContourEvidence(NamedTuple):
    """From the correspondence lines."""

    found: float
    """The share of the expected contour that has an edge on it."""
    found_loosely: float
    """Likewise, within a pixel or two."""
    clarity: float
    """The mean log likelihood ratio of a line: high for strong edges among little clutter."""
    misfit: float
    """The log of the scatter of the residuals."""
    outer_found: float
    outer_missing: float
    inner_found: float
    inner_missing: float
    """Amounts of the silhouette, and of the contours within it."""
    weakest_side: float
    """The share found of the silhouette, in the direction where that is least."""
    missing_patch: float
    """The largest amount of contour that is missing in one place."""
    missing_feature: float
    """Likewise, of what is missing in every direction. Light hides a straight edge, but hardly a hole or a corner."""
    rim_inside: float
    rim_outside: float
    """How much the colours just inside and just outside the silhouette are the part's."""
    spill_patch: float
    """The largest amount of silhouette in one place beyond which the part's colours go on."""
    gap_patch: float
    """Likewise, inside which they are absent."""
    cut_off: float
    """The share of the contour that the image does not show."""


class ColourEvidence(NamedTuple):
    """From the colour components; all 0 without a surface."""

    colours_agree: float
    colours_differ: float
    """Shares of the surface; both 0 if the model's colours are unknown or the image is grey."""
    hues_agree: float
    hues_differ: float
    """The same, weighted by saturation: a neutral part takes on the colours around it, but has none of its own."""
    chroma_scatter: float
    """The log of the scatter of the chromaticity about the model's, whatever the white balance."""


@inner
def sureness(ratio: float) -> float:
    """That a line has found its edge, whatever the model expected."""
    return ratio / (ratio + EVEN)


@inner
def saturated(length: float) -> float:
    """A short edge counts for its length, in units of WHOLE, and a long one for little more than 1."""
    return length if length < 1 else 1 + 0.4 * math.log(length)


_ASKED = np.dtype([("x", "f4"), ("y", "f4"), ("missing", "f4"), ("turn", "f4", 2), ("spill", "f4"), ("gap", "f4")])


@kernel
def contour_evidence(
    lines: Array, pose: Array, focal: float, stride: float, sigma: float, size: float
) -> ContourEvidence:
    """For lines that were fitted at a scatter of `sigma` pixels, of a part `size` metres across."""
    zoom, outer = focal / abs(pose[2, 3]), _outermost(lines, focal)
    asked, amounts, sectors = np.zeros(len(lines), _ASKED), np.zeros((2, 2)), np.zeros((2, SECTORS))
    due = tight = loose = clarity = inside = outside = rim = hit = lost = 0.0
    first = unseen = 0
    for i in range(len(lines)):
        line, answer = lines[i], asked[i]
        if line.count == UNSEEN:
            unseen += 1
        else:
            offset, length = predicted_offset(line, pose, focal)[0], line.alone * line.span * zoom / WHOLE
            ratio = weigh_candidates(line, offset, (TIGHT * stride) ** 2)[0]
            roughly = sureness(3 * weigh_candidates(line, offset, (LOOSE * stride) ** 2)[0])
            found = max(sureness(ratio), sureness(line.ratio))
            due += line.detection
            tight += line.detection * sureness(ratio)
            loose += line.detection * roughly
            clarity += line.detection * math.log1p(line.ratio)
            answer.x, answer.y = line.x * focal, line.y * focal
            answer.missing = ((1 - max(found, roughly)) * line.detection) ** 2 * length
            answer.turn[0], answer.turn[1] = line.nx * line.nx - line.ny * line.ny, 2 * line.nx * line.ny
            hit, lost = hit + found * length, lost + answer.missing
            if line.outer:
                inside, outside, rim = inside + line.inside, outside + line.outside, rim + 1
                answer.spill = max(line.outside, 0) * (1 - roughly) * length
                answer.gap = max(-line.inside, 0) * (1 - roughly) * length
            if outer[i]:
                sector = int((math.atan2(outer[i] * line.ny, outer[i] * line.nx) / math.tau + 1) * SECTORS) % SECTORS
                sectors[0, sector] += max(found, roughly)
                sectors[1, sector] += 1
        if _ends_run(lines, outer, first, i):
            amounts[abs(outer[i]), 0] += saturated(hit)
            amounts[abs(outer[i]), 1] += lost
            hit, lost, first = 0.0, 0.0, i + 1
    weakest = 1.0
    for sector in range(SECTORS):
        weakest = min(
            weakest, (sectors[0, sector] + 0.02 * len(lines)) / (sectors[1, sector] + 0.02 * len(lines) + 1e-9)
        )
    missing, feature, spill, gap = _worst_patches(asked, PATCH * size * zoom)
    due, rim = due + 1e-9, rim + 1e-9
    return ContourEvidence(
        tight / due,
        loose / due,
        clarity / due,
        math.log(sigma / stride),
        math.log1p(amounts[1, 0]),
        math.log1p(amounts[1, 1]),
        math.log1p(amounts[0, 0]),
        math.log1p(amounts[0, 1]),
        weakest,
        math.log1p(missing),
        math.log1p(feature),
        inside / rim,
        outside / rim,
        math.log1p(spill),
        math.log1p(gap),
        unseen / max(len(lines), 1),
    )


@inner
def _ends_run(lines: Array, outer: Array, first: int, last: int) -> bool:
    """At the end of a strand, and wherever it has turned by 60°: a ring is as unlikely a chance as a hexagon."""
    if (
        last + 1 == len(lines)
        or lines[last + 1].strand != lines[last].strand
        or abs(outer[last + 1]) != abs(outer[last])
    ):
        return True
    return abs(lines[first].nx * lines[last + 1].nx + lines[first].ny * lines[last + 1].ny) < 0.5


@kernel
def _outermost(lines: Array, focal: float) -> Array:
    """1 or -1 for lines on the silhouette, by which way their normals point, and else 0.

    Edges whose faces are unknown are taken to be on it if they have the whole part on one side.
    """
    x, y = np.empty(len(lines), np.float32), np.empty(len(lines), np.float32)
    outer, known = np.empty(len(lines), np.int64), False
    for i in range(len(lines)):
        x[i], y[i], outer[i] = lines[i].x * focal, lines[i].y * focal, lines[i].outer
        known |= lines[i].outer > 0
    for i in range(0 if known else len(lines)):
        nx, ny, before, behind = np.float32(lines[i].nx), np.float32(lines[i].ny), 0, 0
        for j in range(len(lines)):
            side = (x[j] - x[i]) * nx + (y[j] - y[i]) * ny
            before, behind = before + (side > 3), behind + (side < -3)
        outer[i] = 1 if before <= 0.02 * len(lines) else -1 if behind <= 0.02 * len(lines) else 0
    return outer


@inner
def _worst_patches(asked: Array, radius: float) -> tuple[float, float, float, float]:
    """`turn` is the unit vector at twice a line's angle, so those of crossing lines cancel."""
    worst_missing = worst_feature = worst_spill = worst_gap = 0.0
    for mine in asked[:: 1 + len(asked) // 60]:
        missing = cosines = sines = spill = gap = np.float32(0)
        for other in asked:
            near = np.float32((other.x - mine.x) ** 2 + (other.y - mine.y) ** 2 < radius * radius)
            lost, spill, gap = near * other.missing, spill + near * other.spill, gap + near * other.gap
            missing, cosines, sines = missing + lost, cosines + lost * other.turn[0], sines + lost * other.turn[1]
        worst_missing = max(worst_missing, float(missing))
        worst_feature = max(worst_feature, float(missing) - math.hypot(cosines, sines))
        worst_spill = max(worst_spill, float(spill))
        worst_gap = max(worst_gap, float(gap))
    return worst_missing, worst_feature, worst_spill, worst_gap


FEWEST_SAMPLES = 12
SATURATED = 0.3  # the chromaticity from which a colour counts in full
CHROMA_NOISE = 0.01  # in chromaticity, of the plainest surface


@kernel
def colour_evidence(samples: Array, comparable: bool, separation: float) -> ColourEvidence:
    """`comparable` says that both the model and the image have colours. `separation` is as in `Appearance`."""
    count = len(samples)
    if count < FEWEST_SAMPLES:
        return ColourEvidence(0.0, 0.0, 0.0, 0.0, 0.0)
    saturation = own = blue = red = chroma_scatter = 0.0
    for sample in samples:
        (x, y), (u, v) = chromaticity(vector(sample.seen)), chromaticity(vector(sample.expected))
        saturation += min(math.sqrt(u * u + v * v) / SATURATED, 1.0) / count
        own += separation * min(math.sqrt(x * x + y * y) / SATURATED, 1.0) / count
        blue, red = blue + (x - u) / count, red + (y - v) / count
    for sample in samples:
        (x, y), (u, v) = chromaticity(vector(sample.seen)), chromaticity(vector(sample.expected))
        chroma_scatter += (abs(x - u - blue) + abs(y - v - red)) / count
    agree = colour_agreement(samples) if comparable else 0.0
    differ = 1 - agree if comparable else 0.0
    return ColourEvidence(
        agree,
        differ,
        saturation * agree,
        max(saturation, own) * differ,
        math.log1p(chroma_scatter / CHROMA_NOISE),
    )
