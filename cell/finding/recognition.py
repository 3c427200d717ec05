"""Bayes' rule over models, poses and "none of these".

The hard "none" is no empty table but an unknown solid, with which the search has lined up as many edges as it could.
One judge gives a hypothesis's odds against that, and another the odds between two hypotheses about one thing. A third
makes the answer's probability of both, and allows for the rival that nobody proposed: a twin that was never learned.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.cues.likelihood import chance
from cell.features.edge_map import EdgeMap
from cell.finding.conflict import conflict_of
from cell.finding.explanation import explain, in_dispute, own_edges, region_in_dispute, silhouette_of
from cell.finding.fit import FIT_EVIDENCE, Fit
from cell.finding.lookalikes import is_other_size
from cell.finding.verification import judge
from cell.mixture.components import PIECE

LEAST_PROBABILITY = 0.35  # of a thing that is reported though it may not be there at all
LEAST_PRESENCE = -1.0  # its log odds of being there
LEAST_ALTERNATIVE = 0.01
LEAST_ODDS = -6.0  # of a hypothesis that is still heard as a rival
PRESENT, LEAST_IF_PRESENT = 3.0, 0.2  # log odds from which a part is surely there, if in doubt how; the least reported
CERTAIN = 10.0  # log odds beyond which more says no more
SIZE_LEAD = 0.5  # log odds by which one of two sizes may lead: the better model wins, and not the true size
ONE_LIGHT = 0.5  # the share of its lead that a pose keeps over another that fits the same single scan well
SAME_EDGES = 0.75  # the share of their image edges that they then have in common
USUAL_FLAW = 2.0  # the `mismatch` that light alone gives one right answer in five
RICH = 25.0  # edges explained, from which flaws count in proportion
FLAWED = 0.45  # the least share of its probability that a flaw leaves an answer: the part or its twin is there
CLEARLY_FOUND = 0.65  # the share of the contour
SLIGHT = 0.25  # edges in dispute that say nothing yet
SLIVER = 0.01  # the share of an area in dispute that says nothing yet
EXACTNESS = 12.0  # log odds that the whole contour is worth, between fits of one pose
SAME = 0.1  # diameters within which two poses are one
SHARED_EDGES = 0.3  # of the fewer image edges of two hypotheses: with more in common, they are about one thing
SHARED_SPACE = 0.4  # of two thicknesses together: nearer centres would be inside one another
PRESENCE_LOST = 2.0  # log odds, at most, by which a thing is less surely there when a rival beats its likeliest pose
OTHER_HUES = 0.2  # the difference in `hues_differ` from which colour tells two sizes apart
UNDISPUTED = 3.0  # edges a view that are added to those in dispute, so that a few make no large share


class Scrutiny(NamedTuple):
    """Evidence that only a finalist is worth. The first three are as in `Explanation`."""

    explained: float
    running_on: float
    foreign: float
    seating: float
    """As in `Fit`."""
    unlearned: float
    """`foreign` again if the part was scanned. One from CAD may bear print that its model lacks."""
    conflict: float
    """As `conflict_of` gives it."""


class Dispute(NamedTuple):
    """What tells two hypotheses apart: the first's evidence less the second's."""

    disputed_found: float
    disputed_missing: float
    """Of the contours that only one of them expects, as shares of all that is in dispute."""
    clearly_found: float
    clearly_missing: float
    """The same as amounts, and weighted by how completely the rest is found: in a clear image every edge tells."""
    odds: float
    colours: float
    regions: float
    """As `region_in_dispute` gives it, under a square root."""
    relief: float
    shading: float
    """As in `ShadingEvidence`."""


class Blemishes(NamedTuple):
    """The worst local disagreements of a hypothesis, named as in its evidence. They are what gives a near twin away."""

    missing_patch: float
    missing_feature: float
    spill_patch: float
    foreign_patch: float
    unlearned_patch: float
    conflict: float
    mismatch: float
    """The missing and the spilling patch and the conflict together, in a clear image, beyond what is usual."""
    pose_std: float
    guessed_rest: float
    carved: float
    rounded: float
    """These four make a pose less exact. A rounded scan rests on the outline of its carved surface."""


class Standing(NamedTuple):
    """How the best hypothesis about one thing stands."""

    odds: float
    """That the thing is a known part."""
    lead: float
    """The log odds of this hypothesis against all its rivals together."""
    weaker: float
    """The less of the two."""


ANSWER_EVIDENCE = Standing._fields + Blemishes._fields
EVIDENCE = FIT_EVIDENCE + Scrutiny._fields


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A fit, weighed against the image's edges."""

    fit: Fit
    evidence: tuple[float, ...]
    """What the judge was given. It is kept for fitting the weights, as is a verdict's `standing`."""
    odds: float
    """Log odds that it is the part, and no unknown solid."""
    explains: Array
    """Which image points are its own."""
    looks: tuple[Fit | None, ...]
    """The fit in each of the views that were weighed."""
    blemishes: Blemishes
    ceiling: float = 1.0
    """The most probability that it may be given: one image cannot settle a size, and a part may have gone."""
    size_on_table: float = 1.0
    """The size, over its own, of a copy that would rest on the table and look the same."""
    unsupported: float = 0.0
    """What `odds` has lost because it leans or floats."""
    has_parallax: bool = False
    """Whether it was seen from two directions."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """The best hypothesis about one thing, its probability, and its rivals with theirs."""

    hypothesis: Hypothesis
    probability: float
    alternatives: list[tuple[Hypothesis, float]]
    standing: Standing | None = None


def weigh(fit: Fit, edge_map: EdgeMap) -> Hypothesis:
    """Gather all the evidence on a fit, and judge it."""
    model, pose = fit.model, fit.camera_from_part
    own = own_edges(model.contours, pose, edge_map, PIECE * model.resolution, max(0.9, 2 * fit.sigma))
    silhouette = silhouette_of(model.surface.vertices, model.surface.faces, pose, edge_map)
    explanation, conflict = explain(edge_map, own, silhouette), conflict_of(fit, edge_map, own)
    scanned, contours, patch = not model.from_cad, fit.contours, explanation.foreign_patch
    scrutiny = Scrutiny(*explanation[:3], fit.seating, scanned * explanation.foreign, conflict)
    evidence, clear = (*fit.evidence, *scrutiny), min(contours.found / CLEARLY_FOUND, 1.0) ** 4
    # Where edges lie thick, as many more are lost in a patch by chance.
    amounts = np.expm1([contours.missing_patch, contours.spill_patch, conflict])
    flaw = float(np.log1p(amounts / max(math.expm1(explanation.explained) / RICH, 1.0)).sum())
    blemishes = Blemishes(
        missing_patch=contours.missing_patch,
        missing_feature=contours.missing_feature,
        spill_patch=contours.spill_patch,
        foreign_patch=patch,
        unlearned_patch=scanned * patch,
        conflict=conflict,
        mismatch=max(clear * flaw**2 - USUAL_FLAW, 0.0),
        pose_std=fit.setting.pose_std,
        guessed_rest=fit.setting.guessed_rest,
        carved=model.is_carved,
        rounded=model.is_rounded_scan,
    )
    return Hypothesis(fit, evidence, judge("locating", EVIDENCE).log_odds(evidence), own, (fit,), blemishes)


def dispute(first: Hypothesis, second: Hypothesis) -> Dispute:
    """What both expect says nothing, however well it is found."""
    both = [(one, other) for one, other in zip(first.looks, second.looks, strict=True) if one and other]
    amounts = np.zeros((2, 2))
    colours = regions = relief = shading = 0.0
    for one, other in both:
        amounts += [_disputed(one, other), _disputed(other, one)]
        colours += one.colours.colours_agree - one.colours.colours_differ
        colours -= other.colours.colours_agree - other.colours.colours_differ
        if one.rendering and other.rendering:
            relief += one.shading.relief - other.shading.relief
            shading += one.shading.shading - other.shading.shading
            for histograms in (one.appearance.histograms, other.appearance.histograms):  # each vouches for itself
                regions += region_in_dispute(one.rendering, other.rendering, histograms) / 2
                regions -= region_in_dispute(other.rendering, one.rendering, histograms) / 2
    # The light makes and unmakes edges, so the more there is in dispute, the larger a balance can be by chance.
    views = max(len(both), 1)
    found, missing = math.sqrt(views) * (amounts[0] - amounts[1]) / (amounts.sum() + UNDISPUTED * views)
    clear = max(first.fit.contours.found, second.fit.contours.found) ** 2
    clearly_found, clearly_missing = clear * (np.sqrt(amounts[0] + SLIGHT) - np.sqrt(amounts[1] + SLIGHT))
    return Dispute(
        disputed_found=found,
        disputed_missing=missing,
        clearly_found=clearly_found,
        clearly_missing=clearly_missing,
        odds=first.odds - second.odds,
        colours=colours / views,
        regions=regions / math.sqrt(abs(regions) + SLIVER),
        relief=relief / math.sqrt(views),
        shading=shading / math.sqrt(views),
    )


def _disputed(mine: Fit, theirs: Fit) -> tuple[float, float]:
    return in_dispute(mine.lines, theirs.lines, mine.model.breadth, mine.sight.focal, mine.camera_from_part[2, 3])


def rivalry(first: Hypothesis, second: Hypothesis) -> str:
    """Which judge decides. A scan has learned some of its light too, so what tells two of its poses apart says less."""
    model = first.fit.model
    return "scanned_rivals" if model is second.fit.model and not model.from_cad else "rivals"


def lead(first: Hypothesis, second: Hypothesis) -> float:
    """Log odds of one hypothesis against a rival."""
    odds = judge(rivalry(first, second), Dispute._fields).log_odds(dispute(first, second))
    shows_size = first.has_parallax or second.has_parallax or first.fit.support or second.fit.support
    if not shows_size and _differ_in_size_alone(first, second):
        return min(max(odds, -SIZE_LEAD), SIZE_LEAD)
    return ONE_LIGHT * odds if _may_differ_in_light_alone(first, second) else odds


def _may_differ_in_light_alone(first: Hypothesis, second: Hypothesis) -> bool:
    """A part that was scanned once has a lit side and a shaded one, which the next light may exchange."""
    model = first.fit.model
    is_of_one_scan = model is second.fit.model and model.is_carved and len(model.rests) < 2
    return is_of_one_scan and min(first.odds, second.odds) > PRESENT


def _differ_in_size_alone(first: Hypothesis, second: Hypothesis) -> bool:
    one, other = first.fit, second.fit
    differ_in_hue = abs(one.colours.hues_differ - other.colours.hues_differ) > OTHER_HUES
    if differ_in_hue or not is_other_size(one.model, other.model):
        return False
    return bool(
        np.count_nonzero(first.explains & second.explains)
        > SAME_EDGES * min(first.explains.sum(), second.explains.sum())
    )


def decide(
    hypotheses: Sequence[Hypothesis], least_odds: float = LEAST_PRESENCE, least: float = LEAST_PROBABILITY
) -> list[Verdict]:
    """The parts that are there. Hypotheses that claim the same image edges, or the same space, compete.

    A thing is reported if its log odds pass `least_odds`, and the probability of its best pose passes `least`.
    """
    left, verdicts = sorted((one for one in hypotheses if one.odds > LEAST_ODDS), key=lambda one: -one.odds), []
    while left and left[0].odds > least_odds:
        best = left[0]
        for rival in rivals_of(best, left):
            best = rival if lead(rival, best) > 0 else best
        rivals = rivals_of(best, left)
        ratios = np.exp(np.clip([-lead(best, rival) for rival in rivals], None, 50))
        # Whichever of them it is, the likeliest shows that it is no stranger.
        odds, margin = max(best.odds, left[0].odds - PRESENCE_LOST), -math.log(ratios.sum() + math.exp(-CERTAIN))
        standing = Standing(min(odds, CERTAIN), margin, min(odds, margin))
        # No judge may make it likelier than its share among the known rivals, or than that it is there at all.
        probability = min(_answer(standing, best.blemishes), chance(standing.weaker), best.ceiling)
        best = _most_exact(best, left)
        if _is_reported(probability, odds, margin, least):
            others = sorted(zip(rivals, (probability * ratios).tolist(), strict=True), key=lambda other: -other[1])
            verdicts.append(Verdict(best, probability, [one for one in others if one[1] > LEAST_ALTERNATIVE], standing))
        left = [one for one in left[1:] if not compete(best, one)]
    return verdicts


def _is_reported(probability: float, odds: float, margin: float, least: float) -> bool:
    """A thing that may not be there at all must pass `least` with its presence and its pose together."""
    if odds > PRESENT:
        return probability > min(least, LEAST_IF_PRESENT)
    return min(probability, chance(odds) * chance(margin)) > least


def _most_exact(best: Hypothesis, others: Sequence[Hypothesis]) -> Hypothesis:
    """Of the fits of one pose. The judges know a part from a stranger, but the edges know best where it lies."""
    alike = (one for one in others if bool(one.fit.support) == bool(best.fit.support) and one.ceiling >= best.ceiling)
    same = [best, *(one for one in alike if one is not best and is_same(one.fit, best.fit))]
    return max(same, key=lambda one: one.odds + EXACTNESS * one.fit.contours.found)


def _answer(standing: Standing, blemishes: Blemishes) -> float:
    flawed, flawless = (chance(judge("flaws", ("mismatch",)).log_odds([size])) for size in (blemishes.mismatch, 0.0))
    return chance(judge("answering", ANSWER_EVIDENCE).log_odds(standing, blemishes)) * max(flawed / flawless, FLAWED)


def best_of_each(hypotheses: Sequence[Hypothesis], least: float = 0.0) -> list[Hypothesis]:
    """The likeliest hypothesis about each thing, if its log odds pass `least`."""
    best: list[Hypothesis] = []
    for one in sorted(hypotheses, key=lambda one: -one.odds):
        if one.odds > least and not any(compete(one, other) for other in best):
            best.append(one)
    return best


def rivals_of(hypothesis: Hypothesis, others: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that compete with it, without repeats."""
    distinct = [hypothesis]
    for other in others:
        if compete(hypothesis, other) and not any(is_same(other.fit, known.fit) for known in distinct):
            distinct.append(other)
    return distinct[1:]


def is_same(first: Fit, second: Fit, within: float = SAME) -> bool:
    """Whether two fits are of one model at one pose."""
    model = first.model
    return model is second.model and model.apart(first.camera_from_part[None], second.camera_from_part)[0] < within


def overlap(first: Fit, second: Fit) -> bool:
    """Whether two parts would stand in the same space."""
    return math.dist(first.centre, second.centre) < SHARED_SPACE * (first.model.thickness + second.model.thickness)


def apart_in_image(first: Fit, second: Fit) -> float:
    """The angle between two parts' centres, in units of their mean apparent diameter."""
    (x, y, depth), (u, v, other_depth) = first.centre, second.centre
    size = abs(first.model.diameter / depth + second.model.diameter / other_depth) / 2
    return math.hypot(x / depth - u / other_depth, y / depth - v / other_depth) / size


def compete(first: Hypothesis, second: Hypothesis) -> bool:
    """Whether they cannot both be true."""
    if apart_in_image(first.fit, second.fit) > 1:
        return False
    shared = np.count_nonzero(first.explains & second.explains)
    fewer = min(np.count_nonzero(first.explains), np.count_nonzero(second.explains))
    return bool(shared > SHARED_EDGES * fewer) or overlap(first.fit, second.fit)
