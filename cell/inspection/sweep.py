"""Where in space an image edge lies. Its depth and direction are missing information, on which the other views vote."""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.core.lanes import bilinear
from cell.cues.likelihood import END_ON, edge_density, log_likelihood_ratio, turn_variance
from cell.cues.sight import Sight, shows
from cell.features.edge_map import EdgeMap
from cell.geometry.lens import pixel_of
from cell.geometry.vectors import along, cross, rotate, row, transform, unit, vector

SLOPES = np.radians(np.linspace(-72, 72, 17))  # of an edge in space, against the image plane that shows it
DETECTION = 0.6  # the chance that an edge in view shows
SCATTER = 0.6  # pixels by which it misses its projection
TURN = 0.08  # radians of error in its direction, from the spacing of SLOPES and the bend of a small hole
DARK = 12.0  # grey levels added before taking logs
BURNT = 250.0  # the grey level from which a channel is clipped
HIDDEN = 14.0  # pixels behind the model's surface up to which a point may show, in a hollow that the model lacks
TURN_GATE = 0.12  # the squared sine between an edge and a projection, beyond which it cannot match: 20°


class Rays(NamedTuple):
    """Edge points of one view, in the part's frame."""

    eye: Array
    rays: Array
    """(N, 3), one metre deep."""
    across: Array
    """(N, 3) unit vectors along each edge, square to its ray."""
    depths: Array
    """(N, D) at which it may lie; NaN for none."""


@kernel
def vote(rays: Rays, pose: Array, edge_map: EdgeMap, own: Array, surface: Array, votes: Array, misses: Array) -> None:
    """Add one view's log likelihood ratios: to (N, D) `misses` as if it had no edge, and the rest to (N, D, SLOPES).

    `surface` holds the model's depths. An edge that is the model's `own` says nothing either way.
    """
    points, cells, focal, cx, cy = edge_map
    eye = transform(pose, vector(rays.eye))
    missed = log_likelihood_ratio(DETECTION, 0.0)
    cosines, sines = np.cos(SLOPES), np.sin(SLOPES)
    for i in range(len(rays.rays)):
        ray, across = rotate(pose, row(rays.rays, i)), rotate(pose, row(rays.across, i))
        ahead = unit(ray)
        for j in range(rays.depths.shape[1]):
            point = along(eye, ray, rays.depths[i, j])
            x, y = point[0] / point[2], point[1] / point[2]
            u, v = x * focal + cx + 0.5, y * focal + cy + 0.5
            if not (point[2] > 0 and 0 <= u < cells.shape[1] and 0 <= v < cells.shape[0]):
                continue
            k = cells[int(v), int(u)]
            if own[k] or (point[2] - surface[int(v), int(u)]) * focal > HIDDEN * point[2]:
                continue
            misses[i, j] += missed
            if k == 0:
                continue
            edge = points[k]
            offset = ((edge.x - x) * edge.nx + (edge.y - y) * edge.ny) * focal
            first, second = cross(point, across), cross(point, ahead)
            for m in range(len(SLOPES)):
                nx, ny = cosines[m] * first[0] + sines[m] * second[0], cosines[m] * first[1] + sines[m] * second[1]
                sine, squared = nx * edge.ny - ny * edge.nx, nx * nx + ny * ny
                if sine * sine < TURN_GATE * squared and squared > (END_ON * point[2]) ** 2:
                    length = math.sqrt(squared)
                    density = edge_density(offset, SCATTER**2, sine / length, turn_variance(length / point[2], TURN))
                    votes[i, j, m] += log_likelihood_ratio(DETECTION, edge.rarity * density) - missed


def profiles(means: Array, tangents: Array, normals: Array, steps: Array, pose: Array, sight: Sight) -> Array:
    """(N, len(steps), 3) colours across edges, on the planes with these normals."""
    aside = np.cross(normals, tangents)
    aside /= np.linalg.norm(aside, axis=1, keepdims=True) + 1e-30
    points = means[:, None] + steps[:, None] * aside[:, None]
    return colours_at(points.reshape(-1, 3), pose, sight).reshape(points.shape)


@kernel
def colours_at(points: Array, pose: Array, sight: Sight) -> Array:
    """(N, 3) colours where points of the part's frame project; NaN where the image shows none."""
    colours = np.full((len(points), 3), np.nan, np.float32)
    for i in range(len(points)):
        point = transform(pose, row(points, i))
        u, v = pixel_of(sight.optics, point[0] / point[2], point[1] / point[2])
        if point[2] > 0 and shows(sight, u, v):
            if sight.pixels.shape[2] == 1:
                grey = bilinear(sight.pixels, np.float32(u), np.float32(v), 1)[0]
                colours[i, 0], colours[i, 1], colours[i, 2] = grey, grey, grey
            else:
                colours[i, 0], colours[i, 1], colours[i, 2] = bilinear(sight.pixels, np.float32(u), np.float32(v), 3)
    return colours
