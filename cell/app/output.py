"""How commands speak: results on stdout, as text or JSON lines, and everything else on stderr."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter
from rich.console import Console
from rich.status import Status

from cell.app.options import Flag

AsJson = Annotated[Flag, Parameter(name="--json", help="Print one JSON object a line, and nothing else.")]
Overwrite = Annotated[Flag, Parameter(help="Replace the output if it exists.")]

# Users' names and paths pass through both, so neither reads markup.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def emit(line: Mapping[str, Any]) -> None:
    """Print one JSON line. Arrays and poses become lists of rows."""
    print(json.dumps(line, default=lambda value: np.asarray(value).tolist(), allow_nan=False), flush=True)


@contextmanager
def progress(activity: str) -> Iterator[Status]:
    """A spinner on stderr for a long job. It also says when kernels are being compiled."""
    from numba.core import event  # commands without kernels start faster without it

    class Compiling(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                stderr.print("Compiling for this processor. That happens once, and can take a minute.", style="dim")
            self.announced = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Compiling()), Status(activity, console=stderr) as status:
        yield status
