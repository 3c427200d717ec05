"""Where a part lies, by the cell's recordings."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cell.core.documents import read_text
from cell.core.errors import InputError
from cell.core.files import atomic_write
from cell.finding.sighting import SURE
from cell.geometry.pose import Pose
from cell.jobs.attachments import GIVEN, LEARNED, attached_models, recorded_sightings
from cell.jobs.learn import scans_in
from cell.jobs.looking_again import sure_sightings
from cell.jobs.storing import share_a_frame
from cell.mixture.model import Model
from cell.runs.recording import Recording

LOCATE_FIRST = "Run `cell locate`, leave the part where it is, and mark it then."
SIGNPOST, LONGEST_SIGNPOST = ".elsewhere", 1 << 20
"""The suffix of a file among the cell's recordings that holds the path of one outside, and its most bytes."""
FUSED_VIEWS = 5  # of a part's last scan, to tell how it lay
CLEARING_JOBS = ("learn", "calibrate")
"""They need the middle of the work area for themselves."""


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Where a part is taken to lie, and on whose word."""

    base_from_part: Pose
    recording: Recording | None = None
    uncertainty: float = 0.0
    """The root mean square error of the position."""

    @property
    def source(self) -> str:
        """What messages call the evidence for this place."""
        return self.recording.path.name if self.recording else "its first scan"


def leave_signpost(recording: Path, place: Path) -> None:
    """Let the cell know of a recording that was made elsewhere. `place` is where it would have gone by default."""
    if recording.suffix != place.suffix or recording.resolve().parent != place.resolve().parent:
        with atomic_write(place.with_suffix(SIGNPOST)) as file:
            file.write(str(recording.resolve()).encode(errors="replace"))


def last_seen(model: Model, folder: Path) -> Whereabouts:
    """By the cell's newest recording that dealt with a part of this name; failing any, by its first scan."""
    cleared_for = None
    for recording in _newest_first(folder):
        try:
            names = [other.name for other in _models_in(recording)]
        except InputError:  # a damaged file says nothing about any part
            continue
        job = recording.job
        if model.name in names or (job and job.options.get("name") == model.name):
            if cleared_for:
                raise InputError(f"{cleared_for} has used the table since {model.name} was last seen. {LOCATE_FIRST}")
            return seen_in(model, recording)
        if job and job.name in CLEARING_JOBS:
            cleared_for = recording.path.name
    return Whereabouts(model.base_from_part)


def seen_in(model: Model, recording: Recording) -> Whereabouts:
    """Where the part lay when a live job ended. Anything short of one sure place is refused."""
    if not any(share_a_frame(model, other) for other in _models_in(recording)):
        raise InputError(
            f"{recording.path} does not hold this model, so where {model.name} lies is unknown. {LOCATE_FIRST}"
        )
    if recording.job and recording.job.name == "pick":
        raise InputError(f"{recording.path} has moved parts, so where {model.name} lies is unknown. {LOCATE_FIRST}")
    if not (recording.job and recording.job.name == "learn"):
        parts = [one for last in deque(recorded_sightings(recording), 1) for one in last if one.name == model.name]
    elif len(scans := scans_in(recording)) == 1 and not attached_models(recording, GIVEN):
        return Whereabouts(model.base_from_part, recording, model.frame_error.position)
    else:  # it has been turned since its first scan
        spread = np.array_split(scans[-1], FUSED_VIEWS)
        parts = sure_sightings(model, [recording[some[0]] for some in spread if len(some)], recording.table_z)
    if len(parts) != 1 or parts[0].probability < SURE or not parts[0].base_from_part:
        raise InputError(f"{recording.path} does not end with just one sure sighting of {model.name}. {LOCATE_FIRST}")
    return Whereabouts(parts[0].base_from_part, recording, parts[0].position_uncertainty)


def _newest_first(folder: Path) -> Iterator[Recording]:
    files = [*folder.glob("*.mcap"), *folder.glob(f"*{SIGNPOST}")]
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True):
        path = Path(read_text(file, LONGEST_SIGNPOST)) if file.suffix == SIGNPOST else file
        if not path.exists():
            raise InputError(f"The recording {path} is gone, so where the parts lie is unknown. {LOCATE_FIRST}")
        try:
            yield Recording(path)
        except InputError:
            continue


def _models_in(recording: Recording) -> list[Model]:
    return attached_models(recording, GIVEN) + attached_models(recording, LEARNED)
