"""Following parts from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Iterable

from cell.finding.locator import Locator
from cell.finding.recognition import decide, overlap
from cell.finding.search import Search, Target
from cell.finding.sighting import Sighting
from cell.finding.track import Track
from cell.geometry.frame import Frame
from cell.mixture.model import Model

SLICES = 3  # frames over which one search in six axes is spread
LOOK_AROUND = 15  # frames between searches for further parts, while every model has one in sight
MEMORY = 90  # frames for which a lost part keeps its id


class Tracker:
    """Starts by itself, leaves a lost part out of its answers, and finds it again. Arguments are as for `Locator`.

    The work done on a frame depends on the frames alone, never on the clock, so a replay is exact.
    """

    def __init__(
        self, models: Iterable[Model], table_z: float | None = None, distances: tuple[float, float] | None = None
    ) -> None:
        self._locator = Locator(models, table_z, distances)
        self._tracks: list[Track] = []
        self._frames = self._next_id = 0
        self._time = self._period = math.nan

    def update(self, frame: Frame) -> list[Sighting]:
        """The parts in sight, by id."""
        search, elapsed = self._locator.search(frame), self._frames_since(frame.time)
        for track in self._tracks:
            track.follow(search, elapsed)
        self._part_company()
        if wanted := self._wanted():
            self._search(search, wanted)
        self._tracks = [track for track in self._tracks if track.lost_for <= MEMORY]
        self._frames += 1
        return [track.sighting for track in self._tracks if track.sighting]

    def _frames_since(self, time: float) -> float:
        """The time since the last frame, in usual frame periods: a live camera drops some."""
        gap, self._time = time - self._time, time
        if not gap > 0:
            return 1.0
        self._period = gap if math.isnan(self._period) else self._period + 0.1 * (min(gap, 2 * self._period) - self._period)
        return 1.0 if abs(gap / self._period - 1) < 1e-6 else min(gap / self._period, 10.0)

    def _part_company(self) -> None:
        """Of two tracks that have slid onto one part, the worse is lost."""
        held = sorted((track for track in self._tracks if track.sighting), key=lambda track: -track.fit.share)
        for rank, track in enumerate(held):
            if any(better.sighting and overlap(better.fit, track.fit) for better in held[:rank]):
                track.lose()

    def _wanted(self) -> list[Target]:
        """The models to search for in this frame: all now and then, and at once those that were just lost or are in doubt."""
        targets = self._locator.targets
        in_sight = any(track.sighting for track in self._tracks)
        needy = any(track.needs_search for track in self._tracks)
        return list(targets.values()) if needy or not in_sight or self._frames % LOOK_AROUND == 0 else []

    def _search(self, search: Search, targets: list[Target]) -> None:
        held = [track for track in self._tracks if track.sighting]
        if self._frames and not search.on_table:
            # A glance at some of the views. Only if it shows something new is the rest needed, to hear the rivals.
            glance = search.readings(targets, slice(self._frames // (LOOK_AROUND if held else 1) % SLICES, None, SLICES))
            news = [r for r in glance if r.odds > -6 and not any(track.agrees(r.fit) for track in held)]
            if not news or (held and max(reading.odds for reading in news) < 0):
                return
        for verdict in decide(search.readings(targets)):
            fit = verdict.reading.fit
            there = [track for track in held if overlap(track.fit, fit)]
            if there:
                there[0].reconsider(verdict, search)
                continue
            lost = [track for track in self._tracks if not track.sighting and track.fit.model is fit.model]
            if lost:
                min(lost, key=lambda track: track.distance_to(fit, search)).restart(verdict, search)
            else:
                self._tracks.append(Track(self._next_id, verdict, search))
                self._next_id += 1
