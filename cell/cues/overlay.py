"""A part's surface drawn over the image at a pose, as a small square of named channels.

The square is turned to the part's long side and stretched to hold it, so all parts and poses look much alike in it.
The light is unknown, so it is fitted: Lambert's law is linear in it.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.appearance import CHROMAS, bin_of
from cell.cues.colours import agreement, chromaticity
from cell.cues.sight import Sight, luma_and_chroma, shows
from cell.estimation.linear import solve
from cell.geometry.lens import pixel_of
from cell.geometry.raster import in_perspective, rasterise
from cell.geometry.vectors import Vector, along, cross, dot, row, set_row, unit, unrotate
from cell.mixture.surface import DARK, Facets

SIDE, BORDER = 40, 4  # cells across an overlay, and between the part and its edge
MOST_STRETCH = 2.5  # by which a cell may be longer than it is wide
BESIDE, UNSHOWN = -1, -2  # in place of a face
LUMAS = 8  # bins: a few hundred cells fill no more
FAINT = 0.06  # the relative change of brightness across a cell that counts half
VIVID = 0.15  # the difference of chromaticity that counts half
CHANNELS = (
    "covered",  # 1 where the part is drawn
    "slope_across",  # its normal, along the overlay's axes
    "slope_down",
    "nearness",  # to the camera, in lengths of the part
    "lit",  # its luma under the fitted light
    "luma",  # the image's; this and the last are relative to the mean where the part is drawn
    "blue",  # chromaticities, likewise
    "red",
    "contrast",  # from 0 to 1, the image's gradient; -1 where the image shows nothing
    "relief",  # from -1 to 1, how that agrees with the gradient of `lit`
    "membership",  # from -1 for a colour that shows only beside the part, to 1 for one that shows only on it
    "agreement",  # from -1 to 1, of the colour with the model's, if that is known
)
COVERED, SLOPE_ACROSS, SLOPE_DOWN, NEARNESS, LIT, LUMA, BLUE, RED, CONTRAST, RELIEF, MEMBERSHIP, AGREEMENT = range(12)
_RIDGE = np.array([1e-6, 1e-3, 1e-3, 1e-3, 0.05])  # on the terms of the light


class Grid(NamedTuple):
    """Where an overlay's cells lie among the rays (x, y, 1)."""

    first: Vector
    across: Vector
    down: Vector
    """The ray of the first cell, and the steps to the next column and row."""


class Rendering(NamedTuple):
    """A part over a grid of rays, with the image there."""

    grid: Grid
    faces: Array
    """(SIDE, SIDE) indices; else BESIDE or UNSHOWN."""
    nearness: Array
    seen: Array
    """(SIDE × SIDE, 3) luma and chroma."""


@kernel
def overlays_of(facets: Facets, poses: Array, sight: Sight) -> Array:
    """(N, SIDE, SIDE, channels) for (N, 4, 4) camera_from_part."""
    overlays = np.zeros((len(poses), SIDE, SIDE, len(CHANNELS)), np.float32)
    for i in range(len(poses)):
        if can_render(facets, poses[i]):
            _compare(overlays[i], facets, poses[i], render(facets, poses[i], sight), sight.pixels.shape[2] > 1)
    return overlays


@kernel
def can_render(facets: Facets, camera_from_part: Array) -> bool:
    """Whether there is a surface, and a pose that has not run away."""
    return len(facets.faces) > 0 and math.isfinite(camera_from_part.sum())


@kernel
def render(facets: Facets, camera_from_part: Array, sight: Sight) -> Rendering:
    """Draw the part, and sample the image."""
    grid, grid_from_part = _grid_around(in_perspective(facets.extremes, camera_from_part)[0]), camera_from_part.copy()
    for k in range(4):
        grid_from_part[0, k], grid_from_part[1, k] = place_on(grid, row(camera_from_part.T, k))
    drawn = in_perspective(facets.vertices, grid_from_part)[0]
    faces, nearness = np.full((SIDE, SIDE), BESIDE, np.int32), np.zeros((SIDE, SIDE), np.float32)
    rasterise(drawn, facets.faces, nearness, faces)
    seen, pixels = np.zeros((SIDE * SIDE, 3)), sight.pixels
    reach = sight.focal / 4 * math.sqrt(dot(grid.down, grid.down))
    green, red = pixels.shape[2] // 2, pixels.shape[2] - 1
    for y, x in np.ndindex(SIDE, SIDE):
        ray = ray_at(grid, x, y)
        u, v = pixel_of(sight.optics, ray[0], ray[1])
        if not (shows(sight, u - reach, v - reach) and shows(sight, u + reach, v + reach)):
            faces[y, x] = UNSHOWN
            continue
        b = g = r = 0
        for line in (np.uintp(np.int32(v - reach + 0.5)), np.uintp(np.int32(v + reach + 0.5))):
            for column in (np.uintp(np.int32(u - reach + 0.5)), np.uintp(np.int32(u + reach + 0.5))):
                b, g, r = b + pixels[line, column, 0], g + pixels[line, column, green], r + pixels[line, column, red]
        set_row(seen, y * SIDE + x, luma_and_chroma(b / 4, g / 4, r / 4))
    return Rendering(grid, faces, nearness, seen)


