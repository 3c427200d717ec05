"""Proposals in 6-DoF, coarse to fine.

A model's coarse templates slide over whole maps, and say where it might be. In a window around each of the best places,
all its fine templates are tried, and say how it might be turned.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.core.lanes import LANES, sum_lanes
from cell.finding.ranking import Proposals, most_promising, template_odds
from cell.finding.responses import CHANCE, SMALLEST_CELL
from cell.finding.sphere import MARGIN, SIZES_AN_OCTAVE, SphereMaps, poses_at
from cell.finding.templates import COARSE, FINE, Templates, colour_responses, templates_of
from cell.mixture.model import Model

COARSER = 2  # sizes by which the coarse templates' maps are coarser, and lie apart
SIDE = 4  # a window has this many rows, columns and sizes: one for each lane
LEAST_RESPONSE = 1.5  # above chance, in the mean over a template
PEAKS = 120  # places kept from each coarse map
IN_A_WINDOW = 40  # templates kept from each window
IN_THE_RUNNING = 0.6  # of the best score in a window so far, from which a template's place in it is worked out
FEW_WINDOWS = 20  # in so many, a template's usual score is half trusted
LARGER = 0.07  # scores grow with this power of the size: small things match by chance more often
_RADIUS = FINE.radius
_SPAN = 2 * _RADIUS + 1


class Index:
    """What the search prepares once for a model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.coarse = templates_of(model, COARSE)
        self.colours = colour_responses(model) if model.has_colours else None

    @cached_property
    def fine(self) -> Templates:
        """The fine templates, made when they are first needed."""
        return templates_of(self.model, FINE)

    @cached_property
    def window_offsets(self) -> Array:
        """Of the fine templates' features in a window, as `_lay_out_window` stores it."""
        maps, rows, columns = self.fine.features.astype(np.int32).transpose(2, 0, 1)
        offsets = (((maps * _SPAN) + columns + _RADIUS) * (_SPAN + SIDE - 1) + rows + _RADIUS) * SIDE**2
        return np.ascontiguousarray(offsets, np.int32)

    def sizes(self, focal: float, distances: tuple[float, float]) -> range:
        """Of the fine maps on which the part is sought; every other one is left to the windows."""
        cell, (nearest, farthest) = self.model.diameter / FINE.cells, distances
        least = max(cell / farthest, SMALLEST_CELL / focal)
        first, last = (round(SIZES_AN_OCTAVE * math.log2(angle) / COARSER) for angle in (least, cell / nearest))
        return range(COARSER * first, COARSER * last + 1, COARSER)


class _Windows(NamedTuple):
    """One row a window."""

    corners: Array
    cells: Array
    """(W, SIDE, 2) and (W, SIDE): where it starts on the map of each of its sizes, and that map's cell."""
    scores: Array
    lanes: Array
    """(W, T): each template's best score, and where."""


def propose_anywhere(indices: Sequence[Index], found: Sequence[Proposals], maps: SphereMaps, windows: int) -> Proposals:
    """The best poses in the best few `windows` around the places that were `found`, which all models share out."""
    places = most_promising(Proposals.joined(found), [index.model for index in indices], windows)
    return Proposals.joined([_poses(indices[owner], own, maps) for owner, own in places.by_owner()])


def places_of(index: Index, owner: int, maps: SphereMaps, focal: float, distances: tuple[float, float]) -> Proposals:
    """Where the coarse templates fit. The rotations of these poses mean nothing."""
    found = []
    for size in index.sizes(focal, distances):
        sphere = maps.at(size + COARSER, index.colours)
        scores, rows, columns = _peaks(_slide(sphere.responses, index.coarse.features, index.coarse.worth)).T
        best = np.argsort(-scores, kind="stable")[:PEAKS]
        places = sphere.corner + sphere.cell * np.column_stack([columns, rows])[best]
        ranges = np.full(len(best), index.model.diameter / COARSE.cells / sphere.cell)
        poses = poses_at(places, ranges, np.tile(np.eye(3), (len(best), 1, 1)), index.model.centre)
        found.append(Proposals(poses, template_odds(scores[best] * sphere.cell**LARGER), np.full(len(best), owner)))
    return Proposals.joined(found)


def _poses(index: Index, places: Proposals, maps: SphereMaps) -> Proposals:
    """The best fine templates in the window around each place."""
    model, centres = index.model, index.model.centre_at(places.poses)
    distances = np.linalg.norm(centres, axis=1)
    middles = 2 * centres[:, :2] / (distances + centres[:, 2])[:, None]
    on_axis = distances / (1 + (middles * middles).sum(axis=1) / 4)
    sizes = np.round(SIZES_AN_OCTAVE * np.log2(model.diameter / FINE.cells / on_axis)).astype(int)
    searched = (_windows(index, middles[sizes == size], size, maps) for size in np.unique(sizes).tolist())
    windows = _Windows(*map(np.concatenate, zip(*searched, strict=True)))
    # Some views resemble whatever an image shows. A template counts for what it scores beyond its usual.
    usual = windows.scores.sum(axis=0) / (len(centres) + FEW_WINDOWS)
    scores, kept = windows.scores - (usual - usual.mean()), min(IN_A_WINDOW, len(usual))
    template = np.argpartition(-scores, kept - 1, axis=1)[:, :kept].ravel()
    window = np.repeat(np.arange(len(scores)), kept)
    down, across, step = np.unravel_index(windows.lanes[window, template], (SIDE, SIDE, SIDE))
    cells = windows.cells[window, step]
    found = windows.corners[window, step] + cells[:, None] * np.column_stack([across, down])
    poses = poses_at(found, model.diameter / FINE.cells / cells, index.fine.rotations[template], model.centre)
    odds = template_odds(scores[window, template] * cells**LARGER)
    return Proposals(poses, odds, np.full(len(poses), places.owners[0]))


