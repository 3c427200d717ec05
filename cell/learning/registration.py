"""The rigid motions that lay one model's edges on another's. A model laid on itself gives its symmetries."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.learning.grouping import clusters_of, turns_a_corner
from cell.mixture.components import Components
from cell.mixture.directions import turned_directions
from cell.mixture.model import Model

SAMPLE = 250  # components of the fixed model whose pairs are tried
TRIES = 12  # pairs of the moving one
MOST_MOTIONS = 40


@dataclass(frozen=True, eq=False)
class Overlay:
    fixed_from_moving: Pose
    partners: Array
    """For each moving component, the fixed one on the same edge, or -1."""
    missing: Array
    """Which moving components are sure edges, and lie where the fixed scan would have seen one but did not."""


class Registrar:
    """Lays other models on a fixed one."""

    def __init__(self, fixed: Model) -> None:
        self._fixed, self._edges = fixed, fixed.edge_components
        self._tree, self._step = KDTree(self._edges.means), float(np.median(self._edges.lengths))

    def overlays(self, moving: Model, least_share: float, tries: int = TRIES) -> list[Overlay]:
        """The distinct motions under which about `least_share` of the moving components or more find a partner."""
        edges = moving.edge_components
        sample = edges.thinned(60)
        motions = self._proposals(edges, tries)
        shares = self._rough_shares(motions, sample)
        good = np.count_nonzero(shares >= max(least_share, 0.6 * shares.max(initial=0)))
        motions = motions[np.argsort(-shares, kind="stable")[:good]]
        found: list[Overlay] = []
        for _ in range(MOST_MOTIONS):
            if not len(motions):
                break
            motion = self.refined(Pose(motions[0]), sample)
            rivals = np.array([motion.matrix, *(overlay.fixed_from_moving.matrix for overlay in found)])
            if not _alike(rivals[1:], motion.matrix, moving).any():
                found.append(self.overlay(moving, self.refined(motion, edges.thinned(400), 2)))
            motions = motions[~(_alike(motions, motions[0], moving) | _alike(motions, motion.matrix, moving))]
        return [overlay for overlay in found if (overlay.partners >= 0).mean() >= least_share]

    def overlay(self, moving: Model, fixed_from_moving: Pose) -> Overlay:
        edges, step = moving.edge_components, self._step
        means, tangents = fixed_from_moving.apply(edges.means), edges.tangents @ fixed_from_moving.rotation.T
        partners = self._partners(means, tangents, 0.35 * step)
        watched = np.minimum(self._fixed.scanned, 1)[turned_directions(fixed_from_moving.rotation.T)]
        own = np.minimum(moving.scanned, 1)
        breadth = edges.detection @ own / (255 * own.sum())
        sure = (edges.weights > 0.9) & (breadth > 0.2)
        sure &= (edges.detection @ watched > 255 * 0.2 * watched.sum()) & (partners < 0)
        for rests, points in ((moving.rests, edges.means), (self._fixed.rests, means)):
            if len(rests) == 1:  # edges on the table are learned only in part
                sure &= np.abs(points @ rests[0, :3] + rests[0, 3]) > 0.7 * step
        sure &= self._partners(means, tangents, 0.7 * step, reach=1.6) < 0
        sure[sure] = _make_features(edges.where(sure), breadth[sure], step)
        return Overlay(fixed_from_moving, partners, sure)

    def refined(self, motion: Pose, edges: Components, rounds: int = 5) -> Pose:
        """Iterated closest edges."""
        for tolerance in self._step * np.array([1.5, 1.0, 0.6, 0.35, 0.25])[-rounds:]:
            means = motion.apply(edges.means)
            partners = self._partners(means, edges.tangents @ motion.rotation.T, tolerance)
            means, partners = means[partners >= 0], partners[partners >= 0]
            along = self._edges.tangents[partners]
            across = np.eye(3) - along[:, :, None] * along[:, None, :]
            swings = np.cross((means - motion.translation)[:, None], across)
            lines = np.concatenate([across, swings], axis=2).reshape(-1, 6)
            misses = np.einsum("nij,nj->ni", across, self._edges.means[partners] - means).ravel()
            damping = np.diag(np.repeat([1e-2, 10 * self._step**2], 3))
            motion = motion.stepped(np.linalg.solve(lines.T @ lines + damping, lines.T @ misses))
        return motion

    def _partners(self, means: Array, tangents: Array, tolerance: float, reach: float = 1.0) -> Array:
        distances, near = self._tree.query(means, k=3, distance_upper_bound=reach * self._step + tolerance)
        near = np.minimum(near, self._edges.size - 1)
        gaps, theirs = means[:, None] - self._edges.means[near], self._edges.tangents[near]
        aside = (gaps * gaps).sum(axis=2) - (gaps * theirs).sum(axis=2) ** 2
        fits = (
            np.isfinite(distances) & (aside < tolerance**2) & (np.abs((theirs * tangents[:, None]).sum(axis=2)) > 0.85)
        )
        return np.where(fits.any(axis=1), near[np.arange(len(near)), fits.argmax(axis=1)], -1)

    def _proposals(self, edges: Components, tries: int) -> Array:
        """(N, 4, 4) motions, each of which lays a pair of moving components on a fixed pair of the same shape."""
        fixed = self._edges.on_longest_strands(SAMPLE)
        first, second = np.nonzero(~np.eye(fixed.size, dtype=bool))
        gaps = fixed.means[second] - fixed.means[first]
        lengths = np.sqrt(np.einsum("ni,ni->n", gaps, gaps))
        edges, random, motions = edges.on_longest_strands(SAMPLE), np.random.default_rng(0), [np.empty((0, 4, 4))]
        a, b = random.integers(edges.size, size=(2, 30 * tries))
        shapes, frames = _pair_shapes(edges, a, b)
        # Long pairs whose tangents cross the line between them, and each other, fix a motion best.
        telling = shapes[:, 0] * (1 - shapes[:, 1] ** 2) * (1.2 - shapes[:, 3] ** 2)
        for best in np.arange(0, len(a), 30) + telling.reshape(tries, 30).argmax(axis=1):
            near = np.flatnonzero(np.abs(lengths - shapes[best, 0]) < 0.4 * self._step)
            theirs, their_frames = _pair_shapes(fixed, first[near], second[near])
            alike = (np.abs(theirs - shapes[best])[:, 1:] < 0.07).all(axis=1)
            matching = their_frames[alike][:: alike.sum() // 150 + 1]
            for flip in (1, -1) if shapes[best, 1] < 0.1 else (1,):  # a tangent has no sense of its own
                motions.append(matching * (1, flip, flip, 1) @ Pose(frames[best]).inverse().matrix)
        return np.concatenate(motions)

    def _rough_shares(self, motions: Array, sample: Components) -> Array:
        cell = max(0.8 * self._step, self._fixed.diameter / 80)
        low = self._fixed.bounds[0] - 3 * cell
        occupied = np.zeros(((self._fixed.bounds[1] - low) / cell).astype(int) + 4, bool)
        for corner in np.ndindex(2, 2, 2):
            occupied[tuple(((self._edges.means - low) / cell - 0.5 + corner).astype(int).T)] = True
        places = ((motions[:, :3, :3] @ sample.means.T + motions[:, :3, 3:] - low[:, None]) / cell).astype(int)
        cells = np.ravel_multi_index(tuple(places.swapaxes(0, 1)), occupied.shape, mode="clip")
        return occupied.flat[cells].mean(axis=1)


def _make_features(edges: Components, breadth: Array, step: float) -> Array:
    """Which components make up a feature. A lone line that few views show is a shadow, or a round surface's outline."""
    groups = clusters_of(edges.means, 1.4 * step)
    return (np.bincount(groups)[groups] >= 3) & (turns_a_corner(edges.tangents, groups, 0.7) | (breadth > 0.6))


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


def _alike(motions: Array, motion: Array, model: Model) -> Array:
    gaps = motions - motion
    shifts = np.linalg.norm(gaps[:, :3] @ np.append(model.centre, 1), axis=1)
    return (np.linalg.norm(gaps[:, :3, :3], axis=(1, 2)) < 0.3) & (shifts < 0.1 * model.diameter)
