"""Which components form one edge, which form the part, and which are its foot."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree

from cell.core.arrays import Array
from cell.learning.focus import Focus


def groups_of(pairs: Array, count: int) -> Array:
    """A number for each of `count` things, shared by those that (N, 2) pairs join."""
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def clusters_of(points: Array, reach: float) -> Array:
    """A number for each point, shared by those that steps of at most `reach` connect."""
    return groups_of(KDTree(points).query_pairs(reach, output_type="ndarray"), len(points))


def is_ring(means: Array, tangents: Array, step: float) -> Array:
    """Which components lie on a small closed loop, such as a hole's rim."""
    apart = KDTree(means).sparse_distance_matrix(KDTree(means), 3 * step, output_type="ndarray")
    first, second = apart["i"], apart["j"]
    gaps = means[second] - means[first]
    # Across a ring, two pieces run side by side. All round it, such pairs share their middle.
    facing = np.abs((tangents[first] * tangents[second]).sum(axis=1)) > 0.8
    facing &= (np.abs((gaps * tangents[first]).sum(axis=1)) < 0.4 * apart["v"]) & (apart["v"] > 0.8 * step)
    first, gaps = first[facing], gaps[facing]
    rings = clusters_of(means[first] + gaps / 2, 0.4 * step)
    return np.bincount(first, turns_a_corner(tangents[first], rings, 1.5), len(means)) > 0


def turns_a_corner(tangents: Array, groups: Array, least: float) -> Array:
    """Whether each tangent's group has at least this many tangents' worth in a second direction."""
    scatter = np.zeros((groups.max(initial=0) + 1, 3, 3))
    np.add.at(scatter, groups, tangents[:, :, None] * tangents[:, None, :])
    return np.linalg.eigvalsh(scatter)[groups, 1] > least


def find_strands(means: Array, tangents: Array, step: float) -> Array:
    """A number for each component, shared by pieces `step` long that continue one another smoothly."""
    pairs = KDTree(means).query_pairs(2.2 * step, output_type="ndarray")
    first, second, gap = tangents[pairs[:, 0]], tangents[pairs[:, 1]], means[pairs[:, 1]] - means[pairs[:, 0]]
    agreement = (first * second).sum(axis=1, keepdims=True)
    aside = np.linalg.norm(np.cross(gap, first + np.sign(agreement) * second), axis=1) / 2
    return groups_of(pairs[(np.abs(agreement[:, 0]) > 0.8) & (aside < 0.22 * step)], len(means))


def along_strands(means: Array, strands: Array) -> Array:
    """The order of the components strand by strand, and within each from one end to the other."""
    sizes = np.bincount(strands)
    centres = np.column_stack([np.bincount(strands, axis) for axis in means.T]) / np.maximum(sizes, 1)[:, None]
    offsets, scatter = means - centres[strands], np.zeros((len(sizes), 3, 3))
    np.add.at(scatter, strands, offsets[:, :, None] * offsets[:, None, :])
    variances, axes = np.linalg.eigh(scatter)
    _, across, lengthwise = np.einsum("ni,nij->jn", offsets, axes[strands])
    curved = (variances[:, 1] > 0.1 * variances[:, 2])[strands]
    return np.lexsort((np.where(curved, np.arctan2(across, lengthwise), lengthwise), strands))


def is_closed(means: Array, strands: Array, step: float) -> Array:
    """Which components, given along their strands, are on one that comes back to its start without branching."""
    following = np.arange(1, len(means) + 1)
    following[np.diff(strands, append=-1) != 0] = np.flatnonzero(np.diff(strands, prepend=-1))
    jumps = np.linalg.norm(means[following] - means, axis=1) > 2.5 * step
    return ((np.bincount(strands, jumps) == 0) & (np.bincount(strands) >= 10))[strands]


def central_cluster(means: Array, evidence: Array, focus: Focus, step: float, on_table: bool) -> Array:
    """Whether each component belongs to the object at the focus, and not to a neighbour of it.

    On a table, whatever is above or below a thing is part of it.
    """
    places = means[:, :2] if on_table else means
    groups = clusters_of(places, 1.5 * step)
    off_centre = np.linalg.norm(places - focus.point[: places.shape[1]], axis=1) / focus.radius
    low, high = np.full((2, groups.max() + 1, places.shape[1]), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(low, groups, places)
    np.maximum.at(high, groups, places)
    chosen = np.arange(len(low)) == np.bincount(groups, evidence * np.exp(-4 * off_centre**2)).argmax()
    while True:
        least, most = low[chosen].min(axis=0), high[chosen].max(axis=0)
        margin = step + (0.05 if on_table else 0.25) * (most - least).max()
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


def table_among(means: Array, resolution: float) -> float | None:
    """The height of the lowest components, if they lie level and well outside all the others, as a table's marks do."""
    if len(means) < 40:
        return None
    heights = np.sort(means[:, 2])
    company = np.searchsorted(heights, heights + 4 * resolution) - np.arange(len(heights))
    level = float(np.median(heights[(first := np.argmax(company >= 0.5 * company.max())) : first + company[first]]))
    flat, above = np.abs(means[:, 2] - level) < 3 * resolution, means[:, 2] > level + 5 * resolution
    if above.sum() < 20 or first > 0.15 * len(means):
        return None
    # Stray components float anywhere, so the others are taken without their outermost.
    low, high = np.percentile(means[above, :2], [2, 98], axis=0) + np.array([[-12], [12]]) * resolution
    outside = ((means[flat, :2] < low) | (means[flat, :2] > high)).any(axis=1)
    return level if outside.sum() >= max(15, 0.25 * len(outside)) else None


def is_foot(means: Array, tangents: Array, part_means: Array, part_tangents: Array, step: float) -> Array:
    """Which components on the table are the part's own: those under one of its edges, or along its outline."""
    flat = np.linalg.norm(part_tangents[:, :2], axis=1)
    plan, heading = part_means[flat > 0.3, :2], (part_tangents[:, :2] / (flat[:, None] + 1e-12))[flat > 0.3]
    normals = np.column_stack([-tangents[:, 1], tangents[:, 0]])
    pairs = KDTree(means[:, :2]).sparse_distance_matrix(KDTree(plan), 1.2 * step, output_type="ndarray")
    below, above = pairs["i"], pairs["j"]
    beside = np.abs(((plan[above] - means[below, :2]) * normals[below]).sum(axis=1))
    under = (beside < 0.25 * step) & (
        np.abs((heading[above] * normals[below]).sum(axis=1)) < 0.15 + 0.5 * beside / step
    )
    foot = np.bincount(below[under], minlength=len(means)) > 0
    if len(part_means) >= 4 and len(means):
        # Edges are learned only down to a little above the table, so the lowest are followed on to it.
        to_table = (np.median(means[:, 2]) - part_means[:, 2]) / (part_tangents[:, 2] + 1e-12)
        landing = (np.abs(to_table) < 4 * step) & (np.abs(part_tangents[:, 2]) > 0.3)
        tips = [part_means + side * step / 2 * part_tangents for side in (-1, 1)]
        ends = np.vstack([*tips, (part_means + to_table[:, None] * part_tangents)[landing]])
        sides = ConvexHull(ends[:, :2], qhull_options="QJ").equations
        outside = means[:, :2] @ sides[:, :2].T + sides[:, 2]
        parallel = np.abs((sides[outside.argmax(axis=1), :2] * tangents[:, :2]).sum(axis=1)) < 0.08
        foot |= parallel & (np.abs(outside.max(axis=1)) < 0.25 * step)
    return foot
