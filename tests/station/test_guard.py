from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cell.core.errors import InputError
from cell.station.distances import between_segments, to_box
from cell.station.guard import UnsafeMoveError
from cell_drivers.sim.contacts import contacts
from cell_drivers.sim.parts import extrude
from cell_drivers.sim.world import World, placed
from tests.station.straying import stray, stray_slowly

POST = {"keep_out": [{"name": "post", "from_mm": [120, -10, 0], "to_mm": [400, 10, 600]}]}
LEFT, RIGHT = np.radians([[85, -40, -40, 0, 0, 0], [-50, -40, -40, 0, 0, 0]])


@given(st.integers(0, 10**6), st.sampled_from(["skew", "parallel", "point"]))
def test_distances_match_dense_sampling(seed, kind):
    starts, spans = np.random.default_rng(seed).normal(size=(2, 2, 3))
    spans[1] = {"skew": spans[1], "parallel": -0.7 * spans[0], "point": 0}[kind]
    first, second = np.linspace(starts, starts + spans, 300, axis=1)
    found = between_segments(starts[None], (starts + spans)[None], np.array([[0, 1], [1, 0]]))[0]
    assert found == pytest.approx(np.linalg.norm(first[:, None] - second, axis=2).min(), abs=0.01)


@pytest.mark.parametrize("moving", [(1, 1, 1), (1, 0, 1), (0, 1, 0), (0, 0, 0)])
def test_signed_distances_to_a_box_match_dense_sampling(moving):
    random, box = np.random.default_rng(0), np.array([[-0.5, -0.2, 0], [0.5, 0.2, 1]])
    starts = random.normal(0, 0.6, (200, 3))
    ends = starts + random.normal(size=(200, 3)) * moving
    points = np.linspace(starts, ends, 2000)
    beyond = np.maximum(box[0] - points, points - box[1])
    sampled = (np.linalg.norm(beyond.clip(0), axis=2) + beyond.max(axis=2).clip(None, 0)).min(axis=0)
    assert (sampled < 0).any()
    assert to_box(starts, ends, box) == pytest.approx(sampled, abs=0.001)


@pytest.mark.parametrize("arm", ["sim", "mycobot320", "so101", "ar4", "grbl"])
def test_no_allowed_posture_touches_anything_though_many_others_do(planner_for, arm):
    guard = planner_for(arm, safety={"keep_out": [{"from_mm": [-300, -300, 0], "to_mm": [-150, 300, 400]}]}).guard
    layout = guard.layout
    low, high = layout.work_area * 1000
    crate = extrude([low[:2], (high[0], low[1]), high[:2], (low[0], high[1])], top=high[2])
    postures = np.random.default_rng(1).uniform(guard.chain.lower, guard.chain.upper, (1500, len(guard.chain)))
    if arm == "grbl":
        postures[:, -1] -= 0.05  # as if its slide went down to the turntable
    allowed = guard.allows(postures)
    assert allowed.mean() > 0.15
    assert not list(contacts(layout, postures[allowed], layout.flange_from_camera, World([placed(crate)])))
    assert list(contacts(layout, postures[~allowed], layout.flange_from_camera, World([placed(crate)])))


def test_the_mycobots_upper_arm_stands_to_the_side(planner_for):
    """The maker's URDF has its housings from 33 mm out along the shoulder's axis."""
    beside = {"from_mm": [-20, -200, 150], "to_mm": [20, -95, 220]}
    assert not planner_for(safety={"keep_out": [beside]}).guard.allows(np.zeros((1, 6)))
    assert planner_for(safety={"keep_out": [beside]}).guard.allows(np.radians([[160, 0, 0, 0, 0, 0]]))


def test_a_path_with_safe_ends_is_refused_and_a_detour_found(planner_for):
    guard = planner_for(safety=POST).guard
    assert guard.allows(np.array([LEFT, RIGHT])).all()
    with pytest.raises(UnsafeMoveError, match="would hit keep-out box 1 post"):
        guard.check(LEFT, RIGHT)
    path = np.vstack([np.linspace(*leg, 300) for leg in pairwise([LEFT, *guard.route(LEFT, RIGHT)])])
    assert path[-1] == pytest.approx(RIGHT)
    assert not list(contacts(guard.layout, path, guard.layout.flange_from_camera, World()))


@pytest.mark.parametrize(
    ("degrees", "message"),
    [
        ([90, -110, -30, 0, 0, 0], "would hit the table"),
        ([15, -70, -50, 30, 0, 0], "the parts in the work area"),
        ([90, 0, 148, 90, 0, 0], "the wrist would hit the upper arm"),
        ([0, 0, 0, 0, 0, 150], "J6 may not go to 150"),
    ],
)
def test_a_dangerous_goal_is_refused_by_name(planner_for, degrees, message):
    with pytest.raises(UnsafeMoveError, match=message):
        planner_for().guard.route(np.zeros(6), np.radians(degrees))


def test_a_goal_with_nan_is_refused(planner_for):
    with pytest.raises(InputError, match="6 finite numbers"):
        planner_for().guard.route(np.zeros(6), [0, 0, np.nan, 0, 0, 0])


def test_an_arm_that_starts_too_close_may_leave_but_not_come_closer(planner_for):
    guard, lift = planner_for().guard, np.radians([0, 1, 0, 0, 0, 0])
    sinking = np.radians([90, -60, -30, 0, 0, 0]) - np.arange(60)[:, None] * lift
    too_low = sinking[guard.allows(sinking).argmin() + 2]
    guard.check(too_low, too_low + lift / 4)
    with pytest.raises(UnsafeMoveError, match="the table"):
        guard.check(too_low, too_low - lift / 4)


@pytest.mark.parametrize(("arm", "seed"), [("mycobot280", 2), ("so101", 1), ("ar4", 4)])
def test_a_garbled_goal_is_stopped_before_anything_touches_even_at_full_speed(arm, seed):
    """The driver's path tolerance alone lets each of these collide."""
    hits, error = stray(arm, seed, speed_percent=100)
    assert "left its path" in error
    assert not hits


def test_on_a_slow_line_a_garbled_goal_is_stopped_before_the_hand_touches_a_link():
    """The corridor around the tool's line alone lets this collide."""
    hits, error = stray_slowly("ar4", 1)
    assert "towards the arm's own links" in error
    assert not hits


def test_margins_are_wider_before_calibration(planner_for):
    assert planner_for(simulation={"calibrated": False}).layout.margin > 2 * planner_for().layout.margin
