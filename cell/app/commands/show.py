"""`cell show`."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np

from cell.app.output import AsJson, emit, stdout
from cell.app.wording import as_table, calibration_facts, model_facts, pose_text
from cell.calibration.calibration import Calibration
from cell.core.errors import InputError
from cell.core.files import load_archive
from cell.core.words import counted
from cell.jobs.lines import model_line
from cell.mixture.model import Model
from cell.runs.run import open_run
from cell.shapes import classifier

Description = tuple[dict[str, Any], dict[str, str]]
"""The JSON line, and the facts in words."""


def command(file: Path, /, *, as_json: AsJson = False) -> None:
    """Describe a model, a run or a calibration.

    Parameters
    ----------
    file
        A part's or a silhouette model (.npz), a calibration (.yaml), a recording (.mcap), a run folder or a video.
    """
    suffix = file.suffix.lower()
    if suffix in (".yaml", ".yml"):
        line, facts = _calibration(file)
    elif suffix == ".npz" or (file.is_file() and is_zipfile(file) and suffix != ".mcap"):
        line, facts = _silhouettes(file) if _holds_silhouettes(file) else _part(file)
    else:
        line, facts = _run(file)
    if as_json:
        emit(line)
    else:
        stdout.print(as_table(facts))


def _part(path: Path) -> Description:
    model = Model.load(path)
    return model_line(model), model_facts(model)


def _holds_silhouettes(path: Path) -> bool:
    try:
        return bool(load_archive(path, classifier.KIND, classifier.FORMAT_VERSION))
    except InputError:
        return False


def _silhouettes(path: Path) -> Description:
    model = classifier.ShapeModel.load(path)
    views = dict(zip(model.names, np.bincount(model.views.labels).tolist(), strict=True))
    facts = {
        "Silhouettes": counted(len(views), "class", "classes"),
        "Classes": ", ".join(f"{name} ({counted(count, 'view')})" for name, count in views.items()),
    }
    return {"classes": model.names, "views": views}, facts


def _calibration(path: Path) -> Description:
    calibration = Calibration.load(path)
    lens = calibration.lens
    place = "Camera in base" if calibration.fixed_at else "Camera on flange"
    facts = {"Images": f"{lens.width}×{lens.height}", place: pose_text(calibration.hand_eye)}
    line = {"camera_matrix": lens.matrix, "distortion": lens.distortion, "table_z": calibration.table_z}
    return line | calibration.as_document(), facts | calibration_facts(calibration)


def _run(path: Path) -> Description:
    run = open_run(path)
    line = run.describe()
    size, table_z = line["picture_size"], line.get("table_z")
    facts = {
        "Frames": f"{line['frames']}" + (f" of {size[0]}×{size[1]}" if size else ""),
        "Complete": "yes" if line["complete"] else "no: it was cut short, and these are its finished frames",
        "Frames have": ", ".join("intrinsics" if name == "lens" else name for name in line["known"]) or "images alone",
        "Lasts": line.get("seconds") and f"{line['seconds']:.1f} s",
        "Job": line.get("job") and f"{line['job']}, with {counted(line['results'], 'result')}",
        "Table": table_z is not None and f"at z = {table_z * 1000:z.1f} mm",
        "Attached": ", ".join(f"{name!r:.60}" for name in line.get("attachments", ())),
    }
    return line, {key: value for key, value in facts.items() if value}
