import math
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from cell.core.errors import CellError, DeviceError, InputError
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell.station.arm import ArmStoppedError
from cell.station.guard import UnsafeMoveError
from cell.station.holding import STRANGER, note, recall
from cell.station.obstacles import Obstacle
from cell.station.opening import open_cell
from cell.station.pick_choice import Chooser
from cell.station.pick_plan import GraspError, grasps_for
from cell.station.scene import Held, Lying, Scene
from cell.station.search import Look, region_of
from cell.station.settings import Settings
from cell.station.viewpoints import MOST_SECOND_LOOKS, Viewpoints
from cell_drivers.sim.parts import extrude, part

DOWN = Pose.from_rotvec((np.pi, 0, 0))
TRAY = {"left": {"centre_mm": [180, 150], "size_mm": [110, 120], "rim_mm": 12, "floor_mm": 2}}
MESHES = {
    "post": extrude([(0, 0), (40, 0), (40, 26), (22, 34), (0, 34)], top=110).standing(),
    "kerb": extrude([(0, 0), (95, 0), (85, 20), (6, 20)], top=16).standing(),
    "wedge": extrude([(0, 0), (68, 0), (68, 8), (40, 8), (34, 18), (0, 18)], top=14).standing(),
    "slab": extrude([(0, 0), (80, 0), (80, 55), (60, 72), (0, 72)], top=20).standing(),
}


@cache
def model(name):
    return model_from_mesh(MESHES.get(name) or part(name), name)


def cell(arm="so101", grade="hobby", **sections):
    quick = {"camera": {"width": 480, "height": 360}, "safety": {"speed_percent": 100}}
    return open_cell(Settings.simulated(arm, grade=grade).changed(**quick | sections))


def goal_at(x, y, yaw, name="clamp"):
    return Pose.from_rotvec((0, 0, yaw), (x, y, 0)) @ model(name).base_from_part


def miss(station, goal, name="clamp"):
    """By the truth, in millimetres and degrees."""
    step = goal.step_to(station.simulation.base_from_part(name) @ model(name).base_from_part)
    return np.linalg.norm(step[:3]) * 1000, math.degrees(np.linalg.norm(step[3:]))


def planning(station, *parts, things=()):
    """A chooser, and a scene of which all has been seen."""
    layout, start = station.layout, station.planner.nearest((0, 0, 1)).joints
    scene = Scene(parts, tuple(things), seen={area.name: np.array(True) for area in layout.areas})
    return Chooser(station.settings, layout, station.motion.as_planned, start), scene


def holding_clamp(station):
    station.simulation.place("clamp", yaw=0.4)
    station.pick(station.locate([model("clamp")])[0])
    assert station.held == station.simulation.held() == "clamp"
    return goal_at(station.layout.spot[0] + 0.02, 0.04, 0.6)


@pytest.mark.parametrize(("arm", "yaw"), [("so101", 3.0), ("so101", -1.4), ("mycobot280", 2.0), ("ar4", 1.0)])
def test_a_part_is_put_at_its_goal_however_far_it_must_turn(arm, yaw):
    with cell(arm) as station:
        holding_clamp(station)
        placed = station.place(goal := goal_at(station.layout.spot[0] + 0.02, 0.03, yaw))
        assert np.less(miss(station, goal), 2).all()
        assert placed.miss < 0.002
        assert (station.held, station.simulation.collisions()) == (None, [])


def test_the_pump_picks_and_the_camera_tells_when_it_has_not():
    with cell("mycobot280", gripper={"driver": "mycobot-pump"}) as station:
        station.simulation.place("box", x=0.21)
        station.simulation.inject("slippery")
        with pytest.raises(GraspError, match="did not come up"):
            station.pick(station.locate([model("box")]))
        station.simulation.clear("slippery")
        station.pick(station.locate([model("box")]))
        station.place(goal := goal_at(0.22, 0.04, 0.3, "box"))
        assert miss(station, goal, "box")[0] < 2
        assert station.simulation.collisions() == []


