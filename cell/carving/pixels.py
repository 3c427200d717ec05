"""The E-step for one pixel at a time: the log odds that it is the part, by its colour and by the table behind it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from cell.carving.hull import window_around
from cell.carving.mosaic import UNKNOWN, Backdrop
from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.cues.appearance import CHROMA_BIN, CHROMAS, bin_of, colour_of
from cell.geometry.vectors import scaled

STRONGEST = 4.0  # log odds: neighbouring pixels share their errors
LEAN = 0.15  # log odds for the table, where a pixel could as well be either
AGAINST = 0.5  # log odds at most, of a pixel that matches the table: a grey or shiny part matches it too
STRANGE, UNLIKE = 2.0, 1.0  # log odds of a colour from which it alone speaks for the part, and against it
ALONE = 1.0  # log odds at most that it then gives
WITNESSES = 2  # views that must see a spot of the table clear, for the mosaic to be trusted there
ERRING, ERRING_IF_TRUSTED = 0.4, 0.02  # the share of the table's pixels that the mosaic gets wrong
SHADES = tuple(np.linspace(0.35, 0.95, 16))  # the factors by which shadows may darken the background
SHADED = 0.1  # the share of the background that is taken to be in shadow
UNFORESEEN = 0.02  # the share of either side that may have any colour
OWN_VIEW = 0.5  # the share of a view's background histogram that comes from that view alone
LUMAS = 64  # bins: a plain table differs from a grey part by a few grey levels
BINS = LUMAS * CHROMAS**2
_BIN_VOLUME = 256 / LUMAS * CHROMA_BIN**2
_USUAL_BINS = 3000  # over which an unforeseen colour is spread


class _Densities(NamedTuple):
    """Of each bin's colour."""

    part: Array
    background: Array
    shadows: Array


def pixel_odds(
    bins: Array, colours: Array, part: Array, background: Array, backdrop: Backdrop | None, mimicry: float
) -> Array:
    """`part` and `background` say how much each pixel counts in the histograms of the two.

    `mimicry` is the share of the part that is taken to look like its surroundings.
    """
    own = _smoothed(_histograms(bins, background))
    of_part, of_all = _shares(_smoothed(_histograms(bins, part).sum(axis=0, keepdims=True))), _shares(own)
    shadows = _darkened(of_all)
    of_part = _density((1 - mimicry) * of_part + mimicry * (of_all + shadows + 1 / _USUAL_BINS) / 3)
    shared, shadows = _density((1 - OWN_VIEW) * ((1 - SHADED) * of_all + SHADED * shadows)), shadows / _BIN_VOLUME
    odds = np.empty(bins.shape, np.float32)
    for view in range(len(bins)):
        behind = shared + OWN_VIEW / _BIN_VOLUME * _shares(own[view, None])
        if backdrop is None:
            odds[view] = np.log(of_part / behind).clip(-2 * AGAINST, STRONGEST)[bins[view]]
        else:
            table = Backdrop(*(maps[view] for maps in backdrop))
            _against_table(odds[view], bins[view], colours[view], _Densities(of_part, behind, shadows), table)
    return odds


@kernel
def colour_bins(colours: Array) -> Array:
    """The histogram bin of each of (V, rows, columns, 3) colours."""
    flat = colours.reshape(-1, 3)
    bins = np.empty(len(flat), np.int32)
    for i in range(len(flat)):
        bins[i] = bin_of((min(max(flat[i, 0], 0.0), 255.0), flat[i, 1], flat[i, 2]), LUMAS)
    return bins.reshape(colours.shape[:3])


def _histograms(bins: Array, weights: Array) -> Array:
    pairs = zip(bins[:, ::2, ::2], weights[:, ::2, ::2], strict=True)
    return np.array([np.bincount(own.ravel(), weight.ravel(), BINS) for own, weight in pairs], np.float32)


def _smoothed(histograms: Array) -> Array:
    """Only the chromas that occur are filtered: they are a few of the hundreds."""
    cubes: Array = histograms.reshape(-1, CHROMAS, CHROMAS, LUMAS)
    used = cubes[:, *window_around(cubes.sum(axis=0).sum(axis=2) > 0, 1)]
    used[:] = gaussian_filter(used, (0.4, 0.4, 0.7), radius=(1, 1, 2), axes=(1, 2, 3))
    return histograms


def _shares(histograms: Array) -> Array:
    total = histograms.sum(axis=0)
    return total / (total.sum() + 1e-9)


def _density(shares: Array) -> Array:
    return (shares + UNFORESEEN / _USUAL_BINS) / _BIN_VOLUME


@kernel
def _darkened(histogram: Array) -> Array:
    darker = np.zeros(BINS, np.float32)
    for index in range(BINS):
        if histogram[index]:
            for shade in SHADES:
                darker[bin_of(scaled(colour_of(index, LUMAS), shade), LUMAS)] += histogram[index] / len(SHADES)
    return darker


@kernel
def _against_table(odds: Array, bins: Array, colours: Array, densities: _Densities, table: Backdrop) -> None:
    """Where no view sees the table clear, the mosaic may be the part itself. Then a match says little for the table."""
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            index, trust = np.uint32(bins[y, x]), min(table.support[y, x] / WITNESSES, 1.0)
            part, background = densities.part[index], densities.background[index]
            by_colour = _by_colour(part, background, densities.shadows[index]) if trust < 1 else 0.0
            floor = max((1 - trust) * min(by_colour, ALONE) - trust * AGAINST, -AGAINST)
            if table.variances[y, x, 0] == UNKNOWN:
                odds[y, x] = min(max(by_colour, floor), STRONGEST)
                continue
            squares, volume = np.float32(0), np.float32(math.tau**3)
            for channel in range(3):
                miss, variance = colours[y, x, channel] - table.colours[y, x, channel], table.variances[y, x, channel]
                squares, volume = squares + miss * miss / variance, volume * variance
            matching = math.exp(np.float32(-0.5) * squares) / math.sqrt(volume)
            erring = ERRING + trust * (ERRING_IF_TRUSTED - ERRING)
            ratio = np.float32(part / ((1 - erring) * matching + erring * background))
            by_table = math.log(ratio) if ratio > math.exp(-AGAINST) else -AGAINST
            odds[y, x] = min(max(by_table, floor), STRONGEST)


@inner
def _by_colour(part: float, background: float, shadows: float) -> float:
    strange, unlike = part / (background + shadows) / math.exp(STRANGE), part / background * math.exp(UNLIKE)
    return math.log(np.float32(max(strange, 1.0) * min(unlike, 1.0))) - LEAN
