"""The components that a mesh gives: edges along its creases, an outline where it curves, and colours all over."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import fast_simplification
import numpy as np
import trimesh
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.mesh import CREASE, Mesh
from cell.geometry.raster import unhidden
from cell.geometry.vectors import dot, row
from cell.learning.grouping import along_strands, clusters_of, find_strands
from cell.mixture.components import Components
from cell.mixture.directions import DIRECTIONS, OPPOSITES, spread_over_sphere
from cell.mixture.surface import AZIMUTHS, UNKNOWN, ColourComponents, OutlineComponents, azimuth_of

MOST_FACES = 8000  # of a model's surface: enough for a tenth of a pixel on a part that fills the image
MOST_EDGES, MOST_OUTLINE, COLOURS = 20_000, 14_000, 600  # components
SHORTEST_CREASE = 3  # components; a scanner's noise makes shorter ones
ROUGHNESS = 2.0  # times the bend beside it, by which a crease must be sharper
RESOLVED = 4.0  # pixels between creases, below which they blur into one
MOST_ABREAST, TEXTURE = 3, 12.0  # more creases than this within so many pixels are a texture, such as a thread
SMALLEST_RELIEF = 40  # components
FLAT = 1e-3  # radians between faces that count as one plane
LIFT = 1.5  # pixels above the surface from which visibility is tested, so that it does not hide itself
COARSER = 2.0  # pixels in which the colours' visibility is worked out
HINT = 40.0  # grey levels by which real light changes a mesh's colours
RAYS = spread_over_sphere(1280)  # 6° apart, five for each tabulated direction
_NEAREST = np.argmax(RAYS @ DIRECTIONS.T, axis=1)


class Edgelets(NamedTuple):
    """Pieces of a mesh's edges."""

    means: Array
    tangents: Array
    lengths: Array
    sides: Array

    @property
    def normals(self) -> Array:
        """(N, 3): midway between those of each one's faces."""
        return trimesh.util.unitize(self.sides.sum(axis=1))

    def where(self, chosen: Array) -> "Edgelets":
        """Only these rows."""
        return Edgelets(*(column[chosen] for column in self))


def simplified(mesh: Mesh, most: int = MOST_FACES) -> Mesh:
    """The mesh with at most about so many faces."""
    if len(mesh.faces) <= most:
        return mesh
    scale = mesh.diameter  # the library's thresholds are absolute
    vertices, faces = fast_simplification.simplify(mesh.vertices / scale, mesh.faces, target_count=most)
    colours = None if mesh.colours is None else mesh.colours[KDTree(mesh.vertices).query(vertices * scale)[1]]
    return Mesh(np.ascontiguousarray(vertices * scale, float), np.ascontiguousarray(faces, np.int64), colours)


def crease_components(mesh: Mesh, surface: Mesh, step: float, pixel: float) -> tuple[Components, Array]:
    """Pieces `step` long of a mesh's creases, and the points of those that are too close together to show.

    Its simpler `surface`, which lies about the origin, hides them.
    """
    solid = as_trimesh(mesh)
    creases = _merged(_edgelets(solid, _is_crease(solid), step), step)
    strands = find_strands(creases.means, creases.tangents, step)
    sizes = np.bincount(strands)[strands]
    order = along_strands(creases.means, strands) if len(strands) else strands
    order = order[sizes[order] >= max(SHORTEST_CREASE, np.sort(sizes)[::-1][MOST_EDGES:].max(initial=0) + 1)]
    creases, strands, count = creases.where(order), strands[order], len(order)

    crowds = _crowds(creases, step, RESOLVED * pixel)
    facing = np.einsum("nsi,di->snd", creases.sides, DIRECTIONS)
    bend = np.arccos(np.clip((creases.sides[:, 0] * creases.sides[:, 1]).sum(axis=1), -1, 1))[:, None]
    visibility = _visibility(surface, creases.means + LIFT * pixel * creases.normals, pixel)
    # Against the background an edge nearly always shows; between two lit faces, the more the sharper it is.
    within = np.where(facing.min(axis=0) < 0, 0.85, np.minimum(0.3 + 0.4 * bend, 0.85)) / crowds[:, None] ** 0.75
    outer = (facing.min(axis=0) < 0) & (visibility[OPPOSITES].T > 127)
    contrast = np.where(outer, 1 / np.maximum(crowds[:, None] - 1, 1), within) * (facing.max(axis=0) > -0.1)
    abreast = _crowds(creases, step, TEXTURE * pixel)
    contrast *= np.minimum(MOST_ABREAST / abreast, 1)[:, None] ** 2
    detection = np.round(contrast * visibility.T).astype(np.uint8, order="C")
    spreads, weights = pixel * np.where(crowds > 1, 0.4, 0.2), np.ones(count)
    edges = Components(*creases[:3], spreads, weights, detection, strands, creases.sides)
    return edges.where(detection.any(axis=1)), creases.means[abreast > MOST_ABREAST + 1]


