"""A silhouette from the odds of single pixels: the region of most odds and cheapest boundary, which runs along edges.

That is a minimum cut. It is found as the least of a weighted total variation (Chambolle and Pock, 2011).
"""

import cv2
import numpy as np

from cell.carving.hull import signed_distances, window_around
from cell.core.arrays import Array
from cell.core.kernel import inner, kernel

ON_EDGE, OFF_EDGE, BESIDE_EDGE = 0.7, 14.0, 3.0  # log odds that a pixel of boundary costs
FAINT = 2.0  # grey levels a pixel at which an edge halves that cost
CHROMA_WEIGHT = 1.2
MID_GREY, BLACK = 138.0, 10.0  # grey levels: at which FAINT holds; added, so that noise in the dark stays small
SNAP, HOLD, SNAP_STEPS = 1.1, 0.3, 30  # pixels; log odds for each of them; iterations
STEPS, COARSEST = 50, 48  # iterations at each scale; pixels across, under which there is no coarser one
_CACHED = 1024  # pixels that are stepped together, so that they stay in the fastest cache
CHEAP = 6.0  # the cost under which the image has an edge
HOLLOW, HOLE_GAIN = -0.3, 1.5  # log odds: under which a pixel may be in a hole; that it then adds to the hole
ALL_AROUND, VOUCHED = 0.85, 0.5  # the least shares of a hole's rim that lies on an edge, and of its pixels
_PAIR, _SQUARE = np.ones((1, 2), np.uint8), np.ones((3, 3), np.uint8)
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


def holes_in(mask: Array, odds: Array, costs: Array, vouched: Array) -> Array:
    """The regions within a mask that look like the background, and have an edge all around.

    The background's odds are capped, since a face may look like it too, so they alone would not pay for a small hole.
    Many of a hole's pixels must be `vouched` for by the mosaic: colour alone would take a label for one.
    """
    unlike = cv2.erode(mask.view(np.uint8), _SQUARE, iterations=2).view(bool) & (odds < HOLLOW)
    if not cv2.erode(unlike.view(np.uint8), _SQUARE).any():
        return np.zeros_like(mask)
    window, holes = window_around(unlike, 4), np.zeros_like(mask)
    gains = np.where(unlike, HOLE_GAIN, np.where(mask, -odds.clip(0), -OFF_EDGE))[window].astype(np.float32)
    count, regions = cv2.connectedComponents(least_cut(gains, costs[:, *window], unlike[window]).view(np.uint8))
    rims = cv2.dilate(regions.astype(np.uint16), _SQUARE) * (regions == 0)

    def share(labels: Array, chosen: Array) -> Array:
        return np.bincount(labels[chosen[window]], minlength=count) / np.bincount(labels.ravel(), None, count).clip(1)

    is_hole = (share(rims, on_edges(costs) & mask) > ALL_AROUND) & (share(regions, vouched) > VOUCHED)
    holes[window] = (regions > 0) & np.take(is_hole, regions.astype(int))
    return holes


def on_edges(costs: Array) -> Array:
    """The pixels on an image edge, or next to one."""
    return cv2.erode(costs.min(axis=0), _SQUARE) < CHEAP


def least_cut(odds: Array, costs: Array, start: Array, steps: int = STEPS) -> Array:
    """The mask, sought from another."""
    return _relaxed(odds, costs, start.astype(np.float32, order="C"), steps)[0] > 0.5


def _relaxed(odds: Array, costs: Array, labels: Array, steps: int) -> tuple[Array, Array]:
    """Labels from 0 to 1, and flows. These spread by a pixel a step, so whole faces are settled at half the scale."""
    height, width = odds.shape
    flows = np.zeros((2, height + 1, width), np.float32)  # under a row of zeros
    if min(height, width) > COARSEST:
        coarse, coarse_flows = _relaxed(2 * _halved(odds), _halved_costs(costs), _halved(labels), steps)
        labels = cv2.resize(coarse, (width, height))
        for flow, coarse_flow in zip(flows, coarse_flows, strict=True):
            flow[1:] = cv2.resize(coarse_flow[1:], (width, height))
    closed = np.array(costs, np.float32)
    closed[0, :, -1] = closed[1, -1] = 0  # so nothing flows from the end of one row into the next
    _descend(odds.ravel(), closed.reshape(2, -1), labels.reshape(-1), flows.reshape(2, -1), width, steps)
    return labels, flows


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=0.5, fy=0.5)


def _halved_costs(costs: Array) -> Array:
    """Between two coarse pixels, the boundary takes the cheaper way."""
    across, down = cv2.erode(costs[0], _PAIR, anchor=(0, 0)), cv2.erode(costs[1], _PAIR.T, anchor=(0, 0))
    return np.stack([_halved(across), _halved(down)])


@kernel
def _descend(odds: Array, costs: Array, labels: Array, flows: Array, width: int, steps: int) -> None:
    """Move flattened `labels`, from 0 to 1, towards the best. The flows between pixels are the dual variables."""
    ahead = np.append(labels, np.zeros(width, np.float32))
    for _ in range(steps):
        for first in range(0, len(labels), _CACHED):
            run = slice(first, first + _CACHED)
            across, down = flows[0, width + first :], flows[1, width + first :]
            _step_flows(across, ahead[first:], ahead[first + 1 :], costs[0, run])
            _step_flows(down, ahead[first:], ahead[first + width :], costs[1, run])
            inflows = flows[0, width + first - 1 :], flows[1, first:]
            _step_labels(labels[run], ahead[first:], odds[first:], (across, down), inflows)


@inner
def _step_flows(flows: Array, here: Array, there: Array, costs: Array) -> None:
    for i in range(len(costs)):
        flows[i] = min(max(flows[i] + np.float32(DUAL_STEP) * (there[i] - here[i]), -costs[i]), costs[i])


@inner
def _step_labels(labels: Array, ahead: Array, odds: Array, out: tuple[Array, Array], into: tuple[Array, Array]) -> None:
    """`ahead` gets the labels, extrapolated by their step."""
    for i in range(len(labels)):
        pull = odds[i] + out[0][i] - into[0][i] + out[1][i] - into[1][i]
        label = min(max(labels[i] + np.float32(PRIMAL_STEP) * pull, np.float32(0)), np.float32(1))
        ahead[i], labels[i] = label + label - labels[i], label
