"""One part being followed: predict, look, fit, and judge whether it is still there."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.core.linear import inverse
from cell.finding.fit import Fit, estimate, fit_pose, near, sighting_of, turning
from cell.finding.locator import report
from cell.finding.motion import Motion
from cell.finding.pose_em import Prior, arm_covariance
from cell.finding.recognition import LEAST_PROBABILITY, Verdict, is_same
from cell.finding.refine import slide
from cell.finding.search import Search
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import inverted, step_between, stepped
from cell.mixture.likelihood import chance

PROBES, PROBES_ON_TABLE = 160, 100
CONTENT, FAIR = 0.92, 0.7  # shares of the usual quality: no other start is tried above one, or taken below the other
GOOD = 0.6  # the quality that is hoped for at first
COASTING = 4  # frames for which a lost part is still sought where it was heading
URGENT = 30  # frames for which it is sought everywhere, on every frame
WIDEST = 45.0  # pixels from the prediction
BLUR = 0.016  # widths of a sharp edge that motion is taken to add, for each pixel a frame
_STILL = np.eye(4)


class Track:
    def __init__(self, number: int, verdict: Verdict, search: Search) -> None:
        self.number = number
        self.restart(verdict, search)

    def restart(self, verdict: Verdict, search: Search) -> None:
        """Take up what a search has found."""
        fit, frame = verdict.reading.fit, search.frame
        self.fit, self._recognised = fit, report(verdict, frame)
        self.sighting: Sighting | None = replace(self._recognised, id=self.number)
        self.lost_for = self._doubted_for = self._age = 0
        self._usual_quality, self._rotation = max(fit.quality, GOOD), self._recognised.camera_from_part.rotation
        self._posed, self._arm_error = frame.base_from_camera is not None, frame.arm_error or fit.model.arm_error
        still_from_camera = _still_from_camera(frame)
        turn = turning(still_from_camera)
        covariance = inverse(fit.information + near(fit.model, fit.camera_from_part, 0.1).information)
        self._motion = Motion(still_from_camera @ fit.camera_from_part, turn @ covariance @ turn.T, fit.model.diameter)

    def reconsider(self, verdict: Verdict, search: Search) -> None:
        """A search has weighed this pose against its own. It may have settled a doubt, or know better."""
        if not is_same(self.fit, verdict.reading.fit):
            if verdict.probability > 0.6:
                self.restart(verdict, search)
        elif verdict.probability > self._recognised.probability:
            self._recognised = report(verdict, search.frame)

    @property
    def is_missed(self) -> bool:
        return 0 < self.lost_for <= URGENT

    @property
    def wants_second_opinion(self) -> bool:
        """After 2, 4, 8 and so on frames of doubt."""
        return self._doubted_for > 1 and self._doubted_for.bit_count() == 1

    def distance_to(self, fit: Fit, frame: Frame) -> float:
        return float(np.linalg.norm((_still_from_camera(frame) @ fit.camera_from_part - self._motion.pose)[:3, 3]))

    def lose(self) -> None:
        self.sighting, self.lost_for, self._doubted_for = None, self.lost_for + 1, 0

    def abandon(self) -> None:
        """Only a search may find it again."""
        self.lost_for = max(self.lost_for, COASTING + 1)

    def follow(self, search: Search, elapsed: float) -> None:
        """EM from the last pose, carried forward by the arm's motion and by `elapsed` frames of the part's."""
        frame, motion = search.frame, self._motion
        if self.lost_for > COASTING or self._posed != (frame.base_from_camera is not None):
            self.lose()
            return
        motion.advance(elapsed)
        still_from_camera = _still_from_camera(frame)
        pose, turn = inverted(still_from_camera) @ motion.pose, turning(still_from_camera)
        covariance = turn.T @ motion.covariance @ turn
        if self._posed:
            covariance += arm_covariance(pose, self._arm_error)
        prior = Prior(pose, inverse(covariance))
        fit = self._best_fit(search, prior, covariance) if pose[2, 3] > self.fit.model.diameter / 4 else None
        if fit is None or (odds := _odds(fit, prior)) < 0:
            self.lose()
            return
        motion.update(
            still_from_camera @ fit.camera_from_part, turn @ inverse(fit.information + prior.information) @ turn.T
        )
        self._take(fit, frame, prior, self._recognised.probability * chance(odds))

    def _take(self, fit: Fit, frame: Frame, prior: Prior, probability: float) -> None:
        # Errors persist from frame to frame, so the past counts for little in what is reported.
        found = estimate(fit, frame, 0.1 * prior.information)
        sighting = sighting_of(fit, found, frame, probability, self._rotation, self.number)
        if self._recognised.alternatives:
            now_from_then = sighting.camera_from_part @ self._recognised.camera_from_part.inverse()
            others = (
                replace(a, camera_from_part=now_from_then @ a.camera_from_part) for a in self._recognised.alternatives
            )
            sighting = replace(sighting, alternatives=tuple(others))
        self.sighting = sighting if probability > LEAST_PROBABILITY else None
        self.fit, self.lost_for, self._age = fit, 0, self._age + 1
        self._rotation, self._arm_error = sighting.camera_from_part.rotation, found.arm_error
        in_doubt = fit.quality < FAIR * self._usual_quality or self._recognised.probability < 0.9
        self._doubted_for = self._doubted_for + 1 if in_doubt else 0
        change = fit.quality - self._usual_quality
        self._usual_quality += change * (0.2 if change > 0 else 0.04)

    def _best_fit(self, search: Search, prior: Prior, covariance: Array) -> Fit:
        """From the prediction if that fits as well as usual; else the best of several starts around it."""
        model, sight, pose, last = self.fit.model, search.sight, prior.pose, self.fit.camera_from_part
        support = search.support(model, self.fit.support.plane if self.fit.support else None)
        variances, zoom = covariance.diagonal().tolist(), sight.focal / pose[2, 3]
        reach, turn = 3 * zoom * math.sqrt(max(variances[:2])), math.sqrt(sum(variances[3:]) / 3)
        blur = min(1 + BLUR * zoom * math.hypot(pose[0, 3] - last[0, 3], pose[1, 3] - last[1, 3]), 3.0)

        def fitted(start: Array, reach: float, sigma: float, belief: Prior) -> Fit:
            if reach > 3 * sigma:
                start = slide(model.edge_components, start, sight, min(reach, WIDEST), sigma, blur)
            return fit_pose(model, sight, start, belief, support, PROBES_ON_TABLE if support else PROBES, sigma, blur)

        sigma = min(max(0.5 * zoom * model.diameter * turn, 1.4 * blur), 4.0)
        best = first = fitted(pose, reach, sigma, Prior(pose, 0.25 * prior.information))
        for turn_away in self._other_starts(first, max(0.12, 1.2 * turn)):
            start = stepped(pose, np.append(np.zeros(3), turn_away))
            other = fitted(start, reach + 20, 2.5, near(model, pose, 0.15))
            # The best of several poor fits is only the luckiest, and a jump to it would throw the filter.
            needed = max(first.quality + 0.04 + 0.08 * _surprise(other, prior), FAIR * self._usual_quality)
            if other.quality > max(best.quality, needed) and other.found > first.found:
                best = other
            if best.quality > CONTENT * self._usual_quality:
                break
        return best

    def _other_starts(self, fit: Fit, angle: float) -> list[Array]:
        """Turns away from the prediction that are worth trying after this fit."""
        if fit.support:
            # An occluder lowers the quality for many frames, and other starts would not help with that.
            expected = self._usual_quality if self._age % 4 == 0 else min(self._usual_quality, self.fit.quality)
            up = fit.camera_from_part[:3, :3] @ fit.support.plane[:3]
            return [] if fit.quality > 0.83 * expected else [0 * up, angle * up, -angle * up]
        # A wrong tilt keeps most edges, and the filter would follow it ever further. So even a small drop is suspect.
        if fit.quality > CONTENT * self._usual_quality:
            return []
        tilts = [sense * angle * axis for axis in _STILL[:2, :3] for sense in (1, -1)]
        if fit.quality > 0.8 * self._usual_quality:
            return tilts
        return [np.zeros(3), *tilts, angle * _STILL[2, :3], -angle * _STILL[2, :3], *(2 * tilt for tilt in tilts)]


def _surprise(fit: Fit, prior: Prior) -> float:
    """From 0 for a fit that is where it was expected, towards 1."""
    step = step_between(prior.pose, fit.camera_from_part)
    distance = float(step @ prior.information @ step)
    return distance / (distance + 60)


def _odds(fit: Fit, prior: Prior) -> float:
    """Log odds that a fit is the part. Less of it need show if it is where it was expected."""
    vagueness = min(prior.information[5, 5] ** -0.5, 0.2)  # radians
    enough = fit.found - (2.5 if fit.support else 4.5)  # a few lines fit anywhere
    return min(30 * (fit.quality - 0.24 - 0.15 * _surprise(fit, prior) - 0.8 * vagueness), 3 * enough)


def _still_from_camera(frame: Frame) -> Array:
    return frame.base_from_camera.matrix if frame.base_from_camera else _STILL
