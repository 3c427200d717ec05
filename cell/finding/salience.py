"""What does not look like the table, in one image.

The table's colour is a smooth field with the scatter of its texture about it. Which cells show the table is missing,
so the field is fitted by turns with that choice.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.finding.orthophoto import Orthophoto, disc, grown, local_mean

LEAST_SCATTER = np.array([0.022, 0.008, 0.008], np.float32)  # of brightness and hue, as on a table with no texture
SHADE_TINT = 0.08  # by how much a change of brightness may change the hue: shade is lit by other light
DEEPEST_SHADE = -1.2  # of brightness
SALIENT, FAINT = 4.5, 3.0  # standard deviations from the table at which a blob starts, and to which it spreads
BLOTCH = 20.0  # cells over which the table's own colour may change
SMALLEST = 30  # cells
PATTERN = 10  # so many blobs of one size and colour are holes or marks
LINE_WIDTH, LINE_LENGTH = 6, 70  # cells: anything narrower and longer is a line on the table
SAME_COLOUR, SAME_AREA = 0.9, 3  # within which blobs are alike: a cosine, and a factor
GRAIN = 5  # cells across the median filter that takes out fine texture
FIT_CELLS, FIT_ROUNDS = 3000, 6  # of the reweighted fit of the table's colour
OUTLIER, RIDGE = 4, 1e-2  # in that fit: the χ² at which a cell counts a quarter; the prior on its terms
MAD_TO_SIGMA = 1.48  # for a Gaussian


class Looks(NamedTuple):
    """What one image says of a blob."""

    size: float
    """The logarithm of its area, in the orthophoto's units."""
    width: float
    """The logarithm of the radius of the largest disc in it."""
    contrast: float
    hue: float
    """The logarithms of its distance from the table in standard deviations: in all, and in hue alone."""
    sharpness: float
    """The logarithm of the slope across its border, over the table's usual slope."""
    shade: float
    """The share of it that is the table's colour, but darker."""
    known_shade: float
    """The same if it lies against a known part, as that part's shadow does; or else zero."""
    cut_off: float
    """The share of its border that lies along the image's, as the table's edge does."""


@dataclass(frozen=True, eq=False)
class Salience:
    """An orthophoto set against its table."""

    photo: Orthophoto
    residuals: Array
    """(rows, columns, 3) colours less the table's."""
    scores: Array
    """The same without fine texture, in standard deviations."""
    distances: Array
    """The length of each cell's scores."""
    blobs: Array
    """Which cells belong to something that stands out, and is no part of a pattern."""
    usual_slope: float

    @classmethod
    def of(cls, photo: Orthophoto) -> Salience:
        """`photo` must have open cells."""
        residuals = photo.colours - smooth_fit(photo.colours, photo.open)
        residuals[~photo.shown] = 0
        smooth = cv2.medianBlur(residuals, GRAIN)
        table = photo.open & ~grown(_lengths(_scores(smooth, photo.open)) > FAINT, 2)
        blotches = local_mean(smooth, table, BLOTCH)
        residuals, smooth = residuals - blotches, smooth - blotches
        scores = _scores(smooth, table if table.any() else photo.open)
        distances = _lengths(scores) * photo.open
        slope = float(np.median(_slopes(smooth[::2, ::2])[photo.open[::2, ::2]])) / 2 + float(LEAST_SCATTER[0]) / 10
        return cls(photo, residuals, scores, distances, _blobs(distances, smooth), slope)

    def looks(self, window: tuple[slice, slice], blob: Array) -> Looks:
        """Of a blob, given as a mask over a window that leaves room around it."""
        scores = self.scores[window][blob]
        border = grown(blob, 1) & ~blob
        free_border = border & self.photo.open[window]
        slopes = _slopes(cv2.medianBlur(np.ascontiguousarray(self.residuals[window]), GRAIN))
        slopes = cv2.dilate(slopes, disc(1))[free_border if free_border.any() else blob]
        hues = np.hypot(scores[:, 1], scores[:, 2])
        brightness = self.residuals[window][blob, 0]
        shade = float(((brightness < 0) & (brightness > DEEPEST_SHADE) & (hues < FAINT)).mean())
        return Looks(
            size=math.log(blob.sum() / self.photo.unit**2),
            width=math.log(
                cv2.distanceTransform(np.pad(blob, 1).view(np.uint8), cv2.DIST_L2, 3).max() / self.photo.unit
            ),
            contrast=math.log1p(np.percentile(self.distances[window][blob], 75)),
            hue=math.log1p(np.percentile(hues, 75)),
            sharpness=math.log1p(np.median(slopes) / self.usual_slope),
            shade=shade,
            known_shade=shade * bool((border & self.photo.covered[window]).any()),
            cut_off=float((border & ~self.photo.shown[window]).sum() / max(border.sum(), 1)),
        )


