"""Choosing a grasp that is reachable and free, and the lines on which the hand comes and goes. Nothing here moves."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import CellError
from cell.geometry.pose import Pose
from cell.station.grasps import LEAST_CLEARANCE, Grasp, narrowest, propose_grasps, taught_grasps
from cell.station.guard import SET_DOWN, Close, Guard, UnsafeMoveError
from cell.station.layout import Layout
from cell.station.scene import Held, Lying, Scene
from cell.station.straight import FEW_AXES_SLACK, ON_LINE, along, nearest_postures, withdrawal

BATCH = 8  # poses whose inverse kinematics is solved at once
MOST_BATCHES, MOST_TRIED = 12, 24  # batches, and whole plans, after which the search gives up
ALIKE = (0.05, 0.25)  # metres and radians within which poses are about as reachable
ROOMY = 0.010  # metres around the fingers, beyond which more room makes a grasp no better
RELEASE = 0.001  # metres above its goal at which a part is let go
SINKING = 0.003  # a goal that lies no deeper than this in the table is taken to be on it
TIP_SPARE = 0.0015  # metres that the finger tips keep from the table, beyond their margin
LYING_ON = 0.004  # metres by which an unknown thing's outline may reach over a part, and still be beside it
TIGHT = 0.003  # metres of spare stroke under which a part that has no grasp is called too wide
TOO_SMALL = "it does not fit in there"
LEVEL = 0.03  # radians by which a part may be askew when it is put down
LEANING = (math.radians(4), math.radians(35))  # a part that is tilted so much is also approached along its own axis


class GraspError(CellError):
    """A part cannot be gripped, or is not where it should be."""

    may_pass = False
    """Whether another look and another try may succeed."""


class LostError(GraspError):
    """A part was missed or dropped, or has moved."""

    may_pass = True


@dataclass(frozen=True, eq=False)
class Visit:
    """The hand's way down to a part or a goal, from the first posture of `down`, and its way back up."""

    down: list[Array]
    up: list[Array]
    base_from_part: Pose
    held: Held
    opening: float


def grasps_for(layout: Layout, part: Lying, mark: str | None = None) -> list[Grasp]:
    """That mark's; or else all taught ones, and then the cell's own. Raises if there are none."""
    hand, model = layout.gripper, part.model
    assert hand
    taught = [grasp for name in ([mark] if mark else model.marks) for grasp in taught_grasps(model, hand, name)]
    if mark and not taught:
        raise GraspError(f"At the mark {mark!r} the gripper would not close on {model.name}. Teach it again.")
    if mark:
        return taught
    down = -part.base_from_part.rotation[2]
    own_axes = [-rest[:3] for rest in model.rests if math.cos(LEANING[1]) < -rest[:3] @ down < math.cos(LEANING[0])]
    floor = layout.close_margin + TIP_SPARE
    own = [grasp for way in (*own_axes[:1], down) for grasp in propose_grasps(model.surface, hand, way, floor)]
    if taught or own:
        return taught + own
    if hand.is_cup:
        raise GraspError(f"{model.name} shows no level flat for a cup of {hand.pad[0] * 1000:.0f} mm. Turn it over.")
    if (width := narrowest(model.surface, down)) > hand.stroke - TIGHT:
        raise GraspError(
            f"{model.name} is too wide for the jaws: it measures {width * 1000:.0f} mm, they open by "
            f"{hand.stroke * 1000:.0f} mm, and they need room on both sides. Turn it over, or fit a wider gripper."
        )
    raise GraspError(f"{model.name} shows no two opposite faces that the jaws could hold. Teach a grasp on it.")


def _hindrance(others: Scene, part: Lying, gripped: Array) -> str | None:
    """What keeps closing jaws from pushing a part's corners to where they are `gripped`, if anything does."""
    for other in others.obstacles:
        before, after = other.to_hulls(np.array([part.obstacle.corners, gripped]))
        if before < -LYING_ON and other in others.unknown and other.corners[:, 2].max() > part.centre[2]:
            return f"{other.name} may lie on it"
        if after < min(before, 0) - SET_DOWN:
            return f"closing the jaws would push it into {other.name}"
    return None