def outline_components(
    surface: Mesh, occluder: Mesh, edges: Components, relief: Array, step: float, pixel: float, spread: float
) -> OutlineComponents:
    """For a surface about the origin, except where `edges` already draw its outline.

    Over points of fine `relief`, such as a thread, the outline that shows is their envelope. The `occluder` is the
    same surface, or a simpler one.
    """
    solid = as_trimesh(surface)
    bent = solid.face_adjacency_convex & (solid.face_adjacency_angles > FLAT)
    total = np.linalg.norm(np.diff(surface.vertices[solid.face_adjacency_edges[bent]], axis=1), axis=2).sum()
    pieces = _edgelets(solid, bent, max(step, total / MOST_OUTLINE))
    if edges.size and len(pieces.means):
        nearest = KDTree(edges.means).query(pieces.means)[1]
        gaps, along = pieces.means - edges.means[nearest], edges.tangents[nearest]
        on_edge = (np.linalg.norm(np.cross(gaps, along), axis=1) < pixel) & (np.linalg.norm(gaps, axis=1) < step)
        sharp = (pieces.sides[:, 0] * pieces.sides[:, 1]).sum(axis=1) < math.cos(CREASE)
        pieces = pieces.where(~(on_edge & sharp))
    pieces = pieces.where(KDTree(relief).query(pieces.means)[0] > RESOLVED * pixel)
    pieces = Edgelets(*map(np.concatenate, zip(pieces, *_envelopes(relief, step, TEXTURE * pixel), strict=True)))
    normals = pieces.normals
    patches = np.column_stack([np.floor(3 * pieces.means / surface.diameter), np.argmax(normals @ _FACINGS.T, axis=1)])
    strands = np.unique(patches, axis=0, return_inverse=True)[1].astype(np.int64)
    order = np.lexsort((*np.floor(pieces.means / step).T, strands))
    pieces, normals = pieces.where(order), normals[order]
    free = unhidden(occluder.vertices, occluder.faces, pieces.means + LIFT * pixel * normals, RAYS, pixel)
    clearance = _clearance(normals, pieces.tangents, free, RAYS)
    outline = OutlineComponents(*pieces[:3], np.full(len(order), spread), pieces.sides, clearance, strands[order])
    return outline.where(clearance.max(axis=1, initial=0) > 0)


_FACINGS = spread_over_sphere(14)  # normals within about 30° of one of these face the same way


def colour_components(mesh: Mesh, surface: Mesh, pixel: float) -> ColourComponents:
    """Spread over the mesh, in an order of which any first few are spread evenly too."""
    solid = as_trimesh(mesh)
    points, faces = trimesh.sample.sample_surface(solid, 6 * COLOURS, seed=0)[:2]
    chosen = farthest_first(np.array(points), COLOURS)
    points, faces = np.array(points[chosen]), faces[chosen]
    colours, scatters = np.full((COLOURS, 3), 128.0), np.full(COLOURS, UNKNOWN)
    if mesh.colours is not None:
        weights = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)
        colours, scatters = np.einsum("nk,nkc->nc", weights, mesh.colours[mesh.faces[faces]]), np.full(COLOURS, HINT)
    normals = mesh.normals[faces]
    coarse = COARSER * pixel  # colours are only sampled well within the outline
    free = unhidden(surface.vertices, surface.faces, points + LIFT * coarse * normals, DIRECTIONS, coarse)
    return ColourComponents(points, normals, colours, scatters, np.uint8(255) * free)


def as_trimesh(mesh: Mesh) -> trimesh.Trimesh:
    """The same mesh, for the library's queries."""
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def _envelopes(relief: Array, step: float, gap: float) -> Iterator[Edgelets]:
    """For each patch of relief, the smooth edges of its convex hull where they stay near it."""
    patches = clusters_of(relief, gap)
    for patch in np.flatnonzero(np.bincount(patches) >= SMALLEST_RELIEF):
        hull = trimesh.convex.convex_hull(relief[patches == patch])
        pieces = _edgelets(hull, (hull.face_adjacency_angles > FLAT) & (hull.face_adjacency_angles < 2 * CREASE), step)
        yield pieces.where(KDTree(relief).query(pieces.means)[0] < gap / 2)


