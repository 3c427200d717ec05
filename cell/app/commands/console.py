"""`cell console`."""

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from cell.app.console.desk import Desk
from cell.app.console.library import Library
from cell.app.console.server import serving
from cell.app.live import DEFAULT_CONFIG, Config
from cell.app.options import Flag
from cell.app.output import stderr
from cell.station.settings import Settings


def command(
    *,
    config: Config = DEFAULT_CONFIG,
    parts: Path | None = None,
    port: int = 0,
    browser: Annotated[bool, Parameter(show_default=False)] = True,
    fast: Flag = False,
) -> None:
    """Open the operator's web page. Ctrl-C halts the arm and ends it.

    Parameters
    ----------
    parts
        The library: a folder of models. By default parts/, beside the settings.
    port
        On 127.0.0.1. By default any that is free.
    browser
        Open the page in the default browser.
    fast
        On a simulated cell, let the arm's moves take no time.
    """

    def load_settings() -> Settings:
        settings = Settings.load(config)
        return settings.changed(simulation={"real_time": not fast}) if settings.simulation else settings

    desk = Desk(load_settings, Library(parts or config.parent / "parts"), config.parent / "recordings")
    with serving(desk, port) as address, TemporaryDirectory() as private, suppress(KeyboardInterrupt):
        print(address, flush=True)
        stderr.print("Open that link on this computer. Whoever has it can move the arm. Ctrl-C ends the console.")
        if browser and sys.stdout.isatty():
            # Other users can read a browser's command line, so the token goes by way of a private file.
            (signpost := Path(private, "console.html")).write_text(f'<meta http-equiv="refresh" content="0;{address}">')
            threading.Thread(target=webbrowser.open, args=[signpost.as_uri()], daemon=True).start()
        desk.run()
