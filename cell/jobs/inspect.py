"""Inspecting a part in a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from cell.core.arrays import Array
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.inspection.inspector import TOLERANCE, Examination, Inspector, evenly
from cell.inspection.result import Difference, Inspection
from cell.jobs.events import Notice, stopped
from cell.jobs.learn import scans_in
from cell.jobs.reading import Stopwatch, remarks_on, table_of
from cell.mixture.model import Model
from cell.runs.formats.parsing import parsing
from cell.runs.source import Run


@dataclass(frozen=True, eq=False)
class Inspected:
    """The last event of an inspection. `frames` holds those of `inspection.views`."""

    inspection: Inspection
    frames: Mapping[int, Frame]
    seconds: float


def inspect_run(
    run: Run, model: Model, *, table_z: float | None = None, tolerance: float = TOLERANCE, stop: Event | None = None
) -> Iterator[Notice | Inspected]:
    """The part lies still, but for the turns that a live job noted in its recording."""
    inspector, stopwatch, examinations = (
        Inspector(model, table_of(run, table_z), tolerance),
        Stopwatch(),
        list[Examination](),
    )
    yield from remarks_on(run, table_z)
    turns = _turns_in(run)
    for number, scan in enumerate(scans_in(run)):
        if stopped(stop):
            return
        frames = {index: run[index] for index in evenly(scan)}
        if len(frames) < len(scan):
            yield Notice(f"Of {len(scan)} frames, {len(frames)} evenly spread ones are used.")
        if frames or not len(run):  # an interrupted job may end on an empty scan
            with stopwatch.running():
                examinations += inspector.examine_all(frames, expected_after(examinations, turns.get(number, 0.0)))
    yield concluded(inspector, examinations, stopwatch)


def concluded(inspector: Inspector, examinations: Sequence[Examination], stopwatch: Stopwatch) -> Inspected:
    """The last event."""
    with stopwatch.running():
        inspection = inspector.conclude(examinations)
    frames = {number: view.frame for one in examinations for number, view in one.views.items()}
    return Inspected(inspection, frames, stopwatch.seconds)


def expected_after(examinations: Sequence[Examination], turn: float) -> Array | None:
    """The part's rotation in the base, once it is turned by this yaw from how it last lay."""
    last = next((one.alignment for one in reversed(examinations) if one.alignment), None)
    return (Pose.from_rotvec((0, 0, turn)) @ last.placing.base_from_part).rotation if last else None


def inspected_line(inspected: Inspected) -> dict[str, Any]:
    """What `--json` prints and a recording keeps."""
    found = inspected.inspection
    return vars(found) | {
        "differences": [vars(one) for one in found.differences],
        "doubts": [vars(one) for one in found.doubts],
        "views": [{"frame": number, "camera_from_part": pose} for number, pose in found.views.items()],
        "ms": inspected.seconds * 1000,
    }


def recorded_inspection(run: Run) -> Inspection | None:
    """What a live inspection came to, unless it was interrupted."""
    if not (line := next((note for note in _notes_in(run) if "verdict" in note), None)):
        return None

    def differences(key: str) -> tuple[Difference, ...]:
        return tuple(
            Difference(one["kind"], np.reshape(one["place"], 3) * 1.0, float(one["size"]), tuple(one["frames"]))
            for one in line[key]
        )

    with parsing(str(run.path), "result"):
        return Inspection(
            str(line["name"]),
            line["verdict"],
            float(line["tolerance"]),
            tuple(map(str, line["reasons"])),
            differences("differences"),
            differences("doubts"),
            line["scale"] and float(line["scale"]),
            line["scale_uncertainty"] and float(line["scale_uncertainty"]),
            float(line["seen"]),
            line["base_from_part"] and Pose.from_matrix(line["base_from_part"]),
            {int(view["frame"]): Pose.from_matrix(view["camera_from_part"]) for view in line["views"]},
        )


def _turns_in(run: Run) -> dict[int, float]:
    """The yaw that the operator was asked for before each scan."""
    with parsing(str(run.path), "result"):
        return {int(note["scan"]): float(note["turn"]) for note in _notes_in(run) if "turn" in note}


def _notes_in(run: Run) -> list[Mapping[str, Any]]:
    if not (run.job and run.job.name == "inspect"):
        return []
    from cell.runs.recording import Recording  # folders do without mcap

    return [result.values for result in Recording(run.path).results()]
