"""Learn a part from a camera on a robot's hand, then recognise, localise and track it.

Names load on first use, because numba, OpenCV and scipy take over a second to import.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CellError": "core.errors",
    "InputError": "core.errors",
    "Frame": "geometry.frame",
    "Lens": "geometry.lens",
    "Pose": "geometry.pose",
    "Model": "mixture.model",
    "Locator": "finding.locator",
    "Sighting": "finding.sighting",
    "Tracker": "finding.tracker",
    "Learner": "learning.learner",
    "open_run": "runs.run",
    "open_cell": "station.opening",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cell' has no attribute {name!r}")
    return getattr(import_module(f"cell.{_HOMES[name]}"), name)
