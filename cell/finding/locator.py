"""Which known parts an image shows, and where."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.cues.likelihood import chance
from cell.finding.confirming import confirmed, is_flat, solid_of
from cell.finding.fit import fit_pose, weakly_near
from cell.finding.fusion import fuse_views, telling_direction
from cell.finding.library import Library
from cell.finding.occlusion import with_occlusion
from cell.finding.orthophoto import Region
from cell.finding.recognition import Verdict, decide, lead, rivals_of
from cell.finding.reporting import Estimate, estimate, sighting_of
from cell.finding.search import Search
from cell.finding.sighting import Alternative, Sighting
from cell.finding.strangers import KNOWN, Stranger, find_strangers
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model

GIVEN_START = 3.0  # log odds beforehand that the pose to be refined is right, and not one that looks like it


class Locator:
    """Recognises and localises parts, each frame on its own.

    With `table_z`, and frames that have a camera pose, parts are sought on a table at that height: at rest, and
    then leaning or heaped. Otherwise they are sought in 6-DoF, between two `distances` from the camera: by default,
    half and twice the scan's.
    """

    def __init__(
        self, models: Iterable[Model], table_z: float | None = None, distances: tuple[float, float] | None = None
    ) -> None:
        self._library = Library(models, table_z, distances)

    def locate(self, frame: Frame) -> list[Sighting]:
        """The parts in one image, best first. None is an answer too."""
        search = Search(self._library, frame)
        sightings = [report(verdict, frame) for verdict in decide(search.all_hypotheses())]
        return with_occlusion(sightings, self._library.models, search.lens)

    def refine(self, frame: Frame, name: str, camera_from_part: Pose) -> Sighting:
        """EM from a pose that is a few pixels off. Its `probability` says whether the part really lies so."""
        if name not in self._library.models:
            raise InputError(f"There is no model {name!r}. Choose from {', '.join(self._library.models)}.")
        model, search, start = self._library.models[name], Search(self._library, frame), camera_from_part.matrix
        if start[2, 3] <= 0:
            raise InputError(f"{camera_from_part} puts the part behind the camera. Is it the wrong way round?")
        fit = fit_pose(model, search.sight, start, weakly_near(model, start), None, 200, 5.0)
        own = search.hypothesis(fit)
        rivals = rivals_of(own, search.look_alikes(own.fit, [own.fit]))
        odds = min([own.odds, *(GIVEN_START + lead(own, rival) for rival in rivals)])
        return report(Verdict(own, chance(odds), []), frame)

    def fuse(self, frames: Sequence[Frame]) -> list[Sighting]:
        """The parts that several views of a scene at rest show together, in the last view's camera."""
        if not frames or any(frame.base_from_camera is None for frame in frames):
            raise InputError("Fusing needs images that each have a camera pose. Add a poses.csv, or locate each alone.")
        searches = [Search(self._library, frame) for frame in frames]
        sightings = [report(verdict, frames[-1], found) for verdict, found in fuse_views(searches)]
        if (table_z := self._library.table_z) is not None:
            sightings = [one for one in sightings if not is_flat(frames, solid_of(one, self._library.models), table_z)]
        return with_occlusion(sightings, self._library.models, searches[-1].lens)

    def confirm(self, frames: Sequence[Frame], sightings: Sequence[Sighting]) -> list[Sighting]:
        """What `fuse` gave, with no part left sure unless the frames show it from two directions."""
        return confirmed(frames, sightings, self._library.models)

    def strangers(
        self, frames: Frame | Sequence[Frame], sightings: Sequence[Sighting], region: Region | None = None
    ) -> list[Stranger] | None:
        """What else lies on the table, or in a region of it, given what `locate` or `fuse` found in these frames.

        None if that cannot be told: it needs the table's height and the camera's pose.
        """
        frames = [frames] if isinstance(frames, Frame) else frames
        if self._library.table_z is None or not all(frame.base_from_camera for frame in frames):
            return None
        known = [solid_of(one, self._library.models) for one in sightings if one.probability >= KNOWN]
        return find_strangers(frames, self._library.table_z, known, region)

    def telling_direction(self, sighting: Sighting) -> Array | None:
        """The unit vector in the base, from the part to a camera, from where it differs most from its alternatives."""
        return telling_direction(sighting, self._library.models)


def report(verdict: Verdict, frame: Frame, found: Estimate | None = None) -> Sighting:
    """The sighting of a verdict, with its alternatives."""
    fit = verdict.hypothesis.fit
    found = found or estimate(fit, frame)
    alternatives = tuple(
        Alternative(hypothesis.fit.model.name, Pose(np.array(hypothesis.fit.camera_from_part)), probability)
        for hypothesis, probability in verdict.alternatives
    )
    return replace(sighting_of(fit, found, frame, verdict.probability), alternatives=alternatives)
