"""Fit the verification weights on generated parts and scenes, and report their reliability on others.

    python -m tests.weights [--libraries 60] [--held-out 20] [--rounds 2]

What the search passes from stage to stage depends on the weights, so each round starts from the last one's. With no
rounds, the file is only tested.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from cell.core.files import atomic_write
from cell.finding.verification import WEIGHTS
from tests.weights.fitting import JUDGES, fitted, with_unforeseen
from tests.weights.worker import HELD_OUT, tally_of

BINS = (0.3, 0.5, 0.7, 0.9, 0.99, 1.0001)
REGION_95 = 12.59  # χ² of six degrees of freedom


def tallies_of(seeds):
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:  # fresh processes read the new weights
        return list(pool.map(tally_of, seeds))


def save(tallies):
    rows = {question: [row for tally in tallies for row in tally.rows.get(question, ())] for question in JUDGES}
    rows["flaws"] = with_unforeseen(rows["answering"])
    judges = {question: fitted(question, rows[question]) for question in JUDGES}
    blocks = (
        f' "{question}": {{\n' + ",\n".join(f'  "{name}": {json.dumps(row)}' for name, row in table.items()) + "\n }"
        for question, table in judges.items()
    )
    with atomic_write(Path(str(WEIGHTS))) as file:
        file.write(("{\n" + ",\n".join(blocks) + "\n}\n").encode())


def report(title, tallies):
    probabilities, right, distances, twins = np.array([answer for tally in tallies for answer in tally.answers]).T
    wanted = np.array([probability for tally in tallies for probability in tally.wanted])
    found, surely = np.mean(wanted > 0), np.mean(wanted >= 0.9)
    print(f"{title}: of {len(wanted)} parts in clear view, {found:.0%} found, {surely:.0%} surely")
    for low, high in pairwise(BINS):
        if (chosen := (low <= probabilities) & (probabilities < high)).any():
            stated, measured = probabilities[chosen].mean(), right[chosen].mean()
            print(f"  p {low:.2f} to {high:.2f}: {chosen.sum():4} answers, stated {stated:.3f}, right {measured:.3f}")
    sure = probabilities >= 0.9
    print(
        f"  of {sure.sum()} sure answers {np.sum(right[sure] == 0)} are wrong, {twins[sure].sum():.0f} on unknown twins"
    )
    print(f"  the 95% region holds {np.mean(distances[right > 0] < REGION_95):.0%} of the right poses")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--libraries", type=int, default=40, help="of three or four parts each, to fit on")
    parser.add_argument("--held-out", type=int, default=20, help="libraries to report on")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    count = arguments.libraries
    for _ in range(arguments.rounds):
        save(tallies_of([*range(count), *range(6 * count, 7 * count, 6)]))  # and a sixth as many more plain ones
    report("Held out", tallies_of(range(HELD_OUT, HELD_OUT + arguments.held_out)))


if __name__ == "__main__":
    main()
