"""Picking on hobby-grade simulated cells, with scanned models and no taught grasp. The simulator's truth judges.

python -m tests.benchmarks.picking single ARM [TRIALS]    a part at any yaw, to a goal at any yaw
python -m tests.benchmarks.picking heap ARM [TRIALS]      six parts that lie close together, to two trays
python -m tests.benchmarks.picking pile ARM [TRIALS]      the same, with two of them on top of others
python -m tests.benchmarks.picking faults ARM [TRIALS]    each of four faults in turn, at any moment of the carry
python -m tests.benchmarks.picking hover ARM [TRIALS]     how far a hovering tool is from its mark

Several kinds, joined by commas, share one scan. With --mesh, the models are made from the parts' meshes.
"""

import logging
import math
import re
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cell import CellError, Pose, Settings, model_from_mesh, open_cell
from cell.jobs.events import Learned, Notice, Turn
from cell.jobs.find_live import locate_live
from cell.jobs.learn_live import learn_live, turn_parts
from cell.jobs.pick import pick_live
from cell.station.grasps import _proposed, propose_grasps
from cell.station.obstacles import Obstacle
from cell.station.pick_plan import PickPlanner, grasps_for
from cell.station.picking import MISPLACED
from cell_drivers.sim.parts import part

PARTS = ("clamp", "key")
SPREAD = 0.04  # metres either way from the middle of the work area
HEAP_AREA = {"size_mm": (170, 200)}
TRAY = (150, 130)  # mm: two rows of clamps, with room for the open jaws beside each
FAULTS = ("stop", "unplugged", "C3", "slip")  # C3 freezes the camera
LONGEST_CARRY, LAST_MOMENT = 8.0, 0.005  # seconds; and metres over the table
SCRATCH = TemporaryDirectory()
RECORDING = Path(SCRATCH.name, "run.mcap")


def scanned(settings, name):
    """The model, and its frame in that of the simulator's solid."""
    with open_cell(settings) as station:
        lay = station.simulation.base_from_part(station.simulation.place(name))
        for event in learn_live(station, name, RECORDING, overwrite=True):
            if isinstance(event, Turn):
                turn_parts(station.simulation, event)
            elif isinstance(event, Learned):
                model = event.model
    return model, lay.inverse() @ model.base_from_part


def from_mesh(name):
    model = model_from_mesh(part(name), name)
    return model, model.base_from_part


def anywhere(station, random, spread=SPREAD):
    x, y = station.layout.spot[:2] + random.uniform(-1, 1, 2) * spread
    return Pose.from_rotvec((0, 0, random.uniform(-math.pi, math.pi)), (x, y, station.table_z))


def planning_time(station):
    """CPU seconds from a located part to a checked way down and up, with no grasps kept from before."""
    _proposed.cache_clear()
    began, scene = time.process_time(), station.motion.guard.scene
    grasps = grasps_for(station.layout, lying := scene.parts[-1])
    planner = PickPlanner(station.layout, station.motion.as_planned)
    next(planner.takes(scene, lying, grasps, station.motion.joints()), None)
    return time.process_time() - began


def single(settings, models, trials):
    """The goal is shown: the part is laid there and located, and must truly come back to where it truly lay."""
    misses, in_base, plans, hits, seconds = [], [], [], 0, []
    for trial in trials:
        random = np.random.default_rng(trial)
        model, solid_from_part = models[trial % len(models)]
        with open_cell(settings) as station:
            simulation, shown, start = station.simulation, anywhere(station, random), anywhere(station, random)
            name = simulation.place(model.name, pose=shown)
            try:
                goal = station.locate([model])[0].base_from_part
                simulation.move(name, pose=start)
                began, found = station.clock.now(), station.locate([model])
                plans += [planning_time(station)] if found else []
                station.pick(found)
                station.place(goal)
                step = shown.step_to(lying := simulation.base_from_part(name))
                misses.append((np.linalg.norm(step[:3]) * 1000, math.degrees(np.linalg.norm(step[3:]))))
                if max(misses[-1]) >= 2:
                    print(f"trial {trial}: off by {misses[-1][0]:.1f} mm and {misses[-1][1]:.1f}°", flush=True)
                in_base.append(math.dist((lying @ solid_from_part).translation[:2], goal.translation[:2]) * 1000)
                seconds.append(station.clock.now() - began)
            except (CellError, IndexError) as error:
                print(f"trial {trial}: {error}", flush=True)
            if hit := simulation.collisions():
                print(f"trial {trial}: {hit}", flush=True)
            hits += bool(hit)
    print(f"{np.less(misses, 2).all(axis=1).sum()} of {len(trials)} within 2 mm and 2°; {hits} with a collision")
    print("miss in mm and °, median and worst:", np.median(misses, axis=0).round(2), np.max(misses, axis=0).round(2))
    print(f"from the goal's coordinates: {np.less(in_base, 2).sum()} within 2 mm, median {np.median(in_base):.2f}")
    print("planning in s, median, 95% and worst:", np.percentile(plans, (50, 95, 100)).round(2))
    print(f"a median of {np.median(seconds):.0f} s on the arm's clock")


