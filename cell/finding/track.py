"""One part being followed: predict, look, fit, and judge whether it is still there."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.finding.fit import Fit, estimate, fit_pose, near, sighting_of, turning
from cell.finding.locator import report
from cell.finding.motion import Motion
from cell.finding.pose_em import Prior, arm_covariance, best_shift
from cell.finding.probes import choose, look_in_picture
from cell.finding.recognition import Verdict, is_same
from cell.finding.search import Search
from cell.finding.sighting import Sighting
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose, step_between, stepped

PROBES = 100
COASTING = 4  # frames for which a lost part is still sought where it was heading
URGENT = 30  # frames for which it is sought everywhere, on every frame
WIDEST = 45.0  # pixels
LOG = []


class Track:
    def __init__(self, number: int, verdict: Verdict, search: Search) -> None:
        self.number = number
        self.restart(verdict, search)

    def restart(self, verdict: Verdict, search: Search) -> None:
        """Take up what a search has found."""
        self.fit, found = verdict.reading.fit, report(verdict, search.frame)
        self.sighting: Sighting | None = replace(found, id=self.number)
        self._recognised, self.lost_for, self._usual = found, 0, self.fit.share
        self._rotation, self._arm_error = found.camera_from_part.rotation, search.frame.arm_error or self.fit.model.arm_error
        self._posed, still_from_camera = search.frame.base_from_camera is not None, _still_from_camera(search.frame)
        turn = turning(still_from_camera.rotation)
        covariance = np.linalg.inv(self.fit.information + near(self.fit.model, self.fit.camera_from_part, 0.1).information)
        self._motion = Motion(still_from_camera.matrix @ self.fit.camera_from_part, turn @ covariance @ turn.T, self.fit.model.diameter)
        self._doubted = 0

    def reconsider(self, verdict: Verdict, search: Search) -> None:
        """A search has looked at this part afresh. It may have settled a doubt, or know better."""
        if self.agrees(verdict.reading.fit):
            if verdict.probability > self._recognised.probability:
                self._recognised = report(verdict, search.frame)
        elif verdict.probability > 0.9 and verdict.reading.fit.share > self.fit.share - 0.05:
            self.restart(verdict, search)

    def agrees(self, fit: Fit) -> bool:
        return is_same(self.fit, fit)

    @property
    def needs_search(self) -> bool:
        return 0 < self.lost_for <= URGENT or self._doubted % 5 == 2

    def distance_to(self, fit: Fit, search: Search) -> float:
        return float(np.linalg.norm((_still_from_camera(search.frame).matrix @ fit.camera_from_part - self._motion.pose)[:3, 3]))

    def lose(self) -> None:
        self.sighting, self.lost_for, self._doubted = None, self.lost_for + 1, 0

    def follow(self, search: Search, elapsed: float) -> None:
        frame, motion, model = search.frame, self._motion, self.fit.model
        if self.lost_for > COASTING or self._posed != (frame.base_from_camera is not None):
            return self.lose()
        motion.advance(elapsed)
        still_from_camera = _still_from_camera(frame)
        pose, turn = still_from_camera.inverse().matrix @ motion.pose, turning(still_from_camera.rotation)
        if pose[2, 3] < model.diameter / 4:
            return self.lose()
        covariance = turn.T @ motion.covariance @ turn
        if self._posed:
            covariance += arm_covariance(pose, self._arm_error)
        prior = Prior(pose, np.linalg.inv(covariance))
        fit = self._best_fit(search, prior, covariance)
        odds = self._odds(fit, prior)
        LOG.append((fit, odds))
        if odds < 0:
            return self.lose()
        found = estimate(fit, frame, 0.25 * prior.information)
        motion.update(still_from_camera.matrix @ fit.camera_from_part, turn @ np.linalg.inv(fit.information + prior.information) @ turn.T)
        probability = self._recognised.probability / (1 + math.exp(-odds))
        sighting = sighting_of(fit, found, frame, probability, self._rotation)
        carried = sighting.camera_from_part @ model.symmetry.nearest(self._recognised.camera_from_part, self._recognised.camera_from_part.rotation).inverse() if self._recognised.alternatives else None
        alternatives = tuple(replace(other, camera_from_part=carried @ other.camera_from_part) for other in self._recognised.alternatives if carried)
        self.fit, self.lost_for, self._rotation, self._arm_error = fit, 0, sighting.camera_from_part.rotation, found.arm_error
        self.sighting = replace(sighting, id=self.number, alternatives=alternatives) if probability > 0.3 else None
        self._doubted = self._doubted + 1 if fit.share < 0.75 * self._usual or self._recognised.probability < 0.9 else 0
        self._usual += 0.05 * (fit.share - self._usual)
        return None

    def _best_fit(self, search: Search, prior: Prior, covariance: Array) -> Fit:
        """From the prediction if that fits as well as usual; else the best of ever more distant starts."""
        model, sight, pose = self.fit.model, search.sight, prior.pose
        support = search.support(model, self.fit.support.plane if self.fit.support else None)
        zoom = sight.focal / pose[2, 3]
        shift = zoom * math.sqrt(max(covariance[0, 0], covariance[1, 1]))
        swing = zoom * model.diameter / 3 * math.sqrt(covariance[3:, 3:].trace() / 3)
        speed = zoom * float(np.linalg.norm(pose[:2, 3] - self.fit.camera_from_part[:2, 3]))
        blur = min(1 + speed * BL, 3.0)
        loose = Prior(pose, 0.5 * prior.information)

        def fitted(start: Array, reach: float, sigma: float, belief: Prior) -> Fit:
            if reach > 2 * sigma:
                probes = choose(model.edge_components, start, 60)
                look_in_picture(probes, start, sight, int(reach / blur) + 3, blur, 0.08)
                start = best_shift(probes, start, sight.focal, reach, max(sigma, reach / 14))
            return fit_pose(model, sight, start, belief, support, PROBES, sigma, blur)

        best = fitted(pose, min(3 * shift, WIDEST), min(max(1.5 * swing, 1.2 * blur), 4.0), loose)
        if best.share > 0.85 * min(self._usual, self.fit.share):
            return best
        wide = near(model, pose, 0.15)
        for step in (np.zeros(6), *np.eye(6)[3:], *-np.eye(6)[3:]):
            fit = fitted(stepped(pose, max(0.1, 1.2 * math.sqrt(covariance[3, 3])) * step), min(3 * shift + 25, WIDEST), 3.0, wide)
            if fit.share > best.share + 0.12:
                best = fit
            if best.share > 0.9 * self._usual:
                break
        return best

    def _odds(self, fit: Fit, prior: Prior) -> float:
        """Log odds that the fit is the part. Little of it need show if it is where it was expected."""
        step = step_between(prior.pose, fit.camera_from_part)
        surprise = step @ prior.information @ step
        return 30 * (fit.share - 0.25 - 0.3 * surprise / (surprise + 40))


BL = 0.03


def _still_from_camera(frame: Frame) -> Pose:
    return frame.base_from_camera or _IDENTITY


_IDENTITY = Pose.identity()
