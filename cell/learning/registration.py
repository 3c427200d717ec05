"""The rigid motions that lay one model on another, by edges and surfaces. On itself, they are its symmetries."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.learning.edge_pairs import motions_by_pairs
from cell.learning.grouping import clusters_of, turns_a_corner
from cell.learning.shell import motions_between, shell_of
from cell.mixture.components import FIRM, PIECE, Components
from cell.mixture.directions import turned_directions
from cell.mixture.model import Model

TRIES = 12  # pairs of edges that propose motions
MOST_MOTIONS, MOST_SURFACE_MOTIONS = 40, 12
COARSE, FINE = (1.5, 1.0, 0.6, 0.35, 0.25), (0.3, 0.25, 0.2)  # components: the tolerances of the rounds
FEWEST_EDGES = 12
SURFACE_WEIGHT = 0.35  # the error of an edge over that of a carved surface
USUAL_FLAWS = 0.12  # at which that halves
FLOOR_WEIGHT = 12.0  # the error of an edge over that of the table's plane
ON_A_FACE, NEARLY_FLAT = 1.0, 0.995  # pixels; the cosine of 6°
ONE_FEATURE = 2.1  # components between neighbours of one feature: EM spreads those of a faint edge apart
BELIED = 3  # coinciding components that one belied component outweighs


@dataclass(frozen=True, eq=False)
class Overlay:
    """One model laid on another."""

    fixed_from_moving: Pose
    partners: Array
    """For each moving edge component, the fixed one on the same edge, or -1."""
    missing: Array
    """Which moving components are sure edges, and lie where the fixed scan would have seen one but did not."""
    protrusions: Array
    """Pixels by which the moving surface's contacts are outside the fixed surface; empty unless both have one."""
    recoloured: float
    """The share of the moving surface that lands on another colour, where both scans looked."""
    gap: float
    """Pixels by which the surfaces fall short of each other's tables."""
    flaws: float
    """As in `Shell`, of both together. So much more may protrude though the motion is right."""

    @property
    def shared(self) -> float:
        """The share of the moving edges that have a partner."""
        return np.count_nonzero(self.partners >= 0) / max(len(self.partners), 1)

    @property
    def belied(self) -> float:
        """The share of the moving edges that are `missing`."""
        return np.count_nonzero(self.missing) / max(len(self.missing), 1)

    def protruding(self, pixels: float) -> float:
        """The share of the contacts that are farther outside than this."""
        return np.count_nonzero(self.protrusions > pixels) / max(len(self.protrusions), 1)


