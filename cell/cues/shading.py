"""The shading cue: the surface, rendered under the light that suits the image best, against that image.

Edges say where brightness changes. This says which way, and what lies between them. The light is unknown, so it is
fitted: Lambert's law with ambient occlusion is linear in it. The two are then compared by their normalised gradients.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.colours import chromaticity
from cell.cues.sight import Sight, colour_near, shows
from cell.estimation.linear import solve
from cell.geometry.lens import pixel_of
from cell.geometry.raster import in_perspective, rasterise
from cell.geometry.vectors import along, row, set_row
from cell.mixture.surface import DARK, Facets

CELLS = 26  # across a part: finer ones cost more, and tell no more
FINEST = 1.4  # pixels in a cell
BORDER = 3  # cells around the part; and from a cell to the surface that shades it
BESIDE, UNSHOWN = -1, -2  # in place of a face
FEWEST = 30  # cells, for a light to be fitted
FAINT = 0.06  # the relative change of brightness across a cell that counts half
NOISE, OUTLIER = 0.02, 0.4  # relative residuals: of the plainest surface; from which more says no more
ALIKE_LUMA, ALIKE_HUE = 0.08, 0.02  # differences, relative and of chromaticity, at which two sides half blend
_RIDGE = np.array([1e-6, 1e-3, 1e-3, 1e-3, 1e-3, 0.05])


class ShadingEvidence(NamedTuple):
    """All 0 without a surface."""

    relief: float
    """The correlation of the rendering's gradients with the image's, within the silhouette."""
    relief_amount: float
    """log(1 + amount) of the gradients that agree, in lengths of the part."""
    shading: float
    """The log of the factor by which the rendering explains the luma better than any smooth ramp."""
    mottling: float
    """The log of the relative scatter of the luma that is left."""
    texture: float
    """The share of the silhouette in which the image has a gradient."""
    blending: float
    """The share of the silhouette's rim that has the same colour on both sides."""
    fullness: float
    """The log of the share of the usual number of cells that it fills: low if it is spindly, tiny or cut off."""


_EVIDENCE = len(ShadingEvidence._fields)
NO_SHADING = ShadingEvidence(*[0.0] * _EVIDENCE)


class Rendering(NamedTuple):
    """A part over a grid of rays, with the image there."""

    faces: Array
    """(rows, columns) indices; else BESIDE or UNSHOWN."""
    nearness: Array
    seen: Array
    """(rows × columns, 3) luma and chroma."""
    left: float
    top: float
    cell: float
    """These three are in focal lengths."""


@kernel
def shading_of_each(facets: Facets, poses: Array, sight: Sight) -> Array:
    """A row of `ShadingEvidence` for each of (N, 4, 4) camera_from_part."""
    rows = np.zeros((len(poses), _EVIDENCE))
    for i in range(len(poses)):
        if can_render(facets, poses[i]):
            for k, value in enumerate(compare(facets, render(facets, poses[i], sight))):
                rows[i, k] = value
    return rows


@kernel
def can_render(facets: Facets, camera_from_part: Array) -> bool:
    """Whether there is a surface, and a pose that has not run away."""
    return len(facets.faces) > 0 and math.isfinite(camera_from_part.sum())


