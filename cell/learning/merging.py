"""One model from two scans of a part that was turned, or turned over, between them."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.core.errors import CellError
from cell.geometry.pose import Pose
from cell.learning.grouping import along_strands, find_strands
from cell.learning.registration import Overlay, Registrar
from cell.learning.symmetry import find_symmetry
from cell.mixture.components import Components
from cell.mixture.directions import turned_directions
from cell.mixture.model import Model

LEAST_SHARE = 0.25
TRIES = 40
CLEAR_LEAD = 8.0  # components by which the best way to fit two scans must beat any other
LEAST_WEIGHT = 0.3


def merge_models(first: Model, second: Model) -> Model:
    """Keeps the first's name, frame and marks. An edge that one scan should have seen and did not loses weight."""
    overlay = _register(first, second)
    first_from_second, partners = overlay.fixed_from_moving, overlay.partners
    ours, theirs = first.edge_components, second.edge_components.moved(first_from_second)
    their_scanned = second.scanned[turned_directions(first_from_second.rotation)]
    back = Registrar(second).overlay(first, first_from_second.inverse()).partners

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
    edges = edges._replace(strands=strands).where(along_strands(edges.means, strands))

    corners = second.corner_components.moved(first_from_second)
    new = KDTree(first.corners).query(corners.means)[0] > 3 * first.resolution
    merged = replace(
        first,
        edge_components=edges,
        corner_components=first.corner_components.joined(corners.where(new)),
        scanned=first.scanned + their_scanned,
        rests=_distinct_rests(first, second.rests @ first_from_second.inverse().matrix),
    )
    return replace(merged, symmetry=find_symmetry(merged))


def _register(first: Model, second: Model) -> Overlay:
    ours, theirs = Registrar(first), Registrar(second)

    def merit(overlay: Overlay) -> float:
        """Edges that coincide, less three times those that one scan has and the other belies."""
        belied = overlay.missing.sum() + theirs.overlay(first, overlay.fixed_from_moving.inverse()).missing.sum()
        return float(np.count_nonzero(overlay.partners >= 0) - 3 * belied)

    ranked = sorted(((merit(o), o) for o in ours.overlays(second, LEAST_SHARE, TRIES)), key=lambda found: -found[0])
    if not ranked or ranked[0][0] < 0.15 * min(first.edge_components.size, second.edge_components.size):
        raise CellError(
            f"The two scans of {first.name!r} do not fit together. Check that both show the same part, and turn it "
            "less between them, so that they share more edges."
        )
    (lead, best), rivals = ranked[0], ranked[1:]
    for score, rival in rivals:
        if score > lead - CLEAR_LEAD and not _equivalent(
            first, second, best.fixed_from_moving, rival.fixed_from_moving
        ):
            raise CellError(
                f"The two scans of {first.name!r} fit together in more than one way. Scan it once more in between, "
                "lying so that its top and its underside can both be seen, and give the scans in that order."
            )
    return best


def _equivalent(first: Model, second: Model, one: Pose, other: Pose) -> bool:
    """Whether two motions differ only by a symmetry of both scans: one of a single scan may be broken in the other."""
    same_in_second = second.apart(one.matrix[None], other.matrix)[0] < 0.1
    return bool(same_in_second and first.apart(one.inverse().matrix[None], other.inverse().matrix)[0] < 0.1)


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
