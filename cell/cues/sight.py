"""An image as kernels read it, in luma and two chroma channels."""

from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner
from cell.core.lanes import CLEAR
from cell.features.picture import Picture
from cell.geometry.lens import Optics
from cell.geometry.vectors import Vector
from cell.mixture.surface import LUMA

_CHROMA = np.array([0.564, 0.713], np.float32)
_NO_MASK = np.zeros((0, 0), np.uint8)


class Sight(NamedTuple):
    """An image with its mask and intrinsics."""

    pixels: Array
    """(rows, columns, 1) grey, or (rows, columns, 3) blue, green and red."""
    mask: Array
    """Empty, or non-zero where not to look."""
    optics: Optics
    focal: float

    @classmethod
    def of(cls, picture: Picture) -> "Sight":
        """Shares the picture's pixels."""
        mask = _NO_MASK if picture.mask is None else np.ascontiguousarray(picture.mask, np.uint8)
        return cls(picture.image.reshape(*picture.image.shape[:2], -1), mask, picture.lens.optics, picture.lens.focal)


@inner
def shows(sight: Sight, u: float, v: float) -> bool:
    """Whether a pixel is in the image, clear of its border, and not masked."""
    inside = 2 < u < sight.pixels.shape[1] - CLEAR and 2 < v < sight.pixels.shape[0] - 3
    return inside and not (sight.mask.size and sight.mask[int(v), int(u)])


@inner
def luma_and_chroma(blue: float, green: float, red: float) -> Vector:
    """JPEG's Y, Cb and Cr, the last two about 0."""
    luma = LUMA[0] * blue + LUMA[1] * green + LUMA[2] * red
    return luma, _CHROMA[0] * (blue - luma), _CHROMA[1] * (red - luma)


@inner
def colour_near(pixels: Array, u: float, v: float) -> Vector:
    """Luma and chroma of the nearest pixel, which must be in the image."""
    x, y = np.uintp(np.int32(u + 0.5)), np.uintp(np.int32(v + 0.5))
    if pixels.shape[2] == 1:
        return float(pixels[y, x, 0]), 0.0, 0.0
    return luma_and_chroma(float(pixels[y, x, 0]), float(pixels[y, x, 1]), float(pixels[y, x, 2]))
