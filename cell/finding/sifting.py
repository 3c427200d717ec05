"""From many proposals to a few starts, by EM on ever more probes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.features.edge_map import EdgeMap
from cell.finding.refine import screen
from cell.finding.table import Rest, TableMaps
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ON_TABLE = 30  # proposals for each way to rest
SCREENED, IN_ONE_PLACE = 160, 30  # of all models' proposals together
SHORTLIST = 60
FINALISTS = 12
GENERATIONS, PARENTS, CHILDREN = 3, 3, 12  # of the random search


@dataclass(frozen=True, eq=False)
class Start:
    model: Model
    camera_from_part: Array
    plane: Array | None
    """On which it rests."""
    score: float


def sift_on_table(rests: Sequence[Rest], maps: TableMaps, edge_map: EdgeMap, up: Array) -> list[Start]:
    """`up` is the table's normal in the camera. All the rests share one budget of proposals to screen."""
    proposals = [maps.propose(rest, ON_TABLE) for rest in rests]
    poses, shares = (np.concatenate(column) for column in zip(*proposals, strict=True))
    owners = np.repeat(np.arange(len(rests)), [len(some) for some, _ in proposals])
    order = np.argsort(-shares, kind="stable")
    places = np.concatenate([rest.model.centre_at(some) for rest, (some, _) in zip(rests, proposals, strict=True)])
    sizes = [rest.model.diameter for rest in rests]
    ranks = _ranks(places[order], np.take(sizes, owners[order]), shares[order], 0.6, IN_ONE_PLACE)
    order, ranks = order[ranks < IN_ONE_PLACE], ranks[ranks < IN_ONE_PLACE]
    chosen = order[np.argsort(-shares[order] * 0.98**ranks, kind="stable")[:SCREENED]]  # fair to faint parts

    upright, information, starts = np.outer(up, up), np.zeros((6, 6)), []
    information[:3, :3] = upright / (0.4 * maps.cell) ** 2 + (np.eye(3) - upright) / maps.cell**2
    information[3:, 3:] = upright / 0.12**2 + (np.eye(3) - upright) / 0.01**2
    for owner in np.unique(owners[chosen]):
        rest, own = rests[owner], poses[chosen[owners[chosen] == owner]]
        scores = screen(rest.model.bold_components, own, information, edge_map, 48, 0.5 * maps.cell, 1.0)
        plane = rest.table_from_part.matrix[2]
        best = _distinct(rest.model, own, scores, plane, FINALISTS)
        if _is_nearly_round(best):  # then small features fix the yaw, and proposals are too coarse for those
            own = best[0].camera_from_part @ rest.spins
            scores = screen(rest.model.bold_components, own, information, edge_map, 150, 0.2 * maps.cell, 0.7)
            best = _distinct(rest.model, own, scores, plane, FINALISTS // 2) + best
        starts += best
    return starts


def _is_nearly_round(starts: list[Start]) -> bool:
    """Whether five poses in one place score alike."""
    if len(starts) < 5 or starts[4].score < 0.8 * starts[0].score:
        return False
    centres = [start.model.centre_at(start.camera_from_part) for start in starts[:5]]
    return bool(np.ptp(centres, axis=0).max() < 0.05 * starts[0].model.diameter)


def sift_anywhere(model: Model, poses: Array, cell: float, edge_map: EdgeMap) -> list[Start]:
    """The poses are good to about one `cell`, in metres."""
    slack = np.array([0.7 * cell] * 2 + [0.07 * model.distance] + [0.1] * 3)
    information = np.diag(slack**-2)
    scores = screen(model.bold_components, poses, information, edge_map, 40, 0.55 * cell, 1.2)
    poses = poses[np.argsort(-scores, kind="stable")[:SHORTLIST]]
    scores = screen(model.bold_components, poses, information, edge_map, 90, 0.35 * cell, 0.7)
    # The first paper's adaptive random search, where it pays: among the near misses that EM cannot leave.
    for generation in range(GENERATIONS):
        parents = [start.camera_from_part for start in _distinct(model, poses, scores, None, PARENTS)]
        tries = nudged(np.reshape(parents, (-1, 4, 4)), model.centre, generation)
        more = screen(model.bold_components, tries, information, edge_map, 90, 0.2 * cell, 0.7)
        poses, scores = np.concatenate([poses, tries]), np.concatenate([scores, more])
    return _distinct(model, poses, scores, None, FINALISTS)


def nudged(poses: Array, centre: Array, generation: int, size: float = 1.0) -> Array:
    """CHILDREN copies of each pose, changed in what a picture fixes least: tilt about `centre`, and distance."""
    turns, factors = _nudges(generation, size)
    children = np.repeat(poses[:, None], CHILDREN, axis=1)
    centres = children[..., :3, :] @ (*centre, 1)
    children[..., :3, :3] = turns @ children[..., :3, :3]
    children[..., :3, 3] = centres * factors - children[..., :3, :3] @ centre
    return children.reshape(-1, 4, 4)


@cache
def _nudges(generation: int, size: float) -> tuple[Array, Array]:
    """Turns and factors of distance. They are the same in every run."""
    draws = np.random.default_rng(generation).normal(0, size, (CHILDREN, 4)) * (0.09, 0.09, 0.02, 0.04)
    return np.array([Pose.from_rotvec(draw[:3]).rotation for draw in draws]), 1 + draws[:, 3:]


def promising(starts: list[Start]) -> list[Start]:
    """Those that score nearly as well as the best in their part of the picture, and its nearest rival."""
    starts = sorted(starts, key=lambda start: -start.score)
    places = np.reshape([start.model.centre_at(start.camera_from_part) for start in starts], (-1, 3))
    sizes, scores = np.array([start.model.diameter for start in starts]), np.array([start.score for start in starts])
    close, next_best = _ranks(places, sizes, scores, 0.55, FINALISTS), _ranks(places, sizes, scores, 0.25, 2)
    return [starts[i] for i in np.flatnonzero((close < FINALISTS) | (next_best < 2))]


@kernel
def _ranks(places: Array, sizes: Array, scores: Array, share: float, most: int) -> Array:
    """For things in order of falling score, how many come before each along its line of sight.

    That is `most` or more if it scores less than a `share` of the best of them.
    """
    ranks, leaders, count = np.zeros(len(scores), np.int64), np.empty(len(scores), np.int64), 0
    for i in range(len(scores)):
        for j in leaders[:count]:
            dx = places[i, 0] / places[i, 2] - places[j, 0] / places[j, 2]
            dy = places[i, 1] / places[i, 2] - places[j, 1] / places[j, 2]
            if dx * dx + dy * dy < (0.3 * min(sizes[i] / places[i, 2], sizes[j] / places[j, 2])) ** 2:
                ranks[i] += most if scores[i] < share * scores[j] else 1
        if ranks[i] < most:
            leaders[count], count = i, count + 1
    return ranks


def _distinct(model: Model, poses: Array, scores: Array, plane: Array | None, most: int) -> list[Start]:
    starts: list[Start] = []
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] > 0]
    while len(order) and len(starts) < most:
        starts.append(Start(model, poses[order[0]], plane, float(scores[order[0]])))
        order = order[model.apart(poses[order], poses[order[0]]) > 0.06]
    return starts
