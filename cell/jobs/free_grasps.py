"""Grasps for a robot that plans its own moves. Only the gripper is known, so reach is the robot's to check."""

from collections.abc import Sequence

import numpy as np

from cell.geometry.pose import Pose
from cell.station.grasps import propose_grasps
from cell.station.hand import Hand
from cell.station.layout import CLOSE_MARGIN
from cell.station.obstacles import Obstacle
from cell.station.pick_plan import TIP_SPARE
from cell.station.scene import Lying

MOST_GRASPS = 20
TURN_COST = 1e-4  # metres of lever a radian: it only decides between a grasp and the same with the hand turned round


def free_grasps(hand: Hand, part: Lying, others: Sequence[Obstacle], base_from_flange: Pose | None) -> list[Pose]:
    """The flange's poses for the cell's own grasps, at which the wide open gripper touches none of the `others`.

    The best come first; of equals, the one that turns the flange least from where it is.
    """
    down = -part.base_from_part.rotation[2]
    capsules = (*hand.housing, *hand.fingers(hand.stroke))
    ends, radii = np.array([one.ends for one in capsules]), np.array([one.radius for one in capsules])
    ranked = []
    for grasp in propose_grasps(part.model.surface, hand, down, CLOSE_MARGIN + TIP_SPARE):
        base_from_tcp = part.base_from_part @ grasp.part_from_open_tcp(hand)
        if all((other.to_hulls(base_from_tcp.apply(ends)) - radii).min() >= CLOSE_MARGIN for other in others):
            flange = base_from_tcp @ hand.flange_from_tcp.inverse()
            turn = (base_from_flange.inverse() @ flange).angle if base_from_flange else 0.0
            ranked.append((grasp.cost + TURN_COST * turn, flange))
    return [flange for _, flange in sorted(ranked, key=lambda pair: pair[0])[:MOST_GRASPS]]
