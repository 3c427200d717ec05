"""What a tracked part is believed to be, and when a search should be asked again."""

from __future__ import annotations

import math
from dataclasses import replace

from cell.core.arrays import Array
from cell.finding.fit import Fit
from cell.finding.locator import report
from cell.finding.recognition import Verdict
from cell.finding.sighting import SURE, Alternative
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose

UNRECOGNISED = 0.5  # the probability of a part that has come in or come back, and that a search has not named
CHECKS, CHECKED_EVERY = 4, 0.12  # searches of a newcomer in full view, and the diameters that it moves between them
EARLY_OPINIONS, LATE_OPINIONS, SPLIT_OPINIONS = (2, 8), 32, 4  # frames of doubt
LIKELY = 0.6  # the probability from which a pose clearly leads its rivals
WHOLE = 0.03  # the share of its contour outside the image, up to which all of a part is in view


def is_cut_off(fit: Fit) -> bool:
    """Whether the image lacks some of it."""
    return fit.contours.cut_off > WHOLE


class Identity:
    """As one search has found it, and later ones have borne it out."""

    def __init__(self, verdict: Verdict, frame: Frame, place: Array, checks: int) -> None:
        """`place` is the part's, in a frame that stands still. It is searched again `checks` times as it moves on."""
        self.recognised, self.probability = report(verdict, frame), verdict.probability
        self.checks_left, self._checked_at = checks, place
        self._ceiling, self._diameter = verdict.hypothesis.ceiling, verdict.hypothesis.fit.model.diameter
        self._doubted_for = 0
        self._is_provisional = is_cut_off(verdict.hypothesis.fit)
        """Whether it has yet to be recognised in full view, since it came in or came back."""

    def capped(self, verdict: Verdict) -> Verdict:
        """With the first search's doubt of its size, which another look at a part that has not moved cannot lift."""
        hypothesis = replace(verdict.hypothesis, ceiling=min(verdict.hypothesis.ceiling, self._ceiling))
        return replace(verdict, hypothesis=hypothesis, probability=min(verdict.probability, self._ceiling))

    def yields_to(self, rival: Verdict) -> bool:
        """Whether a search's verdict for another pose or model takes its place. If not, a newcomer is doubted."""
        if rival.probability > min(LIKELY, self.probability):
            return True
        if self._is_provisional or self.checks_left:
            self.probability = min(self.probability, UNRECOGNISED)
        return False

    def confirm(self, verdict: Verdict, frame: Frame) -> None:
        """A search has found it again."""
        if verdict.probability > self.probability or self._is_provisional:
            self.recognised, self.probability = report(verdict, frame), verdict.probability
            self._is_provisional &= is_cut_off(verdict.hypothesis.fit)

    def fail_to_recognise(self) -> None:
        """A search has weighed it and not named it. What came in or came back may be a stranger, then."""
        if self._is_provisional:
            self.probability = min(self.probability, UNRECOGNISED)

    def lose(self) -> None:
        """What comes back must be recognised again."""
        self._doubted_for, self._is_provisional = 0, True

    def count_frame(self, fits_poorly: bool) -> None:
        """Note that it was followed through one more."""
        self._doubted_for = self._doubted_for + 1 if fits_poorly or self.probability < SURE else 0

    @property
    def wants_second_opinion(self) -> bool:
        """Twice early in a spell of doubt, and then now and again; often, while a rival is about as likely."""
        every = LATE_OPINIONS if self.probability > LIKELY else SPLIT_OPINIONS
        return self._doubted_for in EARLY_OPINIONS or (self._doubted_for > 0 and self._doubted_for % every == 0)

    def is_due_for_a_check(self, place: Array) -> bool:
        """Whether a new part should be searched again, now that it is here."""
        return self.checks_left > 0 and math.dist(self._checked_at, place) > CHECKED_EVERY * self._diameter

    def count_check(self, fit: Fit, place: Array) -> None:
        """Note that it has been searched again."""
        self._checked_at, self.checks_left = place, self.checks_left - (not is_cut_off(fit))

    def alternatives_at(self, camera_from_part: Pose) -> tuple[Alternative, ...]:
        """The rivals that the search listed, carried along to this pose."""
        if not self.recognised.alternatives:
            return ()
        moved = camera_from_part @ self.recognised.camera_from_part.inverse()
        return tuple(
            replace(one, camera_from_part=moved @ one.camera_from_part) for one in self.recognised.alternatives
        )
