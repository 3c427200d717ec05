"""A mark is stored only against the place where the part really lies."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from cell.app.wording import parse_pose, pose_text
from cell.core.errors import InputError
from cell.finding.sighting import Alternative, Sighting
from cell.geometry.pose import Pose
from cell.jobs import marks
from cell.jobs.whereabouts import Whereabouts
from cell.mixture.model import Model
from cell.runs.recorder import Recorder
from cell.runs.source import Job
from cell.station.opening import open_cell
from tests.cells import quick
from tests.jobs.shared import cell, write_cell

DOWN = (2.2214415, -2.2214415, 0)


@pytest.fixture(autouse=True)
def clamp(demo, here):
    return Model.load(shutil.copy(demo / "model.npz", "clamp.npz"))


@pytest.fixture
def located(demo):
    """A recording that leaves the part at (0.2, -0.025)."""
    Path("recordings").mkdir()
    return Path(shutil.copy(demo / "locate.mcap", "recordings"))


def mark(x, y, *more):
    return cell("mark", "clamp.npz", "grasp", "--pose", pose_text(Pose.from_rotvec(DOWN, (x, y, 0.06))), *more)


def test_a_pose_can_be_typed_as_it_is_printed():
    for pose in (Pose.from_rotvec(DOWN, (1.18, 0, -0.06)), Pose.from_rotvec((0.1, 0.2, -0.3), (0.1, 0.2, 0.3))):
        assert parse_pose(pose_text(pose)).matrix == pytest.approx(pose.matrix, abs=1e-3)


def test_a_recording_that_was_made_elsewhere_counts_and_is_missed_when_it_is_gone(capsys):
    write_cell(work_area={"centre_mm": [180, 60], "size_mm": [40, 40]})
    assert cell("locate", "--model", "clamp.npz", "--record", "here.mcap")[0] == 0
    _, (line,) = mark(0.18, 0.06)
    assert np.array(line["base_from_part"])[:2, 3] == pytest.approx((0.18, 0.06), abs=0.001)
    Path("here.mcap").unlink()
    assert mark(0.18, 0.06, "--overwrite") == (2, [])
    assert "here.mcap is gone" in capsys.readouterr().err


def test_a_parked_arm_marks_nothing_however_long_its_tool(capsys):
    write_cell(tool={"length_mm": 400})
    assert cell("mark", "clamp.npz", "grasp") == (2, [])
    assert "parked" in capsys.readouterr().err


@pytest.mark.parametrize("cause", ["minutes ago", "has used the table", "points past"])
def test_a_place_that_is_in_doubt_needs_the_users_word(located, capsys, cause):
    if cause == "minutes ago":
        os.utime(located, (time.time() - 3600,) * 2)
    elif cause == "has used the table":
        os.utime(located, (time.time() - 60,) * 2)
        Recorder("recordings/lug.mcap", Job("learn", {"name": "lug"})).close()
    else:
        write_cell(part=None)
    assert mark(0.2, 0.035) == (2, [])
    assert cause in capsys.readouterr().err
    assert mark(0.2, 0.035, "--seen", located)[0] == 0


@pytest.mark.parametrize(("rival", "asked"), [(0.02, 0), (0.25, 1)])
def test_a_doubtful_sighting_confirms_the_expected_place_unless_it_has_a_rival(clamp, monkeypatch, rival, asked):
    pose, questions = clamp.base_from_part, []
    turned = Alternative("clamp", pose @ Pose.from_rotvec((0, 0, np.pi)), rival)
    seen = Sighting("clamp", pose, 0.7, 1e-8 * np.eye(6), base_from_part=pose, alternatives=(turned,))
    monkeypatch.setattr(marks, "sightings_of", lambda *_: [seen])
    with open_cell(quick(part="clamp")) as station:
        grasp = Pose.from_rotvec(DOWN, (0, 0, 0.06))
        marks.confirm_place(clamp, Whereabouts(pose), grasp, station, lambda question: not questions.append(question))
    assert len(questions) == asked


def test_the_camera_confirms_the_place_or_refutes_it_and_else_the_operator_is_asked(clamp):
    lying, grasp, questions = Whereabouts(clamp.base_from_part), Pose.from_rotvec(DOWN, (0, 0, 0.06)), []
    with open_cell(quick(part="clamp")) as station:
        with pytest.raises(InputError, match="Nothing was marked"):
            marks.confirm_place(clamp, lying, grasp, station, questions.append)
        station.look(station.planner.nearest((0, 0, 1)))
        with pytest.raises(InputError, match="not on the part"):
            marks.part_from_flange(clamp, lying, marks.taught_pose(station), station)
        marks.confirm_place(clamp, lying, grasp, station, questions.append)
        assert len(questions) == 1
        station.simulation.move("clamp", y=0.004)
        with pytest.raises(InputError, match="has moved by 4 mm"):
            marks.confirm_place(clamp, lying, grasp, station, lambda _: True)
        station.simulation.remove("clamp")
        with pytest.raises(InputError, match="does not see it"):
            marks.confirm_place(clamp, lying, grasp, station, None)
