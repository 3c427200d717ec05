"""The planes that touch a part, as its silhouettes give them; and the moves of the views that make these agree.

Two views share no point of a smooth part's outline but those where a plane through both cameras touches it. Each view
must put that plane in the same place: epipolar tangency (Porrill and Pollard, 1991).
"""

from itertools import combinations

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.mixture.silhouettes import PART, Silhouettes

LEAST_BASELINE = 0.1  # the sine of the angle between two views that have planes in common
SCATTERS = (6.0, 4.0, 2.5, 1.5, 1.0, 1.0, 1.0)  # pixels at which a pair counts a quarter, round by round
THINNEST = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # pixels: anything thinner is a line on the table
HOLD = 0.02  # in pairs of views: the weight of a view's pose as it was


def hulls_of(silhouettes: Silhouettes) -> list[Array]:
    """For each view, the (N, 2) corners of its silhouette's convex hull, without the specks and lines around it."""
    hulls = []
    for labels in silhouettes.labels:
        solid = cv2.morphologyEx((labels == PART).view(np.uint8), cv2.MORPH_OPEN, THINNEST)
        pieces = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        hulls.append(
            cv2.convexHull(max(pieces, key=cv2.contourArea))[:, 0].astype(float) if pieces else np.empty((0, 2))
        )
    return hulls


def rays_through(projection: Array, pixels: Array) -> tuple[Array, Array]:
    """A view's eye, and the (N, 3) directions of its rays through (N, 2) pixels."""
    inverse = np.linalg.inv(projection[:, :3])
    return -inverse @ projection[:, 3], np.column_stack([pixels, np.ones(len(pixels))]) @ inverse.T


def tangent_planes(silhouettes: Silhouettes, count: int) -> Array:
    """(N, 4) planes n · x + d = 0, with n pointing outward: `count` from around each silhouette."""
    angles = np.arange(count) * 2 * np.pi / count
    across, planes = np.column_stack([np.cos(angles), np.sin(angles)]), [np.empty((0, 4))]
    for hull, projection in zip(hulls_of(silhouettes), silhouettes.projections, strict=True):
        if len(hull):
            planes.append(np.column_stack([across, -(across @ hull.T).max(axis=1) - 0.5]) @ projection)
    joined = np.vstack(planes)
    return joined / np.linalg.norm(joined[:, :3], axis=1, keepdims=True)


def aligning_moves(silhouettes: Silhouettes, centre: Array) -> Array:
    """(V, 3) by which to move the cameras, across their lines of sight, so that all pairs agree on their planes.

    The silhouettes are those of crops, whose optical axes pass through their middles unless they have been shifted.
    """
    hulls, pixel = hulls_of(silhouettes), silhouettes.pixels.mean()
    views = [rays_through(projection, hull) for projection, hull in zip(silhouettes.projections, hulls, strict=True)]
    rows, gaps = [], []
    for pair in combinations(np.flatnonzero([len(hull) for hull in hulls]), 2):
        first, second = (centre - views[view][0] for view in pair)
        normal = np.cross(first, second) / (np.linalg.norm(first) * np.linalg.norm(second))
        if (sine := np.linalg.norm(normal)) < LEAST_BASELINE:
            continue
        normal /= sine
        ahead, row, gap = np.cross(normal, second - first), np.zeros((len(hulls), 3)), np.zeros(2)
        for view, sign in zip(pair, (1, -1), strict=True):
            eye, rays = views[view]
            heights = rays @ normal / (rays @ ahead) * ((centre - eye) @ ahead)
            row[view], gap = sign * normal, gap - sign * np.array([heights.min(), heights.max()])
        rows += [row.ravel()] * 2
        gaps += gap.tolist()
    design, wanted, moves = np.reshape(rows, (-1, 3 * len(hulls))), np.array(gaps), np.zeros(3 * len(hulls))
    for scatter in SCATTERS:
        weighted = design.T / (1 + ((wanted - design @ moves) / (scatter * pixel)) ** 2) ** 2
        moves = np.linalg.solve(weighted @ design + HOLD * np.eye(len(moves)), weighted @ wanted)
    middle = (np.array(silhouettes.labels.shape[:0:-1]) - 1) / 2
    axes = np.array([rays_through(projection, middle[None])[1][0] for projection in silhouettes.projections])
    depths = silhouettes.projections[:, 2] @ (*centre, 1)
    return moves.reshape(-1, 3) + depths[:, None] * (axes - silhouettes.projections[:, 2, :3])
