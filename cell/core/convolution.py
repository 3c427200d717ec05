"""A convolutional layer on small square maps. It needs no BLAS, whose threads would cost more than they save here."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.core.lanes import FLOATS, PLACES, multiply_add


class Convolution(NamedTuple):
    """A layer that ends in a ReLU. With an odd kernel the maps are padded with zeros."""

    weights: Array
    """(outputs / FLOATS, kernel's rows, its columns × inputs, FLOATS)."""
    biases: Array
    stride: int

    @classmethod
    def of(cls, weights: Array, biases: Array, stride: int) -> Convolution:
        """From (rows, columns, inputs, outputs) weights. The outputs are a multiple of FLOATS in number."""
        blocks = weights.reshape(len(weights), -1, len(biases) // FLOATS, FLOATS).transpose(2, 0, 1, 3)
        return cls(np.ascontiguousarray(blocks, np.float32), biases.astype(np.float32), stride)


@kernel
def convolve(maps: Array, layer: Convolution) -> Array:
    """(N, side, side, inputs) float32 to (N, side / stride, side / stride, outputs), whose side PLACES divides."""
    count, side, _, inputs = maps.shape
    margin, sums = (layer.weights.shape[1] - 1) // 2, np.empty((PLACES, FLOATS), np.float32)
    padded = np.zeros((side + 2 * margin, (side + 2 * margin) * inputs), np.float32)
    out = np.empty((count, side // layer.stride, side // layer.stride, len(layer.biases)), np.float32)
    lines = maps.reshape(count, side, side * inputs)
    for i in range(count):
        for y in range(side):
            source, target = lines[i, y], padded[y + margin, margin * inputs :]
            for k in range(len(source)):
                target[k] = source[k]
        _convolve_one(out[i], padded.reshape(-1), padded.shape[1], inputs, layer, sums)
    return out


@inner
def _convolve_one(out: Array, flat: Array, pitch: int, inputs: int, layer: Convolution, sums: Array) -> None:
    weights, biases, stride = layer
    for block in range(len(weights)):
        own = biases[block * FLOATS :]
        for y in range(len(out)):
            for x in range(0, len(out), PLACES):
                sums.fill(0)
                for down in range(weights.shape[1]):
                    start = (y * stride + down) * pitch + x * stride * inputs
                    multiply_add(sums, flat, start, stride * inputs, weights[block, down])
                for place in range(PLACES):
                    target = out[y, x + place, block * FLOATS :]
                    for k in range(FLOATS):
                        target[k] = max(sums[place, k] + own[k], np.float32(0))