@kernel
def render(facets: Facets, camera_from_part: Array, sight: Sight) -> Rendering:
    """With about CELLS cells across."""
    drawn, (left, top, right, bottom) = in_perspective(facets.vertices, camera_from_part)
    width, height = right - left, bottom - top
    cell = max(math.sqrt(width * height) / CELLS, max(width, height) / (4 * CELLS), FINEST / sight.focal)
    left, top = left - BORDER * cell, top - BORDER * cell
    for i in range(len(drawn)):
        drawn[i, 0], drawn[i, 1] = (drawn[i, 0] - left) / cell, (drawn[i, 1] - top) / cell
    rows, columns = int(height / cell) + 2 * BORDER + 1, int(width / cell) + 2 * BORDER + 1
    faces, nearness = np.full((rows, columns), BESIDE, np.int32), np.zeros((rows, columns), np.float32)
    rasterise(drawn, facets.faces, nearness, faces)
    seen, quarter = np.zeros((rows * columns, 3)), cell * sight.focal / 4
    for y, x in np.ndindex(rows, columns):
        u, v = pixel_of(sight.optics, left + x * cell, top + y * cell)
        if shows(sight, u - quarter, v - quarter) and shows(sight, u + quarter, v + quarter):
            colour = (0.0, 0.0, 0.0)
            for across, down in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                colour = along(colour, colour_near(sight.pixels, u + across * quarter, v + down * quarter), 0.25)
            set_row(seen, y * columns + x, colour)
        else:
            faces[y, x] = UNSHOWN
    return Rendering(faces, nearness, seen, left, top, cell)


@kernel
def compare(facets: Facets, rendering: Rendering) -> ShadingEvidence:
    """Light the rendering to suit the image, and see how well it does."""
    (numbers, count), blending = _interior(rendering.faces), _blending(rendering)
    fullness = math.log((count + FEWEST) / CELLS**2)
    if count < FEWEST:
        return ShadingEvidence(0.0, 0.0, 0.0, 1.0, 0.0, blending, fullness)
    luma, lighting, ramp = _regressors(facets, rendering, numbers, count)
    (lit, scatter), ramp_scatter = _robust_fit(lighting, luma), _robust_fit(ramp, luma)[1]
    shown = rendered = agreed = blocks = 0.0
    for y in range(numbers.shape[0] - 1):
        for x in range(numbers.shape[1] - 1):
            block = numbers[y, x], numbers[y, x + 1], numbers[y + 1, x], numbers[y + 1, x + 1]
            if min(block[0], block[1], block[2], block[3]) >= 0:
                (gx, gy), (px, py) = _normalised_gradient(luma, block), _normalised_gradient(lit, block)
                shown, rendered = shown + gx * gx + gy * gy, rendered + px * px + py * py
                agreed, blocks = agreed + gx * px + gy * py, blocks + 1
    length = math.sqrt(blocks + 1)
    return ShadingEvidence(
        relief=agreed / math.sqrt((shown + length / 4) * (rendered + length / 4)),
        relief_amount=math.log1p(max(agreed, 0.0) / length),
        shading=math.log((ramp_scatter + NOISE) / (scatter + NOISE)),
        mottling=math.log1p(scatter / NOISE),
        texture=shown / (blocks + 1),
        blending=blending,
        fullness=fullness,
    )


@kernel
def _interior(faces: Array) -> tuple[Array, int]:
    """A map that numbers the cells that are clear of the rim, with -1 elsewhere; and their count."""
    numbers, count = np.full(faces.shape, -1), 0
    for y in range(BORDER, faces.shape[0] - BORDER):
        for x in range(BORDER, faces.shape[1] - BORDER):
            if min(faces[y, x], faces[y - 1, x], faces[y + 1, x], faces[y, x - 1], faces[y, x + 1]) >= 0:
                numbers[y, x], count = count, count + 1
    return numbers, count


@kernel
def _regressors(facets: Facets, rendering: Rendering, numbers: Array, count: int) -> tuple[Array, Array, Array]:
    """For the numbered cells: the luma, and the (6, count) terms of a lighting and of a smooth ramp."""
    luma, lighting, ramp = np.empty(count), np.empty((6, count)), np.empty((6, count))
    rows, columns = numbers.shape
    for y in range(rows):
        for x in range(columns):
            i, face = numbers[y, x], rendering.faces[y, x]
            if i >= 0:
                luma[i], albedo = rendering.seen[y * columns + x, 0] + DARK, facets.albedos[face]
                (nx, ny, nz), u, v = row(facets.normals, face), 2 * x / columns - 1, 2 * y / rows - 1
                # The last term lets the model's own pattern be fainter than it says.
                lit = albedo, albedo * nx, albedo * ny, albedo * nz, albedo * _occlusion(rendering, y, x), albedo - 1
                smooth = 1.0, u, v, u * u, u * v, v * v
                for k in range(6):
                    lighting[k, i], ramp[k, i] = lit[k], smooth[k]
    return luma, lighting, ramp


