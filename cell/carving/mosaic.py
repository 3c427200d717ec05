"""The table as all views show it together: what each pixel would be if the part were not there.

Marks and shadows lie in the table's plane, so every view that sees them sees the same. The part does not.
"""

from typing import NamedTuple

import numpy as np

from cell.carving.crops import Crops, dehomogenised, interpolated, is_inside
from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.geometry.vectors import along, row, transform

UNKNOWN = 1e4  # the variance of a spot that no view shows
OWN_SHARE = 1.3  # a spot of the table is predicted if all views weigh this many times as much as the one
TEXEL = 1.3  # pixels
REACH = 0.85  # crop widths from the part's middle, to which the mosaic goes
LUMA_NOISE, CHROMA_NOISE = 1.6, 2.4  # grey levels, of a plain table
GAIN_NOISE = 0.015  # of the luma: what gloss and vignetting leave after each view's gain is fitted
SPARSE = np.s_[::5, ::5]
"""The pixels by which exposures are evened."""
_WEIGHT, _FREE, _SUMS, _SQUARES, _CHANNELS = 0, 1, 2, 5, 8
_ZERO = np.float32(0)


class Backdrop(NamedTuple):
    """For each pixel of each crop, what the other views say of the table behind it."""

    colours: Array
    variances: Array
    support: Array
    """How many views see that spot of the table clear of the part."""

    def trust_in(self, colours: Array) -> Array:
        """For each pixel, from 1 if it shows the table as expected towards 0: its weight in the next mosaic."""
        return _trust(colours.reshape(-1, 3), self.colours.reshape(-1, 3), self.variances.reshape(-1, 3)).reshape(
            self.support.shape
        )


def backdrop_of(crops: Crops, table: Array, centre: Array, weights: Array, free: Array, wanted: Array) -> Backdrop:
    """`table` is the plane z = a x + b y + c. Each pixel counts with its weight; `free` ones are surely table.

    Only the `wanted` pixels are predicted.
    """
    size, step, (a, b, c) = round(2 * REACH * max(crops.shown.shape[1:]) / TEXEL), TEXEL * crops.pixel, table
    corner = centre[:2] - step * size / 2
    base_from_texel = np.array(
        [[step, 0, corner[0]], [0, step, corner[1]], [a * step, b * step, table[:2] @ corner + c], [0, 0, 1]]
    )
    crop_from_texel = np.zeros((len(weights), 3, 4))
    crop_from_texel[:, :, :3] = crops.projections @ base_from_texel
    sums = _gather(crops.colours, crop_from_texel, weights, free, size)
    texel_from_crop = np.zeros_like(crop_from_texel)
    texel_from_crop[:, :, :3] = np.linalg.pinv(crop_from_texel[:, :, :3])
    return _predict(crops.colours, texel_from_crop, np.where(wanted, weights, np.inf), free, sums)


def even_exposure(crops: Crops, backdrop: Backdrop, free: Array) -> None:
    """Undo in place each view's exposure, white balance and sheen, going by the `free` pixels of the table."""
    height, width = free.shape[1:]
    rows, columns = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].astype(np.float32)
    terms = np.dstack([np.ones_like(rows), rows, columns, rows * rows, rows * columns, columns * columns])
    for view, colours in enumerate(crops.colours):
        chosen = free[view][SPARSE] & (backdrop.support[view][SPARSE] > 1)
        if np.count_nonzero(chosen) < 100:
            continue
        seen, expected, design = colours[SPARSE][chosen], backdrop.colours[view][SPARSE][chosen], terms[SPARSE][chosen]
        ratios, weights = (
            (expected[:, 0] + 10) / (seen[:, 0] + 10) - 1,
            1 / backdrop.variances[view][SPARSE][chosen][:, 0],
        )
        gain = np.array([np.median(ratios), 0, 0, 0, 0, 0])
        for scatter in (0.06, 0.03):
            trust = weights / (1 + ((ratios - design @ gain) / scatter) ** 2)
            normal = (design.T * trust) @ design
            gain = np.linalg.solve(
                normal + np.diag([0, 1, 1, 3, 3, 3]) * 1e-3 * normal[0, 0], (design.T * trust) @ ratios
            )
        field = 1 + (terms @ gain.astype(np.float32)).clip(-0.5, 1)
        colours[..., 0] = (colours[..., 0] + 10) * field - 10
        for channel, tint in enumerate(
            np.median(expected[:, 1:] - seen[:, 1:] * field[SPARSE][chosen, None], axis=0), 1
        ):
            colours[..., channel] = colours[..., channel] * field + tint


