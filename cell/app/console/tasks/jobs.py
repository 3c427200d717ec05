"""Tasks that run a job: the one that the matching command runs."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field
from typing_extensions import override

from cell.app.console import views
from cell.app.console.desk import Desk
from cell.app.console.playback import Playback, recording_path, unfinished_part
from cell.app.console.tasks.task import Task
from cell.app.inspecting import inspection_title
from cell.app.wording import comparison_text, picked_text
from cell.calibration.board import DEFAULT_BOARD, Board
from cell.calibration.solve import Calibrated
from cell.core.errors import CellError, InputError
from cell.core.files import keep_previous
from cell.core.units import MILLIMETRE
from cell.inspection.inspector import TOLERANCE
from cell.jobs.attachments import attached_models
from cell.jobs.calibrate import thickness_for
from cell.jobs.calibration_live import FEWEST_VIEWS, MOST_VIEWS, VIEWS, calibrate_live
from cell.jobs.events import Found, Lay, Learned, Picked, Query, Turn
from cell.jobs.find_live import locate_live, track_live
from cell.jobs.inspect import Inspected
from cell.jobs.inspect_live import inspect_live
from cell.jobs.learn import checked_name
from cell.jobs.learn_live import learn_live, turn_parts
from cell.jobs.live import new_recording
from cell.jobs.operator import board_on_table, lay_parts
from cell.jobs.pick import pick_live
from cell.jobs.replay import Replayed, replay
from cell.jobs.storing import same_shape
from cell.mixture.model import Model
from cell.runs.recording import Recording
from cell.station.arm import Reading
from cell.station.destinations import checked

MOST_REASONS = 1000  # lines under a replay's verdict
RESULTS = Calibrated | Learned | Found | Replayed


class Calibrate(Task):
    """Calibrate, and use the result."""

    title = "Calibrating"
    board: str = DEFAULT_BOARD
    thickness_mm: float = Field(0, ge=0, le=200)
    views: int = Field(VIEWS, ge=FEWEST_VIEWS, le=MOST_VIEWS)

    @override
    def run(self, desk: Desk) -> None:
        board, settings = Board.parse(self.board), desk.load_settings()
        if not (path := settings.calibration_path):
            raise InputError(
                f"The settings name no calibration file. Add `calibration: calibration.yaml` to {settings.source}."
            )
        warning = f"{path} is replaced once the new calibration has succeeded."
        if path.exists() and not desk.ask("Replace the calibration?", warning, "Calibrate again"):
            return
        if desk.station and desk.station.settings.text == settings.text:
            desk.recalibrate(calibrated=False)
        else:
            desk.connect(calibrated=False)
        try:
            self._calibrate(desk, board, path)
        except Exception:
            desk.attempt(desk.recalibrate)  # the job's own failure is the one to show
            raise
        desk.recalibrate()

    def _calibrate(self, desk: Desk, board: Board, path: Path) -> None:
        station = desk.cell()
        thickness = thickness_for(station.settings, self.thickness_mm * MILLIMETRE)
        recording = new_recording(station.settings, "calibrate")
        job = calibrate_live(station, board, recording, views=self.views, thickness=thickness, stop=desk.ending)
        next(job)  # the operator agrees to the plan before the simulated table is touched
        with board_on_table(station.simulation, board):
            result = _follow(desk, job)
        if isinstance(result, Calibrated):
            keep_previous(path)
            result.calibration.save(path)
            assert result.calibration.verdict
            for remark in result.calibration.verdict.notes:
                desk.display.note(remark)
            advice = "" if station.simulation else " Take the board away."
            desk.display.note(f"Calibrated, and saved as {path.name}.{advice}")


class Learn(Task):
    """Scan a new part, or `add` a scan to a known one."""

    title = "Learning"
    name: str
    turns: bool = True
    add: bool = False
    """The scan is added to the library's part of that name."""
    views: int | None = None

    @override
    def run(self, desk: Desk) -> None:
        name, station = checked_name(self.name.strip(), "part"), desk.cell()
        if name in desk.library.shelves().models and not self.add:
            raise InputError(f"The library has a part {name!r} already. Choose another name, or add a scan to it.")
        resume = desk.library.model(name) if self.add else None
        path = new_recording(station.settings, "learn")
        job = learn_live(station, name, path, views=self.views, resume=resume, turns=self.turns, stop=desk.ending)
        _learn(desk, job, resume)


class Continue(Task):
    """Go on with a scan that was interrupted."""

    title = "Learning"
    recording: str

    @override
    def run(self, desk: Desk) -> None:
        path, station = recording_path(desk.recordings, self.recording), desk.cell()
        playback = Playback.of(desk.recordings, self.recording)
        if not (name := unfinished_part(playback.recording)):
            raise InputError(f"{path.name} is not of an interrupted scan. Choose one that is, or scan anew.")
        current = desk.library.shelves().models.get(name)
        if current and not any(same_shape(current, base) for base in playback.models):
            warning = f"The library's {name} will give way to what this scan learns. Its file is kept."
            if not desk.ask("Replace the part?", warning, "Continue the scan"):
                return
        _learn(desk, learn_live(station, name, path, continuing=True, stop=desk.ending), current)


class Locate(Task):
    """Locate the library's parts, and perhaps `hover` over a mark."""

    title = "Locating"
    hover: str | None = None
    height_mm: float = Field(50, ge=10, le=300)

    @override
    def run(self, desk: Desk) -> None:
        station, models, height = desk.cell(), _all_parts(desk), self.height_mm * MILLIMETRE
        path = new_recording(station.settings, "locate")
        job = locate_live(station, models, path, hover=self.hover, height=height, stop=desk.ending)
        if isinstance(found := _follow(desk, job), Found) and found.final:
            desk.display.note(f"Found {', '.join(one.name for one in found.sightings) or 'no known part'}.")


