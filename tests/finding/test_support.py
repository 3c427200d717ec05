"""What the table makes of a fit."""

import numpy as np
import pytest

from cell.finding.support import Support
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose, stepped

TABLE_FROM_CAMERA = Pose.looking_at((0, -0.1, 0.25), (0, 0, 0))
RESTING = TABLE_FROM_CAMERA.inverse().matrix
SUPPORT = Support(TABLE_FROM_CAMERA.matrix, np.array([0, 0, 1.0, 0]), ArmError(1e-4, 3e-4))
SCATTER = np.diag([5e-5, 5e-5, 4e-4, 2e-3, 2e-3, 1e-3]) ** 2


def height_after(error, covariance):
    pose = stepped(RESTING, error)
    seated = SUPPORT.seated(pose, SCATTER, covariance)
    return (TABLE_FROM_CAMERA.matrix @ stepped(pose, seated.step))[2, 3], seated


def test_the_table_overrules_a_distance_that_the_model_cannot_vouch_for():
    error = np.array([0, 0, -0.004, 0, 0, 0])
    kept, doubted = height_after(error, SCATTER)
    mended, trusted = height_after(error, SCATTER + np.diag([0, 0, 0.003, 0, 0, 0]) ** 2)
    assert kept > 0.003
    assert abs(mended) < 0.0003
    assert doubted.log_odds < 0 < trusted.log_odds


def test_the_covariance_covers_what_is_left():
    random, distances = np.random.default_rng(0), []
    for error in random.multivariate_normal(np.zeros(6), 4 * SCATTER, 200):
        seated = height_after(error, 4 * SCATTER)[1]
        left = error + seated.step
        distances.append(left @ np.linalg.solve(seated.covariance, left))
    assert np.mean(distances) == pytest.approx(4, abs=1.2)  # three free axes, and three that the table nearly fixes
