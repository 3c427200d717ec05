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
from cell.finding.tally import count_in_picture

LEAST_PROBABILITY = 0.3
LEAST_ALTERNATIVE = 0.01


@dataclass(frozen=True, eq=False)
class Reading:
    """A fit, weighed against the picture's edges."""

    fit: Fit
    odds: float
    """Log odds that it is the part, and no unknown solid."""
    merit: float
    """Log likelihood, up to a constant that readings of the same edges share."""
    explains: Array
    """Which image points are its own."""


@dataclass(frozen=True, eq=False)
class Verdict:
    reading: Reading
    probability: float
    alternatives: list[tuple[Reading, float]]


def weigh(fit: Fit, edge_map: EdgeMap) -> Reading:
    edges = fit.model.edge_components
    explained, overrun, foreign, explains = count_in_picture(edges, fit.camera_from_part, edge_map)
    foreign = min(foreign, 3.0) if fit.model.from_cad else foreign
    familiar = math.log(min(fit.model.scanned[seen_from(edges, fit.camera_from_part)], 1) + 0.01)
    odds = (
        9.5 * math.log1p(min(explained, 20))
        + 8 * fit.share
        - 6 * fit.miss
        - 12 * overrun / (explained + 1)
        - 10 * foreign / (explained + foreign + 1)
        # A search in six axes has more freedom to line edges up, above all from where the model knows little.
        + (2 * familiar - 20.5 if fit.support else 5 * familiar - 23.5)
    )
    merit = 2.2 * explained - 4 * fit.missing - 1.6 * foreign - 2.6 * overrun
    # A model with hundreds of edges explains many by chance, so too small a share refutes any count.
    return Reading(fit, min(odds, 40 * (fit.share - 0.42)), merit, explains)


def decide(readings: Sequence[Reading]) -> list[Verdict]:
    """The parts that are there. Readings that claim the same image edges, or the same space, compete."""
    left, verdicts = sorted((reading for reading in readings if reading.odds > -6), key=lambda r: -r.merit), []
    while left:
        best, rivals = left[0], [left[0]]
        contested = [reading for reading in left[1:] if _compete(best, reading)]
        for reading in contested:
            if not any(is_same(reading.fit, rival.fit) for rival in rivals):
                rivals.append(reading)
        if best.odds <= 0:
            # What fits worse than a likely stranger is no part either; what fits as well has its own turn.
            left = [other for other in left[1:] if other not in contested or other.merit > best.merit - 4]
            continue
        left = [reading for reading in left[1:] if reading not in contested]
        shares = np.exp([rival.merit - best.merit for rival in rivals])
        shares *= 1 / (1 + math.exp(-best.odds)) / shares.sum()
        others = [
            (rival, float(share))
            for rival, share in zip(rivals[1:], shares[1:], strict=True)
            if share > LEAST_ALTERNATIVE
        ]
        if shares[0] > LEAST_PROBABILITY:
            verdicts.append(Verdict(best, float(shares[0]), others))
    return verdicts


def is_same(first: Fit, second: Fit) -> bool:
    return (
        first.model is second.model
        and first.model.apart(first.camera_from_part[None], second.camera_from_part)[0] < 0.1
    )


def overlap(first: Fit, second: Fit) -> bool:
    """Whether two parts would stand in the same space."""
    gap = first.camera_from_part[:3] @ (*first.model.centre, 1) - second.camera_from_part[:3] @ (
        *second.model.centre,
        1,
    )
    thickness = np.ptp(first.model.bounds, axis=0).min() + np.ptp(second.model.bounds, axis=0).min()
    return bool(np.linalg.norm(gap) < 0.4 * thickness)


def _compete(first: Reading, second: Reading) -> bool:
    shared = np.count_nonzero(first.explains & second.explains)
    fewer = min(np.count_nonzero(first.explains), np.count_nonzero(second.explains))
    return shared > 0.3 * fewer or overlap(first.fit, second.fit)
