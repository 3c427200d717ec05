"""One demo serves the tests of the jobs and of the commands."""

import json
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path

import pytest

from cell.app.main import run
from cell.station.settings import Settings


def cell(*words):
    """The exit status and the JSON lines of a command."""
    with redirect_stdout(StringIO()) as printed:
        status = run([*map(str, words), "--json"])
    return status, [json.loads(line) for line in printed.getvalue().splitlines()]


def write_cell(arm="sim", part="clamp", **sections):
    settings = Settings.simulated(arm, part=part).changed(**sections)
    Path("cell.yaml").write_text(settings.text, encoding="utf-8")


@cache
def _demo(folder):
    status, (figures,) = cell("demo", "--out", folder)
    assert status == 0
    (folder / "figures.json").write_text(json.dumps(figures), encoding="utf-8")
    return folder


@pytest.fixture
def demo(tmp_path_factory):
    """The folder that `cell demo` wrote. Copy what a test changes."""
    return _demo(tmp_path_factory.getbasetemp() / "demo")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
