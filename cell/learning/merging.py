"""One model from two scans of a part that was turned, or turned over, between them."""

import math
from dataclasses import replace
from itertools import takewhile

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.core.errors import CellError
from cell.geometry.pose import Pose
from cell.learning.dressing import dressed
from cell.learning.grouping import along_strands, find_strands
from cell.learning.registration import BELIED, Overlay, Registrar
from cell.learning.surface import blended_colours, recarved
from cell.learning.symmetry import find_symmetry
from cell.mixture.components import Components
from cell.mixture.model import Model

LEAST_SHARE = 0.25
TRIES = 40
CLEAR_LEAD = 8.0  # components by which the best way to fit two scans must beat any other
LEAST_WEIGHT = 0.3
GAP = 15  # likewise, a pixel between a surface and the other scan's table
TELLING = 0.08  # the share of its edges that a scan must lack when turned; it misses some by chance
SURFACE_NOISE, ASTRAY = 1.5, 5.0  # pixels by which one scan's surface may protrude from the other's, and may not
MOST_ASTRAY = 0.13  # the share of it that may, for flaws in the silhouettes
MOST_BELIED = 0.15  # the share of each scan's edges that the other may deny, however well flawed surfaces fit
MOST_SILHOUETTES = 160
SAME_SIDES, FEATURE = 0.45, 12  # the share of the edges that then coincide; components
SAME = 0.1  # diameters


class MisfitError(CellError):
    """Two models are not of one part, or share too little of it."""


class AmbiguousFitError(CellError):
    """Two models fit together in more than one way."""


def merge_models(first: Model, second: Model) -> Model:
    """Keeps the first's name, frame and marks. The surface is carved anew, from the silhouettes of both."""
    return merge_registered(first, second.moved(register(first, second)))


def merge_registered(first: Model, second: Model) -> Model:
    """As `merge_models`, for two that are in one frame."""
    corners = second.corner_components
    new = KDTree(first.corners).query(corners.means)[0] > 3 * first.resolution
    merged = replace(
        first,
        edge_components=_merged_edges(first, second),
        corner_components=first.corner_components.joined(corners.where(new)),
        scanned=first.scanned + second.scanned,
        rests=_distinct_rests(first, second.rests),
    )
    # A drawing's surface is better than any that is carved, and one scan's alone would lack the other's side.
    if first.mesh and second.mesh and not first.from_cad:
        merged = replace(merged, silhouettes=first.silhouettes.joined(second.silhouettes).thinned(MOST_SILHOUETTES))
        return dressed(recarved(merged, [first.mesh, second.mesh], lambda mesh: blended_colours(mesh, [first, second])))
    return replace(merged, symmetry=first.symmetry if first.from_cad else find_symmetry(merged))


def _merged_edges(first: Model, second: Model) -> Components:
    """An edge that one scan should have seen and did not loses weight."""
    ours, theirs, their_scanned = first.edge_components, second.edge_components, second.scanned
    if not (ours.size and theirs.size):
        return ours.joined(theirs)
    partners = Registrar(first, second).overlay(Pose.identity()).partners
    back = Registrar(second, first).overlay(Pose.identity()).partners
    both = back >= 0
    twin = theirs.where(back)
    pull = both * ours.spreads**2 / (ours.spreads**2 + twin.spreads**2)
    gap = twin.means - ours.means
    gap -= twin.tangents * (gap * twin.tangents).sum(axis=1, keepdims=True)
    say = their_scanned / (first.scanned + their_scanned + 1e-9)
    blended = np.round(ours.detection + say * (twin.detection - ours.detection.astype(float))).astype(np.uint8)
    ours = ours._replace(
        means=ours.means + pull[:, None] * gap,
        spreads=ours.spreads * np.sqrt(1 - pull / 2),
        weights=np.where(both, 1 - (1 - ours.weights) * (1 - twin.weights), _unconfirmed(ours, their_scanned)),
        detection=np.where(both[:, None], blended, ours.detection),
    )
    edges = ours.joined(theirs._replace(weights=_unconfirmed(theirs, first.scanned)).where(partners < 0))
    edges = edges.where(edges.weights > LEAST_WEIGHT)
    strands = find_strands(edges.means, edges.tangents, float(np.median(edges.lengths)))
    return edges._replace(strands=strands).where(along_strands(edges.means, strands))


