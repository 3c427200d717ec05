"""Turned parts. A screw that lies on its side shows its profile to every view, but no view grazes its top.

So its visual hull is not round, and its axis is taken from the silhouettes instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import map_coordinates
from scipy.optimize import least_squares

from cell.carving.hull import BAND, Field, depths_at, depths_in
from cell.carving.tangents import tangent_planes
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.vectors import perpendiculars, vector
from cell.learning.registration import Registrar
from cell.learning.shell import shell_of
from cell.learning.symmetry import (
    ANY_ANGLES,
    GROSS,
    MOST_PROTRUDING,
    REPEATING,
    SLIGHT,
    can_be_checked,
    edges_repeat,
    symmetry_group,
)
from cell.mixture.components import FIRM
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model
from cell.mixture.symmetry import Symmetry, turn_about

AROUND = 32  # tangent planes from each silhouette
FEWEST_VIEWS = 5  # with fewer silhouettes, nearly any solid is round about some axis
KNOTS = np.linspace(-1, 1, 21).repeat([2, *[1] * 19, 2])  # quarter turns from square to the axis
SCATTER = 1.0  # pixels by which a silhouette's tangent is off when it counts half
ROUNDS = 3  # of reweighting
TRUE_RUNNING = 0.6  # pixels by which half of a turned part's tangents are off, at most
NEARLY_TRUE, FLATS = 1.2, (8, 6, 4)  # likewise, for one with so many flats on a part of its length
MOST_RIPPLE = 0.8  # pixels: that of a hexagon 30 pixels across
BANDS, OUTLIER = (-0.8, -0.25, 0.25, 0.8), 2.5  # sines between which tangents touch an end or the middle; pixels
AXIAL, CIRCULAR = 0.9, 0.95  # cosines from which an edge runs along the axis, and around it
MOST_ASKEW = 0.25  # the share of the firm edges that may do neither
SPINS = 24  # points of each circle that are looked up in the silhouettes
DENYING = 0.2  # the share of the views that must deny a circle: fewer may be flawed, and many look along the axis
ROUNDED_OUT = 1.5  # voxels by which the solid may pass the hull, whose holes it keeps
MOST_RECOLOURED = 0.25  # the share that a spin may lay on another hue: a thin shank's flanks take on the table's
SKIRT = 0.4  # the share of its height up to which a shadow may cling to it


class Spindle(NamedTuple):
    """A part's likeliest axis of revolution."""

    axis: Array
    centre: Array
    misfit: float
    """The median pixels by which the silhouettes' tangents miss a round solid."""
    ripple: float
    """The pixels by which they do so six times a turn, as a hexagon's would, where that is most."""


def as_turned(model: Model, hull: Field, faces: Sequence[Array], paint: Callable[[Mesh], Array | None]) -> Model | None:
    """A carved model as a solid of revolution; None unless its silhouettes, edges and colours are all such a one's.

    `faces` are the planes that bound its `hull`. The side on the table need not have shown: a round part's spin is
    never stated.
    """
    axis, centre, misfit, ripple = spindle_of(model)
    if misfit > TRUE_RUNNING or ripple > MOST_RIPPLE or hull.depths.max() <= 0:
        return None
    turned = _without_axial_edges(replace(model, symmetry=Symmetry(axis=axis, centre=centre)))
    if not _has_only_circles(turned) or (mesh := _lathed(turned, hull, faces).mesh()) is None:
        return None
    turned = replace(turned, mesh=replace(mesh, colours=paint(mesh)))
    registrar, spins = Registrar(turned, turned), [turn_about(centre, axis * angle) for angle in ANY_ANGLES]
    spun = [registrar.overlay(spin) for spin in spins]
    recoloured = max(one.recoloured for one in spun)
    if _has_bumps(model, turned) or not edges_repeat(spun)[0] or recoloured > MOST_RECOLOURED:
        return None
    middle, across = _flip_axis(turned)
    flipped = registrar.overlay(flip := turn_about(middle, across * math.pi))
    # Circles are learned only in part, so an edge's counterpart may lie at any spin.
    found = np.any([registrar.overlay(spin @ flip).partners >= 0 for spin in spins], axis=0)
    unlike = max(flipped.protruding(SLIGHT), flipped.recoloured - recoloured)
    is_alike = unlike < MOST_PROTRUDING and found[flipped.missing].all()
    flips = [(2, across, middle)] if is_alike and can_be_checked(flip, turned) else []
    return replace(turned, symmetry=symmetry_group(turned.symmetry, flips))


