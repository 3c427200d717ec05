from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cell.geometry.chain import Chain, Joint, pose_from_rpy
from cell.geometry.pose import Pose

CAMERA = pose_from_rpy((0.4, 0.1, -0.2), (0.01, -0.04, 0.02))


def random_chain(random, count, slides=()):
    joints = []
    for i in range(count):
        axis, origin = random.normal(size=3), Pose.from_rotvec(random.normal(size=3), random.uniform(-0.1, 0.1, 3))
        limit = 0.2 if i in slides else 2.6
        joints.append(Joint(f"J{i}", origin, -limit, limit, tuple(axis / np.linalg.norm(axis)), i in slides))
    return Chain(joints, Pose.from_rotvec(random.normal(size=3), (0, 0, 0.03)))


def cameras(chain, joints):
    return chain.frames(joints)[..., -1, :, :] @ CAMERA.matrix


@given(st.integers(0, 2**32), st.integers(1, 7))
def test_frames_are_the_product_of_the_joints_motions(seed, count):
    random = np.random.default_rng(seed)
    chain = random_chain(random, count, slides={1})
    joints, pose = random.uniform(chain.lower, chain.upper), Pose.identity()
    for joint, value, frame in zip(chain.joints, joints, chain.frames(joints)[1:-1], strict=True):
        motion = Pose.from_translation if joint.slides else Pose.from_rotvec
        pose = pose @ joint.parent_from_joint @ motion(np.multiply(joint.axis, value))
        np.testing.assert_allclose(frame, pose, atol=1e-12)
    np.testing.assert_allclose(chain.forward(joints), pose @ chain.link_from_flange, atol=1e-12)


@given(st.integers(0, 2**32))
def test_the_jacobian_matches_finite_differences(seed):
    random = np.random.default_rng(seed)
    chain = Chain([replace(j, pivot=tuple(random.normal(size=3))) for j in random_chain(random, 6, {0, 4}).joints])
    joints = random.uniform(chain.lower, chain.upper)
    steps = [Pose(cameras(chain, joints - h)).step_to(Pose(cameras(chain, joints + h))) for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(chain.jacobian(joints, CAMERA), np.transpose(steps) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_inverse_kinematics_reaches_reachable_poses_and_nothing_else(seed):
    random = np.random.default_rng(seed)
    chain = random_chain(random, 6)
    goals = cameras(chain, random.uniform(chain.lower, chain.upper, (60, 6)))
    goals[:5, :3, 3] += 2.0
    solved = chain.inverse(goals, CAMERA)
    found = np.isfinite(solved).all(1)
    assert not found[:5].any()
    assert found[5:].mean() > 0.9
    assert chain.within_limits(solved[found]).all()
    np.testing.assert_allclose(cameras(chain, solved[found]), goals[found], atol=1e-4)


def test_half_a_turn_off_is_not_a_solution():
    slide = Chain([Joint("X", Pose.identity(), -1, 1, (1, 0, 0), slides=True)])
    assert slide.inverse(Pose.from_translation((0.5, 0, 0))) == pytest.approx([0.5], abs=1e-5)
    assert np.isnan(slide.inverse(np.diag([1.0, -1, -1, 1]))).all()
    assert np.isnan(slide.look_at((0.5, 0, 0), (0.5, 0, -1))).all()


@pytest.mark.parametrize("seed", range(3))
def test_five_axes_look_at_a_point_but_reach_no_other_roll(seed):
    random = np.random.default_rng(seed)
    chain = random_chain(random, 5)
    views = cameras(chain, random.uniform(chain.lower, chain.upper, (60, 5)))
    eyes, targets = views[:, :3, 3], views[:, :3, 3] + 0.15 * views[:, :3, 2]
    solved = chain.look_at(eyes, targets, CAMERA)
    found = np.isfinite(solved).all(1)
    reached = cameras(chain, solved[found])
    assert found.mean() > 0.9
    assert np.linalg.norm(reached[:, :3, 3] - eyes[found], axis=1).max() <= 1e-3
    assert np.linalg.norm(reached[:, :3, 3] + 0.15 * reached[:, :3, 2] - targets[found], axis=1).max() < 2e-3
    assert np.isnan(chain.inverse(views @ Pose.from_rotvec((0, 0, 1)).matrix, CAMERA)).mean() > 0.9


def test_a_gantry_gives_up_the_eye_to_keep_the_target_in_view():
    axes = [Joint("XYZ"[i], Pose.identity(), -1, 1, tuple(np.eye(3)[i]), slides=True) for i in range(3)]
    gantry, eye, target = Chain(axes, pose_from_rpy((np.pi, 0, 0), (0, 0, 0))), (0.23, 0.1, 0.3), (0.2, 0.1, 0)
    assert np.isnan(gantry.look_at(eye, target)).all()
    assert gantry.look_at(eye, target, tolerance=0.05) == pytest.approx([0.2, 0.1, 0.3], abs=5e-3)


def test_the_nearest_acceptable_solution_is_chosen():
    planar = Chain.from_dh([(0, 0, 0.1, 0)] * 3, [(-3, 3)] * 3)
    up, down = np.array([0.8, -1.2, 0.6]), np.array([-0.4, 1.2, -0.6])
    goal = planar.forward(up)
    assert planar.inverse(goal, near=up + 0.2) == pytest.approx(up, abs=1e-4)
    assert planar.inverse(goal, near=down + 0.2) == pytest.approx(down, abs=1e-4)
    assert planar.inverse(goal, near=up, acceptable=lambda q: q[:, 1] > 0) == pytest.approx(down, abs=1e-4)
    assert np.isnan(planar.limited(-1, 1).inverse(goal)).all()


def test_no_goals_and_goals_that_are_not_numbers_give_no_solutions():
    chain = random_chain(np.random.default_rng(0), 6)
    assert chain.look_at(np.empty((0, 3)), (0, 0, 0)).shape == (0, 6)
    assert np.isnan(chain.look_at((np.nan, 0, 0), (0, 0, 0))).all()
