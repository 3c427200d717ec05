"""Where the arm should go to calibrate. Nothing here moves it."""

from dataclasses import dataclass, replace

import numpy as np

from cell.calibration.board import Board
from cell.calibration.design import foresee, most_telling
from cell.calibration.estimate import Estimate, Views
from cell.core.arrays import Array
from cell.geometry.chain import Chain
from cell.station.planner import Planner, View

TRIALS, CANDIDATES = 4000, 250
LEAD_IN = 3.0  # degrees or millimetres: more than any backlash
SWEEP, SWEEP_LEGS = np.radians(15), 6


@dataclass(frozen=True, eq=False)
class Visit:
    """A view, and the posture to come from, so that each joint rests on a known side of its play."""

    view: View
    lead_in: Array

    @property
    def approach(self) -> Array:
        return np.sign(self.view.joints - self.lead_in)


def plan_visits(planner: Planner, estimate: Estimate, taken: Views, count: int, start: Array) -> list[Visit]:
    """The safe views of the board that add most to those `taken`, in an order of short travel.

    Candidates are scattered in joint space around the views that scans use. That suits any number of axes, and fits
    the arm where it will work.
    """
    guard, body, random = planner.guard, planner.layout.body, np.random.default_rng(len(taken))
    middle = estimate.base_from_board.translation
    usual = [view.joints for view in planner.reachable(middle) or planner.reachable()] or [start]
    scatter = np.where(body.chain.slides, 0.3 * planner.distance, 0.25) * random.uniform(0.2, 1.2, (TRIALS, 1))
    scatter[:, -1] *= 1 if body.chain.slides[-1] else 4  # rolling the camera keeps the board in view
    joints = random.choice(usual, TRIALS) + random.normal(0, scatter)
    approaches = random.choice([-1.0, 1.0], joints.shape)
    lead_ins = joints - LEAD_IN * body.units * approaches

    safe = guard.allows(joints)
    safe[safe] = guard.allows(lead_ins[safe]) & guard.sees(joints[safe], middle)
    assert taken.chain
    offered = foresee(estimate, _views(taken.board, taken.chain, joints[safe], approaches[safe]))
    useful = np.flatnonzero(offered.seen.any(axis=1))[:CANDIDATES]
    if not len(useful):
        return []
    chosen = useful[most_telling(estimate, taken, replace(offered[useful], mount_guess=taken.mount_guess), count)]
    lead_in_of = {planner.view(joints[i]): lead_ins[i] for i in np.flatnonzero(safe)[chosen]}
    return [Visit(view, lead_in_of[view]) for view in planner.tour(list(lead_in_of), start)]


def plan_sweep(planner: Planner, taken: Views) -> list[View]:
    """To and fro with the last joint that turns, about a view that shows the board well; empty if there is none."""
    chain = planner.layout.chain
    for joint in np.flatnonzero(~chain.slides)[::-1]:
        for middle in taken.joints[np.argsort(-taken.seen.sum(axis=1), kind="stable")]:
            path = middle + np.linspace(-SWEEP, SWEEP, 9)[:, None] * np.eye(len(chain))[joint]
            if planner.guard.allows(path).all():
                return [planner.view(path[-(leg % 2)]) for leg in range(SWEEP_LEGS + 1)]
    return []


def _views(board: Board, chain: Chain, joints: Array, approaches: Array) -> Views:
    unseen = np.full((len(joints), len(board.corners), 2), np.nan)
    return Views(board, np.arange(len(joints)), unseen, chain.frames(joints)[:, -1], chain, joints, approaches)
