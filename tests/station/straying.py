"""Moves that go wrong beside obstacles: the firmware heads for another goal than the one it was sent."""

import numpy as np

from cell.core.errors import DeviceError
from cell.station.guard import Close, Guard
from cell.station.opening import Bench
from cell.station.settings import Settings
from cell_drivers.sim.parts import extrude

WALL = {"from_mm": [-400, 150, 0], "to_mm": [600, 300, 900]}


def tight_move(guard, random, among, count=1500, stride=12):
    """A safe move, and its goal with one joint garbled: of many such, the one that soonest closes one of some gaps."""
    chain, units = guard.chain, guard.layout.body.units
    starts = random.uniform(chain.lower, chain.upper, (count, len(chain)))
    goals = np.clip(starts + random.uniform(-stride, stride, starts.shape) * units, chain.lower, chain.upper)
    errors = np.eye(len(chain))[random.integers(len(chain), size=count)] * random.choice([-40, 40], (count, 1))
    wrongs = np.clip(goals + errors * units, chain.lower, chain.upper)
    room = guard._gaps(starts + 0.25 * (wrongs - starts))[:, among].min(axis=1)
    i = np.where(guard.allows(starts) & guard.allows(goals), room, np.inf).argmin()
    return starts[i], goals[i], wrongs[i]


def stray(arm, seed, speed_percent=20):
    """What was hit, and the error that ended the move."""
    with Bench(Settings.simulated(arm).changed(safety={"keep_out": [WALL], "speed_percent": speed_percent})) as bench:
        motion, simulation = bench.connect_arm(), bench.simulation
        outer = ~motion.guard._own & np.isfinite(motion.guard._least)
        start, goal, wrong = tight_move(motion.guard, np.random.default_rng(seed), outer)
        simulation.firmware.mechanics.drive(start, 0.0)
        bench.clock.sleep(2)
        x, y, height = np.ptp(bench.layout.work_area, axis=0) * 1000
        simulation.place(extrude([(0, 0), (x, 0), (x, y), (0, y)], top=height).standing())
        return garbled(bench, wrong, lambda: motion.move(goal))


def stray_slowly(arm, seed):
    """The same on a slow line, on which the hand passes close to one of the arm's own links."""
    with Bench(Settings.simulated(arm)) as bench:
        motion = bench.connect_arm()
        guard = Guard(bench.layout, motion.guard.scene, Close(watched=True))
        hand_to_link = guard._own & (guard._least > 0.003)
        start, goal, wrong = tight_move(guard, np.random.default_rng(seed), hand_to_link, count=6000, stride=3)
        bench.simulation.firmware.mechanics.drive(start, 0.0)
        bench.clock.sleep(2)
        return garbled(bench, wrong, lambda: motion.follow([goal]))


def garbled(bench, wrong, move):
    bench.simulation.collisions()
    bench.simulation._hits.clear()
    send, error = bench.arm._send, None
    bench.arm._send = lambda here, _, speed: send(here, wrong, speed)
    try:
        move()
    except DeviceError as raised:
        error = str(raised)
    return bench.simulation.collisions(), error
