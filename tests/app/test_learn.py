"""`cell demo`, `learn` and `show`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh

from cell.app.main import run
from cell.app.warm_up import find_a_box
from cell.calibration.calibration import Calibration
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.runs.exporting import export_run, save_recording
from cell.runs.run import open_run
from cell.shapes.classifier import ShapeModel
from cell.shapes.outline import Outline
from cell_drivers.sim.parts import part
from tests.jobs.shared import cell, write_cell

pytestmark = pytest.mark.usefixtures("here")


def test_the_demo_is_right_by_the_simulators_truth(demo):
    figures = json.loads((demo / "figures.json").read_text(encoding="utf-8"))
    assert figures["learn"]["error_95"] < 0.001
    assert figures["locate"]["worst_error"] < 0.0005
    assert figures["track"]["found"] == figures["track"]["frames"] > 50
    assert figures["track"]["median_error"] < 0.0005
    assert figures["sort"]["in_place"] == figures["sort"]["parts"] == 3
    assert figures["collisions"] == []
    assert "Turn it" not in figures["stderr"]
    assert (demo / "report.html").read_text(encoding="utf-8").count("data:image/jpeg") > 15


def test_the_warm_up_gets_as_far_as_tracking():
    """Or the demo would compile the rest by itself, on one core."""
    assert [(one.name, one.id) for one in find_a_box()] == [("box", None), ("box", 0)]


def test_the_demo_replaces_no_file_that_it_did_not_write(capsys):
    Path("model.npz").write_bytes(b"mine")
    assert cell("demo", "--out", ".") == (2, [])
    assert "--overwrite" in capsys.readouterr().err


def test_learning_from_the_recording_gives_the_live_model(demo):
    name = "<b>clamp & co"
    status, (learned,) = cell("learn", demo / "learn.mcap", "--name", name, "--out", "m.npz", "--report", "m.html")
    _, (live,) = cell("show", demo / "model.npz")
    assert status == 0
    assert learned["ms"] > 0
    assert all(learned[key] == live[key] for key in ("edges", "corners", "base_from_part"))
    assert cell("show", "m.npz")[1][0]["name"] == name
    page = Path("m.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;clamp &amp; co" in page
    assert "<b>" not in page


def test_scans_of_a_turned_part_merge_and_resuming_keeps_frame_and_marks(demo):
    frames, turn = list(open_run(demo / "learn.mcap")), Pose.from_rotvec((0, 0, 2.0), (0.05, 0.1, 0))
    save_recording(frames[:16], Path("a.mcap"), table_z=0.0)
    turned = [replace(frame, base_from_camera=turn @ frame.base_from_camera) for frame in frames[-16:]]
    save_recording(turned, Path("b.mcap"), table_z=0.0)
    _, (both,) = cell("learn", "a.mcap", "b.mcap", "--out", "both.npz")
    whole = replace(Model.load(demo / "model.npz"), marks={"grasp": Pose.identity()})
    assert (both["name"], both["scans"], both["views"]) == ("both", 2, 32)
    assert both["size"] == pytest.approx(whole.bounds[1] - whole.bounds[0], abs=0.003)

    whole.save("clamp.npz")
    assert cell("learn", "b.mcap", "--resume", "clamp.npz") == (2, [])
    _, (resumed,) = cell("learn", "b.mcap", "--resume", "clamp.npz", "--overwrite")
    assert resumed["base_from_part"] == whole.base_from_part.matrix.tolist()
    assert list(resumed["marks"]) == ["grasp"]


def test_a_mesh_needs_its_units_and_gives_a_model_that_is_found(demo, capsys):
    mesh = part("clamp")
    trimesh.Trimesh(mesh.vertices * 1000, mesh.faces).export("clamp.stl")
    assert cell("learn", "--mesh", "clamp.stl") == (2, [])
    assert cell("learn", "--mesh", "clamp.stl", "--units", "m") == (2, [])
    assert capsys.readouterr().err.count("--units") == 2
    assert cell("learn", "--mesh", "clamp.stl", "--units", "mm")[0] == 0
    _, (line,) = cell("locate", demo / "locate.mcap", "--model", "clamp.npz", "--fuse")
    assert np.array(line["parts"][0]["base_from_part"])[:2, 3] == pytest.approx((0.2, -0.025), abs=0.001)


def with_poses(change):
    return lambda frames: [replace(frame, base_from_camera=change(frame.base_from_camera)) for frame in frames]


def in_table(old, new):
    table = Path("run/poses.csv")
    header, row, *rows = table.read_text(encoding="utf-8").splitlines()
    table.write_text("\n".join([header, row.replace(row.split(",")[old], new), *rows]), encoding="utf-8")


PICTURE = Path("run/images/000003.png")
BAD_FRAMES = {
    "5 views or more": lambda frames: frames[:3],
    "no baseline": lambda frames: frames[:1] * 8,
    "no part": lambda frames: [replace(frame, image=np.full_like(frame.image, 100)) for frame in frames],
    "Inverted": with_poses(Pose.inverse),
    "millimetres": with_poses(lambda pose: Pose.from_rotation(pose.rotation, pose.translation * 1000)),
}
BAD_FILES = {
    "000003.png": PICTURE.unlink,
    "is damaged": lambda: PICTURE.write_bytes(b"no image"),
    "320×240": lambda: cv2.imwrite(str(PICTURE), np.zeros((240, 320), np.uint8)),
    "absent.png": lambda: in_table(0, "absent.png"),
    "nan": lambda: in_table(2, "nan"),
    "no camera pose": Path("run/poses.csv").unlink,
    "without intrinsics": Path("run/camera.yaml").unlink,
}


@pytest.mark.parametrize("cause", [*BAD_FRAMES, *BAD_FILES])
def test_bad_input_is_named_and_nothing_is_written(demo, here, capsys, cause):
    scan = open_run(demo / "learn.mcap")
    export_run(BAD_FRAMES.get(cause, list)([scan[i] for i in range(8)]), Path("run"))
    BAD_FILES.get(cause, list)()
    assert cell("learn", "run", "--table-z", 0, "--name", "bad", "--report", "bad.html") == (2, [])
    assert cause.lower() in capsys.readouterr().err.lower()
    assert [path.name for path in here.iterdir()] == ["run"]


def test_a_damaged_model_is_refused_by_every_command(demo, capsys):
    Path("cut.npz").write_bytes((demo / "model.npz").read_bytes()[:5000])
    recording = demo / "locate.mcap"
    for words in (["show"], ["locate", recording, "--model"], ["track", recording, "--model"], ["learn", "--resume"]):
        assert cell(*words, "cut.npz") == (2, [])
        assert "cut.npz is damaged" in capsys.readouterr().err


def test_a_model_never_replaces_its_run_and_a_name_is_no_path(demo, here):
    shutil.copy(demo / "learn.mcap", "scan.mcap")
    assert cell("learn", "scan.mcap", "--out", "scan.mcap", "--overwrite") == (2, [])
    assert cell("learn", "scan.mcap", "--name", "../outside") == (2, [])
    assert cell("learn", "scan.mcap", "--name", "a", "--report", "scan.mcap", "--overwrite") == (2, [])
    assert cell("learn", "scan.mcap", "--name", "a", "--dry-run") == (2, [])
    assert [path.name for path in here.iterdir()] == ["scan.mcap"]


def test_show_says_that_a_recording_was_cut_short(demo, capsys):
    Path("cut.mcap").write_bytes((demo / "track.mcap").read_bytes()[:1_500_000])
    _, (line,) = cell("show", "cut.mcap")
    assert (line["complete"], 3 < line["frames"] < 20) == (False, True)
    assert run(["show", "cut.mcap"]) == run(["show", str(demo / "model.npz")]) == 0
    assert "cut short" in capsys.readouterr().out
    assert len(cell("track", "cut.mcap", "--model", demo / "model.npz")[1]) == line["frames"]
    assert "cut short" in capsys.readouterr().err


def test_show_describes_a_calibration_and_silhouettes(demo, capsys):
    calibration = Calibration.from_document(open_run(demo / "learn.mcap").calibration)
    calibration.save(Path("calibration.yaml"))
    assert cell("show", "calibration.yaml")[1][0]["camera_matrix"] == calibration.lens.matrix.tolist()
    corners = np.array([(0, 0), (90, 0), (90, 30), (30, 30), (30, 60), (0, 60)], float)
    ShapeModel.train({"ell": [Outline(corners)]}).save("shapes.npz")
    assert run(["show", "calibration.yaml"]) == run(["show", "shapes.npz"]) == 0
    printed = capsys.readouterr().out
    assert "640×480" in printed
    assert "ell (1 view)" in printed


def test_a_dry_run_shows_the_plan_and_writes_nothing(demo, here, capsys):
    write_cell(scan={"views": 6}, work_area={"size_mm": [40, 40]})
    model = ["--model", demo / "model.npz"]
    for words in (["learn", "--name", "clamp"], ["locate", *model], ["track", *model], ["track", *model, "--stay"]):
        assert cell(*words, "--dry-run") == (0, [])
        assert "Plan: " in capsys.readouterr().err
    assert [path.name for path in here.iterdir()] == ["cell.yaml"]


@pytest.mark.parametrize("arm", ["so101", "ar4", "grbl"])
def test_learn_locate_and_track_run_through_each_protocol(arm):
    """The demo is the myCobot's turn."""
    write_cell(arm, scan={"views": 14}, work_area={"size_mm": [40, 40]})
    _, (learned,) = cell("learn", "--name", "clamp", "--no-turn")
    answers = cell("locate", "--model", "clamp.npz")[1][-1:] + cell("track", "--model", ".", "--seconds", 0.4)[1]
    assert len(answers) > 2
    for answer in answers:
        (found,) = answer["parts"]
        assert np.array(found["base_from_part"]) == pytest.approx(np.array(learned["base_from_part"]), abs=0.01)
    recordings = [cell("show", path)[1][0] for path in sorted(Path("recordings").iterdir())]
    assert [(one["job"], one["complete"]) for one in recordings] == [("learn", True), ("locate", True), ("track", True)]


def test_the_frame_is_that_of_a_mesh_or_of_an_older_model_with_its_marks(capsys):
    trimesh.Trimesh(1000 * part("clamp").vertices, part("clamp").faces).export("clamp.stl")
    mesh = "learn", "--mesh", "clamp.stl", "--units", "mm"
    _, (drawn,) = cell(*mesh, "--frame", "clamp.stl")
    np.testing.assert_allclose(drawn["base_from_part"], np.eye(4), atol=1e-4)
    replace(Model.load("clamp.npz"), marks={"grasp": Pose.identity()}).save("old.npz")
    _, (again,) = cell(*mesh, "--frame", "old.npz", "--out", "new.npz")
    np.testing.assert_allclose(again["base_from_part"], np.eye(4), atol=1e-4)
    assert list(Model.load("new.npz").marks) == ["grasp"]
    assert cell("learn", "--resume", "old.npz", "--frame", "new.npz", "--overwrite") == (2, [])
    assert "keeps its frame" in capsys.readouterr().err
