"""Make slide.mcap again: `python recordings/make.py`. Do so when a change to the tracker is meant to change results."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cell.jobs.events import Learned
from cell.jobs.find_live import track_live
from cell.jobs.learn_live import learn_live
from cell.station.opening import open_cell
from cell.station.settings import Settings

settings = Settings.simulated().changed(camera={"width": 400, "height": 300})
with open_cell(settings) as station, TemporaryDirectory() as scratch:
    assert station.simulation
    name = station.simulation.place("clamp")
    *_, learned = learn_live(station, name, Path(scratch, "scan.mcap"))
    assert isinstance(learned, Learned)
    station.look(station.planner.nearest((0.3, -0.5, 1)))
    station.simulation.move(name, 0.19, -0.02, 0.6)
    station.simulation.slide(name, (-0.015, 0.04), 0.9)
    path = Path(__file__).with_name("slide.mcap")
    list(track_live(station, [learned.model], path, seconds=0.99, stay=True, overwrite=True))
