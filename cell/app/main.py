"""The `cell` command."""

import atexit
import gc
import io
import os
import sys

from cyclopts import App, CycloptsError

from cell.core.errors import CellError

COMMANDS = {
    "demo": "Scan, learn, locate and track on the simulated cell.",
    "init": "Write a commented cell.yaml for an arm.",
    "check": "Test the port, the arm, the camera and the calibration.",
    "calibrate": "Find the lens, the hand-eye transform and the table.",
    "board": "Write a calibration board to print.",
    "learn": "Learn a part.",
    "locate": "Recognise and localise parts; each frame stands alone.",
    "track": "Follow parts from frame to frame.",
    "mark": "Store a tool pose, such as a grasp, on a part.",
    "park": "Move the arm to its rest pose.",
    "release": "Switch the arm's torque off.",
    "show": "Describe a model, a run or a calibration.",
    "replay": "Run recorded jobs again and report what differs.",
    "import": "Make a recording from another tool's files.",
    "export": "Write a model, a run or sightings in another tool's format.",
    "console": "Open the operator's web page.",
    "simulate": "Serve an arm's firmware emulator on a pseudo-terminal.",
    "shapes": "Learn and classify silhouettes.",
}


def build_app() -> App:
    """Each command is the object `command` in its own module, which loads only when that command runs."""
    app = App(
        name="cell",
        help="Learn a part from a camera on a robot's hand, then find and follow it.",
        help_format="plaintext",  # the Markdown parser is slow to load
        version=_version,
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        module = f"{name}_" if name == "import" else name
        app.command(f"cell.app.commands.{module}:command", name=name, help=summary, sort_key=position)
    return app


def _version() -> str:
    from importlib.metadata import version  # slow to load

    return version("robot-cell")


def run(words: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        return build_app()(words, exit_on_error=False, result_action="return_value") or 0
    except CycloptsError:
        return 2
    except CellError as error:
        print(f"cell: {error}" if error.exit_status else error, file=sys.stderr)  # a dry run's plan is no fault
        return error.exit_status


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII terminal must not end a job at its first "°"
    # The matrices here are small: BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting among numba's many objects, as they load and again at exit, would take a fifth of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    sys.exit(run(sys.argv[1:]))
