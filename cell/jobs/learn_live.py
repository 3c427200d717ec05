"""Learning on a live cell: scan until views add nothing, have the part turned or laid over, and scan again."""

import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np
from numpy.typing import ArrayLike

from cell.core.errors import CellError, InputError
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs.attachments import LEARNED, attach_models, attached_models
from cell.jobs.events import Lay, Notice, Query, Stage, Turn, stopped
from cell.jobs.learn import Lesson, Progress, scans_in
from cell.jobs.lines import learned_line
from cell.jobs.live import agree, recorded, stored_meanwhile
from cell.jobs.looking_again import is_unmoved, sure_sightings
from cell.jobs.next_rest import lay_request, next_rest
from cell.learning.learner import FEWEST_VIEWS, Learner
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about
from cell.runs.messages import to_json
from cell.runs.recorder import Recorder
from cell.runs.recording import Recording
from cell.runs.source import Job
from cell.station.coverage import Coverage
from cell.station.planner import View
from cell.station.simulation import Simulation
from cell.station.station import Station

MOST_VIEWS = 500
MOST_TURNS, MOST_LAYS = 3, 2  # in one stable pose; and further stable poses
LEARNED_AT_REST = 12
"""The first views load or compile the learner's kernels, which would starve the thread that watches over a move."""
SAME_VIEW = 0.005  # metres between two cameras


def learn_live(
    station: Station,
    name: str,
    recording: Path,
    *,
    table_z: float | None = None,
    views: int | None = None,
    box: ArrayLike | None = None,
    resume: Model | None = None,
    turns: bool = True,
    continuing: bool = False,
    overwrite: bool = False,
    stop: Event | None = None,
) -> Iterator[Progress]:
    """The part lies in the middle of the work area. `views` is the most in one scan.

    When `continuing`, `recording` is an interrupted job's. Its views are learned again, and the arm takes the rest.
    `stop` is heeded between moves; `station.stop()` halts the arm at once.
    """
    station.require_calibration()
    if views is not None and not FEWEST_VIEWS <= views <= MOST_VIEWS:
        raise InputError(f"A scan takes {FEWEST_VIEWS} to {MOST_VIEWS} views, not {views}.")
    if earlier := _interrupted(recording, station) if continuing else None:
        assert earlier.job
        box, table_z = earlier.job.options.get("box"), earlier.table_z
        resume = next(iter(attached_models(earlier)), None)
    lesson, learner = Lesson(name, resume), Learner(name, station.require_table(table_z), box)
    plan = _plan(station, views)
    agree(station, f"scan {name} from up to {len(plan) or views or station.planner.count} views", plan)
    job = Job("learn", {"name": name, "box": learner.box})
    given = [resume] if resume and not earlier else []
    options = {"table_z": learner.table_z, "overwrite": overwrite, "resume": continuing}
    scanning = _Scanning(station, lesson, learner, views, stop)
    if earlier:  # before the recording is opened, so that a refusal leaves it as it is
        yield from scanning.catch_up(earlier)
        if stopped(stop):
            return
    with recorded(station, recording, job, given, **options) as recorder:
        scanning.recorder = recorder
        yield Stage("Scanning")
        yield from scanning.scan_all_sides(turns)
        if stopped(stop):
            return
        learned = lesson.result()
        attach_models(recorder, [learned.model], LEARNED)
        recorder.add_result(learned_line(learned))
    yield learned


def turn_parts(simulation: Simulation, turn: Turn) -> None:
    """Do on a simulated cell what the operator does on a real one."""
    for name in simulation.parts():
        simulation.turn(name, turn.angle)
    turn.done.set()


