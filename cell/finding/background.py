"""What a fixed camera usually sees, cell by cell, and which cells look otherwise.

Each cell is a Gaussian over its brightness, colour and texture. A moving belt only widens the Gaussians.
"""

import math

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.cues.sight import luma_and_chroma

COLUMNS = 80  # cells across the image: the smallest part that a search finds is a few of them wide
SAMPLES = 4  # along each side of a cell, between which its texture is measured
DARK = 20.0  # grey levels that are added, so that noise in the dark is no change
SMOOTH = 0.02  # the relative texture that noise alone gives
NOISE = np.array([0.015, 0.012, 0.012, 0.1], np.float32)  # the least deviation of each of a cell's four looks
GATE = 4.0  # deviations from which a cell has changed
MEMORY = 20  # images over which a cell is averaged
POOL = 7  # cells across, which share their variance: one cell takes too long to see all of a belt's pattern
TEXTURED = math.log(2.5 * SMOOTH)  # from here on, a shadow is known by the texture that shows through it
DEEPEST_SHADE = -0.8  # the log of the share of light that a shadow leaves
RESTLESS = 2.5  # times the least deviation of brightness, from which a faint part could pass unnoticed
SETTLED = 4  # images for which a changed cell must stay as it is, to become background
BRIGHTNESS, BLUE, RED, TEXTURE = range(4)  # a cell's looks


def looks_of(pixels: Array) -> Array:
    """(rows, COLUMNS, 4): the log of the brightness, two chromaticities, and the log of the relative texture."""
    rows = max(round(COLUMNS * pixels.shape[0] / pixels.shape[1]), 1)
    samples = cv2.resize(pixels, (SAMPLES * COLUMNS, SAMPLES * rows), interpolation=cv2.INTER_LINEAR)
    grey = samples if samples.ndim == 2 else cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return _looks(np.atleast_3d(_in_cells(samples)), _in_cells(steps))


def _in_cells(samples: Array) -> Array:
    for _ in range(SAMPLES.bit_length() - 1):  # halving has a fast path
        samples = cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.blur(samples.astype(np.float32), (3, 3))


class Background:
    """Starts from one image's looks. What the `covered` cells hide is guessed from those around them."""

    def __init__(self, looks: Array, covered: Array) -> None:
        self._means, self._last = _filled(looks, covered), looks
        self._variances = np.zeros_like(looks)
        self._pooled = self._variances
        self._steady_for = np.zeros(covered.shape, np.int64)
        self._images = 1

    @property
    def restless(self) -> Array:
        """The cells that vary so much that a change may not show."""
        brightness, texture = (self._pooled[..., look] / NOISE[look] ** 2 for look in (BRIGHTNESS, TEXTURE))
        # On a smooth background a part's edges stand out, even if its brightness does not.
        return (texture > 1) | (brightness > np.where(self._means[..., TEXTURE] > TEXTURED, 1, RESTLESS**2))

    def changed(self, looks: Array) -> Array:
        """1 for the cells that differ, other than by a shadow or by the camera's exposure."""
        gains = np.sort(looks[::4, ::4, BRIGHTNESS] - self._means[::4, ::4, BRIGHTNESS], axis=None)
        self._means[..., BRIGHTNESS] += gains[len(gains) // 2]
        return _changed(looks, self._means, self._pooled)

    def learn(self, looks: Array, things: Array, covered: Array) -> None:
        """From all cells but the `covered`. Those of `things` are taken in once they have stayed the same."""
        self._images += 1
        rate = 1 / min(self._images, MEMORY)
        _learn(looks, self._last, things, covered, rate, self._means, self._variances, self._steady_for)
        self._pooled = cv2.blur(self._variances, (POOL, POOL))
        self._last = looks


def _filled(looks: Array, covered: Array) -> Array:
    shown = (covered == 0).astype(np.float32)[..., None]
    weights = cv2.GaussianBlur(shown, (0, 0), POOL)[..., None]
    around = cv2.GaussianBlur(looks * shown, (0, 0), POOL) / (weights + np.float32(1e-9))
    return np.where(shown > 0, looks, around)


@kernel
def _looks(colours: Array, steps: Array) -> Array:
    looks = np.zeros((*steps.shape, 4), np.float32)
    for y in range(steps.shape[0]):
        for x in range(steps.shape[1]):
            luma, blue, red = 1.0 * colours[y, x, 0], 0.0, 0.0
            if colours.shape[2] == 3:
                luma, blue, red = luma_and_chroma(luma, 1.0 * colours[y, x, 1], 1.0 * colours[y, x, 2])
            light = luma + DARK
            looks[y, x, BRIGHTNESS] = math.log(light)
            looks[y, x, BLUE], looks[y, x, RED] = blue / light, red / light
            looks[y, x, TEXTURE] = math.log(steps[y, x] / light + SMOOTH)
    return looks


@kernel
def _changed(looks: Array, means: Array, variances: Array) -> Array:
    changed = np.zeros(looks.shape[:2], np.uint8)
    for y in range(looks.shape[0]):
        for x in range(looks.shape[1]):
            gain = looks[y, x, BRIGHTNESS] - means[y, x, BRIGHTNESS]
            shaded = means[y, x, TEXTURE] > TEXTURED and DEEPEST_SHADE < gain < 0
            for k in range(1 if shaded else 0, 4):
                residual = looks[y, x, k] - means[y, x, k]
                changed[y, x] |= residual * residual > GATE**2 * (variances[y, x, k] + NOISE[k] ** 2)
    return changed


@kernel
def _learn(
    looks: Array,
    last: Array,
    things: Array,
    covered: Array,
    rate: float,
    means: Array,
    variances: Array,
    steady_for: Array,
) -> None:
    for y in range(looks.shape[0]):
        for x in range(looks.shape[1]):
            steady = things[y, x] and not covered[y, x]
            for k in range(4):
                steady = steady and abs(looks[y, x, k] - last[y, x, k]) < NOISE[k]
            steady_for[y, x] = steady_for[y, x] + 1 if steady else 0
            for k in range(4):
                residual = looks[y, x, k] - means[y, x, k]
                if steady_for[y, x] >= SETTLED:
                    means[y, x, k] += residual
                elif not (things[y, x] or covered[y, x]):
                    means[y, x, k] += rate * residual
                    variances[y, x, k] += rate * (residual * residual - variances[y, x, k])
