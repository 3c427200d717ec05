"""From many proposals to a few starts, by EM on the edge map with ever more lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cell.core.arrays import Array
from cell.cues.candidates import ColouredMap, flanks_of
from cell.cues.shading import ShadingEvidence, shading_of_each
from cell.cues.sight import Sight
from cell.features.edge_map import EdgeMap
from cell.finding.lookalikes import flipped, mirrored, nudged, spun
from cell.finding.ranking import Proposals, most_promising, template_odds
from cell.finding.screening import Glimpse, Screening, screen
from cell.finding.table import Rest, TableMaps
from cell.finding.templates import FINE, colour_likeness
from cell.finding.verification import judge
from cell.mixture.model import Model

ON_TABLE = 30  # proposals for each way to rest
ALIKE = 0.06  # diameters within which screened poses would end as one
PARENT_COST = 14  # places on the shortlist for which there is one parent
SPINS = 18  # about the axis of a nearly round part
HOPELESS, HOPELESS_ON_TABLE = -8.0, -5.0  # log odds of a screened pose that is not worth more work
WORTH_RENDERING = -5.5  # log odds of a screened pose, from which its shading is weighed too
LIKE_ODDS = 1.5  # log odds
GENERATIONS, CHILDREN = 3, 7  # of the random search
# In 6-DoF, with radii in cells of the fine templates. Each look starts nearer than the last, so it can be sharper.
FIRST_LOOK = Screening(lines=40, radius=0.5, sigma=1.3, rough=True)
SECOND_LOOK = Screening(lines=64, radius=0.35, sigma=0.9, rough=False)
LOOK_AT_CHILDREN = SECOND_LOOK._replace(radius=0.3)
SIFTING_EVIDENCE = Glimpse._fields + ShadingEvidence._fields


@dataclass(frozen=True)
class Budget:
    """How many poses each stage of a search may pass on, for all models together."""

    windows: int
    screened: int
    shortlist: int
    fitted: int

    def times(self, factor: float) -> Budget:
        """With every stage larger by a factor."""
        return Budget(*(max(round(factor * count), 4) for count in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Start:
    """A pose that is worth a fit."""

    model: Model
    camera_from_part: Array
    plane: Array | None
    """On which it rests."""


class Sieve:
    """Screens poses in one image. `edge_map` may lack the edges of parts that have been found."""

    def __init__(self, edge_map: EdgeMap, sight: Sight) -> None:
        self._edge_map, self._sight = edge_map, sight

    def on_table(self, rests: Sequence[Rest], maps: TableMaps, up: Array, budget: Budget) -> list[Start]:
        """`up` is the table's normal in the camera."""
        models, upright, information = [rest.model for rest in rests], np.outer(up, up), np.zeros((6, 6))
        information[:3, :3] = upright / (0.4 * maps.cell) ** 2 + (np.eye(3) - upright) / maps.cell**2
        information[3:, 3:] = upright / 0.12**2 + (np.eye(3) - upright) / 0.01**2
        proposed = []
        for owner, rest in enumerate(rests):
            poses, scores = maps.propose(rest, ON_TABLE)
            proposed.append(Proposals(poses, template_odds(scores), np.full(len(poses), owner)))
        screened = []
        for owner, own in most_promising(Proposals.joined(proposed), models, budget.screened).by_owner():
            model, plan = models[owner], Screening(48, 0.5 * maps.cell, 1.0, rough=True)
            screened.append(own._replace(scores=self.screen(model, own.poses, information, plan)))
            if _is_nearly_round(model, best := most_promising(screened[-1], models, 5, ALIKE, crowding=0)):
                # Then small features fix the yaw, and proposals are too coarse for those.
                spun, plan = (
                    best.poses[0] @ rests[owner].spins,
                    Screening(150, 0.2 * maps.cell, 0.7, model.mesh is None),
                )
                scores = self.screen(model, spun, information, plan)
                screened.append(Proposals(spun, scores + best.scores[0] - scores.max(), np.full(len(spun), owner)))
        poses, _, owners = most_promising(
            Proposals.joined(screened), models, budget.fitted, ALIKE, least=HOPELESS_ON_TABLE
        )
        return [
            Start(models[k], pose, rests[k].table_from_part.matrix[2]) for pose, k in zip(poses, owners, strict=True)
        ]

    def anywhere(self, proposals: Proposals, models: Sequence[Model], budget: Budget) -> list[Start]:
        """The proposals are good to about one cell of the fine templates."""

        def screened(some: Proposals, in_cells: Screening) -> Proposals:
            done = []
            for owner, own in some.by_owner():
                cell, depth = models[owner].diameter / FINE.cells, own.poses[0, 2, 3]
                information = np.diag(np.array([0.7 * cell, 0.7 * cell, 0.07 * depth, 0.12, 0.12, 0.12]) ** -2)
                plan = in_cells._replace(radius=in_cells.radius * cell)
                done.append(own._replace(scores=self.screen(models[owner], own.poses, information, plan)))
            return Proposals.joined(done)

        proposals = screened(most_promising(proposals, models, budget.screened), FIRST_LOOK)
        shortlist = most_promising(proposals, models, budget.shortlist, ALIKE / 2, least=HOPELESS - 1)
        proposals = screened(shortlist, SECOND_LOOK)
        # The first paper's adaptive random search, where it pays: among the near misses that EM cannot leave.
        for generation in range(GENERATIONS):
            parents = most_promising(proposals, models, budget.shortlist // PARENT_COST + 1, ALIKE, least=HOPELESS)
            children = []
            for owner, own in parents.by_owner():
                poses = _children(models[owner], own.poses, generation)
                children.append(Proposals(poses, np.zeros(len(poses)), np.full(len(poses), owner)))
            proposals = Proposals.joined([proposals, screened(Proposals.joined(children), LOOK_AT_CHILDREN)])
        poses, _, owners = most_promising(proposals, models, budget.fitted, ALIKE, least=HOPELESS)
        return [Start(models[owner], pose, None) for pose, owner in zip(poses, owners, strict=True)]

    def screen(self, model: Model, poses: Array, information: Array, plan: Screening) -> Array:
        """Improve poses in place, and return their log odds. Unless the plan is rough, the hopeful are rendered too."""
        glimpses = self.glimpses(model, poses, information, plan)
        odds = judge("screening", Glimpse._fields).log_odds_of_each(glimpses)
        if not plan.rough and model.mesh is not None:
            hopeful = odds > WORTH_RENDERING
            evidence = self.rendered(model, poses[hopeful], glimpses[hopeful])
            odds[hopeful] = judge("sifting", SIFTING_EVIDENCE).log_odds_of_each(evidence)
        return odds

    def rendered(self, model: Model, poses: Array, glimpses: Array) -> Array:
        """The evidence of screened poses, with that of their shading."""
        return np.hstack([glimpses, shading_of_each(model.facets, poses, self._sight)])

    def glimpses(self, model: Model, poses: Array, information: Array, plan: Screening) -> Array:
        """Improve poses in place, and return their evidence."""
        edges = ColouredMap.plain(self._edge_map)
        if model.has_colours and self._sight.pixels.shape[2] > 1:
            edges = ColouredMap(self._edge_map, self._flanks, colour_likeness(model))
        return screen(model.bold_contours, model.colour_components, poses, information, edges, self._sight, plan)

    @cached_property
    def _flanks(self) -> Array:
        return flanks_of(self._edge_map, self._sight)


def _children(model: Model, poses: Array, generation: int) -> Array:
    """First the look-alikes, which are far away, and then small changes."""
    if generation:
        return nudged(model, poses, CHILDREN, generation)
    return np.concatenate([flipped(model, poses), mirrored(model, poses), spun(model, poses[:2], SPINS)])


def _is_nearly_round(model: Model, best: Proposals) -> bool:
    """Whether five poses in one place have like odds."""
    if len(best.scores) < 5 or np.ptp(best.scores) > LIKE_ODDS:
        return False
    return bool(np.ptp(model.centre_at(best.poses), axis=0).max() < 0.05 * model.diameter)
