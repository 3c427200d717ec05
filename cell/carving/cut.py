"""A silhouette from the odds of single pixels: the region of most odds and cheapest boundary, which runs along edges.

That is a minimum cut. It is found as the least of a weighted total variation (Chambolle and Pock, 2011).
"""

import cv2
import numpy as np

from cell.carving.hull import signed_distances, window_around
from cell.core.arrays import Array
from cell.core.kernel import kernel

ON_EDGE, OFF_EDGE, BESIDE_EDGE = 0.7, 14.0, 3.0  # log odds that a pixel of boundary costs
FAINT = 2.0  # grey levels a pixel at which an edge halves that cost
CHROMA_WEIGHT = 1.2
MID_GREY, BLACK = 138.0, 10.0  # grey levels: at which FAINT holds; added, so that noise in the dark stays small
SNAP, HOLD, SNAP_STEPS = 1.1, 0.3, 30  # pixels; log odds for each of them; iterations
STEPS, COARSEST = 50, 48  # iterations at each scale; pixels across, under which there is no coarser one
_PAIR = np.ones((1, 2), np.uint8)
PRIMAL_STEP = 0.03  # their product is an eighth, the most that converges
DUAL_STEP = 0.125 / PRIMAL_STEP


def boundary_costs(colours: Array) -> Array:
    """(2, rows, columns): of parting each pixel from the one to its right, and from the one below."""
    smooth = cv2.GaussianBlur(colours, (3, 3), 0.7) * np.array([1, CHROMA_WEIGHT, CHROMA_WEIGHT], np.float32)
    gains = MID_GREY / (smooth[..., 0].clip(0) + BLACK)  # shade scales an edge down
    costs = np.zeros((2, *colours.shape[:2]), np.float32)
    for axis, cost, window in ((1, costs[0, :, :-1], (1, 5)), (0, costs[1, :-1], (5, 1))):
        steps = np.diff(smooth, axis=axis)
        squares = cv2.transform(steps * steps, np.ones((1, 3))) * gains[: len(steps), : steps.shape[1]]
        peak = cv2.dilate(squares, np.ones(window, np.uint8)) + 1e-6
        cost[:] = ON_EDGE + OFF_EDGE / (1 + squares / FAINT**2) + BESIDE_EDGE * (1 - np.sqrt(squares / peak))
    return costs


def cost_of(mask: Array, costs: Array) -> float:
    """Of a mask's boundary."""
    return float(costs[0, :, :-1][np.diff(mask, axis=1)].sum() + costs[1, :-1][np.diff(mask, axis=0)].sum())


def snapped(mask: Array, costs: Array) -> Array:
    """The mask with its boundary on the strongest edge nearby: blur carries the odds of a bold colour past that."""
    window = window_around(mask, 4)
    depths = signed_distances(np.ascontiguousarray(mask[window])[None])[0]
    spine = (depths > 0) & (depths >= cv2.dilate(depths, np.ones((3, 3), np.uint8)))  # or thin features would vanish
    odds = np.where((np.abs(depths) > SNAP) | spine, np.copysign(OFF_EDGE, depths), HOLD * depths).astype(np.float32)
    result = np.zeros_like(mask)
    result[window] = least_cut(odds, costs[:, *window], depths > 0, SNAP_STEPS)
    return result


def least_cut(odds: Array, costs: Array, start: Array, steps: int = STEPS) -> Array:
    """The mask, sought from another."""
    return _relaxed(odds, costs, start.astype(np.float32), steps)[0] > 0.5


def _relaxed(odds: Array, costs: Array, labels: Array, steps: int) -> tuple[Array, Array]:
    """Labels from 0 to 1, and flows. These spread by a pixel a step, so whole faces are settled at half the scale."""
    height, width = odds.shape
    flows = np.zeros((2, height + 1, width + 1), np.float32)
    if min(height, width) > COARSEST:
        coarse, coarse_flows = _relaxed(2 * _halved(odds), _halved_costs(costs), _halved(labels), steps)
        labels = cv2.resize(coarse, (width, height))
        for flow, coarse_flow in zip(flows, coarse_flows, strict=True):
            flow[1:, 1:] = cv2.resize(coarse_flow[1:, 1:], (width, height))
        flows[0, :, -1] = flows[1, -1] = 0
    _descend(np.ascontiguousarray(odds), np.ascontiguousarray(costs), labels, flows, steps)
    return labels, flows


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=0.5, fy=0.5)


def _halved_costs(costs: Array) -> Array:
    """Between two coarse pixels, the boundary takes the cheaper way."""
    across, down = cv2.erode(costs[0], _PAIR, anchor=(0, 0)), cv2.erode(costs[1], _PAIR.T, anchor=(0, 0))
    return np.stack([_halved(across), _halved(down)])


@kernel
def _descend(odds: Array, costs: Array, labels: Array, flows: Array, steps: int) -> None:
    """Move `labels`, from 0 to 1, towards the best. The flows between pixels are the dual variables."""
    height, width = odds.shape
    ahead, primal, dual = labels.copy(), np.float32(PRIMAL_STEP), np.float32(DUAL_STEP)
    for _ in range(steps):
        for y in range(height):
            here, below = ahead[y], ahead[min(y + 1, height - 1)]
            across, above, down = flows[0, y + 1], flows[1, y], flows[1, y + 1]
            across_costs, down_costs, row, gains = costs[0, y], costs[1, y], labels[y], odds[y]
            for x in range(width - 1):
                flow = across[x + 1] + dual * (here[x + 1] - here[x])
                across[x + 1] = min(max(flow, -across_costs[x]), across_costs[x])
            for x in range(width):
                flow = down[x + 1] + dual * (below[x] - here[x])
                down[x + 1] = min(max(flow, -down_costs[x]), down_costs[x])
            for x in range(width):
                pull = gains[x] + across[x + 1] - across[x] + down[x + 1] - above[x + 1]
                label = min(max(row[x] + primal * pull, np.float32(0)), np.float32(1))
                here[x], row[x] = label + label - row[x], label
