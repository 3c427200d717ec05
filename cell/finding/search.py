"""The search of one picture: propose, sift, fit and weigh."""

from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.anywhere import SphereMaps, propose_anywhere
from cell.finding.fit import fit_pose, near
from cell.finding.library import Library
from cell.finding.probes import Sight
from cell.finding.recognition import Reading, weigh
from cell.finding.sifting import Start, promising, sift_anywhere, sift_on_table
from cell.finding.support import Support
from cell.finding.table import TableMaps
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ANYWHERE = 400  # proposals a model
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

    def readings(self, share: slice = slice(None)) -> list[Reading]:
        """Poses worth weighing, fitted and weighed. In six axes, `share` picks which of the models' views are tried."""
        readings = []
        for start in promising(self._starts(share)):
            model, pose, support = start.model, start.camera_from_part, self.support(start.model, start.plane)
            fit = fit_pose(model, self.sight, pose, near(model, pose, 0.1), support, 80, 2.2 if support else 1.4)
            if fit.share > 0.42:
                pose = fit.camera_from_part
                fit = fit_pose(model, self.sight, pose, near(model, pose), support, 400, 1.0)
                nearest, farthest = self._library.distances(model)
                if support or 0.8 * nearest < np.linalg.norm(fit.camera_from_part[:3, 3]) < 1.2 * farthest:
                    readings.append(weigh(fit, self.edge_map))
        return readings

    @cached_property
    def edge_map(self) -> EdgeMap:
        return map_edges(find_edges(self._picture, faintest=FAINT), self._picture.lens)

    @cached_property
    def _sphere_maps(self) -> SphereMaps:
        return SphereMaps(self.edge_map)

    def _starts(self, share: slice) -> list[Start]:
        starts, table_from_camera = [], self._table_from_camera
        if table_from_camera is not None:
            for rests in self._library.rests:
                maps = TableMaps(self.edge_map, table_from_camera, rests)
                starts += sift_on_table(rests, maps, self.edge_map, table_from_camera.rotation[2])
            return starts
        for model, templates in self._library.templates.items():
            sizes = self._sphere_maps.sizes(templates, *self._library.distances(model))
            poses = propose_anywhere(templates.some(share), self._sphere_maps, sizes, ANYWHERE)
            starts += sift_anywhere(model, poses, templates.cell, self.edge_map)
        return starts
