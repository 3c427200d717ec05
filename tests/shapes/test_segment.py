import cv2
import numpy as np
import pytest

from cell.shapes.segment import NoOutlineError, find_outline

ROWS, COLUMNS = np.indices((240, 320))
VIGNETTE = 1 - ((COLUMNS - 160) ** 2 + (ROWS - 120) ** 2) / 120_000


def picture(ground, figure, centre=(150.3, 110.6), radius=40, light=1.0, noise=3):
    cover = np.clip(radius + 0.5 - np.hypot(COLUMNS - centre[0], ROWS - centre[1]), 0, 1)
    image = np.multiply.outer(cover * light, figure) + np.multiply.outer((1 - cover) * light, ground)
    return np.random.default_rng(0).normal(image, noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "radius"),
    [
        (picture(220, 30), 40),
        (picture(20, 70), 40),
        (picture((60, 140, 60), (60, 90, 160)), 40),
        (picture(200, 140, light=VIGNETTE), 40),
        (picture(200, 100, noise=15), 40),
        (picture(200, 100, radius=7), 7),
        (picture(200, 100, radius=105), 105),
    ],
    ids=["dark", "light", "coloured", "vignetted", "noisy", "small", "large"],
)
def test_the_outline_is_found_between_pixels(image, radius):
    outline = find_outline(image)
    assert outline.centroid == pytest.approx((150.3, 110.6), abs=0.15)
    assert np.linalg.norm(outline.points - outline.centroid, axis=1).mean() == pytest.approx(radius, abs=0.5)


def test_specks_and_holes_are_ignored():
    image = picture(220, 30)
    image[:6, :6], image[100:115, 130:145] = 30, 220
    assert find_outline(image).centroid == pytest.approx((150.3, 110.6), abs=0.15)


@pytest.mark.parametrize(
    "image",
    [
        picture(0, 0, noise=0),
        picture(128, 128, noise=20),
        picture(200, 200, light=VIGNETTE),
        cv2.GaussianBlur(picture(100, 250, noise=0), (0, 0), 25),
        np.zeros((1, 1), np.uint8),
    ],
    ids=["black", "noise", "vignette", "pool of light", "one pixel"],
)
def test_a_blank_picture_has_no_outline(image):
    with pytest.raises(NoOutlineError, match="No object"):
        find_outline(image)


@pytest.mark.parametrize("centre", [(10, 100), (300, 230), (150, 215)])
def test_an_outline_cut_by_the_border_is_refused(centre):
    with pytest.raises(NoOutlineError, match="border"):
        find_outline(picture(220, 30, centre))


def test_masked_fingers_are_no_object_but_can_cut_one():
    fingers = (ROWS > 170) & (np.abs(COLUMNS - 160) < 60)
    assert find_outline(picture(220, 30) * ~fingers, fingers).centroid == pytest.approx((150.3, 110.6), abs=0.15)
    with pytest.raises(NoOutlineError, match="masked"):
        find_outline(picture(220, 30, (150, 150)) * ~fingers, fingers)