def test_two_parts_are_packed_into_a_tray():
    with cell(places=TRAY) as station:
        simulation = station.simulation
        names = [simulation.place("clamp", y=0.022), simulation.place("key", 0.24, -0.036, 0.2)]
        while parts := station.locate([model("clamp"), model("key")]):
            station.pick(parts, to="left")
            station.place("LEFT")
        assert all(station.layout.places["left"].holds(simulation.base_from_part(name).translation) for name in names)
        assert simulation.collisions() == []


@pytest.mark.parametrize(
    ("fault", "error", "held"),
    [
        ("stop", ArmStoppedError, "clamp"),
        ("unplugged", DeviceError, "clamp"),
        ("C3", DeviceError, None),
        ("slip", GraspError, None),
    ],
)
def test_after_a_fault_in_mid_carry_nothing_has_collided_and_the_cell_says_what_it_holds(fault, error, held):
    with cell() as station:
        simulation, goal = station.simulation, holding_clamp(station)
        due = station.clock.now() + 0.3

        def strike(*_):
            if station.clock.now() > due:
                station.taps.clear()
                station.motion._stop.set() if fault == "stop" else simulation.inject(fault)

        station.taps.append(strike)
        with pytest.raises(error, match="The gripper holds clamp" if held else "is empty") as raised:
            station.place(goal)
        assert str(raised.value).count("gripper") == 1
        station.clock.sleep(2)
        assert station.held == simulation.held() == held
        if held:
            simulation.clear("unplugged")
            station.clock.sleep(0.1)
            station.arm.connect()
            station.resume()
            station.place(goal)
            assert np.less(miss(station, goal), 2).all()
        assert simulation.collisions() == []


def test_the_fingers_do_not_come_down_on_a_part_that_slips_out_above_its_goal():
    with cell() as station:
        simulation, goal = station.simulation, holding_clamp(station)

        def strike(*_):
            if simulation.base_from_part("clamp").translation[2] < 0.04:
                station.taps.clear()
                simulation.inject("slip")

        station.taps.append(strike)
        with pytest.raises(GraspError, match="slipped out"):
            station.place(goal)
        station.motion.park()
        assert (station.held, simulation.collisions()) == (None, [])


def test_jaws_widen_only_above_the_part_and_one_that_slips_out_unwatched_may_lie_anywhere(monkeypatch):
    with cell() as station:
        simulation, motion, calls = station.simulation, station.motion, Mock()
        motion.gripper.open(0.005)
        for owner, name in ((motion.gripper, "open"), (motion, "move"), (motion.gripper, "grip")):
            getattr(calls, name).side_effect = getattr(owner, name)
            monkeypatch.setattr(owner, name, getattr(calls, name))
        simulation.place("key")
        station.picker.present(station.locate([model("key")])[0])
        assert [name for name, *_ in calls.mock_calls[-2:]] == ["move", "open"]

        simulation.remove("key")
        motion.gripper.open(0.005)
        motion.feel()
        holding_clamp(station)
        assert [name for name, *_ in calls.mock_calls[-3:]] == ["move", "open", "grip"]

        simulation.inject("slip")
        station.clock.sleep(3)
        station.picker.require_empty()
        assert (station.held, station.motion.guard.scene.seen) == (None, {})


def test_a_part_is_taken_from_the_top_of_one_that_is_not_recognised():
    with cell() as station:
        simulation, (x, y, _) = station.simulation, station.layout.spot
        simulation.place(MESHES["slab"], name="slab")
        simulation.place("key", x, y, 0.5, on_top=True)
        station.pick(station.locate([model("key")]))
        assert station.strangers
        assert (simulation.held(), simulation.collisions()) == ("key", [])


