import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from cell.core.errors import InputError
from cell.geometry.pose import Pose

vectors = st.tuples(*[st.floats(-1, 1)] * 3).map(np.array)
# No turn and half a turn are where formulas break.
angles = st.floats(0, np.pi) | st.sampled_from([0, 1e-12, 1e-7, np.pi - 1e-9, np.pi])
rotvecs = st.builds(
    lambda axis, angle: angle * axis / np.linalg.norm(axis), vectors.filter(lambda v: v @ v > 0.01), angles
)
poses = st.builds(Pose.from_rotvec, rotvecs, vectors)


@given(rotvecs)
def test_rotations_agree_with_scipy(rotvec):
    assert_allclose(Pose.from_rotvec(rotvec).rotation, Rotation.from_rotvec(rotvec).as_matrix(), atol=1e-12)


@given(poses)
def test_every_form_reads_back(pose):
    assert_allclose(Pose.from_rotvec(pose.as_rotvec(), pose.translation), pose, atol=1e-9)
    assert_allclose(Pose.from_xyzw(pose.as_xyzw(), pose.translation), pose, atol=1e-9)
    assert_allclose(Pose.from_matrix(pose.matrix.round(4)), pose, atol=2e-4)


@given(poses, poses, vectors)
def test_poses_form_a_group_that_acts_on_points(a_from_b, b_from_c, point):
    assert_allclose((a_from_b @ b_from_c).apply(point), a_from_b.apply(b_from_c.apply(point)), atol=1e-12)
    assert_allclose(a_from_b.inverse() @ a_from_b, np.eye(4), atol=1e-12)


@given(poses, poses)
def test_a_step_leads_from_one_pose_to_another(start, end):
    assert_allclose(start.stepped(start.step_to(end)), end, atol=1e-9)


@given(vectors.filter(lambda v: v @ v > 0.01), vectors)
def test_a_camera_faces_what_it_looks_at(offset, target):
    seen = Pose.looking_at(target + offset, target).inverse().apply(target)
    assert_allclose(seen, [0, 0, np.linalg.norm(offset)], atol=1e-9)


@pytest.mark.parametrize(
    "matrix", [np.diag([1, 1, -1, 1]), np.diag([2, 2, 2, 1]), np.full((4, 4), np.nan), np.eye(3), np.eye(4)[::-1]]
)
def test_what_is_no_rigid_motion_is_refused(matrix):
    with pytest.raises(InputError):
        Pose.from_matrix(matrix)
