"""One part being followed: predict, look, fit, judge whether it is still there, and learn how it looks."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.cues.appearance import learn_appearance
from cell.cues.likelihood import chance
from cell.estimation.linear import inverse
from cell.estimation.priors import arm_covariance, in_axes
from cell.estimation.solver import Prior
from cell.finding.evidence import ContourEvidence
from cell.finding.fit import COARSEST, Fit, fit_pose, weakly_near
from cell.finding.identity import CHECKS, Identity, is_cut_off
from cell.finding.motion import Motion
from cell.finding.off_table import is_at_rest
from cell.finding.recognition import Verdict, is_same
from cell.finding.refine import Polishing, slide
from cell.finding.reporting import estimate, sighting_of
from cell.finding.search import CONVERGED, Search
from cell.finding.sighting import Sighting
from cell.finding.verification import judge
from cell.finding.windows import outline_of
from cell.geometry.frame import Frame
from cell.geometry.pose import inverted, step_between, stepped

LINES, LINES_ON_TABLE = 140, 100
OUTLINE_LINES = 1.4  # times as many for a model with a surface: an outline fixes the tilt less than edges do
CONTENT, FAIR = 0.92, 0.7  # of the usual share found: no other start is tried above one, or taken below the other
CONTENT_ON_TABLE = 0.83  # likewise: a table leaves fewer ways to go wrong
TILTED = 0.8  # of the usual share: what a wrong tilt keeps. With less, turns about every axis are tried
SURPRISING = 60.0  # χ² from the prediction at which `surprise` is a half: hands jerk more than a Gaussian allows
GOOD = 0.6  # the share that is hoped for at first
UNQUESTIONED = 0.72  # the share that no wrong tilt reaches
GAIN, GAIN_IF_CONTENT, GAIN_IF_SURPRISING = 0.04, 0.09, 0.08  # shares that another start must find more
COLLAPSE = 0.55  # of the share found in the frame before
REFUTED = -3.5  # log odds
LEAVING = 0.2  # the share of its contour outside the image, with which a part that is lost has gone out of view
RETURN = 2.0  # diameters from where it went out, within which a part that comes into view may be the same
HELD = 0.3  # the least probability with which a part that is followed is reported
TURNED = 0.1  # radians: a belt does not turn a part so far, and a fit does not tremble so much
HANDLED = 30  # frames for which a part that was turned is taken to be in a hand
RECOVERY, RESIGNATION = 0.2, 0.04  # the rates a frame at which the usual share rises and falls
RETRY = 4  # frames after which other starts are tried again, though they did not help
COASTING = 4  # frames for which a lost part is still sought where it was heading
URGENT = 30  # frames for which it is sought everywhere, on every frame
WIDEST = 45.0  # pixels from the prediction
STEADY, BLUR = 12.0, 0.022  # pixels a frame that blur nothing; the widths of a sharp edge that each one more adds
PREDICTION = 0.12  # the share of the filter's information that holds a fit: hands jerk more than a Gaussian allows
LEARNING_RATE = 0.2  # the share of the appearance that each frame renews
MOSTLY_TURN = 0.7  # of a unit step; one that is mostly a shift in depth would only trade an edge for its neighbour
STILL_SPIN = 0.005  # radians
_STILL = np.eye(4)


class Continuity(NamedTuple):
    """How a fit compares with the track that predicted it."""

    surprise: float
    """From 0 for a fit that is where it was expected, towards 1."""
    vagueness: float
    """Radians by which the prediction may have been turned."""
    decline: float
    """By how much less of the contour is found than usual."""
    pose_std: float
    separation: float
    on_table: float
    """As in `Setting`."""


TRACK_EVIDENCE = ContourEvidence._fields + Continuity._fields


class Track:
    """One part's state from frame to frame."""

    def __init__(self, number: int, verdict: Verdict, search: Search, is_newcomer: bool = False) -> None:
        """A newcomer is searched again as it moves on: what first showed of it may have fitted another pose."""
        self.number = number
        self._start(verdict, search.frame, CHECKS if is_newcomer or is_cut_off(verdict.hypothesis.fit) else 0)

    def restart(self, verdict: Verdict, search: Search) -> None:
        """Take up what a search has found."""
        self._start(verdict, search.frame, self.identity.checks_left)

    def _start(self, verdict: Verdict, frame: Frame, checks: int) -> None:
        self.fit, still_from_camera = verdict.hypothesis.fit, _still_from_camera(frame)
        model, pose = self.fit.model, self.fit.camera_from_part
        self._last_seen = self._last_turned = still_from_camera @ pose
        self.identity = Identity(verdict, frame, self.place, checks)
        self.sighting: Sighting | None = replace(self.identity.recognised, id=self.number)
        self.lost_for = self._age = self._in_hand_for = 0
        self._usual = max(self.fit.contours.found, GOOD)
        self._rotation = self.identity.recognised.camera_from_part.rotation
        self._posed, self._arm_error = frame.base_from_camera is not None, frame.arm_error or model.arm_error
        covariance = inverse(_information(self.fit) + weakly_near(model, pose, 0.1).information)
        self._motion = Motion(self._last_seen, in_axes(still_from_camera, covariance), model.diameter)

    def reconsider(self, verdict: Verdict, search: Search) -> None:
        """A search has weighed this pose against its own. It may have settled a doubt, or know better."""
        identity, found = self.identity, verdict.hypothesis.fit
        if not (is_at_rest(found) or self.is_in_hand):
            verdict = identity.capped(verdict)
        if not is_same(self.fit, found):
            if identity.yields_to(verdict):
                self.restart(verdict, search)
        elif not is_same(self.fit, found, CONVERGED) and verdict.probability >= identity.probability:
            self.restart(verdict, search)  # it was following a wrong tilt
        else:
            identity.confirm(verdict, search.frame)
        self._admit_doubt()

    def fail_to_recognise(self) -> None:
        """A search has weighed this pose and not named it."""
        self.identity.fail_to_recognise()
        self._admit_doubt()

    def _admit_doubt(self) -> None:
        """A doubt counts from this very frame."""
        if self.sighting and self.sighting.probability > self.identity.probability:
            self.sighting = replace(self.sighting, probability=self.identity.probability)

    @property
    def place(self) -> Array:
        """Where it was last seen: in the base, or else in the camera."""
        return self._last_seen[:3, 3]

    @property
    def is_missed(self) -> bool:
        """Whether it was lost lately, and is sought on every frame."""
        return 0 < self.lost_for <= URGENT and not self._has_left

    @property
    def _has_left(self) -> bool:
        """Whether it was lost as it went out of the image."""
        return self.fit.contours.cut_off > LEAVING

    @property
    def is_in_hand(self) -> bool:
        """Whether it moves as a held part does."""
        return self._in_hand_for > 0

    def is_shown_by(self, window: Frame) -> bool:
        """Whether a frame, which may be a window of the one that it was fitted to, shows as much of it."""
        if window.image.shape[:2] == self.fit.sight.pixels.shape[:2]:
            return True
        outline = outline_of(self.fit, window)
        return bool((outline >= 0).all() and (outline < window.image.shape[1::-1]).all())

    def distance_to(self, fit: Fit, frame: Frame) -> float:
        """Metres from where it was last expected to a fit."""
        return float(np.linalg.norm((_still_from_camera(frame) @ fit.camera_from_part - self._motion.pose)[:3, 3]))

    def may_be(self, fit: Fit, frame: Frame) -> bool:
        """Whether this lost part may be the one found. What leaves a belt's one end does not come in at the other."""
        gap = (_still_from_camera(frame) @ fit.camera_from_part - self._last_seen)[:3, 3]
        return not self._has_left or bool(np.linalg.norm(gap) < RETURN * fit.model.diameter)

    def lose(self) -> None:
        """It is not found in this frame."""
        self.sighting, self.lost_for = None, self.lost_for + 1
        self.identity.lose()

    def abandon(self) -> None:
        """Only a search may find it again."""
        self.lost_for = max(self.lost_for, COASTING + 1)

    def follow(self, search: Search, elapsed: float, period: float) -> None:
        """Fit and judge the part, `elapsed` frames of `period` seconds after the last."""
        attempt = self.attempt(search, elapsed)
        odds = judge("tracking", TRACK_EVIDENCE).log_odds(attempt[0].contours, attempt[2]) if attempt else -math.inf
        if attempt and odds > 0 and not self._is_refuted(attempt[0], search):
            self.take(attempt[0], attempt[1], search.frame, chance(odds), period)
        else:
            self.lose()

    def _is_refuted(self, fit: Fit, search: Search) -> bool:
        """A few edges are enough to hold a part, but not to take one up again, nor when half have gone at once."""
        in_question = self.lost_for or fit.contours.found < COLLAPSE * self.fit.contours.found
        return bool(in_question) and search.hypothesis(fit).odds < REFUTED

    def attempt(self, search: Search, elapsed: float) -> tuple[Fit, Prior, Continuity] | None:
        """EM from the last pose, carried forward by the arm's motion and by the part's."""
        frame, motion = search.frame, self._motion
        if self.lost_for > COASTING or self._posed != (frame.base_from_camera is not None):
            return None
        motion.advance(elapsed)
        pose, covariance = motion.pose, motion.covariance
        if frame.base_from_camera:
            camera_from_base, error = inverted(frame.base_from_camera.matrix), self._arm_error
            pose = camera_from_base @ pose
            covariance = in_axes(camera_from_base, covariance) + arm_covariance(pose, error.position, error.angle)
        if pose[2, 3] < self.fit.model.diameter / 4:
            return None
        prior = Prior(pose, inverse(covariance))
        fit = self._best_fit(search, prior, covariance)
        continuity = Continuity(
            surprise=_surprise(fit, prior),
            vagueness=min(prior.information[5, 5] ** -0.5, 0.2),
            decline=max(self._usual - fit.contours.found, 0.0),
            pose_std=math.log(
                100 * fit.model.pose_std(pose, inverse(fit.information + PREDICTION * prior.information))
            ),
            separation=fit.appearance.separation[0],
            on_table=fit.support is not None,
        )
        return fit, prior, continuity

    def take(self, fit: Fit, prior: Prior, frame: Frame, probability: float, period: float) -> None:
        """Go on from a fit that is the part with this probability."""
        model, pose, still_from_camera = fit.model, fit.camera_from_part, _still_from_camera(frame)
        self._motion.update(
            still_from_camera @ pose, in_axes(still_from_camera, inverse(_information(fit) + prior.information))
        )
        if model.mesh is not None:
            learn_appearance(
                fit.appearance, model.colour_components, model.centre, fit.lines, pose, fit.sight, LEARNING_RATE
            )
        # Errors persist from frame to frame, so the past counts for little in what is reported.
        found, probability = estimate(fit, frame, 0.1 * prior.information), probability * self.identity.probability
        velocity = self._motion.velocity / period if period > 0 else None
        sighting = sighting_of(fit, found, frame, probability, self._rotation, self.number, velocity)
        if alternatives := self.identity.alternatives_at(sighting.camera_from_part):
            sighting = replace(sighting, alternatives=alternatives)
        self.sighting = sighting if probability > HELD else None
        self._last_seen, self._in_hand_for = self._motion.pose, max(self._in_hand_for - 1, 0)
        if self.identity.checks_left:  # a fit to a piece of the part swings by itself
            self._last_turned = self._last_seen
        elif np.linalg.norm(step_between(self._last_turned, self._last_seen)[3:]) > TURNED:
            self._last_turned, self._in_hand_for = self._last_seen, HANDLED
        self.fit, self.lost_for, self._age = fit, 0, self._age + 1
        self._rotation = sighting.camera_from_part.rotation
        self._arm_error = (
            fit.support.doubted if found.contradicts_table and fit.support else frame.arm_error or model.arm_error
        )
        self.identity.count_frame(fits_poorly=fit.contours.found < FAIR * self._usual)
        change = fit.contours.found - self._usual
        # Even a young track is slow to expect less, or it would resign itself to a wrong tilt.
        young = 1 / (1 + self._age)
        self._usual += change * (max(RECOVERY, young) if change > 0 else max(RESIGNATION, young**2))

    def _best_fit(self, search: Search, prior: Prior, covariance: Array) -> Fit:
        """From the prediction if that fits as well as usual; else the best of several starts around it."""
        model, sight, pose, last = self.fit.model, search.sight, prior.pose, self.fit.camera_from_part
        support = search.support(model, self.fit.support.plane if self.fit.support else None)
        variances, zoom, appearance = covariance.diagonal().tolist(), sight.focal / pose[2, 3], self.fit.appearance
        reach, turn = 3 * zoom * math.sqrt(max(variances[:2])), math.sqrt(sum(variances[3:]) / 3)
        speed = zoom * math.hypot(pose[0, 3] - last[0, 3], pose[1, 3] - last[1, 3])
        blur = min(1 + BLUR * max(speed - STEADY, 0), COARSEST)
        lines = round((LINES_ON_TABLE if support else LINES) * (1 if model.mesh is None else OUTLINE_LINES))

        def fitted(start: Array, reach: float, sigma: float, belief: Prior) -> Fit:
            if reach > 3 * sigma:
                plan = Polishing(lines, sigma, blur, 0.0)
                start = slide(model.contours, start, sight, appearance, min(reach, WIDEST), plan)
            return fit_pose(model, sight, start, belief, support, lines, sigma, blur, appearance)

        sigma = min(max(0.5 * zoom * model.diameter * turn, 1.4 * blur), 4.0)
        best = first = fitted(pose, reach, sigma, Prior(pose, PREDICTION * prior.information))
        gain = GAIN_IF_CONTENT if first.contours.found > CONTENT * self._usual else GAIN
        angle = max(0.12, 1.2 * turn)
        turns, swings = self._other_starts(first, angle)
        starts = [(stepped(first.camera_from_part, swing), 0.0) for swing in swings]
        starts += [(stepped(pose, np.append(np.zeros(3), turn_away)), reach + 20) for turn_away in turns]
        for start, off_by in starts:
            other = fitted(start, off_by, 2.5, weakly_near(model, pose, 0.15))
            # The best of several poor fits is only the luckiest, and a jump to it would throw the filter.
            needed = max(first.contours.found + gain + GAIN_IF_SURPRISING * _surprise(other, prior), FAIR * self._usual)
            if other.contours.found > max(best.contours.found, needed):
                best = other
            if best is not first and best.contours.found > CONTENT * self._usual:
                break
        return best

    def _other_starts(self, fit: Fit, angle: float) -> tuple[list[Array], list[Array]]:
        """What is worth trying after this fit: turns away from the prediction, and steps away from the fit."""
        # An occluder lowers the share for many frames, and other starts would not help with that.
        found, expected = fit.contours.found, self._usual
        if self._age % RETRY:
            expected = min(expected, self.fit.contours.found)
        if fit.support:
            up = fit.camera_from_part[:3, :3] @ fit.support.plane[:3]
            return [] if found > CONTENT_ON_TABLE * expected else [0 * up, angle * up, -angle * up], []
        # A wrong tilt keeps most edges, and the filter would follow it ever further. So even a small drop is suspect.
        # And what is usual may be a wrong tilt itself, so they are tried now and then unless nearly all is found.
        if found > CONTENT * expected and (self._age % RETRY or found > UNQUESTIONED):
            return [], []
        swings = [sense * angle * swing for swing in _loosest_swings(fit) for sense in (1, -1)]
        tilts = [sense * angle * axis for axis in _STILL[:2, :3] for sense in (1, -1)]
        if found > TILTED * expected:
            return tilts, swings
        turns = [np.zeros(3), *tilts, angle * _STILL[2, :3], -angle * _STILL[2, :3], *(2 * tilt for tilt in tilts)]
        return turns, [*swings, *(2 * swing for swing in swings)]


def _loosest_swings(fit: Fit) -> list[Array]:
    """The steps of one radian that its edges resist least. A half-hidden part swings about the end that shows."""
    scale = np.repeat([fit.model.diameter / 3, 1.0], 3)
    loosest = np.linalg.eigh(_information(fit) * scale[:, None] * scale).eigenvectors.T[:2]
    return [step * scale / turn for step in loosest if (turn := np.linalg.norm(step[3:])) > MOSTLY_TURN]


def _information(fit: Fit) -> Array:
    """A round part's spin never shows. It is taken as measured, or the filter's doubt of it would grow without end."""
    if fit.model.symmetry.axis is None:
        return fit.information
    spin = np.append(np.zeros(3), fit.camera_from_part[:3, :3] @ fit.model.symmetry.axis) / STILL_SPIN
    return fit.information + spin[:, None] * spin


def _surprise(fit: Fit, prior: Prior) -> float:
    step = step_between(prior.pose, fit.camera_from_part)
    distance = float(step @ prior.information @ step)
    return distance / (distance + SURPRISING)


def _still_from_camera(frame: Frame) -> Array:
    return frame.base_from_camera.matrix if frame.base_from_camera else _STILL
