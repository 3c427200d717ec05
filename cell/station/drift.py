"""Whether a calibration still holds: if it does, marks on the table are in one place from every view."""

from collections.abc import Sequence
from itertools import combinations, product

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose

SIZE, TILE, REACH = 400, 48, 56
"""In pixels of the view from above: the patch, a tile that is matched, and how far it is looked for."""
LIKENESS = 0.7
FAINTEST = 1.0
MATCHED_SHARE = 0.5
"""If fewer tiles match, they may be those on a part and not on the table."""


def disagreement(frames: Sequence[Frame], base_from_patch: Pose, width: float) -> float | None:
    """By how many metres calibrated frames disagree about a square patch of a plane.

    Infinite if its marks are not found again at all; None if it has none.
    """
    distances = np.hypot(*np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1])
    gaps, tried, marked, matched = [], 0, 0, 0
    for one, other in combinations([_from_above(frame, base_from_patch, width) for frame in frames], 2):
        shifts = []
        for row, column in product(range(REACH, SIZE - TILE - REACH + 1, TILE), repeat=2):
            tile = np.s_[row : row + TILE, column : column + TILE]
            if np.isnan(one[tile] + other[tile]).any():
                continue
            around = np.nan_to_num(other[row - REACH : row + TILE + REACH, column - REACH : column + TILE + REACH])
            likeness = cv2.matchTemplate(around, one[tile], cv2.TM_CCOEFF_NORMED)
            best = np.argmax(likeness - 0.1 * distances / REACH)  # of a pattern's repeats, the nearest
            shifts += [distances.flat[best]] * bool(likeness.flat[best] > LIKENESS)
            tried, marked = tried + 1, marked + (np.median(np.abs(one[tile])) > FAINTEST)
        matched += len(shifts)
        gaps += [np.percentile(shifts, 25)] if shifts else []  # parts stand above the table, and shift more
    enough = max(MATCHED_SHARE * tried, 10)
    if matched > enough:
        return float(np.median(gaps) * width / SIZE)
    return np.inf if marked > enough else None


def _from_above(frame: Frame, base_from_patch: Pose, width: float) -> Array:
    """The patch's fine detail as this frame sees it; NaN where it does not."""
    assert frame.lens
    assert frame.base_from_camera
    steps = (np.arange(SIZE) / SIZE - 0.5) * width
    points = np.stack(np.meshgrid(steps, steps, 0), axis=-1)[:, :, 0]
    pixels = frame.lens.project((frame.base_from_camera.inverse() @ base_from_patch).apply(points))
    u, v = np.nan_to_num(pixels, nan=-9).astype(np.float32).transpose(2, 0, 1).copy()
    grey = cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY) if frame.image.ndim == 3 else frame.image
    usable = np.ones(grey.shape, np.uint8) if frame.mask is None else (~frame.mask).astype(np.uint8)
    patch = cv2.remap(grey.astype(np.float32), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    detail = cv2.GaussianBlur(patch, (0, 0), 1.2) - cv2.GaussianBlur(patch, (0, 0), 4)
    return np.where(cv2.remap(usable, u, v, cv2.INTER_NEAREST), detail, np.float32("nan"))
