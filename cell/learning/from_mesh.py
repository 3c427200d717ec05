"""A model from CAD: the creases of a mesh, with their true visibility."""

import math
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import ConvexHull, KDTree

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.kernel import kernel
from cell.geometry.mesh import CREASE, Mesh
from cell.geometry.pose import Pose
from cell.learning.corners import junctions
from cell.learning.grouping import along_strands, find_strands
from cell.learning.pieces import PIECE
from cell.learning.symmetry import find_symmetry
from cell.mixture.components import Components
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model

ACROSS = 240  # pixels that the part is taken to fill
DISTANCE = 3.2  # diameters from which it is taken to be seen
SMALLEST, LARGEST = 0.002, 3.0  # metres across
MOST_FACES = 2_000_000
MOST_RESTS = 6
TOLERANCE = 0.001  # by which a real part's size differs from its drawing's
_DEPTH_MAP = 320


def model_from_mesh(mesh: Mesh, name: str) -> Model:
    """The part may rest on any face on which it would stand firmly.

    Its frame has the mesh's axes, and its origin in the middle of the bounding box. `base_from_part` leads to the
    mesh's own frame.
    """
    if not (SMALLEST < mesh.diameter < LARGEST and len(mesh.faces) <= MOST_FACES):
        raise InputError(
            f"The mesh is {mesh.diameter:.3g} m across and has {len(mesh.faces)} faces. A part must be between 2 mm "
            f"and 3 m, with at most {MOST_FACES} faces: check the units, or simplify the mesh."
        )
    mesh_from_part, resolution = Pose.from_translation(mesh.bounds.mean(axis=0)), mesh.diameter / ACROSS
    mesh, step = mesh.moved(mesh_from_part.inverse()), PIECE * resolution
    means, tangents, lengths, sides = _pieces(mesh, step)
    if len(means) < 12:
        raise InputError(
            "The mesh has no creases, and a smooth shape has no edges that stay put. Scan the part instead."
        )
    towards = DISTANCE * mesh.diameter * DIRECTIONS - means[:, None]
    facing = np.einsum("nsi,ndi->snd", sides, towards / np.linalg.norm(towards, axis=2, keepdims=True))
    bend = np.arccos(np.clip((sides[:, 0] * sides[:, 1]).sum(axis=1), -1, 1))[:, None]
    # Against the background an edge nearly always shows; between two lit faces, the more the sharper it is.
    contrast = np.where(facing.min(axis=0) < 0, 1.0, np.minimum(0.3 + 0.4 * bend, 0.85)) * (facing.max(axis=0) > 0.03)
    lifted = means + resolution * sides.mean(axis=1)
    detection = np.round(255 * contrast * _unhidden(mesh, lifted, 2.5 * resolution)).astype(np.uint8)
    strands, spreads = find_strands(means, tangents, step), np.full(len(means), 0.2 * resolution)
    edges = Components(means, tangents, lengths, spreads, np.ones(len(means)), detection, strands)
    edges = edges.where(along_strands(means, strands))
    edges = edges.where(edges.detection.max(axis=1) > 0)
    points = junctions(edges, resolution)
    corners = edges.where(KDTree(edges.means).query(points)[1])
    corners = corners._replace(
        means=points, tangents=0 * points, lengths=np.zeros(len(points)), strands=np.arange(len(points))
    )
    everywhere = np.full(len(DIRECTIONS), 2.0)
    model = Model(
        name, edges, corners, mesh_from_part, DISTANCE * mesh.diameter, resolution, everywhere, np.empty((0, 4))
    )
    model = replace(model, symmetry=find_symmetry(model), from_cad=True, scale_error=TOLERANCE)
    return replace(model, rests=_firm_rests(mesh, model))


