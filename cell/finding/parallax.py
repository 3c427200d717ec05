"""Where two views disagree about the table's plane. Marks, print and shadows lie in it; a thing stands out of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.finding.orthophoto import Orthophoto, cast, cells_of, disc, grown, local_mean, sampled
from cell.finding.salience import Salience, smooth_fit

LEAST_BASELINE = 0.2  # cells by which two views shift a point against each other, for each cell of its height
LEAST_OVERLAP = 400  # cells
MOST_PARTNERS = 3  # that one view is compared with
BLURS = (6.0, 3.0, 1.5, 0.8)  # cells, from coarse to fine
ROUNDS, SAMPLES = 4, 2500  # of the alignment: Gauss-Newton steps at each blur, and cells
INDEPENDENT = 60  # how many measurements the samples count as
FLATTEST = 0.004  # of brightness: any less contrast is noise
ALIKE = 0.55  # the correlation from which the table's texture has been matched
LEAST_DIFFERENCE = 0.035  # of the colours' logarithms
SOFTENING = 0.8  # cells of blur, which evens out their sharpness
BLUR_SHARE = 0.3  # of the contrast nearby: two views differ so much in sharpness
LIGHT_CHANGE = 12.0  # cells over which the light may change between views, as in the arm's soft shadow
MOST_LIGHT_CHANGE = 0.1  # of the colours' logarithms, so that a thing does not pass for light
CHANNEL_WEIGHTS = np.array([1, 2, 2], np.float32)  # light changes the hues less than the brightness
MEDIAN_TO_VARIANCE = 2.2  # for the squares of a Gaussian
OUTLIER = 4  # the χ² at which a cell counts half in the alignment
BAND = 4  # the ratio of the coarsest to the finest scale in the texture that is aligned


@dataclass(frozen=True, eq=False)
class Parallax:
    """Two views compared, on the first one's cells."""

    views: tuple[Salience, Salience]
    warp: Array
    """The homography from the first one's cells to the second's, which takes out the arm's error."""
    compared: Array
    differing: Array
    """Masks: the cells that both show, and those at which they show different things."""
    reach: int
    """Cells by which the views may be out of line."""
    least_height: float
    """In cells. Anything lower passes for flat."""

    @classmethod
    def between(cls, one: Salience, other: Salience) -> Parallax:
        """The views must have open cells in common."""
        shared = cells_of(one.photo.open & other.photo.open)
        warp, uncertainty = _aligned(one, other)
        size = one.blobs.shape[::-1]
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        ours, theirs = one.photo.colours, cv2.warpPerspective(other.photo.colours, warp, size, flags=flags)
        both = one.photo.open & (cv2.warpPerspective(other.photo.open * np.uint8(255), warp, size, flags=flags) == 255)
        reach = 1 + round(2 * uncertainty)
        compared = both & ~grown(~both, reach)
        differing = _differing(ours, theirs, compared, reach) if compared.any() else compared
        least_height = (reach + 2) / baseline(one.photo, other.photo, shared.mean(axis=0))
        return cls((one, other), warp, compared, differing, reach, least_height)

    def agreement(self, cells: Array, heights: Array) -> Array:
        """For each height, the correlation of the views' gradients if (n, 2) cells of the first showed points there."""
        one, other = (view.photo for view in self.views)
        places = cv2.perspectiveTransform(cast(one.along_rays(cells, heights), other.eye), self.warp)
        return correlations(one, cells, other, places)


def correlations(one: Orthophoto, cells: Array, other: Orthophoto, places: Array) -> Array:
    """Of one view's gradients in (n, 2) cells with the other's at each of (m, n, 2) places."""
    ours = one.slopes[cells[:, 1], cells[:, 0]].ravel()
    theirs = sampled(other.slopes, places).reshape(len(places), -1)
    return np.asarray(theirs @ ours / (np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours) + 1e-9))


def baseline(one: Orthophoto, other: Orthophoto, cell: Array) -> float:
    """By how much two views shift a point over a cell against each other, as a share of its height."""
    return max(float(np.linalg.norm(one.lean(cell) - other.lean(cell))), 1e-9)


def telling_pairs(views: Sequence[Salience]) -> list[tuple[Salience, Salience]]:
    """Few pairs that between them compare all that two views show from different directions."""
    pairs: list[tuple[Salience, Salience]] = []
    for view in views:
        left = view.photo.open
        partners = [other for pair in pairs if view in pair for other in pair]
        middle = cells_of(left).mean(axis=0)
        for partner in (other for other in partners if other is not view):
            left = left & ~partner.photo.open
        others = [other for other in views if baseline(view.photo, other.photo, middle) >= LEAST_BASELINE]
        for _ in range(MOST_PARTNERS if others else 0):
            gains = [np.count_nonzero(left & other.photo.open) for other in others]
            best = np.argmax(np.multiply(gains, [min(baseline(view.photo, one.photo, middle), 1) for one in others]))
            if gains[best] < LEAST_OVERLAP:
                break
            pairs.append((view, others[best]))
            left = left & ~others[best].photo.open
    return pairs


