"""Live cells whose cameras stand still: with an arm, without one, and several at once."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from cell.app.main import run
from cell.calibration.calibration import Calibration
from cell.core.errors import InputError
from cell.finding.locator import Locator
from cell.finding.sighting import Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs.calibrate import board_for, thickness_for
from cell.jobs.calibration_live import calibrate_live
from cell.jobs.events import Found
from cell.jobs.find_live import locate_live, track_live
from cell.jobs.several_cameras import CellTracker
from cell.runs.recording import Recording
from cell.station.checkup import check_cell
from cell.station.opening import open_cell
from cell.station.rig import open_cameras
from cell.station.settings import Settings
from tests.cells import quick
from tests.jobs.calibration_trials import calibrated_fixed, fixed_camera_error
from tests.jobs.shared import cell
from tests.scenes import drawn

STEADY = {"focus": 70, "exposure": 100, "fps": 15}
"""Spares the tuning."""


def camera(name, x, y, **more):
    lens = {"width": 400, "height": 300, "field_of_view_deg": 45}
    return {"name": name, "mount": "fixed", "source": name, "position_mm": [x, y, 220], **lens, **STEADY, **more}


def without_arm(**simulation):
    settings = Settings.simulated("none", fixed=True, **simulation)
    return settings.changed(camera=camera("main", 90, 0), cameras=[camera("side", -60, 80, width=360, height=270)])


def write(settings):
    Path("cell.yaml").write_text(settings.changed(calibration="calibration.yaml").text, encoding="utf-8")


@pytest.fixture(scope="module")
def clamp():
    return drawn("clamp")


def miss(base_from_part, simulation, model, time=None):
    truth = simulation.base_from_part("clamp", time) @ model.base_from_part
    return np.linalg.norm(base_from_part.translation - truth.translation)


def test_an_arm_calibrates_a_fixed_camera_then_keeps_out_of_its_sight_and_picks_by_it(here, clamp):
    rough = Settings.simulated(fixed=True, mount_error_mm=10, mount_error_deg=4)
    rough = rough.changed(camera={"width": 512, "height": 384, **STEADY}, safety={"speed_percent": 100})
    result, settings = calibrated_fixed(rough, here, views=12)
    assert result.calibration.camera_delay == pytest.approx(0.03, abs=0.005)
    write(settings)
    status, (line,) = cell("calibrate", "--table-only")
    assert (status, line["table_z"]) == (0, pytest.approx(0, abs=3e-4))
    with open_cell() as station:
        assert fixed_camera_error(station) < 3e-4
        station.simulation.place("clamp", 0.19, 0.02, 1.0)
        station.motion.hover(Pose.from_rotvec((np.pi, 0, 0), (0.2, 0, 0.08)))
        eye, spot = station.layout.fixed_at.translation, station.layout.spot[None]
        assert station.planner.guard.hides(station.motion.joints()[None], eye, spot).all()
        *_, found = locate_live(station, [clamp], here / "locate.mcap")
        assert not station.planner.guard.hides(station.motion.joints()[None], eye, spot).any()
        assert miss(found.sightings[0].base_from_part, station.simulation, clamp) < 5e-4
        station.pick(station.locate([clamp])[0])
        assert station.simulation.held() == "clamp"
        station.place(goal := Pose.from_rotvec((0, 0, 1.4), (0.2, -0.02, 0)) @ clamp.base_from_part)
        assert miss(goal, station.simulation, clamp) < 1e-3
        with pytest.raises(InputError, match="CAD"):
            station.scan()
        assert station.simulation.collisions() == []


def test_a_stated_thickness_does_not_sink_a_simulated_table(here, caplog):
    settings = quick("sim")
    with open_cell(settings) as station:
        replace(station.capture.require_calibration(), base_from_table=None).save("calibration.yaml")
    write(settings.changed(calibration="calibration.yaml"))
    status, (line,) = cell("calibrate", "--table-only", "--thickness-mm", 3)
    assert (status, line["table_z"]) == (0, pytest.approx(0, abs=3e-4))
    assert "no thickness" in caplog.text
    assert thickness_for(settings.changed(simulation=None), 0.003) == 0.003


def test_a_part_that_seems_sunk_or_turned_round_is_moved_without_a_touch(clamp, monkeypatch):
    def misread(locator, frames):
        (seen,) = fuse(locator, frames)
        pose = seen.camera_from_part
        if is_down:
            pose = pose @ Pose.from_rotvec((0, 0, np.pi))
        else:
            pose = Pose.from_rotation(pose.rotation, 1.018 * pose.translation)
        return [replace(seen, camera_from_part=pose, base_from_part=frames[-1].base_from_camera @ pose)]

    fuse, is_down = Locator.fuse, False
    monkeypatch.setattr(Locator, "fuse", misread)
    settings = Settings.simulated(fixed=True).changed(camera=STEADY, safety={"speed_percent": 100})
    with open_cell(settings) as station:
        station.simulation.place("clamp", 0.19, 0.02, 1.0)
        station.pick(station.locate([clamp])[0])
        is_down = True
        placed = station.place(goal := Pose.from_rotvec((0, 0, 1.4), (0.2, -0.02, 0)) @ clamp.base_from_part)
        assert placed.turn < 0.02
        assert miss(goal, station.simulation, clamp) < 5e-4
        assert station.simulation.collisions() == []


def test_the_guard_keeps_clear_of_fixed_cameras_and_allows_for_the_held_board():
    settings = Settings.simulated(fixed=True).changed(camera={"width": 64, "height": 64})
    postures = np.random.default_rng(0).uniform(-2, 2, (3000, 6))
    low = settings.changed(camera={"position_mm": [150, 100, 250]})
    with open_cell(low) as station:
        flanges = station.layout.chain.frames(postures)[:, -1, :3, 3]
        near = np.linalg.norm(flanges - (0.15, 0.1, 0.25), axis=1) < 0.06
        assert near.any()
        assert not station.planner.guard.allows(postures[near]).any()
    with open_cell(settings, calibrated=False) as station:
        flanges = station.layout.chain.frames(postures[station.planner.guard.allows(postures)])[:, -1]
        rim = settings.board.flange_from_face.apply([(0.07 * np.cos(a), 0.07 * np.sin(a), 0) for a in range(13)])
        assert (flanges[:, 2, :3] @ rim.T + flanges[:, 2, 3:]).min() > station.layout.margin


@pytest.mark.parametrize(("board", "words"), [(None, "section `board`"), ({"radius_mm": 40}, "board.radius_mm")])
def test_no_arm_moves_with_a_board_that_the_settings_do_not_hold(here, board, words):
    settings = Settings.simulated(fixed=True)
    with open_cell(settings.changed(board=board), calibrated=False) as station, pytest.raises(InputError, match=words):
        next(calibrate_live(station, board_for(settings, None), here / "run.mcap"))


def test_two_cameras_with_no_arm_are_calibrated_on_the_table_and_agree(here, clamp):
    write(without_arm(calibrated=False))
    status, lines = cell("calibrate", "--views", 12, "--no-picture", "--board", "charuco:7x5:20:15:4X4_50")
    assert (status, [line["path"] for line in lines]) == (0, ["calibration.yaml", "calibration-side.yaml"])
    with open_cameras() as rig:
        rig.simulation.place("clamp", 0.01, 0.02, 2.0)
        *_, found = locate_live(rig, [clamp], here / "locate.mcap")
        assert (found.views, len(found.sightings)) == (2, 1)
        assert miss(found.sightings[0].base_from_part, rig.simulation, clamp) < 2e-4
    assert run(["replay", "locate.mcap"]) == 0
    assert run(["replay", "locate.mcap", "--calibration", "calibration.yaml"]) == 2  # it fits only one of the cameras

    write(quick(width=400).changed(camera={"mount": "fixed", "position_mm": [90, 0, 220]}))
    replace(Calibration.load(Path("calibration.yaml")), made_on=None).save(Path("calibration.yaml"))
    with pytest.raises(InputError, match="--mount table"):
        open_cell()


def test_a_sliding_part_is_tracked_through_two_cameras_and_the_recording_replays(here, clamp):
    with open_cameras(without_arm()) as rig:
        rig.simulation.slide(rig.simulation.place("clamp", -0.01, 0.0, 0.5), (0.03, 0.0), 0.2)
        events = [one for one in track_live(rig, [clamp], here / "track.mcap", seconds=0.6) if isinstance(one, Found)]
        assert [one.frame.camera for one in events[:3]] == ["main", "side", "main"]
        assert {tuple(sighting.id for sighting in one.sightings) for one in events} == {(0,)}
        assert (
            max(miss(one.sightings[0].base_from_part, rig.simulation, clamp, one.frame.time) for one in events[4:])
            < 3e-4
        )
    assert Recording(here / "track.mcap")[1].camera == "side"
    assert run(["replay", "track.mcap"]) == 0


def test_a_fixed_camera_adds_its_view_to_a_hand_cameras_search(here, clamp):
    with open_cell(quick(width=400).changed(cameras=[camera("side", 330, 150)])) as station:
        station.simulation.place("clamp", 0.19, -0.01, 1.0)
        *_, found = locate_live(station, [clamp], here / "locate.mcap")
        assert miss(found.sightings[0].base_from_part, station.simulation, clamp) < 3e-4
    assert [frame.camera for frame in Recording(here / "locate.mcap")][:2] == ["side", "main"]


def test_what_the_arm_hides_from_a_fixed_camera_does_not_count_as_searched(clamp):
    settings = Settings.simulated(fixed=True).changed(camera={"width": 160, "height": 120, **STEADY})
    with open_cell(settings) as station:
        station.motion.hover(Pose.from_rotvec((np.pi, 0, 0), (0.2, 0, 0.15)))
        station.searcher.begin([clamp])
        list(station.searcher.looks(station.layout.areas[0], None))
        assert 0 < station.searcher.scene.seen["the work area"].mean() < 0.8
        station.locate([clamp])
        assert station.searcher.scene.seen["the work area"].all()


def test_a_part_that_is_hidden_from_one_camera_is_sure_by_the_other(clamp):
    with open_cameras(without_arm()) as rig:
        rig.simulation.place("clamp", 0.01, 0.02, 1.0)
        clear, hidden = rig.look()
    middle = hidden.lens.project(hidden.base_from_camera.inverse().apply((0.01, 0.02, 0.015)))
    cv2.circle(hidden.image, middle.astype(int).tolist(), 75, 60, -1)
    (sighting,) = Locator([clamp], 0.0).fuse([clear, hidden])
    assert sighting.probability > 0.99


class Scripted:
    """A tracker that reports what the test has written into each frame's name: `ID X PROBABILITY YAW`, or nothing."""

    last = None

    def update(self, frame):
        if not frame.name:
            return []
        number, x, probability, yaw = map(float, frame.name.split())
        pose, covariance = Pose.from_rotvec((0, 0, yaw), (x, 0, 0)), 1e-8 * np.eye(6)
        velocity = self.last and self.last[1].step_to(pose) / (frame.time - self.last[0])
        self.last = frame.time, pose
        return [Sighting("clamp", pose, probability, covariance, {}, pose, covariance, int(number), velocity=velocity)]