@dataclass(eq=False)
class _Scanning:
    station: Station
    lesson: Lesson
    learner: Learner
    most: int | None
    stop: Event | None
    number: int = 0
    cameras: list[Pose] = field(default_factory=list)
    """Of the scan under way."""
    recorder: Recorder = field(init=False)
    must_merge: bool = False
    """The scan under way may be of another part than the earlier ones, so it must not just be left out."""

    def catch_up(self, earlier: Recording) -> Iterator[Progress]:
        """Learn from what was recorded, then see what lies on the table now."""
        yield Stage("Learning the recorded views")
        scans = scans_in(earlier)
        for scan in scans:
            yield from self._fold(map(earlier.__getitem__, scan), len(scan))
            if stopped(self.stop):
                return
            if scan is not scans[-1]:
                yield from self.lesson.absorb(self.learner, optional=self.number > 0)
                self._begin(self.number + 1)
        if len(earlier):
            self.must_merge = True
            yield from self._find_the_part_again(earlier[scans[-1][-1]] if scans[-1] else None)

    def _find_the_part_again(self, last: Frame | None) -> Iterator[Progress]:
        """If the part has not moved, the last scan goes on. If it has, that scan is closed and the next begins."""
        station, name, looks = self.station, self.lesson.name, []
        yield Stage("Looking for the part")
        if last and last.joints is not None and not station.motion.manual:
            looks.append(station.look(station.planner.view(last.joints)))
            if is_unmoved(self.learner.model, last, looks[0], self.learner.table_z):
                yield Notice(f"The part has not moved, so the scan goes on after view {len(self.cameras)}.")
                return
        is_kept = bool(last) and (yield from self.lesson.absorb(self.learner, optional=True))
        self._begin(self.number + is_kept)
        if self.lesson.model and self._recognises(self.lesson.model, looks):
            yield Notice(f"{name} has been moved. A new scan is added to the recorded views.")
            return
        then = "be added to the recorded views, if they fit" if self.lesson.model else "take their place"
        unknown = f"The recorded views do not show that what lies on the table now is {name}."
        yield (query := Query(f"{unknown} A new scan would {then}. Is it the same part?"))
        if not (query.yes.is_set() or stopped(self.stop)):
            raise InputError(f"{unknown} The recording is as it was. Put the part back as it lay, or scan it anew.")

    def scan_all_sides(self, turns: bool) -> Iterator[Progress]:
        """All round as the part lies, and then in each further stable pose that shows much that is new."""
        for laid in range(MOST_LAYS + 1):
            if not ((yield from self._scan_all_round(turns)) and (lay := self._next_lay())):
                return
            if turns and laid < MOST_LAYS:
                yield lay
            if not lay.done.is_set():
                yield Notice(f"{lay.request} Then run `cell learn --resume MODEL --overwrite`.")
                return
            self._begin(self.number + 1)
            yield Stage("Scanning")

    def _next_lay(self) -> Lay | None:
        model = self.lesson.model
        assert model
        if (up := next_rest(model, float(np.ptp(self.station.layout.work_area[:, 2])))) is None:
            return None
        return lay_request(model, up, self.lesson.base_from_part)

    def _scan_all_round(self, turns: bool) -> Generator[Progress, None, bool]:
        """Say whether every scan was added to the model, and no turn was declined."""
        spot, seen_from, first = self.station.layout.spot, [], self.number
        while (yield from self._scan()):
            seen_from += self.cameras
            coverage = Coverage.of(seen_from, spot)
            if not coverage.unseen:
                return True
            angle = coverage.best_turn(Coverage.of(self.cameras, spot))
            unseen = f"The sides that face {', '.join(coverage.unseen)} are still unseen."
            turn = Turn(angle or 0.0, f"{unseen} {turn_request(angle or 0.0)}")
            if is_asked := bool(turns and angle and self.number - first < MOST_TURNS):
                yield turn
            if not turn.done.is_set():
                yield Notice(
                    f"{unseen} To add them later, turn the part and run `cell learn --resume MODEL --overwrite`."
                )
                return not is_asked
            turned = turn_about(spot, np.array([0, 0, turn.angle]))
            seen_from = [turned @ camera for camera in seen_from]
            self._begin(self.number + 1)
            yield Stage("Scanning")
        return False

    def _scan(self) -> Generator[Progress, None, bool]:
        """Say whether it was added to the model."""
        if stopped(self.stop):
            return False
        if not self.cameras:
            self.recorder.add_result({"scan": self.number}, self.recorder.frames)
        station, planned = self.station, self.most or self.station.planner.count
        if station.motion.manual:
            yield Notice("Guide the camera around the part, and let it rest for a second at each view.")
            frames = station.rests(max(planned - len(self.cameras), 1))
        else:
            left = [view for view in _plan(station, self.most) if not self._has_taken(view)]
            frames, planned = station.visit(left, "scan"), len(self.cameras) + len(left)
        yield from self._learn_on_the_way(frames, planned)
        if stopped(self.stop):
            return False
        optional, self.must_merge = self.number > 0 and not self.must_merge, False
        try:
            return (yield from self.lesson.absorb(self.learner, optional))
        except CellError:
            if self.number:  # so that the next attempt starts this scan afresh
                self.recorder.add_result({"scan": self.number}, self.recorder.frames)
            raise

    def _learn_on_the_way(self, frames: Iterator[Frame], planned: int) -> Iterator[Progress]:
        """Threads store and learn a view while the arm goes to the next. Both are done before the view is reported.

        The arm stays with this thread, where Ctrl-C arrives.
        """
        ahead = None
        while not stopped(self.stop) and (ahead or self.learner.improving) and (frame := ahead or next(frames, None)):
            by_hand = self.station.motion.manual  # the operator waits for the report before moving on
            warmed_up = self.learner.poses_hold and self.learner.views >= LEARNED_AT_REST
            sets_off = self.learner.improving and warmed_up and not by_hand
            with stored_meanwhile(self.recorder, frame), ThreadPoolExecutor(1, "learner") as thread:
                learning = thread.submit(list, self._fold([frame], planned))
                ahead = next(frames, None) if sets_off else None
            yield from learning.result()

    def _fold(self, frames: Iterable[Frame], planned: int) -> Iterator[Progress]:
        for folded in self.lesson.fold(self.learner, frames, planned, self.stop):
            assert folded.frame.base_from_camera
            self.cameras.append(folded.frame.base_from_camera)
            yield folded

    def _begin(self, number: int) -> None:
        self.number, self.cameras = number, []
        self.learner = Learner(self.lesson.name, self.learner.table_z, self.learner.box)

    def _has_taken(self, view: View) -> bool:
        eye = view.base_from_camera.translation
        return any(math.dist(eye, camera.translation) < SAME_VIEW for camera in self.cameras)

    def _recognises(self, model: Model, frames: list[Frame]) -> bool:
        """In these frames, or else anywhere in the work area."""
        station, table_z = self.station, self.learner.table_z
        if sure_sightings(model, frames, table_z):
            return True
        if station.motion.manual:
            return bool(sure_sightings(model, [station.look()], table_z))
        survey = station.planner.survey(station.motion.joints())
        return bool(sure_sightings(model, list(station.visit(survey.views)), table_z))


def _plan(station: Station, count: int | None) -> list[View]:
    if station.motion.manual:
        return []
    station.motion.ensure_homed()
    return station.planner.around(count=count, start=station.motion.joints())


def turn_request(angle: float) -> str:
    """What the operator is asked, for a yaw in radians."""
    way = "anticlockwise" if angle > 0 else "clockwise"
    return f"Turn the part where it lies by about {abs(math.degrees(angle)):.0f}°, {way} as seen from above."


def _interrupted(path: Path, station: Station) -> Recording:
    recording = Recording(path)
    if not (recording.job and recording.job.name == "learn"):
        raise InputError(f"{path} is not the recording of a live `cell learn`, so there is no scan to continue.")
    if to_json(recording.calibration) != to_json(station.about()["calibration"]):
        raise InputError(
            f"The cell's calibration has changed since {path} was recorded, so its scan cannot go on. "
            "Scan the part anew."
        )
    return recording
