"""EM on a pose, given the probes' candidates: equations 20 and 21, with a Gauss-Newton M-step."""

import math
from typing import Any, NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.core.linear import solve
from cell.geometry.frame import ArmError
from cell.geometry.pose import step_between, stepped
from cell.geometry.vectors import Vector, cross, minus, origin, transform, vector
from cell.mixture.likelihood import evidence, gaussian, responsibility

STRAIGHT = 0.02  # radians, for each pixel of scatter, by which a pose is expected to turn before it looks again


class Prior(NamedTuple):
    """A Gaussian belief about camera_from_part, over steps away from `pose`."""

    pose: Array
    information: Array


def arm_covariance(camera_from_part: Array, error: ArmError) -> Array:
    """What an error in the camera's own pose does to camera_from_part: 6×6, over steps."""
    return _arm_covariance(camera_from_part, error.position, error.angle)


@kernel
def _arm_covariance(camera_from_part: Array, position: float, angle: float) -> Array:
    covariance = np.zeros((6, 6))
    for k in range(3):
        axis = 1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)
        swing = cross(axis, origin(camera_from_part)) + axis
        covariance[k, k] += position * position
        for i in range(6):
            for j in range(6):
                covariance[i, j] += angle * angle * swing[i] * swing[j]
    return covariance


@kernel
def expect(probes: Array, camera_from_part: Array, focal: float, sigma: float) -> Array:
    """The E-step at a scatter of `sigma` pixels; it leaves its results in the probes.

    Returns the normal equations [Σ r JᵀJ | Σ r Jᵀ miss] / σ² of the M-step.
    """
    equations, variance = np.zeros((6, 7)), sigma * sigma
    for probe in probes:
        probe.ratio = probe.miss = probe.sharpness = 0.0
        if probe.count <= 0:
            continue
        point = transform(camera_from_part, vector(probe.mean))
        x, y = point[0] / point[2], point[1] / point[2]
        moved = ((x - probe.x) * probe.nx + (y - probe.y) * probe.ny) * focal
        for k in range(probe.count):
            miss, spread = probe.offsets[k] - moved, variance + probe.blurs[k]
            if miss * miss < 12 * spread:
                ratio = probe.ratios[k] * gaussian(miss, spread)
                probe.ratio += ratio
                probe.miss += ratio * miss
                probe.sharpness += ratio * variance / spread
        if probe.ratio > 0:
            probe.miss, probe.sharpness = probe.miss / probe.ratio, probe.sharpness / probe.ratio
            weight = probe.weight * responsibility(probe.detection, probe.ratio) / variance
            _add_line(equations, probe, point, origin(camera_from_part), focal, weight)
    return equations


@kernel
def log_ratio(probes: Array) -> float:
    """After an E-step: the log likelihood of the pose, against background alone."""
    total = 0.0
    for probe in probes:
        total += probe.weight * evidence(probe.detection, probe.ratio) if probe.count >= 0 else 0.0
    return total


@inner
def _add_line(equations: Array, probe: Any, point: Vector, pivot: Vector, focal: float, weight: float) -> None:
    zoom = focal / point[2]
    slide = zoom * probe.nx, zoom * probe.ny, -zoom * (probe.nx * point[0] + probe.ny * point[1]) / point[2]
    line = slide + cross(minus(point, pivot), slide) + (1.0 * probe.miss,)
    for i in range(6):
        scaled = weight * probe.sharpness * line[i]
        for j in range(7):
            equations[i, j] += scaled * line[j]


@kernel
def observed_information(probes: Array, camera_from_part: Array, focal: float, sigma: float) -> Array:
    """After an E-step: the complete information about the pose, less that lost with the matches (Louis)."""
    equations = np.zeros((6, 7))
    for probe in probes:
        if probe.ratio > 0:
            share, point = responsibility(probe.detection, probe.ratio), transform(camera_from_part, vector(probe.mean))
            kept = max(1 - (1 - share) * probe.sharpness * (probe.miss / sigma) ** 2, 0.0)
            _add_line(equations, probe, point, origin(camera_from_part), focal, probe.weight * share * kept / sigma**2)
    return equations[:, :6]


@kernel
def climb(probes: Array, start: Array, prior: Prior, focal: float, first: float, last: float, rounds: int) -> Array:
    """Rounds of EM while the scatter shrinks from `first` to `last` pixels."""
    pose = start
    for done in range(rounds):
        sigma = first * (last / first) ** (done / max(rounds - 1, 1))
        equations = expect(probes, pose, focal, sigma)
        back = step_between(pose, prior.pose)
        for i in range(6):
            for j in range(6):
                equations[i, j] += prior.information[i, j]
                equations[i, 6] += prior.information[i, j] * back[j]
        # Probes take edges for straight lines. Were a ring let spin, its points would fly off along them.
        turned = step_between(pose, start)
        for i in range(3, 6):
            equations[i, i] += 1 / (STRAIGHT * first) ** 2
            equations[i, 6] += turned[i] / (STRAIGHT * first) ** 2
        pose = stepped(pose, solve(equations))
    return pose


@kernel
def best_shift(probes: Array, camera_from_part: Array, focal: float, reach: float, sigma: float) -> Array:
    """The pose slid across the picture, by up to `reach` pixels, to where the candidates agree best within `sigma`."""
    half = int(reach / sigma)
    profile, votes = np.empty(3 * half + 3), np.zeros((2 * half + 1, 2 * half + 1))
    middle = len(profile) // 2
    for probe in probes:
        if probe.count <= 0:
            continue
        for j in range(len(profile)):
            profile[j] = _gain(probe, (j - middle) * sigma, sigma)
        for down in range(2 * half + 1):
            start = middle + 0.5 + (down - half) * probe.ny - half * probe.nx
            for across in range(2 * half + 1):
                votes[down, across] += profile[np.uintp(start + across * probe.nx)]
    best, step = -math.inf, np.zeros(6)
    for down in range(-half, half + 1):
        for across in range(-half, half + 1):
            vote = votes[down + half, across + half] - 4 * (down * down + across * across) / (half * half + 1)
            if vote > best:
                zoom = sigma * camera_from_part[2, 3] / focal
                best, step[0], step[1] = vote, across * zoom, down * zoom
    return stepped(camera_from_part, step)


@inner
def _gain(probe: Any, offset: float, sigma: float) -> float:
    ratio = 0.0
    for k in range(probe.count):
        if abs(probe.offsets[k] - offset) < 2.5 * sigma:
            ratio += probe.ratios[k] * gaussian(probe.offsets[k] - offset, sigma * sigma)
    return math.log(1 + ratio * probe.detection / (1 - probe.detection)) if ratio else 0.0
