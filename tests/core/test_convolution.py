"""The convolutional layer, against SciPy's correlation."""

import numpy as np
import pytest
from scipy.signal import correlate

from cell.core.convolution import Convolution, convolve


@pytest.mark.parametrize(("side", "size", "stride"), [(40, 2, 2), (20, 3, 2), (10, 3, 1), (5, 3, 1), (5, 1, 1)])
def test_it_is_a_strided_correlation_and_a_relu(side, size, stride):
    random, margin = np.random.default_rng(side + size), (size - 1) // 2
    maps = random.normal(size=(2, side, side, 7)).astype(np.float32)
    weights, biases = random.normal(size=(size, size, 7, 32)), random.normal(size=32)
    padded = np.pad(maps, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    sums = np.concatenate([correlate(padded, weights[None, ..., k], "valid") for k in range(32)], axis=3)
    expected = np.maximum(sums[:, ::stride, ::stride] + biases, 0)
    np.testing.assert_allclose(convolve(maps, Convolution.of(weights, biases, stride)), expected, atol=1e-4)
