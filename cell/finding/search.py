"""The search of one image: propose, sift, fit and weigh."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.cues.sight import Sight
from cell.features.edge_map import EdgeMap, map_edges
from cell.features.edges import find_edges
from cell.features.picture import Picture
from cell.finding.anywhere import places_of, propose_anywhere
from cell.finding.fit import Fit, fit_pose, weakly_near
from cell.finding.library import Library
from cell.finding.lookalikes import flipped, mirrored, nudged, rescaled, spun
from cell.finding.off_table import AboveTable, is_at_rest
from cell.finding.recognition import LEAST_ODDS, SAME, Hypothesis, apart_in_image, best_of_each, is_same, weigh
from cell.finding.sifting import Budget, Sieve, Start
from cell.finding.sphere import SphereMaps
from cell.finding.strangers import Stranger, find_strangers
from cell.finding.support import Support, unevenness_of
from cell.finding.table import TableMaps, rest_planes
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.mixture.model import Model

ANYWHERE = Budget(windows=480, screened=2800, shortlist=360, fitted=120)  # for eight models
FEWER, MORE = 0.55, 0.3  # the powers of the number of models with which that shrinks and grows
ON_TABLE = Budget(windows=0, screened=600, shortlist=0, fitted=30)
USUAL_RESTS = 10  # of all models together, for which that is enough
ROUGH_LINES, LINES = 80, 400
LEAST_PROMISE = -7.0  # log odds of a rough fit that is worth weighing
FINALISTS = 8  # in one place
ONE_PLACE = 0.3  # apparent diameters
CONVERGED = 0.02  # diameters within which two fits have ended as one
CROWDED, MOST_PARTS = 3, 200
RETRIED, RETRIES = 3, 8  # doubtful hypotheses that are fitted again, and their starts
SPINS = 8  # about the axis of a nearly round part
CONTESTED = -3.0  # log odds from which the look-alikes of a hypothesis are tried
OUTCLASSED = 5.0  # log odds by which a rough fit must trail, not to be weighed as a rival
ON_A_REST = 0.97  # the cosine within which a flipped part lies on one of its rests
RESEMBLING = -3.0  # log odds at rest from which a thing is worth a search in 6-DoF
WHOLLY_FOUND = 0.85  # the share of its contour under which a fit may be tilted wrongly
GLANCE = 0.4  # the effort of that search, unless there is a crowd
DOUBTFUL = 3.0  # log odds
FAINT = 1.0  # grey levels a pixel; fainter edges are left to the fit, which reads the image itself


class Search:
    """What all models share in one image. With a table and a camera pose, parts are first sought at rest on it."""

    def __init__(self, library: Library, frame: Frame) -> None:
        self.frame, self._picture, self._library = frame, Picture.of(frame), library
        self.sight, self.lens, self._table_from_camera = Sight.of(self._picture), self._picture.lens, None
        if library.table_z is not None and frame.base_from_camera is not None:
            self._table_from_camera = Pose(frame.base_from_camera.matrix.copy())
            self._table_from_camera.matrix[2, 3] -= library.table_z

    @property
    def on_table(self) -> bool:
        """Whether the table's height and the camera's pose are both known."""
        return self._table_from_camera is not None

    @cached_property
    def edge_map(self) -> EdgeMap:
        """The image's edges, found when they are first needed."""
        return map_edges(find_edges(self._picture, faintest=FAINT), self._picture.lens)

    def support(self, model: Model, plane: Array | None) -> Support | None:
        """The table, for a part that rests on this plane of its own."""
        if self._table_from_camera is None or plane is None:
            return None
        arm_error = self.frame.arm_error or model.arm_error
        return Support(self._table_from_camera.matrix, plane, arm_error, unevenness_of(model, tuple(plane.tolist())))

    def all_hypotheses(self, glimpsed: Iterable[Hypothesis] = ()) -> list[Hypothesis]:
        """One pass has room for only a few parts, so a crowd is searched again without those that were found."""
        hypotheses, enough = [*self.hypotheses(), *glimpsed], CROWDED
        while enough <= len(found := best_of_each(hypotheses)) < MOST_PARTS:
            hypotheses += self.hypotheses(without=found)
            enough = len(found) + 1
        if self._table_from_camera is None:
            return hypotheses
        return self._with_heaped(hypotheses, AboveTable(self._table_from_camera, self.lens))

    def _with_heaped(self, hypotheses: list[Hypothesis], space: AboveTable) -> list[Hypothesis]:
        """What is no part at rest may be one that lies otherwise. That is searched in 6-DoF, while it yields more."""
        leaders = best_of_each(hypotheses, RESEMBLING)
        found = [one for one in leaders if one.odds > DOUBTFUL and is_at_rest(one.fit)]
        space = space.around(self._strangers(found), [one.fit for one in leaders if one not in found])
        hopeful, known = space.is_worth_a_search(self._library.models.values()), len(found)
        while hopeful and known < MOST_PARTS:
            more = self.weighed(
                self.rough_fits(1.0 if known > CROWDED or len(leaders) > 2 * CROWDED else GLANCE, found, space)
            )
            hypotheses = [*hypotheses, *more, *self._set_down(best_of_each(more, CONTESTED))]
            found = best_of_each(hypotheses, DOUBTFUL)
            hopeful, known = len(found) > known, len(found)
        hypotheses += [rival for one in found if is_at_rest(one.fit) for rival in self._tipped(one.fit, space)]
        return space.plausible(hypotheses)

    def _tipped(self, fit: Fit, space: AboveTable) -> list[Hypothesis]:
        """A carved surface may lack a way to lie, and the nearest one that it has then fits most of a round outline."""
        if not fit.model.is_rounded_scan:
            return []
        starts = space.tipped(fit.model, fit.camera_from_part)
        fits = [self.rough_fit(fit.model, pose, self.support(fit.model, plane)) for pose, plane in starts]
        return [
            self.hypothesis(one) for one in fits if one.contours.found > fit.contours.found and not is_same(one, fit)
        ]

    def _strangers(self, found: list[Hypothesis]) -> list[Stranger]:
        base_from_camera, table_z = self.frame.base_from_camera, self._library.table_z
        assert base_from_camera
        assert table_z is not None
        solids = [(base_from_camera @ Pose(one.fit.camera_from_part)).apply(one.fit.model.extremes) for one in found]
        return find_strangers([self.frame], table_z, solids) or []

    def _set_down(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """Those that lie nearly as they would on the table, fitted again as resting there."""
        fits = [fit for one in hypotheses for fit in self._resting(one.fit.model, one.fit.camera_from_part[None])]
        return [self.hypothesis(fit) for fit in fits if is_at_rest(fit)]

    def hypotheses(self, effort: float = 1.0, without: list[Hypothesis] | None = None) -> list[Hypothesis]:
        """Poses worth weighing, fitted and weighed. The edges of those that it goes `without` propose nothing."""
        return self.weighed(self.rough_fits(effort, without))

    def weighed(self, rough: list[Fit]) -> list[Hypothesis]:
        """The most promising of some rough fits, fitted again and weighed."""
        hypotheses = [self.hypothesis(fit) for fit in _finalists(rough)]
        for leader in best_of_each(hypotheses, CONTESTED):
            hypotheses += self.look_alikes(leader.fit, [one.fit for one in hypotheses])
        doubtful = [one for one in best_of_each(hypotheses, LEAST_ODDS) if _is_doubtful(one)]
        hypotheses += map(self.retried, doubtful[:RETRIED])
        return [one for one in hypotheses if self.on_table or self._is_within_reach(one.fit)]

    def rough_fits(
        self, effort: float = 1.0, without: list[Hypothesis] | None = None, space: AboveTable | None = None
    ) -> list[Fit]:
        """The starts that the sifting leaves, each fitted with a few lines. In a `space`, parts need not be at rest."""
        edge_map = self.edge_map
        if without:
            edge_map = edge_map._replace(points=edge_map.points.copy())
            edge_map.points["rarity"][np.any([one.explains for one in without], axis=0)] = 0
        starts = (
            self._on_table(edge_map, effort) if self.on_table and not space else self._anywhere(edge_map, effort, space)
        )
        return [self.rough_fit(s.model, s.camera_from_part, self.support(s.model, s.plane)) for s in starts]

    def hypothesis(self, rough: Fit) -> Hypothesis:
        """A fit made again with all its lines, and weighed."""
        model, pose = rough.model, rough.camera_from_part
        return weigh(
            fit_pose(model, self.sight, pose, weakly_near(model, pose), rough.support, LINES, 1.0), self.edge_map
        )

    def rough_fit(self, model: Model, start: Array, support: Support | None) -> Fit:
        """A start that is a pixel or two off, fitted with a few lines."""
        return fit_pose(model, self.sight, start, weakly_near(model, start, 0.1), support, ROUGH_LINES, 2.0)

    def sieve(self, edge_map: EdgeMap) -> Sieve:
        """What screens the proposals."""
        return Sieve(edge_map, self.sight)

    def look_alikes(self, fit: Fit, known: list[Fit]) -> list[Hypothesis]:
        """A fit's rivals that are not `known` yet: its own model flipped, mirrored and spun, and that model's twins."""
        model, pose, found = fit.model, fit.camera_from_part[None], []
        own = [flipped(model, pose), spun(model, pose, SPINS)]
        own += [spun(model, own[0], SPINS) if fit.support else mirrored(model, pose)]
        for other, poses in [
            (model, np.concatenate(own)),
            *((twin, pose @ ways) for twin, ways in self._library.twins(model)),
            *((copy, rescaled(model, copy, pose)) for copy in self._library.other_sizes(model) if not fit.support),
        ]:
            taken = np.reshape([one.camera_from_part for one in known if one.model is other], (-1, 4, 4))
            distinct = other.distinct(np.concatenate([taken, poses]), SAME) - len(taken)
            for rival in self.rough_fits_like(fit, other, poses[distinct[distinct >= 0]]):
                if rival.promise > fit.promise - OUTCLASSED and not any(is_same(rival, one) for one in known):
                    found.append(self.hypothesis(rival))
                    known = [*known, rival]
        return found

    def rough_fits_like(self, fit: Fit, model: Model, poses: Array) -> list[Fit]:
        """From these starts; if `fit` is on the table, only from those in which the model can rest."""
        if not fit.support:
            return [self.rough_fit(model, pose, None) for pose in poses]
        return self._resting(model, poses)

    def _resting(self, model: Model, poses: Array) -> list[Fit]:
        assert self._table_from_camera
        planes = rest_planes(model)
        cosines = (self._table_from_camera.matrix @ poses)[:, 2, :3] @ planes[:, :3].T
        resting = [
            (pose, planes[row.argmax()]) for pose, row in zip(poses, cosines, strict=True) if row.max() > ON_A_REST
        ]
        return [self.rough_fit(model, pose, self.support(model, plane)) for pose, plane in resting]

    def retried(self, doubtful: Hypothesis) -> Hypothesis:
        """A doubtful fit may have taken an edge for its neighbour. EM cannot undo that, but a fresh start can."""
        model, pose, support = doubtful.fit.model, doubtful.fit.camera_from_part, doubtful.fit.support
        if support:
            return self.hypothesis(replace(self.rough_fit(model, pose, replace(support, firm=True)), support=support))
        fits = [self.rough_fit(model, start, None) for start in nudged(model, pose[None], RETRIES, 0, 0.6)]
        return self.hypothesis(max(fits, key=lambda fit: fit.contours.found))

    def _is_within_reach(self, fit: Fit) -> bool:
        nearest, farthest = self._library.distances(fit.model)
        return bool(0.8 * nearest < np.linalg.norm(fit.camera_from_part[:3, 3]) < 1.2 * farthest)

    def _on_table(self, edge_map: EdgeMap, effort: float) -> list[Start]:
        starts, table_from_camera, sieve = [], self._table_from_camera, self.sieve(edge_map)
        assert table_from_camera
        for rests in self._library.rests:
            maps, budget = (
                TableMaps(edge_map, table_from_camera, rests),
                ON_TABLE.times(effort * max(len(rests) / USUAL_RESTS, 1) ** FEWER),
            )
            starts += sieve.on_table(rests, maps, table_from_camera.rotation[2], budget)
        return starts

    def _anywhere(self, edge_map: EdgeMap, effort: float, space: AboveTable | None) -> list[Start]:
        indices, maps = self._library.indices, SphereMaps(edge_map, self._picture)
        models = [index.model for index in indices]
        budget = ANYWHERE.times(effort * min((len(indices) / 8) ** FEWER, (len(indices) / 8) ** MORE))
        distances = [(space or self._library).distances(model) for model in models]
        places = [
            places_of(index, owner, maps, edge_map.focal, distances[owner]) for owner, index in enumerate(indices)
        ]
        if space:
            places = [own.where(space.admits(model, own.poses)) for model, own in zip(models, places, strict=True)]
        return self.sieve(edge_map).anywhere(propose_anywhere(indices, places, maps, budget.windows), models, budget)


def _is_doubtful(hypothesis: Hypothesis) -> bool:
    return hypothesis.fit.seating < 0 if hypothesis.fit.support else hypothesis.fit.contours.found < WHOLLY_FOUND


def _finalists(fits: list[Fit]) -> list[Fit]:
    """The most promising few in each place, without repeats."""
    chosen: list[Fit] = []
    for fit in sorted((fit for fit in fits if fit.promise > LEAST_PROMISE), key=lambda fit: -fit.promise):
        rivals = [other for other in chosen if apart_in_image(fit, other) < ONE_PLACE]
        outclassed = bool(rivals) and fit.promise < rivals[0].promise - OUTCLASSED
        if len(rivals) < FINALISTS and not outclassed and not any(is_same(fit, other, CONVERGED) for other in rivals):
            chosen.append(fit)
    return chosen
