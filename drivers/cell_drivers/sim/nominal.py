"""The calibration that a simulated cell starts from: the arm's true errors, and each camera as its settings say."""

import math
from collections.abc import Sequence

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.geometry.frame import ArmError
from cell.station.coverage import hemisphere
from cell.station.layout import Layout
from cell.station.sections import CameraSettings
from cell_drivers.sim.firmware.mechanics import Mechanics

VIEWS, VIEW_DISTANCE = 8, 0.2  # a count and metres: they stand for the views of a calibration


def nominal_calibrations(
    layout: Layout, mechanics: Mechanics, cameras: Sequence[CameraSettings]
) -> dict[str, Calibration]:
    """By camera name. `MountedCamera` adds the errors of the lens and the mount."""
    offsets, arm_error = mechanics.offsets - _usual_sag(layout, mechanics), _arm_error(layout, mechanics)
    return {
        camera.name: Calibration(
            camera.rough_lens,
            None if camera.mount == "fixed" else camera.rough_flange_from_camera,
            base_from_table=layout.base_from_table,
            joint_offsets=tuple(offsets.tolist()),
            joint_backlash=tuple((mechanics.grade.backlash * layout.body.units).tolist()),
            arm_error=arm_error,
            mount=camera.mount,
            fixed_at=layout.facing_work_area(camera) if camera.mount == "fixed" else None,
        )
        for camera in cameras
    }


def _arm_error(layout: Layout, mechanics: Mechanics) -> ArmError:
    sag_left = mechanics.grade.sag / 4  # about what `cell calibrate` states, once the offsets have the mean
    play = math.hypot(mechanics.grade.encoder_step / 3, sag_left, 0.003) * layout.body.units
    steps = layout.chain.jacobian(layout.body.rest) * play
    position, angle = (float(np.linalg.norm(block)) / math.sqrt(3) for block in (steps[:3], steps[3:]))
    return ArmError(position, max(angle, 1e-5))


def _usual_sag(layout: Layout, mechanics: Mechanics) -> Array:
    """Over the work area. A calibration cannot tell it from the joints' offsets, and includes it in them."""
    eyes = layout.spot + VIEW_DISTANCE * hemisphere(VIEWS, math.radians(45))
    postures = layout.chain.look_at(eyes, layout.spot, layout.flange_from_camera, tolerance=0.05, angle_tolerance=0.2)
    postures = postures[np.isfinite(postures).all(axis=1)]
    return mechanics.sag(postures if len(postures) else layout.body.rest[None]).mean(axis=0)
