"""The metal behind a firmware: where its motors are at any time, and where the joints truly are."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.clock import Clock
from cell.station.body import Body

HISTORY = 2000  # strokes kept for questions about the past


@dataclass(frozen=True)
class Grade:
    """How far true joints are from their readings, in degrees (millimetres for a slide)."""

    offset: float
    """Each joint's zero is off by between half of this and all of it."""
    backlash: float
    """The whole play between motor and link."""
    sag: float
    """The droop of a joint under the longest lever."""
    encoder_step: float = 0.0


PRECISE = Grade(offset=0.005, backlash=0.005, sag=0.005)


@dataclass(frozen=True)
class Stroke:
    """A move of the motors with a trapezoid of speed. `durations` has one value a joint."""

    began: float
    start: Array
    goal: Array
    durations: Array
    ramp: float
    play: Array
    """Where each link sat in its backlash as the stroke began."""

    @cached_property
    def ends(self) -> float:
        """The time at which the slowest joint arrives."""
        return self.began + float(self.durations.max())

    @cached_property
    def _phases(self) -> tuple[Array, Array]:
        """Each joint's seconds in all, and on one ramp. Neither is zero."""
        durations = np.maximum(self.durations, 1e-9)
        return durations, np.minimum(max(self.ramp, 1e-9), durations / 2)

    def at(self, time: float) -> Array:
        """The motors' positions at that time."""
        if time >= self.ends:
            return self.goal
        durations, ramp = self._phases
        t = np.minimum(max(time - self.began, 0.0), durations)
        rising, falling = np.minimum(t, ramp), np.maximum(t - durations + ramp, 0)
        share = (t - rising + (rising**2 - falling**2) / (2 * ramp)) / (durations - ramp)
        return self.start + (self.goal - self.start) * share


class Mechanics:
    """How an arm truly moves: its motors' strokes, and the offsets, backlash and sag behind them."""

    def __init__(self, body: Body, clock: Clock, grade: Grade, random: np.random.Generator, start: ArrayLike) -> None:
        self.body, self.clock, self.grade = body, clock, grade
        count = len(body.chain)
        self.offsets = grade.offset * body.units * random.uniform(0.5, 1, count) * random.choice((-1, 1), count)
        self._reach = np.linalg.norm(np.diff(body.chain.frames(body.rest)[:, :3, 3], axis=0), axis=1).sum() + 1e-3
        here = np.array(start, float)
        self._strokes = [Stroke(clock.now(), here, here, np.zeros(count), 0.0, np.zeros(count))]

    @property
    def goal(self) -> Array:
        """Where the motors are heading."""
        return self._strokes[-1].goal

    @property
    def moving(self) -> bool:
        """Whether any motor is still on its way."""
        return self.clock.now() < self._strokes[-1].ends

    def drive(self, goal: Array, durations: Array | float, ramp: float = 0.0, delay: float = 0.0) -> None:
        """Replace the present stroke."""
        self._drive_from(self.clock.now(), goal, durations, ramp, delay)

    def brake(self, decelerations: Array | float, since: float | None = None) -> None:
        """Come to rest along the present stroke, from now or from a moment since that stroke began."""
        now = self.clock.now()
        ago = 0.0 if since is None else since - now
        here = self.motors(ago)
        velocity = (self.motors(ago + 1e-3) - here) / 1e-3
        seconds, left = float((np.abs(velocity) / decelerations).max()), np.abs(self.goal - here)
        self._drive_from(now + ago, here + np.clip(velocity * seconds / 2, -left, left), seconds, 0.0, 0.0)

    def _drive_from(self, now: float, goal: Array, durations: Array | float, ramp: float, delay: float) -> None:
        here, play = self._motors_and_play(now)
        kept = [stroke for stroke in self._strokes[-1:] if stroke.began <= now]
        stroke = Stroke(now + delay, here, np.array(goal, float), np.zeros(len(here)) + durations, ramp, play)
        halted = Stroke(now, here, here, np.zeros(len(here)), 0.0, play)
        self._strokes = [*self._strokes[-HISTORY:-1], *kept, *([halted] if delay else []), stroke]

    def halt(self) -> None:
        """Stop the motors at once."""
        self.drive(self.motors(), 0.0)

    def motors(self, ahead: float = 0.0) -> Array:
        """The motors' positions now, or so many seconds `ahead`."""
        time = self.clock.now() + ahead
        return self._stroke(time).at(time)

    def encoders(self) -> Array:
        """The motors' positions, rounded to the encoders' step."""
        step = self.grade.encoder_step * self.body.units
        return np.rint(self.motors() / step) * step if self.grade.encoder_step else self.motors()

    def true_joints(self, time: float) -> Array:
        """Where the links truly are, now or at that time."""
        return self.true_path([time])[0]

    def true_path(self, times: Iterable[float]) -> Array:
        """(m, n) true joints. Many times at once cost little more than one."""
        motors, play = np.stack([self._motors_and_play(time) for time in times], axis=1)
        return motors + play + self.offsets - self.sag(motors)

    def sag(self, postures: Array) -> Array:
        """By how much each joint droops in (m, n) postures."""
        levers = self.body.chain.jacobian(postures)[:, 2] * ~self.body.chain.slides
        return self.grade.sag * self.body.units * levers / self._reach

    def _stroke(self, time: float) -> Stroke:
        strokes = self._strokes
        return strokes[max(bisect_right(strokes, time, key=lambda stroke: stroke.began) - 1, 0)]

    def _motors_and_play(self, time: float) -> tuple[Array, Array]:
        stroke, half = self._stroke(time), self.grade.backlash * self.body.units / 2
        motors = stroke.at(time)
        return motors, np.clip(stroke.play - (motors - stroke.start), -half, half)
