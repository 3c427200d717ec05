"""What the page may ask for. Each task checks its own fields, and calls the job that the matching command calls."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cell.app.console import views
from cell.app.console.desk import Desk, Shift
from cell.app.console.playback import Playback, recording_path
from cell.calibration.board import DEFAULT_BOARD, Board
from cell.calibration.solve import Calibrated
from cell.core.errors import InputError
from cell.jobs import marks
from cell.jobs.attachments import attached_models
from cell.jobs.calibration_live import FEWEST_VIEWS, MOST_VIEWS, VIEWS, calibrate_live, lay_board
from cell.jobs.events import Found, Learned, Turn
from cell.jobs.find_live import locate_live, track_live
from cell.jobs.learn import checked_name
from cell.jobs.learn_live import learn_live, turn_parts
from cell.jobs.live import new_recording
from cell.jobs.replay import Replayed, replay
from cell.mixture.model import Model
from cell.runs.formats.vendors import pose_format
from cell.runs.recording import Recording
from cell.station.arm import Reading

MILLIMETRE, DEGREE = 1e-3, math.pi / 180
TOOL_SLACK = 0.03
SPIN = 0.4  # radians a second


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    title: ClassVar[str]
    moves: ClassVar[bool] = True
    """Such a task needs its page to stay, and is refused while the cell is stopped."""

    def submit(self, desk: Desk, page: str) -> None:
        desk.begin(Shift(self.title, partial(self.run, desk), page if self.moves else None))

    def run(self, desk: Desk) -> None:
        raise NotImplementedError


class Connect(Task):
    title, moves = "Connecting", False

    def run(self, desk: Desk) -> None:
        desk.connect()


class Jog(Task):
    title = "Jogging"
    kind: Literal["joint", "shift", "turn"]
    axis: int = Field(ge=0)
    amount: float
    """Millimetres or degrees."""

    def run(self, desk: Desk) -> None:
        station = desk.cell()
        by_kind = {"joint": station.layout.body.units, "shift": np.full(3, MILLIMETRE), "turn": np.full(3, DEGREE)}
        units = by_kind[self.kind]
        if self.axis >= len(units):
            raise InputError(f"There is no axis {self.axis}. Give 0 to {len(units) - 1}.")
        amount = self.amount * units[self.axis]
        if self.kind == "joint":
            station.motion.jog_joint(self.axis, amount)
        else:
            station.motion.jog(**{self.kind: np.eye(3)[self.axis] * amount})


class Look(Task):
    title = "Going above the work area"

    def run(self, desk: Desk) -> None:
        station = desk.cell()
        station.motion.ensure_homed()
        view = station.planner.nearest((0, 0, 1), start=station.motion.joints())
        station.motion.move(view.joints, "bring the camera above the work area")


class Park(Task):
    title = "Parking"

    def run(self, desk: Desk) -> None:
        desk.cell().motion.home()
        desk.cell().motion.park()
        desk.display.note("The arm is parked.")


class Release(Task):
    title, moves = "Releasing", False

    def run(self, desk: Desk) -> None:
        motion = desk.cell().motion
        warning = "The arm is not parked. It will fall when its torque goes off."
        if motion.parked or desk.ask("Are you holding the arm?", warning, "I am holding it"):
            motion.release(supported=True)
            desk.display.note("The torque is off.")


class Calibrate(Task):
    title = "Calibrating"
    board: str = DEFAULT_BOARD
    thickness_mm: float = Field(0, ge=0, le=200)
    views: int = Field(VIEWS, ge=FEWEST_VIEWS, le=MOST_VIEWS)

    def run(self, desk: Desk) -> None:
        board, settings = Board.parse(self.board), desk.load_settings()
        if not (path := settings.calibration_path):
            raise InputError(
                f"The settings name no calibration file. Add `calibration: calibration.yaml` to {settings.source}."
            )
        warning = f"{path} is replaced once the new calibration has succeeded."
        if path.exists() and not desk.ask("Replace the calibration?", warning, "Calibrate again"):
            return
        try:
            desk.connect(calibrated=False)
            if (station := desk.cell()).simulation:
                lay_board(station.simulation, board)
            recording, thickness = new_recording(settings, "calibrate"), self.thickness_mm * MILLIMETRE
            job = calibrate_live(station, board, recording, views=self.views, thickness=thickness, stop=desk.ending)
            if isinstance(result := follow(desk, job), Calibrated):
                result.calibration.save(path)
                assert result.calibration.verdict
                for remark in result.calibration.verdict.notes:
                    desk.display.note(remark)
                desk.display.note(f"Calibrated, and saved as {path.name}. Take the board away.")
        except Exception:
            desk.attempt(desk.connect)  # the job's own failure is the one to show
            raise
        desk.connect()


class Learn(Task):
    title = "Learning"
    name: str
    turns: bool = True
    add: bool = False
    """The scan is added to the library's part of that name."""
    views: int | None = None

    def run(self, desk: Desk) -> None:
        name, station = checked_name(self.name.strip(), "part"), desk.cell()
        if name in desk.library.shelves().models and not self.add:
            raise InputError(f"The library has a part {name!r} already. Choose another name, or add a scan to it.")
        resume, path = desk.library.model(name) if self.add else None, new_recording(station.settings, "learn")
        job = learn_live(station, name, path, views=self.views, resume=resume, turns=self.turns, stop=desk.ending)
        _learn(desk, job)


