"""A scanned model's surface: its silhouettes, and the mesh that they carve."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cell.carving.carver import Carver, Carving
from cell.carving.crops import OUTWARD, covered_by
from cell.carving.fairing import faired
from cell.carving.hull import Field, depths_at, depths_in, signed_distances, visual_hull
from cell.carving.painting import vertex_colours
from cell.carving.tangents import aligning_moves
from cell.carving.trimming import flat_faces
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.lathe import as_bolt, as_turned
from cell.learning.mesh_components import farthest_first
from cell.learning.scan import Scan
from cell.learning.shell import shell_of
from cell.learning.symmetry import find_symmetry
from cell.learning.views import bearings
from cell.mixture.components import FIRM
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model
from cell.mixture.silhouettes import BACKGROUND, UNSEEN, Silhouettes
from cell.mixture.symmetry import Symmetry

FACES_A_SQUARE = 2.7  # that marching cubes makes for a voxel's area of surface
FACES = 8500
MOST_VIEWS = 30  # more add time, and little to the hull
FIRST_BOX = 0.4  # of the focus's radius: the least reach of the box in which carving starts
LOOSE_BOX = 1.5  # times the diagonal of the box around the learned edges
OVERRULED = 2.0  # pixels inside the solid, from which a background pixel was an error or something in front
STRAY = 2.5  # pixels outside most silhouettes, from which a learned edge is a shadow or a mark beside the part
MOST_FLAWS = 0.5  # the share of the silhouettes' boundaries that a surface may fall short of
AS_A_BOX = 4  # turns: as many as the hull of a lying cylinder may have
ALIGNINGS = 2  # of the views: the first leaves a sharper mosaic of the table, and so better silhouettes
SPINS = 9  # of a round part, over which its surface is evened
NO_EDGES = np.empty((0, 2, 3))


def with_surface(model: Model, scan: Scan, trusts_edges: bool = True) -> Model:
    """A scan's model, in the base frame, with its symmetry; and with a mesh, if its images show a solid.

    If it `trusts_edges`, the silhouettes are made to hold them.
    """
    views = farthest_first(bearings(scan.key_views.eyes, scan.focus.point), min(len(scan.key_views), MOST_VIEWS))
    carving = _carve(scan, model.edges if trusts_edges else NO_EDGES, views, scan.key_views.views.poses)
    if carving is None:
        return replace(model, symmetry=find_symmetry(model))
    model = _without_strays(replace(model, silhouettes=_overruled(carving.silhouettes, carving.solid)))
    in_colour = all(picture and picture.image.ndim == 3 for picture in scan.key_views.pictures)
    carved = recarved(model, [carving.solid], lambda mesh: vertex_colours(mesh, carving.crops) if in_colour else None)
    # Silhouettes overlap somewhere even if the poses are wrong. Without edges, nothing else vouches for them.
    return carved if model.edge_components.size or flaws_of(carved) < MOST_FLAWS else model


def flaws_of(model: Model) -> float:
    """As in `Shell`; 0 without a surface."""
    return shell_of(model).flaws if model.mesh else 0.0


def recarved(model: Model, guides: Sequence[Mesh], paint: Callable[[Mesh], Array | None]) -> Model:
    """With the smallest plausible solid that fills its silhouettes, and its symmetry. It lies within the `guides`."""
    silhouettes, bounds = model.silhouettes, Mesh.joined(*guides).bounds
    voxel = math.sqrt(FACES_A_SQUARE * guides[0].areas.sum() / FACES)
    room = Field.filling(bounds + voxel * OUTWARD, voxel).above(model.rests)
    field = visual_hull(room, silhouettes, 0, bounds.mean(axis=0)).smoothed().grown_to_fill(silhouettes)
    mesh = field.above(model.rests).mesh() or guides[0]
    planes = [*model.rests, *flat_faces(mesh, silhouettes, model.edge_components.means, model.rests)]
    field = field.above(planes).main_piece(mesh.centroid)
    mesh = _smooth_surface(field.mesh() or mesh, model, planes)
    model = replace(model, mesh=replace(mesh, colours=paint(mesh)), symmetry=Symmetry())
    symmetry = find_symmetry(model)
    if len(symmetry.turns) <= AS_A_BOX and (turned := as_turned(model, field, planes, paint)):
        return replace(turned, silhouettes=_overruled(silhouettes, turned.surface))
    if symmetry.axis is None and len(symmetry.turns) < AS_A_BOX and (bolt := as_bolt(model)):
        model, symmetry = bolt, bolt.symmetry
    # What a flawed silhouette took from one side of a symmetric part, the others still have.
    if symmetry.is_any and (evened := field.median_under(symmetry.sampled(SPINS)).main_piece(mesh.centroid).mesh()):
        mesh = _smooth_surface(evened, model, planes)
        model = replace(model, mesh=replace(mesh, colours=blended_colours(mesh, [model])))
    return replace(model, symmetry=symmetry, silhouettes=_overruled(silhouettes, mesh))


def _smooth_surface(hull: Mesh, model: Model, planes: Sequence[Array]) -> Mesh:
    """A hull, faired, and still on the inner side of its flat faces."""
    edges = model.edge_components
    vertices = faired(hull, model.silhouettes, edges.means[edges.weights > FIRM]).vertices
    for plane in planes:
        vertices = vertices - np.minimum(vertices @ plane[:3] + plane[3], 0)[:, None] * plane[:3]
    return replace(hull, vertices=vertices)


def _overruled(silhouettes: Silhouettes, solid: Mesh) -> Silhouettes:
    """Background well within the solid was an error, or something in front."""
    inside = signed_distances(covered_by(solid, silhouettes.projections, silhouettes.labels.shape[1:]))
    wrong = (inside > OVERRULED) & (silhouettes.labels == BACKGROUND)
    return silhouettes._replace(labels=np.where(wrong, np.uint8(UNSEEN), silhouettes.labels))


def poses_by_silhouettes(scan: Scan) -> list[Pose] | None:
    """The arm's base_from_camera, each moved sideways until the silhouettes agree. None if the images show no solid."""
    cameras = scan.key_views.reported
    for _ in range(ALIGNINGS):
        poses = np.array([camera.inverse().matrix for camera in cameras])
        if (carving := _carve(scan, NO_EDGES, range(len(cameras)), poses)) is None:
            return None
        moves = aligning_moves(carving.silhouettes, carving.solid.centroid)
        cameras = [Pose.from_translation(move) @ camera for move, camera in zip(moves, cameras, strict=True)]
    return cameras