def _differing(ours: Array, theirs: Array, compared: Array, reach: int) -> Array:
    """Where either view's colour is outside the range of the other's within reach, once their light is the same."""
    ours, theirs = (cv2.GaussianBlur(colours, (0, 0), SOFTENING) for colours in (ours, theirs))
    theirs += smooth_fit(ours - theirs, compared, *cv2.split((ours + theirs) / 2))
    theirs += local_mean(np.clip(ours - theirs, -MOST_LIGHT_CHANGE, MOST_LIGHT_CHANGE), compared, LIGHT_CHANGE)
    our_low, our_high = cv2.erode(ours, disc(reach)), cv2.dilate(ours, disc(reach))
    low, high = cv2.erode(theirs, disc(reach)), cv2.dilate(theirs, disc(reach))
    outside = np.maximum(np.maximum(low - ours, ours - high), np.maximum(our_low - theirs, theirs - our_high))
    excess = np.maximum(outside - BLUR_SHARE * np.maximum(high - low, our_high - our_low), 0)
    noise = float(np.median(np.abs(ours - theirs)[compared, 0]))
    least = LEAST_DIFFERENCE + min(2 * noise, LEAST_DIFFERENCE)
    return np.asarray(compared & (excess**2 @ CHANNEL_WEIGHTS > least**2))


def _aligned(one: Salience, other: Salience) -> tuple[Array, float]:
    """The homography that takes out the arm's error, from one's cells to the other's; and the cells of error left.

    It is robust Gauss-Newton on the table's texture. Blobs have no say: on a plain table they would pass for it.
    """
    slack = math.hypot(one.photo.slack, other.photo.slack)
    masks = [view.photo.open & ~grown(view.blobs, 2) for view in (one, other)]
    cells = cells_of(masks[0] & masks[1])
    if len(cells) < LEAST_OVERLAP:
        return np.eye(3), slack
    cells = cells[np.random.default_rng(0).integers(len(cells), size=SAMPLES)]
    middle = cells.mean(axis=0)
    radius = one.photo.eye[2]
    x, y = ((cells - middle) / radius).T
    zero, unit = np.zeros(SAMPLES), np.ones(SAMPLES)
    flows = np.array([[unit, zero, x, y, zero, zero, x * x, x * y], [zero, unit, zero, zero, x, y, x * y, y * y]])
    prior = np.eye(8) / (slack + 0.5) ** 2
    motion = np.zeros(8)
    for blur in [blur for blur in BLURS if blur <= 2 * slack] or BLURS[-1:]:
        ours, theirs = (_texture(view, mask, blur) for view, mask in zip((one, other), masks, strict=True))
        wanted = ours[cells[:, 1], cells[:, 0]]
        layers = cv2.merge([theirs, cv2.Sobel(theirs, -1, 1, 0, scale=1 / 8), cv2.Sobel(theirs, -1, 0, 1, scale=1 / 8)])
        for _ in range(ROUNDS):
            moved = (cells + (motion @ flows).T).astype(np.float32)
            found, across, down = sampled(layers, moved[None])[0].T
            residuals = wanted - found
            jacobian = flows[0] * across + flows[1] * down
            variance = MEDIAN_TO_VARIANCE * np.median(residuals**2) + 1e-3
            weighted = jacobian * (INDEPENDENT / SAMPLES / (variance + residuals**2 / OUTLIER))
            motion += np.linalg.solve(weighted @ jacobian.T + prior, weighted @ residuals - prior @ motion)
    if wanted @ found <= ALIKE * math.sqrt((wanted @ wanted) * (found @ found)):
        return np.eye(3), slack
    warp = cv2.findHomography(cells[:50].astype(np.float32), moved[:50])[0]
    if warp is None:
        return np.eye(3), slack
    shift = np.linalg.inv(weighted @ jacobian.T + prior)[:2, :2]
    return warp, min(math.sqrt(np.linalg.eigvalsh(shift)[-1]), slack)


def _texture(view: Salience, mask: Array, blur: float) -> Array:
    """The brightness in one band of scales, with the same contrast everywhere."""
    brightness, weights = view.residuals[..., 0] * mask, mask.astype(np.float32)

    def smooth(values: Array, sigma: float) -> Array:
        side = 2 * round(1.2 * sigma) + 1
        return cv2.blur(cv2.blur(values, (side, side)), (side, side))

    fine, coarse = (smooth(brightness, sigma) / (smooth(weights, sigma) + 1e-3) for sigma in (blur, BAND * blur))
    band = (fine - coarse) * weights
    return np.asarray(band / np.sqrt(np.maximum(smooth(band * band, BAND * blur), 0) + FLATTEST**2))