def _windows(index: Index, middles: Array, size: int, maps: SphereMaps) -> _Windows:
    """Around (N, 2) places on the maps of about one size."""
    spheres = [maps.at(size - 1 + step, index.colours) for step in range(SIDE)]
    origins, cells = np.array([sphere.corner for sphere in spheres]), np.array([sphere.cell for sphere in spheres])
    firsts = np.round((middles[:, None] - origins) / cells[:, None] - (SIDE - 1) / 2).astype(np.int64)
    responses = tuple(sphere.responses for sphere in spheres)
    scores, lanes = _search_windows(responses, firsts, index.window_offsets, index.fine.worth)
    return _Windows(origins + cells[:, None] * firsts, np.tile(cells, (len(middles), 1)), scores, lanes)


@kernel
def _slide(responses: Array, features: Array, worth: Array) -> Array:
    """At each place, the best score of any template: how far its mean response is above chance."""
    _, rows, columns = responses.shape
    flat, first, last = responses.reshape(-1), MARGIN * (columns + 1), (rows - MARGIN) * columns - MARGIN
    count, offsets = features.shape[1], np.empty(features.shape[:2], np.int32)
    for template in range(len(features)):
        for k in range(count):
            plane, down, across = features[template, k, 0], features[template, k, 1], features[template, k, 2]
            offsets[template, k] = (plane * rows + down) * columns + across
    best, sums, chance = np.zeros(rows * columns, np.float32), np.empty(LANES, np.uint16), CHANCE * count
    for start in range(first, last, LANES):
        start = min(start, last - LANES)
        run = best[start:]
        for template in range(len(features)):
            factor = np.float32(worth[template] / count)
            if sum_lanes(sums, flat, start, offsets[template]) > chance + count * LEAST_RESPONSE:
                for i in range(LANES):
                    run[i] = max(run[i], np.float32(np.int32(sums[i]) - np.int32(chance)) * factor)
    return best.reshape(rows, columns)


@kernel
def _peaks(scores: Array) -> Array:
    """Rows of score, row and column, for the places that no neighbour beats."""
    peaks, count = np.empty((scores.size // 2, 3)), 0
    for y in range(MARGIN, scores.shape[0] - MARGIN):
        for x in range(MARGIN, scores.shape[1] - MARGIN):
            before = max(scores[y - 1, x - 1], scores[y - 1, x], scores[y - 1, x + 1], scores[y, x - 1], 0)
            after = max(scores[y + 1, x - 1], scores[y + 1, x], scores[y + 1, x + 1], scores[y, x + 1])
            if scores[y, x] > before and scores[y, x] >= after:
                peaks[count, 0], peaks[count, 1], peaks[count, 2] = scores[y, x], y, x
                count += 1
    return peaks[:count]


@kernel
def _search_windows(responses: tuple[Array, ...], firsts: Array, offsets: Array, worth: Array) -> tuple[Array, Array]:
    """For each window and template, the best score and its lane. `firsts` (W, SIDE, 2) are the windows' corners."""
    scores, lanes = np.zeros((len(firsts), len(offsets)), np.float32), np.zeros((len(firsts), len(offsets)), np.uint8)
    patch = np.empty((len(responses[0]), _SPAN + SIDE - 1, _SPAN + SIDE - 1, SIDE), np.uint8)
    strips, sums = np.empty((len(patch), _SPAN, _SPAN + SIDE - 1, SIDE), np.uint32), np.empty(LANES, np.uint16)
    flat, count = strips.reshape(-1).view(np.uint8), offsets.shape[1]
    for window in range(len(firsts)):
        for step in range(SIDE):
            _copy_patch(responses[step], firsts[window, step, 0], firsts[window, step, 1], patch, step)
        _lay_out_window(patch.view(np.uint32), strips)
        leader = 0.0
        for template in range(len(offsets)):
            best = sum_lanes(sums, flat, 0, offsets[template])
            score = scores[window, template] = (best / count - CHANCE) * worth[template]
            if score > IN_THE_RUNNING * leader:
                lane, leader = 0, max(leader, score)
                while sums[lane] != best:
                    lane += 1
                lanes[window, template] = lane
    return scores, lanes


@inner
def _copy_patch(responses: Array, column: int, line: int, patch: Array, step: int) -> None:
    side = patch.shape[1]
    left = min(max(column - _RADIUS, 0), responses.shape[2] - side)
    top = min(max(line - _RADIUS, 0), responses.shape[1] - side)
    for plane in range(len(patch)):
        for y in range(side):
            for x in range(side):
                patch[plane, y, x, step] = responses[plane, np.uintp(top + y), np.uintp(left + x)]


@inner
def _lay_out_window(patch: Array, strips: Array) -> None:
    """So that one feature's responses at all rows, columns and sizes of the window lie side by side."""
    for plane in range(len(strips)):
        for x in range(_SPAN):
            for y in range(strips.shape[2]):
                for across in range(SIDE):
                    strips[plane, x, y, across] = patch[plane, y, x + across, 0]
