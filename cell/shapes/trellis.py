"""Forward-backward and Viterbi, for every topology and every kind of emission.

The *trellis* is an array (states, observations) that starts as log-densities and is worked on in place. Its columns
`bounds[t]:bounds[t + 1]` are step t of every sequence that lasts so long, the longest first. The innermost loops thus
run across sequences, side by side in vector registers. Indices are unsigned, which spares them a test for sign.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel

NEGLIGIBLE = 1e-290  # a state less probable than this is out of reach: dividing by it could overflow

Lone: TypeAlias = Literal[True] | None
"""True for a single sequence. Being another type than None, it gets machine code without the innermost loops."""


class Links(NamedTuple):
    """The transitions that a chain allows, sorted by target. A ring or a band costs O(NT) in place of O(N²T)."""

    first: Array
    """(N + 1,): the links `first[j]:first[j + 1]` lead into state j."""
    sources: Array
    targets: Array
    probabilities: Array
    """(steps, links). The last row also serves all later steps."""


@kernel
def forward(start: Array, links: Links, trellis: Array, bounds: Array, lone: Lone, peaks: Array, totals: Array) -> None:
    """Leave P(state | the observations so far). An observation's density, given those before, is total × e^peak."""
    first, sources, _, probabilities = links
    priors = np.empty((len(start), bounds[1]))
    for t in range(len(bounds) - 1):
        before, now, running = bounds[max(t - 1, 0)], bounds[t], _running(bounds, t, lone)
        step = min(t, len(probabilities)) - 1
        for j in range(len(start)):
            initial = 0.0 if t else start[j]
            for s in range(running):
                priors[j, s] = initial
            for link in range(first[j], first[j + 1] if t else first[j]):
                source, probability = sources[link], probabilities[step, link]
                for s in range(running):
                    priors[j, s] += probability * trellis[source, before + s]
            # Scaling by the best state within reach keeps even a wild outlier from underflowing.
            for s in range(running):
                trellis[j, now + s] -= 0.0 if priors[j, s] > NEGLIGIBLE else np.inf
                peaks[now + s] = max(peaks[now + s], trellis[j, now + s])
        for j in range(len(start)):
            for s in range(running):
                trellis[j, now + s] = priors[j, s] * _decay(peaks[now + s] - trellis[j, now + s])
                totals[now + s] += trellis[j, now + s]
        for j in range(len(start)):
            for s in range(running):
                trellis[j, now + s] /= max(totals[now + s], NEGLIGIBLE)


@kernel
def backward(links: Links, trellis: Array, bounds: Array, lone: Lone) -> Array:
    """After `forward`, leave P(state | the whole sequence). Returns the expected passes along each link.

    This is the smoothing form of the backward pass, which needs neither the densities nor their scales.
    """
    first, sources, _, probabilities = links
    flows = np.zeros(probabilities.shape)
    gains, factors = np.zeros(bounds[1]), np.zeros((len(trellis), bounds[1]))
    for t in range(len(bounds) - 3, -1, -1):
        now, after, running = bounds[t], bounds[t + 1], _running(bounds, t + 1, lone)
        step = min(t, len(probabilities) - 1)
        for j in range(len(trellis)):
            for s in range(running):
                gains[s] = 0.0
            for link in range(first[j], first[j + 1]):
                source, probability = sources[link], probabilities[step, link]
                for s in range(running):
                    gains[s] += probability * trellis[source, now + s]
            for s in range(running):
                gains[s] = trellis[j, after + s] / max(gains[s], NEGLIGIBLE)
            for link in range(first[j], first[j + 1]):
                source, probability, flow = sources[link], probabilities[step, link], 0.0
                for s in range(running):
                    factors[source, s] += probability * gains[s]
                    flow += trellis[source, now + s] * gains[s]
                flows[step, link] += probability * flow
        for j in range(len(trellis)):
            for s in range(running):
                trellis[j, now + s] *= factors[j, s]
                factors[j, s] = 0.0
    return flows


@kernel
def viterbi(log_start: Array, log_links: Links, trellis: Array, bounds: Array, lone: Lone, path: Array) -> Array:
    """Put each observation's state on the best path into `path`. Returns the paths' log-probabilities."""
    first, sources, _, log_probabilities = log_links
    scores, best = np.empty(bounds[1]), np.empty(bounds[1])
    for t in range(len(bounds) - 1):
        before, now, running = bounds[max(t - 1, 0)], bounds[t], _running(bounds, t, lone)
        step = min(t, len(log_probabilities)) - 1
        for j in range(len(trellis)):
            initial = -np.inf if t else log_start[j]
            for s in range(running):
                best[s] = initial
            for link in range(first[j], first[j + 1] if t else first[j]):
                source, log_probability = sources[link], log_probabilities[step, link]
                for s in range(running):
                    best[s] = max(best[s], trellis[source, before + s] + log_probability)
            for s in range(running):
                trellis[j, now + s] += best[s]

    # Finding the winning link again, along the one path, is cheaper than storing it for every state.
    for t in range(len(bounds) - 2, -1, -1):
        now, after, step = bounds[t], bounds[t + 1], min(t, len(log_probabilities) - 1)
        continuing = bounds[min(t + 2, len(bounds) - 1)] - after
        for s in range(continuing, after - now):
            path[now + s] = trellis[:, now + s].argmax()
            scores[s] = trellis[path[now + s], now + s]
        for s in range(continuing):
            peak, winner, target = -np.inf, sources[0], path[after + s]
            for link in range(first[target], first[target + 1]):
                score = trellis[sources[link], now + s] + log_probabilities[step, link]
                winner, peak = sources[link] if score > peak else winner, max(peak, score)
            path[now + s] = winner
    return scores


@inner
def _running(bounds: Array, t: int, lone: Lone) -> Any:
    if lone is None:
        return bounds[t + 1] - bounds[t]
    return np.uint64(1)


@inner
def _decay(x: float) -> float:
    """e^-x for x ≥ 0, good to 1e-12: a Taylor series, squared ten times. Unlike `math.exp`, it vectorises."""
    value, small = 1.0, -min(x, 700.0) / 1024
    for order in range(15, 0, -1):
        value = 1 + value * (small * (1 / order))
    for _ in range(10):
        value *= value
    return value if x < 700 else 0.0
