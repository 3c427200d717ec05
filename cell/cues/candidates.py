"""The image edges that each line crosses, in a map of edge points or in the image itself.

The map is quicker for a thousand poses. The image needs no preparation, and shows fainter edges, and colours.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.core.lanes import CLEAR, bilinear
from cell.cues.appearance import Appearance, bin_of, membership, region_ratio
from cell.cues.likelihood import BLACK_LEVEL, END_ON, TURN_NOISE, gaussian, turn_variance
from cell.cues.lines import aim, offer
from cell.cues.sight import Sight, colour_near, luma_and_chroma, shows
from cell.features.edge_map import EdgeMap, rarity, walk
from cell.geometry.lens import pixel_and_slopes, pixel_of
from cell.geometry.vectors import minus

Pixel = tuple[float, float]
_THIRD = np.float32(1 / 3)

MAX_REACH = 48  # samples each way
MARGIN = 3  # samples beyond the reach that the slope needs
SIDE = 1.3  # samples between the three parallel lines that are read
FAINTEST = 0.5  # grey levels a sample
SHARP_WIDTH = 3.4  # pixels that a sharp edge is wide, once smoothed
BLUR_NOISE = 1.1  # pixels of error for each such width more
FAINT_NOISE = 0.5  # the variance of an edge that rises by one grey level a pixel
CHROMA_PRECISION = 0.3  # the weight of chroma in placing an edge: cameras blur it
FLANK = 2.5  # pixels from an edge point to the colours on its sides
HINT_SEPARATION = 0.6  # how far a model's own colours are trusted to tell it from the background
REGION = 4  # samples on each side of an edge whose colours are weighed


class Reach(NamedTuple):
    """How to read a line in the image."""

    samples: int
    wanted: int
    """Samples each way, and those within which an edge is a candidate. The rest only tell the clutter."""
    stride: float
    """Pixels between samples. Wide strides suit blurred edges."""
    turn: float
    """Radians by which the pose may be turned."""
    edge_shift: float
    """As in `Model`."""


class ColouredMap(NamedTuple):
    """An edge map, with what a model's colours say about the two sides of each point."""

    edges: EdgeMap
    flanks: Array
    """(N, 2) bins of the colours behind each point's normal and ahead of it; empty if colours say nothing."""
    likeness: Array
    """From 0 to 1, how much the colour of each bin is the model's."""

    @classmethod
    def plain(cls, edges: EdgeMap) -> "ColouredMap":
        """Without the colours beside its edges."""
        return cls(edges, np.empty((0, 2), np.uint16), np.empty(0, np.float32))


class _Profile(NamedTuple):
    """One line's samples. The first three have a row for luma and two for chroma."""

    level: Array
    slant: Array
    """The right line less the left."""
    slope: Array
    steepness: Array
    memberships: Array
    """Summed from the line's start."""


@kernel
def look_in_map(lines: Array, camera_from_part: Array, coloured: ColouredMap, reach: float, turn: float) -> None:
    """Gather the edge points within `reach` pixels, for a pose that may be turned by `turn` radians."""
    edge_map, flanks, likeness = coloured
    met, focal = np.empty(64, np.uint16), edge_map.focal
    for line in lines:
        foreshortening = aim(line, camera_from_part)
        u, v, du, dv = line.x * focal + edge_map.cx, line.y * focal + edge_map.cy, reach * line.nx, reach * line.ny
        if not (foreshortening > END_ON and 0 < u < edge_map.cells.shape[1] and 0 < v < edge_map.cells.shape[0]):
            continue
        line.count, turning = 0, turn_variance(foreshortening, turn)
        for k in range(walk(edge_map.cells, u - du, v - dv, u + du, v + dv, met)):
            edge = edge_map.points[met[k]]
            sine = edge.nx * line.ny - edge.ny * line.nx
            if sine * sine < min(7 * turning, 0.4) and edge.straight > min(0.6 * reach, 6.0):
                offset = ((edge.x - line.x) * line.nx + (edge.y - line.y) * line.ny) * focal
                ratio = edge.rarity * gaussian(sine, turning)
                if len(flanks):
                    ahead = int(edge.nx * line.nx + edge.ny * line.ny > 0)
                    inside, outside = likeness[flanks[met[k], 1 - ahead]], likeness[flanks[met[k], ahead]]
                    ratio *= region_ratio(HINT_SEPARATION, line.outer, 2 * inside - 1, 2 * outside - 1)
                offer(line, offset, ratio, 0.0)


