"""The E-step: each view's silhouette, given the solid that all views gave before."""

import cv2
import numpy as np

from cell.carving.crops import Crops, covered_by, draw_segments
from cell.carving.cut import boundary_costs, cost_of, holes_in, least_cut, snapped
from cell.carving.foot import let_down, possible_walls
from cell.carving.hull import signed_distances, window_around
from cell.carving.mosaic import SPARSE, Backdrop, backdrop_of, even_exposure
from cell.carving.pixels import LEAN, colour_bins, pixel_odds
from cell.core.arrays import Array
from cell.geometry.mesh import Mesh
from cell.mixture.silhouettes import UNSEEN, Silhouettes

CLEAR = 2.5  # pixels outside the solid from which a pixel is known to be background
INSIDE, OUTSIDE = 0.3, 0.2  # log odds that the solid adds to a pixel inside it, and takes from one outside
ON_AN_EDGE = 12.0  # log odds of a pixel on a learned edge: enough to fill a face, too few to keep a stray line
INSET = 1.2  # pixels by which learned edges are drawn towards the part's middle
CREASE_WIDTH = 7  # pixels within which a boundary follows a learned edge
HIDDEN_WEIGHT, FADING = 0.05, 3.0  # in the mosaic, of a pixel at the solid's rim; pixels in which that falls by e
MIMICRY = 0.25  # the share of the part that is taken to look like its surroundings
SHARP_MOSAIC = 25.0  # grey levels by which the views may differ on a spot of the table
CORE = 0.3  # of a silhouette's greatest depth, from which a pixel is in its core
OBSTRUCTED = 0.12  # the share of the solid's core that a view must lack, to count as obstructed
CHEAPER = 0.8  # the factor by which the cost of a shifted outline must fall
WIDEST_SHIFT, CLEAR_GAIN, GOOD_OVERLAP = 16, 0.04, 0.75  # pixels; shares of the silhouette, gained and reached


