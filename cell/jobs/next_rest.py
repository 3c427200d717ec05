"""Which way a scanned part should be laid next, so that a further scan shows what the others could not."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import Pose, turning
from cell.jobs.events import Lay
from cell.learning.from_mesh import stable_rests
from cell.mixture.directions import DIRECTIONS, SIDES
from cell.mixture.model import Model

UP = np.array([0.0, 0.0, 1.0])
STEEP = math.sin(math.radians(35))  # a live search looks from this elevation or higher
SCANNED = 0.5  # views from about a direction, for it to count as seen
NEAR = math.cos(math.radians(20))  # a part is found from this far beyond the directions that were seen
WORTH_A_SCAN = 0.3  # the share of the directions above a stable pose that must be new
OVER = math.cos(math.radians(135))  # a turn by more than this is a turning over


def next_rest(model: Model, tallest: float) -> Array | None:
    """The way up, in the part's frame, of the stable pose that shows most that is unseen; None if none shows much.

    Poses in which it would stand over `tallest` are left out, since the arm does not keep clear of more.
    """
    seen = np.vstack([model.symmetry.alike(direction) for direction in DIRECTIONS[model.scanned >= SCANNED]] or [-UP])
    is_new = (DIRECTIONS @ seen.T).max(axis=1) < NEAR
    ups = [rest[:3] for rest in stable_rests(model.surface, model.symmetry)]
    ups = [up for up in ups if np.ptp(model.surface.vertices @ up) <= tallest]
    shares = [float(is_new[DIRECTIONS @ up > STEEP].mean()) for up in ups]
    return ups[int(np.argmax(shares))] if max(shares, default=0) >= WORTH_A_SCAN else None


def lay_request(model: Model, up: Array, base_from_part: Pose) -> Lay:
    """`base_from_part` is how it lies now."""
    unseen = f"{model.name} can also rest in a way that no scan has shown."
    way = base_from_part.rotation @ up
    side = SIDES[round(math.atan2(-way[1], -way[0]) / (2 * math.pi) * len(SIDES)) % len(SIDES)]
    how = "Turn it upside down" if way[2] < OVER else f"Tip it onto the side that now faces {side}"
    return Lay(f"{unseen} {how}, in the same spot.", model, up, turning(way, UP, np.zeros(3)))
