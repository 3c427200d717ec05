"""Marks: tool poses that travel with a part. One is only as good as the knowledge of where the part lay."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cell.core.documents import choices
from cell.core.errors import CellError, InputError
from cell.finding.sighting import SURE, Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs.learn import checked_name
from cell.jobs.looking_again import sightings_of
from cell.jobs.storing import change_model, share_a_frame
from cell.jobs.whereabouts import LOCATE_FIRST, Whereabouts
from cell.mixture.model import Model
from cell.station.coverage import in_picture
from cell.station.sections import direction
from cell.station.station import Station

LONGEST_TOOL = 0.5
TOOL_SLACK = 0.03  # metres by which a tool may be longer than the settings say
SAME_PLACE, SIGMAS = 0.001, 4
"""Two sightings are of one place if they are within these metres, plus so many times their joint uncertainty."""
PLAIN_VIEW = (0.6, 2.0)  # times the scan's distance; any nearer, the tool may hide the part
FRESH = 1800.0  # seconds for which a part that the camera cannot see is taken to stay put


def taught_pose(station: Station) -> Pose:
    """The flange's pose in the base, where the operator has brought it."""
    if station.motion.parked:
        raise InputError("The arm is parked, so the tool is not on the part. Bring it there, or type the pose.")
    return station.motion.flange()


def part_from_flange(model: Model, lying: Whereabouts, base_from_flange: Pose, station: Station | None = None) -> Pose:
    """The mark for this pose of the flange. Without a station, the tool may be of any usual length."""
    mark = lying.base_from_part.inverse() @ base_from_flange
    tool_length = station.layout.tool_length if station else LONGEST_TOOL
    if (distance := math.dist(mark.translation, model.centre)) > model.diameter + tool_length + TOOL_SLACK:
        raise InputError(
            f"That flange pose is {distance * 1000:.0f} mm from {model.name}, so the tool is not on the part. "
            "Bring the tool to the part; for a typed pose, check its format and its units."
        )
    return mark


def confirm_place(
    model: Model, lying: Whereabouts, mark: Pose, station: Station | None, ask: Callable[[str], bool] | None
) -> None:
    """Raises unless the part still lies there. The camera looks from where it is, and nothing moves.

    Where it cannot tell, the operator is asked. With no one to `ask`, any reason for doubt is a refusal.
    """
    frame = _look(station) if station else None
    if station and frame and _is_seen_there(model, lying, frame, station.table_z):
        return
    doubt = _doubt(model, lying, mark, station, frame)
    if ask and (doubt or station):
        cause = doubt or f"The camera cannot make out {model.name} from here."
        if not ask(f"{cause} Has it lain untouched since {lying.source}?"):
            raise InputError(f"Nothing was marked. {LOCATE_FIRST}")
    elif doubt:
        raise InputError(f"{doubt} {LOCATE_FIRST} If it has not moved, say so with --seen or --as-scanned.")


def with_mark(model: Model, name: str, mark: Pose) -> Model:
    """`mark` is the flange's pose in the part's frame."""
    return replace(model, marks={**model.marks, checked_name(name, "mark"): mark})


def store_mark(path: Path, model: Model, name: str, mark: Pose, *, overwrite: bool) -> None:
    """`model` is the file's as it was read. What other jobs have stored in it since then stays."""

    def marked(current: Model) -> Model:
        if not share_a_frame(current, model):
            raise CellError(f"{path} has been replaced by another model meanwhile. {LOCATE_FIRST}")
        check_mark_name(current, name, overwrite=overwrite)
        return with_mark(current, name, mark)

    change_model(path, marked)


def remove_mark(path: Path, name: str) -> None:
    """The model's previous version still has it."""

    def unmarked(model: Model) -> Model:
        if name not in model.marks:
            raise InputError(f"{model.name} has no mark {name!r}. {choices(name, model.marks) if model.marks else ''}")
        return replace(model, marks={key: pose for key, pose in model.marks.items() if key != name})

    change_model(path, unmarked)


def check_mark_name(model: Model, name: str, *, overwrite: bool) -> None:
    """Raises if the name is unfit or taken."""
    if checked_name(name, "mark") in model.marks and not overwrite:
        raise InputError(f"{model.name} has a mark {name!r} already. Choose another name, or pass --overwrite.")


def _look(station: Station) -> Frame | None:
    try:
        return station.look() if station.calibration else None
    except CellError:  # so close to a part, the image may well be dark or blurred
        return None


def _is_seen_there(model: Model, lying: Whereabouts, frame: Frame, table_z: float) -> bool:
    """Raises if it is surely seen elsewhere."""
    gaps = []
    for seen in sightings_of(model, [frame], table_z):
        assert seen.base_from_part
        gap = model.diameter * model.apart(seen.base_from_part.matrix[None], lying.base_from_part.matrix)[0]
        is_there = gap <= SAME_PLACE + SIGMAS * math.hypot(seen.position_uncertainty, lying.uncertainty)
        if is_there and _is_unrivalled(seen):
            return True
        if seen.probability >= SURE and not is_there:
            gaps.append(gap)
    if gaps:
        raise InputError(f"{model.name} has moved by {min(gaps) * 1000:.0f} mm since {lying.source}. {LOCATE_FIRST}")
    return False


def _is_unrivalled(seen: Sighting) -> bool:
    """A stranger would hardly fit at the very pose that was expected, so only the part's other poses can mislead."""
    return seen.probability >= SURE * (seen.probability + sum(other.probability for other in seen.alternatives))


def _doubt(model: Model, lying: Whereabouts, mark: Pose, station: Station | None, frame: Frame | None) -> str | None:
    """Why the part may not be there, though the camera does not see it elsewhere."""
    centre, radius = lying.base_from_part.apply(model.centre), model.diameter / 2
    if frame and frame.lens and frame.base_from_camera:
        distance = math.dist(centre, frame.base_from_camera.translation) / model.distance
        framed = in_picture(frame.lens, frame.base_from_camera, centre[None], radius)[0]
        if framed and PLAIN_VIEW[0] < distance < PLAIN_VIEW[1]:
            return f"The camera faces the place of {model.name}, and does not see it."
    if station:
        axis = mark.rotation @ direction(station.settings.tool.points_along)
        if np.linalg.norm(np.cross(model.centre - mark.translation, axis)) > radius:
            return f"The tool points past the place where {model.name} was last seen."
    if lying.recording and (age := time.time() - lying.recording.path.stat().st_mtime) > FRESH:
        return f"{model.name} was last seen {age / 60:.0f} minutes ago."
    return None
