"""Where a gripper can take hold of a part, from its surface alone. Nothing here knows an arm or a scene.

Jaws need two opposite faces whose normals lie inside the friction cones (Nguyen, "Constructing force-closure grasps",
1988). A cup needs a flat patch. Either should be near the centre of mass.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about
from cell.station.hand import Hand
from cell.station.obstacles import largest_flats

SAMPLES = 6000  # a part of 60 mm gets one a square millimetre
SMOOTHED, CREASE = 16, math.radians(40)  # neighbours, and the angle from which one is of another face
FRICTION_CONE = math.radians(18)  # inside that of printed plastic on anything dry
SQUARE = math.radians(7)  # how far a contact's median normal may be off the jaws' line: they turn the part by as much
CONTACT_BAND = 0.0008  # metres behind the first point that a jaw meets; a learned surface is that rough
FINGER_ROOM = 0.004  # metres that stay free beside a pad and under its tip
OVERHANG = 0.001  # metres by which the part may stand out past the contact, within that room
CLEARANCE, LEAST_CLEARANCE = 0.004, 0.00125  # metres between each open jaw and the part
DEPTHS = (0.024, 0.016, 0.010, 0.005)  # metres from the part's top down to the finger tips
SIDESTEP, LONGEST_LEVER = 0.004, 0.02  # metres along the part, from its centre of mass
TURNS = 12  # directions of closing in a half turn, besides those of the part's own flats
SLANTS = np.radians([20, 35, 48])  # for an arm that cannot point straight down there
SLANT_COST = 0.06  # metres a radian
CUP_FLATNESS, CUP_PRESS, CUP_SLANT = 0.0007, 0.001, math.radians(10)
CUP_TURNS = 8


@dataclass(frozen=True, eq=False)
class Grasp:
    """Where the tool centre point goes on a part, and how good that is."""

    part_from_tcp: Pose
    """Once the gripper has closed, and has pushed the part into place."""
    width: float
    """Of the part between the jaws; zero for a cup."""
    cost: float = 0.0
    """How much worse than an ideal grasp it is, in metres of lever."""
    mark: str | None = None
    """The mark that taught it, if any."""
    clearance: float = CLEARANCE
    """Between each open jaw and the part, as far as the stroke allows."""
    widening: float = 0.0
    """The most by which the closed jaws' opening may exceed `width`: see `Hand.widening`."""

    def opening(self, hand: Hand) -> float:
        """How far the jaws open for it."""
        return min(self.width + self.widening + 2 * self.clearance, hand.stroke)

    def part_from_open_tcp(self, hand: Hand) -> Pose:
        """Where the hand goes: with the part midway between the open jaws."""
        return self.part_from_tcp @ Pose.from_translation(
            (hand.middle(self.width + self.widening - self.opening(hand)), 0, 0)
        )


def propose_grasps(surface: Mesh, hand: Hand, down: ArrayLike = (0, 0, -1), floor: float = 0.004) -> list[Grasp]:
    """Grasps that come along `down`, a direction in the part's frame; the best first.

    The finger tips stay `floor` above the part's lowest point. Each is also given with the hand turned round.
    """
    return list(_proposed(surface, hand, tuple(np.round(np.divide(down, np.linalg.norm(down)), 4).tolist()), floor))


@lru_cache(maxsize=64)
def _proposed(surface: Mesh, hand: Hand, direction: tuple[float, ...], floor: float) -> list[Grasp]:
    down = np.divide(direction, np.linalg.norm(direction))
    grasps = _with_cup(surface, hand, down) if hand.is_cup else _with_jaws(surface, hand, down, floor)
    return sorted((turned for grasp in grasps for turned in _turned(grasp, hand)), key=lambda grasp: grasp.cost)


def taught_grasps(model: Model, hand: Hand, mark: str) -> list[Grasp]:
    """A mark and its equals, by the part's and the gripper's symmetry. None, if the gripper would close on nothing."""
    part_from_tcp = model.marks[mark] @ hand.flange_from_tcp
    points = part_from_tcp.inverse().apply(_skin(model.surface)[0])
    between = (np.abs(points[:, 1]) < hand.pad[0] / 2) & (points[:, 2] > -hand.pad[1])
    if hand.is_cup:
        is_on, width = bool((np.linalg.norm(points, axis=1) < hand.pad[0] / 3).any()), 0.0
    else:
        xs = points[between & (points[:, 2] < 0), 0]
        is_on = xs.size > 0 and np.abs(xs - hand.middle(hand.stroke)).max() < hand.stroke / 2 + CLEARANCE
        width = float(np.ptp(xs)) if is_on else 0.0
        is_on &= width <= hand.stroke - 2 * LEAST_CLEARANCE
        part_from_tcp @= Pose.from_translation((xs.min() + width / 2 - hand.middle(width) if is_on else 0, 0, 0))
    widening = hand.widening(width, -float(points[:, 2].min()))
    equals = [Grasp(turn @ part_from_tcp, width, mark=mark, widening=widening) for turn in equal_turns(model)]
    return [turned for grasp in equals for turned in _turned(grasp, hand)] if is_on else []