def test_what_cannot_be_done_is_refused_before_anything_moves():
    with cell(places={"far": {"centre_mm": [600, 0]}}) as station:
        simulation, spot = station.simulation, station.layout.spot
        simulation.place("clamp", y=0.05)
        simulation.place(MESHES["slab"], y=-0.03)
        found = {one.name: one for one in station.locate([model("clamp"), model("slab")])}
        before = simulation.base_from_flange().matrix
        refusals = {
            "too wide for the jaws: it measures 72 mm, they open by 60": lambda: station.pick(found["slab"]),
            "at the place far: it is out of the arm's reach": lambda: station.pick(found["clamp"], to="far"),
            "into the table": lambda: station.pick(found["clamp"], to=Pose.from_translation((*spot[:2], -0.02))),
            "no place 'bin'": lambda: station.pick(found["clamp"], to="bin"),
            "no mark 'top'": lambda: station.pick(found["clamp"], "top"),
            "is not sure": lambda: station.pick(replace(found["clamp"], probability=0.8)),
            "its probability is 0.89": lambda: station.pick(replace(found["clamp"], probability=0.899)),
            "holds nothing": lambda: station.place("far"),
        }
        for message, attempt in refusals.items():
            with pytest.raises(CellError, match=message):
                attempt()
        assert np.array_equal(simulation.base_from_flange().matrix, before)
        simulation.remove("clamp")
        with pytest.raises(GraspError, match="no longer seen"):
            station.pick(found["clamp"])
    with cell("grbl") as station, pytest.raises(InputError, match="no gripper"):
        station.pick(found["clamp"])


def test_a_grasp_is_taught_in_slow_mode_and_comes_first():
    with cell() as station:
        simulation, motion = station.simulation, station.motion
        simulation.place("clamp")
        station.picker.present(sighting := station.locate([model("clamp")])[0])
        with pytest.raises(UnsafeMoveError, match=r"the parts in the work area|the part clamp"):
            motion.jog((0, 0, -0.03))
        with pytest.raises(UnsafeMoveError, match="the table"):  # noqa: PT012
            for _ in range(20):
                motion.jog((0, 0, -0.01), slow=True)
        assert (simulation.base_from_flange() @ station.layout.flange_from_tcp).translation[2] < 0.015
        taught = replace(model("clamp"), marks={"low": sighting.base_from_part.inverse() @ motion.flange()})
        motion.park()  # it rises first
        simulation.move("clamp", 0.23, 0.02, 0.5)
        station.pick(station.locate([taught])[0])
        assert motion.guard.scene.held.grasp.mark == "low"
        assert (simulation.held(), simulation.collisions()) == ("clamp", [])


def test_the_guard_keeps_clear_of_a_located_part_that_is_taller_than_stated_and_of_plain_obstacles():
    with cell("sim", "precise", scan={"distance_mm": 220}) as station:
        station.simulation.place(MESHES["post"], x=0.21)
        over_post = Pose.from_translation((0.21, 0, 0.17)) @ DOWN
        assert station.locate([model("post")])
        reached = station.motion.hover(over_post, height=0.01)
        assert (reached @ station.layout.flange_from_tcp).translation[2] > 0.11 + station.layout.margin
        station.avoid({"the mug": [(0.2, -0.2, 0), (0.2, -0.12, 0.25), (0.12, -0.16, 0.25)]})
        with pytest.raises(UnsafeMoveError, match="the mug"):
            station.motion.move_straight(Pose.from_translation((-0.05, -0.15, 0)) @ reached)
        assert station.simulation.collisions() == []


def test_the_fingers_keep_clear_of_a_thing_that_no_model_describes():
    with cell() as station:
        simulation, (x, y, _) = station.simulation, station.layout.spot
        simulation.place(MESHES["wedge"], name="wedge")
        for side in (-1, 1):  # where the jaws would go
            simulation.place(MESHES["kerb"], x, y + side * 0.024, name="kerb")
        found = station.locate([model("wedge")])
        with pytest.raises(UnsafeMoveError, match="an unknown thing at"):
            station.pick(found)
        simulation.remove("kerb")
        simulation.move("kerb-2", y=y + 0.06)
        station.pick(station.locate([model("wedge")]))
        assert (len(station.strangers), simulation.held(), simulation.collisions()) == (1, "wedge", [])