def _carve(scan: Scan, edges: Array, views: Sequence[int], camera_from_bases: Array) -> Carving | None:
    pictures = [picture for view in views if (picture := scan.key_views.pictures[view])]
    if len(pictures) < len(views):
        return None
    table = None if scan.table_z is None else np.array(scan.table)
    carver = Carver(pictures, camera_from_bases[views], scan.widest_box, table, edges, scan.resolution)
    return carver.carve(_first_box(scan, edges.reshape(-1, 3)))


def _first_box(scan: Scan, edge_points: Array) -> Array:
    """The user's box, unless a ball in it would be mostly background; else one around the learned edges."""

    def around(points: Array, radius: float) -> Array:
        reach = np.maximum(0.6 * np.ptp(points, axis=0), FIRST_BOX * radius)
        return np.asarray((points.min(axis=0) + points.max(axis=0)) / 2 + OUTWARD * reach)

    if scan.bounds is None:
        return around(np.vstack([edge_points, scan.focus.point]), scan.focus.radius)
    snug = around(edge_points, scan.focus.distance / 2) if len(edge_points) else scan.bounds
    return snug if math.dist(*scan.bounds) > LOOSE_BOX * math.dist(*snug) else scan.bounds


def blended_colours(mesh: Mesh, scans: Sequence[Model]) -> Array | None:
    """For a mesh in the frame of all these models: at each vertex, the colours of those that faced it."""
    facing, weights, colours = (mesh.vertex_normals @ DIRECTIONS.T).clip(0) ** 2, [], []
    for scan in scans:
        if scan.surface.colours is not None:
            weights.append(facing @ scan.scanned + 1e-6)
            colours.append(scan.surface.colours[KDTree(scan.surface.vertices).query(mesh.vertices)[1]])
    if not colours:
        return None
    return (np.einsum("sn,snc->nc", weights, colours) / np.sum(weights, axis=0)[:, None]).astype(np.uint8)


def _without_strays(model: Model) -> Model:
    silhouettes, edges = model.silhouettes, model.edge_components
    outside = depths_at(silhouettes.projections, depths_in(silhouettes), edges.means) < -STRAY * silhouettes.pixels
    return replace(model, edge_components=edges.renumbered(outside.mean(axis=1) < 0.35))
