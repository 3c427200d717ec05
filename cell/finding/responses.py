"""Maps of how well each place shows an edge of each heading.

Both searches slide templates over such maps. They differ in the surface on which the maps are drawn.
"""

import math
from typing import Any

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import half_turns

HEADINGS = 12  # in a half turn, so 15° apart
SMALLEST_CELL = 2.5  # pixels; a part smaller than that allows has no shape to speak of
CHANCE = 9  # the response of a place that tells nothing
SURROUND = 11  # cells over which the clutter is measured
STRONG = 10.0  # grey levels a pixel from which an edge counts in full, so that a faint grid does not outshine a part
EDGELET = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("heading", "f4"),  # of its normal, in HEADINGS a half turn
        ("pixel", "f4"),  # the length on the map of one pixel along it
        ("clarity", "f4"),
        ("straight", "f4"),  # as in the edge map
    ]
)
"""Two pixels of an image edge, on the map's surface."""
FULL_RESPONSE, CLUTTER_PENALTY = 22, 17  # what a clear edge adds to CHANCE, and what the densest clutter takes from it
SPREAD, GAIN = 0.6, 3.0  # cells of blur, so that a near miss responds; and the factor that makes up for that blur
RARE, LONG_RUN = 14, 14.0  # the `rarity`, and the pixels of straight run, from which an edge counts in full
NEGLIGIBLE = 0.05  # the weight under which an edgelet is skipped


def respond(edgelets: Array, corner: Array, cell: float, responses: Array) -> None:
    """Fill (HEADINGS, rows, columns) maps, whose first cell is at `corner`, with responses from 0 to 31."""
    density = np.zeros(responses.shape, np.float32)
    columns = responses.shape[2]
    _splat(density, edgelets, corner, cell)
    shown = cv2.convertScaleAbs(cv2.GaussianBlur(density.reshape(-1, columns), (3, 3), SPREAD), alpha=GAIN * 255)
    # Less what a feature would get by chance around here, so that texture attracts nothing.
    clutter = cv2.blur(shown, (SURROUND, SURROUND))
    cv2.addWeighted(shown, FULL_RESPONSE / 255, clutter, -CLUTTER_PENALTY / 255, CHANCE, responses.reshape(-1, columns))


@inner
def set_edgelet(edgelet: Any, point: Any, x: float, y: float, along_x: float, along_y: float) -> None:
    """From a point of the edge map, where it lies on the surface, and where one pixel along it leads."""
    edgelet.x, edgelet.y, edgelet.heading = x, y, HEADINGS * half_turns(along_y, -along_x)
    edgelet.pixel = math.sqrt(along_x * along_x + along_y * along_y)
    edgelet.straight = point.straight
    edgelet.clarity = min(point.rarity / RARE, 1.0) * math.sqrt(min(point.contrast / STRONG, 1.0))


@kernel
def _splat(density: Array, edgelets: Array, corner: Array, cell: float) -> None:
    """An edge that crosses a cell adds 1 to it, shared between neighbouring cells and headings."""
    for edgelet in edgelets:
        pixels = cell / edgelet.pixel
        weight = edgelet.clarity * min(edgelet.straight / min(pixels, LONG_RUN), 1.0) ** 2
        if weight < NEGLIGIBLE:
            continue
        x, y, heading = (edgelet.x - corner[0]) / cell, (edgelet.y - corner[1]) / cell, edgelet.heading
        column, line = np.uint32(x), np.uint32(y)
        a, b = x - column, y - line
        for near in range(int(heading + 0.5) - 1, int(heading + 0.5) + 2):
            share = weight * 2 / pixels * min(1.5 - abs(near - heading), 1.0)
            plane = np.uint32((near + HEADINGS) % HEADINGS)
            density[plane, line, column] += share * (1 - a) * (1 - b)
            density[plane, line, column + 1] += share * a * (1 - b)
            density[plane, line + 1, column] += share * (1 - a) * b
            density[plane, line + 1, column + 1] += share * a * b
