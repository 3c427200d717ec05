import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens

POINTS = np.random.default_rng(0).uniform((-0.4, -0.3, 0.9), (0.4, 0.3, 2), (40, 3))


@st.composite
def lenses(draw):
    fisheye = draw(st.booleans())
    sizes = [0.05, 0.02, 0.01, 0.01] if fisheye else [0.2, 0.1, 0.003, 0.003, 0.05, 0.1, 0.05, 0.02]
    distortion = tuple(draw(st.floats(-size, size)) for size in sizes)
    return Lens(800, 600, draw(st.floats(300, 2000)), draw(st.floats(300, 2000)), 390.5, 310.2, distortion, fisheye)


@given(lenses())
def test_projection_agrees_with_opencv_and_rays_undo_it(lens):
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    expected = project(POINTS[None], np.zeros(3), np.zeros(3), lens.matrix, np.array(lens.distortion))[0]
    assert_allclose(lens.project(POINTS), expected.reshape(-1, 2), atol=1e-6)
    assert_allclose(lens.rays(lens.project(POINTS)), POINTS / POINTS[:, 2:], atol=1e-7)


@given(lenses())
def test_a_resized_lens_keeps_the_pixel_centres(lens):
    assert_allclose(lens.resized(400, 300).project(POINTS), (lens.project(POINTS) + 0.5) / 2 - 0.5, atol=1e-9)


def test_what_cannot_be_seen_is_nan():
    folding = Lens(640, 480, 300, 300, 320, 240, (-0.5,))
    assert np.isnan(folding.project([0, 0, -1])).all()
    assert np.isnan(folding.rays([0, 0])[:2]).all()


def test_a_picture_must_fit_its_lens():
    with pytest.raises(InputError, match="intrinsics are for 640×480"):
        Frame(np.zeros((240, 320), np.uint8), lens=Lens(640, 480, 600, 600, 320, 240))
