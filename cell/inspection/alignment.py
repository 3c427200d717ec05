"""Laying the model on the part in every view, however badly it fits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cell.core.arrays import Array
from cell.cues.appearance import first_appearance
from cell.cues.lines import UNSEEN
from cell.estimation.linear import inverse
from cell.estimation.solver import Prior
from cell.finding.fit import Fit, fit_pose, weakly_near
from cell.finding.library import Library
from cell.finding.lookalikes import flipped, spun
from cell.finding.recognition import SAME, Hypothesis, best_of_each
from cell.finding.refine import Polishing, slide
from cell.finding.search import LINES, ROUGH_LINES, SPINS, Search
from cell.geometry.frame import Frame
from cell.inspection.placing import Placing, adjusted
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about

SEARCHED, JUDGING = 3, 6  # views that propose poses, and views that choose among them
MOST_SEARCHED = 10  # views, while too few of them show the part
PROPOSALS, FINALISTS = 4, 8  # from one view, and from all
SCALES = (1.0, 0.95, 1.05, 0.9, 1.11, 0.84, 1.19)  # starts; a slide covers the gaps
SLIDE, NUDGE = 16.0, 2.0  # pixels by which a rough placing may be off, and one that has been adjusted
FREE, HELD = 0.1, 0.003  # diameters and radians by which a fit may leave a start, and a belief
SURE_ODDS = 3.0  # log odds from which a second copy counts
CLEAR, FAINT = 1.2, 0.7  # clarities from which a fit is firm, and from which it is of the part at all
ASTRAY = 0.25  # of the clarity of the better views: with less, the part is hidden in a view, or has moved
CLEAREST = 15.0  # the likelihood ratio beyond which a line is no better found
IN_VIEW = 0.3  # the share of the contour that an image must show
SLIDING = Polishing(lines=0, sigma=1.2, stride=1.0, edge_shift=0.0)  # a shift alone, which needs no lines
BETTER_VIEWS = 80  # the percentile of the clarities that stands for the better views


@dataclass(frozen=True, eq=False)
class Alignment:
    """The model laid on a part at rest."""

    placing: Placing
    scale_error: float | None
    """The standard deviation of the scale; None if nothing measures it."""
    fits: dict[int, Fit]
    """By the number of each view that shows the part."""
    clarity: float
    """The mean log likelihood ratio of its correspondence lines: how plainly the part is there."""
    copies: int
    """The most that one view shows."""
    astray: int
    """Views that should show the part and do not. They have no fit."""

    @property
    def is_firm(self) -> bool:
        """Whether a difference can be blamed on the part, and not on the alignment."""
        return self.clarity > CLEAR and self.astray < len(self.fits) / 2

    def turned_towards(self, rotation: Array) -> Alignment:
        """The same, at that of the model's symmetric poses whose rotation in the base is nearest to this one."""
        pose, symmetry = self.placing.base_from_part, next(iter(self.fits.values())).model.symmetry
        turn = (pose.inverse() @ symmetry.nearest(pose, rotation)).matrix
        fits = {number: replace(fit, camera_from_part=fit.camera_from_part @ turn) for number, fit in self.fits.items()}
        return replace(self, placing=self.placing.turned(turn), fits=fits)


def align(model: Model, frames: Sequence[Frame], libraries: Sequence[Library]) -> Alignment | None:
    """The best fit to one frame, or to several with poses; None if nothing like the part is there.

    Each library is one way to search. The next is tried only if the last gave a poor fit.
    """
    best = None
    for library in libraries:
        alignment = _align(model, [Search(library, frame) for frame in frames], library.table_z)
        if alignment and (best is None or _score(alignment.fits) > _score(best.fits)):
            best = alignment
        if best and best.is_firm:
            break
    return best if best and best.clarity > FAINT else None


