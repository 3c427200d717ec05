"""The search of one picture: many proposals, sifted by EM on ever more probes, leave a few poses worth fitting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.anywhere import DirectionMaps, Templates, propose_anywhere, templates_of
from cell.finding.refine import screen
from cell.finding.table import Rest, edgelets_of, propose_on_table, rests_of
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ON_TABLE, ANYWHERE = 30, 400  # proposals a model
SHORTLIST = 40
FINALISTS = 6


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
    target: Target
    camera_from_part: Array
    rest: Rest | None
    score: float


class Search:
    """What all models share in one picture. With `table_from_camera`, parts are sought on that table alone."""

    def __init__(self, picture: Picture, table_from_camera: Pose | None, distances: tuple[float, float] | None) -> None:
        self._picture, self._table_from_camera, self._distances = picture, table_from_camera, distances

    @cached_property
    def edge_map(self) -> EdgeMap:
        return map_edges(find_edges(self._picture, faintest=FAINT), self._picture.lens)

    @cached_property
    def _edgelets(self) -> Array:
        return edgelets_of(self.edge_map, self._table_from_camera or Pose.identity())

    @cached_property
    def _direction_maps(self) -> DirectionMaps:
        return DirectionMaps(self.edge_map)

    def starts(self, target: Target, share: slice = slice(None)) -> list[Start]:
        """The best distinct poses of one model. In six axes, `share` picks which of its views are tried."""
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
        return _distinct(target, poses, scores, rest)

    def _anywhere(self, target: Target, share: slice) -> list[Start]:
        model, templates = target.model, target.templates
        templates = replace(templates, rotations=templates.rotations[share].copy(), features=templates.features[share].copy())
        sizes = self._direction_maps.sizes(templates, *self._distances or (model.distance / 2, 2 * model.distance))
        poses = propose_anywhere(templates, self._direction_maps, sizes, ANYWHERE)
        slack = np.array([0.7 * templates.cell] * 2 + [0.07 * model.distance] + [0.15] * 3)
        information = np.diag(slack**-2)
        scores = screen(model.edge_components, poses, information, self.edge_map, 40, 0.55 * templates.cell, 1.2)
        poses = poses[np.argsort(-scores, kind="stable")[:SHORTLIST]]
        scores = screen(model.edge_components, poses, information, self.edge_map, 90, 0.2 * templates.cell, 0.7)
        return _distinct(target, poses, scores, None)


def _distinct(target: Target, poses: Array, scores: Array, rest: Rest | None) -> list[Start]:
    order, starts = np.argsort(-scores, kind="stable"), []
    order = order[scores[order] > 0]
    while len(order) and len(starts) < FINALISTS:
        starts.append(Start(target, poses[order[0]], rest, float(scores[order[0]])))
        order = order[target.model.apart(poses[order], poses[order[0]]) > 0.08]
    return starts
FAINT = 1.0