class Teach(Task):
    """Locate a part, and bring the open gripper above it."""

    title = "Going above the part"
    part: str

    @override
    def run(self, desk: Desk) -> None:
        station, models = desk.cell(), _all_parts(desk)
        station.picker.require_empty()
        path = new_recording(station.settings, "locate")
        job = locate_live(station, models, path, then=f"bring the open gripper above {self.part}", stop=desk.ending)
        if isinstance(found := _follow(desk, job), Found) and found.final:
            if not (sightings := [one for one in found.sightings if one.name == self.part]):
                raise CellError(f"{self.part} was not found. Lay it in the work area.")
            station.picker.present(sightings[0])
            desk.display.note(f"The gripper is above {self.part}. Jog it down in slow mode, then mark the grasp.")


class Pick(Task):
    """Pick a part, and put it back or in a place."""

    title = "Picking"
    part: str
    grasp: str = ""
    place: str = ""

    @override
    def run(self, desk: Desk) -> None:
        station, models = desk.cell(), _all_parts(desk)
        to = {self.part: str(checked(station.settings, self.place))} if self.place else None
        path, name = new_recording(station.settings, "pick"), desk.library.model(self.part).name
        job = pick_live(station, models, path, to=to, only=name, grasp=self.grasp or None, stop=desk.ending)
        if not isinstance(_follow(desk, job, Picked), Picked):
            desk.display.note(f"No {name} was picked.")


class Track(Task):
    """Track the library's parts until told to finish."""

    title = "Tracking"
    stay: bool = False

    @override
    def run(self, desk: Desk) -> None:
        station, models = desk.cell(), _all_parts(desk)
        path = new_recording(station.settings, "track")
        try:
            _follow(desk, track_live(station, models, path, stay=self.stay, stop=desk.ending))
        finally:
            desk.display.clear()  # the parts may move on


class Inspect(Task):
    """Compare the part on the table with its model."""

    title = "Inspecting"
    part: str
    tolerance_mm: float = TOLERANCE / MILLIMETRE
    turns: bool = True

    @override
    def run(self, desk: Desk) -> None:
        station, model, tolerance = desk.cell(), desk.library.model(self.part), self.tolerance_mm * MILLIMETRE
        desk.display.clear([model])
        path = new_recording(station.settings, "inspect")
        job = inspect_live(station, model, path, tolerance=tolerance, turns=self.turns, stop=desk.ending)
        if isinstance(inspected := _follow(desk, job, Inspected), Inspected):
            desk.display.note(f"Inspected {inspection_title(inspected.inspection)}.")
            desk.display.show_report(views.inspection_report(inspected.inspection) | {"recording": path.name})


class Replay(Task):
    """Run a recorded job again, and report what differs."""

    title, moves = "Replaying", False
    recording: str

    @override
    def run(self, desk: Desk) -> None:
        path = recording_path(desk.recordings, self.recording)
        desk.display.clear(attached_models(Recording(path)))
        try:
            result = _follow(desk, replay(path, most_examples=MOST_REASONS, stop=desk.ending), live=False)
        finally:
            desk.display.clear()
        if isinstance(result, Replayed):
            desk.display.note(f"Replayed {path.name}: {comparison_text(result.comparison)}.")
            desk.display.show_report(views.replay_report(result))


def _follow(desk: Desk, job: Iterator[Any], kind: Any = RESULTS, *, live: bool = True) -> object:
    """Show a job's events, put its requests to the operator, and return its last result of that `kind`."""
    events: Any = job
    spot = desk.cell().layout.spot if live else None
    result = None
    with closing(events):
        for event in events:
            if isinstance(event, Turn):
                _have_it_turned(desk, event)
            elif isinstance(event, Lay):
                _have_it_laid(desk, event)
            elif isinstance(event, Query) and desk.ask("Is it the same part?", event.question, "It is the same part"):
                event.yes.set()
            elif isinstance(event, kind):
                result = event
            if live and (frame := getattr(event, "frame", None)):
                desk.display.reading = Reading(frame.joints, frame.time)
            if isinstance(event, Picked):
                desk.display.note(picked_text(event))
            desk.display.follow(event, spot)
            desk.run_errands()
    return result


def _learn(desk: Desk, job: Iterator[object], in_place_of: Model | None) -> None:
    desk.display.clear()
    if isinstance(learned := _follow(desk, job), Learned):
        name, previous = desk.library.store(learned.model, in_place_of)
        kept = f" The previous version is kept as {previous}." if previous else ""
        desk.display.note(f"Learned {name} from {learned.views} views.{kept}")
        if name != learned.model.name:
            desk.display.fail(f"Another job stored {learned.model.name} during the scan. This one is called {name}.")


def _have_it_turned(desk: Desk, turn: Turn) -> None:
    if simulation := desk.cell().simulation:
        if desk.ask("Turn the part", turn.request, "Turn the simulated part", "Finish without"):
            turn_parts(simulation, turn)
    elif desk.ask("Turn the part", turn.request, "Turned, and hands are clear", "Finish without"):
        turn.done.set()


def _have_it_laid(desk: Desk, lay: Lay) -> None:
    simulation = desk.cell().simulation
    with desk.display.showing_rest(lay):
        yes = "Lay the simulated part" if simulation else "Laid, and hands are clear"
        is_agreed = desk.ask("Lay the part over", lay.request, yes, "Finish without")
    if is_agreed and simulation:
        lay_parts(simulation, lay)
    elif is_agreed:
        lay.done.set()


def _all_parts(desk: Desk) -> list[Model]:
    if not (models := list(desk.library.shelves().models.values())):
        raise InputError("The library is empty. Learn a part first.")
    desk.display.clear(models)
    return models