def scatter(station, random, count, on_top):
    """Parts are pushed towards the middle until they nearly touch. The last ones are dropped on the others."""
    simulation, lying = station.simulation, []
    for number in range(count):
        name = PARTS[number % len(PARTS)]
        if number >= count - on_top:
            under = lying[2 * (number - count + on_top) + 1].corners.mean(axis=0)
            simulation.place(name, *under[:2], random.uniform(-math.pi, math.pi), on_top=True)
            continue
        for tries in range(10_000):
            pose = anywhere(station, random, min(0.02 + tries / 2000, 0.075) * np.array([0.8, 1]))
            shape = Obstacle.of_mesh(name, part(name), pose)
            if all(other.to_hulls(shape.corners[None])[0] > 0.002 for other in lying):
                break
        lying.append(shape)
        simulation.place(name, pose=pose)


def heap(settings, models, trials, on_top=0):
    x, _ = settings.work_area.centre_mm
    trays = {
        side: {"centre_mm": (x - 85, y), "size_mm": TRAY, "rim_mm": 12}
        for side, y in zip(PARTS, (185, -185), strict=True)
    }
    settings, outcomes = (
        settings.changed(places=trays, work_area=HEAP_AREA | {"tallest_part_mm": 40 + 10 * on_top}),
        Counter(),
    )
    for trial in trials:
        with open_cell(settings) as station:
            scatter(station, np.random.default_rng(trial), 6, on_top)
            try:
                list(
                    pick_live(
                        station, [model for model, _ in models], RECORDING, to={n: n for n in PARTS}, overwrite=True
                    )
                )
            except CellError as error:
                print(f"trial {trial}: {error}", flush=True)
            simulation, places = station.simulation, station.layout.places
            done = sum(
                places[name.split("-")[0]].holds(simulation.base_from_part(name).translation)
                for name in simulation.parts()
            )
            print(f"trial {trial}: {done} of 6 {simulation.collisions() or ''}", flush=True)
            outcomes.update(emptied=done == 6, parts=done, collided=bool(simulation.collisions()))
    print(f"of {len(trials)} heaps:", dict(outcomes))


def pile(*arguments):
    heap(*arguments, on_top=2)


def strike(station, fault, due):
    """Inject the fault at that time, or else just before the part is set down. Returns a list that then holds it."""
    struck, simulation = [], station.simulation
    lifted = simulation.base_from_part(name := simulation.held()).translation[2]

    def tap(*_):
        if station.clock.now() > due or simulation.base_from_part(name).translation[2] < min(lifted, LAST_MOMENT):
            station.taps.clear()
            struck.append(fault)
            station.motion._stop.set() if fault == "stop" else simulation.inject(fault)

    station.taps.append(tap)
    return struck


def faults(settings, models, trials):
    """The cell must name what it truly holds, and have touched nothing."""
    outcomes = Counter()
    for trial in trials:
        random, fault = np.random.default_rng(trial), FAULTS[trial % len(FAULTS)]
        model, solid_from_part = models[trial // len(FAULTS) % len(models)]
        with open_cell(settings) as station:
            simulation, goal, message = station.simulation, anywhere(station, random) @ solid_from_part, ""
            simulation.place(model.name, pose=anywhere(station, random))
            station.pick(station.locate([model]))
            struck = strike(station, fault, station.clock.now() + (delay := random.uniform(0, LONGEST_CARRY)))
            try:
                station.place(goal)
            except CellError as error:
                message = str(error)
            station.clock.sleep(3)
            held, hit = simulation.held(), simulation.collisions()
            is_told = station.held == held and (f"holds {held}" if held else "empty") in message
            if not message:  # it fell the last millimetres, and the cell saw it lie at its goal
                step = goal.step_to(simulation.base_from_part(model.name) @ solid_from_part)
                is_told = station.held is held is None and np.linalg.norm(step[:3]) < MISPLACED[0]
            if hit or not is_told:
                print(f"trial {trial}, {fault} at {delay:.1f} s: holds {held}; {message} {hit}", flush=True)
            outcomes.update(struck=len(struck), told=bool(is_told), collided=bool(hit))
    print(f"of {len(trials)} carries:", dict(outcomes))


def hover(settings, models, trials):
    random = np.random.default_rng(0)
    (model, solid_from_part), misses, stated = models[0], [], []
    with open_cell(settings) as station:
        simulation, tcp = station.simulation, station.layout.flange_from_tcp
        mark = propose_grasps(model.surface, station.layout.gripper)[0].part_from_tcp
        name, marked = simulation.place(model.name), replace(model, marks={"grasp": mark @ tcp.inverse()})
        while len(misses) < len(trials):
            simulation.move(name, pose=(pose := anywhere(station, random, SPREAD / 2)))
            try:
                *_, notice = locate_live(station, [marked], RECORDING, hover="grasp", overwrite=True)
            except CellError:  # past the wrist's roll
                continue
            assert isinstance(notice, Notice)
            stated.append(float(re.search(r"spot by ([\d.]+)", notice.text)[1]))
            step = (pose @ solid_from_part @ mark).step_to(simulation.base_from_flange() @ tcp)
            misses.append(np.hypot(*step[:2]) * 1000)
    print(f"sideways miss: median {np.median(misses):.2f} mm, worst {max(misses):.2f}; stated {np.median(stated):.2f}")


USUAL_TRIALS = {single: 100, heap: 10, pile: 10, faults: 40, hover: 20}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    kind, arm, *count = (word for word in sys.argv[1:] if word != "--mesh")
    cell = Settings.simulated(arm, grade="hobby")
    library = [
        from_mesh(name) if "--mesh" in sys.argv else scanned(cell, name)
        for name in PARTS[: 1 if kind == "hover" else None]
    ]
    for trial in ({one.__name__: one for one in USUAL_TRIALS}[name] for name in kind.split(",")):
        trial(cell, library, range(int(count[0]) if count else USUAL_TRIALS[trial]))
