"""Corner components: born where edges meet, then fitted by EM to the corners that the key views show."""

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.features.corners import find_corners
from cell.learning.grouping import centres_of, clusters_of
from cell.learning.views import KeyViews
from cell.learning.visibility import detection_table, exposure_of
from cell.mixture.components import Components

CORNER_NOISE = 0.7  # pixels
CLUTTER = 1e-3  # background corners a square pixel
MOST_CORNERS = 300  # those where the most edgelets meet
JUNCTION_NOISE = 0.3  # pixels by which the meeting of two edges is off
LEAST_SUPPORT = 1.5  # summed responsibilities: more than one view must show a corner
NEIGHBOURING, OVERSHOOT = 2.2, 1.7  # edgelet lengths: between two that may meet, and from each to the junction
ONE_JUNCTION = 0.5  # edgelet lengths within which junctions are merged
LEAST_SINE = 0.4  # between the two edges: under 24° their crossing is ill defined
_APART = 1e3  # pixels between the views in the tree


def learn_corners(edges: Components, key_views: KeyViews, resolution: float) -> Components:
    """Corners in the base frame, as the edges are."""
    means = junctions(edges, resolution)[:MOST_CORNERS]
    if not len(means):
        return Components.none()
    views, eyes = key_views.views, key_views.eyes
    rotations, focals = views.poses[:, :3, :3], views.pinholes[:, 0]
    # One tree holds every view's corners, with the views far apart along a third axis.
    seen = [find_corners(key_views.edge_map(view)) * focal for view, focal in enumerate(focals)]
    stacked = [np.insert(found, 2, _APART * view, axis=1) for view, found in enumerate(seen)]
    tree = KDTree(np.vstack([np.full((1, 3), -_APART), *stacked]))
    for _ in range(2):
        points = np.einsum("vij,nvj->nvi", rotations, means[:, None] - eyes)
        rays, zooms = points[..., :2] / points[..., 2:], focals[:, None] / points[..., 2:]
        places = np.dstack([rays * focals[:, None], np.broadcast_to(_APART * np.arange(len(eyes)), zooms.shape[:2])])
        distances, nearest = tree.query(places)
        ratios = np.exp(-0.5 * (distances / CORNER_NOISE) ** 2) / (2 * np.pi * CORNER_NOISE**2 * CLUTTER)
        shares = ratios / (1 + ratios)
        jacobians = zooms[..., None] * (rotations[:, :2] - rays[..., None] * rotations[:, 2:]) / CORNER_NOISE
        weighted = jacobians * shares[..., None, None]
        # Equation 18, with the meeting of the edges as a prior.
        information = np.einsum("nvki,nvkj->nij", weighted, jacobians) + np.eye(3) / (JUNCTION_NOISE * resolution) ** 2
        gradient = np.einsum("nvki,nvk->ni", weighted, (tree.data[nearest] - places)[..., :2] / CORNER_NOISE)
        means = means + np.linalg.solve(information, gradient[..., None])[..., 0]
    kept = shares.sum(axis=1) > LEAST_SUPPORT
    means, shares, count = means[kept], shares[kept], int(kept.sum())
    upright = np.tile([0.0, 0.0, 1.0], (count, 1))
    exposure = exposure_of(means, edges.means, resolution)
    detection = detection_table(means, upright, eyes, shares, np.ones(shares.shape, bool), exposure)
    spreads = np.full(count, CORNER_NOISE * resolution)
    lengths, weights, sides = np.zeros(count), np.ones(count), np.zeros((count, 2, 3))
    return Components(means, 0 * upright, lengths, spreads, weights, detection, np.arange(count), sides)


def junctions(edges: Components, resolution: float) -> Array:
    """Where straight strands meet at an angle, those with the most pieces first."""
    step = float(edges.lengths.max(initial=0))
    sizes = np.bincount(edges.strands)[edges.strands]
    first, second = KDTree(edges.means).query_pairs(NEIGHBOURING * step, output_type="ndarray").T
    a, b, gaps = edges.tangents[first], edges.tangents[second], edges.means[second] - edges.means[first]
    normals = np.cross(a, b)
    sines = np.linalg.norm(normals, axis=1) + 1e-12
    along_a, along_b = ((np.cross(gaps, other) * normals).sum(axis=1) / sines**2 for other in (b, a))
    meets = (sines > LEAST_SINE) & (np.abs((gaps * normals).sum(axis=1)) < resolution * sines)
    meets &= np.maximum(np.abs(along_a), np.abs(along_b)) < OVERSHOOT * step
    meets &= np.minimum(sizes[first], sizes[second]) >= 2
    meets &= edges.strands[first] != edges.strands[second]
    points = ((edges.means[first] + along_a[:, None] * a + edges.means[second] + along_b[:, None] * b) / 2)[meets]
    groups = clusters_of(points, ONE_JUNCTION * step)
    return centres_of(points, groups)[np.argsort(-np.bincount(groups), kind="stable")]
