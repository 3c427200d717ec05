"""What every move shares: knowing where the arm is, the operator's consent, stopping, and arriving exactly."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.arrays import Array
from cell.core.clock import Clock
from cell.core.errors import CellError, DeviceError, InputError
from cell.geometry.pose import Pose
from cell.station.arm import Arm, ArmStoppedError, NotHomedError, Reading, Watch
from cell.station.arrival import ARRIVED, PASSING, Lag, corridor
from cell.station.gripper import Grip, Gripper
from cell.station.guard import Guard, UnsafeMoveError
from cell.station.layout import Layout
from cell.station.unfolding import UNFOLDING, is_folded

Confirm = Callable[[str], bool]
"""Shows the operator what is about to happen, and returns whether they agree."""

RECENT = 0.03  # seconds
JITTER = 0.1
"""Degrees or millimetres by which the readings of a resting joint differ."""
SLOW = 0.04
"""Metres a second of the tool on a straight move. It stops within 10 mm."""
SHORTEST_MOVE = 0.3  # seconds
CORRECTIONS = 3
JAW_JITTER = 0.0005  # metres

log = logging.getLogger("cell")


class NotConfirmedError(CellError):
    """The operator did not agree, or could not be asked."""


class DryRunError(CellError):
    """A dry run has come to its first move. The message is the plan."""

    exit_status = 0


@dataclass(eq=False)
class Control:
    """The lower half of `Motion`."""

    arm: Arm
    clock: Clock
    guard: Guard
    speed: float
    """The cap, as a share of the arm's top speeds."""
    confirm: Confirm | bool = False
    dry_run: bool = False
    manual: bool = False
    calibration: Calibration | None = None
    gripper: Gripper | None = None

    def __post_init__(self) -> None:
        self._agreed = self._halted = self._was_homed = False
        self._stop, self._driving = threading.Event(), threading.Lock()
        self.stops = 0
        self._anchor: Array | None = None
        self._last: tuple[Reading, float] | None = None
        self.approach = np.zeros(len(self._layout.chain))
        """Where each joint is in its backlash: +1 if it last moved up, -1 if down."""
        self._lag = Lag(self._layout.body.units)

    @property
    def _layout(self) -> Layout:
        return self.guard.layout

    def stop(self) -> None:
        """Halt and hold, from any thread. The job under way, and every move until `resume`, raises ArmStoppedError."""
        self._stop.set()
        self.stops += 1
        if not self.manual:
            self._halt()

    def resume(self) -> None:
        """Allow moves again. None that was stopped goes on."""
        self._stop.clear()

    @property
    def stopped(self) -> bool:
        """Whether moves are refused until `resume`."""
        return self._stop.is_set()

    def raise_if_stopped(self, since: int | None = None) -> None:
        """A job passes the count of `stops` at its start, so that it ends even if the cell was resumed at once."""
        if self.stopped or since not in {None, self.stops}:
            raise ArmStoppedError("The cell was stopped. The arm holds its place until it is resumed.")

    def read(self, max_age: float = 0.0) -> Reading:
        """A confirmed reading. One that came in under `max_age` seconds ago is used again, to spare a slow line."""
        if (last := self._last) and self.clock.now() - last[1] < max_age:
            return last[0]
        if not self.arm.homed:
            raise NotHomedError("The arm is not homed, so it does not know where it is. Run `cell park`.")
        return self._followed(self.arm.read())

    def recent(self) -> Reading:
        """A reading no older than the firmware's pace allows."""
        return self.read(max_age=RECENT + self._layout.body.sample_time)

    def joints(self) -> Array:
        """Where a move would start. A dry run can neither home nor unfold, so it plans from the rest posture."""
        return self._layout.body.rest if self.dry_run and self._first_step() else self.read().joints

    def links(self) -> Array:
        """Where the links stand: the joints, less the backlash."""
        return self.joints() - self.approach * self._backlash / 2

    def flange(self) -> Pose:
        """The best estimate of `base_from_flange`."""
        return self._mapped(self._layout.chain.forward(self.links()))

    def as_planned(self, base_from_flange: Pose) -> Pose:
        """The pose to plan for, so that the flange comes to this one despite the arm's mapped error."""
        return base_from_flange @ self._mapped(base_from_flange).inverse() @ base_from_flange

    def feel(self) -> Grip | None:
        """Read the gripper, if there is one, and let the guard follow its jaws."""
        if not self.gripper:
            return None
        grip, scene = self.gripper.read(), self.guard.scene
        if grip.opening is not None and (scene.opening is None or abs(grip.opening - scene.opening) > JAW_JITTER):
            self.guard.know(replace(scene, opening=grip.opening))
        return grip

    def ask_again(self) -> None:
        """Let the next move show its plan. A program that keeps the cell open calls this before each job."""
        self._agreed = False

    def recalibrate(self, guard: Guard, calibration: Calibration | None) -> None:
        """Go on under another calibration, with the guard that was built from it."""
        guard.know(self.guard.scene)
        self.guard, self.calibration = guard, calibration

    def follow(self, postures: Sequence[Array], check: Callable[[], None] | None = None) -> None:
        """Take the links slowly through postures of a line that the guard has passed, and settle on the last.

        `check` is called again and again on the way. If it raises, the arm halts.
        """
        with self._in_control():
            for number, posture in enumerate(postures, 1):
                self._settle(posture, ARRIVED if number == len(postures) else PASSING, check)

    def _first_step(self) -> str:
        """The line of a plan for what must come before any other move, if anything must."""
        if not self.arm.homed:
            return f"{self.arm.body.homing_plan}\n"
        may_be_folded = self._layout.body.fold is not None and not self._was_homed
        return f"{UNFOLDING}\n" if may_be_folded and is_folded(self.guard, self.read().joints) else ""

    def _leg(self, goal: Array, speed: float | None = None, guard: Guard | None = None) -> tuple[Array, float, Watch]:
        """What the driver is told about one straight line: the less room it has, the slower it goes."""
        here, guard = self.recent(), guard or self.guard
        return goal, min(speed or 1, self.speed, guard.pace(here.joints, goal)), guard.watch(here, goal)

    @property
    def _backlash(self) -> Array:
        return np.zeros(len(self.approach)) + (self.calibration.joint_backlash or 0.0 if self.calibration else 0.0)

    def _mapped(self, base_from_flange: Pose) -> Pose:
        pose_map = self.calibration.pose_map if self.calibration else None
        return pose_map.corrected(base_from_flange) if pose_map else base_from_flange

    def _settle(self, goal: Array, tolerance: float, check: Callable[[], None] | None = None) -> None:
        """A slow, short move, repeated until the arm's own readings put the links at the goal."""
        layout, chain = self._layout, self._layout.chain
        for attempt in range(CORRECTIONS + 1):
            motors = self.recent().joints
            links = motors - self.approach * self._backlash / 2
            if (np.abs(goal - links) <= (tolerance if attempt else ARRIVED) * layout.body.units).all():
                return
            self.raise_if_stopped()
            wanted, command = np.clip(self._lag.aim(motors, links, goal, self._backlash), chain.lower, chain.upper)
            distance = np.linalg.norm(layout.base_from_tcp(motors).step_to(layout.base_from_tcp(command))[:3])
            share = self.guard.travel(motors, command) / max(distance / SLOW, SHORTEST_MOVE)
            speed = min(max(float(share), 0.01), self.speed)
            leg = command, speed, corridor(self.guard, motors, wanted)
            reading = self._followed(self._checking(leg, check) if check else self.arm.move(*leg))
            self._lag.learn(motors, command, reading.joints)

    def _checking(self, leg: tuple[Array, float, Watch], check: Callable[[], None]) -> Reading:
        """`Arm.move`, with a check between readings. Unlike a watch, it may use the arm's line."""
        stops = self.stops
        self.arm.start(*leg)
        while (reading := self.arm.read()).moving:
            check()
            self.clock.sleep(RECENT)
        self.raise_if_stopped(since=stops)
        return reading

    def _followed(self, reading: Reading) -> Reading:
        anchor = reading.joints if self._anchor is None else self._anchor
        change = reading.joints - anchor
        travel = np.where(np.abs(change) > JITTER * self._layout.body.units, change, 0)
        self._anchor, self._last = anchor + travel, (reading, self.clock.now())
        if self.calibration:
            self.approach = self.calibration.approach_after(self.approach, travel)
        else:
            self.approach = np.where(travel, np.sign(travel), self.approach)
        return reading

    def _ask(self, plan: str) -> None:
        if self.manual:
            raise InputError("This arm is moved by hand. To let the cell move it, set `manual: false` under arm.")
        if self.dry_run:
            raise DryRunError(f"{plan}\nThis is a dry run, so nothing moved.")
        if self.confirm is False:
            raise NotConfirmedError(
                f"{plan}\nNothing moved. Pass `confirm=True`, or a function that asks, to open_cell."
            )
        if self.confirm is not True and not self.confirm(plan):
            raise NotConfirmedError("The plan was not confirmed, so nothing moved.")

    def _halt(self) -> None:
        self._halted = True
        self.arm.stop()

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        """One mover at a time; whatever goes wrong, the arm is left still and holding."""
        self.raise_if_stopped()
        if not self._driving.acquire(blocking=False):
            raise CellError("The arm is busy with another move. Wait for it, or stop it.")
        try:
            if self._halted:
                self._halted = False
                self.arm.hold()
                self.raise_if_stopped()  # `hold` has undone any stop that came meanwhile
            yield
        except UnsafeMoveError:
            raise
        except BaseException as cause:
            try:
                self._halt()
            except DeviceError as error:  # the first failure is the one to raise
                log.warning("The arm did not confirm that it stopped. %s", "" if str(error) == str(cause) else error)
            else:
                if isinstance(cause, KeyboardInterrupt | SystemExit):
                    log.warning("The arm was stopped, and holds its place.")
            raise
        finally:
            self._driving.release()
