"""From a scan's components to a model: the part alone, in its own frame."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.learning.corners import learn_corners
from cell.learning.grouping import along_strands, find_strands, is_closed, is_ring
from cell.learning.scan import Scan
from cell.learning.shadows import find_lamps, is_thrown, steady_contrast
from cell.learning.views import bearings
from cell.learning.visibility import detection_table, exposure_of, scanned_directions
from cell.mixture.components import PIECE, Components
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model

FEWEST_PIECES = 12  # components; fewer are no part
STEADY_WEIGHT = 0.75  # of an edge that may be a shadow, though no known lamp throws it
EDGE_BIAS = 0.15  # pixels by which blur and gamma displace an edge, however many views show it
MODEL_BIAS = 0.055  # what is left of that in the mean over all edges
EXPOSED = 0.9  # the exposure from which an edge is on the convex hull
MOST_MARKS = 400  # on the table, the darkest first, by which the lamps are sought
MOSTLY_THROWN = 0.5  # the share of a chain that a lamp must throw, for all of it to be a shadow


def empty_model(name: str) -> Model:
    """What is known before any view has shown a part."""
    nothing = Components.none()
    return Model(name, nothing, nothing, Pose.identity(), 1.0, 1.0, np.zeros(len(DIRECTIONS)), np.empty((0, 4)))


def assemble(name: str, scan: Scan) -> Model:
    """The model of the edges that the scan has shown so far, in the base frame. It may have none."""
    edges = _edge_components(scan)
    eyes = scan.key_views.eyes
    points = edges.means if edges.size else scan.focus.point + np.outer([-1, 1], np.ones(3)) * scan.focus.radius / 8
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    # Only the arm ties the model to the base, and its errors average out over the views.
    spread = math.sqrt(((eyes - eyes.mean(axis=0)) ** 2).sum())
    aim = math.hypot(scan.error.position, 0.5 * scan.error.angle * scan.focus.distance)
    scale = scan.error.position / spread
    turn = min(scan.error.angle / math.sqrt(len(eyes)), 1.3 * aim / spread)
    bias = MODEL_BIAS * scan.resolution
    radius = float(np.linalg.norm(points - middle, axis=1).max())
    up = np.array([-scan.table[0], -scan.table[1], 1.0, -scan.table[2]])
    return Model(
        name=name,
        edge_components=edges,
        corner_components=learn_corners(edges, scan.key_views, scan.resolution) if edges.size else edges,
        base_from_part=Pose.identity(),
        distance=scan.focus.distance,
        resolution=scan.resolution,
        scanned=scanned_directions(bearings(eyes, middle)),
        rests=np.empty((0, 4)) if scan.table_z is None else up[None] / np.linalg.norm(up[:3]),
        arm_error=scan.error,
        edge_shift=scan.key_views.edge_shift,
        scale_error=math.hypot(scale, bias / radius),
        frame_error=ArmError(
            math.hypot(aim / math.sqrt(len(eyes)), scale * math.dist(eyes.mean(axis=0), middle), bias),
            math.hypot(turn, bias / radius),
        ),
    )


def centred(model: Model, on_table: bool) -> Model:
    """With its origin in the middle of its bounding box, or on the table under that."""
    origin = model.centre.copy()
    if on_table:
        origin[2] -= model.rests[0] @ (*origin, 1) / model.rests[0, 2]
    return model.moved(Pose.from_translation(-origin))


def _edge_components(scan: Scan) -> Components:
    chosen = scan.part()
    step = PIECE * scan.resolution
    if len(chosen) < FEWEST_PIECES:
        return Components.none()
    steady = steady_contrast(scan.key_views.views, scan.pieces, scan.matches)
    if scan.table_z is not None:
        chosen = _with_foot_without_shadows(scan, chosen, steady)
    strands = find_strands(scan.pieces.means[chosen], scan.pieces.tangents[chosen], step)
    order = along_strands(scan.pieces.means[chosen], strands)
    chosen, strands = chosen[order], strands[order]
    pieces = scan.pieces.where(chosen)
    matches = scan.matches.where(chosen)
    eyes = scan.key_views.eyes
    exposure = exposure_of(pieces.means, pieces.means, scan.resolution)
    # A part casts no shadow on its own hull, and none that is a loop.
    no_shadow = (exposure.max(axis=1) > EXPOSED) | is_ring(pieces.means, pieces.tangents, step)
    no_shadow |= is_closed(pieces.means, strands, step)
    steady_share = (np.bincount(strands, steady[chosen] > 0) / np.bincount(strands))[strands]
    return Components(
        pieces.means,
        pieces.tangents,
        np.full(len(chosen), step),
        np.hypot(scan.deviations[chosen], EDGE_BIAS * scan.resolution),
        1 - (1 - STEADY_WEIGHT) * steady_share * ~no_shadow,
        detection_table(pieces.means, pieces.tangents, eyes, matches.shares, matches.ratios >= 0, exposure),
        strands,
        np.zeros((len(chosen), 2, 3)),
    )


def _with_foot_without_shadows(scan: Scan, chosen: Array, steady: Array) -> Array:
    step = PIECE * scan.resolution
    part = scan.pieces.where(chosen)
    foot = scan.foot(chosen)
    marks = np.setdiff1d(np.flatnonzero(scan.on_table), foot)
    darkest = marks[np.argsort(-steady[marks], kind="stable")[:MOST_MARKS]]
    lamps = find_lamps(part, scan.pieces.where(darkest[steady[darkest] > 0]), step)
    strands = find_strands(part.means, part.tangents, step)
    thrown = is_thrown(part, part, lamps, step) & (steady[chosen] > 0)
    shadow = (np.bincount(strands, thrown) / np.bincount(strands))[strands] >= MOSTLY_THROWN
    return np.concatenate([chosen[~shadow] if (~shadow).sum() >= FEWEST_PIECES else chosen, foot])
