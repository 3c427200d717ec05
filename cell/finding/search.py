"""The search of one picture: many proposals, sifted by EM on ever more probes, leave a few poses worth fitting."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cell.core.arrays import Array
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.anywhere import DirectionMaps, Templates, propose_anywhere, templates_of
from cell.finding.fit import fit_pose, near
from cell.finding.probes import Sight
from cell.finding.recognition import Reading, weigh
from cell.finding.refine import screen
from cell.finding.support import Support
from cell.finding.table import Rest, edgelets_of, propose_on_table, rests_of
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ON_TABLE, ANYWHERE = 30, 400  # proposals a model
SHORTLIST = 40
FINALISTS = 6
FAINT = 1.0  # grey levels a pixel; fainter edges are left to the fit, which reads the picture itself
GENERATIONS, PARENTS, CHILDREN = 3, 3, 12  # of the random search


@dataclass(frozen=True, eq=False)
class Target:
    """A model, and what is prepared once for finding it."""

    model: Model

    @cached_property
    def rests(self) -> list[Rest]:
        return rests_of(self.model)

    @cached_property
    def templates(self) -> Templates:
        return templates_of(self.model)


@dataclass(frozen=True, eq=False)
class Start:
    model: Model
    camera_from_part: Array
    plane: Array | None
    """On which it rests."""
    score: float


class Search:
    """What all models share in one picture. With a table and a camera pose, parts are sought on that table alone."""

    def __init__(self, frame: Frame, table_z: float | None, distances: tuple[float, float] | None) -> None:
        self.frame, self._picture, self._distances = frame, Picture.of(frame), distances
        self.sight, self._table_from_camera = Sight.of(self._picture), None
        if table_z is not None and frame.base_from_camera is not None:
            self._table_from_camera = Pose(frame.base_from_camera.matrix.copy())
            self._table_from_camera.matrix[2, 3] -= table_z

    @property
    def on_table(self) -> bool:
        return self._table_from_camera is not None

    def support(self, model: Model, plane: Array | None) -> Support | None:
        """The table, for a part that rests on this plane of its own."""
        if self._table_from_camera is None or plane is None:
            return None
        return Support(self._table_from_camera.matrix, plane, self.frame.arm_error or model.arm_error)

    def readings(self, targets: Iterable[Target], share: slice = slice(None)) -> list[Reading]:
        """Poses worth weighing, fitted and weighed. In six axes, `share` picks which of the models' views are tried."""
        starts, readings = [start for target in targets for start in self._starts(target, share)], []
        for start in _promising(starts):
            model, pose, support = start.model, start.camera_from_part, self.support(start.model, start.plane)
            fit = fit_pose(model, self.sight, pose, near(model, pose, 0.1), support, 80, 2.2 if support else 1.4)
            if fit.share > 0.42:
                pose = fit.camera_from_part
                fit = fit_pose(model, self.sight, pose, near(model, pose), support, 240, 1.0)
                nearest, farthest = self._range(model)
                if support or 0.8 * nearest < np.linalg.norm(fit.camera_from_part[:3, 3]) < 1.2 * farthest:
                    readings.append(weigh(fit, self.edge_map))
        return readings

    def _range(self, model: Model) -> tuple[float, float]:
        return self._distances or (model.distance / 2, 2 * model.distance)

    @cached_property
    def edge_map(self) -> EdgeMap:
        return map_edges(find_edges(self._picture, faintest=FAINT), self._picture.lens)

    @cached_property
    def _edgelets(self) -> Array:
        return edgelets_of(self.edge_map, self._table_from_camera or Pose.identity())

    @cached_property
    def _direction_maps(self) -> DirectionMaps:
        return DirectionMaps(self.edge_map)

    def _starts(self, target: Target, share: slice) -> list[Start]:
        if self._table_from_camera is None:
            return self._anywhere(target, share)
        starts = [start for rest in target.rests for start in self._on_table(target, rest, self._table_from_camera)]
        return sorted(starts, key=lambda start: -start.score)[:FINALISTS]

    def _on_table(self, target: Target, rest: Rest, table_from_camera: Pose) -> list[Start]:
        poses = propose_on_table(rest, self._edgelets, table_from_camera, ON_TABLE)
        up, information = np.outer(table_from_camera.rotation[2], table_from_camera.rotation[2]), np.zeros((6, 6))
        information[:3, :3] = up / (0.3 * rest.cell) ** 2 + (np.eye(3) - up) / rest.cell**2
        information[3:, 3:] = up / 0.15**2 + (np.eye(3) - up) / 0.01**2
        scores = screen(target.model.edge_components, poses, information, self.edge_map, 48, 0.5 * rest.cell, 1.0)
        # Long parallel edges make neighbouring optima, so the best are tried again a little to each side.
        parents = np.array([start.camera_from_part for start in _distinct(target.model, poses, scores, None, 2)])
        tries = np.repeat(parents.reshape(-1, 1, 4, 4), 4, axis=1)
        sideways = tries[:, 0, :3, :3] @ rest.table_from_part.rotation[:2].T
        tries[..., :3, 3] += 0.7 * rest.cell * np.concatenate([sideways, -sideways], axis=2).swapaxes(1, 2)
        tries = tries.reshape(-1, 4, 4)
        more = screen(target.model.edge_components, tries, information, self.edge_map, 48, 0.25 * rest.cell, 1.0)
        poses, scores = np.concatenate([poses, tries]), np.concatenate([scores, more])
        return _distinct(target.model, poses, scores, rest.table_from_part.matrix[2])

    def _anywhere(self, target: Target, share: slice) -> list[Start]:
        model, templates = target.model, target.templates.some(share)
        sizes = self._direction_maps.sizes(templates, *self._range(model))
        poses = propose_anywhere(templates, self._direction_maps, sizes, ANYWHERE)
        slack = np.array([0.7 * templates.cell] * 2 + [0.07 * model.distance] + [0.15] * 3)
        information = np.diag(slack**-2)
        scores = screen(model.edge_components, poses, information, self.edge_map, 40, 0.55 * templates.cell, 1.2)
        poses = poses[np.argsort(-scores, kind="stable")[:SHORTLIST]]
        scores = screen(model.edge_components, poses, information, self.edge_map, 90, 0.2 * templates.cell, 0.7)
        # The first paper's adaptive random search, where it pays: among the near misses that EM cannot leave.
        for nudges in _nudges():
            parents = [start.camera_from_part for start in _distinct(model, poses, scores, None, PARENTS)]
            tries = _nudged(np.reshape(parents, (-1, 4, 4)), model.centre, nudges)
            more = screen(model.edge_components, tries, information, self.edge_map, 90, 0.2 * templates.cell, 0.7)
            poses, scores = np.concatenate([poses, tries]), np.concatenate([scores, more])
        return _distinct(model, poses, scores, None, 2 * FINALISTS)


