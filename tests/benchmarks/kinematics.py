"""How quickly, and how surely, views are solved: python -m tests.benchmarks.kinematics"""

import time

import numpy as np

from cell.core.clock import SimulatedClock
from cell.station.arm import plugin
from tests.drivers.arms.rig import ARMS

COUNT = 500

if __name__ == "__main__":
    for name in ARMS:
        chain = plugin("cell.emulators", name)(SimulatedClock()).body.chain
        poses = chain.frames(np.random.default_rng(1).uniform(chain.lower, chain.upper, (COUNT, len(chain))))[:, -1]
        eyes, targets = poses[:, :3, 3], poses[:, :3, 3] + 0.15 * poses[:, :3, 2]
        for job, solve, goals in (
            ("poses", chain.inverse, [poses]),
            ("views", chain.look_at, [eyes, targets]),
            ("views out of reach", chain.look_at, [eyes + 2, targets]),
        ):
            began = time.process_time()
            solved = np.isfinite(solve(*goals)).all(1).mean()
            print(f"{name:11} {COUNT} {job:19} {time.process_time() - began:.2f} CPU s, {solved:.1%} solved")