def _crowds(creases: Edgelets, step: float, gap: float) -> Array:
    """How many creases run side by side within `gap` of each, itself included: a chamfer's two, or a thread's many."""
    first, second = KDTree(creases.means).query_pairs(math.hypot(step / 2, gap), output_type="ndarray").T
    apart, tangents = creases.means[second] - creases.means[first], creases.tangents[first]
    along = np.abs((apart * tangents).sum(axis=1))
    across = np.linalg.norm(np.cross(apart, tangents), axis=1)
    beside = (np.abs((tangents * creases.tangents[second]).sum(axis=1)) > 0.9) & (along < step / 2) & (across < gap)
    return 1 + np.bincount(np.append(first[beside], second[beside]), minlength=len(creases.means))


def _is_crease(solid: trimesh.Trimesh) -> Array:
    """Which edges between two faces are sharp, and stand out from the roughness of the mesh beside them."""
    angles, smoothest = solid.face_adjacency_angles, np.full(len(solid.faces), np.pi)
    np.minimum.at(smoothest, solid.face_adjacency, angles[:, None])
    roughness = smoothest[solid.face_adjacency].mean(axis=1)
    return angles > CREASE + ROUGHNESS * np.minimum(roughness, CREASE / 2)


def _visibility(surface: Mesh, points: Array, pixel: float) -> Array:
    """(len(DIRECTIONS), N) from 0 to 255: the share of the rays near each direction that leave a point freely."""
    free = unhidden(surface.vertices, surface.faces, points, RAYS, pixel)
    return 255 * np.array([free[direction == _NEAREST].mean(axis=0) for direction in range(len(DIRECTIONS))])


def _edgelets(solid: trimesh.Trimesh, chosen: Array, step: float) -> Edgelets:
    """The chosen ones of the edges between two faces, cut into pieces of about `step` or less."""
    starts, ends = np.array(solid.vertices)[solid.face_adjacency_edges[chosen]].swapaxes(0, 1)
    sides = np.array(solid.face_normals)[solid.face_adjacency[chosen]]
    spans = np.linalg.norm(ends - starts, axis=1)
    counts = np.maximum(np.round(spans / step), 1).astype(int) * np.abs(sides).any(axis=2).all(axis=1)
    edge = np.repeat(np.arange(len(counts)), counts)
    places = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge] + 0.5) / counts[edge]
    runs = (ends - starts)[edge]
    return Edgelets(
        starts[edge] + places[:, None] * runs, runs / spans[edge, None], spans[edge] / counts[edge], sides[edge]
    )


def _merged(pieces: Edgelets, step: float) -> Edgelets:
    """A finely cut curve has many short edges: each piece that is kept takes over those just beside it."""
    means, tangents, lengths = pieces.means, pieces.tangents, pieces.lengths.copy()
    tree, kept = KDTree(means), np.ones(len(means), bool)
    for i in np.flatnonzero(lengths < 0.6 * step):
        if kept[i]:
            near = np.array(tree.query_ball_point(means[i], 0.7 * step))
            gaps = means[near] - means[i]
            in_line = (gaps * gaps).sum(axis=1) - (gaps @ tangents[i]) ** 2 < (0.2 * step) ** 2
            near = near[kept[near] & (near != i) & in_line & (np.abs(tangents[near] @ tangents[i]) > 0.8)]
            near = near[lengths[near] < 0.6 * step]
            lengths[i], kept[near] = min(lengths[i] + lengths[near].sum(), step), False
    return pieces._replace(lengths=lengths).where(kept & (lengths > 0.3 * step))


@kernel
def _clearance(normals: Array, tangents: Array, free: Array, rays: Array) -> Array:
    """Of the rays that graze each tangent plane from just above it, the share at each azimuth that is free."""
    tried, passed = np.zeros((len(normals), AZIMUTHS)), np.zeros((len(normals), AZIMUTHS))
    for d in range(len(rays)):
        for i in range(len(normals)):
            if -0.02 < dot(row(normals, i), row(rays, d)) < 0.17:
                azimuth = azimuth_of(row(normals, i), row(tangents, i), row(rays, d))
                tried[i, azimuth] += 1
                passed[i, azimuth] += free[d, i]
    clearance = np.empty((len(normals), AZIMUTHS), np.uint8)
    for i in range(len(normals)):
        for azimuth in range(AZIMUTHS):
            clearance[i, azimuth] = 255 * passed[i, azimuth] / max(tried[i, azimuth], 1)
    return clearance


def farthest_first(points: Array, count: int) -> list[int]:
    """Indices of so many of the points, each the farthest from all before it."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.square(points - points[chosen[-1]]) @ np.ones(3))
        chosen.append(int(gaps.argmax()))
    return chosen
