"""A way round obstacles in joint space, by RRT-Connect (Kuffner and LaValle, 2000). Seeded, so plans repeat."""

from collections.abc import Callable

import numpy as np

from cell.core.arrays import Array

ROUNDS = 1500
STRIDE = 0.08
"""How far a tree grows at a time, as a share of the joints' ranges."""

IsClear = Callable[[Array, Array], bool]


def find_detour(start: Array, goal: Array, lower: Array, upper: Array, is_clear: IsClear) -> list[Array] | None:
    """Few postures, from the one after `start` to `goal`, that clear straight lines join."""
    random, ranges = np.random.default_rng(0), upper - lower
    # A tree is its paths from the root.
    trees = [[[start]], [[goal]]]

    def grow(tree: list[list[Array]], target: Array) -> list[Array]:
        """Step from the nearest posture towards the target for as long as the way is clear."""
        distances = np.linalg.norm((np.array([path[-1] for path in tree]) - target) / ranges, axis=1)
        path = tree[distances.argmin()]
        for posture in np.linspace(path[-1], target, int(distances.min() / STRIDE) + 2)[1:]:
            if not is_clear(path[-1], posture):
                break
            tree.append(path := [*path, posture])
        return path

    for turn in range(ROUNDS):
        # Early targets lie near the straight line, so that a small obstacle gets a small detour.
        on_line, anywhere = start + random.random() * (goal - start), random.uniform(lower, upper)
        one = grow(trees[turn % 2], on_line + min(0.2 + turn / 50, 1) * (anywhere - on_line))
        other = grow(trees[1 - turn % 2], one[-1])
        if np.array_equal(one[-1], other[-1]):
            outward, inward = (other, one) if turn % 2 else (one, other)
            return _shortened(outward + inward[-2::-1], is_clear)
    return None


def _shortened(path: list[Array], is_clear: IsClear) -> list[Array]:
    kept = [0]
    while (here := kept[-1]) < len(path) - 1:
        kept.append(next((i for i in range(len(path) - 1, here + 1, -1) if is_clear(path[here], path[i])), here + 1))
    return [path[i] for i in kept[1:]]
