"""The search of one picture: propose, sift, fit and weigh."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.anywhere import SphereMaps, propose_anywhere
from cell.finding.fit import Fit, fit_pose, near
from cell.finding.library import Library
from cell.finding.probes import Sight
from cell.finding.recognition import LEAST_ODDS, LEAST_SHARE, Reading, best_of_each, weigh
from cell.finding.sifting import Start, nudged, promising, sift_anywhere, sift_on_table
from cell.finding.support import Support
from cell.finding.table import TableMaps
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ANYWHERE = 400  # proposals a model
PROBES = 600
CROWDED, MOST_PARTS = 3, 200
RETRIED = 3  # doubtful readings that are fitted again
FAINT = 1.0  # grey levels a pixel; fainter edges are left to the fit, which reads the picture itself


class Search:
    """What all models share in one picture. With a table and a camera pose, parts are sought on that table alone."""

    def __init__(self, library: Library, frame: Frame) -> None:
        self.frame, self._picture, self._library = frame, Picture.of(frame), library
        self.sight, self._table_from_camera = Sight.of(self._picture), None
        if library.table_z is not None and frame.base_from_camera is not None:
            self._table_from_camera = Pose(frame.base_from_camera.matrix.copy())
            self._table_from_camera.matrix[2, 3] -= library.table_z

    @property
    def on_table(self) -> bool:
        return self._table_from_camera is not None

    def support(self, model: Model, plane: Array | None) -> Support | None:
        """The table, for a part that rests on this plane of its own."""
        if self._table_from_camera is None or plane is None:
            return None
        return Support(self._table_from_camera.matrix, plane, self.frame.arm_error or model.arm_error)

    def all_readings(self) -> list[Reading]:
        """One pass has room for only a few parts, so a crowd is searched again without those that were found."""
        readings, enough = self.readings(), CROWDED
        while enough <= len(found := best_of_each(readings)) < MOST_PARTS:
            points, enough = self.edge_map.points.copy(), len(found) + 1
            points["rarity"][np.any([reading.explains for reading in found], axis=0)] = 0
            readings += self.readings(edge_map=self.edge_map._replace(points=points))
        return readings

    def readings(self, share: slice = slice(None), edge_map: EdgeMap | None = None) -> list[Reading]:
        """Poses worth weighing, fitted and weighed.

        In six axes, `share` picks which of the models' views are tried. An `edge_map` limits which edges propose.
        """
        readings = []
        for start in promising(self._starts(share, edge_map or self.edge_map)):
            fit = self._rough_fit(start.model, start.camera_from_part, self.support(start.model, start.plane))
            if fit.share > LEAST_SHARE:
                readings.append(self.reading(fit))
        doubtful = [reading for reading in best_of_each(readings, LEAST_ODDS) if _is_doubtful(reading)]
        readings += map(self._retried, doubtful[:RETRIED])
        return [reading for reading in readings if self.on_table or self._is_within_reach(reading.fit)]

    def _rough_fit(self, model: Model, start: Array, support: Support | None) -> Fit:
        return fit_pose(model, self.sight, start, near(model, start, 0.1), support, 80, 2.2 if support else 1.4)

    def reading(self, rough: Fit) -> Reading:
        """A fit made again with all its probes, and weighed."""
        model, pose = rough.model, rough.camera_from_part
        return weigh(fit_pose(model, self.sight, pose, near(model, pose), rough.support, PROBES, 1.0), self.edge_map)

    def _retried(self, reading: Reading) -> Reading:
        """A doubtful fit may have taken an edge for its neighbour. EM cannot undo that, but a fresh start can."""
        model, pose, support = reading.fit.model, reading.fit.camera_from_part, reading.fit.support
        if support:
            return self.reading(replace(self._rough_fit(model, pose, replace(support, firm=True)), support=support))
        fits = [self._rough_fit(model, start, None) for start in nudged(pose[None], model.centre, 0, 0.4)]
        return self.reading(max(fits, key=lambda fit: fit.quality))

    def _is_within_reach(self, fit: Fit) -> bool:
        nearest, farthest = self._library.distances(fit.model)
        return bool(0.8 * nearest < np.linalg.norm(fit.camera_from_part[:3, 3]) < 1.2 * farthest)

    @cached_property
    def edge_map(self) -> EdgeMap:
        return map_edges(find_edges(self._picture, faintest=FAINT), self._picture.lens)

    def _starts(self, share: slice, edge_map: EdgeMap) -> list[Start]:
        starts, table_from_camera = [], self._table_from_camera
        if table_from_camera is not None:
            for rests in self._library.rests:
                maps = TableMaps(edge_map, table_from_camera, rests)
                starts += sift_on_table(rests, maps, edge_map, table_from_camera.rotation[2])
            return starts
        sphere = SphereMaps(edge_map)
        for model, templates in self._library.templates.items():
            sizes = sphere.sizes(templates, *self._library.distances(model))
            poses = propose_anywhere(templates.some(share), sphere, sizes, ANYWHERE)
            starts += sift_anywhere(model, poses, templates.cell, edge_map)
        return starts


def _is_doubtful(reading: Reading) -> bool:
    return reading.fit.seating < 0 if reading.fit.support else reading.odds < 4
