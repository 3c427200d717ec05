"""The zero of a wrist roll that the arm does not know, told by the camera, whose place on the hand is known.

The roll turns about the flange's z. A *zero* is its true angle less the reported one.
"""

import math
from dataclasses import replace

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.geometry.pose import Pose
from cell.station.sections import HeldBoard
from cell.station.settings import Settings

OFF_AXIS = 0.02  # metres from the roll's axis, beyond which a lens measured to 10 mm shows its side
DISAGREEMENT = math.radians(45)


def _turn_between(before: Array, after: Array) -> float:
    """The angle about z that best takes (m, 3) vectors `before` to `after`."""
    return float(np.angle(np.vdot(before[:, :2] @ (1, 1j), after[:, :2] @ (1, 1j))))


def with_roll_zeroed(calibration: Calibration, stated_flange_from_camera: Pose) -> Calibration:
    """The same camera poses, with the hand-eye transform's twist about the roll moved into that joint's offset.

    No view tells the two apart, but the fingers and the cable's limits go by the joint.
    """
    stated, found = stated_flange_from_camera, calibration.hand_eye
    zero = _turn_between(stated.rotation.T, found.rotation.T)
    by_position = _turn_between(stated.translation[None], found.translation[None])
    if np.hypot(*stated.translation[:2]) > OFF_AXIS and math.cos(zero - by_position) < math.cos(DISAGREEMENT):
        zero = by_position  # the settings have the image's orientation wrong
    *others, roll = calibration.joint_offsets
    mount = Pose.from_rotvec((0, 0, -zero)) @ found
    return replace(calibration, flange_from_camera=mount, joint_offsets=(*others, roll + zero))


def with_roll_from_board(calibration: Calibration, stated: HeldBoard) -> Calibration:
    """The same for a fixed camera: the zero is how far the board was found turned from where the settings have it."""
    if not calibration.flange_from_board:
        raise InputError("The calibration does not say where the board was held. Run `cell calibrate --overwrite`.")
    face, found = stated.flange_from_face, calibration.flange_from_board
    if stated.faces[1] == "z":
        zero = _turn_between(face.translation[None], found.translation[None])
    else:
        zero = _turn_between(face.rotation.T[2:], -found.rotation.T[2:])  # a board's z goes into the paper
    *others, roll = calibration.joint_offsets
    held = Pose.from_rotvec((0, 0, -zero)) @ found
    return replace(calibration, flange_from_board=held, joint_offsets=(*others, roll + zero))


def stated_board(settings: Settings) -> HeldBoard:
    """The held board of the settings, which must show the roll's zero."""
    board = settings.board
    if not board or (board.faces[1] == "z" and math.hypot(*board.position_mm[:2]) / 1000 <= OFF_AXIS):
        raise InputError(
            f"This arm's wrist roll has no known zero, and the held board must show it. In {settings.source}, keep "
            "the section `board`, and hold the board so that it `faces` along x or y."
        )
    return board
