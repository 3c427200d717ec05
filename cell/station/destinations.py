"""Where a part may be put down: at a pose, on a named spot, or anywhere free in a tray."""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.documents import choices
from cell.core.errors import InputError
from cell.geometry.pose import Pose, turning
from cell.station.grasps import equal_turns
from cell.station.layout import Layout
from cell.station.pick_plan import LEANING
from cell.station.scene import Lying
from cell.station.settings import Settings

Destination = Pose | str
"""`base_from_part`, or the name of a place."""

PITCH = 0.008  # metres between the slots that are tried in a tray
MOST_SLOTS = 24  # along a side
TRAY_ROOM = 0.004  # metres that a part keeps from a tray's sides
YAWS = 8  # that are tried in a place which asks for none
UP = np.array([0.0, 0.0, 1.0])


def checked(settings: Settings, destination: Destination | ArrayLike) -> Destination:
    """A place's name as the settings spell it, or a valid pose."""
    if not isinstance(destination, str):
        return Pose.from_matrix(destination)
    names = {name.lower(): name for name in settings.places}
    if destination not in settings.places and destination.lower() not in names:
        advice = choices(destination, settings.places) if names else "Add it under `places`."
        raise InputError(f"{settings.source} has no place {destination!r}. {advice}")
    return destination if destination in settings.places else names[destination.lower()]


def called(destination: Destination) -> str:
    """What messages call a place or a goal pose."""
    if isinstance(destination, str):
        return f"the place {destination}"
    return f"the pose at {np.rint(destination.translation * 1000).astype(int).tolist()} mm"


def is_exact(settings: Settings, destination: Destination) -> bool:
    """Whether it matters just where the part comes to lie."""
    return not isinstance(destination, str) or settings.places[destination].size_mm is None


def goals(settings: Settings, layout: Layout, destination: Destination, part: Lying) -> list[Pose]:
    """`base_from_part` that would do, the best first. In a place, the part keeps the side on which it lay."""
    if not isinstance(destination, str):
        return [destination @ turn for turn in equal_turns(part.model)]
    place, (low, high) = settings.places[destination], layout.places[destination].box
    level = _levelled(part)
    if place.yaw_deg is None:
        turned = [Pose.from_rotvec((0, 0, 2 * math.pi * i / YAWS)) @ level for i in range(YAWS)]
    else:
        turned = [
            Pose.from_rotvec((0, 0, math.radians(place.yaw_deg))) @ level @ turn for turn in equal_turns(part.model)
        ]
    slots = []
    for pose in turned:
        least, most = part.model.surface.moved(pose).bounds
        if place.size_mm is None:
            middle = (low + high) / 2 - pose.apply(part.model.centre)
            slots.append((0.0, Pose.from_translation((*middle[:2], low[2] - least[2])) @ pose))
            continue
        first, last = (low - least + TRAY_ROOM)[:2], (high - most - TRAY_ROOM)[:2]
        if (first <= last).all():
            counts = np.minimum((last - first) // PITCH + 1, MOST_SLOTS).astype(int)
            xs, ys = (np.linspace(first[i], last[i], counts[i]) for i in (0, 1))
            # Packing into the corner farthest from the base leaves the most room for the next part.
            outward = np.where(low + high < 0, -1, 1)[:2] * (1, 2)
            inner = np.where(outward > 0, least[:2], most[:2])
            slots += [
                (-float(outward @ (inner + xy)), Pose.from_translation((*xy, low[2] - least[2])) @ pose)
                for xy in product(xs, ys)
            ]
    return [pose for _, pose in sorted(slots, key=lambda slot: slot[0])]


def laid_at(part: Lying, spot: Array) -> Pose:
    """`base_from_part` with the part level and resting on that point of a floor, turned no more than that needs."""
    level = turning(part.base_from_part.rotation @ _own_up(part), UP, part.centre) @ part.base_from_part
    foot = np.append(part.centre[:2], part.model.surface.moved(level).bounds[0][2])
    return Pose.from_translation(spot - foot) @ level


def _own_up(part: Lying) -> Array:
    """In its own frame, on the rest that it is nearest to."""
    up = part.base_from_part.rotation[2]
    rests = [rest[:3] for rest in part.model.rests if rest[:3] @ up > math.cos(LEANING[1])]
    return np.asarray(max(rests, key=lambda rest: rest @ up, default=up))


def _levelled(part: Lying) -> Pose:
    """Its rotation on the rest that it is nearest to, with no yaw: its own x, or else its y, over the base's."""
    up = _own_up(part)
    ahead = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
    ahead = ahead - (ahead @ up) * up
    ahead /= np.linalg.norm(ahead)
    return Pose.from_rotation([ahead, np.cross(up, ahead), up])
