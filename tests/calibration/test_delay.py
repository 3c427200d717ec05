import numpy as np
import pytest

from cell.calibration.delay import measure_delay
from cell.calibration.errors import CalibrationError
from cell.geometry.pose import Pose
from tests.calibration.synthetic import BASE_FROM_BOARD, FLANGE_FROM_CAMERA

ARM_TIMES, PICTURE_TIMES = np.arange(0, 8, 0.02), np.arange(0.1, 8, 1 / 15)


def streams(delay, swing):
    def flange(time):
        return Pose.from_rotvec(np.multiply(swing, np.sin(np.array([2.0, 1.3, 0.7]) * time)), (0.2, 0, 0.3))

    noise = np.random.default_rng(0).normal(0, 2e-3, (len(PICTURE_TIMES), 6))
    cameras = [BASE_FROM_BOARD.inverse() @ flange(time - delay) @ FLANGE_FROM_CAMERA for time in PICTURE_TIMES]
    return ARM_TIMES, list(map(flange, ARM_TIMES)), PICTURE_TIMES, list(map(Pose.stepped, cameras, noise))


@pytest.mark.parametrize(("delay", "swing"), [(0.087, (0.3, 0.2, 0.3)), (-0.03, (0.3, 0.2, 0.3)), (0.25, (0.3, 0, 0))])
def test_the_delay_is_found_within_its_uncertainty_even_about_one_axis(delay, swing):
    found = measure_delay(*streams(delay, swing))
    assert abs(found.seconds - delay) < 2 * found.uncertainty < 0.008


@pytest.mark.parametrize(("delay", "swing"), [(0.1, (0, 0, 0)), (0.7, (0.3, 0.2, 0.3))])
def test_a_still_arm_or_too_long_a_delay_gives_no_answer(delay, swing):
    with pytest.raises(CalibrationError, match="No delay"):
        measure_delay(*streams(delay, swing))