def test_the_fingers_enter_no_patch_that_was_not_seen():
    with cell() as station:
        station.simulation.place("clamp")
        found = station.locate([model("clamp")])
        station.motion.guard.know(replace(station.motion.guard.scene, seen={}))
        with pytest.raises(UnsafeMoveError, match="what may lie unseen in the work area"):
            station.pick(found)


@pytest.mark.parametrize("fault", [None, "F1"])
def test_a_hobby_arm_arrives_where_it_was_told_and_moves_straight(fault):
    with cell() as station:
        simulation, tcp = station.simulation, station.layout.flange_from_tcp
        if fault:
            simulation.inject(fault)
        for x, y in [(0.2, 0.04), (0.23, -0.03), (0.19, 0.0)]:
            goal = Pose.from_translation((x, y, 0.03)) @ DOWN @ tcp.inverse()
            station.motion.hover(goal, height=0.035)
            assert math.dist((simulation.base_from_flange() @ tcp).translation[:2], (x, y)) < 0.0015
        began = station.clock.now()
        station.motion.move_straight(Pose.from_translation((0.03, 0, 0)) @ station.motion.flange())
        path = [(simulation.base_from_flange(t) @ tcp).translation for t in np.linspace(began, station.clock.now(), 40)]
        assert np.ptp(path, axis=0) == pytest.approx([0.03, 0, 0], abs=0.008 if fault else 0.003)


def test_the_guard_follows_the_so101s_jaw():
    with cell() as station:
        reaches = []
        for opening in (0.003, 0.1):
            station.simulation.gripper.jaws.drive(opening)  # by hand: it has no torque yet
            station.clock.sleep(2)
            station.motion.ensure_homed()
            reaches.append(
                max(one.ends[:, 0].max() for one in station.layout.fingers(station.motion.guard.scene.opening))
            )
        assert reaches[0] < 0.03 < 0.09 < reaches[1]


def test_what_is_held_is_known_after_a_restart(tmp_path):
    with cell("mycobot280", gripper={"driver": "mycobot-pump"}) as station:
        note(station.motion, Held("clamp", np.eye(3) / 10), path := tmp_path / "cell-held.npz")
        note(station.motion, None, None)
        recall(station.motion, path)
        assert station.held == "clamp"
        with pytest.raises(GraspError, match="holds clamp"):
            station.pick(SimpleNamespace())
    with cell() as station:
        holding_clamp(station)
        note(station.motion, None, None)
        recall(station.motion, None)
        assert station.held == STRANGER
        station.let_go()
        assert station.held is station.simulation.held() is None


def test_a_refusal_never_states_a_gap_as_large_as_its_margin(planner_for):
    guard = planner_for().guard
    sinking = np.radians([90, -30, -30, 0, 0, 0]) - np.linspace(0, 1, 4000)[:, None] * np.eye(6)[1]
    just_inside = sinking[(guard._gaps(sinking) >= guard._least).all(axis=1).argmin()]
    words = guard.danger_along([just_inside]).split()
    assert float(words[words.index("within") + 1]) < float(words[words.index("keep") + 1])


def test_a_survey_can_be_visited(sim_cell):
    survey = sim_cell.station.planner.survey()
    assert len(list(sim_cell.station.visit(survey))) == len(survey.views)


def test_a_ur5e_picks_and_places_over_loopback_sockets():
    with cell("ur5e", "precise") as station:
        station.simulation.place("clamp", -0.47, -0.15, 1.0)
        station.pick(station.locate([model("clamp")])[0])
        station.place(goal := goal_at(-0.53, -0.1, 0.3))
        assert np.less(miss(station, goal), (0.5, 1)).all()
        assert station.simulation.collisions() == []


