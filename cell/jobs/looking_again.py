"""Whether the table still holds what a recording shows. A part may be moved or swapped while no job runs."""

import cv2
import numpy as np

from cell.core.arrays import Array, Image
from cell.finding.locator import Locator
from cell.finding.sighting import SURE, Sighting
from cell.geometry.frame import Frame
from cell.mixture.model import Model

UNMOVED = 0.015  # of the part's diameter, between two looks from one joint configuration
BLUR = 1.5  # pixels; it takes the noise down to a level or two
CHANGED = 10  # grey levels; an edge that has moved by a pixel changes more
MOST_CHANGED = 2e-5  # of the image: a few pixels


def sightings_of(model: Model, frames: list[Frame], table_z: float | None) -> list[Sighting]:
    """In views of a scene at rest. Each has its pose in the base."""
    return Locator([model], table_z).fuse(frames) if frames and len(model.extremes) else []


def sure_sightings(model: Model, frames: list[Frame], table_z: float | None) -> list[Sighting]:
    """Those of `sightings_of` that a robot may act on."""
    return [one for one in sightings_of(model, frames, table_z) if one.probability >= SURE]


def is_unmoved(model: Model, then: Frame, now: Frame, table_z: float | None) -> bool:
    """Both frames are from one joint configuration, so that the arm's error is the same. `model` may be unfinished."""
    if _look_alike(then.image, now.image):
        return True
    before, after = (sure_sightings(model, [frame], table_z) for frame in (then, now))
    if not (before and after and before[0].base_from_part and after[0].base_from_part):
        return False
    return bool(model.apart(after[0].base_from_part.matrix[None], before[0].base_from_part.matrix)[0] < UNMOVED)


def _look_alike(one: Image, other: Image) -> bool:
    """But for noise and the overall brightness. This needs no model, so it serves a scan of a few views."""
    if one.shape != other.shape:
        return False
    first, second = _smoothed(one), _smoothed(other)
    difference = np.abs(first - second * first.mean() / max(second.mean(), 1))
    return bool((difference > CHANGED).mean() <= MOST_CHANGED)


def _smoothed(image: Image) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), BLUR)
