"""Looking for parts with a live cell's camera. Whatever is found goes into the guard's scene at once."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from cell.core.arrays import Array
from cell.finding.locator import Locator
from cell.finding.orthophoto import Region
from cell.finding.sighting import SURE, Sighting
from cell.finding.strangers import Stranger
from cell.geometry.frame import Frame
from cell.geometry.pose import turning
from cell.mixture.model import Model
from cell.station.capture import BadPictureError
from cell.station.coverage import in_picture
from cell.station.guard import UnsafeMoveError
from cell.station.heaps import strangers_in_heap
from cell.station.layout import ON_TABLE, Area
from cell.station.obstacles import Obstacle
from cell.station.planner import Survey, View
from cell.station.scene import Lying, Scene
from cell.station.viewpoints import Viewpoints

if TYPE_CHECKING:
    from cell.station.station import Station

GONE = 0.001  # a part that was known is forgotten once a view makes it less probable than this
LEVEL = math.cos(math.radians(3))
TURNED = math.radians(45)  # no part slips so far as it is let go


@dataclass(frozen=True, eq=False)
class Look:
    """What the newest `views` frames show together. `frame` is the last of them."""

    frame: Frame
    sightings: list[Sighting]
    seconds: float
    views: int
    table_z: float
    final: bool = True
    unseen: float | None = None
    failure: str | None = None
    """Why a second look brought no frame, so that the last answer stands."""
    region: Region | None = None
    """Where `strangers` were looked for."""
    strangers: list[Stranger] | None = None
    confirming: bool = False
    """Whether a part needs a second direction to be sure."""


class Searcher:
    """A job that records sets `storing`, which is entered for each frame while it is worked on, and `telling`."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self.models: tuple[Model, ...] = ()
        self.storing: Callable[[Frame], AbstractContextManager[object]] = nullcontext
        self.telling: Callable[[Look], None] = lambda look: None
        self.stale: set[Lying] = set()
        """Parts that were known before the last search of the work area, and that no view has shown since."""
        self.strangers: list[Stranger] = []
        """What else that search showed."""
        self._locator = lru_cache(maxsize=32)(Locator)

    @property
    def scene(self) -> Scene:
        """What the guard knows to be on the table."""
        return self._station.motion.guard.scene

    def begin(self, models: Sequence[Model], table_z: float | None = None) -> Survey | None:
        """Plan a search of the work area; None for an arm that is moved by hand. Anything may have changed by now."""
        station = self._station
        station.require_calibration()
        self._locator(tuple(models), station.require_table(table_z))
        self.models, self.stale = tuple(models), set(self.scene.parts)
        station.motion.guard.know(replace(self.scene, seen={}))
        if station.motion.manual:
            return None
        station.motion.ensure_homed()
        return self._viewpoints.survey(station.layout.areas[0])

    def looks(self, area: Area, survey: Survey | None, table_z: float | None = None) -> Iterator[Look]:
        """Look over an area, then at each thing from a second direction, and from the side that settles any doubt.

        Until the whole area has been seen, a look is of the newest view alone. From then on it fuses all views.
        """
        table_z = area.floor if table_z is None else table_z
        planned = len(survey.views) if survey else 1
        views: list[View | None] = [*survey.views] if survey else [None]
        frames: list[Frame] = []
        look: Look | None = None
        region = region_of(area, self._station.layout.areas)
        further, confirming = self._viewpoints, bool(survey) and not self._station.layout.fixed_at
        for tried, view in enumerate(views, 1):
            try:
                self._take(view, frames)
            except (BadPictureError, UnsafeMoveError) as error:
                if tried <= planned:  # without this view, "no part there" would be a guess
                    raise
                assert look
                look = replace(look, failure=str(error))
            else:
                whole = tried >= planned  # fusing at each view would be quadratic
                look = self._fused(frames, table_z, whole=whole, region=region, confirming=confirming)
            if survey and tried == len(views):
                views += further.after(look, frames, views, self._locator(self.models, table_z))
            look = replace(look, final=tried == len(views), unseen=1 - survey.share_seen if survey else None)
            self._absorb(look, frames, area)
            self.telling(look)
            yield look

    def search(self, area: Area) -> None:
        """Look over a place."""
        for _ in self.looks(area, self._viewpoints.survey(area)):
            pass

    def closer_look(self, part: Lying, least: float = SURE) -> Lying | None:
        """The part as seen from above now. None if that is less probable than `least`; itself, if no view shows it."""
        station, table_z = self._station, self._floor_under(part)
        frames: list[Frame] = []
        for view in self._viewpoints.above(part):
            self._take(view, frames)
            look = self._fused(frames, table_z, whole=True)
            self._absorb(look, frames, only=part if self.is_raised(part) else None)
            self.telling(look)
            seen = [one for one in self.scene.parts if one.sighting in look.sightings and one.is_near(part)]
            nearest = min(seen, key=lambda one: math.dist(one.centre, part.centre), default=None)
            if nearest and least < SURE and _is_turned(nearest, part):
                # The jaws have just let go of it, and that turns no part round. One view can mistake its ends, though.
                as_put = self._refined(part, frames)
                nearest = as_put if _probability(as_put) >= least or _probability(nearest) < SURE else nearest
            # From above, a part may look the same on another side. That it fits where it is known to lie settles it.
            if _probability(nearest) >= least or _probability(nearest := self._refined(part, frames)) >= least:
                assert nearest
                station.motion.guard.know(self.scene.with_parts([nearest]))
                return nearest
        return None if frames else part

    def is_raised(self, part: Lying) -> bool:
        """Whether it lies on something else than the table or a tray's floor."""
        return self._station.layout.floor_under(part.obstacle.corners) is None

    def remember(self, models: Sequence[Model], sightings: Sequence[Sighting]) -> None:
        """Let the guard keep clear of parts that were seen in another way, as by a tracker."""
        named = {model.name: model for model in models}
        parts = [Lying(named[one.name], one.base_from_part, one) for one in sightings if one.base_from_part]
        self._station.motion.guard.know(self.scene.with_parts(parts))

    @property
    def _viewpoints(self) -> Viewpoints:
        return Viewpoints(self._station, self.models)

    def _take(self, view: View | None, frames: list[Frame]) -> None:
        """Further cameras stand still, so one frame of each is enough."""
        frame = self._station.look(view)
        for feed in () if frames else self._station.further:
            frames.append(replace(feed.take(), joints=frame.joints))
            with self.storing(frames[-1]):
                pass
        frames.append(frame)

    def _fused(
        self,
        frames: Sequence[Frame],
        table_z: float,
        *,
        whole: bool,
        region: Region | None = None,
        confirming: bool = False,
    ) -> Look:
        used, locator = frames if whole else frames[-1:], self._locator(self.models, table_z)
        with self.storing(frames[-1]):
            start = time.perf_counter()
            sightings = locator.confirm(used, locator.fuse(used)) if confirming else locator.fuse(used)
            strangers = strangers_in_heap(locator, self.models, used, sightings, region) if region else None
            look = Look(frames[-1], sightings, time.perf_counter() - start, len(used), table_z)
            return replace(look, region=region, strangers=strangers, confirming=confirming)

    def _absorb(self, look: Look, frames: Sequence[Frame], area: Area | None = None, only: Lying | None = None) -> None:
        """However doubtful a sighting or a stranger, it is an obstacle.

        A look at a part that lies on others takes its underside for the table, and so holds for `only` that part.
        """
        models = {model.name: model for model in self.models}
        found = [self._seated(models[one.name], one, look.table_z) for one in look.sightings]
        found = [part for part in found if not only or part.is_at(only)]
        scene = self.scene.with_parts(found)
        if look.final:
            for part in [part for part in scene.parts if part not in found]:
                if again := self._refined(part, frames):
                    self.stale.discard(part)
                    scene = scene.without(part) if _is_gone(part, again, found, area) else scene
            if area:
                scene = scene.searched(area, frames, self._viewpoints.border, self._hidden)
                scene = scene.with_strangers(area, look.strangers or [])
                if area.name == self._station.layout.areas[0].name:
                    self.strangers = look.strangers or []
        self._station.motion.guard.know(scene)

    def _hidden(self, frame: Frame, points: Array) -> Array:
        """Which points the arm hid from a fixed camera. The planner keeps a hand camera's sight free."""
        settings = self._station.settings
        if settings.for_camera(frame.camera or settings.camera.name).camera.mount == "hand":
            return np.zeros(len(points), bool)
        assert frame.base_from_camera
        assert frame.joints is not None
        return self._station.motion.guard.hides(frame.joints[None], frame.base_from_camera.translation, points)[0]

    def _refined(self, part: Lying, frames: Sequence[Frame]) -> Lying | None:
        """The best fit that starts from where the part was known to lie; None if no frame shows that spot."""
        locator, fits = self._locator((part.model,), self._floor_under(part)), []
        for frame in frames:
            assert frame.lens
            assert frame.base_from_camera
            if in_picture(frame.lens, frame.base_from_camera, part.centre[None], part.model.thickness / 2)[0]:
                camera_from_part = frame.base_from_camera.inverse() @ part.base_from_part
                fits.append(locator.refine(frame, part.model.name, camera_from_part))
        best = max(fits, key=lambda fit: fit.probability, default=None)
        return self._seated(part.model, best, self._floor_under(part)) if best else None

    def _seated(self, model: Model, sighting: Sighting, floor: float) -> Lying:
        """A part that nearly rests on the floor does so exactly. From above, its tilt and height show poorly.

        One that seems sunk into the floor has only looked too small, so it is brought nearer to the camera.
        """
        pose, up = sighting.base_from_part, self._station.layout.base_from_table.rotation[:, 2]
        assert pose
        for *normal, offset in model.rests:
            height = (pose.translation - offset * pose.rotation @ normal)[2] - floor
            if (pose.rotation @ normal) @ up > LEVEL and height < ON_TABLE:
                level = turning(pose.rotation @ normal, up, pose.apply(model.centre)) @ pose
                sight = pose.rotation @ sighting.camera_from_part.inverse().translation
                way = sight / sight[2] if height <= -ON_TABLE else np.array([0.0, 0.0, 1.0])
                return Lying(model, level.stepped((*(floor + offset - level.translation[2]) * way, 0, 0, 0)), sighting)
        return Lying(model, pose, sighting)

    def _floor_under(self, part: Lying) -> float:
        floor = self._station.layout.floor_under(corners := part.obstacle.corners)
        return round(float(corners[:, 2].min()), 4) if floor is None else floor