def equal_turns(model: Model) -> list[Pose]:
    """`part_from_part` that leave it looking the same, the identity first. A round part gets a turn each 30°."""
    symmetry = model.symmetry
    if symmetry.axis is None:
        return [Pose(turn) for turn in symmetry.turns]
    spins = [turn_about(symmetry.centre, symmetry.axis * i * math.pi / 6) for i in range(12)]
    return [Pose(turn) @ spin for turn in symmetry.turns for spin in spins]


def narrowest(surface: Mesh, down: Array) -> float:
    """The least width of the part, across `down`."""
    return float(np.ptp(surface.vertices @ _around(down, 90).T, axis=0).min())


def _turned(grasp: Grasp, hand: Hand) -> list[Grasp]:
    count, middle = CUP_TURNS if hand.is_cup else 2, Pose.from_translation((hand.middle(grasp.width), 0, 0))
    turns = (middle @ Pose.from_rotvec((0, 0, 2 * math.pi * i / count)) @ middle.inverse() for i in range(count))
    return [replace(grasp, part_from_tcp=grasp.part_from_tcp @ turn) for turn in turns]


@lru_cache(maxsize=64)
def _skin(surface: Mesh) -> tuple[Array, Array]:
    """Points and normals. A scanned face is rough, so each normal is the mean of the like ones around it."""
    points, faces = surface.sample(SAMPLES)
    normals = surface.normals[faces]
    around = normals[KDTree(points).query(points, SMOOTHED)[1]]
    alike = np.einsum("nki,ni->nk", around, normals) > math.cos(CREASE)
    sums = np.einsum("nki,nk->ni", around, alike.astype(float))
    return points, sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)


def _around(axis: Array, count: int) -> Array:
    """Directions across an axis, over a half turn."""
    first, second, _ = Pose.looking_at((0, 0, 0), axis).rotation.T
    angles = np.arange(count) * np.pi / count
    return np.outer(np.cos(angles), first) + np.outer(np.sin(angles), second)


def _closing_directions(normals: Array, down: Array) -> Array:
    """Square to the part's upright flats, and then all round."""
    walls = normals[np.abs(normals @ down) < math.sin(FRICTION_CONE)]
    walls = walls - np.outer(walls @ down, down)
    chosen: list[Array] = []
    for flat in largest_flats(walls, np.ones(len(walls)), TURNS) if len(walls) else ():
        alike = walls[np.abs(walls @ flat) > math.cos(SQUARE) * np.linalg.norm(walls, axis=1)]
        mean = np.median(alike * np.sign(alike @ flat)[:, None], axis=0)  # of both sides; a hull's facets stray
        if all(abs(mean @ other) < math.cos(SQUARE) * np.linalg.norm(mean) for other in chosen):
            mean -= (mean @ down) * down
            chosen.append(mean / np.linalg.norm(mean))
    rest = [one for one in _around(down, TURNS) if all(abs(one @ other) < math.cos(SQUARE * 1.5) for other in chosen)]
    return np.array(chosen + rest)


def _with_jaws(surface: Mesh, hand: Hand, down: Array, floor: float) -> list[Grasp]:
    heights = (surface.vertices - surface.centroid) @ down
    tips = np.unique(np.minimum(heights.min() + np.array(DEPTHS), heights.max() - floor))
    tips = tips[tips > heights.min() + DEPTHS[-1] / 2]
    sidesteps = np.arange(-LONGEST_LEVER, LONGEST_LEVER + SIDESTEP / 2, SIDESTEP)
    spots = np.array(list(product(sidesteps, tips))).reshape(-1, 2)
    costs = np.abs(spots[:, 0]) + (tips.max(initial=0) - spots[:, 1]) / 2
    grasps = []
    for closing in _closing_directions(_skin(surface)[1], down):
        axes = np.column_stack([closing, np.cross(down, closing), down])
        if not (upright := _pinches(surface, hand, axes, spots, costs)):
            continue
        grasps += upright
        for slant in (*SLANTS, *-SLANTS):  # about the jaws' line, so that they still lie flat on the same faces
            turn = Pose.from_rotvec((slant, 0, 0)).rotation
            raised = np.minimum(spots[:, 1], heights.max() - floor - hand.pad[0] / 2 * abs(math.sin(slant)))
            few = np.abs(spots[:, 0]) < 2.5 * SIDESTEP
            slanted = np.column_stack([spots[:, 0], raised])[few] @ turn[1:, 1:]
            grasps += _pinches(surface, hand, axes @ turn, slanted, costs[few] + SLANT_COST * abs(slant))
    return grasps


