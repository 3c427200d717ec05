"""Walls that no image parts from the table: a face in shade above its own shadow, or grey on grey.

A silhouette then ends at the face's upper edge, and would carve an overhang that is not there. So what lies between
a part and the table counts as unseen, unless the image shows the table there.
"""

import cv2
import numpy as np

from cell.carving.cut import on_edges
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.mixture.surface import DARK

UNDERSIDE, ROOF = -0.2, 0.4  # upward shares of a normal: below the first it is let down, above the second no wall
THINNEST = np.ones((3, 3), np.uint8)  # of a gap; a thinner one is the silhouette's own noise
CLEAR_OF_EDGES = np.ones((7, 7), np.uint8)
GRAIN = 1.0  # grey levels squared: the covariance of fine texture, from which image and mosaic show one table
SAME_HUE, LEAST_OF_HUE = 0.05, 0.1  # in chromaticity; and the share of the part that must have a gap's hue
BRIGHTER = 1.2  # times the luma of the part's lighter faces, from which a gap is no wall of it
ROUNDED = 0.35  # the share of a gap's rim that is an outline, from which the part curves away there


def let_down(solid: Mesh, table: Array) -> Mesh:
    """The solid's walls, with all that lies between them and the plane z = a x + b y + c. It has no roof."""
    vertices, under = solid.vertices.copy(), solid.vertex_normals[:, 2] < UNDERSIDE
    vertices[under, 2] = vertices[under, :2] @ table[:2] + table[2]
    return Mesh(vertices, solid.faces[solid.normals[:, 2] < ROOF])


def possible_walls(mask: Array, beneath: Array, colours: Array, mosaic: Array, costs: Array, creases: Array) -> Array:
    """The pixels `beneath` a silhouette that may be the part all the same. `creases` are those on learned edges."""
    count, gaps = cv2.connectedComponents(cv2.morphologyEx((beneath & ~mask).view(np.uint8), cv2.MORPH_OPEN, THINNEST))
    if count == 1 or not mask.any():
        return np.zeros_like(mask)

    def mean_in_gaps(values: Array, chosen: Array, labels: Array = gaps) -> Array:
        return np.bincount(labels[chosen], values[chosen], count) / np.bincount(labels[chosen], None, count).clip(1)

    inner = cv2.erode((gaps > 0).view(np.uint8), CLEAR_OF_EDGES).view(bool)
    shows_grain = mean_in_gaps(_fine(colours[..., 0]) * _fine(mosaic[..., 0]), inner) > GRAIN

    hues = colours[..., 1:] / (colours[..., :1].clip(0) + DARK)
    hue_of_gap = np.column_stack([mean_in_gaps(hues[..., channel], gaps > 0) for channel in range(2)])
    distances = np.linalg.norm(hue_of_gap[:, None] - hues[mask][::7], axis=2)
    has_own_hue = (distances < SAME_HUE).mean(axis=1) > LEAST_OF_HUE

    is_dim = mean_in_gaps(colours[..., 0], gaps > 0) < BRIGHTER * (np.percentile(colours[mask][::7, 0], 90) + DARK)

    beside = cv2.dilate(gaps.astype(np.uint16), THINNEST)
    outline = on_edges(costs) & ~creases
    curves_away = mean_in_gaps(outline, mask & (beside > 0), beside) > ROUNDED
    return (has_own_hue & is_dim & ~shows_grain & ~curves_away)[gaps] & (gaps > 0)


def _fine(luma: Array) -> Array:
    return cv2.blur(luma, (2, 2)) - cv2.blur(luma, (6, 6))
