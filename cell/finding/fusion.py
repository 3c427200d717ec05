"""Several views of a scene at rest, taken together; and which view to add."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.cues.appearance import first_appearance
from cell.cues.contours import choose
from cell.cues.likelihood import chance
from cell.cues.lines import OUTLINE, UNSEEN, aim_all
from cell.estimation.linear import inverse
from cell.estimation.priors import arm_covariance, in_axes
from cell.estimation.solver import Prior
from cell.finding.confirming import UNCONFIRMED, second_direction
from cell.finding.consensus import Look, consensus
from cell.finding.explanation import in_dispute
from cell.finding.fit import Fit, fit_pose
from cell.finding.recognition import LEAST_ODDS, Blemishes, Hypothesis, Verdict, decide, is_same, weigh
from cell.finding.refine import Polishing, slide
from cell.finding.reporting import Estimate, estimate
from cell.finding.search import LINES, Search
from cell.finding.sighting import Sighting
from cell.finding.verification import judge
from cell.geometry.frame import HOBBY_ARM, Frame
from cell.geometry.pose import Pose
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model

MOST_SEARCHED = 12  # views that propose poses; all of them weigh these
LEAST_PROPOSED = -4.0  # log odds
ONE_VIEW = 5.0  # the most that a further view adds to the log odds: the views share the light, and so their errors
GONE = -12.0  # log odds at which a view shows nothing of the kind
MAYBE_HIDDEN = 0.5  # the most log odds of a part that is gone from the latest views
ABSENT = -2.0  # log odds under which a view's fit is of something else
PLAIN = 2.0  # log odds at which a view plainly shows a part
ASTRAY = 2.0  # log odds by which a view's own find must beat a pose carried over, to take its place
IN_VIEW = 0.6  # the share of a part that must be in an image for that view to count
TRUE_TO_SIZE = 0.35  # of the way to a copy on the table: the triangulated size up to which it is the part
LOWEST_VIEW = 0.35  # the sine of the least elevation of a second look
WIDEST = 30.0  # pixels by which a pose is sought around where another view puts it


class Agreement(NamedTuple):
    """What several views say of one pose, from their log odds."""

    best_view: float
    other_views_for: float
    other_views_against: float
    """The square roots of the sums of the others' positive log odds, and of their negative ones."""

    @classmethod
    def of(cls, odds: Sequence[float]) -> "Agreement":
        """From each view's log odds."""
        best, *others = sorted(odds, reverse=True)
        signed = np.clip(others, -ONE_VIEW, ONE_VIEW)
        return cls(best, math.sqrt(signed.clip(0).sum()), math.sqrt(-signed.clip(None, 0).sum()))


class _Proposal(NamedTuple):
    view: int
    hypothesis: Hypothesis
    in_last: Fit
    """Its fit, carried into the last view's camera."""


@dataclass
class _Thing:
    """One proposed pose, as each view has it."""

    first: _Proposal
    seen: list[Hypothesis | None]
    since: int = 0
    """The view from which on it has lain there."""
    is_gone: bool = False

    def best_odds(self, views: slice) -> float:
        """NaN, which passes no test, if none of these views has the place in sight."""
        return max((one.odds for one in self.seen[views] if one), default=math.nan)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """The views that have a thing's place in sight, in their order, and its centre in the base."""

    looks: list[tuple[Hypothesis, Frame]]
    centre: Array

    @property
    def plain(self) -> list[tuple[Hypothesis, Frame]]:
        """Those that plainly show it."""
        return [(one, frame) for one, frame in self.looks if one.odds > PLAIN]

    @property
    def has_parallax(self) -> bool:
        """Whether they do so from two directions."""
        return second_direction([frame for _, frame in self.plain], self.centre) is not None

    @property
    def has_vanished(self) -> bool:
        """Whether no camera's latest view shows anything of the kind: it is hidden, or has been taken away."""
        return max({frame.camera: one.odds for one, frame in self.looks}.values()) <= GONE

    def ceiling_of_size(self, first: Hypothesis) -> float:
        """One view's doubt of its size is lifted only if it triangulates as the part, and as no copy on the table."""
        allowed = TRUE_TO_SIZE * abs(first.size_on_table - 1)
        return 1.0 if self.has_parallax and abs(_triangulated_size(self.plain) - 1) < allowed else first.ceiling

    def is_missed_again(self, first: Frame) -> bool:
        """Whether the camera that found it was moved to see it again, and did not. Another may just be blocked."""
        again = [frame for _, frame in self.looks if frame.camera == first.camera]
        showing = [frame for one, frame in self.looks if one.odds > ABSENT]
        return bool(second_direction(again, self.centre)) and not second_direction(showing, self.centre)


