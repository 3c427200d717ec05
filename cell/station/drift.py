"""Whether a calibration still holds: if it does, marks on the table are in one place from every view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.pictures import as_grey
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose

SIZE, TILE, REACH = 400, 48, 56
"""In pixels of the view from above: the patch, a tile that is matched, and how far it is looked for."""
LIKENESS = 0.7
FAINTEST = 1.0
MATCHED_SHARE = 0.5
"""If fewer tiles match, they may be those on a part and not on the table."""
MATCH_ERROR = 0.7  # pixels
PLAUSIBLE_KNOCK, LEAST_ARM_ERROR = ArmError(0.02, 0.1), ArmError(1e-4, 5e-4)
BEYOND_CHANCE = 22.5  # chi-squared of six degrees of freedom, once in a thousand


@dataclass(frozen=True)
class Drift:
    """How far a camera has moved on its mount since it was calibrated."""

    error: float
    """Metres by which the camera's new place on its mount misplaces the table's texture. Infinite if it is lost."""
    is_certain: bool
    """Whether the arm's usual error cannot explain it."""


def measure_drift(frames: Sequence[Frame], base_from_patch: Pose, width: float, arm_error: ArmError) -> Drift | None:
    """From calibrated frames of a square patch of the table; None if it has no marks.

    The marks' shifts between views are fitted by one step of the camera on its mount, and a small one for each view.
    """
    count, pixel = len(frames), width / SIZE
    patches = [_from_above(frame, base_from_patch, width) for frame in frames]
    rows, shifts, effects, marks = [], [], [], []
    for one, other in [(i, i + gap) for gap in (1, 3) for i in range(count - gap)]:
        for place, shift, is_marked in _matches(patches[one], patches[other]):
            marks.append(is_marked)
            if shift is not None:
                row, point = np.zeros((2, count + 1, 6)), np.append((place - SIZE / 2) * pixel, 0)
                first, second = (_slide(frames[i], base_from_patch, point) for i in (one, other))
                row[:, 0], row[:, 1 + one], row[:, 1 + other] = second - first, -first, second
                rows.append(row.reshape(2, -1) / pixel)
                shifts.append(shift)
                effects.append(first)
    if len(rows) <= (enough := max(MATCHED_SHARE * len(marks), 10)):
        return Drift(np.inf, is_certain=True) if sum(marks) > enough else None
    usual = np.hypot(_sizes(arm_error), _sizes(LEAST_ARM_ERROR))
    steps, covariance = _fit(np.array(rows), np.array(shifts), np.append(_sizes(PLAUSIBLE_KNOCK), [usual] * count))
    knock, error = steps[:6], np.sqrt(np.mean(np.sum((np.array(effects) @ steps[:6]) ** 2, axis=1)))
    return Drift(float(error), bool(knock @ np.linalg.solve(covariance[:6, :6], knock) > BEYOND_CHANCE))


def measure_shift(before: Frame, after: Frame, base_from_patch: Pose, width: float) -> float | None:
    """Metres by which the table's texture has shifted between a fixed camera's two frames; None without matches."""
    matches = list(_matches(*(_from_above(frame, base_from_patch, width) for frame in (before, after))))
    shifts = [np.hypot(*shift) for _, shift, _ in matches if shift is not None]
    return float(np.median(shifts)) * width / SIZE if len(shifts) > max(MATCHED_SHARE * len(matches), 5) else None


def _sizes(error: ArmError) -> Array:
    return np.repeat([error.position, error.angle], 3)


def _fit(rows: Array, shifts: Array, prior: Array) -> tuple[Array, Array]:
    """Least squares that gives up on outliers by and by: marks on a part stand above the table, and shift more."""
    steps = np.zeros(len(prior))
    for scale in np.geomspace(12, 1.5, 12):
        weights = 1 / (1 + np.sum((shifts - rows @ steps) ** 2, axis=1) / scale**2) ** 2 / MATCH_ERROR**2
        weighted = (rows * weights[:, None, None]).reshape(-1, len(prior)).T
        covariance = np.linalg.inv(weighted @ rows.reshape(-1, len(prior)) + np.diag(prior**-2))
        steps = covariance @ weighted @ shifts.ravel()
    return steps, covariance


def _slide(frame: Frame, base_from_patch: Pose, point: Array) -> Array:
    """(2, 6): how far a mark seems to slide over the patch when the camera shifts and turns in its own axes."""
    assert frame.base_from_camera
    camera = base_from_patch.inverse() @ frame.base_from_camera
    ray, axes = point - camera.translation, camera.rotation.T
    moves = -np.vstack([axes, np.cross(axes, ray)])
    return (moves - np.outer(moves[:, 2], ray / ray[2]))[:, :2].T


def _matches(one: Array, other: Array) -> Iterator[tuple[Array, Array | None, bool]]:
    """For each tile that both patches show: its middle, its shift if it is found again, and whether it has marks."""
    offsets = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1)
    handicap = 0.1 * np.hypot(*offsets) / REACH  # of a pattern's repeats, the nearest wins
    for row, column in product(range(REACH, SIZE - TILE - REACH + 1, TILE), repeat=2):
        tile = np.s_[row : row + TILE, column : column + TILE]
        if np.isnan(one[tile] + other[tile]).any():
            continue
        around = np.nan_to_num(other[row - REACH : row + TILE + REACH, column - REACH : column + TILE + REACH])
        likeness = cv2.matchTemplate(around, one[tile], cv2.TM_CCOEFF_NORMED).ravel()
        best = np.argmax(likeness - handicap)
        is_marked = bool(np.median(np.abs(one[tile])) > FAINTEST)
        yield np.add((column, row), TILE / 2), offsets[:, best] if likeness[best] > LIKENESS else None, is_marked


def _from_above(frame: Frame, base_from_patch: Pose, width: float) -> Array:
    """The patch's fine detail as this frame sees it; NaN where it does not."""
    assert frame.lens
    assert frame.base_from_camera
    steps = (np.arange(SIZE) / SIZE - 0.5) * width
    points = np.stack(np.meshgrid(steps, steps, 0), axis=-1)[:, :, 0]
    pixels = frame.lens.project((frame.base_from_camera.inverse() @ base_from_patch).apply(points))
    u, v = np.nan_to_num(pixels, nan=-9).astype(np.float32).transpose(2, 0, 1).copy()
    grey = as_grey(frame.image)
    usable = np.ones(grey.shape, np.uint8) if frame.mask is None else (~frame.mask).astype(np.uint8)
    patch = cv2.remap(grey.astype(np.float32), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    detail = cv2.GaussianBlur(patch, (0, 0), 1.2) - cv2.GaussianBlur(patch, (0, 0), 4)
    return np.where(cv2.remap(usable, u, v, cv2.INTER_NEAREST), detail, np.float32("nan"))
