"""The surface cue: how much the image resembles the part drawn over it.

Edges say where brightness changes. This weighs what lies between them: shading, colours, and what goes on beyond the
silhouette or hides it. A small convolutional network does that, which `python -m tests.weights` fits on generated parts
and scenes alone. It knows no part in particular, and it weighs a pose without moving it.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.convolution import Convolution, convolve
from cell.core.kernel import kernel
from cell.cues.overlay import COVERED, RELIEF, SIDE, overlays_of
from cell.cues.sight import Sight
from cell.mixture.surface import Facets

NETWORK = files("cell.cues") / "network.npz"
STRIDES = (2, 2, 1, 2, 1)  # of its layers
LOCAL_LAYERS, BLOCK = 3, 4  # after so many it judges each block, which is so many cells wide
BATCH = 8  # overlays that fit in a processor's cache
SUREST = 9.0  # log odds: it was fitted on too few cases to know more


class Resemblance(NamedTuple):
    """All 0 without a surface."""

    as_posed: float
    """The log odds that this is the part at this pose."""
    as_drawn: float
    """Those that it is the part, and looks as drawn: perhaps at another pose, which this view cannot tell from it."""
    matched: float
    """The share of the drawing in which the image shows a surface that faces the same way."""
    overflow: float
    """The share of the thing in the image that lies outside the drawing."""
    relief: float
    """The mean of the overlay's channel of that name, where the part is drawn."""


class Network(NamedTuple):
    """The last three are (inputs + 1, outputs) matrices, whose last rows are biases."""

    layers: list[Convolution]
    blocks: Array
    """To each block's log odds of showing the thing that is in the drawing's place, and of matching the drawing."""
    hidden: Array
    verdicts: Array
    """From the means and the maxima of the last layer, through a ReLU, to `as_posed` and `as_drawn`."""


def resemblance_of_each(facets: Facets, poses: Array, sight: Sight) -> Array:
    """A row of `Resemblance` for each of (N, 4, 4) camera_from_part."""
    rows = np.zeros((len(poses), len(Resemblance._fields)))
    for first in range(0, len(poses) if len(facets.faces) else 0, BATCH):
        rows[first : first + BATCH] = judge_overlays(overlays_of(facets, poses[first : first + BATCH], sight))
    return rows


def judge_overlays(overlays: Array) -> Array:
    """A row of `Resemblance` for each."""
    network, maps = _network(), [overlays]
    for layer in network.layers:
        maps.append(convolve(maps[-1], layer))
    last = maps[-1].reshape(len(overlays), -1, maps[-1].shape[-1])
    hidden = np.maximum(_affine(np.hstack([last.mean(axis=1), last.max(axis=1)]), network.hidden), 0)
    verdicts = _affine(hidden, network.verdicts).clip(-SUREST, SUREST)
    return np.hstack([verdicts, _shares(overlays, _affine(maps[LOCAL_LAYERS], network.blocks))])


@cache
def _network() -> Network:
    with NETWORK.open("rb") as file, np.load(file) as arrays:
        layers = [Convolution.of(arrays[f"weights_{k}"], arrays[f"biases_{k}"], step) for k, step in enumerate(STRIDES)]
        return Network(layers, *(arrays[name].astype(np.float32) for name in Network._fields[1:]))


def _affine(inputs: Array, matrix: Array) -> Array:
    return np.asarray(inputs @ matrix[:-1] + matrix[-1])


@kernel
def _shares(overlays: Array, block_odds: Array) -> Array:
    """`matched`, `overflow` and `relief` of each overlay."""
    shares = np.zeros((len(overlays), 3))
    for i in range(len(overlays)):
        covered, relief = np.zeros((SIDE // BLOCK, SIDE // BLOCK)), 0.0
        for y, x in np.ndindex(SIDE, SIDE):
            covered[y // BLOCK, x // BLOCK] += overlays[i, y, x, COVERED] / BLOCK**2
            relief += overlays[i, y, x, RELIEF] / BLOCK**2
        drawn = whole = 1.0
        for y, x in np.ndindex(covered.shape):
            thing, matched = 1 / (1 + np.exp(-block_odds[i, y, x, 0])), 1 / (1 + np.exp(-block_odds[i, y, x, 1]))
            drawn, whole = drawn + float(covered[y, x]), whole + thing
            shares[i, 0] += min(matched, covered[y, x])
            shares[i, 1] += max(thing - covered[y, x], 0.0)
        shares[i, 0], shares[i, 1], shares[i, 2] = shares[i, 0] / drawn, shares[i, 1] / whole, relief / drawn
    return shares