class Continue(Task):
    """Go on with a scan that was interrupted."""

    title = "Learning"
    recording: str

    def run(self, desk: Desk) -> None:
        path, station = recording_path(desk.recordings, self.recording), desk.cell()
        if not (name := Playback.of(desk.recordings, self.recording).unfinished_part()):
            raise InputError(f"{path.name} is not of an interrupted scan. Choose one that is, or scan anew.")
        warning = f"The library's {name}, with its marks, will give way to what this scan learns."
        if name not in desk.library.shelves().models or desk.ask("Replace the part?", warning, "Continue the scan"):
            _learn(desk, learn_live(station, name, path, continuing=True, stop=desk.ending))


class Mark(Task):
    title, moves = "Marking", False
    part: str
    name: str
    pose: str = ""
    pose_format: str = "ros"

    def run(self, desk: Desk) -> None:
        model, name = desk.library.model(self.part), self.name.strip()
        warning = f"{model.name} has a mark called {name} already."
        if name in model.marks and not desk.ask("Replace the mark?", warning, "Replace it"):
            return
        lying = marks.last_seen(model, desk.recordings)
        if self.pose.strip():
            base_from_flange, tool = pose_format(self.pose_format).parse(self.pose), marks.LONGEST_TOOL
        else:
            station = desk.cell()
            base_from_flange = station.layout.chain.forward(station.motion.joints())
            tool = station.settings.tool.length_mm * MILLIMETRE + TOOL_SLACK
        desk.library.store(marks.with_mark(model, name, base_from_flange, lying.base_from_part, tool))
        desk.display.note(f"Marked {name} on {model.name}, lying as in {Path(lying.source).name}.")


class Locate(Task):
    title = "Locating"
    hover: str | None = None
    height_mm: float = 50

    def run(self, desk: Desk) -> None:
        station, models, height = desk.cell(), _all_parts(desk), self.height_mm * MILLIMETRE
        path = new_recording(station.settings, "locate")
        job = locate_live(station, models, path, hover=self.hover, height=height, stop=desk.ending)
        if isinstance(found := follow(desk, job), Found) and found.final:
            desk.display.note(f"Found {', '.join(one.name for one in found.sightings) or 'no known part'}.")


class Track(Task):
    title = "Tracking"
    stay: bool = False

    def run(self, desk: Desk) -> None:
        station, models = desk.cell(), _all_parts(desk)
        path = new_recording(station.settings, "track")
        try:
            follow(desk, track_live(station, models, path, stay=self.stay, stop=desk.ending))
        finally:
            desk.display.clear()  # the parts may move on