def as_bolt(model: Model) -> Model | None:
    """With the symmetry of a turned part that has a few flats. Its rims decide, since a shiny shank carves badly."""
    axis, centre, misfit, _ = spindle_of(model)
    if misfit > NEARLY_TRUE:
        return None
    rims = _without_axial_edges(replace(model, symmetry=Symmetry(axis=axis, centre=centre)))
    by_rims, by_all = Registrar(rims, rims), Registrar(model, model)
    for folds in FLATS:
        turns = [turn_about(centre, axis * math.pi * half / folds) for half in range(1, 2 * folds)]
        shares = np.array([by_rims.overlay(turn).shared for turn in turns])
        if shares[1::2].min() > shares[::2].mean() and shares[1::2].mean() > shares[::2].mean() + 2 * REPEATING:
            overlays = [by_all.overlay(turn) for turn in turns[1::2]]
            fits = all(one.protruding(GROSS) < MOST_PROTRUDING and one.recoloured < MOST_RECOLOURED for one in overlays)
            if fits and edges_repeat(overlays)[0] and all(can_be_checked(turn, model) for turn in turns[1::2]):
                return replace(rims, symmetry=symmetry_group(Symmetry(centre=centre), [(folds, axis, centre)]))
    return None


def _has_only_circles(model: Model) -> bool:
    firm = model.edge_components.where(model.edge_components.weights > FIRM)
    around = np.cross(_axis(model), firm.means - model.symmetry.centre)
    askew = np.abs(np.vecdot(around, firm.tangents)) < CIRCULAR * np.linalg.norm(around, axis=1)
    return bool(askew.sum() <= MOST_ASKEW * firm.size)


def _has_bumps(carved: Model, turned: Model) -> bool:
    """Whether the silhouettes agree on more than a round solid. Near the table, that is mostly a shadow."""
    ours, theirs = shell_of(turned), shell_of(carved)
    heights, contacts, _ = ours.protrusions(theirs, Pose.identity())
    over_tables = theirs.points @ carved.rests[:, :3].T + carved.rests[:, 3]
    is_low = (over_tables[contacts] < SKIRT * over_tables.max(axis=0)).any(axis=1)
    return bool(np.mean(heights > np.where(is_low, GROSS, SLIGHT) * carved.resolution) > MOST_PROTRUDING)


def _flip_axis(model: Model) -> tuple[Array, Array]:
    """A point and a direction about which half a turn swaps a round part's ends, and keeps its scanned side up."""
    axis, centre = _axis(model), model.symmetry.centre
    heights, sides = (model.surface.vertices - centre) @ axis, np.array(perpendiculars(vector(axis)))
    x, y = sides @ (model.rests[0, :3] if len(model.rests) else model.scanned @ DIRECTIONS)
    up = math.atan2(y, x)
    return centre + axis * (heights.min() + heights.max()) / 2, np.array([math.cos(up), math.sin(up)]) @ sides


def _axis(model: Model) -> Array:
    assert model.symmetry.axis is not None
    return model.symmetry.axis


