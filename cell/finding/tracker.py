"""Following parts from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Iterable

from cell.finding.library import Library
from cell.finding.recognition import LEAST_ODDS, decide, overlap
from cell.finding.search import Search
from cell.finding.sighting import Sighting
from cell.finding.track import Track
from cell.geometry.frame import Frame
from cell.mixture.model import Model

SLICES = 3  # frames over which one search in six axes is spread
LOOK_AROUND = 30  # frames between searches for further parts, while none is missed
MEMORY = 90  # frames for which a lost part keeps its id
BREAK = 2.0  # seconds without a picture, after which anything may lie where a part lay


class Tracker:
    """Starts by itself, leaves a lost part out of its answers, and finds it again. Arguments are as for `Locator`.

    The work done on a frame depends on the frames alone, never on the clock, so a replay is exact.
    """

    def __init__(
        self, models: Iterable[Model], table_z: float | None = None, distances: tuple[float, float] | None = None
    ) -> None:
        self._library = Library(models, table_z, distances)
        self._tracks: list[Track] = []
        self._frames = self._glances = self._next_id = 0
        self._time = self._period = math.nan

    def update(self, frame: Frame) -> list[Sighting]:
        """The parts in sight, by id."""
        broken = frame.time - self._time > BREAK
        search, elapsed = Search(self._library, frame), self._frames_since(frame.time)
        missed = [track for track in self._tracks if track.lost_for]
        for track in self._tracks:
            if broken:
                track.abandon()
            track.follow(search, elapsed)
        for track in missed:  # a few edges are enough to hold a part, but not to take one up again
            if not track.lost_for and search.reading(track.fit).odds < LEAST_ODDS:
                track.abandon()
                track.lose()
        self._part_company()
        # What comes back may be a twin.
        if broken or any(track.sighting for track in missed) or self._is_worth_searching(search):
            self._search(search)
        self._tracks = [track for track in self._tracks if track.lost_for <= MEMORY]
        self._frames += 1
        return [track.sighting for track in self._tracks if track.sighting]

    def _frames_since(self, time: float) -> float:
        """The time since the last frame, in usual frame periods: a live camera drops some."""
        gap, self._time = time - self._time, time
        if not gap > 0:
            return 1.0
        self._period = (
            gap if math.isnan(self._period) else self._period + 0.1 * (min(gap, 2 * self._period) - self._period)
        )
        return 1.0 if abs(gap / self._period - 1) < 1e-6 else min(gap / self._period, 10.0)

    def _part_company(self) -> None:
        """Of two tracks that have slid onto one part, the worse is lost."""
        held = sorted((track for track in self._tracks if track.sighting), key=lambda track: -track.fit.share)
        for rank, track in enumerate(held):
            if any(better.sighting and overlap(better.fit, track.fit) for better in held[:rank]):
                track.lose()

    def _is_worth_searching(self, search: Search) -> bool:
        held = [track for track in self._tracks if track.sighting]
        if self._frames == 0 or any(track.wants_second_opinion for track in held):
            return True
        urgent = not held or any(track.is_missed for track in self._tracks)
        if not urgent and self._frames % LOOK_AROUND:
            return False
        if search.on_table:
            return True
        # A glance at some of the models' views. Only if it shows something new is the rest needed, to hear the rivals.
        self._glances += 1
        glance = search.readings(slice(self._glances % SLICES, None, SLICES))
        news = [reading for reading in glance if not any(overlap(track.fit, reading.fit) for track in held)]
        return any(reading.odds > (-5 if urgent else 0) for reading in news)

    def _search(self, search: Search) -> None:
        held = [track for track in self._tracks if track.sighting]
        for verdict in decide(search.all_readings() + [search.reading(track.fit) for track in held]):
            fit = verdict.reading.fit
            there = [track for track in held if overlap(track.fit, fit)]
            if there:
                there[0].reconsider(verdict, search)
                continue
            lost = [track for track in self._tracks if not track.sighting and track.fit.model is fit.model]
            if lost:
                min(lost, key=lambda track: track.distance_to(fit, search.frame)).restart(verdict, search)
            else:
                self._tracks.append(Track(self._next_id, verdict, search))
                self._next_id += 1
