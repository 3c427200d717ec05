"""Writing runs, sightings and models for other tools. Each output appears whole or not at all."""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cv2

from cell.core.errors import InputError
from cell.core.files import atomic_write, drafting
from cell.geometry.frame import Frame
from cell.mixture.model import Model
from cell.runs.formats.colmap import write_colmap
from cell.runs.formats.lenses import lens_as_ros
from cell.runs.formats.meshes import Shape
from cell.runs.formats.poses import PoseRow, poses_as_rows
from cell.runs.formats.vendors import metres_per
from cell.runs.pictures import View
from cell.runs.source import NOMINAL_RATE, Job

_EXPORTED = re.compile(r"images(/\d{6,}\.png)?|camera\.yaml|poses\.csv|sparse(/0(/(cameras|images|points3D)\.txt)?)?")
"""All that `export_run` writes, and so all that it may replace."""


def save_recording(frames: Iterable[Frame], path: Path, job: Job | None = None, table_z: float | None = None) -> int:
    """Write frames as a recording, and return their number."""
    from cell.runs.recorder import Recorder

    with drafting(path) as draft, Recorder(draft, job, table_z=table_z) as recorder:
        for frame in frames:
            recorder.add(frame)
    return recorder.frames


def export_run(frames: Iterable[Frame], folder: Path, layout: Literal["folder", "colmap"] = "folder") -> int:
    """Write frames as PNG images with their lens and poses, and return their number.

    A folder's poses are the camera's or, where frames have only those, the flange's.
    """
    refuse_foreign_files(folder)
    views = []
    with drafting(folder, partial(refuse_foreign_files, folder)) as draft:
        (draft / "images").mkdir(parents=True)
        for index, frame in enumerate(frames):
            picture = draft / "images" / f"{index:06}.png"
            picture.write_bytes(cv2.imencode(".png", frame.image)[1].data)
            pose = frame.base_from_camera or (frame.base_from_flange if layout == "folder" else None)
            views.append(View(picture, pose, frame.lens, frame.time))
        if not views:
            raise InputError("The run has no frames, so there is nothing to export.")
        if layout == "colmap":
            write_colmap(draft / "sparse" / "0", views)
        else:
            _write_lens_and_poses(draft, views)
    return len(views)


def export_model(model: Model, path: Path, kind: str, units: str = "m") -> None:
    """Write a model's surface as `stl` or `glb`, or with its edges and corners as `ply` or `obj`."""
    size, comment = metres_per(units), f"{json.dumps(model.name)} in its own frame, in {units}"
    surface = replace(model.surface, vertices=model.surface.vertices / size)
    with atomic_write(path) as file:
        file.write(Shape(surface, model.edges / size, model.corners / size, comment).encode(kind))


def write_rows(path: Path, rows: Iterable[list[Any]], separator: str = ",") -> None:
    """Write a CSV file, whole or not at all."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="", write_through=True)
        try:
            csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        finally:
            text.detach()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with atomic_write(path) as file:
        file.write(text.encode())


def _write_lens_and_poses(folder: Path, views: list[View]) -> None:
    if len({view.lens for view in views}) > 1:
        raise InputError("The intrinsics change within this run, and a run folder has one set. Use --format colmap.")
    if lens := views[0].lens:
        write_text(folder / "camera.yaml", lens_as_ros(lens))
    rows = [PoseRow(view.base_from_camera, view.picture.name, view.time) for view in views if view.base_from_camera]
    if 0 < len(rows) < len(views):
        raise InputError(
            f"Only {len(rows)} of the {len(views)} frames have a pose, and a run folder needs all or none."
        )
    times = [row.time or 0.0 for row in rows]
    if times != sorted(times) or all(time == index / NOMINAL_RATE for index, time in enumerate(times)):
        rows = [replace(row, time=None) for row in rows]
    if rows:
        write_rows(folder / "poses.csv", poses_as_rows(rows))


def refuse_foreign_files(folder: Path, own: re.Pattern[str] = _EXPORTED) -> None:
    """A folder is replaced only if it holds nothing but what an export writes, which `own` matches."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run is exported as a folder. Choose another name.")
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not own.fullmatch(name):
            raise InputError(f"{folder} holds other files, such as {name}, so it is not replaced. Choose another.")
