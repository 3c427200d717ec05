"""From pictures of a board and the arm's poses to a calibration, or to the reason why there is none."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cell.calibration import diagnosis
from cell.calibration.board import Board
from cell.calibration.calibration import Calibration
from cell.calibration.corners import board_in, find_corners
from cell.calibration.errors import CalibrationError, Cause
from cell.calibration.estimate import Estimate, Views
from cell.calibration.fit import Fit, fit_all, fit_lens
from cell.calibration.hand_eye import solve_with_turns, turns
from cell.calibration.pose_map import PoseMap
from cell.calibration.verdict import HeldOut, arm_error, hold_out, summarise
from cell.core.arrays import Array, Image
from cell.core.errors import InputError
from cell.geometry.chain import Chain
from cell.geometry.frame import Frame

MAX_VIEWS = 500
MAX_STRANGENESS = 60.0  # ten times an ordinary view's


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A calibration, with the fit that it came from."""

    calibration: Calibration
    fit: Fit
    held_out: HeldOut


class Calibrator:
    """Takes frames with the flange's pose one by one, and keeps only the corners.

    With the arm's `chain`, frames need their joints as reported instead, and the joint offsets are fitted too.
    `thickness` is how far the board's face is above the table.
    """

    def __init__(self, board: Board, chain: Chain | None = None, thickness: float = 0.0) -> None:
        self.board, self.chain, self.thickness = board, chain, thickness
        self._frames: list[tuple[str, Array, Array, ArrayLike, ArrayLike]] = []
        self._without_board: list[Image] = []
        self._size = (0, 0)

    def add(self, frame: Frame, approach: ArrayLike | None = None) -> Array | None:
        """Returns the corners' pixels, or None if the picture does not show the board.

        `approach`, +1 for each joint that last moved up and -1 for down, lets the fit find the backlash.
        """
        name, size = frame.name or f"view {len(self._frames) + 1}", (frame.image.shape[1], frame.image.shape[0])
        pose = frame.base_from_flange
        if self.chain:
            pose = None if frame.joints is None else self.chain.forward(frame.joints)
        if pose is None:
            raise InputError(f"{name} has no pose of the flange. Calibrating needs one for each picture, in poses.csv.")
        if self._frames and size != self._size:
            raise InputError(f"{name} is {size[0]}×{size[1]}, unlike the pictures before it. Take all at one size.")
        if len(self._frames) == MAX_VIEWS:
            raise InputError(f"The run has over {MAX_VIEWS} pictures, the limit. Keep 20 to 50 that differ well.")
        self._size, pixels = size, find_corners(frame.image, self.board)
        if pixels is None and len(self._without_board) < 5:
            self._without_board.append(frame.image)
        found = np.full((len(self.board.corners), 2), np.nan) if pixels is None else pixels
        joints = np.asarray(frame.joints if self.chain else ())
        self._frames.append((name, found, pose.matrix, joints, 0 * joints if approach is None else approach))
        return pixels

    def check_board(self) -> None:
        """Raise if the pictures show another board than the stated one, or none."""
        count = sum(np.isfinite(pixels).any() for _, pixels, *_ in self._frames)
        if 2 * count <= len(self._frames) and (other := board_in(self._without_board, self.board)):
            if other.legacy:
                hint = "It has the layout of OpenCV before 4.6. "
            elif (other.across, other.down) == (self.board.down, self.board.across) and other.across != other.down:
                hint = "Its rows and columns are swapped. "
            else:
                hint = "A chess board counts inner corners, and a charuco board squares. "
            raise CalibrationError(
                Cause.OTHER_BOARD, f"The pictures show another board than {self.board}. {hint}Use --board {other}."
            )
        if not count:
            raise CalibrationError(
                Cause.NO_BOARD,
                f"None of the {len(self._frames)} pictures shows the board {self.board}. Check --board against the "
                "print, and that the board is lit, in focus and, if it has no markers, wholly in view.",
            )

    def finish(self) -> Calibrated:
        self.check_board()
        names, pixels, poses, joints, approaches = map(np.array, zip(*self._frames, strict=True))
        views = Views(self.board, names, pixels, poses, self.chain, joints, approaches)
        return solve(views, *self._size, thickness=self.thickness)


