"""Calibrating from a run, or on a live cell. Either job ends with a `Calibrated`, unless it is stopped."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Any, TypeAlias

from cell.calibration.board import DEFAULT_BOARD, Board
from cell.calibration.calibration import Mount
from cell.calibration.calibrator import Calibrator
from cell.calibration.solve import Calibrated
from cell.core.arrays import Array
from cell.geometry.chain import Chain, Joint
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs.events import Stage, stopped
from cell.runs.source import Job, Run

if TYPE_CHECKING:
    from cell.station.settings import Settings

log = logging.getLogger("cell")


@dataclass(frozen=True, eq=False)
class Viewed:
    """An image has been searched for the board."""

    frame: Frame
    corners: Array | None
    number: int
    planned: int


Progress: TypeAlias = Stage | Viewed | Calibrated


def calibrate_run(
    run: Run,
    board: Board | None = None,
    *,
    thickness: float | None = None,
    mount: Mount | None = None,
    stop: Event | None = None,
) -> Iterator[Progress]:
    """`run` has the flange's poses: open it with `flange_poses=True`.

    The recording of a live calibration knows its board, thickness, mount and arm, and gives the same result again.
    """
    options = run.job.options if run.job and run.job.name == "calibrate" else {}
    calibrator, roles = _calibrator(options, board, thickness, mount), {}
    if options:
        from cell.runs.recording import Recording  # folders do without mcap

        roles = {result.frame: result.values for result in Recording(run.path).results()}
    for index, frame in enumerate(run):
        if stopped(stop):
            return
        match roles.get(index, {"purpose": "view", "approach": None}):
            case {"purpose": "view", "approach": approach}:
                yield Viewed(frame, calibrator.add(frame, approach), index + 1, len(run))
            case {"purpose": "sweep"}:
                calibrator.add_moving(frame)
    yield Stage("Fitting")
    yield calibrator.finish()


def board_for(settings: "Settings", given: str | None) -> Board:
    """The one that was given, or else the one that the settings name, or else the usual one."""
    return Board.parse(given or (settings.board and settings.board.pattern) or DEFAULT_BOARD)


def thickness_for(settings: "Settings", given: float) -> float:
    """How far the board's face is above the table. A simulated board is printed on the table itself."""
    if given and settings.simulation:
        log.warning("The simulated board has no thickness, so the one that was given is not used.")
        return 0.0
    return given


def describe_job(calibrator: Calibrator) -> Job:
    """All that a recording must hold for `calibrate_run` to fit as this calibrator does."""
    options: dict[str, Any] = {
        "board": str(calibrator.board),
        "thickness": calibrator.thickness,
        "mount": calibrator.mount,
        "made_on": calibrator.made_on,
    }
    if calibrator.chain:
        options["joints"] = [vars(joint) for joint in calibrator.chain.joints]
        options["link_from_flange"] = calibrator.chain.link_from_flange
        options["mount_guess"] = calibrator.mount_guess
    return Job("calibrate", options)


def _calibrator(
    options: Mapping[str, Any], board: Board | None, thickness: float | None, mount: Mount | None
) -> Calibrator:
    board = board or Board.parse(options.get("board", DEFAULT_BOARD))
    thickness = options.get("thickness", 0.0) if thickness is None else thickness
    mount, made_on = mount or options.get("mount", "hand"), options.get("made_on")
    if "joints" not in options or mount == "table":
        return Calibrator(board, thickness=thickness, made_on=made_on, mount=mount)
    joints = [Joint(**j | {"parent_from_joint": Pose.from_matrix(j["parent_from_joint"])}) for j in options["joints"]]
    chain = Chain(joints, Pose.from_matrix(options["link_from_flange"]))
    return Calibrator(board, chain, thickness, Pose.from_matrix(options["mount_guess"]), made_on, mount)