@inner
def _occlusion(rendering: Rendering, y: int, x: int) -> float:
    """From 0 on a plane to 1 in a pit: how much of the sky the surface around a cell hides."""
    nearness, hidden = rendering.nearness, 0.0
    for down, across in ((0, BORDER), (BORDER, 0), (BORDER - 1, BORDER - 1), (BORDER - 1, 1 - BORDER)):
        run, sines = BORDER * rendering.cell * nearness[y, x], 0.0
        for way in (-1, 1):
            slope = (nearness[y + way * down, x + way * across] - nearness[y, x]) / run
            sines += slope / math.sqrt(1 + slope * slope)
        hidden += max(sines, 0.0) / 4
    return hidden


@kernel
def _robust_fit(terms: Array, values: Array) -> tuple[Array, float]:
    """Least absolute deviations, by reweighting. Returns the fitted values, and their mean relative residual."""
    size, count, mean = len(terms), len(values), values.mean()
    weights, fitted, equations = np.ones(count), np.empty(count), np.empty((size, size + 1))
    for _ in range(3):
        for j in range(size):
            for k in range(j, size):
                equations[j, k] = equations[k, j] = _weighted_dot(weights, terms[j], terms[k])
            equations[j, size] = _weighted_dot(weights, terms[j], values)
            equations[j, j] += _RIDGE[j] * equations[0, 0]
        fitted[:], scatter = 0.0, 0.0
        for j, factor in enumerate(solve(equations)):
            for i in range(count):
                fitted[i] += factor * terms[j, i]
        for i in range(count):
            residual = abs(values[i] - fitted[i]) / mean
            weights[i], scatter = 1 / (residual + 2 * NOISE), scatter + min(residual, OUTLIER)
    return fitted, scatter / (count - size)


@inner
def _weighted_dot(weights: Array, first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * first[i] * second[i]
    return total


@inner
def _normalised_gradient(values: Array, block: tuple[int, int, int, int]) -> tuple[float, float]:
    """Of two by two cells. Its length nears 1 where it is clear, so that a highlight counts no more than a crease."""
    a, b, c, d = values[block[0]], values[block[1]], values[block[2]], values[block[3]]
    across, down, faint = b + d - a - c, c + d - a - b, FAINT * max(a + b + c + d, 4 * DARK) / 2
    length = math.sqrt(across * across + down * down + faint * faint)
    return across / length, down / length


@inner
def _blending(rendering: Rendering) -> float:
    faces, columns, alike, rim = rendering.faces, rendering.faces.shape[1], 0.0, 1e-9
    for y in range(BORDER, len(faces) - BORDER):
        for x in range(BORDER, columns - BORDER):
            for down, across in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                is_within = min(faces[y, x], faces[y - down, x - across]) >= 0
                if is_within and faces[y + down, x + across] == faces[y + 2 * down, x + 2 * across] == BESIDE:
                    at, step = y * columns + x, down * columns + across
                    inside, outside = row(rendering.seen, at - step), row(rendering.seen, at + 2 * step)
                    (a, b), (c, d) = chromaticity(inside), chromaticity(outside)
                    lighter = (inside[0] - outside[0]) / ((inside[0] + outside[0]) / 2 + DARK)
                    alike += 1 / (1 + (lighter / ALIKE_LUMA) ** 2 + ((a - c) ** 2 + (b - d) ** 2) / ALIKE_HUE**2)
                    rim += 1
    return alike / rim