def _align(model: Model, searches: Sequence[Search], table_z: float | None) -> Alignment | None:
    proposed, showing, copies = list[Placing](), list[Search](), 0
    for search in dict.fromkeys([*_spread(searches, SEARCHED), *_spread(searches, MOST_SEARCHED)]):
        hypotheses = sorted(search.all_hypotheses(), key=lambda one: -one.odds)
        copies = max(copies, len(best_of_each(hypotheses, SURE_ODDS)))
        proposed += _proposals(model, search, hypotheses, _spread(searches, JUDGING))
        if best_of_each(hypotheses):
            showing.append(search)
        if len(showing) == SEARCHED:
            break
    if not proposed:
        return None
    judges = list(dict.fromkeys([*showing, *_spread(searches, JUDGING)]))
    proposed.sort(key=lambda start: -_score(_fits(model, judges, start, ROUGH_LINES, SLIDE)))

    def improved(placing: Placing, views: Sequence[Search], reach: float) -> tuple[Placing, float | None]:
        fits = _fits(model, views, placing, LINES // 2, reach)
        return adjusted(placing, [views[number].frame for number in fits], list(fits.values()), table_z)

    def best_of(starts: Sequence[Placing]) -> Placing:
        placings = [improved(start, judges, SLIDE)[0] for start in starts]
        return max(placings, key=lambda placing: _score(_fits(model, judges, placing, LINES)))

    placing = best_of(proposed[:FINALISTS])
    placing = best_of([placing, *map(placing.turned, _look_alikes(model))])
    placing, _ = improved(placing, searches, SLIDE)
    placing, scale_error = improved(placing, searches, NUDGE)
    if not (tried := _fits(model, searches, placing, LINES)):
        return None
    clarities = {number: fit.contours.clarity for number, fit in tried.items()}
    least = ASTRAY * np.percentile(list(clarities.values()), BETTER_VIEWS)
    fits = {i: placing.steadied(fit, searches[i].frame) for i, fit in tried.items() if clarities[i] >= least}
    clarity = float(np.mean([clarities[number] for number in fits]))
    return Alignment(placing, scale_error, fits, clarity, copies, len(tried) - len(fits))


def _proposals(
    model: Model, search: Search, hypotheses: Sequence[Hypothesis], judges: Sequence[Search]
) -> Iterator[Placing]:
    """The best few poses in one view, each at the scale that suits some other views."""
    poses = np.reshape([one.fit.camera_from_part for one in hypotheses], (-1, 4, 4))
    others = [one for one in judges if one is not search][::2]
    for pose in poses[model.distinct(poses, SAME)[:PROPOSALS]]:
        starts = [Placing.seen(search.frame, pose, scale) for scale in SCALES]
        yield max(starts, key=lambda start: _score(_fits(model, others, start, ROUGH_LINES, SLIDE)))


def _spread(searches: Sequence[Search], most: int) -> list[Search]:
    return [searches[some[len(some) // 2]] for some in np.array_split(range(len(searches)), most) if len(some)]


def _look_alikes(model: Model) -> Array:
    """(N, 4, 4) turns after which the model fills about the same box. A search may have missed what they hide."""
    still = np.eye(4)[None]
    box = model.principal_box
    turns = [*still, *flipped(model, still), *spun(model, still, SPINS)]
    for k, axis in enumerate(box.rotation.T):
        if np.ptp(np.delete(model.principal_extents, k)) < SAME * model.diameter:
            turns += [turn_about(box.translation, way * axis * np.pi / 2).matrix for way in (-1, 1)]
    poses = np.array(turns)
    return poses[model.distinct(poses, SAME)[1:]]


def _score(fits: dict[int, Fit]) -> float:
    """The log likelihood ratio of the views, by length. It is capped, lest what fits outvote what is missing."""
    total = 0.0
    for fit in fits.values():
        lines = fit.lines[fit.lines["count"] != UNSEEN]
        ratios = 1 - lines["detection"] + lines["detection"] * np.minimum(lines["ratio"], CLEAREST)
        total += np.log(ratios) @ (lines["span"] * lines["alone"])
    return total


def _fits(model: Model, searches: Sequence[Search], placing: Placing, lines: int, reach: float = 0.0) -> dict[int, Fit]:
    """In each view that shows the part. With a `reach` in pixels the placing is only a start; without, a belief."""
    fits = {}
    for number, search in enumerate(searches):
        sight = search.sight
        pose = placing.in_view(search.frame)
        if model.centre_at(pose)[2] < model.diameter / 2:
            continue
        covariance = placing.covariance_in(search.frame)
        by_arm = 3 * math.sqrt(covariance[0, 0] + covariance[1, 1]) * sight.focal / pose[2, 3]
        widest = max(reach, min(by_arm, 2 * SLIDE), NUDGE)
        appearance = first_appearance(model.contours, model.colour_components, pose, sight)
        start = slide(model.contours, pose, sight, appearance, widest, SLIDING)
        covariance += inverse(weakly_near(model, start, FREE if reach else HELD).information)
        fit = fit_pose(model, sight, start, Prior(pose, inverse(covariance)), None, lines, NUDGE + bool(reach))
        if np.count_nonzero(fit.lines["count"] != UNSEEN) > IN_VIEW * len(fit.lines):
            fits[number] = fit
    return fits
