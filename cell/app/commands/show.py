"""`cell show`."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from cell.app.output import AsJson, emit, stdout
from cell.app.wording import as_table, model_facts
from cell.jobs.lines import model_line
from cell.mixture.model import Model
from cell.runs.run import open_run


def command(file: Path, /, *, as_json: AsJson = False) -> None:
    """Describe a model or a recording.

    Parameters
    ----------
    file
        A model (.npz), a recording (.mcap), a run folder or a video.
    """
    if file.suffix.lower() == ".npz" or (file.is_file() and is_zipfile(file) and file.suffix.lower() != ".mcap"):
        model = Model.load(file)
        line, facts = model_line(model), model_facts(model)
    else:
        line = _run_line(file)
        facts = _run_facts(line)
    if as_json:
        emit(line)
    else:
        stdout.print(as_table(facts))


def _run_line(path: Path) -> dict[str, Any]:
    run = open_run(path)
    if hasattr(run, "describe"):
        return run.describe()
    return {"frames": len(run), "complete": run.complete, "picture_size": run.picture_size()}


def _run_facts(line: dict[str, Any]) -> dict[str, str]:
    size, table_z = line["picture_size"], line.get("table_z")
    facts = {
        "Frames": f"{line['frames']}" + (f" of {size[0]}×{size[1]}" if size else ""),
        "Complete": "yes" if line["complete"] else "no: it was cut short, and these are its finished frames",
        "Lasts": line.get("seconds") and f"{line['seconds']:.1f} s",
        "Job": line.get("job") and f"{line['job']}, with {line['results']} result(s)",
        "Table": table_z is not None and f"at z = {table_z * 1000:z.1f} mm",
        "Attached": ", ".join(f"{name!r:.60}" for name in line.get("attachments", ())),
    }
    return {key: value for key, value in facts.items() if value}
