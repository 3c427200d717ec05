"""Noticing a camera that has moved on its mount. No board is needed: any marks on the table will do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from scipy.optimize import least_squares

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.geometry.frame import ArmError, Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose

WORKING_WIDTH = 640
MIN_MATCHES, MOST_MATCHES = 15, 40
MIN_EVIDENCE = 30.0  # χ² of six degrees of freedom, which chance exceeds once in 25,000 times
LEAST_ERROR = ArmError(position=3e-4, angle=1e-3)
_MOUNT_SPREAD = np.repeat([0.01, 0.1], 3)
_PLANE_SPREAD = np.array([0.03, 0.03, 0.03])  # two slopes and the height, as the marks may be on a sheet or a plate


@dataclass(frozen=True)
class Bump:
    """How far the camera seems to have moved on the flange."""

    is_bumped: bool
    position: float
    angle: float
    least_angle: float
    """The turn that these views would have noticed, about any axis."""


def measure_bump(calibration: Calibration, frames: Sequence[Frame]) -> Bump | None:
    """From four or more overlapping views of the table, differently tilted and rolled, with `base_from_flange`.

    Marks on a plane must land where the calibration says when the arm moves. If another mount explains them far better
    than the arm's own error can, the camera was bumped. None means that the pictures cannot tell.
    """
    lens, stated = calibration.lens, calibration.arm_error or LEAST_ERROR
    pairs = list(_matches(frames, lens))
    if len({view for one, other, _, _ in pairs for view in (one, other)}) < 4 or len(pairs) < 3:
        return None
    cameras = [calibration.base_from_camera(frame.base_from_flange) for frame in frames if frame.base_from_flange]
    arm_spread = 1.5 * np.repeat([max(stated.position, LEAST_ERROR.position), max(stated.angle, LEAST_ERROR.angle)], 3)
    table_z, noise = calibration.table_z or 0.0, 0.7 * lens.width / WORKING_WIDTH / lens.focal
    middle = np.mean([camera.translation for camera in cameras], axis=0)

    def residuals(unknowns: Array) -> Array:
        """The unknowns are in standard deviations: the plane, each view's error and, if it is free, the mount."""
        (*slopes, height), errors, mount = _PLANE_SPREAD * unknowns[:3], unknowns[3:][: 6 * len(frames)], np.zeros(6)
        mount[: len(unknowns) - 3 - len(errors)] = unknowns[3 + len(errors) :]
        bump, normal = Pose.identity().stepped(_MOUNT_SPREAD * mount), np.array([*slopes, 1])
        poses = [c.stepped(arm_spread * e) @ bump for c, e in zip(cameras, errors.reshape(-1, 6), strict=True)]
        gaps = [unknowns]
        for one, other, rays, other_rays in pairs:
            eye, sights = poses[one].translation, rays @ poses[one].rotation.T
            depths = ((*middle[:2], table_z + height) - eye) @ normal / (sights @ normal)
            seen = poses[other].inverse().apply(eye + depths[:, None] * sights)
            gaps.append((seen[:, :2] / seen[:, 2:] - other_rays[:, :2]).ravel() / noise)
        return np.concatenate(gaps)

    fixed = least_squares(residuals, np.zeros(3 + 6 * len(frames)), method="lm")
    free = least_squares(residuals, np.zeros(9 + 6 * len(frames)), method="lm")
    if 2 * free.cost > len(free.fun) or np.mean(free.x**2) > 4:  # no mount explains the matches, so they are wrong
        return None
    step = _MOUNT_SPREAD * free.x[-6:]
    doubt = _MOUNT_SPREAD[-1] * np.sqrt(np.linalg.eigvalsh(np.linalg.inv(free.jac.T @ free.jac)[-3:, -3:])[-1])
    position, angle = np.linalg.norm(step.reshape(2, 3), axis=1).tolist()
    return Bump(bool(2 * (fixed.cost - free.cost) > MIN_EVIDENCE), position, angle, float(doubt * MIN_EVIDENCE**0.5))


def _matches(frames: Sequence[Frame], lens: Lens) -> Iterator[tuple[int, int, Array, Array]]:
    """For each two views that share enough marks on one plane: their indices, and the marks' rays in each."""
    small = lens.resized(WORKING_WIDTH, round(WORKING_WIDTH * lens.height / lens.width))
    sift, features = cv2.SIFT.create(1000, contrastThreshold=0.01, enable_precise_upscale=True), {}
    for index, frame in enumerate(frames):
        picture = cv2.resize(frame.image, (small.width, small.height), interpolation=cv2.INTER_AREA)
        points, descriptions = sift.detectAndCompute(picture, None)
        if len(points) >= MIN_MATCHES:
            features[index] = small.rays([point.pt for point in points]), descriptions
    for (one, (rays, marks)), (other, (other_rays, other_marks)) in combinations(features.items(), 2):
        nearest = cv2.BFMatcher().knnMatch(marks, other_marks, k=2)
        sure = {best.trainIdx: best.queryIdx for best, second in nearest if best.distance < 0.75 * second.distance}
        here, there = rays[list(sure.values())], other_rays[list(sure)]
        moving = np.linalg.norm(here - there, axis=1) > 3 / small.focal  # fingers stay put
        if moving.sum() >= MIN_MATCHES:
            here, there = here[moving], there[moving]
            _, agreeing = cv2.findHomography(here[:, :2], there[:, :2], cv2.RANSAC, 1.2 / small.focal)
            if len(kept := np.flatnonzero(agreeing)) >= MIN_MATCHES:
                kept = kept[:: 1 + len(kept) // MOST_MATCHES]
                yield one, other, here[kept], there[kept]