def region_of(area: Area, others: Iterable[Area] = ()) -> Region:
    """Where to look for unknown things in an area. No tray counts as one."""
    (left, near, _), (right, far, _) = area.box.tolist()
    rim = max(float(wall[1, 2]) - area.floor for wall in area.walls) if area.walls else None
    trays = [np.vstack(other.walls) for other in others if other.walls and other.name != area.name]
    boxes = [Obstacle.of_box("", [tray.min(axis=0), tray.max(axis=0)]) for tray in trays]
    return Region((left, near), (right, far), rim, [box.corners.tolist() for box in boxes])


def _is_gone(part: Lying, again: Lying, found: Sequence[Lying], searched: Area | None) -> bool:
    """For a part that a look has not found, and its best fit there.

    One that was never sure does not outlast a search of its area: if anything lies there, that is a stranger now.
    """
    if _probability(again) < GONE or (not again.is_at(part) and any(again.is_at(other) for other in found)):
        return True
    was_doubtful = part.sighting is not None and part.sighting.probability < SURE
    return bool(was_doubtful and searched and searched.holds(part.centre) and _probability(again) < SURE)


def _is_turned(part: Lying, other: Lying) -> bool:
    nearest = part.model.symmetry.nearest(part.base_from_part, other.base_from_part.rotation)
    return (other.base_from_part.inverse() @ nearest).angle > TURNED


def _probability(part: Lying | None) -> float:
    return part.sighting.probability if part and part.sighting else 0.0
