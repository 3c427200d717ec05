"""Finding the turns under which a learned part looks the same.

A symmetry claimed in error would hide a wrong pose, so one sure edge without a counterpart refutes it.
"""

import math

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.learning.registration import BELIED, Overlay, Registrar
from cell.mixture.directions import turned_directions
from cell.mixture.model import Model
from cell.mixture.symmetry import Symmetry, turn_about

LEAST_SHARE = 0.6
SLIGHT, GROSS = 3.0, 10.0  # pixels by which a turned surface may protrude, and may if the edges agree
MOST_PROTRUDING = 0.04  # the share of it that may protrude more
FEATURE, MOST_OUTVOTED = 5, 0.04  # edge components without a counterpart that refute a turn; their share
REPEATING = 0.1  # by how much more alike a part must be after a whole fold than after half of one
UNLUCKY = 0.2  # the share of the folds that may lay a bump on a dent; a true feature spoils half of them or more
MOST_FOLDS, ROUND = 24, 0
SAME_TURN = 0.1  # the difference of two rotation matrices' entries within which they are one
ICOSAHEDRAL = 60  # turns: the largest group that has no main axis
ANGLE_ERROR = 0.05  # radians, of a turn that registration finds
ANY_ANGLES = (0.4, 1.0, 1.9, 2.7, 3.6, 4.4, 5.5)  # radians; no part with a few folds fits them all


def find_symmetry(model: Model) -> Symmetry:
    """Of a scanned model, by laying it on itself."""
    registrar = Registrar(model, model)
    turns = [found.fixed_from_moving for found in registrar.overlays(LEAST_SHARE, tries=12) if _agrees(found, 1.5)]
    turns = [turn for turn in turns if turn.angle > 0.2 and can_be_checked(turn, model)]
    symmetry, tried, folded = Symmetry(centre=model.centre), np.empty((0, 3)), []
    for turn in sorted(turns, key=lambda turn: -abs(math.sin(turn.angle))):
        axis, centre = _axis_of(turn, model.centre)
        if (np.abs(tried @ axis) > 0.98).any():
            continue
        tried = np.vstack([tried, axis])
        angles = np.array([other.angle for other in turns if abs(other.as_rotvec() @ axis) > 0.98 * other.angle])
        folds = _folds(registrar, axis, centre, angles)
        if folds == ROUND and symmetry.axis is None:
            symmetry = Symmetry(axis=axis, centre=centre)
        elif folds > 1:
            folded.append((folds, axis, centre))
    return symmetry_group(symmetry, folded)


def _folds(registrar: Registrar, axis: Array, centre: Array, angles: Array) -> int:
    """How many times the part repeats about an axis, given some angles at which it nearly does."""

    def laid(angle: float) -> Overlay:
        return registrar.overlay(turn_about(centre, axis * angle))

    is_round, features = _verdict([laid(angle) for angle in ANY_ANGLES], unlucky=0)
    if is_round:
        return ROUND
    margins = {}
    for folds in range(2, MOST_FOLDS + 1):
        steps = angles * folds / math.tau
        fits = np.abs(steps - steps.round()).min() < ANGLE_ERROR * folds / math.tau
        if not (fits and _agrees(whole := laid(math.tau / folds))):
            continue
        # A flawed surface fits itself the worse the farther it is turned, so the halves on both sides are asked.
        margin = _likeness(whole) - np.mean([_likeness(laid(k * math.pi / folds)) for k in (1, 3)])
        if margin > REPEATING:
            holds, outvoted = _verdict([laid(math.tau * k / folds) for k in range(1, folds)], UNLUCKY)
            if holds and outvoted[features].sum() <= features.sum() / 2:  # what spoils its roundness must repeat
                margins[folds] = margin
    plainest = max(margins, key=margins.__getitem__, default=1)
    return max(
        (folds for folds in margins if margins[folds] > margins[plainest] / 2 and folds % plainest == 0), default=1
    )


def _likeness(overlay: Overlay) -> float:
    return overlay.shared - BELIED * overlay.belied - 2 * overlay.protruding(SLIGHT / 2)