def tracked(model, *reports):
    tracker, image = CellTracker([model], Scripted), np.zeros((8, 8), np.uint8)
    frames = [
        Frame(image, 0.05 * i, None, Pose.identity(), name=text, camera="ab"[i % 2]) for i, text in enumerate(reports)
    ]
    return [tracker.update(frame) for frame in frames]


def test_a_part_keeps_its_id_from_one_camera_to_the_next(clamp):
    answers = tracked(clamp, "4 0 1 0", "", "4 0.004 1 0", "7 0.006 1 0", "", "7 0.010 1 0", "5 0.2 1 0")
    assert [[one.id for one in answer] for answer in answers] == [[0]] * 6 + [[0, 1]]
    assert answers[1][0].base_from_part.translation[0] == 0  # seen by the other camera alone
    assert answers[3][0].base_from_part.translation[0] == pytest.approx(0.006)  # and carried on at its speed


def test_cameras_that_contradict_each_other_give_one_doubtful_part(clamp):
    (part,) = tracked(clamp, "0 0 0.99 0", "0 0 0.99 3")[-1]
    assert part.probability < 0.5
    assert len(part.alternatives) == 1


def test_a_check_notices_a_bumped_fixed_camera(here):
    def verdicts(**simulation):
        write(without_arm(table="granite", **simulation).changed(cameras=[]))
        return [(one.status, one.text) for one in check_cell("cell.yaml") if one.topic == "camera"][-1]

    with open_cameras(without_arm(mount_error_deg=0, mount_error_mm=0)) as rig:
        rig.feeds[0].calibration.save(here / "calibration.yaml")
    assert verdicts(mount_error_deg=0, mount_error_mm=0)[0] == "note"
    assert verdicts(mount_error_deg=0, mount_error_mm=0)[0] == "ok"
    assert verdicts(mount_error_deg=0.7, mount_error_mm=0)[0] == "fault"


@pytest.mark.parametrize(
    ("cameras", "words"),
    [
        ([{"source": "b"}], "name"),
        ([{"source": "b", "name": "b"}], "mount: fixed"),
        ([{"source": "b", "name": "../b"}], "name"),
    ],
)
def test_cameras_that_cannot_be_told_apart_are_refused(cameras, words):
    with pytest.raises(InputError, match=words):
        Settings.simulated("none").changed(cameras=cameras)