def register(first: Model, second: Model) -> Pose:
    """first_from_second."""
    ours, theirs = Registrar(first, second), Registrar(second, first)
    pairs = [(one, theirs.overlay(one.fixed_from_moving.inverse())) for one in ours.overlays(LEAST_SHARE, TRIES)]
    pairs.sort(key=_merit, reverse=True)
    if not pairs or not _fit_together(pairs[0]):
        raise MisfitError(
            f"The two scans of {first.name!r} do not fit together. Check that both show the same part, and turn it "
            "less between them, so that they share more of its outline."
        )
    best, own, other = pairs[0][0].fixed_from_moving, Registrar(first, first), Registrar(second, second)
    for pair in takewhile(lambda pair: _merit(pair) > _merit(pairs[0]) - CLEAR_LEAD, pairs[1:]):
        # If either scan looks the same both ways, both ways give the same model.
        rival = pair[0].fixed_from_moving
        if (
            first.apart(best.inverse().matrix[None], rival.inverse().matrix)[0] > SAME
            and _tells(own.overlay(rival @ best.inverse()))
            and _tells(other.overlay(best.inverse() @ rival))
        ):
            raise AmbiguousFitError(
                f"The two scans of {first.name!r} fit together in more than one way. Scan it once more in between, "
                "lying so that its top and its underside can both be seen, and give the scans in that order."
            )
    return best


def _merit(pair: tuple[Overlay, Overlay]) -> float:
    """Edges that coincide, less those that one scan has and the other belies, and less what protrudes."""
    merit = float(np.count_nonzero(pair[0].partners >= 0))
    for overlay in pair:
        merit -= BELIED * overlay.missing.sum() + GAP * overlay.gap + overlay.recoloured * len(overlay.protrusions)
        merit -= np.log1p((overlay.protrusions.clip(0) / SURFACE_NOISE) ** 2).sum()
    return merit


def _fit_together(pair: tuple[Overlay, Overlay]) -> bool:
    coinciding, belied = np.count_nonzero(pair[0].partners >= 0), sum(overlay.missing.sum() for overlay in pair)
    fewer = min(len(overlay.partners) for overlay in pair)
    if max(overlay.recoloured for overlay in pair) > 0.5 or all(map(_is_a_twin, pair)):
        return False
    if pair[0].shared >= LEAST_SHARE and coinciding - BELIED * belied >= 0.15 * fewer:
        return True
    return (
        len(pair[0].protrusions) > 0
        and min(overlay.belied for overlay in pair) < MOST_BELIED
        and sum(overlay.protruding(ASTRAY) for overlay in pair) / 2 < MOST_ASTRAY + pair[0].flaws
    )


def _is_a_twin(overlay: Overlay) -> bool:
    """Whether a scan shows the same sides as the other, and yet a whole feature that the other has not."""
    return bool(overlay.shared > SAME_SIDES and overlay.missing.sum() >= FEATURE)


def _tells(overlay: Overlay) -> bool:
    """Whether a scan, laid on itself, shows that it was turned."""
    return bool(overlay.missing.sum() >= TELLING * len(overlay.missing) + 1)


def _unconfirmed(edges: Components, scanned: Array) -> Array:
    """The weights of edges that a scan from these directions did not find, by Bayes' rule."""
    chance = np.minimum(edges.detection @ np.minimum(scanned, 1) / (255 * 25), 1) * 0.92
    prior = np.minimum(edges.weights, 0.98)
    return np.minimum(prior * (1 - chance) / (1 - prior * chance), edges.weights)


def _distinct_rests(model: Model, more: Array) -> Array:
    rests = model.rests
    for plane in more:
        if not (rests[:, :3] @ plane[:3] > math.cos(0.1)).any():
            rests = np.vstack([rests, plane])
    return rests
