"""What a carved surface adds to a scanned model: outline and colour components, stable poses, faces to its edges."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cell.carving.crops import draw_segments
from cell.carving.hull import boundary_gaps, depths_at, depths_in
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.raster import unhidden
from cell.learning.from_mesh import ONE_REST, is_among, stable_rests
from cell.learning.mesh_components import colour_components, outline_components, simplified
from cell.learning.shell import GRAZED
from cell.learning.surface import SPINS
from cell.mixture.components import PIECE, Components
from cell.mixture.directions import DIRECTIONS, OPPOSITES
from cell.mixture.model import Model

ROUGH = 1.6  # pixels within which the bumps of a carved surface hide nothing
OCCLUDING_FACES = 1200  # that keep within those pixels
LEAST_SPREAD = 0.5  # pixels, of an outline; else it is as sure as its silhouettes agree with it
FEWEST_GRAZING = 3  # silhouettes; where fewer touch the surface, it may be a roof over the part
ON_AN_EDGE = 1  # pixels within which a learned edge stands for the outline
ANGULAR = 0.75  # the share of a part's silhouettes that its edges draw, from which it needs no outline
NARROW, NARROW_WEIGHT = 0.17, 0.25  # the share of the views under which an edge is a highlight or a passing outline
ON_SURFACE, FACE_SAMPLES = 3.0, 24  # pixels; and the vertices around an edge that tell its faces
HEXAGON, ON_A_CORNER = 6, 0.6  # turns; radians from a face to a little beyond its corner
EDGE_ON = 0.1  # the cosine under which a carved face may really be turned away, and hide its far edge
SILHOUETTE_DETECTION = 215, 150  # in 255ths, at least, of a crease against the background: where no scan looked; else


def dressed(model: Model) -> Model:
    """For a model whose origin is in or near its mesh."""
    mesh, pixel = model.surface, model.resolution
    occluder = simplified(mesh, OCCLUDING_FACES)
    model = replace(model, edge_components=_edges_on(mesh, occluder, model))
    gaps = np.abs(boundary_gaps(mesh, model.silhouettes))
    spread = max(np.median(gaps) if len(gaps) else 0.0, LEAST_SPREAD) * pixel
    outline = outline_components(
        mesh, occluder, Components.none(), np.empty((0, 3)), PIECE * pixel, ROUGH * pixel, spread
    )
    # Carving rounds a hexagon's corners, so that it seems to rest on them too.
    within = ON_A_CORNER if len(model.symmetry.turns) >= HEXAGON else ONE_REST
    stable = [
        one for one in stable_rests(mesh, model.symmetry) if not is_among(one, model.rests, model.symmetry, within)
    ]
    outline = outline.where(_is_needed(outline.means, model))
    return replace(
        model,
        outline_components=outline._replace(strands=np.unique(outline.strands, return_inverse=True)[1]),
        colour_components=colour_components(mesh, occluder, pixel),
        other_rests=np.reshape(stable, (-1, 4)),
    )


def _edges_on(mesh: Mesh, occluder: Mesh, model: Model) -> Components:
    """The edges with the faces that meet in them, and hidden where the surface hides them."""
    edges, pixel = model.edge_components, model.resolution
    if not edges.size:
        return edges
    near = KDTree(mesh.vertices).query(edges.means, FACE_SAMPLES)[1]
    normals, tangents = mesh.vertex_normals[near], edges.tangents
    outward = normals.mean(axis=1)
    outward -= tangents * (outward * tangents).sum(axis=1, keepdims=True)
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-12
    across = np.cross(tangents, outward)
    angles = np.arctan2(np.einsum("nki,ni->nk", normals, across), np.einsum("nki,ni->nk", normals, outward))
    ends = np.percentile(angles, (5, 95), axis=1).T[..., None]
    depths = ((mesh.vertices[near[:, 0]] - edges.means) * normals[:, 0]).sum(axis=1)
    sides = (np.cos(ends) * outward[:, None] + np.sin(ends) * across[:, None]) * (depths < ON_SURFACE * pixel)[
        :, None, None
    ]

    # An edge in a hollow lies under the carved surface, so it is lifted to that.
    lifted = edges.means + (depths.clip(0) + 2 * ROUGH * pixel)[:, None] * normals[:, 0]
    free = unhidden(occluder.vertices, occluder.faces, lifted, DIRECTIONS, ROUGH * pixel)
    watched = np.minimum(model.scanned, 1)
    narrow = (edges.detection > 127) @ watched < NARROW * watched.sum()
    facing = np.einsum("nsi,di->snd", sides, DIRECTIONS)
    is_faced = facing.max(axis=0) > EDGE_ON
    on_silhouette = is_faced & (facing.min(axis=0) < 0) & (free & free[OPPOSITES]).T
    learned = edges.detection * free.T // np.where(is_faced | ~sides.any(axis=(1, 2))[:, None], 1, 2).astype(np.uint8)
    detection = np.maximum(learned, np.where(watched < 0.5, *SILHOUETTE_DETECTION).astype(np.uint8) * on_silhouette)
    weights = np.where(narrow, np.minimum(edges.weights, NARROW_WEIGHT), edges.weights)
    return edges._replace(sides=sides, detection=np.ascontiguousarray(detection), weights=weights)


def _is_needed(points: Array, model: Model) -> Array:
    """Which points of the surface lay on several silhouettes, in the mean over their symmetric copies."""
    silhouettes = model.silhouettes
    depths, firm = depths_in(silhouettes), model.edges[model.edge_components.weights > NARROW_WEIGHT]
    edges, boundaries = np.zeros(depths.shape, np.float32), np.abs(depths) < silhouettes.pixels[:, None, None]
    for image, projection in zip(edges, silhouettes.projections, strict=True):
        draw_segments(image, projection, firm, 1.0, 2 * ON_AN_EDGE + 1)
    if model.symmetry.axis is None and edges[boundaries].sum() > ANGULAR * boundaries.sum():
        return np.zeros(len(points), bool)  # the rest would be the flaws of its carving
    turns = model.symmetry.sampled(SPINS)
    copies = (Pose(turn).apply(points) for turn in turns)
    gaps = np.abs([depths_at(silhouettes.projections, depths, copy) for copy in copies]) / silhouettes.pixels
    return (gaps < GRAZED).sum(axis=2).mean(axis=0) >= FEWEST_GRAZING
