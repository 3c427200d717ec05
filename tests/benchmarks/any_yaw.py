"""How often a part learned by a small arm is then found at any yaw: `python -m tests.benchmarks.any_yaw [TRIALS]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cell.jobs.demo import Truth
from cell.jobs.events import Found, Turn
from cell.jobs.find_live import locate_live
from cell.jobs.learn_live import learn_live, turn_parts
from cell.station.opening import open_cell
from cell.station.settings import Settings


def measure(arm, grade, part, trials, folder):
    random = np.random.default_rng(0)
    with open_cell(Settings.simulated(arm, grade=grade)) as station:
        simulation = station.simulation
        scanned_at = simulation.base_from_part(simulation.place(part))
        for event in learn_live(station, part, folder / "learn.mcap", overwrite=True):
            if isinstance(event, Turn):
                turn_parts(simulation, event)
        learned, truth = event, Truth(simulation, event.model, scanned_at)
        errors, wrong, limit = [], 0, simulation.parts()[part].diameter / 10
        for _ in range(trials):
            x, y = station.layout.spot[:2] + random.uniform(-0.03, 0.03, 2)
            simulation.move(part, x, y, random.uniform(-np.pi, np.pi))
            events = locate_live(station, [learned.model], folder / "locate.mcap", overwrite=True)
            answer = [event for event in events if isinstance(event, Found)][-1]
            misses = [truth.error(sighting) for sighting in answer.sightings]
            errors += [miss for miss in misses if miss < limit][:1]
            wrong += sum(miss >= limit for miss in misses)
        print(
            f"{arm} {grade} {part}: {learned.views} views in {learned.scans} scan(s); found {len(errors)} of {trials}, "
            f"median {np.median(errors or [np.nan]) * 1000:.2f} mm; {wrong} wrong; "
            f"{len(simulation.collisions())} collisions",
            flush=True,
        )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for arm in ("mycobot280", "so101"):
            for grade, part in (("precise", "lug"), ("hobby", "clamp")):
                measure(arm, grade, part, int(sys.argv[1]) if sys.argv[1:] else 100, Path(scratch))