def _pieces(mesh: Mesh, step: float) -> tuple[Array, Array, Array, Array]:
    """Means, tangents and lengths of pieces along the creases, and (N, 2, 3) normals of the faces beside them."""
    pairs = np.sort(mesh.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    order = np.argsort(pairs[:, 0] * len(mesh.vertices) + pairs[:, 1], kind="stable")
    shared = (pairs[order[1:]] == pairs[order[:-1]]).all(axis=1)
    first, second = order[:-1][shared], order[1:][shared]
    sides = np.stack([mesh.normals[first // 3], mesh.normals[second // 3]], axis=1)
    sharp = (sides[:, 0] * sides[:, 1]).sum(axis=1) < math.cos(CREASE)
    (starts, ends), sides = mesh.vertices[pairs[first[sharp]]].swapaxes(0, 1), sides[sharp]
    spans = np.linalg.norm(ends - starts, axis=1)
    counts = np.maximum(np.round(spans / step), 1).astype(int)
    edge = np.repeat(np.arange(len(counts)), counts)
    places = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge] + 0.5) / counts[edge]
    means = starts[edge] + places[:, None] * (ends - starts)[edge]
    tangents, lengths = ((ends - starts) / spans[:, None])[edge], (spans / counts)[edge]
    # A finely cut curve has many short edges: each piece that is kept takes over those just beside it.
    tree, kept = KDTree(means), np.ones(len(means), bool)
    for i in np.flatnonzero(lengths < 0.6 * step):
        if kept[i]:
            near = np.array(tree.query_ball_point(means[i], 0.7 * step))
            aside = np.linalg.norm(np.cross(means[near] - means[i], tangents[i]), axis=1)
            near = near[kept[near] & (near != i) & (aside < 0.2 * step) & (np.abs(tangents[near] @ tangents[i]) > 0.8)]
            near = near[lengths[near] < 0.6 * step]
            lengths[i], kept[near] = min(lengths[i] + lengths[near].sum(), step), False
    kept &= lengths > 0.3 * step
    return means[kept], tangents[kept], lengths[kept], sides[edge[kept]]


def _unhidden(mesh: Mesh, points: Array, tolerance: float) -> Array:
    """(N, len(DIRECTIONS)): whether nothing of the mesh lies before each point."""
    distance = DISTANCE * mesh.diameter
    focal, shown = 0.95 * _DEPTH_MAP * DISTANCE, np.empty((len(points), len(DIRECTIONS)), bool)
    for column, direction in enumerate(DIRECTIONS):
        camera_from_part = Pose.looking_at(distance * direction, (0, 0, 0)).inverse()
        vertices, seen = camera_from_part.apply(mesh.vertices), camera_from_part.apply(points)
        for cloud in (vertices, seen):
            cloud[:, :2] = cloud[:, :2] / cloud[:, 2:] * focal + _DEPTH_MAP / 2
        nearness = cv2.erode(_nearness(vertices, mesh.faces), np.ones((2, 2), np.uint8), anchor=(0, 0))
        shown[:, column] = nearness[seen[:, 1].astype(int), seen[:, 0].astype(int)] * (seen[:, 2] - tolerance) < 1
    return shown


@kernel
def _nearness(vertices: Array, faces: Array) -> Array:
    """A map of the greatest 1 / depth, for vertices given as column, row and depth."""
    nearness = np.zeros((_DEPTH_MAP, _DEPTH_MAP), np.float32)
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        for y in range(max(math.ceil(min(a[1], b[1], c[1])), 0), min(int(max(a[1], b[1], c[1])) + 1, _DEPTH_MAP)):
            for x in range(max(math.ceil(min(a[0], b[0], c[0])), 0), min(int(max(a[0], b[0], c[0])) + 1, _DEPTH_MAP)):
                u = ((x - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (y - a[1])) / area
                v = ((b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1])) / area
                if u >= 0 and v >= 0 and u + v <= 1:
                    nearness[y, x] = max(nearness[y, x], (1 - u - v) / a[2] + u / b[2] + v / c[2])
    return nearness


def _firm_rests(mesh: Mesh, model: Model) -> Array:
    """The planes of the convex hull over which the centre of mass stands most firmly, but for symmetric twins."""
    volumes = np.linalg.det(mesh.triangles - model.centre)
    closed = abs(volumes.sum()) > 1e-6 * mesh.diameter**3
    mass = model.centre + (volumes @ (mesh.triangles - model.centre).sum(axis=1) / (4 * volumes.sum()) if closed else 0)
    hull = ConvexHull(mesh.vertices, qhull_options="QJ")
    corners = hull.points[hull.simplices]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    found: list[tuple[float, Array]] = []
    for plane in -hull.equations[np.argsort(-areas)[:200]]:
        if any((model.symmetry.alike(plane[:3]) @ other[:3]).max() > 0.995 for _, other in found):
            continue
        across = Pose.looking_at((0, 0, 0), plane[:3]).rotation[:, :2]
        touching = mesh.vertices[mesh.vertices @ plane[:3] + plane[3] < 0.002 * mesh.diameter]
        footing = cv2.convexHull(((touching - mass) @ across / mesh.diameter).astype(np.float32))
        margin = cv2.pointPolygonTest(footing, (0.0, 0.0), True) * mesh.diameter
        found.append((margin / (mass @ plane[:3] + plane[3] + 1e-9), plane))  # the tangent of the tilt that topples it
    found.sort(key=lambda rest: -rest[0])
    return np.array([plane for rank, (firmness, plane) in enumerate(found[:MOST_RESTS]) if firmness > 0.1 or rank == 0])
