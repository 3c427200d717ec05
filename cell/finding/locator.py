"""Which known parts a picture shows, and where."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.finding.fit import Estimate, estimate, fit_pose, near, sighting_of
from cell.finding.fusion import fuse_views, telling_direction
from cell.finding.recognition import Verdict, decide, weigh
from cell.finding.search import Search, Target
from cell.finding.sighting import Alternative, Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model


class Locator:
    """Recognises and localises parts, each frame on its own.

    With `table_z`, and frames that have a camera pose, parts are sought resting on a table at that height. Otherwise
    they are sought in all six axes, between two `distances` from the camera: by default, half and twice the scan's.
    """

    def __init__(
        self, models: Iterable[Model], table_z: float | None = None, distances: tuple[float, float] | None = None
    ) -> None:
        self.targets = {}
        for model in models:
            if model.name in self.targets:
                raise InputError(
                    f"Two models are named {model.name!r}. Give each once, or learn one under another name."
                )
            if not model.edge_components.size:
                raise InputError(f"The model {model.name!r} has no edges. Learn the part from more views.")
            self.targets[model.name] = Target(model)
        if not self.targets:
            raise InputError("There is no model to look for. Learn a part first.")
        if table_z is not None and not math.isfinite(table_z):
            raise InputError(f"The table's height must be a number of metres, not {table_z}.")
        if distances and not 0 < distances[0] <= distances[1] < math.inf:
            raise InputError(f"The distances {distances} must be the nearest and the farthest, in metres.")
        self.table_z, self.distances = table_z, distances

    def search(self, frame: Frame) -> Search:
        return Search(frame, self.table_z, self.distances)

    def locate(self, frame: Frame) -> list[Sighting]:
        """The parts in one picture, best first. None is an answer too."""
        return [report(verdict, frame) for verdict in decide(self.search(frame).readings(self.targets.values()))]

    def refine(self, frame: Frame, name: str, camera_from_part: Pose) -> Sighting:
        """EM from a pose that is a few pixels off. Its `probability` says whether the part is really there."""
        if name not in self.targets:
            raise InputError(f"There is no model {name!r}. Choose from {', '.join(self.targets)}.")
        model, search, start = self.targets[name].model, self.search(frame), camera_from_part.matrix
        fit = fit_pose(model, search.sight, start, near(model, start), None, 200, 5.0)
        reading = weigh(fit, search.edge_map)
        return report(Verdict(reading, 1 / (1 + math.exp(min(-reading.odds, 50))), []), frame)

    def fuse(self, frames: Sequence[Frame]) -> list[Sighting]:
        """The parts that several views of a scene at rest show together, in the last view's camera."""
        if not frames or any(frame.base_from_camera is None for frame in frames):
            raise InputError(
                "Fusing needs pictures that each have a camera pose. Add a poses.csv, or locate each alone."
            )
        searches = [self.search(frame) for frame in frames]
        return [report(verdict, frames[-1], found) for verdict, found in fuse_views(searches, self.targets.values())]

    def telling_direction(self, sighting: Sighting) -> Array | None:
        """The unit vector in the base, from the part to a camera, from where it differs most from its alternatives."""
        models = {name: target.model for name, target in self.targets.items()}
        return telling_direction(sighting, models)


def report(verdict: Verdict, frame: Frame, found: Estimate | None = None) -> Sighting:
    fit = verdict.reading.fit
    found = found or estimate(fit, frame, near(fit.model, fit.camera_from_part).information)
    alternatives = tuple(
        Alternative(reading.fit.model.name, Pose(np.array(reading.fit.camera_from_part)), probability)
        for reading, probability in verdict.alternatives
    )
    return replace(sighting_of(fit, found, frame, verdict.probability), alternatives=alternatives)
