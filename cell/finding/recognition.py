"""Bayes' rule over models, poses and "none of these".

The hard "none" is no empty table but an unknown solid, with which the search has lined up as many edges as it could.
Its odds against a true part are a logistic model of the tally, and so are the odds between two readings of the same
edges. `tests/benchmarks/recognition.py` checks both.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.features.edge_map import EdgeMap
from cell.finding.fit import Fit
from cell.finding.probes import seen_from
from cell.finding.tally import count_in_dispute, count_in_picture
from cell.mixture.likelihood import chance

LEAST_PROBABILITY = 0.3
LEAST_ALTERNATIVE = 0.01
LEAST_SHARE = 0.35  # of the edges that a pose expects
LEAST_ODDS = -6.0  # of a reading that is still heard as a rival


@dataclass(frozen=True, eq=False)
class Reading:
    """A fit, weighed against the picture's edges."""

    fit: Fit
    odds: float
    """Log odds that it is the part, and no unknown solid."""
    explains: Array
    """Which image points are its own."""
    looks: tuple[Fit | None, ...]
    """The fit in each of the views that were weighed."""


@dataclass(frozen=True, eq=False)
class Verdict:
    reading: Reading
    probability: float
    alternatives: list[tuple[Reading, float]]


def weigh(fit: Fit, edge_map: EdgeMap) -> Reading:
    edges = fit.model.edge_components
    explained, foreign, explains = count_in_picture(edges, fit.camera_from_part, edge_map)
    foreign = min(foreign, 3.0) if fit.model.from_cad else foreign
    familiar = math.log(min(fit.model.scanned[seen_from(edges, fit.camera_from_part)], 1) + 0.01)
    odds = (
        3.2 * math.log1p(min(explained, 20))
        + 12.3 * math.log1p(min(fit.found, 18))
        + 8 * fit.share
        + 10 * max(fit.share - 0.8, 0) * bool(fit.support)  # a plain part has no more to show than all it has
        - 2.3 * fit.miss
        - 16 * foreign / (explained + foreign + 1)
        # A search in six axes has more freedom to line edges up, above all from where the model knows little.
        + (fit.seating + 2 * familiar - 35 if fit.support else 4 * familiar - 37.3)
    )
    # A model with hundreds of edges finds many by chance, so too small a share refutes any count.
    needed = min(LEAST_SHARE + 0.005 * max(fit.found - 10, 0), 0.45)
    return Reading(fit, min(odds, 40 * (fit.share - needed)), explains, (fit,))


def lead(first: Reading, second: Reading) -> float:
    """Log odds of one reading against a rival. What both expect says nothing, however well it is found."""
    balance = disputed = 0.0
    for one, other in zip(first.looks, second.looks, strict=True):
        for sign, mine, theirs in ((1, one, other), (-1, other, one)):
            if mine and theirs:
                depth = mine.camera_from_part[2, 3]
                found, missing = count_in_dispute(mine.probes, theirs.probes, mine.model.breadth, mine.focal, depth)
                balance, disputed = balance + sign * (found - 0.35 * missing), disputed + found + missing
    # The light makes and unmakes edges, so the more there is in dispute, the larger a balance can be by chance.
    views = sum(bool(one and other) for one, other in zip(first.looks, second.looks, strict=True))
    by_edges = 20 * math.sqrt(views) * balance / (disputed + 3 * max(views, 1))
    return by_edges + 0.5 * (min(first.odds, 0) - min(second.odds, 0))


def decide(readings: Sequence[Reading]) -> list[Verdict]:
    """The parts that are there. Readings that claim the same image edges, or the same space, compete."""
    left, verdicts = sorted((reading for reading in readings if reading.odds > LEAST_ODDS), key=lambda r: -r.odds), []
    while left and left[0].odds > 0:
        best = left[0]
        for rival in _rivals(best, left):
            best = rival if lead(rival, best) > 0 else best
        rivals = _rivals(best, left)
        shares = np.exp([0, *(-lead(best, rival) for rival in rivals)])
        # Whichever of them it is, the likeliest shows that it is no stranger.
        shares *= chance(max(best.odds, left[0].odds - 2)) / shares.sum()
        others = sorted(zip(rivals, shares[1:].tolist(), strict=True), key=lambda other: -other[1])
        if shares[0] > LEAST_PROBABILITY:
            verdicts.append(
                Verdict(best, float(shares[0]), [other for other in others if other[1] > LEAST_ALTERNATIVE])
            )
        left = [reading for reading in left[1:] if not _compete(best, reading)]
    return verdicts


def best_of_each(readings: Sequence[Reading], least: float = 0.0) -> list[Reading]:
    """The likeliest reading of each thing whose log odds pass `least`."""
    best: list[Reading] = []
    for reading in sorted(readings, key=lambda reading: -reading.odds):
        if reading.odds > least and not any(_compete(reading, other) for other in best):
            best.append(reading)
    return best


def _rivals(reading: Reading, readings: Sequence[Reading]) -> list[Reading]:
    distinct = [reading]
    for other in readings:
        if _compete(reading, other) and not any(is_same(other.fit, known.fit) for known in distinct):
            distinct.append(other)
    return distinct[1:]


def is_same(first: Fit, second: Fit) -> bool:
    return (
        first.model is second.model
        and first.model.apart(first.camera_from_part[None], second.camera_from_part)[0] < 0.1
    )


def overlap(first: Fit, second: Fit) -> bool:
    """Whether two parts would stand in the same space."""
    return math.dist(first.centre, second.centre) < 0.4 * (first.model.thickness + second.model.thickness)


def _compete(first: Reading, second: Reading) -> bool:
    (x, y, depth), (u, v, other_depth) = first.fit.centre, second.fit.centre
    reach = (first.fit.model.diameter / depth + second.fit.model.diameter / other_depth) / 2
    if math.hypot(x / depth - u / other_depth, y / depth - v / other_depth) > abs(reach):
        return False
    shared = np.count_nonzero(first.explains & second.explains)
    fewer = min(np.count_nonzero(first.explains), np.count_nonzero(second.explains))
    return bool(shared > 0.3 * fewer) or overlap(first.fit, second.fit)