@inner
def ray_at(grid: Grid, column: float, line: float) -> Vector:
    """Of a cell."""
    return along(along(grid.first, grid.across, column), grid.down, line)


@inner
def place_on(grid: Grid, point: Vector) -> tuple[float, float]:
    """The column and the row of a point in the camera, both times its depth."""
    gap = along(point, grid.first, -point[2])
    return dot(gap, grid.across) / dot(grid.across, grid.across), dot(gap, grid.down) / dot(grid.down, grid.down)


@inner
def _grid_around(drawn: Array) -> Grid:
    """Its rows run along the principal axis of some rays."""
    x = y = xx = xy = yy = 0.0
    for i in range(len(drawn)):
        u, v = drawn[i, 0], drawn[i, 1]
        x, y, xx, xy, yy = x + u, y + v, xx + u * u, xy + u * v, yy + v * v
    angle = math.atan2(2 * (xy - x * y / len(drawn)), xx - yy - (x * x - y * y) / len(drawn)) / 2
    cosine, sine = math.cos(angle), math.sin(angle)
    left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
    for i in range(len(drawn)):
        u, v = cosine * drawn[i, 0] + sine * drawn[i, 1], cosine * drawn[i, 1] - sine * drawn[i, 0]
        left, top = u if u < left else left, v if v < top else top
        right, bottom = u if u > right else right, v if v > bottom else bottom
    least, cells = max(right - left, bottom - top) / MOST_STRETCH + 1e-9, SIDE - 2 * BORDER
    width, height = max(right - left, least) / cells, max(bottom - top, least) / cells
    u, v = (left + right - (SIDE - 1) * width) / 2, (top + bottom - (SIDE - 1) * height) / 2
    first = cosine * u - sine * v, sine * u + cosine * v, 1.0
    return Grid(first, (width * cosine, width * sine, 0.0), (-height * sine, height * cosine, 0.0))


@kernel
def _compare(overlay: Array, facets: Facets, pose: Array, rendering: Rendering, is_colour: bool) -> None:
    grid, faces, nearness, seen = rendering
    histograms, counts = np.zeros((2, LUMAS * CHROMAS * CHROMAS), np.float32), np.full(2, 1e-9)
    bins, mean, mean_nearness = np.empty((SIDE, SIDE), np.uintp), (0.0, 0.0, 0.0), 0.0
    for y, x in np.ndindex(SIDE, SIDE):
        face, colour = int(faces[y, x]), row(seen, y * SIDE + x)
        bins[y, x] = bin_of(colour, LUMAS)
        if face != UNSHOWN:
            histograms[int(face < 0), bins[y, x]] += 1
            counts[int(face < 0)] += 1
        if face >= 0:
            mean, mean_nearness = along(mean, colour, 1.0), mean_nearness + float(nearness[y, x])
    if counts[0] < 1:
        return
    mean, mean_nearness = along((0.0, 0.0, 0.0), mean, 1 / counts[0]), mean_nearness / counts[0]
    light, (mean_blue, mean_red) = _fitted_light(facets, rendering), chromaticity(mean)
    ray = ray_at(grid, SIDE / 2, SIDE / 2)
    across, down = unrotate(pose, unit(cross(grid.down, ray))), unrotate(pose, unit(cross(ray, grid.across)))
    length = SIDE * math.sqrt(dot(grid.across, grid.across)) * mean_nearness
    for y, x in np.ndindex(SIDE, SIDE):
        face, colour, cell = int(faces[y, x]), row(seen, y * SIDE + x), overlay[y, x]
        if face == UNSHOWN:
            continue
        blue, red = chromaticity(colour)
        cell[LUMA] = _relative(colour[0], mean[0])
        cell[BLUE], cell[RED] = _squashed(blue - mean_blue, VIVID), _squashed(red - mean_red, VIVID)
        inside, outside = histograms[0, bins[y, x]] - (face >= 0), histograms[1, bins[y, x]] - (face < 0)
        inside, outside = inside / counts[0], outside / counts[1]
        cell[MEMBERSHIP] = (inside - outside) / (inside + outside + 4 / SIDE**2)
        if face >= 0:
            normal, lit = row(facets.normals, face), 0.0
            for k, term in enumerate(_light_terms(facets, face)):
                lit += light[k] * term
            cell[COVERED], cell[SLOPE_ACROSS], cell[SLOPE_DOWN] = 1, dot(normal, across), dot(normal, down)
            cell[NEARNESS] = _squashed(nearness[y, x] - mean_nearness, length / 4)
            cell[LIT] = _relative(max(lit - DARK, 0.0), mean[0])
            if len(facets.colours):
                expected = luma_and_chroma(*row(facets.colours, face))
                cell[AGREEMENT] = 2 * agreement(colour, expected if is_colour else (expected[0], 0.0, 0.0)) - 1
    _add_gradients(overlay, faces)


