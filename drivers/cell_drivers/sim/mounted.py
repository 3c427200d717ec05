"""One of a simulated cell's cameras: how it is truly built and placed, and the light that falls on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.core.clock import Clock
from cell.geometry.frame import ArmError
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.station.sections import CameraSettings, SimulationSettings
from cell_drivers.cameras.opencv import OpenCvCamera
from cell_drivers.sim.render import LENS, Renderer
from cell_drivers.sim.sensor import Processing
from cell_drivers.sim.webcam import Webcam
from cell_drivers.sim.world import Sheet, World, in_colour, placed

STANDING_ERROR = ArmError(2e-5, 5e-5)  # of a camera that no joint moves
NEAREST_PLATE = 0.02  # metres; a plate that reaches nearer to the lens's plane is out of its view


@dataclass(frozen=True, eq=False)
class Sight:
    """What is in front of a camera at one moment."""

    world: World
    base_from_camera: Pose
    held: Sheet | None
    """A sheet in the air, above all else."""
    base_from_sheet: Pose


class MountedCamera:
    """The real driver, reading a simulated webcam. `scene(camera, time)` gives what it sees."""

    def __init__(
        self,
        settings: CameraSettings,
        chosen: SimulationSettings,
        guess: Calibration,
        clock: Clock,
        scene: Callable[["MountedCamera", float], Sight],
    ) -> None:
        self._chosen, self._scene = chosen, scene
        salt = [] if settings.name == "main" else list(settings.name.encode())
        self.truth = _as_built(settings, chosen, guess, np.random.default_rng([chosen.seed, 1, *salt]))
        self.hand_eye = self.truth.hand_eye
        """Where it is now: a knock changes this, and leaves `truth` as it was calibrated."""
        fingers = chosen.fingers and settings.mount == "hand"
        self._renderer = Renderer(
            self.truth.lens,
            colour=chosen.colour,
            processing=Processing() if chosen.colour else None,
            fingers=fingers,
            seed=chosen.seed + sum(salt),
        )
        _compile_renderer(chosen.colour)
        self.webcam = Webcam(self._renderer, self._light, clock, settings.fps)
        self.driver = OpenCvCamera(settings, clock, self.webcam.open)
        self._shown: tuple[object, Array] | None = None

    def _light(self, arrival: float) -> Array:
        time = arrival - self._chosen.camera_delay_ms / 1000
        if not (shutter := self._chosen.shutter_ms / 1000):
            return self._seen(self._scene(self, time))
        moments = time + shutter * np.linspace(-0.4, 0.4, 5)
        return np.mean([self._seen(self._scene(self, moment)) for moment in moments], axis=0)

    def _seen(self, sight: Sight) -> Array:
        """The renderer draws sheets on a table only, so a held one is drawn apart, and laid over the world."""
        light, sheet = self._radiance(sight.world, sight.base_from_camera), sight.held
        if not sheet:
            return light
        sheet_from_camera = sight.base_from_sheet.inverse() @ sight.base_from_camera
        rows, columns = sheet.picture.shape
        corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (1, rows / columns, 0) * sheet.width / 2
        rim = np.linspace(corners, np.roll(corners, -1, axis=0), 8, axis=1).reshape(-1, 3)  # distortion bends its sides
        if (rim := sheet_from_camera.inverse().apply(rim))[:, 2].min() < NEAREST_PLATE:
            return light
        outline = self.truth.lens.project(rim).clip(-30_000, 30_000).round().astype(np.int32)
        if not (covered := cv2.fillPoly(np.zeros(light.shape[:2], np.uint8), [outline], 1).astype(bool)).any():
            return light
        face = World(table="plain", sheet=sheet) if sheet_from_camera.translation[2] > 0 else World(table=None)
        light = light.copy()
        light[covered] = self._renderer.radiance(face, sheet_from_camera)[covered]
        return light

    def _radiance(self, world: World, camera: Pose) -> Array:
        scene = (
            camera.matrix.tobytes(),
            world.sheet,
            [(b.mesh, b.base_from_part.matrix.tobytes()) for b in world.bodies],
        )
        if not self._shown or self._shown[0] != scene:
            self._shown = scene, self._renderer.radiance(world, camera)
        return self._shown[1]


def misplaced(pose: Pose, chosen: SimulationSettings, random: np.random.Generator) -> Pose:
    """Nothing is mounted just as the settings guess."""
    shift, turn = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    return pose.stepped([*shift * chosen.mount_error_mm / 1000, *turn * math.radians(chosen.mount_error_deg)])


@cache
def _compile_renderer(colour: bool) -> None:
    """The first image compiles kernels, which on a busy computer takes longer than the driver waits for a camera."""
    renderer, world = Renderer(Lens(16, 12, 16.0, 16.0, 7.5, 5.5), colour=colour), World([placed("box")])
    renderer.radiance(in_colour(world) if colour else world, Pose.looking_at((0.1, 0, 0.2), (0, 0, 0)))


def _as_built(
    settings: CameraSettings, chosen: SimulationSettings, guess: Calibration, random: np.random.Generator
) -> Calibration:
    """`guess` has the arm's true errors, and the camera as the settings describe it. No lens is a plain pinhole."""
    place, rough = misplaced(guess.hand_eye, chosen, random), guess.lens
    focal = rough.fx * (1 + chosen.focal_error_percent / 100)
    cx, cy = (np.array([rough.cx, rough.cy]) * random.uniform(0.98, 1.02, 2)).tolist()
    lens = replace(rough, fx=focal, fy=focal * 0.999, cx=cx, cy=cy, distortion=LENS.distortion)
    built = replace(guess, lens=lens, camera_delay=chosen.camera_delay_ms / 1000)
    if settings.mount == "hand":
        return replace(built, flange_from_camera=place)
    return replace(built, fixed_at=place, arm_error=STANDING_ERROR)
