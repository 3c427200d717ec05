"""Which postures and paths are safe. The arm is capsules; the table is a plane; all else is convex."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.errors import CellError, DeviceError
from cell.geometry.pose import Pose
from cell.station.arm import Reading, Watch
from cell.station.detour import find_detour
from cell.station.distances import between_segments, segments_to_box
from cell.station.figure import figure_of
from cell.station.layout import Layout
from cell.station.obstacles import Obstacle
from cell.station.scene import Lying, Scene

STEP = 0.003
"""The farthest that any point of the arm travels between two checked postures."""
SPARE = 0.004
"""Planned postures keep this much more than the margin, since an arm settles a little off its goal."""
GLANCE = 10
"""A line of a detour is first checked at every so many postures: most are blocked, and that shows it."""
SIGHT_RADIUS = 0.02
SHORTEST_STEP = 0.05
"""Over fewer seconds than this, the jitter of readings would pass for speed."""
BETWEEN_LINKS = 0.002
"""The margin between two links, whose places relative to each other are known well, and whose capsules are roomy."""
ROLLS = 12
"""At how many angles a hand is checked whose roll is unknown. A camera 60 mm out bulges by 2 mm between two."""
SET_DOWN = 0.0005
"""The least gap between a part that is being put down and anything else."""
WAVER = 0.001
"""By how much a gap may narrow while the hand leaves along a wall."""
CREEP = 0.0001
"""The same for a slow jog, down to half of a margin: its line bows that much."""
WAY_OUT = "Jog the arm clear in `cell console`, or hold it, run `cell release` and move it by hand. Then try again."


class UnsafeMoveError(CellError):
    """A move was refused before anything was sent."""


@dataclass(frozen=True, eq=False)
class Close:
    """The terms of a slow, straight move among the parts. Margins shrink, and only what is unseen stays tall."""

    touching: Sequence[Lying] = ()
    """The parts that the fingers may touch."""
    watched: bool = False
    """The operator guides the move by eye, so what the camera has not seen is no obstacle."""
    true_from_planned: Pose | None = None
    """The arm's mapped error hereabouts."""


