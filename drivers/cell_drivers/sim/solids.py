"""Questions about a part's true mesh: where a ray meets it, what lies near or inside it, and how it comes to rest."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose, turning
from cell.geometry.vectors import cross, dot, minus, row, vector
from cell_drivers.sim.world import Body

FINE, COARSE = 20_000, 400  # points on a surface; on a part of 60 mm they lie about 0.6 and 4 mm apart
DOWN = np.array([0.0, 0.0, -1.0])
ASKEW = np.array([0.48, 0.6, 0.64])  # a ray that runs along no face of a drawn part
FAR = 10.0  # metres


@kernel
def _first_hits(origins: Array, direction: Array, triangles: Array) -> tuple[Array, Array]:
    """Möller and Trumbore's test of each ray against each triangle."""
    distances, faces, ray = np.full(len(origins), FAR), np.full(len(origins), -1), vector(direction)
    for face in range(len(triangles)):
        corner = row(triangles[face], 0)
        first, second = minus(row(triangles[face], 1), corner), minus(row(triangles[face], 2), corner)
        across = cross(ray, second)
        scale = dot(first, across)
        if abs(scale) < 1e-18:
            continue
        for i in range(len(origins)):
            offset = minus(row(origins, i), corner)
            u = dot(offset, across) / scale
            turned = cross(offset, first)
            v = dot(ray, turned) / scale
            distance = dot(second, turned) / scale
            if min(u, v, 1 - u - v) >= -1e-9 and distance >= 0 and distance < distances[i]:
                distances[i] = distance
                faces[i] = face
    return distances, faces


def cast(body: Body, origins: Array, direction: ArrayLike) -> tuple[Array, Array]:
    """How far each of (n, 3) rays in the base goes before it meets the body, and the normal there; `FAR` if never."""
    pose = body.base_from_part
    local = np.ascontiguousarray(pose.inverse().apply(origins))
    distances, faces = _first_hits(local, pose.rotation.T @ direction, np.ascontiguousarray(body.mesh.triangles))
    return distances, body.mesh.normals[faces] @ pose.rotation.T


def depths(body: Body, points: Array, reach: float) -> Array:
    """How far inside the body each of (n, 3) points is. Outside it is negative, and beyond `reach` infinite."""
    local, result = body.base_from_part.inverse().apply(points), np.full(len(points), -np.inf)
    outside_box = np.linalg.norm(local - local.clip(*body.mesh.bounds), axis=1)
    if (near := outside_box <= reach).any():
        result[near] = -_tree(body.mesh).query(local[near])[0]
    if (boxed := np.flatnonzero(outside_box == 0)).size:
        distances, normals = cast(body, points[boxed], ASKEW)
        is_inside = (distances < FAR) & (normals @ ASKEW > 0)
        inside = boxed[is_inside]
        # The nearest sample can be a millimetre from a point that only touches a face. A ray's way out is shorter then.
        way_out = np.minimum(distances[is_inside], cast(body, points[inside], -ASKEW)[0])
        result[inside] = np.minimum(-result[inside], way_out)
    return result


@lru_cache(maxsize=64)
def skin(mesh: Mesh) -> Array:
    """Points that stand for a part's surface: some of its vertices, and more between them."""
    return np.vstack([mesh.vertices[:: len(mesh.vertices) // COARSE + 1], mesh.sample(COARSE)[0]])


def lowered(body: Body, others: Sequence[Body], table_z: float) -> Pose:
    """Where the body stops if it sinks straight down without turning."""
    pose, points = body.base_from_part, body.base_from_part.apply(skin(body.mesh))
    drop = pose.apply(body.mesh.vertices)[:, 2].min() - table_z
    for other in others:
        distances, normals = cast(other, points, DOWN)
        drop = min(drop, distances[normals[:, 2] > 0].min(initial=FAR))
        distances, normals = cast(body, other.base_from_part.apply(skin(other.mesh)), -DOWN)
        drop = min(drop, distances[normals[:, 2] < 0].min(initial=FAR))
    return Pose.from_translation((0, 0, -drop)) @ pose


def levelled(body: Body) -> Pose:
    """Tipped about its lowest point, onto the face of its hull that lies under its centre of mass."""
    from scipy.spatial import ConvexHull

    pose = body.base_from_part
    vertices = pose.apply(body.mesh.vertices)
    planes = ConvexHull(vertices).equations
    planes = planes[planes[:, 2] < -1e-6]
    normal = planes[np.argmin((planes[:, :3] @ pose.apply(body.mesh.centroid) + planes[:, 3]) / planes[:, 2]), :3]
    return turning(normal, DOWN, vertices[vertices[:, 2].argmin()]) @ pose


@lru_cache(maxsize=64)
def _tree(mesh: Mesh) -> Any:
    from scipy.spatial import KDTree

    return KDTree(np.vstack([mesh.vertices, mesh.sample(FINE)[0]]))
