"""`cell locate`, `track`, `mark` and the overlay video."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cell.app.main import run
from cell.geometry.pose import Pose
from cell.jobs.find import load_models, locate_run
from cell.mixture.model import Model
from cell.runs.exporting import export_run
from cell.runs.formats.vendors import pose_format
from cell.runs.recorder import Recorder
from cell.runs.run import open_run
from cell.runs.source import Job
from tests.jobs.shared import cell, write_cell

GRASP = "p[0.18, 0.0, 0.06, 2.2214415, -2.2214415, 0]"


@pytest.fixture(autouse=True)
def model(demo, here):
    return Model.load(shutil.copy(demo / "model.npz", "clamp.npz"))


@pytest.mark.parametrize("verb", ["locate", "track"])
def test_there_is_a_line_a_frame_with_poses_that_agree(demo, verb):
    frames = open_run(demo / "locate.mcap")
    status, lines = cell(verb, frames.path, "--model", "clamp.npz", "--report", "found.html")
    assert status == 0
    assert [(line["frame"], line["time"]) for line in lines] == [(i, frame.time) for i, frame in enumerate(frames)]
    (part,) = lines[0]["parts"]
    assert ("id" in part) == (verb == "track")
    assert part["probability"] > 0.9
    assert np.linalg.eigvalsh(part["covariance"]).min() > 0
    assert frames[0].base_from_camera.matrix @ part["camera_from_part"] == pytest.approx(
        np.array(part["base_from_part"])
    )
    assert Path("found.html").read_text(encoding="utf-8").count("data:image/jpeg") == len(frames)


def test_fusing_a_run_gives_the_live_answer(demo):
    recording = open_run(demo / "locate.mcap")
    _, (line,) = cell("locate", recording.path, "--model", "clamp.npz", "--fuse")
    assert line["parts"] == list(recording.results())[-1].values["parts"]


def test_a_typed_mark_travels_with_the_part_in_the_vendors_convention(demo, model, capsys):
    assert cell("mark", "clamp.npz", "grasp", "--pose", GRASP)[0] == 2  # six numbers could be anyone's
    assert cell("mark", "clamp.npz", "grasp", "--pose", "180 0 60 3.14 0 0", "--pose-format", "ur")[0] == 2
    assert cell("mark", "clamp.npz", "grasp", "--pose", GRASP, "--pose-format", "ur")[0] == 0
    assert cell("mark", "clamp.npz", "grasp", "--pose", GRASP, "--pose-format", "ur")[0] == 2
    words = ["locate", str(demo / "locate.mcap"), "--model", "clamp.npz", "--fuse", "--pose-format", "kuka"]
    mark = cell(*words)[1][0]["parts"][0]["marks"]["grasp"]
    moved = Pose.from_rotvec((0, 0, np.radians(70)), (0.2, -0.025, 0)) @ Pose.from_translation((-0.18, 0, 0))
    wanted = moved @ pose_format("ur").parse(GRASP)
    for found in (Pose.from_matrix(mark["base_from_flange"]), pose_format("kuka").to_pose(mark["pose"])):
        assert np.linalg.norm(found.translation - wanted.translation) < 0.0005
        assert (found.inverse() @ wanted).angle < 0.01
    assert 0 < mark["expected_miss"] < 0.002
    assert run(words) == 0
    assert "grasp: flange at [" in capsys.readouterr().out
    assert cell("mark", "clamp.npz", "grasp", "--remove")[0] == 0
    assert not Model.load("clamp.npz").marks


def test_a_mark_is_tied_to_where_the_cell_last_saw_the_part(demo, model):
    Path("recordings").mkdir()
    shutil.copy(demo / "locate.mcap", "recordings")
    words = ["mark", "clamp.npz", "grasp", "--pose", GRASP, "--pose-format", "ur", "--overwrite"]
    assert np.array(cell(*words)[1][0]["base_from_part"])[:2, 3] == pytest.approx((0.2, -0.025), abs=0.001)
    assert cell(*words, "--as-scanned")[1][0]["base_from_part"] == model.base_from_part.matrix.tolist()


def test_a_mark_is_refused_once_the_part_has_been_handled_without_this_model(demo, model, capsys):
    words = ["mark", "clamp.npz", "grasp", "--pose", GRASP, "--pose-format", "ur"]
    Recorder("recordings/interrupted.mcap", Job("learn", {"name": "clamp"})).close()
    assert cell(*words) == (2, [])
    replace(model, base_from_part=Pose.identity()).save("clamp.npz")  # a namesake with another frame
    assert cell(*words, "--seen", demo / "locate.mcap") == (2, [])
    assert capsys.readouterr().err.count("does not hold this model") == 2
    assert cell(*words, "--as-scanned")[0] == 0


def test_one_picture_of_a_run_has_its_lens_and_pose_and_a_useless_table_is_remarked_on(demo):
    export_run(open_run(demo / "locate.mcap"), Path("run"))
    words = ["locate", "run/images/000001.png", "--model", "clamp.npz", "--table-z", 0]
    (part,) = cell(*words)[1][0]["parts"]
    assert np.array(part["base_from_part"])[:2, 3] == pytest.approx((0.2, -0.025), abs=0.001)
    Path("run/poses.csv").unlink()
    assert "no camera poses" in next(locate_run(open_run(words[1]), load_models([Path("clamp.npz")]), table_z=0)).text


def test_finding_nothing_is_an_answer_but_no_place_to_hover(capsys):
    write_cell(part=None, work_area={"size_mm": [40, 40]})
    cell("mark", "clamp.npz", "grasp", "--pose", GRASP, "--pose-format", "ur")
    status, lines = cell("locate", "--model", "clamp.npz")
    assert (status, lines[-1]["parts"], lines[-1]["final"]) == (0, [], True)
    assert cell("locate", "--model", "clamp.npz", "--hover", "gasp") == (2, [])
    assert cell("locate", "--model", "clamp.npz", "--hover", "grasp")[0] == 1
    assert "stays where it is" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_ends_live_tracking_with_a_whole_recording_and_a_report():
    write_cell()
    words = ["track", "--model", "clamp.npz", "--record", "t.mcap", "--report", "t.html", "--json"]
    with subprocess.Popen([sys.executable, "-m", "cell", *words], stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.send_signal(signal.SIGINT)
        lines += process.stdout.readlines()
    recording = open_run("t.mcap")
    assert (process.returncode, recording.complete, Path("t.html").exists()) == (0, True, True)
    assert [json.loads(line) for line in lines] == [result.values for result in recording.results()]


@pytest.mark.parametrize(("name", "more"), [("locate", []), ("locate", ["--model", "clamp.npz"]), ("learn", [])])
def test_an_overlay_video_draws_on_the_grey_pictures(demo, name, more):
    assert run(["export", str(demo / f"{name}.mcap"), "--out", "overlay.mp4", *more]) == 0
    video = open_run("overlay.mp4")
    assert len(video) == len(open_run(demo / f"{name}.mcap"))
    assert (np.ptp(video[0].image, axis=2) > 60).sum() > 500


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("learn clamp.stl --name other", "not a run. Make a model from it with `cell learn --mesh clamp.stl`"),
        ("locate --model clamp.stl", "not a part model. Make a model from it with `cell learn --mesh clamp.stl`"),
        ("locate clamp.npz --model clamp.npz", "is a model, not a run"),
    ],
)
def test_a_file_of_the_wrong_kind_is_not_called_damaged(capsys, words, message):
    assert run(["export", "clamp.npz", "--out", "clamp.stl"]) == 0
    assert run(words.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        "locate --model clamp.npz --table-z 50",
        "track --model clamp.npz --distances 100 400",
        "learn --name other --table-z 50",
        "inspect --model clamp.npz --table-z 50",
    ],
)
def test_millimetres_in_place_of_metres_are_remarked_on(demo, capsys, words):
    verb, *options = words.split()
    cell(verb, demo / "locate.mcap", *options)
    assert "is in metres" in capsys.readouterr().err