class Registrar:
    """Lays one model on another, which stays fixed."""

    def __init__(self, fixed: Model, moving: Model) -> None:
        self._fixed, self._moving, self._edges = fixed, moving, fixed.edge_components
        self._pixel = max(fixed.resolution, moving.resolution)
        self._tree, self._step = KDTree(self._edges.means), PIECE * fixed.resolution
        self._shells = (shell_of(fixed), shell_of(moving)) if fixed.mesh and moving.mesh else None

    def overlays(self, least_share: float, tries: int = TRIES) -> list[Overlay]:
        """The distinct motions that lay the surfaces together, or that give `least_share` of the edges a partner."""
        edges, found = self._moving.edge_components, []
        if min(edges.size, self._edges.size) >= FEWEST_EDGES:
            motions = motions_by_pairs(self._edges, edges, self._step, tries, least_share)
            found = self._distinct(motions, by_surface=False)
            found = [overlay for overlay in found if overlay.shared >= least_share]
        return found + self._distinct(motions_between(*self._shells), by_surface=True) if self._shells else found

    def _distinct(self, motions: Array, by_surface: bool) -> list[Overlay]:
        found: list[Overlay] = []
        moving = self._moving
        for _ in range(MOST_SURFACE_MOTIONS if by_surface else MOST_MOTIONS):
            if not len(motions):
                break
            motion = self.refined(Pose(motions[0]), 60, COARSE, by_surface, not by_surface)
            rivals = np.reshape([overlay.fixed_from_moving.matrix for overlay in found], (-1, 4, 4))
            if not _alike(rivals, motion.matrix, moving).any():
                found.append(self.overlay(self.refined(motion, 400, FINE, True, True)))
            motions = motions[~(_alike(motions, motions[0], moving) | _alike(motions, motion.matrix, moving))]
        return found

    def overlay(self, fixed_from_moving: Pose) -> Overlay:
        """How well they agree under this motion."""
        protrusions, recoloured = np.empty(0), 0.0
        if self._shells:
            ours, theirs = self._shells
            protrusions = ours.protrusions(theirs, fixed_from_moving)[0] / self._pixel
            recoloured = ours.recoloured(theirs, fixed_from_moving)
        flaws = sum(shell.flaws for shell in self._shells or ())
        gap = sum(gap for *_, gap in self._floor_gaps(fixed_from_moving)) / self._pixel if self._shells else 0.0
        return Overlay(fixed_from_moving, *self._edge_agreement(fixed_from_moving), protrusions, recoloured, gap, flaws)

    def _edge_agreement(self, fixed_from_moving: Pose) -> tuple[Array, Array]:
        moving, edges, step = self._moving, self._moving.edge_components, self._step
        if not (edges.size and self._edges.size):
            return np.full(edges.size, -1), np.zeros(edges.size, bool)
        means, tangents = fixed_from_moving.apply(edges.means), edges.tangents @ fixed_from_moving.rotation.T
        partners = self._partners(means, tangents, 0.35 * step)
        watched = np.minimum(self._fixed.scanned, 1)[turned_directions(fixed_from_moving.rotation.T)]
        own = np.minimum(moving.scanned, 1)
        breadth = edges.detection @ own / (255 * own.sum())
        sure = (edges.weights > FIRM) & (breadth > 0.2)
        sure &= (edges.detection @ watched > 255 * 0.2 * watched.sum()) & (partners < 0)
        for rests, points in ((moving.rests, edges.means), (self._fixed.rests, means)):
            if len(rests) == 1:  # edges on the table are learned only in part
                sure &= np.abs(points @ rests[0, :3] + rests[0, 3]) > 0.7 * step
        if self._shells:
            sure &= self._shells[0].is_watched(means) & self._shells[1].is_watched(edges.means)
        sure &= self._partners(means, tangents, 0.7 * step, reach=1.6) < 0
        sure[sure] = _make_features(edges.where(sure), breadth[sure], step)
        return partners, sure

    def refined(self, motion: Pose, most: int, tolerances: tuple[float, ...], by_surface: bool, by_edges: bool) -> Pose:
        """Iterated closest edges, and closest points of the surfaces, with about `most` of each."""
        edges = self._moving.edge_components.thinned(most if by_edges and self._edges.size else 0)
        for tolerance in self._step * np.array(tolerances):
            terms = [self._edge_terms(motion, edges, tolerance)]
            terms += self._surface_terms(motion, most, tolerance) if by_surface else []
            points, normals, misses = map(np.concatenate, zip(*terms, strict=True))
            lines = np.hstack([normals, np.cross(points - motion.translation, normals)])
            damping = np.diag(np.repeat([1e-2, 10 * self._step**2], 3))
            motion = motion.stepped(np.linalg.solve(lines.T @ lines + damping, lines.T @ misses))
        return motion

    def _edge_terms(self, motion: Pose, edges: Components, tolerance: float) -> tuple[Array, Array, Array]:
        """Points, the directions in which each should move, and how far; the last two times the root of a weight."""
        means = motion.apply(edges.means)
        partners = self._partners(means, edges.tangents @ motion.rotation.T, tolerance)
        means, partners = means[partners >= 0], partners[partners >= 0]
        along = self._edges.tangents[partners]
        across = np.eye(3) - along[:, :, None] * along[:, None, :]
        misses = np.einsum("nij,nj->ni", across, self._edges.means[partners] - means)
        return np.repeat(means, 3, axis=0), across.reshape(-1, 3), misses.ravel()

    def _surface_terms(self, motion: Pose, most: int, tolerance: float) -> list[tuple[Array, Array, Array]]:
        """Each surface's contacts are drawn onto the other: firmly from outside, and from inside only if near."""
        if not self._shells:
            return []
        ours, theirs = self._shells
        heights, touching, nearest = ours.protrusions(theirs, motion, 2 * most)
        back, touching_back, nearest_back = theirs.protrusions(ours, motion.inverse(), 2 * most)
        sides = (
            (motion.apply(theirs.points[touching]), ours.normals[nearest], heights),
            (ours.points[touching_back], -theirs.normals[nearest_back] @ motion.rotation.T, back),
        )
        terms = self._floor_terms(motion) + self._face_terms(motion) + self._axis_terms(motion)
        for (points, normals, outside), shell in zip(sides, self._shells, strict=True):
            weights = (
                SURFACE_WEIGHT
                / (1 + (shell.flaws / USUAL_FLAWS) ** 2)
                / np.sqrt(1 + (outside / np.where(outside > 0, tolerance, 0.25 * tolerance)) ** 2)
            )
            weights *= outside > -tolerance
            terms.append((points, weights[:, None] * normals, -weights * outside))
        return terms

    def _face_terms(self, motion: Pose) -> list[tuple[Array, Array, Array]]:
        """A flat face that one scan has outlined, and that nearly lies on the other's table, did lie on it."""
        terms, still = [], Pose.identity()
        for lying, from_lying, other, from_other, way in (
            (self._fixed, still, self._moving, motion, 1),
            (self._moving, motion, self._fixed, still, -1),
        ):
            points = from_other.apply(other.edge_components.means)
            for floor, face in product(
                lying.rests @ from_lying.inverse().matrix, other.other_rests @ from_other.inverse().matrix
            ):
                rim = points[np.abs(points @ face[:3] + face[3]) < ON_A_FACE * self._pixel]
                if floor[:3] @ face[:3] > NEARLY_FLAT and len(rim) >= 2 * FEWEST_EDGES and not lying.from_cad:
                    terms.append((rim, np.tile(way * floor[:3], (len(rim), 1)), -(rim @ floor[:3] + floor[3])))
        return terms

    def _axis_terms(self, motion: Pose) -> list[tuple[Array, Array, Array]]:
        """Two round scans share their axis."""
        ours, theirs = self._fixed.symmetry, self._moving.symmetry
        if ours.axis is None or theirs.axis is None:
            return []
        ends = motion.apply(theirs.centre + np.outer([0.5, -0.5], theirs.axis) * self._moving.diameter)
        across = FLOOR_WEIGHT * (np.eye(3) - np.outer(ours.axis, ours.axis))
        return [(np.tile(end, (3, 1)), across, across @ (ours.centre - end)) for end in ends]

    def _floor_terms(self, motion: Pose) -> list[tuple[Array, Array, Array]]:
        """The part touched each scan's table, so the other's surface must reach that too."""
        return [
            (point[None], FLOOR_WEIGHT * normal[None], np.array([-FLOOR_WEIGHT * gap]))
            for point, normal, gap in self._floor_gaps(motion)
        ]

    def _floor_gaps(self, motion: Pose) -> Iterator[tuple[Array, Array, float]]:
        """Where a surface is nearest to the other's table, the way in which the moving one widens the gap, and that."""
        for lying, planes, points, way in (
            (self._fixed, self._fixed.rests, motion.apply(self._moving.extremes), 1),
            (self._moving, self._moving.rests @ motion.inverse().matrix, self._fixed.extremes, -1),
        ):
            for plane in () if lying.from_cad else planes:
                heights = points @ plane[:3] + plane[3]
                if (gap := heights.min()) > 0:
                    yield points[heights < gap + self._pixel].mean(axis=0), way * plane[:3], gap

    def _partners(self, means: Array, tangents: Array, tolerance: float, reach: float = 1.0) -> Array:
        distances, near = self._tree.query(means, k=3, distance_upper_bound=reach * self._step + tolerance)
        near = np.minimum(near, self._edges.size - 1)
        gaps, theirs = means[:, None] - self._edges.means[near], self._edges.tangents[near]
        aside = (gaps * gaps).sum(axis=2) - (gaps * theirs).sum(axis=2) ** 2
        fits = (
            np.isfinite(distances) & (aside < tolerance**2) & (np.abs((theirs * tangents[:, None]).sum(axis=2)) > 0.85)
        )
        return np.where(fits.any(axis=1), near[np.arange(len(near)), fits.argmax(axis=1)], -1)


def _make_features(edges: Components, breadth: Array, step: float) -> Array:
    """Which components make up a feature. A lone line that few views show is a shadow, or a round surface's outline."""
    groups = clusters_of(edges.means, ONE_FEATURE * step)
    return (np.bincount(groups)[groups] >= 3) & (turns_a_corner(edges.tangents, groups, 0.7) | (breadth > 0.6))


def _alike(motions: Array, motion: Array, model: Model) -> Array:
    gaps = motions - motion
    shifts = np.linalg.norm(gaps[:, :3] @ np.append(model.centre, 1), axis=1)
    return (np.linalg.norm(gaps[:, :3, :3], axis=(1, 2)) < 0.3) & (shifts < 0.1 * model.diameter)
