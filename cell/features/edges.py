"""Sub-pixel edge points: ridges of the gradient's magnitude, found as Devernay does."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.kernel import inner, kernel
from cell.features.picture import Picture
from cell.geometry.lens import Lens

SMOOTHING = 0.9  # pixels
FAINTEST = 0.6  # grey levels a pixel: below this, rounding to eight bits makes edges of its own
NOISE_MARGIN = 1.7  # times the median of what smoothing takes away
BORDER = 3


@dataclass(frozen=True, eq=False)
class EdgePoints:
    """Edge points of one picture, about a pixel apart, in any order."""

    table: Array
    """(N, 5) float32: the pixel; the gradient, across the edge and as long as the edge is strong; the brightness."""
    noise: float = 0.0
    """The gradient that noise alone reaches. A chain near it must be long to count."""

    @classmethod
    def of(cls, pixels: ArrayLike, gradients: ArrayLike) -> "EdgePoints":
        """Another detector's (N, 2) points, and vectors across the edges there, as long as they are strong."""
        pixels, gradients = np.asarray(pixels, float), np.asarray(gradients, float)
        if not pixels.shape == gradients.shape == (len(pixels), 2):
            raise InputError(f"Edge points need (N, 2) pixels and gradients, not {pixels.shape} and {gradients.shape}.")
        if not np.isfinite([pixels, gradients]).all():
            raise InputError("Some edge points are NaN or infinite. Leave those out.")
        usual = np.median(np.hypot(*gradients.T)) if len(pixels) else 1.0
        return cls(np.column_stack([pixels, gradients * 8 / (usual + 1e-30), np.zeros(len(pixels))]).astype(np.float32))

    @property
    def pixels(self) -> Array:
        return self.table[:, :2]

    def seen_through(self, lens: Lens, other: Lens) -> "EdgePoints":
        """The same points, if `other` is `lens` resized."""
        scale = np.array([other.width / lens.width, other.height / lens.height, 1, 1, 1], np.float32)
        half = np.array([0.5, 0.5, 0, 0, 0], np.float32)
        return EdgePoints((self.table + half) * scale - half, self.noise)


def find_edges(
    picture: Picture, window: tuple[slice, slice] = (slice(0, None), slice(0, None)), faintest: float = FAINTEST
) -> EdgePoints:
    """Every edge point that stands out from the picture's own noise, within a window of rows and columns."""
    grey = picture.grey[window].astype(np.float32)
    if min(grey.shape) <= 2 * BORDER:
        return EdgePoints(np.empty((0, 5), np.float32))
    smooth = cv2.GaussianBlur(grey, (5, 5), SMOOTHING)
    noise = max(faintest, NOISE_MARGIN * float(np.median(np.abs(grey[::7, ::7] - smooth[::7, ::7]))))
    found = _ridges(smooth, noise, int(window[1].start), int(window[0].start))
    if picture.mask is not None:
        covered = cv2.dilate(picture.mask.astype(np.uint8), np.ones((2 * BORDER + 1,) * 2, np.uint8))
        found = found[covered[found[:, 1].astype(int), found[:, 0].astype(int)] == 0]
    return EdgePoints(found, noise)


@kernel
def _ridges(smooth: Array, threshold: float, first_column: int, first_row: int) -> Array:
    """Rows of x, y, gradient and brightness."""
    height, width = smooth.shape
    found, count = np.empty((height * width // 2 + width, 5), np.float32), 0
    power = np.zeros((3, width), np.float32)  # squared differences of the last three rows
    is_ridge, columns = np.zeros(width, np.uint8), np.empty(width, np.int32)
    least = np.float32(4 * threshold * threshold)
    for y in range(BORDER - 2, height - BORDER):
        above, here, below = power[(y + 2) % 3], power[y % 3], power[(y + 1) % 3]
        top, middle, bottom, lowest = smooth[y - 1], smooth[y], smooth[y + 1], smooth[y + 2]
        for x in range(width - 2):
            gx, gy = bottom[x + 2] - bottom[x], lowest[x + 1] - middle[x + 1]
            below[x + 1] = gx * gx + gy * gy
        if y < BORDER:
            continue
        # Two passes without branches: in a textured picture no branch could be predicted.
        for x in range(width - 2):
            level, upright = here[x + 1], abs(middle[x + 2] - middle[x]) > abs(bottom[x + 1] - top[x + 1])
            peak_across = (level > here[x]) & (level >= here[x + 2])
            peak_down = (level > above[x + 1]) & (level >= below[x + 1])
            is_ridge[x + 1] = (level > least) & ((upright & peak_across) | (~upright & peak_down))
        ridges = 0
        for x in range(BORDER, width - BORDER):
            columns[ridges] = x
            ridges += is_ridge[x]
        for i in range(min(ridges, len(found) - count)):
            x = columns[i]
            gx, gy = middle[x + 1] - middle[x - 1], bottom[x] - top[x]
            upright = abs(gx) > abs(gy)
            before, after = (here[x - 1], here[x + 1]) if upright else (above[x], below[x])
            shift = _peak_offset(math.sqrt(before), math.sqrt(here[x]), math.sqrt(after))
            dx, dy = (shift, 0.0) if upright else (0.0, shift)
            found[count, 0], found[count, 1] = first_column + x + dx, first_row + y + dy
            found[count, 2], found[count, 3] = gx / 2, gy / 2
            found[count, 4] = middle[x] + (dx * gx + dy * gy) / 2
            count += 1
    return found[:count]


@inner
def _peak_offset(before: float, peak: float, after: float) -> float:
    """Where the parabola through three evenly spaced samples tops out, from the middle one."""
    return 0.5 * (after - before) / (2 * peak - before - after + 1e-9)
