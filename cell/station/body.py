"""What an arm declares about its shape and its pace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.units import DEGREE, MILLIMETRE
from cell.geometry.chain import Chain
from cell.geometry.pose import Pose

Shape = Mapping[str, tuple[int, Sequence[float], Sequence[float], float]]
"""Capsules by name: how many joints move it, its two ends in the base frame with all joints at zero, and its radius.
Lengths are millimetres."""


@dataclass(frozen=True, eq=False)
class Capsule:
    """All that is within `radius` of a segment. Its (2, 3) `ends` are in the frame `link` of `Chain.frames`."""

    name: str
    link: int
    ends: Array
    radius: float


def capsules_of(chain: Chain, shape: Shape) -> tuple[Capsule, ...]:
    """A `Shape`'s capsules, each in its link's frame and in metres."""
    at_zero = chain.frames(np.zeros(len(chain)))
    return tuple(
        Capsule(name, link, Pose(at_zero[link].copy()).inverse().apply(np.divide([start, end], 1000)), radius / 1000)
        for name, (link, start, end, radius) in shape.items()
    )


@dataclass(frozen=True, eq=False)
class Body:
    """An arm's geometry and pace.

    `chain` leads from the frame in which the part rests to the flange. Axes that carry the part therefore come first,
    reversed, and a turntable under a fixed camera is planned like any arm.
    """

    chain: Chain
    top_speeds: Array
    """(n,) radians or metres a second."""
    capsules: tuple[Capsule, ...]
    """Between them they hold the whole arm, up to the flange."""
    rest: Array
    """(n,) the posture in which torque may be released."""
    room_frame: int = 0
    """Which of `chain.frames` is the room's: the number of axes that carry the part."""
    sample_time: float = 0.0
    """Seconds between reports of the joints in motion, where the firmware sets that pace."""
    braking_time: float = 0.0
    """Seconds from top speed to rest, where the arm brakes more slowly than `reaction_time` allows for."""
    homing_plan: str = "Plan: home the arm. Each joint sweeps to its switch, unchecked. Clear all the space around it."
    """What the operator agrees to before `Arm.home`."""
    model_error: float = 0.0
    """Metres by which the real flange may be from the chain's until the cell is calibrated. It widens the margin."""
    roll_is_zeroed: bool = True
    """False where the last joint's zero is arbitrary, so that the hand may be turned any way about the flange's z."""
    working_range: Array | None = None
    """(2, n) where the cell plans, if joints can wind or flip within their limits. `joint_limits` overrules it."""
    fold: Array | None = None
    """(2, n) the lowest and the highest joint values at which the arm lies folded up, if it is stored so."""

    @property
    def reaction_time(self) -> float:
        """Seconds for which a wrong motion may go on: until readings confirm it, and the arm has braked."""
        return 0.25 + 3 * self.sample_time

    def overrun(self, speed: float) -> float:
        """How far a wrong motion gets, in seconds at its speed, which is a share of top speed.

        Braking counts as if at full pace, which is twice its distance: noticing the fault takes some room too.
        """
        return self.reaction_time + speed * self.braking_time

    def speed_within(self, seconds: float) -> float:
        """The share of top speed at which a wrong motion ends within so many seconds' travel at top speed."""
        reaction = self.reaction_time
        return 2 * seconds / (reaction + math.sqrt(reaction**2 + 4 * self.braking_time * seconds))

    @cached_property
    def units(self) -> Array:
        """(n,) the size of the unit in which people state each joint: a degree or a millimetre."""
        return np.where(self.chain.slides, MILLIMETRE, DEGREE)

    def quote(self, joint: SupportsIndex, value: float) -> str:
        """A joint's value for a message, in degrees or millimetres."""
        return f"{value / self.units[joint]:.2f}{' mm' if self.chain.slides[joint] else '°'}"

    def posture(self, values: ArrayLike) -> Array:
        """A joint configuration as an array, if it has a finite number for each joint."""
        joints = np.array(values, float)
        if joints.shape != (len(self.chain),) or not np.isfinite(joints).all():
            raise InputError(f"A posture of this arm is {len(self.chain)} finite numbers, not {joints.tolist()}.")
        return joints

    def past_limits(self, joints: Array) -> str | None:
        """Why a goal is refused, if it is outside the limits."""
        chain, quote = self.chain, self.quote
        for i in np.flatnonzero((joints < chain.lower - 1e-9) | (joints > chain.upper + 1e-9)).tolist():
            return (
                f"{chain.names[i]} may not go to {quote(i, joints[i])}: its limits are "
                f"{quote(i, chain.lower[i])} and {quote(i, chain.upper[i])}. Nothing was sent."
            )
        return None