def _agrees(overlay: Overlay, lenience: float = 1.0) -> bool:
    """Whether a turn lays the part on itself. Where its edges say so, flaws of the carved surface are forgiven."""
    if overlay.recoloured > MOST_PROTRUDING * lenience:
        return False
    if overlay.shared >= 0.9 * LEAST_SHARE:
        return overlay.protruding(GROSS) <= MOST_PROTRUDING * lenience + overlay.flaws / 2
    return len(overlay.protrusions) > 0 and overlay.protruding(SLIGHT) <= MOST_PROTRUDING * lenience + overlay.flaws / 2


def can_be_checked(turn: Pose, model: Model) -> bool:
    """No scan vouches for a side that it never saw, such as the one on the table."""
    seen = model.scanned > 0.25
    if len(model.rests) == 1:
        return bool(model.rests[0, :3] @ turn.rotation @ model.rests[0, :3] > 0.99)
    return bool(seen[turned_directions(turn.rotation)][seen].mean() > 0.6)


def _axis_of(turn: Pose, near: Array) -> tuple[Array, Array]:
    """A turn's axis, and the point on it that is nearest to `near`."""
    centre = near + np.linalg.lstsq(np.eye(3) - turn.rotation, turn.apply(near) - near, rcond=1e-3)[0]
    return turn.as_rotvec() / turn.angle, centre


def _verdict(overlays: list[Overlay], unlucky: float) -> tuple[bool, Array]:
    """Whether these turns about one axis are symmetries, and the components that speak against that."""
    repeat, outvoted = edges_repeat(overlays)
    return repeat and sum(not _agrees(overlay) for overlay in overlays) <= unlucky * len(overlays), outvoted


def edges_repeat(overlays: list[Overlay]) -> tuple[bool, Array]:
    """As `_verdict`, by the edges alone. An edge that most of the turns find was only missed by the rest."""
    found = np.array([overlay.partners >= 0 for overlay in overlays])
    missing = np.array([overlay.missing for overlay in overlays]).sum(axis=0)
    outvoted = missing > found.sum(axis=0)
    alone = outvoted & ~found.any(axis=0)
    return bool(alone.sum() < FEATURE and outvoted.sum() <= max(MOST_OUTVOTED * len(outvoted), FEATURE)), outvoted


def symmetry_group(round_or_none: Symmetry, axes: list[tuple[int, Array, Array]]) -> Symmetry:
    """All that the turns about these axes, each given as folds, direction and a point, make together."""
    if round_or_none.axis is not None:
        axis, centre = round_or_none.axis, round_or_none.centre
        for folds, across, point in axes:
            if folds == 2 and abs(across @ axis) < 0.05:
                centre, across = centre + axis * (axis @ (point - centre)), across - axis * (axis @ across)
                return Symmetry(np.array([np.eye(4), turn_about(centre, across * math.pi).matrix]), axis, centre)
        return round_or_none
    if not axes:
        return round_or_none
    across = np.array([np.eye(3) - np.outer(axis, axis) for _, axis, _ in axes])
    offsets = np.einsum("nij,nj->i", across, [point - round_or_none.centre for _, _, point in axes])
    centre = round_or_none.centre + np.linalg.lstsq(across.sum(axis=0), offsets, rcond=1e-3)[0]
    generators = [
        turn_about(centre, axis * 2 * math.pi / folds).matrix for folds, axis, _ in sorted(axes, key=lambda a: -a[0])
    ]
    turns, most_folds = [np.eye(4)], max(folds for folds, _, _ in axes)
    same = min(SAME_TURN, 2 / most_folds)  # under half of what one fold changes
    for turn in turns:  # the list grows until it is closed
        for generator in generators:
            if np.abs(np.array(turns) - generator @ turn)[:, :3, :3].max(axis=(1, 2)).min() > same:
                turns.append(generator @ turn)
        if len(turns) > max(ICOSAHEDRAL, 2 * most_folds):  # axes that close no group: believe the main one alone
            return symmetry_group(round_or_none, [max(axes, key=lambda a: a[0])])
    return Symmetry(np.array(turns), None, centre)
