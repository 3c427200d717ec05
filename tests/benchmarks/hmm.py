"""Baum-Welch, scoring and decoding against hmmlearn, in CPU time: `python -m tests.benchmarks.hmm`."""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from cell.shapes.chain import Chain
from tests.shapes.peer import KINDS, as_hmmlearn, random_hmm, stacked

STATES, ITERATIONS = 5, 5


def compare(kind, count, length):
    rng = np.random.default_rng(0)
    truth, hmm = (random_hmm(kind, Chain.ergodic(STATES), rng) for _ in range(2))
    sequences = np.split(truth.sample(count * length, rng).values, count)
    peer, data = as_hmmlearn(hmm), stacked(sequences)
    jobs = [
        (
            lambda: hmm.fit(sequences, iterations=ITERATIONS, tolerance=0),
            lambda: as_hmmlearn(hmm, ITERATIONS).fit(*data),
        ),
        (lambda: hmm.log_likelihoods(sequences), lambda: peer.score(*data)),
        (lambda: hmm.decode(sequences), lambda: peer.decode(*data)),
    ]
    for pair in jobs:
        ours, theirs = (min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3)) for job in pair)
        yield f"{1e3 * ours:.2f} ms, {theirs / ours:.1f}×"


if __name__ == "__main__":
    print(f"| Emissions | Sequences × length | Baum-Welch, {ITERATIONS} iterations | Scoring | Decoding |")
    with threadpool_limits(1):
        for count, length in [(200, 10), (1000, 200), (1, 20_000)]:
            for kind in KINDS:
                print("|", " | ".join([kind, f"{count} × {length}", *compare(kind, count, length)]), "|", flush=True)
