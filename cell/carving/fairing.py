"""The smoothest surface that the silhouettes graze.

A visual hull is the largest solid that fits them. It has a groove wherever one silhouette errs, and a ridge wherever no
view grazes the part. Here all of them have a say, and where none has, the surface bends as little as it can.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array, eye_array
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from cell.carving.crops import covered_by
from cell.carving.hull import depths_at, depths_in, signed_distances
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.mixture.silhouettes import Silhouettes

TAUBIN, EVENING = (0.6, -0.63), 8  # the filter's two factors, and its rounds
ROUNDS = 4  # more gain little
RIM, TANGENT = 1.2, 0.25  # pixels inside the surface's own silhouette, and the cosine, up to which a view grazes it
OUTLIER = 1.5  # pixels by which a silhouette is off when it counts a quarter
BENDING, HOLD = 4.0, 0.01  # in grazing views: the weights of a vertex's curvature, and of its place on the hull
ON_A_CREASE = 4.0  # pixels from a learned edge, within which a vertex may be on it
SLACK, BARRIER = 0.3, 1.0  # pixels by which a vertex that no view grazes may leave the hull; its weight beyond that


def faired(mesh: Mesh, silhouettes: Silhouettes, creases: Array) -> Mesh:
    """A thin plate, which bends freely at the (N, 3) points of `creases`. Its vertices move along their normals."""
    pixel, laplacian = silhouettes.pixels.mean(), _laplacian(mesh)
    vertices = mesh.vertices
    for factor in TAUBIN * EVENING:  # evens the triangles, without shrinking the surface
        vertices = vertices + factor * (laplacian @ vertices)
    mesh = even = replace(mesh, vertices=vertices)
    normals, observed, offsets = even.vertex_normals, depths_in(silhouettes), np.zeros(len(vertices))
    curvatures = np.vecdot(laplacian @ vertices, normals) / pixel
    bending = laplacian.T @ diags_array(BENDING * (KDTree(creases).query(vertices)[0] > ON_A_CREASE * pixel))
    stiffness, flattening = bending @ laplacian, bending @ curvatures
    for _ in range(ROUNDS):  # of reweighted least squares
        weights, pulls = _grazing(mesh, silhouettes, observed)
        holds = HOLD + BARRIER * (offsets > SLACK) * (weights < 1)
        system = stiffness + diags_array(weights + holds)
        jacobi = diags_array(1 / system.diagonal())
        offsets = cg(system, pulls + weights * offsets - flattening, offsets, rtol=1e-3, M=jacobi)[0]
        mesh = replace(even, vertices=vertices + pixel * offsets[:, None] * normals)
    return mesh


def _laplacian(mesh: Mesh) -> csr_array:
    """Takes each vertex's value from the mean of its neighbours'."""
    pairs = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    neighbours = coo_array((np.ones(mesh.faces.size), pairs)).tocsr()
    return diags_array(1 / neighbours.sum(axis=1)) @ neighbours - eye_array(len(mesh.vertices))


def _grazing(mesh: Mesh, silhouettes: Silhouettes, observed: Array) -> tuple[Array, Array]:
    """For each vertex, the weight of the views that graze it, and that times the pixels that they want it out."""
    projections = silhouettes.projections
    own = depths_at(projections, signed_distances(covered_by(mesh, projections, observed.shape[1:]), 4), mesh.vertices)
    gaps = depths_at(projections, observed, mesh.vertices) / silhouettes.pixels - own
    grazes = (own < RIM) & (np.abs(mesh.vertex_normals @ projections[:, 2, :3].T) < TANGENT) & np.isfinite(gaps)
    gaps = np.where(grazes, gaps, 0)
    weights = grazes / (1 + (gaps / OUTLIER) ** 2) ** 2
    return weights.sum(axis=1), (weights * gaps).sum(axis=1)