@kernel
def _fitted_light(facets: Facets, rendering: Rendering) -> Array:
    """The factors of `_light_terms`, by least squares."""
    equations = np.zeros((len(_RIDGE), len(_RIDGE) + 1))
    for y in range(BORDER, SIDE - BORDER):
        for x in range(BORDER + y % 2, SIDE - BORDER, 2):
            if rendering.faces[y, x] >= 0:
                terms = (*_light_terms(facets, rendering.faces[y, x]), rendering.seen[y * SIDE + x, 0] + DARK)
                for j in range(len(_RIDGE)):
                    for k in range(len(_RIDGE) + 1):
                        equations[j, k] += terms[j] * terms[k]
    count = equations[0, 0] + 1
    for j in range(len(_RIDGE)):
        equations[j, j] += _RIDGE[j] * count
    return solve(equations)


@inner
def _light_terms(facets: Facets, face: int) -> tuple[float, float, float, float, float]:
    """The last lets the model's own pattern be fainter than it says."""
    albedo, (x, y, z) = facets.albedos[face], row(facets.normals, face)
    return albedo, albedo * x, albedo * y, albedo * z, albedo - 1


@inner
def _add_gradients(overlay: Array, faces: Array) -> None:
    """Their lengths near 1 where they are clear, so that a highlight counts no more than a crease."""
    for y in range(1, SIDE - 1):
        for x in range(1, SIDE - 1):
            least = min(faces[y, x], faces[y - 1, x], faces[y + 1, x], faces[y, x - 1], faces[y, x + 1])
            if least == UNSHOWN:
                overlay[y, x, CONTRAST] = -1
                continue
            (gx, gy), (px, py) = _gradient(overlay, y, x, LUMA), _gradient(overlay, y, x, LIT)
            (bx, by), (rx, ry) = _gradient(overlay, y, x, BLUE), _gradient(overlay, y, x, RED)
            seen, drawn, faint = gx * gx + gy * gy, px * px + py * py, (2 * FAINT) ** 2
            whole = seen + (bx * bx + by * by + rx * rx + ry * ry) / 4
            overlay[y, x, CONTRAST] = math.sqrt(whole / (whole + 4 * faint))
            if least >= 0:
                overlay[y, x, RELIEF] = (gx * px + gy * py) / math.sqrt((seen + faint) * (drawn + faint))


@inner
def _gradient(overlay: Array, y: int, x: int, channel: int) -> tuple[float, float]:
    across = overlay[y, x + 1, channel] - overlay[y, x - 1, channel]
    return across, overlay[y + 1, x, channel] - overlay[y - 1, x, channel]


@inner
def _relative(luma: float, mean: float) -> float:
    """About the log of their ratio, and never beyond 2."""
    return 2 * (luma - mean) / (luma + mean + 2 * DARK)


@inner
def _squashed(value: float, half: float) -> float:
    """Between -1 and 1."""
    return value / (abs(value) + half)