def fuse_views(searches: Sequence[Search]) -> list[tuple[Verdict, Estimate]]:
    """The parts that the views show together, in the last one's camera."""
    fused = fused_hypotheses(searches)
    return [(verdict, fused[verdict.hypothesis]) for verdict in decide(list(fused))]


def fused_hypotheses(searches: Sequence[Search]) -> dict[Hypothesis, Estimate]:
    """Every view proposes poses, and every pose is fitted and weighed in every view."""
    cameras = [search.frame.base_from_camera or Pose.identity() for search in searches]
    last_from = [cameras[-1].inverse() @ camera for camera in cameras]
    proposed: list[_Proposal] = []
    for view in np.unique(np.linspace(0, len(searches) - 1, MOST_SEARCHED).astype(int)).tolist():
        for one in searches[view].all_hypotheses():
            if one.odds > LEAST_PROPOSED:
                carried = replace(one.fit, camera_from_part=last_from[view].matrix @ one.fit.camera_from_part)
                proposed.append(_Proposal(view, one, carried))
    proposed.sort(key=lambda proposal: -proposal.hypothesis.odds)
    things: list[_Thing] = []
    for first in proposed:
        if any(is_same(first.in_last, thing.first.in_last) for thing in things):
            continue
        here, seen = searches[first.view], []
        for view, search in enumerate(searches):
            # A part that was nudged is where the view itself found it, and a precise arm would not look so far.
            looks = [one.hypothesis for one in proposed if one.view == view and is_same(first.in_last, one.in_last)]
            if view != first.view:
                look = _look(first.hypothesis.fit, cameras[view].inverse() @ cameras[first.view], here, search)
                look = look and replace(look, odds=look.odds - first.hypothesis.unsupported)
                look = look and _unless_strayed(look, first.in_last, last_from[view])
                looks = [look] if look and not (looks and looks[0].odds > look.odds + ASTRAY) else looks
            seen.append(looks[0] if looks else None)
        things.append(_Thing(first, seen))
    _notice_moves(things)
    return dict(_fused(thing, searches, last_from) for thing in things)


def _unless_strayed(look: Hypothesis, proposed: Fit, last_from_camera: Pose) -> Hypothesis:
    """A poor fit that has slid away from the proposed pose has found other edges, and speaks against that pose."""
    carried = replace(look.fit, camera_from_part=last_from_camera.matrix @ look.fit.camera_from_part)
    if look.odds > PLAIN or is_same(carried, proposed):
        return look
    return replace(look, odds=min(look.odds, LEAST_ODDS - 1))


def _notice_moves(things: list[_Thing]) -> None:
    """A part that vanishes from one place just as its like appears at another has been moved there."""
    for new, old in permutations(things, 2):
        if new.first.in_last.model is not old.first.in_last.model:
            continue
        moment = next((view for view, one in enumerate(new.seen) if one and one.odds > ABSENT), 0)
        earlier, later = slice(moment), slice(moment, None)
        appears = new.best_odds(earlier) < ABSENT and new.best_odds(later) > PLAIN
        if appears and old.best_odds(earlier) > PLAIN and old.best_odds(later) < ABSENT:
            new.since, old.is_gone = moment, True