class Replay(Task):
    title, moves = "Replaying", False
    recording: str

    def run(self, desk: Desk) -> None:
        path = recording_path(desk.recordings, self.recording)
        desk.display.clear(attached_models(Recording(path)))
        try:
            result = follow(desk, replay(path, stop=desk.ending), live=False)
        finally:
            desk.display.clear()
        if isinstance(result, Replayed):
            tally = result.comparison
            desk.display.note(
                f"Replayed {path.name}: {tally.differing} of {tally.compared} result(s) differ. The largest "
                f"differences are {tally.position * 1000:.3f} mm and {math.degrees(tally.angle):.3f}°."
            )


class Remove(Task):
    title, moves = "Removing", False
    part: str

    def run(self, desk: Desk) -> None:
        name = desk.library.model(self.part).name
        if desk.ask(f"Remove {name}?", "The cell will no longer look for it. Its file is kept.", "Remove it"):
            desk.display.note(f"Moved {name} to {desk.library.remove(name)}.")
            desk.display.show_scene(None)


class Show(Task):
    part: str

    def submit(self, desk: Desk, page: str) -> None:
        desk.display.show_scene(views.scene(desk.library.model(self.part)))


class Table(Task):
    """The operator's hands, on a simulated cell."""

    action: Literal["place", "clear", "shuffle", "spin", "board"]
    shape: str = ""
    board: str = DEFAULT_BOARD

    def submit(self, desk: Desk, page: str) -> None:
        desk.errands.put(partial(self.run, desk))

    def run(self, desk: Desk) -> None:
        if not (simulation := (station := desk.cell()).simulation):
            raise InputError("This cell is real, so its table is yours to lay.")
        if self.action == "place" and self.shape not in simulation.built_in:
            raise InputError(f"The simulator has no part {self.shape!r:.100}. Choose one from the list.")
        desk.display.found = (), ""
        parts, random = list(simulation.parts()), np.random.default_rng()
        if self.action == "board":
            lay_board(simulation, Board.parse(self.board))
        elif self.action == "spin":
            for name in parts:
                simulation.slide(name, spin=SPIN)
        elif self.action == "shuffle":
            low, high = station.layout.work_area[:, :2]
            for name in parts:
                x, y = low + (high - low) * random.uniform(0.3, 0.7, 2)
                simulation.move(name, x, y, random.uniform(-math.pi, math.pi))
        else:
            simulation.lay_sheet(None)
            for name in parts:
                simulation.remove(name)
            if self.action == "place":
                simulation.place(self.shape)


TASKS: dict[str, type[Task]] = {task.__name__.lower(): task for task in Task.__subclasses__()}


def follow(desk: Desk, job: Iterator[Any], *, live: bool = True) -> object:
    """Show a job's events, put its requests to the operator, and return its last result."""
    events: Any = job
    spot, result = desk.cell().layout.spot if live else None, None
    with closing(events):
        for event in events:
            if isinstance(event, Turn):
                _have_it_turned(desk, event)
            elif isinstance(event, Calibrated | Learned | Found | Replayed):
                result = event
            if live and (frame := getattr(event, "frame", None)):
                desk.display.reading = Reading(frame.joints, frame.time)
            desk.display.follow(event, spot)
            desk.run_errands()
    return result


def _learn(desk: Desk, job: Iterator[object]) -> None:
    desk.display.clear()
    if isinstance(learned := follow(desk, job), Learned):
        desk.library.store(learned.model)
        desk.display.note(f"Learned {learned.model.name} from {learned.views} views.")


def _have_it_turned(desk: Desk, turn: Turn) -> None:
    if simulation := desk.cell().simulation:
        if desk.ask("Turn the part", turn.request, "Turn the simulated part", "Finish without"):
            turn_parts(simulation, turn)
    elif desk.ask("Turn the part", turn.request, "Turned, and hands are clear", "Finish without"):
        turn.done.set()


def _all_parts(desk: Desk) -> list[Model]:
    if not (models := list(desk.library.shelves().models.values())):
        raise InputError("The library is empty. Learn a part first.")
    desk.display.clear(models)
    return models
