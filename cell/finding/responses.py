"""Maps of how well each place shows an edge of each heading, and the sum of a template's features over them.

Both searches slide templates over such maps. They differ in the surface on which the maps are drawn.
"""

import math
from typing import Any

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import half_turns

HEADINGS, FEATURES = 12, 48
SMALLEST_CELL = 2.5  # pixels; a part smaller than that allows has no shape to speak of
CHANCE = 9  # the response of a place that tells nothing
RUN = 512  # places summed at a time, which stay in the nearest cache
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


def respond(edgelets: Array, cell: float, margin: int) -> tuple[Array, Array]:
    """(HEADINGS, rows, columns) responses from 0 to 31, and where the first cell is."""
    low, high = np.array([[edgelets[axis].min(), edgelets[axis].max()] for axis in "xy"], float).T
    columns, rows = ((high - low) / cell).astype(int) + 2 * margin + 3
    density, corner = np.zeros((HEADINGS, rows, columns), np.float32), low - margin * cell
    _splat(density, edgelets, corner, cell)
    shown = cv2.convertScaleAbs(cv2.GaussianBlur(density.reshape(-1, columns), (3, 3), 0.7), alpha=3.2 * 255)
    # Less what a feature would get by chance around here, so that texture attracts nothing.
    response = cv2.addWeighted(shown, 22 / 255, cv2.blur(shown, (7, 7)), -17 / 255, CHANCE)
    return response.reshape(density.shape), corner


@inner
def set_edgelet(edgelet: Any, point: Any, x: float, y: float, along_x: float, along_y: float) -> None:
    """From a point of the edge map, where it lies on the surface, and where one pixel along it leads."""
    edgelet.x, edgelet.y, edgelet.heading = x, y, HEADINGS * half_turns(along_y, -along_x)
    edgelet.pixel, edgelet.straight = math.sqrt(along_x * along_x + along_y * along_y), point.straight
    edgelet.clarity = min(point.rarity / 14, 1.0) * math.sqrt(min(point.contrast / 3, 1.0))


@kernel
def _splat(density: Array, edgelets: Array, corner: Array, cell: float) -> None:
    """An edge that crosses a cell adds 1 to it, shared between neighbouring cells and headings."""
    for edgelet in edgelets:
        pixels = cell / edgelet.pixel
        weight = edgelet.clarity * min(edgelet.straight / min(1.5 * pixels, 20.0), 1.0) ** 2
        if weight < 0.05:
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


@inner
def sum_run(sums: Array, length: int, flat: Array, start: int, offsets: Array) -> int:
    """Score one template at consecutive places, and return the best. Eight responses add up within a byte."""
    for i in range(length):
        sums[i] = 0
    for k in range(0, FEATURES, 8):
        a, b, c, d = start + offsets[k], start + offsets[k + 1], start + offsets[k + 2], start + offsets[k + 3]
        e, f, g, h = start + offsets[k + 4], start + offsets[k + 5], start + offsets[k + 6], start + offsets[k + 7]
        for i in range(length):
            first = flat[np.uintp(a + i)] + flat[np.uintp(b + i)] + flat[np.uintp(c + i)] + flat[np.uintp(d + i)]
            second = flat[np.uintp(e + i)] + flat[np.uintp(f + i)] + flat[np.uintp(g + i)] + flat[np.uintp(h + i)]
            sums[i] += np.uint8(first + second)
    best = np.uint16(0)
    for i in range(length):
        best = max(best, sums[i])
    return int(best)