@cache
def _nudges() -> list[tuple[Array, Array]]:
    """For each generation, turns and factors of distance: what a picture fixes least. They are the same in every run."""
    draws = np.random.default_rng(0).normal(size=(GENERATIONS, CHILDREN, 4)) * (0.09, 0.09, 0.02, 0.04)
    return [(np.array([Pose.from_rotvec(draw[:3]).rotation for draw in some]), 1 + some[:, 3:]) for some in draws]


def _nudged(poses: Array, centre: Array, nudges: tuple[Array, Array]) -> Array:
    turns, factors = nudges
    nudged = np.repeat(poses[:, None], len(turns), axis=1)
    centres = nudged[..., :3, :] @ (*centre, 1)
    nudged[..., :3, :3] = turns @ nudged[..., :3, :3]
    nudged[..., :3, 3] = centres * factors - nudged[..., :3, :3] @ centre
    return nudged.reshape(-1, 4, 4)


def _promising(starts: list[Start]) -> list[Start]:
    """Those that score nearly as well as the best in their part of the picture."""
    if not starts:
        return []
    centres = np.array([start.camera_from_part[:3] @ (*start.model.centre, 1) for start in starts])
    scores, sizes = np.array([(start.score, start.model.diameter) for start in starts]).T
    rays = centres[:, :2] / centres[:, 2:]
    close = np.linalg.norm(rays[:, None] - rays, axis=2) < 0.3 * np.minimum.outer(*[sizes / centres[:, 2]] * 2)
    return [
        start for start, best in zip(starts, (close * scores).max(axis=1), strict=True) if start.score >= 0.55 * best
    ]


def _distinct(model: Model, poses: Array, scores: Array, plane: Array | None, most: int = FINALISTS) -> list[Start]:
    order, starts = np.argsort(-scores, kind="stable"), []
    order = order[scores[order] > 0]
    while len(order) and len(starts) < most:
        starts.append(Start(model, poses[order[0]], plane, float(scores[order[0]])))
        order = order[model.apart(poses[order], poses[order[0]]) > 0.06]
    return starts
