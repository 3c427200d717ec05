"""Where a live search looks from: near enough for its smallest part, and at each thing from two directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import CellError, DeviceError
from cell.finding.confirming import BEST_BASELINE, SECOND_DIRECTION, lean_of, leans_at, second_direction
from cell.finding.locator import Locator
from cell.finding.sighting import SURE, Sighting
from cell.geometry.frame import Frame
from cell.mixture.model import Model
from cell.station.coverage import in_picture
from cell.station.heaps import ill_measured
from cell.station.layout import Area
from cell.station.planner import PART_ANGLE, SURVEY_SCALES, Survey, View
from cell.station.scene import Lying

if TYPE_CHECKING:
    from cell.station.search import Look
    from cell.station.station import Station

FEWEST_PIXELS = 90  # across a part, from the farthest view of a search
NEAREST = 0.5  # of the scanning distance, for which the lens is focused
MOST_SECOND_LOOKS = 4
MOST_CONFIRMING = 8  # views
MOST_MEASURING = 3  # views, of things that parts lie on
MOST_INSISTING = 8  # views, while no part is sure: with the second looks, about all that `Planner.above` offers
NEARLY_SURE = 0.75  # from this probability on, the doubt may be only that the light hides an edge from some sides
SETTLED = 0.99  # a less probable sighting gets a second look
CLOSER_LOOKS = 2


class Viewpoints:
    """Chooses the views of one search. Nothing here moves the arm."""

    def __init__(self, station: Station, models: Sequence[Model]) -> None:
        self._station, self._planner = station, station.planner
        self._models = {model.name: model for model in models}
        self._near = self._near_for(min(models, key=lambda model: model.diameter)) if models else None
        self._confirming = self._settling = self._measuring = self._insisting = 0

    @property
    def border(self) -> float:
        """The metres of table that an image must show around a spot, for that to count as searched."""
        return PART_ANGLE * (self._near or self._planner.distance) / 2

    def survey(self, area: Area) -> Survey:
        """The views that cover an area."""
        largest = max((model.diameter for model in self._models.values()), default=0.0)
        is_mixed = bool(self._near and largest > 2 * PART_ANGLE * self._near * SURVEY_SCALES[-1])
        return self._planner.survey(self._station.motion.joints(), area.box, self._near, twice=is_mixed)

    def above(self, part: Lying) -> list[View]:
        """The views of a closer look."""
        chosen: list[View] = []
        for view in self._planner.above(part.centre, self._station.motion.joints(), self._near_for(part.model)):
            if len(chosen) < CLOSER_LOOKS and self._is_new(view, chosen):
                chosen.append(view)
        return chosen

    def after(self, look: Look, frames: Sequence[Frame], tried: Sequence[View | None], locator: Locator) -> list[View]:
        """The next view, or none if the search is over. One that settles a doubt confirms too, so it comes first."""
        if self._settling < MOST_SECOND_LOOKS and (view := self._to_settle(look, frames, tried, locator)):
            self._settling += 1
            return [view]
        if look.confirming and self._confirming < MOST_CONFIRMING and (view := self._to_confirm(look, frames, tried)):
            self._confirming += 1
            return [view]
        if look.confirming and self._measuring < MOST_MEASURING:
            self._measuring += 1
            for thing in ill_measured(list(self._models.values()), look.sightings, look.strangers or ()):
                if view := self._afresh(thing.position, self._near, frames, tried):
                    return [view]
        if look.confirming and self._insisting < MOST_INSISTING and (view := self._to_insist(look, frames, tried)):
            self._insisting += 1
            return [view]
        return []

    def _near_for(self, model: Model) -> float | None:
        """What stands in for the scanning distance, if a part would be too small from there."""
        if self._station.layout.fixed_at:
            return None
        distance = self._station.layout.lens.focal * model.diameter / FEWEST_PIXELS / SURVEY_SCALES[-1]
        return max(distance, NEAREST * self._planner.distance) if distance < self._planner.distance else None

    def _to_confirm(self, look: Look, frames: Sequence[Frame], tried: Sequence[View | None]) -> View | None:
        """The view that gives the most things their second direction."""
        parts = [self._spot(one) for one in look.sightings if self._is_sought(one, look)]
        strangers = [one.position for one in look.strangers or () if look.region and look.region.holds(one.position)]
        spots = [spot for spot in (*parts, *strangers) if not second_direction(frames, spot)]
        for target in spots:
            distance = (self._near or self._planner.distance) * (SURVEY_SCALES[0] if len(spots) == 1 else 1.3)
            views = self._planner.above(target, self._station.motion.joints(), distance)
            if views := [view for view in views if self._is_new(view, tried)]:
                return max(views, key=lambda view: sum(self._worth(view, frames, spot) for spot in spots))
        return None

    def _worth(self, view: View, frames: Sequence[Frame], spot: Array) -> float:
        """Of a view as the second direction on a spot: most if it is wide enough, and then by how well it suits."""
        if not in_picture(self._station.layout.lens, view.base_from_camera, spot[None], self.border)[0]:
            return 0.0
        lean = lean_of(view.base_from_camera.translation, spot)
        baseline = max((float(np.linalg.norm(lean - old)) for old in leans_at(frames, spot).values()), default=0.0)
        return 2 * (baseline > 1.1 * SECOND_DIRECTION) + 1 - abs(min(baseline, 1.0) - BEST_BASELINE)

    def _to_settle(
        self, look: Look, frames: Sequence[Frame], tried: Sequence[View | None], locator: Locator
    ) -> View | None:
        """A new view for the most doubtful sighting that one can help. Those that lie free come first."""
        for sighting in sorted(look.sightings, key=lambda one: (one.free is False, one.probability)):
            if sighting.probability >= SETTLED or not self._is_sought(sighting, look):
                continue
            view = self._telling(sighting, locator)
            if view and self._is_new(view, tried):
                return view
            is_weak = look.confirming and sighting.probability < SURE and sighting.free is not False
            spot, near = self._spot(sighting), self._near_for(self._models[sighting.name])
            if is_weak and second_direction(frames, spot) and (view := self._afresh(spot, near, frames, tried)):
                return view
        return None

    def _to_insist(self, look: Look, frames: Sequence[Frame], tried: Sequence[View | None]) -> View | None:
        """Another side of the likeliest free part, if the search would otherwise end with none to act on."""
        free = [one for one in look.sightings if one.free is not False and self._is_sought(one, look)]
        best = max(free, key=lambda one: one.probability, default=None)
        if not (best and NEARLY_SURE <= best.probability < SURE):
            return None
        return self._afresh(self._spot(best), self._near_for(self._models[best.name]), frames, tried)

    def _telling(self, sighting: Sighting, locator: Locator) -> View | None:
        """From where a part differs most from its alternatives, if it has any."""
        if (direction := locator.telling_direction(sighting)) is None:
            return None
        try:
            return self._planner.nearest(direction, self._spot(sighting), self._station.motion.joints())
        except DeviceError:
            raise
        except CellError:  # out of reach
            return None

    def _afresh(
        self, spot: Array, near: float | None, frames: Sequence[Frame], tried: Sequence[View | None]
    ) -> View | None:
        """The steep view of a spot that differs most from all that have shown it."""
        leans = np.reshape(list(leans_at(frames, spot).values()), (-1, 2))

        def novelty(view: View) -> float:
            return float(
                np.linalg.norm(leans - lean_of(view.base_from_camera.translation, spot), axis=1).min(initial=np.inf)
            )

        views = self._planner.above(spot, self._station.motion.joints(), near)
        return max((view for view in views if self._is_new(view, tried)), key=novelty, default=None)

    def _spot(self, sighting: Sighting) -> Array:
        assert sighting.base_from_part
        return sighting.base_from_part.apply(self._models[sighting.name].centre)

    def _is_sought(self, sighting: Sighting, look: Look) -> bool:
        """A part in another area is left to that area's search."""
        spot = self._spot(sighting)
        is_here = bool(look.region and look.region.holds(spot))
        return is_here or not any(area.holds(spot) for area in self._station.layout.areas)

    def _is_new(self, view: View, tried: Sequence[View | None]) -> bool:
        is_elsewhere = self._station.capture.is_elsewhere
        return all(is_elsewhere(view.base_from_camera, old.base_from_camera) for old in tried if old)
