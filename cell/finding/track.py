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
from cell.finding.recognition import LEAST_PROBABILITY, Verdict, chance, is_same
from cell.finding.refine import slide
from cell.finding.search import Search
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import inverted, step_between, stepped

PROBES = 110
COASTING = 4  # frames for which a lost part is still sought where it was heading
URGENT = 30  # frames for which it is sought everywhere, on every frame
WIDEST = 45.0  # pixels from the prediction
BLUR = 0.03  # widths of a sharp edge that motion is taken to add, for each pixel a frame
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
        self.lost_for = self._doubted_for = 0
        self._usual_quality, self._rotation = fit.quality, self._recognised.camera_from_part.rotation
        self._posed, self._arm_error = frame.base_from_camera is not None, frame.arm_error or fit.model.arm_error
        still_from_camera = _still_from_camera(frame)
        turn = turning(still_from_camera)
        covariance = inverse(fit.information + near(fit.model, fit.camera_from_part, 0.1).information)
        self._motion = Motion(still_from_camera @ fit.camera_from_part, turn @ covariance @ turn.T, fit.model.diameter)

    def reconsider(self, verdict: Verdict, search: Search) -> None:
        """A search has looked at this part afresh. It may have settled a doubt, or know better."""
        if not is_same(self.fit, verdict.reading.fit):
            if verdict.probability > 0.7 and verdict.reading.fit.quality > self.fit.quality - 0.05:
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
        self.fit, self.lost_for, self._rotation, self._arm_error = (
            fit,
            0,
            sighting.camera_from_part.rotation,
            found.arm_error,
        )
        in_doubt = fit.quality < 0.7 * self._usual_quality or self._recognised.probability < 0.9
        self._doubted_for = self._doubted_for + 1 if in_doubt else 0
        self._usual_quality += (0.2 if fit.quality > self._usual_quality else 0.04) * (
            fit.quality - self._usual_quality
        )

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
            return fit_pose(model, sight, start, belief, support, PROBES, sigma, blur)

        sigma = min(max(0.5 * zoom * model.diameter * turn, 1.4 * blur), 4.0)
        best = fitted(pose, reach, sigma, Prior(pose, 0.25 * prior.information))
        axes = [pose[:3, :3] @ support.plane[:3]] if support else _STILL[:3, :3]
        for sense, axis in ((0, axes[0]), *((sense, axis) for axis in axes for sense in (1, -1))):
            if best.quality > 0.83 * self._usual_quality:
                break
            start = stepped(pose, np.append(np.zeros(3), sense * max(0.12, 1.2 * turn) * axis))
            best = max(best, fitted(start, reach + 20, 2.5, near(model, pose, 0.15)), key=lambda fit: _odds(fit, prior))
        return best


def _odds(fit: Fit, prior: Prior) -> float:
    """Log odds that a fit is the part. Less of it need show if it is where it was expected."""
    step = step_between(prior.pose, fit.camera_from_part)
    surprise = float(step @ prior.information @ step)
    return 30 * (fit.quality - 0.27 - 0.15 * surprise / (surprise + 60))


def _still_from_camera(frame: Frame) -> Array:
    return frame.base_from_camera.matrix if frame.base_from_camera else _STILL