@kernel
def flanks_of(edge_map: EdgeMap, sight: Sight) -> Array:
    """As in `ColouredMap`."""
    flanks = np.zeros((len(edge_map.points), 2), np.uint16)
    for k in range(len(flanks)):
        point = edge_map.points[k]
        for side in range(2):
            reach = (2 * side - 1) * FLANK / edge_map.focal
            u, v = pixel_of(sight.optics, point.x + reach * point.nx, point.y + reach * point.ny)
            flanks[k, side] = bin_of(colour_near(sight.pixels, u, v)) if shows(sight, u, v) else 0
    return flanks


@kernel
def look_in_image(lines: Array, camera_from_part: Array, sight: Sight, appearance: Appearance, reach: Reach) -> None:
    """Gather the edges on each line, and weigh them by the colours beside them if the appearance is known."""
    middle = min(reach.samples, MAX_REACH) + MARGIN
    length, separation = 2 * middle + 1, appearance.separation[0]
    tables, rows = np.zeros((3, 3, length), np.float32), np.zeros((2, length + 1), np.float32)
    profile, peaks = _Profile(tables[0], tables[1], tables[2], rows[0], rows[1]), np.empty(length, np.int64)
    for line in lines:
        foreshortening = aim(line, camera_from_part)
        if not (foreshortening > END_ON and _read(profile, line, sight, reach.stride)):
            continue
        line.count = 0
        if separation > 0:
            _sum_memberships(profile, appearance.histograms)
            line.inside, line.outside = _beside(profile.memberships, middle)
        turning = turn_variance(foreshortening, reach.turn) + TURN_NOISE**2
        spread, found = (
            line.spread * sight.focal / camera_from_part[2, 3],
            _find_peaks(profile, sight.pixels.shape[2], peaks),
        )
        for peak in peaks[:found]:
            steep, turn = profile.steepness[peak], _turn_at(profile, peak)
            if abs(peak - middle) > reach.wanted or not abs(turn) < 0.7:
                continue
            before, after = _half_way_down(profile.slope, peak, -1), _half_way_down(profile.slope, peak, 1)
            if not after - before < length:
                continue
            # The clutter: the other edges on this line that are about as strong, and noise.
            others = 0.0
            for other in peaks[:found]:
                others += min(profile.steepness[other] / steep, 1.0) ** 2 * (not before < other < after)
            crowd = 1 + others * 20 / (length - 2 * MARGIN) + 1 / steep**2
            ratio = rarity(24 * reach.stride, crowd) * gaussian(turn, turning + (0.25 / steep) ** 2)
            if separation > 0:
                ratio *= region_ratio(separation, line.outer, *_beside(profile.memberships, peak))
            blur = max((after - before) * reach.stride / SHARP_WIDTH, 1.0)
            relative_slope = profile.slope[0, peak] / (profile.level[0, peak] + BLACK_LEVEL)
            shift = reach.edge_shift * min(blur / reach.stride, 1.0) * blur * relative_slope
            variance = spread * spread + (BLUR_NOISE * (blur - 1)) ** 2 + FAINT_NOISE * reach.stride / steep
            offer(line, ((before + after) / 2 - middle) * reach.stride + shift, ratio, variance)


@inner
def _read(profile: _Profile, line: Any, sight: Sight, stride: float) -> bool:
    """Sample three parallel lines through the lens. False if the image does not show the component."""
    u, v, ux, uy, vx, vy = pixel_and_slopes(sight.optics, line.x, line.y)
    if not (shows(sight, u, v) and ux > 0 and ux * vy > uy * vx):
        return False
    ahead, aside, middle = stride / sight.focal, SIDE * stride / sight.focal, profile.level.shape[1] // 2
    du, dv = (ux * line.nx + uy * line.ny) * ahead, (vx * line.nx + vy * line.ny) * ahead
    su, sv = (uy * line.nx - ux * line.ny) * aside, (vy * line.nx - vx * line.ny) * aside
    if not 2 * max(abs(su), abs(sv)) + CLEAR + 1 < min(sight.pixels.shape[0], sight.pixels.shape[1]):
        return False
    _sample(profile, sight.pixels, (u - middle * du, v - middle * dv), (du, dv), (su, sv))
    return True