def calibrate(frames: Iterable[Frame], board: Board, chain: Chain | None = None, thickness: float = 0.0) -> Calibrated:
    """Raises a `CalibrationError` with its cause where the result could not be trusted."""
    calibrator = Calibrator(board, chain, thickness)
    for frame in frames:
        calibrator.add(frame)
    return calibrator.finish()


def solve(all_views: Views, width: int, height: int, thickness: float = 0.0) -> Calibrated:
    """The same from corners already found."""
    shown = all_views.seen.any(axis=1)
    notes = _note(all_views.names[~shown], "The board was not found in {}.")
    diagnosis.check_count(shown.sum(), "show the board")
    lens_fit = fit_lens(all_views[shown], width, height)
    diagnosis.check_pictures(lens_fit)
    views, start, poses = lens_fit.views, lens_fit.estimate, lens_fit.estimate.camera_from_board

    hand_eye, turned = solve_with_turns(views.base_from_flange, poses, views.board.symmetries)
    poses = poses @ turns(views.board.symmetries)[turned]
    diagnosis.check_poses(hand_eye, all_views, shown, poses)
    notes += _note(views.names[turned > 0], "The corners of {} were numbered from another end, which is mended.")
    views = replace(
        views, pixels=np.array([views.board.renumbered(*each) for each in zip(views.pixels, turned, strict=True)])
    )
    offsets = np.zeros((2, views.joints.shape[1]))
    start = Estimate(start.lens, poses, hand_eye.flange_from_camera, hand_eye.base_from_board, hand_eye.scale, offsets)

    fit = _fit_without(views, start, hand_eye.misfits > max(8 * hand_eye.misfit, 0.01))
    while (outlier := _outlier(fit)).any() and len(fit.views) > max(0.75 * len(views), diagnosis.MIN_VIEWS):
        fit = _fit_without(fit.views, fit.estimate, outlier)
    stated = fit_all(fit.views, replace(fit.estimate, scale=1.0), free_scale=False)
    if diagnosis.check_square_size(fit, gain=hold_out(stated).error / hold_out(fit).error):
        fit = stated
    else:
        square_mm = 1e3 * views.board.square * fit.estimate.scale
        notes.append(f"By the arm's motion the squares measure {square_mm:.2f} mm, and that size was used.")
    held_out = hold_out(fit)
    diagnosis.check_certainty(fit, held_out.distance, held_out.error)

    # The map is kept only if it earns its parameters. It holds near these views, so the arm's error is stated without.
    remaining = arm_error(fit)
    pose_map = PoseMap.around(fit.estimate.flanges(fit.views))
    mapped = fit_all(fit.views, replace(fit.estimate, pose_map=pose_map), free_scale=False)
    if (better := hold_out(mapped)).pixel_error < 0.85 * held_out.pixel_error:
        fit, held_out = mapped, better
    dropped = [str(name) for name in views.names if name not in fit.views.names]
    return Calibrated(summarise(fit, held_out, remaining, thickness, dropped, notes), fit, held_out)


def _fit_without(views: Views, start: Estimate, dropped: Array) -> Fit:
    diagnosis.check_count((~dropped).sum(), "agree with each other")
    diagnosis.check_motion(views.base_from_flange[~dropped])
    start = replace(start, camera_from_board=start.camera_from_board[~dropped])
    return fit_all(views[~dropped], start, free_scale=True)


def _outlier(fit: Fit) -> Array:
    """Marks the one view, if any, whose pose or whose corners disagree most with the rest."""
    noise = np.sqrt(np.nanmean(fit.corner_errors**2, axis=(1, 2)))
    excess = np.maximum(fit.strangeness / MAX_STRANGENESS, noise / max(5 * np.median(noise), 0.5))
    return excess >= max(excess.max(), 1.0)


def _note(names: Array, template: str) -> list[str]:
    return [template.format(", ".join(names))] if len(names) else []
