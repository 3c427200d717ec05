"""The rasteriser against a test of every pixel in every triangle."""

import numpy as np
import pytest

from cell.geometry.raster import rasterise


@pytest.mark.parametrize("size", [0.4, 3.0, 40.0])
def test_each_pixel_gets_its_nearest_triangle(size):
    random = np.random.default_rng(0)
    corners = random.uniform(-5, 25, (300, 1, 2)) + random.normal(0, size, (300, 3, 2))
    vertices = np.dstack([corners, random.uniform(1, 2, (300, 3))])
    nearness, owners = np.zeros((15, 20), np.float32), np.full((15, 20), -1, np.int32)
    rasterise(vertices.reshape(-1, 3), np.arange(900).reshape(-1, 3), nearness, owners)

    pixels = np.dstack([*np.meshgrid(range(20), range(15)), np.ones((15, 20))])
    shares = np.einsum("yxi,fic->fyxc", pixels, np.linalg.inv(np.dstack([corners, np.ones((300, 3))])))
    expected = np.einsum("fyxc,fc->fyx", shares, vertices[..., 2]) * (shares >= 0).all(axis=3)
    assert nearness == pytest.approx(expected.max(axis=0), abs=1e-5)
    assert (owners == np.where(expected.any(axis=0), expected.argmax(axis=0), -1)).all()
