"""Making the links, and not just the motors, arrive where they were sent."""

from copy import copy

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import DeviceError
from cell.station.arm import Reading, Watch
from cell.station.guard import Guard

ARRIVED, PASSING = 0.06, 0.3
"""Degrees or millimetres within which a joint is at a goal (under one tick of 4096), and at a posture on the way."""
NOISE = 0.1  # degrees or millimetres of lag that may be the encoder's rounding
MOST_LAG = 2.5  # degrees or millimetres; a joint that lags more is blocked, and is not pushed harder
CORRIDOR = 0.008  # metres that the tool may stray from a straight line
CLOSING_IN = 0.003  # metres by which the hand may come nearer to a link than that line does, within the margin


class Lag:
    """How far each motor comes to rest short of its command, on its way down and on its way up.

    Friction makes the two opposite, and a load makes them alike. Both are learned from the arm's own readings.
    """

    def __init__(self, units: Array) -> None:
        self._units, self._joints = units, np.arange(len(units))
        self._lags = np.zeros((2, len(units)))
        self._rising = np.zeros(len(units), int)

    def aim(self, motors: Array, links: Array, goal: Array, backlash: Array) -> tuple[Array, Array]:
        """Where the motors must stand for the links to be at `goal`, and the command that takes them there.

        A motor leads its link by half the backlash.
        """
        moving = np.abs(goal - links) > ARRIVED * self._units
        wanted = np.where(moving, goal + np.sign(goal - links) * backlash / 2, motors)
        rising = np.where(moving, goal > links, self._rising)
        return wanted, wanted + self._lags[rising, self._joints]

    def learn(self, before: Array, command: Array, after: Array) -> None:
        """From the motors' readings on either side of a move. One that did not stir tells only a least lag."""
        stirred = np.abs(after - before) > NOISE * self._units
        self._rising = np.where(stirred, after > before, self._rising)
        lags = np.clip(command - after, -MOST_LAG * self._units, MOST_LAG * self._units)
        lags[np.abs(lags) < NOISE * self._units] = 0
        ways = np.where(stirred, self._rising, lags > 0)
        is_news = stirred | (np.abs(lags) > np.abs(self._lags[ways, self._joints]))
        self._lags[ways[is_news], self._joints[is_news]] = lags[is_news]


def corridor(guard: Guard, start: Array, goal: Array) -> Watch:
    """Ends a short move whose tool leaves the line between two postures, or whose hand closes in on a link.

    A slow line may pass a link by less than the tool may stray, and a wrist can swing the camera with the tool at rest.
    """
    guard, layout = copy(guard), guard.layout  # as it is now: the jaws may move meanwhile
    least = np.minimum(guard.to_links(np.array([start, goal])).min(axis=0) - CLOSING_IN, layout.margin)
    first, last = (layout.base_from_tcp(posture).translation for posture in (start, goal))
    span = last - first

    def stay_on_line(reading: Reading) -> None:
        offset = layout.base_from_tcp(reading.joints).translation - first
        share = np.clip(offset @ span / max(span @ span, 1e-12), 0, 1)
        if (stray := float(np.linalg.norm(offset - share * span))) > CORRIDOR:
            raise DeviceError(
                f"The tool strayed {stray * 1000:.0f} mm from its straight line, and was stopped. "
                "Check the arm's cable, and that nothing blocks it."
            )
        if (guard.to_links(reading.joints[None])[0] < least).any():
            raise DeviceError(
                "The hand left its straight line towards the arm's own links, and was stopped. "
                "Check the arm's cable, and that nothing blocks it."
            )

    return stay_on_line
