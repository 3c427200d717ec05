"""Pairing each picture with the pose from which it was taken."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array, Image
from cell.core.errors import DeviceError
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.station.arm import Reading
from cell.station.camera import Camera, CameraMemory, Picture, best_exposure, best_focus
from cell.station.fingers import FingerFinder
from cell.station.motion import Motion
from cell.station.pictures import flaw, same_view
from cell.station.settings import Settings

TRIES = 4
STILL = 0.2
"""Degrees or millimetres by which a joint's readings may differ across a picture."""
NEW_ANGLE, NEW_SHARE = math.radians(4), 0.25
"""The turn, or the shift as a share of the scanning distance, after which a picture must have changed."""
INTERPOLATION_DOUBT = 0.15
"""Degrees or millimetres by which an interpolated joint may be off before its picture is dropped."""
LONGEST_DROUGHT = 5.0

log = logging.getLogger("cell")


class BadPictureError(DeviceError):
    """The picture is dark, saturated or blurred."""


class RestlessError(DeviceError):
    """The arm moved while the picture was taken."""


class Capture:
    """Without a calibration, frames have joints and the flange's pose, but no lens and no camera pose."""

    def __init__(self, camera: Camera, motion: Motion, settings: Settings, calibration: Calibration | None) -> None:
        self.camera, self._motion, self._settings, self._calibration = camera, motion, settings, calibration
        self._layout = motion.guard.layout
        self._delay = calibration.camera_delay if calibration else 0.0
        self._fingers, self._path = FingerFinder(), settings.camera_memory_path
        self._witness: tuple[Image, Pose] | None = None
        self.latest: Frame | None = None
        self.memory = CameraMemory.load(self._path) if self._path and self._path.exists() else CameraMemory()
        if self.memory.mask is not None and self.memory.mask.shape != (settings.camera.height, settings.camera.width):
            self.memory = replace(self.memory, mask=None)
        self._restore_controls()

    def still(self) -> Frame:
        """A fresh picture, with the pose that the arm held both before and after it."""
        for _ in range(TRIES):
            self._motion.raise_if_stopped()
            before = self._motion.read().joints
            picture = self.camera.fresh()
            after = self._motion.read().joints
            if not self._are_alike(before, after):
                problem: DeviceError = RestlessError(
                    "The arm does not keep still. Check that nothing pushes or shakes it."
                )
            elif fault := flaw(picture.image, at_rest=True):
                problem = BadPictureError(fault)
            else:
                return self._frame(picture, (before + after) / 2, self._motion.approach)
        raise problem

    def stream(self) -> Iterator[Frame]:
        """The newest picture each time, with the joints interpolated to the moment its light came in."""
        readings: deque[tuple[Reading, Array]] = deque(maxlen=256)
        waiting: list[Picture] = []
        clock, patience = self._motion.clock, 3 * self._layout.body.sample_time
        if self._delay < 0:  # the arm's readings are older than the pictures
            patience += 3 / self._settings.camera.fps - self._delay
        good_at, fault = clock.now(), None
        while True:
            self._motion.raise_if_stopped()
            reading = self._motion.recent()
            if not readings or reading is not readings[-1][0]:
                readings.append((reading, self._motion.approach))
            # In motion, a slow firmware's reading is confirmed only by its next, so a picture may wait for that.
            waiting = [old for old in waiting if clock.now() - old.time < patience] + [self.camera.newest()]
            readings.append((reading := self._motion.read(), self._motion.approach))
            while waiting and waiting[0].time - self._delay <= reading.time:
                picture = waiting.pop(0)
                posture = self._posture_at(picture.time - self._delay, readings)
                if not (fault := flaw(picture.image, at_rest=False)) and posture:
                    yield self._frame(picture, *posture)
                    good_at = clock.now()
            if clock.now() - good_at > LONGEST_DROUGHT:
                raise BadPictureError(fault or "The arm answers too slowly to pose pictures in motion. Check its link.")

    def take_witness(self) -> None:
        """Note what the camera sees before the first move, to tell afterwards whether it really moved."""
        if not self._witness:
            before, picture = self._motion.read().joints, self.camera.fresh()
            if self._are_alike(before, self._motion.read().joints):
                self._witness = picture.image, self._layout.base_from_camera(before)

    def tune(self) -> None:
        """Find exposure and focus from where the camera is, and keep them. Values in the settings win."""
        chosen, focus, exposure = self._settings.camera, self.memory.focus, None
        if chosen.exposure is None and (exposure := best_exposure(self.camera)) is None:
            log.warning("The camera ignores its exposure control, so its brightness may drift. Keep the light steady.")
        # Focusing changes the focal length, which a calibration has fixed.
        if chosen.focus is None and not self._calibration and (focus := best_focus(self.camera)) is None:
            log.warning(
                "The camera ignores its focus control. If it focuses by itself, switch that off in its own app."
            )
        self._remember(focus=focus, exposure=exposure, tuned=True)

    def is_elsewhere(self, one: Pose, other: Pose) -> bool:
        """Whether a camera at these two poses must see different pictures."""
        step = one.inverse() @ other
        far = NEW_SHARE * self._settings.scan.distance_mm / 1000
        return step.angle > NEW_ANGLE or bool(np.linalg.norm(step.translation) > far)

    def _restore_controls(self) -> None:
        chosen, kept = self._settings.camera, self.memory
        focus = kept.focus if chosen.focus is None else chosen.focus
        self.camera.set_controls(focus, kept.exposure if chosen.exposure is None else chosen.exposure)

    def _remember(self, **found: Any) -> None:
        self.memory = replace(self.memory, **found)
        if self._path:
            self.memory.save(self._path)

    def _are_alike(self, joints: Array, others: Array) -> bool:
        return bool((np.abs(joints - others) <= STILL * self._layout.body.units).all())

    def _posture_at(self, time: float, readings: deque[tuple[Reading, Array]]) -> tuple[Array, Array] | None:
        """The joints and their approach, from the readings on either side of that time."""
        for i in range(len(readings) - 1, 0, -1):
            before, behind = readings[i - 1]
            after, ahead = readings[i]
            earlier = readings[max(i - 2, 0)][0]
            if before.time <= time <= after.time:
                gap, travel = after.time - before.time, after.joints - before.joints
                # Steady motion interpolates exactly, so the doubt comes from the change of speed.
                steady = (before.joints - earlier.joints) * gap / max(before.time - earlier.time, 1e-3)
                if (np.abs(travel - steady) / 2 > INTERPOLATION_DOUBT * self._layout.body.units).any():
                    return None
                share = (time - before.time) / max(gap, 1e-9)
                return before.joints + share * travel, behind + share * (ahead - behind)
        return None

    def _frame(self, picture: Picture, joints: Array, approach: Array) -> Frame:
        self._check_that_the_view_follows(picture.image, self._layout.base_from_camera(joints))
        true_joints = self._calibration.corrected_joints(joints, approach) if self._calibration else joints
        frame = Frame(
            picture.image,
            picture.time - self._delay,
            base_from_flange=self._motion.arm.body.chain.forward(true_joints),
            joints=joints,
            mask=self.memory.mask,
        )
        self.latest = frame = self._calibration.apply(frame) if self._calibration else frame
        return frame

    def _check_that_the_view_follows(self, image: Image, base_from_camera: Pose) -> None:
        if self._witness and not self.is_elsewhere(self._witness[1], base_from_camera):
            return
        if self._witness and same_view(self._witness[0], image):
            raise DeviceError(
                "The arm reports that it has moved, but the picture has not changed. If the arm stood still, switch it "
                "off and on. If it moved, camera.source is not the camera on its hand: run `cell check`."
            )
        self._witness = image, base_from_camera
        if not self._layout.body.room_frame:  # over a turntable, the whole room stays put in the picture
            self._find_fingers(image)

    def _find_fingers(self, image: Image) -> None:
        self._fingers.add(image)
        if self._fingers.is_due:
            mask = self._fingers.mask(image.shape[1], image.shape[0])
            if mask.any() or self.memory.mask is not None:
                self._remember(mask=mask if mask.any() else None)