@kernel
def _gather(colours: Array, crop_from_texel: Array, weights: Array, free: Array, size: int) -> Array:
    sums = np.zeros((size, size, _CHANNELS), np.float32)
    for view in range(len(colours)):
        _add_view(sums, colours[view], crop_from_texel[view], weights[view], free[view])
    return sums


@inner
def _add_view(sums: Array, image: Array, crop_from_texel: Array, weights: Array, free: Array) -> None:
    for y in range(sums.shape[0]):
        start, step = transform(crop_from_texel, (0.0, float(y), 1.0)), row(crop_from_texel.T, 0)
        for x in range(sums.shape[1]):
            u, v = dehomogenised(along(start, step, x))
            if is_inside(image, u, v):
                nearest = np.uint32(np.int32(v + 0.5)), np.uint32(np.int32(u + 0.5))
                weight = weights[nearest]
                colour = interpolated(image, u, v, 0), interpolated(image, u, v, 1), interpolated(image, u, v, 2)
                sums[y, x, _WEIGHT] += weight
                sums[y, x, _FREE] += np.float32(free[nearest])
                for channel in range(3):
                    sums[y, x, _SUMS + channel] += weight * colour[channel]
                    sums[y, x, _SQUARES + channel] += weight * colour[channel] * colour[channel]


@kernel
def _predict(colours: Array, texel_from_crop: Array, weights: Array, free: Array, sums: Array) -> Backdrop:
    backdrop = Backdrop(np.empty_like(colours), np.empty_like(colours), np.empty_like(weights))
    for view in range(len(colours)):
        own = Backdrop(backdrop.colours[view], backdrop.variances[view], backdrop.support[view])
        _predict_view(own, colours[view], texel_from_crop[view], weights[view], free[view], sums)
    return backdrop


@inner
def _predict_view(
    out: Backdrop, image: Array, texel_from_crop: Array, weights: Array, free: Array, sums: Array
) -> None:
    """A pixel's own view is left out of its prediction, or it would vouch for itself. Infinite weights skip."""
    for y in range(image.shape[0]):
        start, step = transform(texel_from_crop, (0.0, float(y), 1.0)), row(texel_from_crop.T, 0)
        for x in range(image.shape[1]):
            (u, v), own = dehomogenised(along(start, step, x)), weights[y, x]
            total = interpolated(sums, u, v, _WEIGHT) if own < np.inf and is_inside(sums, u, v) else _ZERO
            if total <= OWN_SHARE * own:
                out.support[y, x] = 0
                for channel in range(3):
                    out.colours[y, x, channel], out.variances[y, x, channel] = 0, UNKNOWN
                continue
            out.support[y, x] = max(interpolated(sums, u, v, _FREE) - np.float32(free[y, x]), _ZERO)
            for channel in range(3):
                value = image[y, x, channel]
                mean = (interpolated(sums, u, v, _SUMS + channel) - own * value) / (total - own)
                square = (interpolated(sums, u, v, _SQUARES + channel) - own * value * value) / (total - own)
                noise = CHROMA_NOISE**2 if channel else LUMA_NOISE**2 + (GAIN_NOISE * mean) ** 2
                out.colours[y, x, channel] = mean
                out.variances[y, x, channel] = max(square - mean * mean, _ZERO) + noise


@kernel
def _trust(colours: Array, means: Array, variances: Array) -> Array:
    trust = np.empty(len(colours), np.float32)
    for i in range(len(colours)):
        misfit = 0.0
        for channel in range(3):
            misfit += (colours[i, channel] - means[i, channel]) ** 2 / (3 * variances[i, channel])
        trust[i] = 1 / (1 + misfit * misfit)
    return trust
