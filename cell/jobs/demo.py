"""The whole job on the simulated cell. The simulator's truth is read only to say how far off the results are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cell.core.errors import CellError
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.jobs.events import Found, Learned, Notice, Turn
from cell.jobs.find_live import locate_live, track_live
from cell.jobs.learn_live import learn_live, turn_parts
from cell.jobs.pick import pick_live
from cell.learning.from_mesh import model_from_mesh
from cell.mixture.model import Model
from cell.station.opening import open_cell
from cell.station.settings import Settings
from cell.station.simulation import Simulation
from cell.station.station import Station

FILES = {
    "learn": "learn.mcap",
    "model": "model.npz",
    "locate": "locate.mcap",
    "track": "track.mcap",
    "sort": "sort.mcap",
}
SHIFT, YAW = np.array([0.02, -0.025]), math.radians(70)
SLIDE, SPIN, TRACK_SECONDS = (-0.012, 0.022), math.radians(30), 2.0
TRAY = {"size_mm": (110, 100), "rim_mm": 12}
TRAY_OFFSET = (-35, 70)  # millimetres ahead of the work area's middle, and beyond its side
TO_SORT = ((0.03, -0.046, 0.2), (0.03, 0.046, -0.25))  # x and y from the middle, and yaw, of the learned parts
OTHER_AT = (-0.02, 0.0, 0.1)


@dataclass(frozen=True)
class Scored:
    """The end of one of the three jobs. An error is the farthest that a vertex lies from its true place."""

    job: str
    frames: int
    errors: list[float]
    """For each frame in which the part was found; for `learn`, each edge's distance from the true surface."""


@dataclass(frozen=True)
class Sorting:
    """Sorting begins, with these models."""

    models: list[Model]


@dataclass(frozen=True)
class Sorted:
    """How many parts there were, and how many truly lie in their trays."""

    parts: int = 0
    in_place: int = 0
    refusal: str | None = None
    """Why this cell cannot sort this part."""


@dataclass(frozen=True)
class Finished:
    """The demo's end, with all that the arm has hit."""

    collisions: list[str]


def demo(folder: Path, arm: str = "sim", part: str = "clamp", seed: int = 0) -> Iterator[object]:
    """The events of learn, locate and track, each followed by a `Scored`; of sorting, and `Sorted`; then `Finished`.

    It writes `FILES`.
    """
    paths = {key: folder / name for key, name in FILES.items()}
    with open_cell(Settings.simulated(arm, seed=seed)) as station:
        simulation, model = station.simulation, None
        assert simulation
        name = simulation.place(part)
        scanned_at = simulation.base_from_part(name)
        for event in learn_live(station, name, paths["learn"], overwrite=True):
            if isinstance(event, Notice):  # advice on further scans, for an operator that the demo does not have
                continue
            if isinstance(event, Turn):
                turn_parts(simulation, event)
            yield event
            if isinstance(event, Learned):
                (model := event.model).save(paths["model"])
                truth = Truth(simulation, model, scanned_at)
                yield Scored("learn", event.views, truth.edge_errors())
        assert model

        x, y = station.layout.spot[:2] + SHIFT
        simulation.move(name, x, y, YAW)
        job: Iterator[object] = locate_live(station, [model], paths["locate"], overwrite=True)
        yield from _scored("locate", job, truth)

        station.look(station.planner.nearest((0, 0, 1), start=station.motion.joints()))
        simulation.slide(name, SLIDE, SPIN)
        job = track_live(station, [model], paths["track"], seconds=TRACK_SECONDS, stay=True, overwrite=True)
        yield from _scored("track", job, truth)
        collisions = simulation.collisions()
    with open_cell(_with_trays(station.settings)) as station:
        assert station.simulation
        yield from _sort(station, station.simulation, model, part, paths["sort"])
        yield Finished(collisions + station.simulation.collisions())


def _with_trays(settings: Settings) -> Settings:
    (x, y), (_, depth) = settings.work_area.centre_mm, settings.work_area.size_mm
    sides = {"left": y + depth / 2 + TRAY_OFFSET[1], "right": y - depth / 2 - TRAY_OFFSET[1]}
    return settings.changed(places={name: TRAY | {"centre_mm": (x + TRAY_OFFSET[0], at)} for name, at in sides.items()})


def _sort(station: Station, simulation: Simulation, learned: Model, part: str, recording: Path) -> Iterator[object]:
    """Two of the learned part go left, and one that is known from its CAD mesh goes right."""
    (x, y, _), other = station.layout.spot, "clamp" if part.startswith("key") else "key"
    trays = {simulation.place(part, x + dx, y + dy, yaw): "left" for dx, dy, yaw in TO_SORT}
    trays[name := simulation.place(other, x + OTHER_AT[0], y + OTHER_AT[1], OTHER_AT[2])] = "right"
    models = [learned, model_from_mesh(simulation.parts()[name], other)]
    to = {learned.name: "left", models[1].name: "right"}
    try:
        station.picker.require_possible(models, None, to)
    except CellError as refusal:
        yield Sorted(refusal=str(refusal))
        return
    yield Sorting(models)
    yield from pick_live(station, models, recording, to=to, overwrite=True)
    places = station.layout.places
    in_place = sum(places[tray].holds(simulation.base_from_part(name).translation) for name, tray in trays.items())
    yield Sorted(len(trays), in_place)


def _scored(name: str, job: Iterator[object], truth: "Truth") -> Iterator[object]:
    frames, errors = 0, []
    for event in job:
        if isinstance(event, Found) and event.final:
            frames += 1
            errors += [truth.error(sighting, event.frame.time) for sighting in event.sightings[:1]]
        yield event
    yield Scored(name, frames, errors)


@dataclass(frozen=True, eq=False)
class Truth:
    """A model beside the simulated solid that it was learned from. They share a name."""

    simulation: Simulation
    model: Model
    scanned_at: Pose
    """Where the solid lay in the first scan."""

    @property
    def solid_from_part(self) -> Pose:
        """The model's frame in the simulated solid's."""
        return self.scanned_at.inverse() @ self.model.base_from_part

    def error(self, sighting: Sighting, time: float | None = None) -> float:
        """The farthest that a vertex lies from its true place in the base, up to the part's symmetry."""
        assert sighting.base_from_part
        true = self.simulation.base_from_part(self.model.name, time) @ self.solid_from_part
        found = self.model.symmetry.nearest(sighting.base_from_part, true.rotation)
        vertices = self.solid_from_part.inverse().apply(self.simulation.parts()[self.model.name].vertices)
        return float(np.linalg.norm(found.apply(vertices) - true.apply(vertices), axis=1).max())

    def edge_errors(self) -> list[float]:
        """How far each edge component lies from the solid's surface; for a part without edges, each colour's."""
        from trimesh.triangles import closest_point  # slow to load

        triangles = self.simulation.parts()[self.model.name].triangles
        components = self.model.edge_components if len(self.model.edges) else self.model.colour_components
        means = self.solid_from_part.apply(components.means)
        nearest = (closest_point(triangles, np.tile(mean, (len(triangles), 1))) - mean for mean in means)
        return [float(np.linalg.norm(gaps, axis=1).min()) for gaps in nearest]
