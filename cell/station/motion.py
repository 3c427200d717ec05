"""The one way in which the arm moves: along a checked route, once the operator has agreed, until anyone says stop."""

from collections.abc import Generator, Sequence
from contextlib import nullcontext, suppress
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.documents import choices
from cell.core.errors import InputError
from cell.core.words import counted
from cell.geometry.pose import Pose
from cell.station.arm import NotHomedError
from cell.station.arrival import PASSING
from cell.station.control import SLOW, Control, DryRunError, NotConfirmedError
from cell.station.guard import WAY_OUT, Close, Guard, UnsafeMoveError
from cell.station.straight import FEW_AXES_SLACK, ON_LINE, along, reaching, strides, withdrawal
from cell.station.unfolding import UNFOLDING, plan_unfolding

PARKED = 5.0
"""Degrees or millimetres from the rest posture within which the arm counts as parked."""
LONGEST_JOG = 30.0  # degrees or millimetres
ASTRAY = 10.0
"""Degrees or millimetres past its limit from which any jog brings back a joint that was left there by hand."""
SLOW_JOG = (0.02, np.radians(15))
LONGEST_LINE = 4.0  # metres or radians


class Motion(Control):
    """Routes, straight lines, jogs and parking."""

    def home(self) -> None:
        """Let an arm that does not know where it is find out."""
        if not self.arm.homed:
            self._ask(self.arm.body.homing_plan)
            with self._in_control():
                self.arm.home()

    def ensure_homed(self) -> None:
        """Home or unfold before the first move. An arm that loses its place later stays put: parts are in its way."""
        if self._was_homed and not self.arm.homed:
            raise NotHomedError("The arm has reset and lost its place. Clear its space, then run `cell park`.")
        self.feel()
        if self.manual or not self.dry_run:
            self.home()
            if not (self._was_homed or self.manual):
                self._unfold()
            self._was_homed = True

    def agree(self, purpose: str, goals: Sequence[Array]) -> None:
        """Show the whole of a job's plan before its first move. The operator is asked once, until `ask_again`."""
        self.ensure_homed()
        if not self._agreed:
            if self.confirm is not True or self.dry_run or self.manual:
                self._ask(self._first_step() + self.describe(purpose, goals))
            self._agreed = True

    def describe(self, purpose: str, goals: Sequence[Array]) -> str:
        """A plan in words. Raises if there is no safe route to any of the goals."""
        postures, body = [self.joints(), *self._way_out()], self._layout.body
        for goal in goals:
            with suppress(UnsafeMoveError) if len(goals) > 1 else nullcontext():  # a scan goes on without that view
                postures += self.guard.route(postures[-1], goal)
        if len(postures) == 1:
            raise UnsafeMoveError(f"No safe path leads anywhere from here. {WAY_OUT}")
        seconds = sum(self.guard.travel(*leg) / min(self.speed, self.guard.pace(*leg)) for leg in pairwise(postures))
        ranges = enumerate(zip(body.chain.names, np.min(postures, axis=0), np.max(postures, axis=0), strict=True))
        moves = counted(len(postures) - 1, "move")
        return "\n".join(
            [
                f"Plan: {purpose}, in {moves}, {seconds:.0f} s at up to {self.speed:.0%} speed.",
                *(f"  {name}: {body.quote(i, low)} to {body.quote(i, high)}" for i, (name, low, high) in ranges),
                f"  Least clearance: {self.guard.closest(postures)}.",
            ]
        )

    def move(self, goal: ArrayLike, purpose: str = "move the arm") -> None:
        """Go to a posture by a safe route, and wait until the arm is still."""
        goal = np.asarray(goal, float)
        self.agree(purpose, [goal])
        with self._in_control():
            self._rise()
            for posture in self.guard.route(self.joints(), goal):
                before = self.recent().joints
                self._lag.learn(before, posture, self._followed(self.arm.move(*self._leg(posture))).joints)

    def glide(self, goals: Sequence[Array], speed: float | None = None) -> Generator[None, None, None]:
        """Pass through postures, yielding again and again on the way. Closing the iterator halts the arm.

        The caller sets the pace, by waiting for an image at each step.
        """
        self.agree(f"pass through {counted(len(goals), 'posture')}", goals)
        stops = self.stops
        with self._in_control():
            self._rise()
            for goal in goals:
                for posture in self.guard.route(self.joints(), goal):
                    self.arm.start(*self._leg(posture, speed))
                    reading = self.read()
                    while reading.moving:
                        yield
                        reading = self.recent()
                    self.raise_if_stopped(since=stops)

    def move_straight(self, base_from_flange: Pose) -> Pose:
        """Take the tool slowly along a straight line, to this pose of the flange. Returns where the flange came to."""
        self.ensure_homed()
        tcp = self._layout.flange_from_tcp
        postures = self._line((self.flange() @ tcp).step_to(base_from_flange @ tcp))
        self._guided(postures, "move the tool in a straight line", self.guard)
        return self.flange()

    def jog_joint(self, joint: int | str, amount: float, *, slow: bool = False) -> None:
        """Move one joint, by name or index, by radians or metres. `slow` is as for `jog`."""
        names, step = self._layout.chain.names, np.zeros(len(self._layout.chain))
        if joint not in (*names, *range(len(names))):
            raise InputError(f"This arm has no joint {joint!r}. {choices(str(joint), names)}")
        step[names.index(joint) if isinstance(joint, str) else joint] = amount
        self.ensure_homed()
        if slow:
            self._teach([self.links() + step])
        else:
            self._jog(self.joints() + step)

    def jog(self, shift: ArrayLike = (0, 0, 0), turn: ArrayLike = (0, 0, 0), *, slow: bool = False) -> None:
        """Shift the flange, and turn it about its origin by a rotation vector, both in the base's axes.

        A `slow` jog is for teaching: it is short, turns about the tool's tip, and lets the fingers touch the parts.
        """
        self.ensure_homed()
        step = np.concatenate([shift, turn]).astype(float)
        if slow:
            self._teach(self._line(step))
            return
        goal = self._layout.chain.forward(self.joints()).stepped(step)
        if not np.isfinite(joints := self._solve(goal)).all():
            raise UnsafeMoveError("The arm cannot reach any farther that way. Jog a single joint instead.")
        self._jog(joints)

    def hover(self, base_from_flange: Pose, height: float = 0.05) -> Pose:
        """Bring the flange `height` above a pose, or up to 0.1 m higher if safety needs it. Returns where it went.

        An arm of under six axes brings its tool's tip there, and tilts as little as it must.
        """
        self.ensure_homed()
        for lift in height + np.linspace(0, 0.1, 11):
            goal = self.as_planned(Pose.from_translation((0, 0, lift)) @ base_from_flange)
            if (joints := reaching(self.guard, goal, self.joints())) is not None:
                self.move(joints, f"hover {lift * 1000:.0f} mm above the pose")
                self.follow([joints])
                return self.flange()
        raise UnsafeMoveError("The arm has no safe posture above that pose. Move or turn the part. Nothing was sent.")

    @property
    def parked(self) -> bool:
        """Whether the arm is at its rest configuration."""
        body = self._layout.body
        return self.arm.homed and bool((np.abs(self.joints() - body.rest) <= PARKED * body.units).all())

    def park(self) -> None:
        """Go to the rest configuration by a safe route."""
        self.move(self._layout.body.rest, "park the arm")

    def release(self, *, supported: bool = False) -> None:
        """Switch torque off. Unless the arm is parked, the operator must be holding it: `supported`."""
        if not (supported or self.arm.homed):
            raise NotConfirmedError(
                "The arm is not homed, so the cell cannot tell whether it would fall. If it is parked, or you hold it, "
                "pass --holding."
            )
        if not (supported or self.parked):
            raise NotConfirmedError("The arm is not parked, and would fall. Run `cell park`, or hold it: --holding.")
        if self.dry_run:
            raise DryRunError("Plan: switch the torque off.\nThis is a dry run, so nothing changed.")
        self.arm.release()

    def _unfold(self) -> None:
        if not self._first_step():
            return
        lenient, postures = plan_unfolding(self.guard, self.joints())
        self._ask(UNFOLDING)
        with self._in_control():
            for posture in postures:
                lenient.check(self.joints(), posture)  # the operator may have taken a while
                self._followed(self.arm.move(*self._leg(posture, guard=lenient)))

    def way_start(self) -> Array:
        """Where a route would begin: here, or straight above if the hand stands among the parts."""
        return [self.joints(), *self._way_out()][-1]

    def _way_out(self) -> list[Array]:
        """A hand that stands among the parts rises straight up, before it goes anywhere else."""
        if not self.guard.is_among_parts(self.joints()) or self.parked:
            return []
        start, close = self.links(), Guard(self._layout, self.guard.scene, Close(watched=True))
        postures = withdrawal(self.guard, start)
        return [] if not postures or close.danger_along([start, *postures], leaving=True) else postures

    def _rise(self) -> None:
        for posture in self._way_out():
            self._settle(posture, PASSING)

    def _line(self, step: Array) -> list[Array]:
        if not (np.isfinite(step).all() and np.abs(step).max() <= LONGEST_LINE):
            raise InputError(f"A straight move takes metres and radians, not {step.tolist()}.")
        postures, tilts = along(self._layout.chain, self._layout.flange_from_tcp, self.links(), step)
        if len(postures) < strides(step) or tilts.max() > self._slack:
            raise UnsafeMoveError("The arm cannot follow that line to its end. Nothing was sent.")
        return list(postures)

    def _teach(self, postures: list[Array]) -> None:
        step = self._layout.base_from_tcp(self.links()).step_to(self._layout.base_from_tcp(postures[-1]))
        if not (np.linalg.norm(step[:3]) <= SLOW_JOG[0] + ON_LINE and np.linalg.norm(step[3:]) <= SLOW_JOG[1] + 0.01):
            raise UnsafeMoveError("A slow jog may move the tool by 20 mm and 15° at most. Take a smaller step.")
        if refusal := self._layout.body.past_limits(postures[-1]):
            raise UnsafeMoveError(refusal)
        scene = self.guard.scene
        self._guided(postures, "jog the arm", Guard(self._layout, scene, Close(scene.parts, watched=True)))

    def _guided(self, postures: list[Array], purpose: str, guard: Guard) -> None:
        start = self.links()
        guard.check_line([start, *postures])
        if not self._agreed and (self.confirm is not True or self.dry_run or self.manual):
            self._ask(f"{self._first_step()}Plan: {purpose}, at up to {SLOW * 1000:.0f} mm/s.")
            if (np.abs(self.links() - start) > PASSING * self._layout.body.units).any():
                raise UnsafeMoveError("The arm was moved while the plan was shown. Nothing was sent.")
        self._agreed = True
        self.follow(postures)

    def _jog(self, goal: Array) -> None:
        """A jog takes no detour, and no long way: the operator expects a small move."""
        chain, here = self._layout.chain, self.joints()
        past = np.abs(here - here.clip(chain.lower, chain.upper)) / self._layout.body.units
        astray = (past > 0) & (past <= ASTRAY)
        goal = np.where(astray, goal.clip(chain.lower, chain.upper), goal)
        if not (np.abs(goal - here) <= (LONGEST_JOG + 0.5) * self._layout.body.units).all():
            raise UnsafeMoveError(f"A jog may move a joint by {LONGEST_JOG:.0f}° or mm at most. Take a smaller step.")
        self.guard.check(self.joints(), goal)
        self.agree("jog the arm", [goal])
        with self._in_control():
            self.guard.check(self.joints(), goal)  # the operator may have taken a while
            self._followed(self.arm.move(*self._leg(goal)))

    def _solve(self, base_from_flange: Pose) -> Array:
        return self._layout.chain.inverse(
            base_from_flange, near=self.joints(), tolerance=2e-4, angle_tolerance=self._slack
        )

    @property
    def _slack(self) -> float:
        return 1e-3 if len(self._layout.chain) >= 6 else FEW_AXES_SLACK
