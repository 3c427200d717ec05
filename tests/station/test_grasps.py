from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cell.geometry.pose import Pose
from cell.station.arm import plugin
from cell.station.grasps import DEPTHS, propose_grasps
from cell.station.obstacles import Obstacle
from cell_drivers.sim.grasping import catch
from cell_drivers.sim.parts import extrude, part, ring
from cell_drivers.sim.solids import depths, levelled, lowered
from cell_drivers.sim.world import Body, placed


def hand_of(name):
    driver = plugin("cell.grippers", name)
    return driver.describe(driver.Settings())


def closed_on(hand, mesh, part_from_tcp, opening):
    return catch(hand, opening, 0.0, Body(mesh, part_from_tcp.inverse()))


@pytest.mark.parametrize("gripper", ["so101", "mycobot-adaptive", "mycobot-pump"])
@pytest.mark.parametrize("name", ["clamp", "key", "box", "cylinder"])
def test_the_simulators_gripper_holds_the_part_as_a_proposed_grasp_says(gripper, name):
    hand, mesh = hand_of(gripper), part(name)
    if not (grasps := propose_grasps(mesh, hand)):
        assert (gripper, name) in {("mycobot-pump", "clamp"), ("mycobot-pump", "key")}  # their flats are narrow
    for grasp in grasps[:4]:
        caught = closed_on(hand, mesh, grasp.part_from_open_tcp(hand), grasp.opening(hand))
        assert caught.firm
        assert -5e-4 < caught.width - grasp.width < grasp.widening + 5e-4
        assert np.linalg.norm((grasp.part_from_tcp @ caught.tcp_from_part).translation) < 5e-4


def test_a_face_with_a_rounded_rim_is_gripped_near_its_top_but_a_corner_is_not():
    hand = hand_of("so101")
    side = [(0, 0), (30, 0), (30, 29.25), (29.25, 30), (0.75, 30), (0, 29.25)]
    block = extrude(side, top=70).moved(Pose.from_rotvec((np.pi / 2, 0, 0))).standing()
    upright = [one for one in propose_grasps(block, hand) if one.part_from_tcp.rotation[2, 2] < -0.99]
    shallowest = [one for one in upright if one.part_from_tcp.translation[2] > 0.024]
    assert len(shallowest) == len(upright) / len(DEPTHS) > 0
    nut = propose_grasps(extrude(ring(12, sides=6), top=20), hand)
    assert {round(one.width * 1000) for one in nut} == {21}  # across the flats


def test_no_grasp_is_proposed_where_none_holds():
    jaws, cup = hand_of("mycobot-adaptive"), hand_of("mycobot-pump")
    assert not propose_grasps(extrude([(0, 0), (60, 0), (60, 50), (0, 50)], top=20), jaws)
    assert not propose_grasps(part("frustum"), jaws)
    assert not propose_grasps(part("ramp"), cup)
    assert not propose_grasps(part("knob"), cup)  # a bore in its middle


def test_the_simulators_jaws_centre_a_part_and_fail_a_bad_grasp():
    hand, box = hand_of("mycobot-adaptive"), part("box")
    good = propose_grasps(box, hand)[0].part_from_tcp
    askew = closed_on(hand, box, good @ Pose.from_rotvec((0, 0, 0.1), (0.002, 0, 0)), 0.045)
    assert askew.firm
    assert abs(askew.tcp_from_part.translation[0]) < 1e-4
    assert (good @ askew.tcp_from_part).angle < 1e-3
    assert not closed_on(hand, box, good @ Pose.from_translation((0, 0.04, 0)), 0.045)  # beside it
    assert not closed_on(hand, box, good @ Pose.from_translation((0, 0, -0.03)), 0.045)  # above it
    assert not closed_on(hand, box, good, 0.02)  # too wide
    wedge = extrude([(0, 0), (36, 0), (36, 36), (0, 36)], top=20).standing()
    wedge = replace(wedge, vertices=wedge.vertices * (1 - 35 * wedge.vertices[:, 2:] * (1, 1, 0)))
    assert not closed_on(hand, wedge, Pose.from_rotvec((np.pi, 0, 0), (0, 0, 0.004)), 0.045).firm  # too slanted


def test_a_part_that_is_let_go_tips_flat_and_stops_on_what_is_under_it():
    box = placed("box")
    falling = Body(part("bar"), Pose.from_rotvec((0.2, 0.1, 0), (0, 0, 0.1)))
    pose = lowered(replace(falling, base_from_part=levelled(falling)), [box], table_z=0.0)
    assert pose.rotation[2, 2] == pytest.approx(1)
    assert pose.translation[2] == pytest.approx(0.02)
    assert depths(box, np.array([(0, 0, 0.017), (0, 0, 0.023)]), 0.01) == pytest.approx([0.003, -0.003], abs=3e-4)


@pytest.mark.parametrize("height", [1e-6, 0.02 - 1e-6])
def test_points_that_only_touch_a_face_are_not_deep_inside(height):
    points = np.column_stack([np.random.default_rng(0).uniform(-0.01, 0.01, (200, 2)), np.full(200, height)])
    assert depths(Body(part("box")), points, 0.0) == pytest.approx(1e-6, abs=1e-6)


@given(st.integers(0, 10**6))
def test_the_gap_to_an_obstacle_is_never_overstated_and_seldom_much_understated(seed):
    random, mesh = np.random.default_rng(seed), part("frustum")
    pose = Pose.from_rotvec(random.normal(size=3), random.normal(size=3))
    start = pose.apply(random.normal(0, 0.04, 3))
    end = start + random.normal(0, 0.01, 3)
    true = -depths(Body(mesh, pose), np.linspace(start, end, 40), 1.0).max()
    gap = Obstacle.of_mesh("", mesh, pose).to_segments(start[None], end[None])[0]
    assert gap < max(true, 0) + 1e-9
    assert gap > 0.9 * true - 0.004