def smooth_fit(colours: Array, cells: Array, *others: Array) -> Array:
    """The quadratic over the grid that fits most of some cells' colours, as the lamp's and the lens's fall-off does.

    Each of the `others`, one number a cell, is a further term.
    """
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in cells.shape)
    fields = np.array([*(np.outer(y**j, x**i) for i in range(3) for j in range(3 - i)), *others])
    chosen = np.flatnonzero(cells)[:: np.count_nonzero(cells) // FIT_CELLS + 1]
    terms = fields.reshape(len(fields), -1)[:, chosen]
    samples = colours.reshape(-1, 3)[chosen]
    residuals = samples - np.median(samples, axis=0)
    for _ in range(FIT_ROUNDS):
        weighted = terms / (1 + ((residuals / _scatter(residuals)) ** 2).sum(axis=1) / OUTLIER) ** 2
        weights = np.linalg.solve(weighted @ terms.T + RIDGE * np.eye(len(terms)), weighted @ samples)
        residuals = samples - terms.T @ weights
    return np.tensordot(fields, weights.astype(np.float32), (0, 0))


def _scatter(samples: Array) -> Array:
    return np.asarray(np.hypot(MAD_TO_SIGMA * np.median(np.abs(samples), axis=0), LEAST_SCATTER))


def _scores(residuals: Array, table: Array) -> Array:
    scatter = _scatter(residuals[::3, ::3][table[::3, ::3]] if table[::3, ::3].any() else residuals[table])
    brightness, *hues = cv2.split(residuals)
    tint = (SHADE_TINT * brightness) ** 2
    hues = [hue / np.sqrt(own**2 + tint) for hue, own in zip(hues, scatter[1:], strict=True)]
    return cv2.merge([brightness / scatter[0], *hues])


def _lengths(vectors: Array) -> Array:
    return cv2.sqrt(cv2.transform(vectors * vectors, np.ones((1, 3))))


def _slopes(colours: Array) -> Array:
    across, down = (_lengths(cv2.Sobel(colours, -1, *order, scale=1 / 8)) for order in ((1, 0), (0, 1)))
    return np.asarray(cv2.magnitude(across, down))


def _without_lines(mask: Array) -> Array:
    """Without a mat's grid, a seam or a scratch, which would join all that lies on them."""
    thin = mask - cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc(LINE_WIDTH / 2))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(thin, disc(LINE_WIDTH / 2)))  # across crossings
    is_line = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > LINE_LENGTH
    return np.asarray(mask - thin * is_line[labels])


def _blobs(distances: Array, residuals: Array) -> Array:
    faint = cv2.morphologyEx((distances > FAINT).view(np.uint8), cv2.MORPH_OPEN, disc(1))
    count, labels = cv2.connectedComponents(_without_lines(faint))
    members = labels[labels > 0]
    areas = np.bincount(members, minlength=count)
    cores = np.bincount(labels[distances > SALIENT], minlength=count)
    sums = np.column_stack([np.bincount(members, channel, count) for channel in residuals[labels > 0].T])
    colours = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
    kept = (areas >= SMALLEST) & (cores >= SMALLEST / 3)
    alike = (colours[kept] @ colours.T > SAME_COLOUR) & (areas > areas[kept, None] / SAME_AREA)
    kept[kept] = alike.sum(axis=1) < PATTERN
    return np.take(kept, labels.astype(int))
