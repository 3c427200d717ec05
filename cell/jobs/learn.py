"""Learning from runs or from a mesh. A job ends with a `Learned`, unless it is stopped."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import TypeAlias

from numpy.typing import ArrayLike

from cell.core.errors import CellError, InputError
from cell.geometry.frame import ArmError, Frame
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.jobs.events import Folded, Lay, Learned, Notice, Query, Stage, Turn, stopped
from cell.jobs.reading import Stopwatch, decoded_ahead, remarks_on, table_of
from cell.learning.learner import Learner
from cell.learning.self_check import SelfCheck
from cell.mixture.model import Model
from cell.runs.formats.vendors import metres_per
from cell.runs.source import Run
from cell.runs.video import VIDEO_SUFFIXES

LONGEST_NAME = 100

Progress: TypeAlias = Stage | Notice | Folded | Turn | Lay | Query | Learned


def learn_runs(
    runs: Sequence[Run],
    name: str,
    *,
    table_z: float | None = None,
    box: ArrayLike | None = None,
    resume: Model | None = None,
    stop: Event | None = None,
) -> Iterator[Progress]:
    """Each run shows the part at rest, lying any way. They are merged in the frame of `resume`, or else of the first.

    The recording of a live job knows its table, its box and where each scan begins, and gives the same model again.
    """
    lesson = Lesson(name, resume)
    for run in runs:
        if run.path.suffix.lower() in VIDEO_SUFFIXES and not run[0].base_from_camera:
            raise InputError(
                "Learning needs the camera's poses, and a video has none. Add them with "
                f"`cell import {run.path} --poses TABLE --camera FILE --out scan.mcap`, and learn from that."
            )
        yield from remarks_on(run, table_z)
        options = run.job.options if run.job and run.job.name == "learn" else {}
        for number, scan in enumerate(scans_in(run)):
            learner = Learner(name, table_of(run, table_z), options.get("box") if box is None else box)
            frames = run if len(scan) == len(run) else map(run.__getitem__, scan)
            yield from lesson.fold(learner, decoded_ahead(frames), len(scan), stop)
            if stopped(stop):
                return
            try:
                yield from lesson.absorb(learner, optional=number > 0)
            except CellError as error:
                raise type(error)(f"{run.path}: {error}") from error
    yield lesson.result()


def learn_mesh(path: Path, units: str | None, name: str) -> Iterator[Progress]:
    """From CAD, whose lengths are in `units` unless the file states its own."""
    from cell.learning.from_mesh import model_from_mesh

    mesh, watch = _read_mesh(path, units), Stopwatch()
    yield Stage("Finding the mesh's edges and outline")
    with watch.running():
        model = model_from_mesh(mesh, checked_name(name, "part"))
    yield Learned(model, watch.seconds)


def read_frame(path: Path, units: str | None) -> Model:
    """What is to give a part its frame: a model file, or a mesh."""
    from cell.learning.framing import frame_of

    return Model.load(path) if path.suffix.lower() == ".npz" else frame_of(_read_mesh(path, units))


def in_frame(job: Iterable[Progress], reference: Model) -> Iterator[Progress]:
    """The same job, whose model gets the frame and the marks of `reference`."""
    from cell.learning.framing import align_model

    for event in job:
        if not isinstance(event, Learned):
            yield event
            continue
        yield Stage("Setting the part's frame")
        with (watch := Stopwatch()).running():
            model = align_model(event.model, reference)
        yield replace(event, model=model, seconds=event.seconds + watch.seconds)


def _read_mesh(path: Path, units: str | None) -> Mesh:
    from cell.geometry.mesh_files import STEP_SUFFIXES
    from cell.learning.from_mesh import LARGEST, SMALLEST

    if path.suffix.lower() in STEP_SUFFIXES:
        units = None
    elif not units:
        raise InputError(f"{path} states no unit. Pass --units, such as mm.")
    mesh = Mesh.load(path, metres_per(units or "m"))
    if units and not SMALLEST < mesh.diameter < LARGEST:
        raise InputError(f"Read in {units}, {path} is {mesh.diameter * 1000:.3g} mm across. Check --units.")
    return mesh


def scans_in(run: Run) -> list[range]:
    """The frames of each scan. A live job notes where one begins; a number noted again starts that scan afresh."""
    if not (run.job and run.job.name in ("learn", "inspect")):
        return [range(len(run))]
    from cell.runs.recording import Recording  # folders do without mcap

    starts = [(note.values["scan"], note.frame) for note in Recording(run.path).results() if "scan" in note.values]
    ends = [start for _, start in starts[1:]] + [len(run)]
    scans = {str(number): range(start, min(end, len(run))) for (number, start), end in zip(starts, ends, strict=False)}
    return list(scans.values()) or [range(len(run))]


def checked_name(name: str, kind: str) -> str:
    """The name, if it is printable and of a fit length. `kind` is what it names, for the error."""
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"{name!r:.120} cannot name a {kind}. Give 1 to {LONGEST_NAME} printable characters.")
    return name


@dataclass(eq=False)
class Lesson:
    """One part, learned scan by scan."""

    name: str
    model: Model | None = None
    views: int = 0
    scans: int = 0
    base_from_part: Pose = field(default_factory=Pose.identity)
    """How it lay in the latest scan."""
    arm_error: ArmError | None = None
    checks: tuple[SelfCheck, ...] = ()
    watch: Stopwatch = field(default_factory=Stopwatch)

    def __post_init__(self) -> None:
        checked_name(self.name, "part")
        self._resumed = self.model is not None

    def fold(self, learner: Learner, frames: Iterable[Frame], planned: int, stop: Event | None) -> Iterator[Folded]:
        """Give the learner each frame, and report it."""
        for frame in frames:
            with self.watch.running():
                learner.update(frame)
            yield Folded(frame, learner, planned)
            if stopped(stop):
                return

    def absorb(self, learner: Learner, optional: bool) -> Generator[Stage | Notice, None, bool]:
        """Finish a scan and merge it in; say whether that worked. An `optional` scan that fails costs only itself."""
        yield Stage("Polishing the model")
        try:
            with self.watch.running():
                model = scanned = learner.finish()
                check = learner.check()
            if self.model:
                from cell.learning.merging import merge_registered, register  # brings the whole search with it

                yield Stage("Merging the scans")
                with self.watch.running():
                    scanned = scanned.moved(register(self.model, scanned))
                    model = merge_registered(self.model, scanned)
        except CellError as error:
            if not optional:
                raise
            yield Notice(f"A scan of {learner.views} views is left out of the model. {error}")
            return False
        self.model, self.arm_error, self.checks = model, learner.arm_error, (*self.checks, check)
        self.views, self.scans = self.views + learner.views, self.scans + 1
        self.base_from_part = scanned.base_from_part
        if learner.rejected:
            yield Notice(f"Left out {', '.join(learner.rejected)}: what they show does not fit their poses.")
        return True

    def result(self) -> Learned:
        """The model of all scans so far."""
        if not self.model:
            raise InputError("There is nothing to learn from. Give a run.")
        model = replace(self.model, name=self.name)
        return Learned(model, self.watch.seconds, self.views, self.scans, self.arm_error, self._resumed, self.checks)