class Segmenter:
    """Keeps what one round can leave to the next. It evens the crops' exposures, and may correct their projections."""

    def __init__(self, crops: Crops, table: Array | None, centre: Array, edges: Array, reach: float) -> None:
        """`reach` is the share of the solid's size by which a silhouette may pass it in one round."""
        self._crops, self._table, self._centre, self._reach = crops, table, centre, reach
        inward = edges.mean(axis=(0, 1)) - edges if len(edges) else edges
        self._edges = edges + INSET * crops.pixel * inward / (np.linalg.norm(inward, axis=2, keepdims=True) + 1e-12)
        self._backdrop: Backdrop | None = None
        self._belief: Array | float = 1.0
        """Of each pixel in the part's histogram. Only clear ones count, or a shadow would vouch for itself."""

    def silhouettes(self, solid: Mesh, guessed: bool, last: bool) -> tuple[Silhouettes, Array, int]:
        """Also the holes that were cut into them, and in how many views something seems to stand in front.

        A `guessed` solid only says where to look.
        """
        crops, obstructed = self._crops, 0
        depths = signed_distances(covered_by(solid, crops.projections, crops.shown.shape[1:]))
        windows = [window_around(depth > 0, round(self._reach * solid.diameter / crops.pixel)) for depth in depths]
        near = np.zeros_like(crops.shown)
        for own, window in zip(near, windows, strict=True):
            own[window] = True
        odds, masks, holes = self._odds(depths, near, guessed), np.zeros_like(near), np.zeros_like(near)
        for view, (depth, window) in enumerate(zip(depths, windows, strict=True)):
            expected, costs = depth[window] > 0, boundary_costs(crops.colours[view][window])
            leaning = odds[view].copy()
            if not guessed:
                # The solid may weaken what speaks against a pixel, but never speak for it: it would keep its errors.
                prior = (INSIDE / CLEAR * depth[window]).clip(-OUTSIDE, INSIDE)
                leaning[window] = np.minimum(leaning[window] + prior, np.maximum(leaning[window], -LEAN))
            draw_segments(leaning, crops.projections[view], self._edges, ON_AN_EDGE)  # hidden or not, they are inside
            mask = masks[view][window] = least_cut((leaning * crops.shown[view])[window], costs, expected)
            if last:
                holes[view][window] = self._holes(view, window, mask, odds, costs)
                masks[view][window] = snapped(mask & ~holes[view][window], costs)
            if guessed:
                continue
            shift = _shift(expected, mask, costs)
            crops.projections[view, :2] += np.outer(shift, crops.projections[view, 2])
            core = (depth > CORE * depth.max())[window] & crops.shown[view][window]
            obstructed += bool(not shift.any() and (core & ~mask).sum() > OBSTRUCTED * core.sum())
        telling = crops.shown & ~self._walls(solid, masks) if last else crops.shown
        labels = np.where(telling, masks, np.uint8(UNSEEN))
        silhouettes = Silhouettes(labels, crops.projections.copy(), np.full(len(masks), crops.pixel))
        return silhouettes, holes, min(obstructed, len(masks) // 4)

    def _holes(self, view: int, window: tuple[slice, slice], mask: Array, odds: Array, costs: Array) -> Array:
        if self._backdrop is None:
            return np.zeros_like(mask)
        is_sharp = self._backdrop.variances[view][window][..., 0] < SHARP_MOSAIC**2
        return holes_in(mask, odds[view][window], costs, is_sharp)

    def _walls(self, solid: Mesh, masks: Array) -> Array:
        crops, walls = self._crops, np.zeros_like(masks)
        if self._table is None or self._backdrop is None:
            return walls
        for view, beneath in enumerate(covered_by(let_down(solid, self._table), crops.projections, masks.shape[1:])):
            creases, window = np.zeros(beneath.shape, np.uint8), window_around(beneath, 4)
            draw_segments(creases, crops.projections[view], self._edges, 1, CREASE_WIDTH)
            colours, mosaic = crops.colours[view][window], self._backdrop.colours[view][window]
            walls[view][window] = possible_walls(
                masks[view][window], beneath[window], colours, mosaic, boundary_costs(colours), creases[window] > 0
            )
        return walls

    def _odds(self, depths: Array, near: Array, guessed: bool) -> Array:
        crops = self._crops
        free = (depths < -CLEAR) & crops.shown
        if self._table is not None:
            self._renew_backdrop(self._table, depths, free, near)
        bins, inside = colour_bins(crops.colours), (depths > 0) & crops.shown
        if not guessed:
            odds = pixel_odds(bins, crops.colours, inside * self._belief, free, self._backdrop, MIMICRY)
            self._belief = (odds - 1).clip(0.02, 1)
            return odds
        # The part's colours are those near the middle that nothing else explains.
        middle = inside * (depths / depths.max()) ** 2
        odds = pixel_odds(bins, crops.colours, middle, free, self._backdrop, 1.0 if self._backdrop else MIMICRY)
        return pixel_odds(bins, crops.colours, middle * odds.clip(0), free, self._backdrop, 2 * MIMICRY)

    def _renew_backdrop(self, table: Array, depths: Array, free: Array, near: Array) -> None:
        """Where the solid hides the table in all views, those that come nearest to seeing it have the say."""
        crops = self._crops
        weights = free.astype(np.float32)
        hidden = crops.shown & ~free
        weights[hidden] = HIDDEN_WEIGHT * np.exp(-(depths[hidden] + CLEAR).clip(0, 20 * FADING) / FADING)
        if self._backdrop is None:
            wanted = near.copy()
            wanted[:, *SPARSE] = True
            self._backdrop = backdrop_of(crops, table, self._centre, weights, free, wanted)
            even_exposure(crops, self._backdrop, free)
        weights *= self._backdrop.trust_in(crops.colours)
        self._backdrop = backdrop_of(crops, table, self._centre, weights, free, near)


def _shift(expected: Array, found: Array, costs: Array) -> Array:
    """Columns and rows by which a view's pose is plainly off, going by its silhouette; else zeros."""
    left, top, width, height = cv2.boundingRect(expected.view(np.uint8))
    if not width:
        return np.zeros(2)
    near = cv2.dilate(expected.view(np.uint8), np.ones((2 * WIDEST_SHIFT + 1,) * 2, np.uint8)) & found
    padded = np.pad(near, WIDEST_SHIFT)
    window = padded[top : top + height + 2 * WIDEST_SHIFT, left : left + width + 2 * WIDEST_SHIFT]
    common = cv2.matchTemplate(window, expected[top : top + height, left : left + width].view(np.uint8), cv2.TM_CCORR)
    overlaps = common / (np.count_nonzero(expected) + np.count_nonzero(near) - common)
    _, best, _, place = cv2.minMaxLoc(overlaps)
    plain = best > max(overlaps[WIDEST_SHIFT, WIDEST_SHIFT] + CLEAR_GAIN, GOOD_OVERLAP)
    shift = np.array(place) - WIDEST_SHIFT
    # A shadow taken for the part moves the overlap too, but brings the outline no nearer to edges.
    plain = plain and cost_of(np.roll(expected, shift[::-1], (0, 1)), costs) < CHEAPER * cost_of(expected, costs)
    return plain * shift
