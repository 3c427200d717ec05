"""Sub-pixel edge points: ridges of the gradient's magnitude, found as Devernay does."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.kernel import inner, kernel
from cell.features.picture import Picture

SMOOTHING = 0.9  # pixels
FAINTEST = 0.6  # grey levels a pixel: below this, rounding to eight bits makes edges of its own
NOISE_MARGIN = 1.5  # times the median of what smoothing takes away
BORDER = 3


@dataclass(frozen=True, eq=False)
class EdgePoints:
    """Edge points of one picture, about a pixel apart, in any order. Another detector's may be given this way."""

    pixels: Array
    """(N, 2)."""
    gradients: Array
    """(N, 2): across the edge, towards the brighter side if that is known, and as long as the edge is strong."""
    brightness: Array | None = None
    """(N,) grey levels on the edges. Without them, shadows cannot be told from creases."""
    noise: float = 0.0
    """The gradient that noise alone reaches. A chain near it must be long to count."""

    def __post_init__(self) -> None:
        count = len(self.pixels)
        if not (np.shape(self.pixels) == np.shape(self.gradients) == (count, 2)):
            raise InputError(
                f"Edge points need (N, 2) pixels and gradients, not {np.shape(self.pixels)} and {np.shape(self.gradients)}."
            )
        if not (np.isfinite(self.pixels).all() and np.isfinite(self.gradients).all()):
            raise InputError("Some edge points are NaN or infinite. Leave those out.")


def find_edges(picture: Picture, window: tuple[slice, slice] = (slice(0, None), slice(0, None)), faintest: float = FAINTEST) -> EdgePoints:
    """Every edge point that stands out from the picture's own noise, within a window of rows and columns."""
    grey = picture.grey[window].astype(np.float32)
    if min(grey.shape) <= 2 * BORDER:
        return EdgePoints(np.empty((0, 2)), np.empty((0, 2)))
    smooth = cv2.GaussianBlur(grey, (5, 5), SMOOTHING)
    noise = max(faintest, NOISE_MARGIN * float(np.median(np.abs(grey[::7, ::7] - smooth[::7, ::7]))))
    found = _ridges(smooth, noise)
    found[:, 0] += window[1].start
    found[:, 1] += window[0].start
    if picture.mask is not None:
        covered = cv2.dilate(picture.mask.astype(np.uint8), np.ones((2 * BORDER + 1,) * 2, np.uint8))
        found = found[covered[found[:, 1].astype(int), found[:, 0].astype(int)] == 0]
    return EdgePoints(found[:, :2], found[:, 2:4], found[:, 4], noise)


@kernel
def _ridges(smooth: Array, threshold: float) -> Array:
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
            shift = peak_offset(math.sqrt(before), math.sqrt(here[x]), math.sqrt(after))
            dx, dy = (shift, 0.0) if upright else (0.0, shift)
            found[count, 0], found[count, 1], found[count, 2], found[count, 3] = x + dx, y + dy, gx / 2, gy / 2
            found[count, 4] = middle[x] + (dx * gx + dy * gy) / 2
            count += 1
    return found[:count]


@inner
def peak_offset(before: float, peak: float, after: float) -> float:
    """Where the parabola through three evenly spaced samples tops out, from the middle one."""
    return 0.5 * (after - before) / (2 * peak - before - after + 1e-9)
