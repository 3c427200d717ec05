"""`cell serve`."""

import logging
import signal
import time
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cell.app.live import DEFAULT_CONFIG, Config
from cell.app.options import Convention, Flag, Models, ThicknessMm, thickness_of
from cell.app.output import AsJson, emit, stderr, stdout
from cell.app.serve.server import serving
from cell.app.serve.session import Session
from cell.core.errors import InputError
from cell.jobs.calibrate import board_for, thickness_for
from cell.jobs.find import model_files
from cell.jobs.service import Service
from cell.mixture.model import Model
from cell.runs.formats import vendors
from cell.station.rig import open_cameras

LOOPBACK, PORT = "127.0.0.1", 7810


def command(
    *,
    model: Models | None = None,
    port: int = PORT,
    host: str = LOOPBACK,
    allow: Annotated[list[str] | None, Parameter(negative="")] = None,
    pose_format: Convention = None,
    board: str | None = None,
    thickness_mm: ThicknessMm = None,
    parts: Path | None = None,
    record: Flag = False,
    config: Config = DEFAULT_CONFIG,
    overwrite: Flag = False,
    as_json: AsJson = False,
) -> None:
    """Answer a robot program's requests for part and grasp poses, over TCP. It moves nothing. Ctrl-C ends it.

    Parameters
    ----------
    port
        0 takes any that is free.
    host
        This computer's IPv4 address on the robot's network. By default only programs on this computer can connect.
    allow
        The address of a client. Give the option again for more. Without it, whoever reaches the port may connect.
    board
        The board that a robot program calibrates with, as for `cell calibrate`.
    parts
        The folder for the models that scans make. By default parts/, beside the settings.
    record
        Record every search too. Scans and calibrations are always recorded.
    overwrite
        Let requests replace a calibration, a model or a mark.
    """
    convention = vendors.pose_format(pose_format) if pose_format else None
    address, clients = _address(LOOPBACK if host == "localhost" else host), [str(_address(one)) for one in allow or ()]
    library = {file: Model.load(file) for file in model_files(model)} if model else {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_cameras(config) as rig:
        folder = parts or rig.settings.beside("parts")
        thickness = thickness_for(rig.settings, thickness_of(thickness_mm) or 0.0)
        service = Service(rig, library, folder, board_for(rig.settings, board), thickness, record, overwrite)
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
        logging.getLogger("cell").setLevel(logging.INFO)
        with serving(lambda: Session(service, convention), str(address), port, clients) as port:
            if not (address.is_loopback or clients):
                stderr.print(
                    "Whoever reaches this port can use the cameras and save files. Restrict that with --allow."
                )
            if as_json:
                emit({"host": str(address), "port": port, "parts": [model.name for model in service.models]})
            else:
                stdout.print(f"Answering on {address}, port {port}. Ctrl-C ends it.")
            while True:
                time.sleep(3600)


def _address(text: str) -> IPv4Address:
    try:
        return IPv4Address(text)
    except ValueError as error:
        raise InputError(f"{text!r} is no IPv4 address. Write four numbers, such as {LOOPBACK}.") from error
