"""The arm as capsules, with its fingers at one opening and with what it holds; and how they lie by construction."""

from __future__ import annotations

from functools import lru_cache
from itertools import combinations

import numpy as np

from cell.core.arrays import Array
from cell.station.body import Capsule
from cell.station.distances import between_segments, placed_segments, segments_to_box
from cell.station.layout import TOOL, Layout
from cell.station.scene import Held

SAMPLES = 400  # random postures
FIXED = 0.005
"""A gap that no posture changes by more than this is a matter of construction."""


class Figure:
    """The k capsules are the links, a held part, the fingers, the tool, the bracket and the camera, in that order."""

    def __init__(self, layout: Layout, opening: float | None, held: Held | None) -> None:
        self.layout = layout
        links, fingers = layout.body.capsules, layout.fingers(opening)
        capsules = [*links, *([_around(held)] if held else []), *fingers, *layout.hand]
        self.names = [capsule.name for capsule in capsules]
        self.radii = np.array([capsule.radius for capsule in capsules])
        self.on_hand = np.arange(len(capsules)) >= len(links)
        self.may_touch = np.array([one in fingers or (one.name == TOOL and not fingers) for one in capsules])
        pairs = [pair for pair in combinations(range(len(capsules)), 2) if pair[0] < len(links)]
        self.pairs = np.array(pairs, np.int64).reshape(-1, 2)
        """(p, 2): each link with each later capsule."""
        self._links = np.array([capsule.link for capsule in capsules])
        self._ends = np.array([capsule.ends for capsule in capsules], float)

        frames = _sampled_frames(layout)
        starts, ends = self.placed(frames)
        own = self.own_gaps(starts, ends)
        self.usual_gaps = np.median(own, axis=0)
        self.joined = (self.usual_gaps <= 0) | (np.ptp(own, axis=0) < FIXED)
        """(p,): the pairs that cannot collide, such as neighbouring links."""
        outer = [self.heights(starts, ends), segments_to_box(starts, ends, layout.work_area)]
        self.bolted = (np.ptp([*outer, *self.to_keep_outs(frames, starts, ends)], axis=1) < FIXED) & ~self.on_hand
        """(2 + o, k): the links that stand still against the table, the work area and each keep-out box."""
        arms = np.hstack([starts, ends])[:, None] - frames[:, 1:-1, None, :3, 3]
        reach = np.sqrt(np.einsum("mjkx,mjkx->mjk", arms, arms).max(axis=(0, 2)))
        self.levers = np.where(layout.chain.slides, 1.0, 1.1 * reach)
        """(n,): the farthest that any point travels for a unit move of each joint."""

    def placed(self, frames: Array) -> tuple[Array, Array]:
        """(m, k, 3) starts and ends, for the `Chain.frames` of m postures."""
        return placed_segments(frames, self._links, self._ends)

    def own_gaps(self, starts: Array, ends: Array) -> Array:
        """(m, p) gaps within the `pairs`."""
        return np.asarray(between_segments(starts, ends, self.pairs) - self.radii[self.pairs].sum(axis=1))

    def heights(self, starts: Array, ends: Array) -> Array:
        """(m, k) of the segments over the table."""
        table = self.layout.base_from_table
        return np.minimum(*((points - table.translation) @ table.rotation[:, 2] for points in (starts, ends)))

    def to_keep_outs(self, frames: Array, starts: Array, ends: Array) -> list[Array]:
        """For each keep-out box, the segments' (m, k) distances. The boxes stand still in the room."""
        layout = self.layout
        if layout.keep_out and layout.body.room_frame:
            room = frames[:, layout.body.room_frame]
            starts, ends = ((points - room[:, None, :3, 3]) @ room[:, :3, :3] for points in (starts, ends))
        return [segments_to_box(starts, ends, box) for box in layout.keep_out.values()]


figure_of = lru_cache(maxsize=128)(Figure)
"""Planning asks for the same few figures again and again."""


@lru_cache(maxsize=4)
def _sampled_frames(layout: Layout) -> Array:
    chain = layout.chain
    return chain.frames(np.random.default_rng(0).uniform(chain.lower, chain.upper, (SAMPLES, len(chain))))


def _around(held: Held) -> Capsule:
    """A capsule that holds a part, along its longest way."""
    middle = held.corners.mean(axis=0)
    axis = np.linalg.svd(held.corners - middle, full_matrices=False)[2][0]
    heights = (held.corners - middle) @ axis
    radius = float(np.linalg.norm(held.corners - middle - np.outer(heights, axis), axis=1).max())
    return Capsule(f"the held {held.name}", -1, middle + np.outer([heights.min(), heights.max()], axis), radius)