def _pinches(surface: Mesh, hand: Hand, axes: Array, spots: Array, costs: Array) -> list[Grasp]:
    """Those that hold, with the TCP's `axes` and its y and z at (n, 2) `spots` from the centre of mass."""
    points, normals = _skin(surface)
    local, slants, grasps = (points - surface.centroid) @ axes, normals @ axes, []
    top = float(local[:, 2].min())
    for (y, z), cost in zip(spots.tolist(), costs.tolist(), strict=True):
        low, high, flaw = _pinch(local, slants, y, z, *hand.pad)
        if flaw >= 1 or (width := high - low) > hand.stroke:
            continue
        widening = hand.widening(width, z - top)
        if (room := (hand.stroke - width - widening) / 2) >= LEAST_CLEARANCE:
            cost += 3 * (flaw * SIDESTEP + max(CLEARANCE - room, 0)) + widening
            origin = surface.centroid + axes @ ((low + high) / 2 - hand.middle(width), y, z)
            grasps.append(Grasp(Pose.from_rotation(axes, origin), width, cost, widening=widening))
    return grasps


@kernel
def _pinch(
    points: Array, normals: Array, y: float, tip: float, width: float, length: float
) -> tuple[float, float, float]:
    """Where pads at `y` that reach down to `tip` meet the surface along x, and a flaw that is under 1 if they hold."""
    low, high, lowest, highest = np.inf, -np.inf, np.inf, -np.inf
    for i in range(len(points)):
        x, aside, under = points[i, 0], abs(points[i, 1] - y) - width / 2, points[i, 2] - tip
        if aside < FINGER_ROOM and under < FINGER_ROOM / 2:
            lowest, highest = min(lowest, x), max(highest, x)
            if aside < 0 and -length < under < 0:
                low, high = min(low, x), max(high, x)
    if not (high > low and low - lowest < OVERHANG and highest - high < OVERHANG):
        return 0.0, 0.0, np.inf
    counts, middles = np.zeros(2, np.int64), np.zeros((2, 2))  # of each jaw's contact; its y and z
    facing, askew = np.empty((2, len(points))), np.empty((2, len(points)))
    for i in range(len(points)):
        if abs(points[i, 1] - y) < width / 2 and -length < points[i, 2] - tip < 0:
            jaw = 1 if normals[i, 0] > 0 else 0
            if abs(normals[i, 0]) > 0.5 and abs(points[i, 0] - (high if jaw else low)) < CONTACT_BAND:
                facing[jaw, counts[jaw]] = abs(normals[i, 0])
                askew[jaw, counts[jaw]] = normals[i, 1] / normals[i, 0]
                middles[jaw, 0] += points[i, 1]
                middles[jaw, 1] += points[i, 2]
                counts[jaw] += 1
    flaw = 0.0
    for jaw in range(2):
        if counts[jaw] < 3:
            return 0.0, 0.0, np.inf
        # A scan rounds a face's rim, and a mean would take those few steep points for a slant of the whole face.
        slant = math.acos(min(float(np.median(facing[jaw, : counts[jaw]])), 1.0))
        turn = math.atan(float(np.median(askew[jaw, : counts[jaw]])))
        flaw = max(flaw, slant / FRICTION_CONE, abs(turn) / SQUARE)
        middles[jaw] /= counts[jaw]
    stagger = math.hypot(middles[1, 0] - middles[0, 0], middles[1, 1] - middles[0, 1])
    return low, high, max(flaw, math.atan2(stagger, high - low + width) / FRICTION_CONE)


def _with_cup(surface: Mesh, hand: Hand, down: Array) -> list[Grasp]:
    points, normals = _skin(surface)
    radius, share = hand.pad[0] / 2, surface.areas.sum() / len(points)
    offsets = points - surface.centroid
    levers = np.linalg.norm(offsets - np.outer(offsets @ down, down), axis=1)
    candidates = np.flatnonzero((normals @ down < -math.cos(CUP_SLANT)) & (levers < LONGEST_LEVER))
    angles = np.arange(8) * np.pi / 4
    grasps: list[Grasp] = []
    for i in candidates[np.argsort(levers[candidates])][:: len(candidates) // 150 + 1]:
        part_from_tcp = Pose.looking_at(points[i], points[i] + down)
        local = part_from_tcp.inverse().apply(points)
        local[:, 2] += local[:, :2] @ (normals[i] @ part_from_tcp.rotation)[:2] / (normals[i] @ down)
        reach = np.hypot(local[:, 0], local[:, 1])
        patch = local[(reach < radius + FINGER_ROOM) & (np.abs(local[:, 2]) < CUP_FLATNESS), :2]
        is_wall = (
            (normals @ normals[i] < math.cos(CUP_SLANT)) & (normals @ normals[i] > -0.5) & (local[:, 2] < FINGER_ROOM)
        )
        if (local[reach < radius + FINGER_ROOM, 2] < -CUP_FLATNESS).any() or is_wall[reach < radius + CUP_PRESS].any():
            continue
        # The patch must reach past the rim all round, and have no hole.
        probes = np.vstack(
            [np.column_stack([np.cos(angles), np.sin(angles)]) * r for r in (radius / 2, radius + 0.002)]
        )
        if np.linalg.norm(probes[:, None] - patch, axis=2).min(axis=1).max() > 1.5 * math.sqrt(share):
            continue
        if all(np.linalg.norm(points[i] - other.part_from_tcp.translation) > SIDESTEP for other in grasps):
            grasps.append(Grasp(part_from_tcp @ Pose.from_translation((0, 0, CUP_PRESS)), 0.0, float(levers[i])))
    return grasps