def _lathed(model: Model, hull: Field, faces: Sequence[Array]) -> Field:
    """The largest solid about a round model's axis that nearly all of its silhouettes hold, on the hull's grid."""
    axis, centre, silhouettes = _axis(model), model.symmetry.centre, model.silhouettes
    places = hull.origin + hull.voxel * np.moveaxis(np.indices(hull.depths.shape), 0, -1) - centre
    heights, radii = places @ axis / hull.voxel, np.linalg.norm(np.cross(places, axis), axis=-1) / hull.voxel
    inside, angles = hull.depths > 0, np.arange(SPINS) * math.tau / SPINS
    along = np.arange(heights[inside].min() - BAND, heights[inside].max() + BAND)
    rings = np.arange(radii[inside].max() + BAND)[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    points = centre + hull.voxel * (along[:, None, None, None] * axis + rings @ np.array(perpendiculars(vector(axis))))
    depths = depths_at(silhouettes.projections, depths_in(silhouettes), points.reshape(-1, 3))
    in_each = np.fmin.reduce(depths.reshape(*points.shape[:3], -1), axis=2)
    profile = np.quantile(np.nan_to_num(in_each, nan=BAND * hull.voxel), DENYING, axis=2)
    found = map_coordinates(profile, [heights - along[0], radii], order=1, cval=-BAND * hull.voxel)
    within = np.minimum(found, hull.depths + ROUNDED_OUT * hull.voxel).astype(np.float32)
    ends = [plane for plane in faces if abs(plane[:3] @ axis) > AXIAL]
    return hull._replace(depths=within).above([*model.rests, *ends]).main_piece(model.surface.centroid)


def _without_axial_edges(model: Model) -> Model:
    """Of a round model. A cylinder's outline and its highlights stand nearly still, and are learned as edges."""
    edges = model.edge_components
    return replace(model, edge_components=edges.renumbered(np.abs(edges.tangents @ _axis(model)) < AXIAL))


def spindle_of(model: Model) -> Spindle:
    """The axis about which a solid of revolution fits the silhouettes best.

    How far such a solid reaches in a direction depends only on that direction's angle to its axis.
    """
    planes = tangent_planes(model.silhouettes, AROUND)
    if len(planes) < FEWEST_VIEWS * AROUND:
        return Spindle(np.array([0.0, 0.0, 1.0]), model.centre, math.inf, math.inf)
    normals, reaches = planes[:, :3], -(planes @ (*model.centre, 1)) / model.resolution

    def fitted(axis: Array) -> tuple[Array, Array]:
        across = np.array(perpendiculars(vector(axis)))
        profile = BSpline.design_matrix(np.arcsin((normals @ axis).clip(-1, 1)) / (math.pi / 2), KNOTS, 1).toarray()
        design, weights = np.hstack([normals @ across.T, profile]), np.ones(len(normals))
        for _ in range(ROUNDS):
            weighted = design.T * weights
            factors = np.linalg.solve(weighted @ design + 1e-6 * np.eye(len(weighted)), weighted @ reaches)
            misses = reaches - design @ factors
            weights = 1 / (1 + (misses / SCATTER) ** 2)
        return misses, model.centre + model.resolution * factors[:2] @ across

    principal = np.linalg.eigh(np.cov(model.surface.vertices.T)).eigenvectors.T
    start = min(principal, key=lambda axis: np.median(np.abs(fitted(axis)[0])))
    across = np.array(perpendiculars(vector(start)))

    def tilted(tilt: Array) -> Array:
        return (start + tilt @ across) / math.sqrt(1 + tilt @ tilt)

    axis = tilted(least_squares(lambda tilt: fitted(tilted(tilt))[0], np.zeros(2), loss="cauchy", max_nfev=10).x)
    misses, point = fitted(axis)
    spins = np.arctan2(*np.array(perpendiculars(vector(axis))) @ normals.T)
    waves, bands = misses.clip(-OUTLIER, OUTLIER) * np.exp(6j * spins), np.digitize(normals @ axis, BANDS)
    ripple = max(2 * abs(waves[bands == band].sum()) / max(np.sum(bands == band), 1) for band in range(1, len(BANDS)))
    return Spindle(axis, point, float(np.median(np.abs(misses))), float(ripple))
