"""Which components form one edge, which form the part, and which are its foot."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree

from cell.core.arrays import Array
from cell.learning.focus import Focus

# Lengths are in edgelets, unless they say otherwise.
PARALLEL = 0.8  # the cosine from which two edgelets run the same way
CHAIN_GAP, CHAIN_OFFSET = 2.2, 0.22  # along and across an edge chain: it bridges one missing edgelet
CURVED = 0.1  # a chain's variance across over that along, from which it is ordered by angle
LOOP_GAP, SHORTEST_LOOP = 2.5, 10  # of a closed chain: its widest gap, and its fewest edgelets
SMALLEST_RING, LARGEST_RING = 0.8, 3  # diameters of a hole's rim
OPPOSITE = 0.4  # the cosine between a tangent and a chord, under which the chord is a diameter
ONE_MIDDLE, ALL_ROUND = 0.4, 1.5  # between the middles of one ring's diameters; their worth in a second direction
ONE_OBJECT = 1.5  # the widest gap within a cluster
CENTRALITY = 4  # a cluster's evidence falls by e to this power at the focus's radius
JOINED_ON_TABLE, JOINED = 0.05, 0.25  # of the part's size: clusters this near to its box belong to it
# The foot
SLOPING = 0.3  # of a tangent, level or upright: enough to have a heading, or to reach the table
FOOT_REACH, FOOT_OFFSET = 1.2, 0.25  # seen from above, from an edge of the part: in all, and across
UNDER_SINE, UNDER_CURVING = 0.15, 0.5  # the sine between the two; and more for each length across, as on a curve
LANDING = 4  # by which an edge is followed on to the table
ALONG_OUTLINE = 0.08  # the sine within which a mark runs along the part's outline


def groups_of(pairs: Array, count: int) -> Array:
    """A number for each of `count` things, shared by those that (N, 2) pairs join."""
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def clusters_of(points: Array, reach: float) -> Array:
    """A number for each point, shared by those that steps of at most `reach` connect."""
    return groups_of(KDTree(points).query_pairs(reach, output_type="ndarray"), len(points))


def centres_of(points: Array, groups: Array) -> Array:
    """The mean point of each group."""
    sums = np.column_stack([np.bincount(groups, axis) for axis in points.T])
    return sums / np.maximum(np.bincount(groups), 1)[:, None]


def is_ring(means: Array, tangents: Array, step: float) -> Array:
    """Which components lie on a small closed loop, such as a hole's rim."""
    apart = KDTree(means).sparse_distance_matrix(KDTree(means), LARGEST_RING * step, output_type="ndarray")
    first, second = apart["i"], apart["j"]
    gaps = means[second] - means[first]
    # Across a ring, two edgelets run side by side. All round it, such pairs share their middle.
    facing = np.abs((tangents[first] * tangents[second]).sum(axis=1)) > PARALLEL
    facing &= (np.abs((gaps * tangents[first]).sum(axis=1)) < OPPOSITE * apart["v"]) & (
        apart["v"] > SMALLEST_RING * step
    )
    first, gaps = first[facing], gaps[facing]
    rings = clusters_of(means[first] + gaps / 2, ONE_MIDDLE * step)
    return np.bincount(first, turns_a_corner(tangents[first], rings, ALL_ROUND), len(means)) > 0


def turns_a_corner(tangents: Array, groups: Array, least: float) -> Array:
    """Whether each tangent's group has at least this many tangents' worth in a second direction."""
    scatter = np.zeros((groups.max(initial=0) + 1, 3, 3))
    np.add.at(scatter, groups, tangents[:, :, None] * tangents[:, None, :])
    return np.linalg.eigvalsh(scatter)[groups, 1] > least


def find_strands(means: Array, tangents: Array, step: float) -> Array:
    """A number for each component, shared by edgelets `step` long that continue one another smoothly."""
    pairs = KDTree(means).query_pairs(CHAIN_GAP * step, output_type="ndarray")
    first, second = tangents[pairs[:, 0]], tangents[pairs[:, 1]]
    gap = means[pairs[:, 1]] - means[pairs[:, 0]]
    agreement = (first * second).sum(axis=1, keepdims=True)
    aside = np.linalg.norm(np.cross(gap, first + np.sign(agreement) * second), axis=1) / 2
    return groups_of(pairs[(np.abs(agreement[:, 0]) > PARALLEL) & (aside < CHAIN_OFFSET * step)], len(means))