@inner
def _sample(profile: _Profile, pixels: Array, first: Pixel, step: Pixel, side: Pixel) -> None:
    """Outside the image, its border goes on."""
    level, slant, su, sv = profile.level, profile.slant, np.float32(side[0]), np.float32(side[1])
    right_edge, bottom_edge = pixels.shape[1] - CLEAR - abs(side[0]), pixels.shape[0] - 1.01 - abs(side[1])
    for j in range(level.shape[1]):
        u = np.float32(min(max(first[0] + j * step[0], abs(side[0]) + 0.01), right_edge))
        v = np.float32(min(max(first[1] + j * step[1], abs(side[1]) + 0.01), bottom_edge))
        if pixels.shape[2] == 1:
            left, right = bilinear(pixels, u - su, v - sv, 1)[0], bilinear(pixels, u + su, v + sv, 1)[0]
            level[0, j], slant[0, j] = _THIRD * (left + bilinear(pixels, u, v, 1)[0] + right), right - left
        else:
            a, b, c = (
                bilinear(pixels, u - su, v - sv, 3),
                bilinear(pixels, u, v, 3),
                bilinear(pixels, u + su, v + sv, 3),
            )
            mean = _THIRD * (a[0] + b[0] + c[0]), _THIRD * (a[1] + b[1] + c[1]), _THIRD * (a[2] + b[2] + c[2])
            level[0, j], level[1, j], level[2, j] = luma_and_chroma(*mean)
            slant[0, j], slant[1, j], slant[2, j] = luma_and_chroma(*minus(c, a))


@inner
def _find_peaks(profile: _Profile, channels: int, peaks: Array) -> int:
    level, slope, steepness, found = profile.level, profile.slope, profile.steepness, 0
    for j in range(level.shape[1] - 4):
        squares = np.float32(0)
        for c in range(channels):
            near, far = level[c, j + 3] - level[c, j + 1], level[c, j + 4] - level[c, j]
            slope[c, j + 2] = steep = np.float32(0.25) * near + np.float32(0.125) * far
            squares += steep * steep
        steepness[j + 2] = math.sqrt(squares)
    for j in range(level.shape[1] - 2 * MARGIN):
        before, here, after = steepness[j + MARGIN - 1], steepness[j + MARGIN], steepness[j + MARGIN + 1]
        peaks[np.uintp(found)] = j + MARGIN
        found += (here > FAINTEST) & (here > before) & (here >= after)
    return found


@inner
def _turn_at(profile: _Profile, peak: int) -> float:
    """The tangent of the angle between the edge and the component."""
    slant, along_edge = profile.slant, 0.0
    for c in range(3):
        along_edge += (slant[c, peak - 1] + 2 * slant[c, peak] + slant[c, peak + 1]) * profile.slope[c, peak]
    return along_edge / (8 * SIDE * profile.steepness[peak] ** 2)


@inner
def _half_way_down(slope: Array, peak: int, way: int) -> float:
    """Where a peak has fallen to half its height; infinitely far if it is only the shoulder of a higher one."""
    luma, blue, red = slope[0, peak], CHROMA_PRECISION * slope[1, peak], CHROMA_PRECISION * slope[2, peak]
    scale = 1 / (luma * slope[0, peak] + blue * slope[1, peak] + red * slope[2, peak])
    at, last = peak, 1.0
    while 2 <= at + way < slope.shape[1] - 2:
        ahead = np.uintp(at + way)
        share = scale * (luma * slope[0, ahead] + blue * slope[1, ahead] + red * slope[2, ahead])
        if share > 1 and at != peak:
            return way * math.inf
        if share < 0.5:
            return at + way * (last - 0.5) / (last - share)
        at, last = at + way, share
    return 1.0 * at


@inner
def _sum_memberships(profile: _Profile, histograms: Array) -> None:
    level, sums = profile.level, profile.memberships
    for j in range(level.shape[1]):
        sums[j + 1] = sums[j] + membership(histograms, (1.0 * level[0, j], 1.0 * level[1, j], 1.0 * level[2, j]))


@inner
def _beside(sums: Array, at: int) -> tuple[float, float]:
    """The mean membership before a sample and after it, leaving out its neighbours, which blur mixes."""
    first, last = max(at - 1 - REGION, 0), min(at + 2 + REGION, len(sums) - 1)
    return (sums[at - 1] - sums[first]) / (at - 1 - first), (sums[last] - sums[at + 2]) / (last - at - 2)