def test_other_faces_are_gripped_for_the_last_room_in_a_tray():
    tray = {"tray": {"centre_mm": (95, -175), "size_mm": (150, 110), "rim_mm": 12}}
    with cell("mycobot280", places=tray, work_area={"size_mm": (170, 200)}) as station:
        layout, places = station.layout, [(0.07, -0.191, math.pi), (0.136, -0.191, 0), (0.237, -0.07, 1.03)]
        keys = tuple(Lying(model("key"), goal_at(*place, name="key")) for place in places)
        chooser, scene = planning(station, *keys)
        grasps = [replace(one, cost=one.cost + (one.width < 0.03)) for one in grasps_for(layout, keys[2])]
        grasps = [one for one in grasps if abs(one.part_from_tcp.rotation[0, 0]) < 0.5]  # all closing one way
        take = chooser.take(scene, keys[2], grasps, "tray", may_regrasp=False)
        assert take.held.grasp.width == pytest.approx(0.014, abs=0.001)


@pytest.mark.parametrize("side", [1, -1])
def test_the_fixed_jaw_comes_to_a_part_that_closing_would_push_against_a_neighbour(side):
    with cell() as station:
        x = station.layout.spot[0]
        clamp = Lying(model("clamp"), goal_at(x, 0, 0))
        kerb = Obstacle.of_box("a kerb", [(x - 0.04, side * 0.0167, 0), (x + 0.04, side * 0.03, 0.004)])
        chooser, scene = planning(station, clamp, things=[kerb])
        towards = [
            one
            for one in grasps_for(station.layout, clamp)
            if side * (clamp.base_from_part @ one.part_from_tcp).rotation[1, 0] < -0.99
        ]
        take = chooser.take(scene, clamp, towards, None)
        gripped = station.layout.base_from_tcp(take.down[-1]) @ take.held.grasp.part_from_tcp.inverse()
        assert np.linalg.norm(gripped.translation - clamp.base_from_part.translation) < 1e-4


def test_a_part_from_the_top_of_a_pile_stops_over_on_the_table_and_beside_what_it_lay_on():
    with cell(work_area={"size_mm": (170, 200)}) as station:
        x = station.layout.spot[0]
        top = Lying(model("clamp"), Pose.from_translation((0, 0, 0.018)) @ goal_at(x + 0.02, 0.02, 0.4))
        chooser, scene = planning(station, top)
        take = chooser.take(scene, top, grasps_for(station.layout, top), None)
        put = replace(chooser, start=take.up[-1]).stopover(scene.without(top), take.held, goal_at(x, -0.05, 3.0))
        corners = Lying(top.model, put.base_from_part).obstacle.corners
        assert corners[:, 2].min() == pytest.approx(station.table_z, abs=1e-4)
        assert top.obstacle.to_hulls(np.add(corners, (0, 0, 0.018))[None])[0] > 0


@pytest.mark.parametrize(("probabilities", "insists"), [([0.85], True), ([0.85, 0.995], False), ([0.6], False)])
def test_a_nearly_sure_part_is_looked_at_from_more_sides_if_no_other_is_sure(probabilities, insists):
    with cell() as station:
        pose, viewpoints = goal_at(station.layout.spot[0], 0, 0), Viewpoints(station, [model("clamp")])
        sightings = [Mock(base_from_part=pose, probability=one, free=True) for one in probabilities]
        for one in sightings:
            one.name = "clamp"
        views = station.planner.above(station.layout.spot)[::-1][:2]
        frames = [station.look(view) for view in views]
        look = Look(frames[-1], sightings, 0.0, 2, 0.0, region=region_of(station.layout.areas[0]), confirming=True)
        while more := viewpoints.after(look, frames, views, Mock(telling_direction=lambda _: None)):
            views += more
        assert (len(views) > len(frames) + MOST_SECOND_LOOKS) == insists
