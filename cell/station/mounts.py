"""The room that cameras take up, on the hand or around the arm, and that of a board held for a fixed one."""

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.station.body import Capsule
from cell.station.sections import HeldBoard
from cell.station.settings import Settings

BRACKET_RADIUS = 0.008
BRACKET, CAMERA, BOARD = "the camera's bracket", "the camera", "the board"
BOARD_STRIPS = 7  # capsules side by side that hold a round plate; fewer would make it too thick


def carried(settings: Settings, calibration: Calibration | None) -> tuple[Pose, tuple[Capsule, ...]]:
    """The frame on the flange that views are planned for, and the capsules that it carries beside the tool.

    That frame is the hand camera's. An uncalibrated fixed camera is about to be shown the board, so then it is the
    board's face, which "looks at" the camera.
    """
    camera = settings.hand_camera
    if camera is settings.camera:
        mount = calibration.hand_eye if calibration else camera.rough_flange_from_camera
        return mount, _camera(mount, camera.radius_mm / 1000)
    capsules = _camera(camera.rough_flange_from_camera, camera.radius_mm / 1000) if camera else ()
    if calibration or not settings.board:
        return Pose.identity(), capsules
    return settings.board.flange_from_face, capsules + _board(settings.board)


def camera_boxes(settings: Settings, calibration: Calibration | None) -> dict[str, Array]:
    """A keep-out box around each fixed camera: where the settings say, or the first where its calibration does."""
    boxes = {}
    for camera in (camera for camera in settings.all_cameras if camera.mount == "fixed"):
        found = calibration.fixed_at if calibration and camera is settings.camera else None
        lens = found.translation if found else np.divide(camera.position_mm, 1000)
        boxes[f"the camera {camera.name}"] = lens + np.array([[-1], [1]]) * camera.radius_mm / 1000
    return boxes


def _camera(flange_from_camera: Pose, radius: float) -> tuple[Capsule, ...]:
    lens = flange_from_camera.translation
    return Capsule(BRACKET, -1, np.array([np.zeros(3), lens]), BRACKET_RADIUS), Capsule(
        CAMERA, -1, np.array([lens, lens]), radius
    )


def _board(board: HeldBoard) -> tuple[Capsule, ...]:
    """A disc, because how the board is turned in its own plane is not known."""
    radius = board.radius_mm / 1000
    half_width = radius / BOARD_STRIPS
    across = np.linspace(half_width - radius, radius - half_width, BOARD_STRIPS)
    halves = np.sqrt(radius**2 - np.maximum(np.abs(across) - half_width, 0) ** 2)
    strips = [[(x, -half, 0), (x, half, 0)] for x, half in zip(across, halves, strict=True)]
    return tuple(Capsule(BOARD, -1, board.flange_from_face.apply(ends), half_width) for ends in strips)
