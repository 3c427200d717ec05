"""One demo serves the tests of the jobs and of the commands."""

import json
import os
from contextlib import nullcontext, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest

from cell.app.main import run
from tests.cells import quick


def cell(*words):
    """The exit status and the JSON lines of a command."""
    with redirect_stdout(StringIO()) as printed:
        status = run([*map(str, words), "--json"])
    return status, [json.loads(line) for line in printed.getvalue().splitlines()]


def write_cell(arm="sim", part="clamp", **sections):
    settings = quick(arm, part=part).changed(**sections)
    Path("cell.yaml").write_text(settings.text, encoding="utf-8")


@pytest.fixture
def demo(tmp_path_factory):
    """The folder that `cell demo` wrote, once for all workers. Copy what a test changes."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "demo"
    if not folder.exists():
        with (
            patch("cell.app.commands.demo.compiling_ahead", nullcontext),  # the workers leave it no core
            redirect_stderr(StringIO()) as said,
        ):
            status, (figures,) = cell("demo", "--out", draft := tmp_path_factory.mktemp("draft"))
        assert status == 0, said.getvalue()
        (draft / "figures.json").write_text(json.dumps(figures | {"stderr": said.getvalue()}), encoding="utf-8")
        with suppress(OSError):  # another worker was quicker
            draft.rename(folder)
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
