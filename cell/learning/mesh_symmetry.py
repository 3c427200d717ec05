"""The turns that lay a mesh on itself, colours included. One patch without a counterpart refutes a turn."""

import math

import numpy as np
import trimesh
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.learning.mesh_components import as_trimesh
from cell.learning.symmetry import ANY_ANGLES, symmetry_group
from cell.mixture.symmetry import Symmetry, turn_about

SAMPLES = 60_000  # of the surface, so that each has a neighbour well within REACH
MOST_FOLDS, MOST_FURTHER_FOLDS = 60, 6  # about the first axis, as a gear has; and about any other
TOLERANCE = 0.004  # of the part's size, along the surface's normal
REACH = 0.018  # of the size: the distance to a counterpart, or the like change of normal or colour
NORMAL_WEIGHT = 0.02  # sizes for a radian, so that a wall does not pass for a floor
COLOUR_WEIGHT = 0.0002  # sizes for a grey level
STRAYS = 3e-4  # the share of the samples that may lack a counterpart: those of slivers
ALIKE = 0.02  # the relative difference up to which two moments of inertia count as equal
TESTED = 100, SAMPLES // 6  # samples that are turned: most turns fail on the first few
POINTING_FACES, POINTING_CORNERS = 12, 6  # of the hull, the largest and the farthest, that may then mark an axis
SAME_AXIS = 0.999  # the cosine of 2.6°


def mesh_symmetry(mesh: Mesh) -> Symmetry:
    """Any axis of symmetry passes through the surface's centroid, and is a principal axis."""
    solid = as_trimesh(mesh)
    centre = np.array(solid.centroid)
    surface = _Samples(mesh, solid)
    axis = None
    folded: list[tuple[int, Array, Array]] = []
    for candidate in _candidate_axes(mesh, solid, centre):
        if axis is None and all(surface.is_kept_by(centre, candidate * angle) for angle in ANY_ANGLES):
            axis = candidate
            continue
        for folds in range(MOST_FOLDS if not folded and axis is None else MOST_FURTHER_FOLDS, 1, -1):
            turns = (candidate * 2 * math.pi * k / folds for k in {1, folds // 2, folds // 3 + 1})
            if all(surface.is_kept_by(centre, turn) for turn in turns):
                folded.append((folds, candidate, centre))
                break
    return symmetry_group(Symmetry(axis=axis, centre=centre), folded)


class _Samples:
    """The surface as points in position, normal and colour."""

    def __init__(self, mesh: Mesh, solid: trimesh.Trimesh) -> None:
        points, faces = trimesh.sample.sample_surface(solid, SAMPLES, seed=0)[:2]
        colours = np.zeros((SAMPLES, 1)) if mesh.colours is None else mesh.colours[mesh.faces[faces]].mean(axis=1)
        self._size = mesh.diameter
        self._points = np.array(points)
        self._normals, self._colours = NORMAL_WEIGHT * mesh.normals[faces], COLOUR_WEIGHT * colours
        self._tree = KDTree(np.hstack([self._points / self._size, self._normals, self._colours]), balanced_tree=False)

    def is_kept_by(self, centre: Array, rotvec: Array) -> bool:
        turn = turn_about(centre, rotvec)
        for count in TESTED:
            points, normals = turn.apply(self._points[:count]), self._normals[:count] @ turn.rotation.T
            moved = np.hstack([points / self._size, normals, self._colours[:count]])
            distances, nearest = self._tree.query(moved, distance_upper_bound=REACH)
            nearest = nearest.clip(max=SAMPLES - 1)
            heights = ((points - self._points[nearest]) * (normals + self._normals[nearest])).sum(axis=1)
            strays = np.isinf(distances) | (np.abs(heights) > 2 * NORMAL_WEIGHT * TOLERANCE * self._size)
            if strays.sum() > STRAYS * count + 1:
                return False
        return True


def _candidate_axes(mesh: Mesh, solid: trimesh.Trimesh, centre: Array) -> list[Array]:
    """The principal axes, the most distinct first. Where those are ambiguous, also where the hull's features point."""
    corners = mesh.triangles - centre
    terms = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
    moments, axes = np.linalg.eigh(np.einsum("f,fki,fkj->ij", solid.area_faces, terms, terms))
    apart = np.sort(np.abs(moments[:, None] - moments), axis=1)[:, 1] / moments[-1]
    candidates = list(axes.T[np.argsort(-apart)])
    if apart.min() < ALIKE:
        hull = solid.convex_hull
        arms = hull.vertices - centre
        largest = np.argsort(-hull.area_faces)[:POINTING_FACES]
        farthest = np.argsort(-(arms**2).sum(1))[:POINTING_CORNERS]
        pointers = np.vstack([hull.face_normals[largest], arms[farthest]])
        if apart.max() < ALIKE:
            candidates = []
        else:
            candidates, pointers = candidates[:1], pointers - np.outer(pointers @ candidates[0], candidates[0])
        for pointer in trimesh.util.unitize(pointers[np.linalg.norm(pointers, axis=1) > 1e-3 * mesh.diameter]):
            if all(abs(pointer @ known) < SAME_AXIS for known in candidates):
                candidates.append(pointer)
    return candidates
