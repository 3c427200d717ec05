"""What a second direction says about a sighting. From one, a photograph of a part looks like the part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.finding.orthophoto import Grid, Orthophoto, Region, cast, cells_of, disc, filled_hull, grown, some_of
from cell.finding.parallax import Parallax, correlations
from cell.finding.salience import Salience
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.mixture.model import Model

SECOND_DIRECTION = 0.3  # the least baseline, as a share of the cameras' height: 17° from straight above
BEST_BASELINE = 0.7  # wider views share less
UNCONFIRMED = 0.8  # the most probability that a live cell gives a part that it has seen from one direction
INSIDE = 0.04  # of an image's height: a point that is nearer to its border does not count as shown
FLAT = 0.8  # the correlation from which two views show the same picture on the table
SAMPLES = 1200  # cells of a part
SILHOUETTE_MARGIN, BORDER_MARGIN = 2, 3  # cells: taken in around the part, and left out along an image's border


def solid_of(sighting: Sighting, models: Mapping[str, Model]) -> Array:
    """(n, 3) points in the base that span the part."""
    assert sighting.base_from_part
    return sighting.base_from_part.apply(models[sighting.name].surface.vertices)


def middle_of(points: Array) -> Array:
    """Of their bounding box."""
    return np.asarray(points.min(axis=0) + points.max(axis=0)) / 2


def lean_of(eye: Array, point: Array) -> Array:
    """(2,): how far sideways the ray from an eye through a point goes as it falls by one."""
    return np.asarray((point[:2] - eye[:2]) / max(eye[2] - point[2], 1e-6))


def leans_at(frames: Sequence[Frame], point: Array) -> dict[int, Array]:
    """`lean_of` for each of the frames that show a point, by its index."""
    leans = {}
    for index, frame in enumerate(frames):
        if (lens := frame.lens) and (camera := frame.base_from_camera):
            pixel, border = lens.project(camera.inverse().apply(point)), INSIDE * lens.height
            if (pixel > border).all() and (pixel + border < (lens.width, lens.height)).all():
                leans[index] = lean_of(camera.translation, point)
    return leans


def second_direction(frames: Sequence[Frame], point: Array) -> tuple[Frame, Frame] | None:
    """The best two frames that show a point from different directions, if any do."""
    leans = leans_at(frames, point)
    baselines = {(i, j): float(np.linalg.norm(leans[i] - leans[j])) for i, j in combinations(leans, 2)}
    if not (wide := [pair for pair, baseline in baselines.items() if baseline >= SECOND_DIRECTION]):
        return None
    first, second = min(wide, key=lambda pair: abs(baselines[pair] - BEST_BASELINE))
    return frames[first], frames[second]


def confirmed(frames: Sequence[Frame], sightings: Sequence[Sighting], models: Mapping[str, Model]) -> list[Sighting]:
    """The sightings, of which none is sure unless the frames show it from two directions."""
    capped = [
        one
        if second_direction(frames, middle_of(solid_of(one, models)))
        else replace(one, probability=min(one.probability, UNCONFIRMED))
        for one in sightings
    ]
    return sorted(capped, key=lambda one: -one.probability)


def is_flat(frames: Sequence[Frame], solid: Array, table_z: float) -> bool:
    """Whether two views show a mere picture on the table, where a solid should stand out of its plane."""
    if not (two := second_direction(frames, middle_of(solid))):
        return False
    (left, near, _), (right, far, top) = solid.min(axis=0), solid.max(axis=0)
    if not (grid := Grid.under(two, table_z, Region((left, near), (right, far)))):
        return False
    one, other = (Orthophoto.of(frame, grid, [solid]) for frame in two)
    if not (one and other and (one.open & other.open).any()):
        return False
    pair = Parallax.between(Salience.of(one), Salience.of(other))
    if top - table_z < pair.least_height * grid.pitch:
        return False
    silhouette = grown(filled_hull(cast(grid.cells(solid), one.eye), grid.shape), SILHOUETTE_MARGIN)
    unshown = grown(~(one.shown & other.shown), pair.reach + BORDER_MARGIN)
    if not len(cells := some_of(silhouette & ~unshown, SAMPLES)):
        return False
    shifts = cells_of(disc(pair.reach)) - pair.reach
    places = cv2.perspectiveTransform(cells[None].astype(float), pair.warp) + shifts[:, None]
    flat = correlations(one, cells, other, places).max()
    # Edges that run along the baseline agree at any height, so the table must also fit better than the solid does.
    heights = np.arange(pair.least_height, (top - table_z) / grid.pitch + 1)
    return bool(flat >= FLAT and flat > pair.agreement(cells, heights).max())