def _fused(thing: _Thing, searches: Sequence[Search], last_from: list[Pose]) -> tuple[Hypothesis, Estimate]:
    seen = [one if view >= thing.since else None for view, one in enumerate(thing.seen)]
    views, first = list(zip(seen, searches, last_from, strict=True)), thing.first.hypothesis
    least = min(ABSENT, thing.best_odds(slice(thing.since, None)))
    found = consensus([Look(one.fit, search.frame, turn) for one, search, turn in views if one and one.odds >= least])
    centre = (searches[-1].frame.base_from_camera or Pose.identity()).apply(thing.first.in_last.centre)
    evidence = _Evidence([(one, search.frame) for one, search, _ in views if one], centre)
    agreement = Agreement.of([one.odds for one, _ in evidence.looks])
    odds, ceiling = judge("fusing", Agreement._fields).log_odds(agreement), evidence.ceiling_of_size(first)
    if evidence.is_missed_again(searches[thing.first.view].frame):
        ceiling = min(ceiling, UNCONFIRMED)
    if thing.is_gone or evidence.has_vanished:
        odds, ceiling = min(odds, MAYBE_HIDDEN), min(ceiling, chance(MAYBE_HIDDEN))
    explains = [one.explains if one else np.zeros(len(search.edge_map.points), bool) for one, search, _ in views]
    whole = Hypothesis(
        replace(thing.first.in_last, camera_from_part=found.camera_from_part.matrix),
        agreement,
        odds,
        np.concatenate(explains),
        tuple(one.fit if one else None for one in seen),
        # The view with the best odds may be the one that hides a flaw.
        Blemishes(*np.mean([one.blemishes for one, _ in evidence.plain] or [first.blemishes], axis=0).tolist()),
        ceiling,
        has_parallax=evidence.has_parallax,
    )
    return whole, found


def _triangulated_size(looks: Sequence[tuple[Hypothesis, Frame]]) -> float:
    """Of a thing, over its model's: the factor on all fitted distances that brings the views' places together."""
    cameras = [frame.base_from_camera or Pose.identity() for _, frame in looks]
    eyes = np.array([camera.translation for camera in cameras])
    rays = np.array([camera.rotation @ one.fit.centre for camera, (one, _) in zip(cameras, looks, strict=True)])
    eyes, rays = eyes - eyes.mean(axis=0), rays - rays.mean(axis=0)
    return float(-(eyes * rays).sum() / (rays * rays).sum())


def _look(fit: Fit, there_from_here: Pose, here: Search, there: Search) -> Hypothesis | None:
    """The fit carried over to another view; None if most of the part is outside that image."""
    model, pose, arm = fit.model, there_from_here.matrix @ fit.camera_from_part, there.frame.arm_error or HOBBY_ARM
    if pose[2, 3] <= 0:
        return None
    covariance = in_axes(there_from_here.matrix, estimate(fit, here.frame).covariance)
    covariance += 2 * arm_covariance(pose, arm.position, arm.angle)
    reach = min(3 * math.sqrt(covariance[0, 0] + covariance[1, 1]) * there.sight.focal / pose[2, 3], WIDEST)
    appearance = first_appearance(model.contours, model.colour_components, pose, there.sight)
    start = slide(model.contours, pose, there.sight, appearance, reach, Polishing(0, 1.2, 1.0, 0.0))
    support = there.support(model, fit.support.plane) if fit.support else None
    fit = fit_pose(model, there.sight, start, Prior(pose, inverse(covariance)), support, LINES, 2.0)
    return (
        weigh(fit, there.edge_map)
        if np.count_nonzero(fit.lines["count"] != UNSEEN) > IN_VIEW * len(fit.lines)
        else None
    )


def telling_direction(sighting: Sighting, models: Mapping[str, Model]) -> Array | None:
    """The direction in the base, well above the table, from which most contour is in dispute with the alternatives."""
    if not sighting.alternatives or sighting.base_from_part is None:
        return None
    model, base_from_part = models[sighting.name], sighting.base_from_part
    base_from_camera, centre = base_from_part @ sighting.camera_from_part.inverse(), base_from_part.apply(model.centre)
    directions = DIRECTIONS[DIRECTIONS[:, 2] > LOWEST_VIEW]
    telling = np.zeros(len(directions))
    for k, direction in enumerate(directions):
        camera_from_base = Pose.looking_at(centre + model.distance * direction, centre).inverse()
        own = _aimed(model, camera_from_base @ base_from_part)
        for alternative in sighting.alternatives:
            other = _aimed(models[alternative.name], camera_from_base @ base_from_camera @ alternative.camera_from_part)
            telling[k] += alternative.probability * (_disputed(own, other, model) + _disputed(other, own, model))
    return directions[telling.argmax()].copy() if telling.any() else None


def _aimed(model: Model, camera_from_part: Pose) -> Array:
    lines = choose(model.contours, camera_from_part.matrix, LINES)
    aim_all(lines, camera_from_part.matrix)
    return lines


def _disputed(mine: Array, theirs: Array, model: Model) -> float:
    """Lines that have not looked have found nothing, so all that is in dispute counts as missing."""
    mine["component"] = OUTLINE
    return in_dispute(mine, theirs, model.breadth, model.distance / model.resolution, model.distance)[1]
