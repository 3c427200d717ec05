"""Following parts from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cell.features.picture import Picture
from cell.finding.library import Library
from cell.finding.recognition import Hypothesis, compete, decide, overlap, weigh
from cell.finding.search import Search
from cell.finding.sighting import SURE, Sighting
from cell.finding.track import REFUTED, Track
from cell.finding.watch import Watch
from cell.finding.windows import Window, outline_of
from cell.geometry.frame import Frame
from cell.mixture.model import Model

GLANCE = 0.3  # the effort of a search that only asks whether there is anything new
LEAST_EFFORT = 0.1  # of a glance at a window, however small
LOOK_AROUND = 30  # frames between searches for further parts while the camera moves, or none is held
MAKE_SURE = 150  # and otherwise: the watch can overlook a part that looks like its background
EARLY = (1, 2, 4, 8, 16)  # frames on which to search too, while a model has no track
ALERT = 2  # frames between looks for newcomers, and for twins
FURTHER = 0.9  # the probability from which a second copy is followed: searches are many, and see things by chance
GLIMPSED = -5.0  # log odds in a glance from which a part that is wanted is worth a whole search
HINTED = -2.0  # likewise, for a thing that has come into view
KNOWN = 4.0  # log odds from which a thing is followed even if it is in doubt which twin it is
MEMORY = 90  # frames for which a lost part keeps its id
BREAK = 2.0  # seconds without an image, after which anything may lie where a part lay
BESIDE = 0.25  # of its length, that a window reaches beyond a known part, for its rivals and the edges around it
BESIDE_A_NEWCOMER = 0.8  # its pose may be wrong, and cover only a piece of it


class Tracker:
    """Starts by itself, leaves a lost part out of its answers, and finds it again. Arguments are as for `Locator`.

    The work done on a frame depends on the frames alone, never on the clock, so a replay is exact.
    """

    def __init__(
        self, models: Iterable[Model], table_z: float | None = None, distances: tuple[float, float] | None = None
    ) -> None:
        self._library = Library(models, table_z, distances)
        self._watch = Watch(self._library)
        self._tracks: list[Track] = []
        self._frames = self._next_id = 0
        self._time = self._period = math.nan

    def update(self, frame: Frame) -> list[Sighting]:
        """The parts in sight, by id."""
        picture = Picture.of(frame)
        if picture.image is not frame.image:  # binned once, for the watch and all searches
            frame = replace(frame, image=picture.image, lens=picture.lens, mask=picture.mask)
        broken = frame.time - self._time > BREAK
        search, elapsed = Search(self._library, frame), self._frames_since(frame.time)
        missed = [track for track in self._tracks if track.lost_for]
        for track in self._tracks:
            if broken:
                track.abandon()
            track.follow(search, elapsed, self._period)
        self._part_company()
        for track in self._held:
            self._weigh_again(track, frame)
        # What comes back may be a twin.
        if self._frames == 0 or broken or any(track.sighting for track in missed):
            self._search(search)
            self._watch.look(frame, self._held)
        else:
            self._look_around(search)
        self._tracks = [track for track in self._tracks if track.lost_for <= MEMORY]
        self._frames += 1
        return [track.sighting for track in self._tracks if track.sighting]

    @property
    def _held(self) -> list[Track]:
        return [track for track in self._tracks if track.sighting]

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
        held = sorted(self._held, key=lambda track: -track.fit.contours.found)
        for rank, track in enumerate(held):
            if any(better.sighting and overlap(better.fit, track.fit) for better in held[:rank]):
                track.lose()

    def _weigh_again(self, track: Track, frame: Frame) -> None:
        """Weigh a part against its look-alikes if it is in doubt or has just come in, and often if it has twins.

        A twin that takes a part's place between two frames keeps nearly all of its edges, so nothing else would tell.
        """
        in_doubt, is_new = track.identity.wants_second_opinion, track.identity.is_due_for_a_check(track.place)
        if not (in_doubt or is_new or (self._frames % ALERT == 0 and self._library.twins(track.fit.model))):
            return
        outline = outline_of(track.fit, frame)
        margin = (BESIDE_A_NEWCOMER if is_new else BESIDE) * np.ptp(outline, axis=0).max()
        search = Search(self._library, Window.around(outline, margin).of(frame))
        own = search.hypothesis(track.fit)
        rivals = self._alternatives(track, search)
        rivals += search.look_alikes(own.fit, [own.fit, *(rival.fit for rival in rivals)])
        rivals += [search.retried(own)] if in_doubt else []
        if is_new:
            rivals += search.hypotheses()
        elif in_doubt and own.odds < 0:
            rivals += search.hypotheses(_effort(search, frame))
        self._settle(search, {track: own}, rivals)
        if is_new:
            track.identity.count_check(track.fit, track.place)

    def _alternatives(self, track: Track, search: Search) -> list[Hypothesis]:
        """The rivals that a search has listed for a part, fitted again. They need be no look-alikes of it."""
        alternatives = track.sighting.alternatives if track.sighting else ()
        starts = [(self._library.models[one.name], one.camera_from_part.matrix[None]) for one in alternatives]
        return [search.hypothesis(fit) for start in starts for fit in search.rough_fits_like(track.fit, *start)]

    def _look_around(self, search: Search) -> None:
        """Search where a part is wanted, or may have come."""
        frame, held = search.frame, self._held
        # The first search has just seen everything, and it does not show yet which parts are in a hand.
        news = self._watch.look(frame, held) if self._frames % ALERT == 0 and self._frames > ALERT else None
        # A part that the first search missed should not wait long for the next.
        lacking = {track.fit.model for track in held} != set(self._library.models.values())
        early = lacking and self._frames in EARLY
        due = self._frames % (LOOK_AROUND if self._watch.is_blind or not held else MAKE_SURE) == 0
        # While none is held, whatever moves may be a part that is hard to find, and each frame is another chance.
        stirring = not held and (due or self._watch.is_stirring)
        if early or stirring or any(track.is_missed for track in self._tracks):
            self._glance(search, frame, GLIMPSED)
        elif due:
            self._glance(search, frame, HINTED if news else 0.0)
        elif news:
            self._glance(Search(self._library, news.of(frame)), frame, HINTED)

    def _glance(self, search: Search, frame: Frame, least: float) -> None:
        """Only if a glance shows something new, with these log odds, is a whole search needed to hear its rivals."""
        held = [weigh(track.fit, search.edge_map) for track in self._held]
        glance = search.hypotheses(_effort(search, frame), without=held)
        news = [one for one in glance if one.odds > least and not any(overlap(own.fit, one.fit) for own in held)]
        if news:
            self._search(search, news)

    def _search(self, search: Search, glimpsed: Iterable[Hypothesis] = ()) -> None:
        """Of the whole image, or of a window. A part that the window cuts is not judged by it."""
        shown = [track for track in self._held if track.is_shown_by(search.frame)]
        held = {track: search.hypothesis(track.fit) for track in shown}
        self._settle(search, held, search.all_hypotheses(glimpsed))

    def _settle(self, search: Search, held: dict[Track, Hypothesis], others: list[Hypothesis]) -> None:
        """Weigh some tracks' own hypotheses against others, and follow what wins."""
        unnamed = set(held)
        for verdict in decide(others + list(held.values())):
            fit = verdict.hypothesis.fit
            there = [track for track in self._held if overlap(track.fit, fit)]
            there += [track for track, own in held.items() if compete(own, verdict.hypothesis)]
            copies = [track for track in self._tracks if track.fit.model is fit.model]
            lost = [track for track in copies if not track.sighting and track.may_be(fit, search.frame)]
            surest = max((track.identity.probability for track in copies), default=0.0)
            if there:
                if there[0] in held:
                    there[0].reconsider(verdict, search)
                unnamed.discard(there[0])
            elif lost:
                min(lost, key=lambda track: track.distance_to(fit, search.frame)).restart(verdict, search)
            elif verdict.probability > min(surest, FURTHER) or verdict.hypothesis.odds > KNOWN:
                self._tracks.append(Track(self._next_id, verdict, search, is_newcomer=self._frames > 0))
                self._next_id += 1
        for track in unnamed:
            track.fail_to_recognise()
        refuted = {track for track in unnamed if held[track].odds < REFUTED}
        # A track that was once sure may be half hidden now. One that never was has nothing to go on.
        self._tracks = [one for one in self._tracks if one.identity.probability >= SURE or one not in refuted]


def _effort(search: Search, whole: Frame) -> float:
    """Of a glance at the whole frame or at a window of it. On the table a search is cheap anyway."""
    return 1.0 if search.on_table else max(GLANCE * search.frame.image.size / whole.image.size, LEAST_EFFORT)
