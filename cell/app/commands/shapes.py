"""`cell shapes`."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count, islice
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from cyclopts import App, Parameter, validators

from cell.app.live import DEFAULT_CONFIG
from cell.app.output import AsJson, Overwrite, emit, progress, stderr, stdout
from cell.core.arrays import Image
from cell.core.claims import claim_output
from cell.core.errors import InputError
from cell.core.files import atomic_write
from cell.core.words import counted
from cell.geometry.frame import Frame
from cell.runs.pictures import PICTURE_SUFFIXES, list_folder
from cell.runs.run import open_run
from cell.runs.video import VIDEO_SUFFIXES
from cell.shapes.classifier import UNKNOWN, Method, ShapeModel
from cell.shapes.outline import Outline
from cell.shapes.segment import NoOutlineError, find_outline

command = App(name="shapes", help="Learn and classify silhouettes.")

RUN_SUFFIXES = {*PICTURE_SUFFIXES, *VIDEO_SUFFIXES, ".mcap"}
ALTERNATIVES = 4


@command.command
def train(
    folder: Path,
    /,
    *,
    out: Path,
    method: Method = "cyclic",
    views: int | None = None,
    states: int = 5,
    capture: Annotated[list[str] | None, Parameter(negative="")] = None,
    config: Path = DEFAULT_CONFIG,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Learn silhouettes. Each image shows one object, whole, on a plain background.

    Parameters
    ----------
    folder
        Holds a folder for each class, with its images, videos or recordings, or laid out as a run.
    out
        The model file to write.
    method
        cyclic is the most accurate. The others are the classifiers of the 1994 paper.
    views
        The most models a class: by default 32 for cyclic, and 1 for the others.
    states
        States of each ergodic or left-right HMM, or components of each unordered mixture.
    capture
        First add images of this class to the folder, from the live camera. Repeat it for more classes.
    config
        The cell whose camera --capture uses. The arm does not move.
    """
    claim_output(out, overwrite)
    if capture:
        _capture(folder, capture, config)
    classes = [path for path in list_folder(folder) if path.is_dir()]
    if not classes:
        raise InputError(f"{folder} has no folders. Put each class's images in one of its own: {folder / 'CLASS'}.")
    with progress("Learning silhouettes"):
        examples = {path.name: list(_outlines(path)) for path in classes}
        ShapeModel.train(examples, method, views=views, states=states).save(out)
    counts = {name: len(outlines) for name, outlines in examples.items()}
    if as_json:
        emit({"model": str(out), "method": method, "examples": counts})
    else:
        kinds = counted(len(counts), "class", "classes")
        outlines = counted(sum(counts.values()), "outline")
        stdout.print(f"Learned {kinds} from {outlines}, and wrote {out}.")


@command.command
def classify(
    *pictures: Path,
    model: Path,
    config: Path = DEFAULT_CONFIG,
    frames: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    as_json: AsJson = False,
) -> None:
    """Say which class each image shows, how sure that is, and where the outline lies.

    Parameters
    ----------
    pictures
        Images, run folders, videos or recordings. With none, the live camera, until Ctrl-C.
    model
        A model that `cell shapes train` wrote.
    config
        The cell whose camera to use. The arm does not move.
    frames
        Stop after this many images.
    """
    shapes = ShapeModel.load(model)
    with ExitStack() as devices:
        source: Iterable[Frame]
        if pictures:
            source = chain.from_iterable([open_run(path) for path in pictures])
        else:
            from cell.station.opening import open_cell  # pydantic is slow to load

            source = devices.enter_context(open_cell(config)).frames()
        for number, frame in enumerate(islice(source, frames)):
            began = time.perf_counter()
            line = {"frame": number, "picture": frame.name} | _classified(shapes, frame)
            if as_json:
                emit(line | {"ms": 1e3 * (time.perf_counter() - began)})
            else:
                stdout.print(_sentence(line))


def _classified(shapes: ShapeModel, frame: Frame) -> dict[str, Any]:
    try:
        result = shapes.classify(find_outline(frame.image, frame.mask))
    except NoOutlineError as error:
        return {"name": UNKNOWN, "probability": 1.0, "alternatives": [], "problem": str(error)}
    rivals = list(result.ranking.items())[1 : 1 + ALTERNATIVES]
    line = {
        "name": result.name,
        "probability": result.probability,
        "alternatives": [{"name": name, "probability": probability} for name, probability in rivals if probability],
        "position": result.position,
    }
    if placement := result.placement:
        line |= {"angle": placement.angle, "mirrored": placement.mirrored, **vars(placement)}
    return line


def _sentence(line: dict[str, Any]) -> str:
    words = f"{line['picture'] or line['frame']}: {line['name']}"
    if "problem" in line:
        return f"{words}. {line['problem']}"
    words += " ({:.0%}) at x {:.1f}, y {:.1f}".format(line["probability"], *line["position"])
    if "angle" in line:
        mirrored = "mirrored and " if line["mirrored"] else ""
        words += f", {mirrored}turned {math.degrees(line['angle']):z.1f}° from {line['reference']}"
    rivals = [rival for rival in line["alternatives"] if rival["probability"] >= 0.01]
    return words + "".join(f"; or {rival['name']} ({rival['probability']:.0%})" for rival in rivals)


def _outlines(folder: Path) -> Iterator[Outline]:
    """One class's examples. An image that shows no whole object is left out, with a remark."""
    for path in list_folder(folder):
        if path.suffix.lower() not in RUN_SUFFIXES and path.name.lower() != "images":
            continue
        for number, frame in enumerate(open_run(path)):
            name = frame.name or f"{path.name}, frame {number}"
            try:
                yield find_outline(frame.image, frame.mask, name)
            except NoOutlineError as error:
                stderr.print(f"{folder / name} is left out. {error}")


def _capture(folder: Path, names: list[str], config: Path) -> None:
    from cell.station.opening import open_cell

    if wrong := [name for name in names if not name or name != Path(name).name or name.startswith(".")]:
        raise InputError(f"{wrong[0]!r} cannot name a folder. Choose a plain name for the class.")
    with open_cell(config) as station:
        for name in names:
            while _agrees(f"Place {name} under the camera. Enter takes an image; q and Enter ends this class. "):
                frame = station.look()
                try:
                    find_outline(frame.image, frame.mask)
                except NoOutlineError as error:
                    stderr.print(str(error))
                    continue
                path = next(path for n in count(1) if not (path := folder / name / f"{n:03}.png").exists())
                with atomic_write(path) as file:
                    file.write(cv2.imencode(".png", _without_fingers(frame))[1].tobytes())
                stderr.print(f"Wrote {path}.")


def _without_fingers(frame: Frame) -> Image:
    """An image file cannot carry a mask, so they are painted out."""
    if frame.mask is None:
        return frame.image
    return cv2.inpaint(frame.image, cv2.dilate(frame.mask.astype(np.uint8), np.ones((5, 5))), 3, cv2.INPAINT_NS)


def _agrees(prompt: str) -> bool:
    try:
        return not stderr.input(prompt, markup=False, emoji=False).strip()
    except EOFError:
        return False