def along_strands(means: Array, strands: Array) -> Array:
    """The order of the components strand by strand, and within each from one end to the other."""
    centres = centres_of(means, strands)
    offsets = means - centres[strands]
    scatter = np.zeros((len(centres), 3, 3))
    np.add.at(scatter, strands, offsets[:, :, None] * offsets[:, None, :])
    variances, axes = np.linalg.eigh(scatter)
    _, across, lengthwise = np.einsum("ni,nij->jn", offsets, axes[strands])
    curved = (variances[:, 1] > CURVED * variances[:, 2])[strands]
    return np.lexsort((np.where(curved, np.arctan2(across, lengthwise), lengthwise), strands))


def is_closed(means: Array, strands: Array, step: float) -> Array:
    """Which components, given along their strands, are on one that comes back to its start without branching."""
    following = np.arange(1, len(means) + 1)
    following[np.diff(strands, append=-1) != 0] = np.flatnonzero(np.diff(strands, prepend=-1))
    jumps = np.linalg.norm(means[following] - means, axis=1) > LOOP_GAP * step
    return ((np.bincount(strands, jumps) == 0) & (np.bincount(strands) >= SHORTEST_LOOP))[strands]


def central_cluster(means: Array, evidence: Array, focus: Focus, step: float, on_table: bool) -> Array:
    """Whether each component belongs to the object at the focus, and not to a neighbour of it.

    On a table, whatever is above or below a thing is part of it.
    """
    places = means[:, :2] if on_table else means
    groups = clusters_of(places, ONE_OBJECT * step)
    off_centre = np.linalg.norm(places - focus.point[: places.shape[1]], axis=1) / focus.radius
    low, high = np.full((2, groups.max() + 1, places.shape[1]), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(low, groups, places)
    np.maximum.at(high, groups, places)
    chosen = np.arange(len(low)) == np.bincount(groups, evidence * np.exp(-CENTRALITY * off_centre**2)).argmax()
    while True:
        least, most = low[chosen].min(axis=0), high[chosen].max(axis=0)
        margin = step + (JOINED_ON_TABLE if on_table else JOINED) * (most - least).max()
        near = ((high > least - margin) & (low < most + margin)).all(axis=1)
        if (near == chosen).all():
            return chosen[groups]
        chosen = near


def is_within(points: Array, cloud: Array, margin: float) -> Array:
    """Which points are inside the convex hull of a cloud."""
    if len(cloud) < 5:
        return np.zeros(len(points), bool)
    faces = ConvexHull(cloud, qhull_options="QJ").equations
    return (points @ faces[:, :3].T + faces[:, 3]).max(axis=1) < margin


def is_foot(means: Array, tangents: Array, part_means: Array, part_tangents: Array, step: float) -> Array:
    """Which components on the table are the part's own: those under one of its edges, or along its outline."""
    flat = np.linalg.norm(part_tangents[:, :2], axis=1)
    plan = part_means[flat > SLOPING, :2]
    heading = (part_tangents[:, :2] / (flat[:, None] + 1e-12))[flat > SLOPING]
    normals = np.column_stack([-tangents[:, 1], tangents[:, 0]])
    pairs = KDTree(means[:, :2]).sparse_distance_matrix(KDTree(plan), FOOT_REACH * step, output_type="ndarray")
    below, above = pairs["i"], pairs["j"]
    beside = np.abs(((plan[above] - means[below, :2]) * normals[below]).sum(axis=1))
    sines = np.abs((heading[above] * normals[below]).sum(axis=1))
    under = (beside < FOOT_OFFSET * step) & (sines < UNDER_SINE + UNDER_CURVING * beside / step)
    foot = np.bincount(below[under], minlength=len(means)) > 0
    if len(part_means) >= 4 and len(means):
        # Edges are learned only down to a little above the table, so the lowest are followed on to it.
        to_table = (np.median(means[:, 2]) - part_means[:, 2]) / (part_tangents[:, 2] + 1e-12)
        landing = (np.abs(to_table) < LANDING * step) & (np.abs(part_tangents[:, 2]) > SLOPING)
        tips = [part_means + side * step / 2 * part_tangents for side in (-1, 1)]
        ends = np.vstack([*tips, (part_means + to_table[:, None] * part_tangents)[landing]])
        sides = ConvexHull(ends[:, :2], qhull_options="QJ").equations
        outside = means[:, :2] @ sides[:, :2].T + sides[:, 2]
        parallel = np.abs((sides[outside.argmax(axis=1), :2] * tangents[:, :2]).sum(axis=1)) < ALONG_OUTLINE
        foot |= parallel & (np.abs(outside.max(axis=1)) < FOOT_OFFSET * step)
    return foot
