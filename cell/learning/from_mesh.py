"""A model from CAD, or from a 3D scanner's mesh."""

import math
from dataclasses import replace

import numpy as np
import trimesh
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.corners import junctions
from cell.learning.mesh_components import (
    as_trimesh,
    colour_components,
    crease_components,
    outline_components,
    simplified,
)
from cell.learning.mesh_symmetry import mesh_symmetry
from cell.mixture.components import PIECE, Components
from cell.mixture.directions import DIRECTIONS, farthest_out
from cell.mixture.model import Model
from cell.mixture.symmetry import Symmetry

ACROSS = 240  # pixels that the part is taken to fill
DISTANCE = 3.2  # diameters from which it is taken to be seen
SMALLEST, LARGEST = 0.002, 3.0  # metres across
MOST_FACES = 2_000_000
MOST_RESTS = 8
ONE_REST = 0.12  # radians
RAREST_REST = 0.01  # the share of random drops that end in it
TOLERANCE = 0.001  # by which a real part's size differs from its drawing's
USUAL_SHIFT = 0.7  # the `edge_shift` of a webcam with sRGB gamma
LEAST_AREA = 1e-3  # of its diagonal squared
FEWEST_COMPONENTS = 24
REACHES = 150  # directions in which the farthest vertices stand for the convex hull


def model_from_mesh(mesh: Mesh, name: str) -> Model:
    """The part may rest in any of its likelier stable poses. The mesh's colours, if it has any, are taken as a hint.

    Its frame has the mesh's axes, and its origin in the middle of the bounding box. `base_from_part` leads to the
    mesh's own frame.
    """
    _check(mesh)
    mesh_from_part, pixel = Pose.from_translation(mesh.bounds.mean(axis=0)), mesh.diameter / ACROSS
    mesh, step = mesh.moved(mesh_from_part.inverse()), PIECE * pixel
    surface = simplified(mesh)
    edges, relief = crease_components(mesh, surface, step, pixel)
    outline = outline_components(surface, surface, edges, relief, step, pixel, spread=0.2 * pixel)
    if edges.size + len(outline.means) < FEWEST_COMPONENTS:
        raise InputError(
            "The mesh has neither creases nor an outline: it is flat, or its triangles do not join. "
            "Export the part as a closed solid."
        )
    symmetry = mesh_symmetry(mesh)
    model = Model(
        name=name,
        edge_components=edges,
        corner_components=_corners(edges, pixel),
        base_from_part=mesh_from_part,
        distance=DISTANCE * mesh.diameter,
        resolution=pixel,
        scanned=np.full(len(DIRECTIONS), 2.0),
        rests=stable_rests(surface, symmetry),
        scale_error=TOLERANCE,
        edge_shift=USUAL_SHIFT,
        from_cad=True,
        symmetry=symmetry,
        mesh=surface,
        outline_components=outline,
    )
    return replace(model, colour_components=colour_components(mesh, surface, pixel))


def stable_rests(surface: Mesh, symmetry: Symmetry) -> Array:
    """(R, 4) planes on which the part comes to rest when dropped, the likeliest first, without symmetric twins."""
    solid = as_trimesh(surface)
    # A curved hull has thousands of faces, which take long to topple over.
    hull = trimesh.convex.convex_hull(farthest_out(surface.vertices, REACHES))
    mass = solid.center_mass if solid.is_watertight else hull.center_mass
    poses, shares = trimesh.poses.compute_stable_poses(hull, center_mass=mass)
    planes: list[Array] = []
    totals = np.zeros(len(poses))
    for plane, share in zip(poses[:, 2], shares, strict=True):
        same = next((k for k, known in enumerate(planes) if is_among(plane, known[None], symmetry)), len(planes))
        planes += [plane] * (same == len(planes))
        totals[same] += share
    return np.array(
        [planes[k] for k in np.argsort(-totals)[:MOST_RESTS] if totals[k] >= min(RAREST_REST, totals.max())]
    )


def is_among(plane: Array, planes: Array, symmetry: Symmetry, within: float = ONE_REST) -> bool:
    """Whether a part on this plane lies as it does on one of (N, 4) others."""
    return bool((symmetry.alike(plane[:3]) @ planes[:, :3].T > math.cos(within)).any())


def _check(mesh: Mesh) -> None:
    if not np.isfinite(mesh.vertices).all():
        raise InputError("The mesh has vertices that are NaN or infinite. Export it again.")
    if not (SMALLEST < mesh.diameter < LARGEST and len(mesh.faces) <= MOST_FACES):
        raise InputError(
            f"The mesh is {mesh.diameter:.3g} m across and has {len(mesh.faces)} faces. A part must be between 2 mm "
            f"and 3 m, with at most {MOST_FACES} faces: check the units, or simplify the mesh."
        )
    if as_trimesh(mesh).area < LEAST_AREA * mesh.diameter**2:
        raise InputError(
            f"The mesh spans {mesh.diameter * 1000:.0f} mm but has almost no surface, so no image would show it whole. "
            "Remove stray pieces, and export one part at a time."
        )
    extents = np.linalg.svd(mesh.vertices - mesh.vertices.mean(axis=0), compute_uv=False)
    if extents[-1] < 1e-5 * extents[0]:
        raise InputError("The mesh is flat, with no thickness. Export the part as a closed solid.")


def _corners(edges: Components, pixel: float) -> Components:
    points = junctions(edges, pixel) if edges.size else np.empty((0, 3))
    corners = edges.where(KDTree(edges.means).query(points)[1])
    return corners._replace(
        means=points, tangents=0 * points, lengths=np.zeros(len(points)), strands=np.arange(len(points))
    )
