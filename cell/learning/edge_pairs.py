"""Proposals for laying one model on another: motions that lay a pair of its edges on a pair of the same shape."""

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.mixture.components import Components

SAMPLE = 250  # components of each model whose pairs are tried
DRAWS = 30  # pairs, of which the most telling is tried
SAME_LENGTH, SAME_COSINE = 0.4, 0.07  # within which pairs have one shape, the first in components
MOST_MATCHES = 150  # for one pair
VOTERS, CELLS = 60, 80  # components that rank the motions, and the most cells across the grid in which they do
CONTENDING = 0.6  # of the best motion's share


def motions_by_pairs(fixed: Components, moving: Components, step: float, tries: int, least_share: float) -> Array:
    """(N, 4, 4) fixed_from_moving that lay `least_share` of the edges near others, the best first.

    Components are `step` long, and `tries` pairs of the moving ones are sought.
    """
    motions = _proposals(fixed.on_longest_strands(SAMPLE), moving.on_longest_strands(SAMPLE), step, tries)
    shares = _rough_shares(fixed.means, moving.thinned(VOTERS).means, motions, step)
    good = np.count_nonzero(shares >= max(least_share, CONTENDING * shares.max(initial=0)))
    return motions[np.argsort(-shares, kind="stable")[:good]]


def _proposals(fixed: Components, moving: Components, step: float, tries: int) -> Array:
    first, second = np.nonzero(~np.eye(fixed.size, dtype=bool))
    lengths = np.linalg.norm(fixed.means[second] - fixed.means[first], axis=1)
    shapes, frames = _pair_shapes(moving, *np.random.default_rng(0).integers(moving.size, size=(2, DRAWS * tries)))
    length, first_cosine, _, mutual_cosine = shapes.T
    # Long pairs whose tangents cross the line between them, and each other, fix a motion best.
    telling = length * (1 - first_cosine**2) * (1.2 - mutual_cosine**2)
    motions = [np.empty((0, 4, 4))]
    for best in DRAWS * np.arange(tries) + telling.reshape(tries, DRAWS).argmax(axis=1):
        near = np.flatnonzero(np.abs(lengths - length[best]) < SAME_LENGTH * step)
        theirs, their_frames = _pair_shapes(fixed, first[near], second[near])
        alike = (np.abs(theirs - shapes[best])[:, 1:] < SAME_COSINE).all(axis=1)
        matching = their_frames[alike][:: alike.sum() // MOST_MATCHES + 1]
        for flip in (1, -1) if first_cosine[best] < 0.1 else (1,):  # a tangent has no sense of its own
            motions.append(matching * (1, flip, flip, 1) @ Pose(frames[best]).inverse().matrix)
    return np.concatenate(motions)


def _rough_shares(fixed: Array, moving: Array, motions: Array, step: float) -> Array:
    """For each motion, the share of the moving points that land in a cell beside a fixed one."""
    cell = max(0.8 * step, float(np.linalg.norm(np.ptp(fixed, axis=0))) / CELLS)
    low = fixed.min(axis=0) - 3 * cell
    occupied = np.zeros(((fixed.max(axis=0) - low) / cell).astype(int) + 4, bool)
    for corner in np.ndindex(2, 2, 2):
        occupied[tuple(((fixed - low) / cell - 0.5 + corner).astype(int).T)] = True
    places = ((motions[:, :3, :3] @ moving.T + motions[:, :3, 3:] - low[:, None]) / cell).astype(int)
    cells = np.ravel_multi_index(tuple(places.swapaxes(0, 1)), occupied.shape, mode="clip")
    return occupied.flat[cells].mean(axis=1)


def _pair_shapes(edges: Components, first: Array, second: Array) -> tuple[Array, Array]:
    """What no motion changes about pairs: their length and three unsigned cosines. Then a frame fixed to each."""
    gaps = edges.means[second] - edges.means[first]
    lengths = np.linalg.norm(gaps, axis=1, keepdims=True) + 1e-12
    x, a, b = gaps / lengths, edges.tangents[first], edges.tangents[second]
    cosines = np.column_stack([np.einsum("ni,ni->n", *pair) for pair in ((a, x), (b, x), (a, b))])
    y = np.copysign(1, cosines[:, :1]) * (a - cosines[:, :1] * x) / np.sqrt(1 + 1e-9 - cosines[:, :1] ** 2)
    frames = np.zeros((len(x), 4, 4))
    frames[:, :3], frames[:, 3, 3] = np.stack([x, y, np.cross(x, y), edges.means[first] + gaps / 2], axis=2), 1
    return np.hstack([lengths, np.abs(cosines)]), frames
