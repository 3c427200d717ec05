"""What the cell asks of a camera, and how its focus and exposure are found and kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from cell.core.arrays import Array, Image
from cell.core.clock import Clock
from cell.core.files import load_archive, save_archive
from cell.geometry.lens import Lens
from cell.station.pictures import highlight, sharpness
from cell.station.sections import CameraSettings

FORMAT_VERSION = 1
BRIGHTEST_HIGHLIGHT = 235
FOCUS_STEP, MOST_FOCUS = 15, 1023
DEVICE_LATENCY = 0.15
"""Seconds. A USB camera's image is no older than this when it arrives."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image with the time of its arrival, and its intrinsics if the camera states them."""

    image: Image
    time: float
    """The clock's time when it arrived."""
    lens: Lens | None = None
    """The factory's intrinsics, if the camera knows them. A calibration takes their place."""


class Camera(Protocol):
    """A camera's driver. Every call has a deadline, may come from any thread, and fails with a `CellError`."""

    exposures: Sequence[float]
    """Values worth trying, darkest first, in the device's own unit."""

    def __init__(self, settings: CameraSettings, clock: Clock) -> None:
        """Open nothing yet."""

    def open(self) -> None:
        """Start images of the size in the settings, with autofocus off."""

    def close(self) -> None:
        """Free the device. It may be closed already."""

    def newest(self) -> Picture:
        """The next image to arrive: never one that waited in a queue, or that was seen before."""

    def fresh(self) -> Picture:
        """An image whose light came in after this call began."""

    def set_controls(self, focus: float | None = None, exposure: float | None = None) -> None:
        """Fix those that are given. A camera may ignore them."""

    @staticmethod
    def attached() -> dict[str, str]:
        """The cameras on this computer and their names, by a `source` that survives replugging where there is one."""


@dataclass(frozen=True, eq=False)
class CameraMemory:
    """What the cell has found out about its camera. None is not known, or not under our control."""

    focus: float | None = None
    exposure: float | None = None
    tuned: bool = False
    mask: Array | None = None

    def save(self, path: Path) -> None:
        """Write the file, whole or not at all."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        save_archive(path, "camera memory", FORMAT_VERSION, known)

    @classmethod
    def load(cls, path: Path) -> CameraMemory:
        """Read what `save` wrote."""
        kept = load_archive(path, "camera memory", FORMAT_VERSION)
        focus, exposure = (float(kept[name]) if name in kept else None for name in ("focus", "exposure"))
        return cls(focus, exposure, bool(kept.get("tuned")), kept.get("mask"))


def best_exposure(camera: Camera) -> float | None:
    """Set the longest exposure that saturates nothing. None if the camera ignores the control."""
    levels = _tried(camera, "exposure", camera.exposures, highlight)
    if not levels or max(levels) < 1.5 * min(levels) + 5:
        return None
    best = camera.exposures[max(int(np.searchsorted(np.maximum.accumulate(levels), BRIGHTEST_HIGHLIGHT)) - 1, 0)]
    camera.set_controls(exposure=best)
    return best


def best_focus(camera: Camera) -> float | None:
    """Set the sharpest focus. None if the control changes nothing."""
    values = list(range(0, 256, FOCUS_STEP))
    scores = _tried(camera, "focus", values, sharpness)
    if max(scores) < 1.15 * min(scores):
        return None
    while np.argmax(scores) == len(scores) - 1 and values[-1] < MOST_FOCUS:  # some cameras count past 255
        values.append(values[-1] + FOCUS_STEP)
        scores += _tried(camera, "focus", values[-1:], sharpness)
    values = [max(values[np.argmax(scores)] + step, 0) for step in (-10, -5, 0, 5, 10)]
    best = values[np.argmax(_tried(camera, "focus", values, sharpness))]
    camera.set_controls(focus=best)
    return best


def _tried(camera: Camera, control: str, values: Sequence[float], measure: Callable[[Image], float]) -> list[float]:
    measures = []
    for value in values:
        camera.set_controls(**{control: value})
        measures.append(measure(camera.fresh().image))
    return measures
