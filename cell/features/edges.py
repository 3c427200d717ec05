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
BORDER = 3  # pixels that smoothing and differences spoil, at the image's rim and around a mask
NOISE_STRIDE = 7  # pixels between the samples of that median, which needs few
USUAL_CONTRAST = 8  # grey levels a pixel, to which another detector's median gradient is scaled
X, Y, GX, GY, BRIGHTNESS = range(5)  # the columns of `EdgePoints.table`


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
        gradients = gradients * USUAL_CONTRAST / (usual + 1e-30)
        return cls(np.column_stack([pixels, gradients, np.zeros(len(pixels))]).astype(np.float32))

    @property
    def pixels(self) -> Array:
        """(N, 2) columns and rows."""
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
    image = picture.image[window]
    if min(image.shape[:2]) <= 2 * BORDER:
        return EdgePoints(np.empty((0, 5), np.float32))
    planes = [image] if image.ndim == 2 else cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb))
    smooth = np.empty((len(planes), *image.shape[:2]), np.float32)
    for plane, smoothed in zip(planes, smooth, strict=True):
        cv2.GaussianBlur(plane.astype(np.float32), (5, 5), SMOOTHING, smoothed)
    samples = np.s_[::NOISE_STRIDE, ::NOISE_STRIDE]
    noise = max(faintest, NOISE_MARGIN * float(np.median(np.abs(planes[0][samples] - smooth[0][samples]))))
    found = _ridges(smooth, float(noise), int(window[1].start), int(window[0].start))
    if picture.mask is not None:
        covered = cv2.dilate(picture.mask.astype(np.uint8), np.ones((2 * BORDER + 1,) * 2, np.uint8))
        found = found[covered[found[:, Y].astype(int), found[:, X].astype(int)] == 0]
    return EdgePoints(found, noise)


@kernel
def _ridges(smooth: Array, threshold: float, first_column: int, first_row: int) -> Array:
    """An `EdgePoints.table`, from planes of which the first is the luma."""
    channels, height, width = smooth.shape
    found, count = np.empty((height * width // 2 + width, 5), np.float32), 0
    power = np.zeros((3, width), np.float32)  # squared differences of the last three rows
    lean = np.zeros((2, width), np.float32)  # of the last two: positive where the edge is upright
    is_ridge = np.zeros(width, np.uint8)
    columns = np.empty(width, np.int32)
    least = np.float32(4 * threshold * threshold)
    for y in range(BORDER - 2, height - BORDER):
        above, here, below = power[(y + 2) % 3], power[y % 3], power[(y + 1) % 3]
        leaning, leaning_below = lean[y % 2], lean[(y + 1) % 2]
        below.fill(0)
        leaning_below.fill(0)
        for plane in smooth:
            middle, bottom, lowest = plane[y], plane[y + 1], plane[y + 2]
            for x in range(width - 2):
                gx, gy = bottom[x + 2] - bottom[x], lowest[x + 1] - middle[x + 1]
                below[x + 1] += gx * gx + gy * gy
                leaning_below[x + 1] += gx * gx - gy * gy
        if y < BORDER:
            continue
        # Two passes without branches: in a textured image no branch could be predicted.
        for x in range(width - 2):
            level, upright = here[x + 1], leaning[x + 1] > 0
            peak_across = (level > here[x]) & (level >= here[x + 2])
            peak_down = (level > above[x + 1]) & (level >= below[x + 1])
            is_ridge[x + 1] = (level > least) & ((upright & peak_across) | (~upright & peak_down))
        ridges = 0
        for x in range(BORDER, width - BORDER):
            columns[ridges] = x
            ridges += is_ridge[x]
        for x in columns[: min(ridges, len(found) - count)]:
            upright, gx, gy = leaning[x] > 0, 0.0, 0.0
            for c in range(channels):  # each channel counts by how much it changes across the edge
                across, down = smooth[c, y, x + 1] - smooth[c, y, x - 1], smooth[c, y + 1, x] - smooth[c, y - 1, x]
                gx += across * (across if upright else down)
                gy += down * (across if upright else down)
            across, down = smooth[0, y, x + 1] - smooth[0, y, x - 1], smooth[0, y + 1, x] - smooth[0, y - 1, x]
            scale = math.copysign(math.sqrt(here[x] / (gx * gx + gy * gy)) / 2, gx * across + gy * down)
            before, after = (here[x - 1], here[x + 1]) if upright else (above[x], below[x])
            shift = _peak_offset(math.sqrt(before), math.sqrt(here[x]), math.sqrt(after))
            dx, dy = (shift, 0.0) if upright else (0.0, shift)
            found[count, X], found[count, Y] = first_column + x + dx, first_row + y + dy
            found[count, GX], found[count, GY] = scale * gx, scale * gy
            found[count, BRIGHTNESS] = smooth[0, y, x] + (dx * across + dy * down) / 2
            count += 1
    return found[:count]


@inner
def _peak_offset(before: float, peak: float, after: float) -> float:
    """Where the parabola through three evenly spaced samples tops out, from the middle one."""
    return 0.5 * (after - before) / (2 * peak - before - after + 1e-9)