class PickPlanner:
    """`as_planned` maps a true pose of the flange to the one to plan for. `reason` says why the best try failed."""

    def __init__(self, layout: Layout, as_planned: Callable[[Pose], Pose]) -> None:
        assert layout.gripper
        self.layout, self.hand, self._as_planned = layout, layout.gripper, as_planned
        self._bare = Guard(layout, Scene(opening=0.0), Close(watched=True))
        self.reason = ""

    def takes(self, scene: Scene, part: Lying, grasps: Sequence[Grasp], start: Array) -> Iterator[Visit]:
        """Safe ways to pick a part up, the best first."""
        self.reason, others = "", Guard(self.layout, scene.without(part), Close())
        if others.scene.obstacles and not self.hand.is_cup:  # its neighbours may leave no more room
            grasps = [
                *grasps,
                *(replace(grasp, clearance=LEAST_CLEARANCE, cost=grasp.cost + ROOMY * 2) for grasp in grasps),
            ]
        tcps = np.array([(part.base_from_part @ grasp.part_from_open_tcp(self.hand)).matrix for grasp in grasps])
        room = self._room(others, tcps, np.array([grasp.opening(self.hand) for grasp in grasps]))
        costs = [grasp.cost - bool(grasp.mark) for grasp in grasps] + 2 * np.maximum(ROOMY - room, 0)
        order = [i for i in np.argsort(costs, kind="stable") if room[i] >= self.layout.close_margin]
        slack = FEW_AXES_SLACK if any(grasp.mark for grasp in grasps) else LEVEL
        for i, posture in self._solved(tcps, order, start, slack):
            if take := self._take(scene, part, grasps[i], posture, start):
                yield take

    def put(self, scene: Scene, held: Held, goals: Sequence[Pose], start: Array) -> Visit | None:
        """The first of these `base_from_part` to which there is a safe way. Among parts, the jaws may open less."""
        assert held.grasp
        put = self._first_put(scene, held, goals, start)
        if put or not scene.obstacles or held.grasp.clearance == LEAST_CLEARANCE:
            return put
        return self._first_put(scene, replace(held, grasp=replace(held.grasp, clearance=LEAST_CLEARANCE)), goals, start)

    def _first_put(self, scene: Scene, held: Held, goals: Sequence[Pose], start: Array) -> Visit | None:
        assert held.grasp
        self.reason = "" if goals else TOO_SMALL
        scene = replace(scene, held=held, opening=held.grasp.width + held.grasp.widening)
        if not goals:
            return None
        around, poses = Guard(self.layout, scene, Close()), np.array([goal.matrix for goal in goals])
        corners = (self.hand.flange_from_tcp @ held.grasp.part_from_tcp.inverse()).inverse().apply(held.corners)
        points = corners @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
        table = self.layout.base_from_table
        sunk = -((points - table.translation) @ table.rotation[:, 2]).min(axis=1)
        if sunk.min() > SINKING:
            self._fail(f"it would reach {sunk.min() * 1000:.0f} mm into the table")
            return None
        lifts = RELEASE + np.clip(sunk, 0, SINKING)
        tcps = poses @ held.grasp.part_from_open_tcp(self.hand).matrix
        tcps[:, 2, 3] += lifts
        points[..., 2] += lifts[:, None]
        is_free = (
            self._room(around, tcps, np.full(len(tcps), held.grasp.opening(self.hand))) >= self.layout.close_margin
        )
        for obstacle in around.obstacles:
            is_under = obstacle.corners[:, 2].max() < points[..., 2].min(axis=1) + SINKING
            gaps = obstacle.to_hulls(points, enough=self.layout.close_margin)
            clear = gaps >= np.where(is_under, SET_DOWN, self.layout.close_margin)
            if not (is_free := is_free & clear).any():
                self._fail(f"it would touch {obstacle.name}")
        tcps[:, :3, 3] = (poses @ held.grasp.part_from_tcp.matrix)[:, :3, 3] + np.outer(lifts, (0, 0, 1))
        for i, posture in self._solved(tcps, np.flatnonzero(is_free).tolist(), start, LEVEL):
            if put := self._put(scene, held, goals[i], posture, start):
                return put
        return None

    def _take(self, scene: Scene, part: Lying, grasp: Grasp, posture: Array, start: Array) -> Visit | None:
        error, opening = self._error_at(posture), grasp.opening(self.hand)
        others, closing = scene.without(part), [posture]
        base_from_tcp = part.base_from_part @ grasp.part_from_open_tcp(self.hand)
        pushed = grasp.part_from_open_tcp(self.hand).inverse() @ grasp.part_from_tcp
        shifted = (base_from_tcp @ pushed.inverse() @ base_from_tcp.inverse()).apply(part.obstacle.corners)
        gaps = [other.to_hulls(np.array([part.obstacle.corners, shifted])).min() for other in others.obstacles]
        if self.hand.fixed_jaw and min(gaps, default=math.inf) < SET_DOWN:
            # The moving jaw would drag it over or against something, so the fixed one comes to the part.
            sidestep = base_from_tcp.step_to(base_from_tcp @ pushed)
            closing += list(along(self.layout.chain, self.hand.flange_from_tcp, posture, sidestep)[0])
            if len(closing) > 1:
                posture, pushed = closing[-1], Pose.identity()
        # An arm of five axes may miss the grasp's tilt a little, and then holds the part so.
        reached = part.base_from_part.inverse() @ error @ self.layout.base_from_tcp(posture)
        grasp = replace(grasp, part_from_tcp=reached @ pushed)
        flange_from_part = self.hand.flange_from_tcp @ grasp.part_from_tcp.inverse()
        corners = (flange_from_part @ part.base_from_part.inverse()).apply(part.obstacle.corners)
        held, empty = Held(part.model.name, corners, part, grasp), replace(scene, opening=opening)
        if hindrance := _hindrance(others, part, (error @ self.layout.chain.forward(posture)).apply(corners)):
            self._fail(hindrance)
            return None
        if not (down := self._descent(empty, Close([part], true_from_planned=error), closing)):
            return None
        loaded = replace(others, held=held, opening=grasp.width + grasp.widening)
        if not (up := withdrawal(Guard(self.layout, loaded), posture)):
            self._fail("the arm cannot lift it clear")
            return None
        lifting = Guard(self.layout, loaded, Close(true_from_planned=error))
        if danger := lifting.danger_along([posture, *up], leaving=True):
            self._fail(danger)
            return None
        return Visit(down, up, part.base_from_part, held, opening) if self._has_route(empty, start, down[0]) else None

    def _put(self, scene: Scene, held: Held, goal: Pose, posture: Array, start: Array) -> Visit | None:
        assert held.grasp
        assert held.origin
        error, grasp, lying = self._error_at(posture), held.grasp, Lying(held.origin.model, goal)
        if not (down := self._descent(scene, Close(true_from_planned=error), [posture])):
            return None
        leaving = [posture]
        if self.hand.fixed_jaw:  # that jaw would drag along the part
            sidestep = (goal @ grasp.part_from_tcp).step_to(goal @ grasp.part_from_open_tcp(self.hand))
            leaving = [*along(self.layout.chain, self.hand.flange_from_tcp, posture, sidestep)[0], posture]
        empty = replace(scene, parts=(*scene.parts, lying), held=None, opening=grasp.opening(self.hand))
        if not (back := self._descent(empty, Close([lying], true_from_planned=error), leaving)):
            return None
        if not self._has_route(scene, start, down[0]):
            return None
        return Visit(down, back[-2::-1], goal, held, grasp.opening(self.hand))

    def _descent(self, scene: Scene, close: Close, end: list[Array]) -> list[Array] | None:
        """A safe line from clear of everything down to the postures `end`."""
        free = Guard(self.layout, scene)
        if not (rising := withdrawal(free, end[0], back=0.0 if scene.held else 2 * self.hand.pad[1])):
            self._fail("the arm cannot come straight down on it")
            return None
        if danger := Guard(self.layout, scene, close).danger_along(line := [*rising[::-1], *end]):
            self._fail(danger)
            return None
        return line

    def _has_route(self, scene: Scene, start: Array, goal: Array) -> bool:
        """Ask this last: a search for a detour costs more than all other checks of a visit."""
        try:
            Guard(self.layout, scene).route(start, goal)
        except UnsafeMoveError:
            self._fail("no safe path leads there")
            return False
        return True

    def _room(self, guard: Guard, tcps: Array, openings: Array) -> Array:
        """For (m, 4, 4) poses of the TCP, the least gap between the fingers and any obstacle; exact up to `ROOMY`."""
        room, nearest = np.full(len(tcps), np.inf), np.full(len(tcps), -1)
        millimetres = np.ceil(openings * 1000 - 1e-6)
        for size in np.unique(millimetres):
            fingers, which = self.hand.fingers(min(size / 1000, self.hand.stroke)), np.flatnonzero(millimetres == size)
            ends = np.array([one.ends for one in fingers]) @ tcps[which, None, :3, :3].swapaxes(2, 3)
            ends += tcps[which, None, None, :3, 3]
            radii = [one.radius for one in fingers]
            enough = ROOMY + self.layout.close_margin + max(radii)
            for number, obstacle in enumerate(guard.obstacles):
                gaps = (obstacle.to_hulls(ends, enough) - radii).min(axis=1)
                nearest[which[gaps < room[which]]] = number
                room[which] = np.minimum(room[which], gaps)
        if room[0] < self.layout.close_margin:  # the first is the best, so its failure is the telling one
            self._fail(f"the fingers would touch {guard.obstacles[nearest[0]].name}")
        return room

    def _solved(self, tcps: Array, order: Sequence[int], start: Array, slack: float) -> Iterator[tuple[int, Array]]:
        """Those of these true poses of the TCP that the arm can take, with their postures; about in that order.

        Poses that differ little fail alike, so each batch holds one of a kind, and a kind that fails is dropped.
        """
        chain, tcp, tried = self.layout.chain, self.hand.flange_from_tcp, 0
        kinds: dict[bytes, list[int]] = {}
        for i in order:
            offset = tcps[i, :3, 3] - tcps[order[0], :3, 3]
            kind = np.rint(np.append(tcps[i, :3, :3] / ALIKE[1], offset / ALIKE[0])).astype(int)
            kinds.setdefault(kind.tobytes(), []).append(i)
        waiting = deque(kinds.values())
        for _ in range(MOST_BATCHES):
            if not (batch := [waiting.popleft() for _ in range(min(BATCH, len(waiting)))]):
                break
            planned = np.array([(self._as_planned(Pose(tcps[i]) @ tcp.inverse()) @ tcp).matrix for i, *_ in batch])
            rough = chain.inverse(
                planned, tcp, near=start, acceptable=self._bare.allows, tolerance=slack / 50, angle_tolerance=slack
            )
            for (i, *rest), goal, joints in zip(batch, planned, rough, strict=True):
                if not np.isfinite(joints).all():
                    continue
                (posture,), (miss,) = nearest_postures(chain, tcp, goal[None], joints)
                roll = abs(miss[3:] @ goal[:3, 2])
                if np.linalg.norm(miss[:3]) < ON_LINE and np.linalg.norm(miss[3:]) < slack and roll < LEVEL / 4:
                    yield i, posture
                    if (tried := tried + 1) == MOST_TRIED:
                        return
                    waiting.extend([rest] if rest else [])
        self._fail("it is out of the arm's reach")

    def _error_at(self, posture: Array) -> Pose:
        """`true_from_planned` thereabouts."""
        flange = self.layout.chain.forward(posture)
        return flange @ self._as_planned(flange).inverse()

    def _fail(self, reason: str) -> None:
        self.reason = self.reason or reason
