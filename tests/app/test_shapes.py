import io
import json
from contextlib import nullcontext

import cv2
import numpy as np
import pytest

from cell.app.main import run
from tests.shapes.toys import TOYS, photograph


def shapes(*words):
    return run(["shapes", *map(str, words)])


def lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def toys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, folder in [("camel", "toys/camel"), ("monkey", "toys/monkey/images"), ("giraffe", "strangers")]:
        (tmp_path / folder).mkdir(parents=True)
        for number in range(2):
            cv2.imwrite(f"{folder}/{number}.png", photograph(TOYS[name], rng))
    cv2.imwrite("blank.png", np.zeros((50, 50), np.uint8))
    cv2.imwrite("toys/camel/cut.png", photograph(TOYS["camel"], rng)[:160])


def test_pictures_and_runs_are_classified_in_order(toys, capsys):
    assert shapes("train", "toys", "--out", "toys.npz") == 0
    assert "cut.png is left out. The outline is cut" in capsys.readouterr().err
    assert (
        shapes("classify", "toys/camel", "blank.png", "toys/monkey", "strangers/0.png", "--model=toys.npz", "--json")
        == 0
    )
    found = lines(capsys)
    assert [line["name"] for line in found] == ["camel", "camel", "unknown", "unknown", "monkey", "monkey", "unknown"]
    assert ["problem" in line for line in found] == [False, False, True, True, False, False, False]
    assert (found[0]["angle"], found[1]["reference"]) == (pytest.approx(0, abs=1e-3), "0.png")

    assert shapes("classify", "toys/camel", "--model=toys.npz", "--frames=1") == 0
    assert capsys.readouterr().out.endswith("turned 0.0° from 0.png\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train strangers --out new.npz", "has no folders"),
        ("train absent --out new.npz", "Cannot read absent"),
        ("train toys --out blank.png", "--overwrite"),
        ("train toys --out new.npz --capture a/b", "plain name"),
        ("classify blank.png --model blank.png", "not a silhouette model"),
    ],
)
def test_bad_input_is_explained(toys, words, message, capsys):
    assert shapes(*words.split()) == 2
    assert message in capsys.readouterr().err


def test_the_live_camera_gives_examples_and_is_classified(toys, sim_cell, monkeypatch, capsys):
    def lay(yaw):
        sheet = np.pad(photograph(TOYS["elephant"], np.random.default_rng(0), wobble=0, noise=0), 900, mode="edge")
        sim_cell.lay_sheet(sheet, width=0.6, yaw=yaw)

    monkeypatch.setattr("cell.station.opening.open_cell", lambda _: nullcontext(sim_cell.station))
    monkeypatch.setattr("sys.stdin", io.StringIO("\n\nq\n"))
    lay(0.0)
    sim_cell.station.look(sim_cell.station.planner.around(None, 1, sim_cell.station.motion.joints())[0])
    assert shapes("train", "toys", "--capture=elephant", "--out=toys.npz", "--json") == 0
    assert lines(capsys)[0]["examples"] == {"camel": 2, "elephant": 2, "monkey": 2}
    lay(1.0)
    assert shapes("classify", "--model=toys.npz", "--frames=2", "--json") == 0
    assert [(line["name"], line["angle"]) for line in lines(capsys)] == 2 * [("elephant", pytest.approx(-1, abs=0.1))]
