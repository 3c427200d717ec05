"""From a rough pose to a fitted one: look, climb, and look again more closely."""

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.features.edge_map import EdgeMap
from cell.finding.pose_em import Prior, best_shift, climb, expect, log_ratio
from cell.finding.probes import Sight, choose, look_in_map, look_in_picture, seen_from, silence_doubles
from cell.mixture.components import Components

FINE = 0.2  # pixels by which a sure component misses a clear edge


@kernel
def screen(
    components: Components,
    poses: Array,
    information: Array,
    edge_map: EdgeMap,
    probe_count: int,
    slack: float,
    last: float,
) -> Array:
    """Improve many poses in place, from a scatter of `slack` metres down to one of `last` pixels, and score them.

    `information` holds each near its start. A score grows with the length of edge that the pose puts in the picture.
    """
    scores, directions = np.empty(len(poses)), np.empty(len(poses), np.int64)
    for i in range(len(poses)):
        directions[i] = seen_from(components, poses[i])
    for first in range(len(poses)):
        direction = directions[first]
        if direction < 0:
            continue
        probes = choose(components, poses[first], probe_count)  # they serve all poses that look from here
        span = 0.0
        for probe in probes:
            probe.detection, span = 0.7 * probe.detection, probe.span  # other light hides some edges
        for i in range(first, len(poses)):
            if directions[i] != direction:
                continue
            pose, directions[i] = poses[i].copy(), -1
            prior, sigma, doubt = Prior(pose, information), max(slack * edge_map.focal / pose[2, 3], 1.1 * last), 0.15
            while sigma > last:
                look_in_map(probes, pose, edge_map, 2.2 * sigma, doubt)
                pose = climb(probes, pose, prior, edge_map.focal, sigma, 0.6 * sigma, 2)
                sigma, doubt = 0.5 * sigma, 0.6 * doubt
            expect(probes, pose, edge_map.focal, last)
            scores[i] = log_ratio(probes) * min(span * edge_map.focal / pose[2, 3], 1200 / probe_count)
            for j in range(12):
                poses[i, j // 4, j % 4] = pose[j // 4, j % 4]
    return scores


@kernel
def slide(components: Components, start: Array, sight: Sight, reach: float, sigma: float, stride: float) -> Array:
    """The pose moved across the picture, by up to `reach` pixels, to where it fits best."""
    probes = choose(components, start, 60)
    look_in_picture(probes, start, sight, int(reach / stride) + 3, stride, 0.08)
    return best_shift(probes, start, sight.focal, reach, max(sigma, reach / 14))


@kernel
def polish(
    components: Components, start: Array, prior: Prior, sight: Sight, probe_count: int, sigma: float, stride: float
) -> tuple[Array, Array]:
    """Fit a pose that is off by about `sigma` pixels to the picture itself. Returns it, and the probes at it."""
    pose, probes = start, choose(components, start, probe_count)
    while sigma > 1.5 * stride:
        look_in_picture(probes, pose, sight, int(2.5 * sigma / stride) + 2, stride, 0.06)
        pose = climb(probes, pose, prior, sight.focal, sigma, 0.55 * sigma, 3)
        sigma *= 0.5
    share_weights(probes)
    look_in_picture(probes, pose, sight, 7, stride, 0.03)
    silence_doubles(probes, pose, sight.focal)
    pose = climb(probes, pose, prior, sight.focal, max(sigma, FINE * stride), FINE * stride, 6)
    expect(probes, pose, sight.focal, FINE * stride)
    return pose, probes


@kernel
def share_weights(probes: Array) -> None:
    """The probes of one strand share an error, from the light and from the model, which does not average out."""
    first = 0
    for end in range(1, len(probes) + 1):
        if end == len(probes) or probes[end].strand != probes[first].strand:
            for probe in probes[first:end]:
                probe.weight = 1 / (1 + 0.15 * min(end - first - 1, 16))
            first = end