class Guard:
    """A *gap* is the free space between two things, such as the camera and the table. Each has a least size."""

    def __init__(self, layout: Layout, scene: Scene | None = None, close: Close | None = None) -> None:
        self.layout, self.chain, self._close = layout, layout.chain, close
        self.know(scene or Scene())

    def know(self, scene: Scene) -> None:
        """Guard this scene from now on."""
        self.scene, layout = scene, self.layout
        self._figure = figure = figure_of(layout, scene.opening, scene.held)
        self._held = len(layout.body.capsules) if scene.held else None
        self.obstacles = list(self._all_obstacles())
        others = ["the table", *(obstacle.name for obstacle in self.obstacles), *layout.keep_out]
        least = np.full((len(others), len(figure.names)), layout.margin)
        if self._close:
            self._narrow(least[: 1 + len(self.obstacles)], figure.may_touch, self._close)
        kinds = [0, *[1] * len(self.obstacles), *range(2, len(figure.bolted))]  # obstacles stand like the work area
        least[figure.bolted[kinds]] = -np.inf

        hand_to_link = self._halved if self._close else layout.margin
        own_least = np.where(figure.on_hand[figure.pairs[:, 1]], hand_to_link, BETWEEN_LINKS)
        own_least = np.where(figure.joined, -np.inf, np.minimum(own_least, figure.usual_gaps / 2))
        self._names = [(name, other) for other, name in product(others, figure.names)]
        self._names += [(figure.names[j], figure.names[i]) for i, j in figure.pairs.tolist()]
        self._least = np.concatenate([least.ravel(), own_least])
        self._own = np.arange(len(self._least)) >= least.size
        self._enough = layout.margin + SPARE + float(figure.radii.max())
        self._spare = np.where(self._own | bool(self._close), 0.0, SPARE)

    def is_among_parts(self, joints: Array) -> bool:
        """Whether the hand is well inside its margin to the table or to anything on it."""
        outer = self._outer_and_own(joints[None])[0][0, : 1 + len(self.obstacles), len(self.layout.body.capsules) :]
        return bool(outer.min() < self.layout.margin / 2)

    def danger_along(self, postures: Sequence[Array], *, leaving: bool = False) -> str | None:
        """What is unsafe about the lines through these postures, if anything.

        When `leaving`, the gaps at the first posture are accepted, and may waver as they do along a wall.
        """
        floor = np.minimum(self._least, self._gaps(postures[0][None])[0] - WAVER) if leaving else self._least
        return self._danger(self._through(postures), floor)

    def allows(self, postures: Array) -> Array:
        """Which of (m, n) postures a plan may use."""
        is_clear = (self._gaps(postures, self._enough) >= self._least + self._spare).all(axis=1)
        return np.asarray(is_clear & self.chain.within_limits(postures))

    def sees(self, postures: Array, target: Array) -> Array:
        """From which of (m, n) postures neither a link nor a keep-out box hides `target` from the camera."""
        starts, ends = self._figure.placed(frames := self._frames(postures))
        starts[:, -1] += 0.3 * (target - starts[:, -1])  # near the lens the cone of sight is thin, and the wrist close
        ends[:, -1] = target
        links = np.arange(len(self.layout.body.capsules))
        pairs = np.column_stack([links, np.full_like(links, len(self._figure.radii) - 1)])
        gaps = [between_segments(starts, ends, pairs) - self._figure.radii[links]]
        gaps += [gap[:, -1:] for gap in self._figure.to_keep_outs(frames, starts, ends)]
        return np.hstack(gaps).min(axis=1, initial=np.inf) > SIGHT_RADIUS

    def hides(self, postures: Array, eye: Array, points: Array, *, with_hand: bool = True) -> Array:
        """(m, k): in which of (m, n) postures the arm is between an `eye` and each of (k, 3) or (m, k, 3) points."""
        starts, ends = self._capsules(postures)
        points = np.broadcast_to(points, (len(postures), *points.shape[-2:]))
        blockers = np.arange(len(self._figure.radii) if with_hand else len(self.layout.body.capsules))
        pairs = np.array(list(product(len(self._figure.radii) + np.arange(points.shape[1]), blockers)))
        gaps = between_segments(
            np.hstack([starts, points]), np.hstack([ends, np.broadcast_to(eye, points.shape)]), pairs
        )
        is_cut = gaps < self._figure.radii[pairs[:, 1]]
        return np.asarray(is_cut.reshape(*points.shape[:2], len(blockers)).any(axis=2))

    def to_work_area(self, postures: Array) -> Array:
        """For each of (m, n) postures, the least gap between the arm and the work area."""
        return (segments_to_box(*self._capsules(postures), self.layout.work_area) - self._figure.radii).min(axis=1)

    def to_links(self, postures: Array) -> Array:
        """For (m, n) postures, the (m, p) gaps between the hand and those links that it can reach."""
        figure = self._figure
        return figure.own_gaps(*self._capsules(postures))[:, figure.on_hand[figure.pairs[:, 1]] & ~figure.joined]

    def check(self, start: Array, goal: ArrayLike) -> None:
        """Raise unless the straight line in joint space is safe."""
        self.check_line([start, self._checked(goal)])

    def check_line(self, postures: Sequence[Array]) -> None:
        """The same for the lines through several postures."""
        if danger := self._danger(self._through(postures), self._floor(postures[0], postures[-1])):
            raise UnsafeMoveError(f"That move is refused: {danger}. Nothing was sent.")

    def route(self, start: Array, goal: ArrayLike) -> list[Array]:
        """Postures, ending with `goal`, that safe straight lines join. Raises if none are found."""
        goal = self._checked(goal)
        floor = self._floor(start, goal)
        if danger := self._danger(goal[None], floor):
            raise UnsafeMoveError(f"That goal is refused: {danger}. Nothing was sent.")
        if not (danger := self._danger(self._path(start, goal), floor)):
            return [goal]

        def is_clear(one: Array, other: Array) -> bool:
            path = self._path(one, other)
            return all((self._gaps(some, self._enough) >= floor).all() for some in (path[::-GLANCE], path))

        if detour := find_detour(start, goal, self.chain.lower, self.chain.upper, is_clear):
            return detour
        raise UnsafeMoveError(f"No safe path was found: on the direct one, {danger}. {WAY_OUT}")

    def pace(self, start: Array, goal: Array) -> float:
        """The share of top speed at which any joint that goes wrong on this line is stopped before anything touches."""
        body, path, tick = self.layout.body, self._path(start, goal), 1e-3
        gaps = self._gaps(path)[:, watched := np.isfinite(self._least)]
        tightest = np.unique(gaps.argmin(axis=0))
        nudged = path[tightest, None] + tick * np.diag(body.top_speeds)
        changed = self._gaps(nudged.reshape(-1, len(start)))[:, watched].reshape(len(tightest), len(start), -1)
        closing = np.abs(changed - gaps[tightest, None]).max(axis=1) / tick
        room = np.maximum(gaps[tightest], self.layout.margin)
        return min(body.speed_within(1 / float(np.max(closing / room, initial=1e-3))), 1.0)

    def watch(self, start: Reading, goal: Array) -> Watch:
        """Ends a move whose readings head for a place where half of a margin would be lost."""
        floor, body, last = self._floor(start.joints, goal), self.layout.body, start
        least = np.where(self._own, floor - self.layout.margin, np.minimum(floor / 2, floor - SPARE / 2))

        def look_ahead(reading: Reading) -> None:
            nonlocal last
            step, seconds, last = reading.joints - last.joints, reading.time - last.time, reading
            stride = self.travel(reading.joints - step, reading.joints)
            steps_left = self.travel(reading.joints, goal) / max(stride, 1e-9)
            seconds = max(seconds, SHORTEST_STEP)
            ahead = step * min(body.overrun(float(stride) / seconds) / seconds, steps_left)
            if danger := self._danger(reading.joints + np.outer((0, 0.5, 1), ahead), least):
                raise DeviceError(
                    f"The arm left its path and was stopped: {danger}. Check its cable, and that nothing blocks it."
                )

        return look_ahead

    def travel(self, start: Array, goal: Array) -> Array:
        """Seconds at top speed, over the last axis."""
        return np.asarray((np.abs(goal - start) / self.layout.body.top_speeds).max(axis=-1))

    def closest(self, postures: list[Array]) -> str:
        """In words, the nearest that a route comes to anything but the arm itself."""
        path = self._through(postures)
        gaps = np.where(self._own | np.isinf(self._least), np.inf, self._gaps(path).min(axis=0))
        return f"{gaps.min() * 1000:.0f} mm, between {' and '.join(self._names[gaps.argmin()])}"

    def _checked(self, goal: ArrayLike) -> Array:
        if refusal := self.layout.body.past_limits(joints := self.layout.body.posture(goal)):
            raise UnsafeMoveError(refusal)
        return joints

    def _floor(self, start: Array, goal: Array) -> Array:
        """The least gaps for one move. An arm that starts too close may leave, and a parked one is folded."""
        gaps = self._gaps(start[None])[0] - 1e-6
        if self._close:
            gaps = np.maximum(gaps - CREEP, np.minimum(gaps, self._least / 2))
        floor = np.minimum(self._least, gaps)
        if np.allclose(goal, self.layout.body.rest):
            parked = self._gaps(goal[None])[0] - 1e-6
            floor = np.minimum(floor, np.where(self._own, parked, np.maximum(parked, 0.0)))
        return floor

    def _danger(self, path: Array, floor: Array) -> str | None:
        gaps = self._gaps(path, self._enough).min(axis=0)
        if (gaps >= floor).all():
            return None
        worst = int(np.argmax(floor - gaps))
        (mover, other), gap = self._names[worst], gaps[worst] * 1000
        if gap <= 0:
            return f"{mover} would hit {other}"
        # Rounded apart, so that the gap never reads as large as the margin.
        within, least = math.floor(gap * 10) / 10, math.ceil(self._least[worst] * 1e4 - 1e-6) / 10
        return f"{mover} would come within {within:g} mm of {other}, and must keep {least:g} mm away"

    def _through(self, postures: Sequence[Array]) -> Array:
        return np.vstack([self._path(*leg) for leg in zip(postures, postures[1:] or postures, strict=False)])

    def _path(self, start: Array, goal: Array) -> Array:
        return np.linspace(start, goal, math.ceil(np.abs(goal - start) @ self._figure.levers / STEP) + 2)

    def _capsules(self, postures: Array) -> tuple[Array, Array]:
        return self._figure.placed(self._frames(postures))

    def _frames(self, postures: Array) -> Array:
        frames = self.chain.frames(postures)
        return (
            self._close.true_from_planned.matrix @ frames if self._close and self._close.true_from_planned else frames
        )

    def _gaps(self, postures: Array, enough: float = math.inf) -> Array:
        """(m, g), in the order of `_names`; the least at any roll, while its zero is unknown.

        Distances over `enough` may be understated, down to that.
        """
        if self.layout.body.roll_is_zeroed:
            return self._gaps_as_read(postures, enough)
        rolled = np.repeat(postures, ROLLS, axis=0)
        rolled[:, -1] = np.tile(np.linspace(0, 2 * np.pi, ROLLS, endpoint=False), len(postures))
        return self._gaps_as_read(rolled, enough).reshape(len(postures), ROLLS, len(self._names)).min(axis=1)

    def _gaps_as_read(self, postures: Array, enough: float) -> Array:
        outer, own = self._outer_and_own(postures, enough)
        return np.hstack([outer.reshape(len(postures), outer.shape[1] * outer.shape[2]), own])

    def _outer_and_own(self, postures: Array, enough: float = math.inf) -> tuple[Array, Array]:
        """(m, o, k) gaps from the table, each obstacle and each keep-out box; and (m, p) between the arm's own parts.

        A held part counts by its hull towards the table and the obstacles, and otherwise as a capsule.
        """
        figure, frames, table = self._figure, self._frames(postures), self.layout.base_from_table
        starts, ends = figure.placed(frames)
        distances = [figure.heights(starts, ends), *(one.to_segments(starts, ends, enough) for one in self.obstacles)]
        outer = np.stack([*distances, *figure.to_keep_outs(frames, starts, ends)], axis=1) - figure.radii
        if self.scene.held:
            corners = self.scene.held.corners @ frames[:, -1, :3, :3].swapaxes(1, 2) + frames[:, -1, None, :3, 3]
            outer[:, 0, self._held] = ((corners - table.translation) @ table.rotation[:, 2]).min(axis=1)
            for i, obstacle in enumerate(self.obstacles, 1):
                outer[:, i, self._held] = obstacle.to_hulls(corners, enough)
        return outer, figure.own_gaps(starts, ends)

    def _all_obstacles(self) -> Iterator[Obstacle]:
        for area in self.layout.areas:
            if not self._close:
                yield Obstacle.of_box(f"the parts in {area.name}", area.box)
            elif not self._close.watched:
                yield from self.scene.unseen(area)
            yield from (Obstacle.of_box(f"the tray at {area.name}", wall) for wall in area.walls)
        yield from self.scene.obstacles

    @property
    def _halved(self) -> float:
        """The margin of all but the fingers on a slow line."""
        return max(self.layout.close_margin, self.layout.margin / 2)

    def _narrow(self, least: Array, may_touch: Array, close: Close) -> None:
        """Set the (1 + o, k) least gaps to the table and the obstacles for a slow, straight move."""
        least[:] = np.where(may_touch, self.layout.close_margin, self._halved)
        if self._held is not None:
            least[:, self._held] = SET_DOWN
            least[0, self._held] = -SET_DOWN  # a learned surface may reach a little under the table
        for part in close.touching:
            least[1 + self.obstacles.index(part.obstacle), may_touch] = -np.inf
