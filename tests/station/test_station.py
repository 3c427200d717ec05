import os
import signal
import sys
import threading
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from cell.core.errors import CellError, DeviceError, InputError
from cell.geometry.pose import Pose
from cell.runs.recorder import Recorder
from cell.runs.run import open_run
from cell.station.arm import ArmStoppedError
from cell.station.control import DryRunError, NotConfirmedError
from cell.station.guard import UnsafeMoveError
from cell.station.opening import open_cell
from cell.station.settings import Settings

ASIDE = np.radians([60, -20, -20, 0, 0, 0])


def misses(simulation, frames):
    """The largest errors of the frames' camera poses, in metres and degrees."""
    steps = np.array([frame.base_from_camera.step_to(simulation.base_from_camera(frame.time)) for frame in frames])
    return np.linalg.norm(steps[:, :3], axis=1).max(), np.degrees(np.linalg.norm(steps[:, 3:], axis=1).max())


def small(arm="sim", **simulation):
    return Settings.simulated(arm, **simulation).changed(camera={"width": 320, "height": 240})


@pytest.mark.parametrize("arm", ["sim", "mycobot320", "so101", "ar4", "grbl", "ur5e"])
def test_each_arm_scans_and_parks_without_touching_anything(arm):
    with open_cell(small(arm)) as station:
        station.simulation.place("clamp")
        frames = list(station.scan(count=6))
        station.motion.park()
        assert len(frames) == 6
        assert np.less(misses(station.simulation, frames), (1e-4, 0.03)).all()
        assert station.motion.parked
        assert station.simulation.collisions() == []


def test_a_calibration_file_corrects_offsets_and_backlash(tmp_path):
    settings = small("so101", grade="hobby", calibrated=False).changed(calibration=str(tmp_path / "calibration.yaml"))
    with open_cell(settings) as station:
        frame = next(station.scan())
        assert frame.lens is frame.base_from_camera is None
        assert frame.base_from_flange
        with pytest.raises(InputError, match="cell calibrate"):
            station.require_calibration()
        station.simulation.true_calibration.save(settings.calibration_path)
    with open_cell(settings) as station:
        frames = list(station.scan(count=9))
        raw = [station.arm.body.chain.forward(f.joints) @ station.calibration.flange_from_camera for f in frames]
        truth = [station.simulation.base_from_camera(frame.time) for frame in frames]
        uncorrected = max(np.linalg.norm(a.translation - b.translation) for a, b in zip(raw, truth, strict=True))
        assert misses(station.simulation, frames)[0] < min(uncorrected / 2, 4 * frames[0].arm_error.position)


@pytest.mark.parametrize(("arm", "speed"), [("sim", 0.4), ("so101", 0.2), ("grbl", 0.05)])
def test_poses_in_motion_are_those_of_the_moment_the_light_came_in(arm, speed):
    with open_cell(small(arm, camera_delay_ms=120)) as station:
        first, second = station.planner.nearest((-1, -0.3, 1.5)), station.planner.nearest((-1, 0.3, 1.5))
        station.look(first)
        frames = list(station.sweep([second], speed))
        late = [station.simulation.base_from_camera(f.time + 0.12).step_to(f.base_from_camera)[:3] for f in frames]
        assert len(frames) >= 4
        assert misses(station.simulation, frames)[0] < np.linalg.norm(late, axis=1).max() / 5


def test_pictures_wait_for_an_arm_whose_readings_are_the_later(tmp_path):
    with open_cell(settings := small("sim")) as station:
        replace(station.calibration, camera_delay=-0.15).save(tmp_path / "calibration.yaml")
    with open_cell(settings.changed(calibration=str(tmp_path / "calibration.yaml"))) as station:
        assert next(station.frames()).time <= station.clock.now()


def test_leaving_a_sweep_halts_the_arm_and_later_moves_work(sim_cell):
    station = sim_cell.station
    assert len(list(islice(station.sweep([station.planner.view(ASIDE)]), 5))) == 5
    assert not sim_cell.firmware.mechanics.moving
    assert station.motion.joints()[0] < ASIDE[0] / 2
    station.motion.move(ASIDE)
    assert station.motion.joints() == pytest.approx(ASIDE, abs=1e-3)


def during_the_move(simulation, action):
    def once():
        if simulation.firmware.true_joints()[0] > ASIDE[0] / 4:
            simulation.clock.devices.remove(once)
            action()

    simulation.clock.devices.append(once)


def test_another_thread_stops_the_arm_until_it_is_resumed():
    with open_cell(small(real_time=True).changed(safety={"speed_percent": 10})) as station:
        threading.Timer(0.8, station.stop).start()
        with pytest.raises(ArmStoppedError):
            station.motion.move(ASIDE)
        held = station.motion.joints()
        assert held[0] < ASIDE[0] / 2
        for refused in (lambda: station.motion.jog_joint(0, 0.02), station.look, lambda: next(station.frames())):
            with pytest.raises(ArmStoppedError):
                refused()
        station.resume()
        station.motion.jog_joint("J1", 0.02)
        assert station.motion.joints()[0] == pytest.approx(held[0] + 0.02, abs=2e-3)


def test_a_stopped_scan_does_not_go_on_after_a_quick_resume(sim_cell):
    scan = sim_cell.station.scan()
    next(scan)
    sim_cell.station.stop()
    sim_cell.station.resume()
    with pytest.raises(ArmStoppedError):
        next(scan)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize(("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_a_signal_stops_the_arm_and_leaves_it_holding(request, number, error):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts deaf to it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    station = open_cell(small())
    during_the_move(station.simulation, lambda: os.kill(os.getpid(), number))
    with pytest.raises(error), station:
        station.motion.move(ASIDE)
    firmware = station.simulation.firmware
    assert firmware.torque
    assert firmware.mechanics.goal[0] < ASIDE[0] / 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_nothing_moves_until_the_plan_is_confirmed(sim_cell):
    station, plans = sim_cell.station, []
    for refusal in (False, lambda plan: plans.append(plan)):
        station.motion.confirm = refusal
        with pytest.raises(NotConfirmedError):
            next(station.scan())
    assert not sim_cell.firmware.mechanics.goal.any()
    assert "scan from 36 views" in plans[0]
    assert "Least clearance" in plans[0]
    station.motion.confirm = lambda plan: plans.append(plan) or True
    assert len(list(islice(station.scan(), 2))) == 2
    assert len(plans) == 2


@pytest.mark.parametrize("arm", ["sim", "ar4"])
def test_a_dry_run_shows_the_plan_and_moves_nothing(arm):
    with open_cell(small(arm), dry_run=True) as station:
        before = station.motion.joints()
        for job in (lambda: next(station.scan()), lambda: station.motion.jog_joint(0, 0.1), station.motion.park):
            with pytest.raises(DryRunError, match="Plan"):
                job()
        assert station.motion.joints() == pytest.approx(before)


def test_a_dry_run_plans_past_the_homing_and_poses_no_picture_by_it():
    with open_cell(small("grbl"), dry_run=True) as station:
        station.arm.homed = False  # as after each connection to a real machine
        with pytest.raises(DryRunError, match=r"(?s)home the arm.*scan from 36"):
            next(station.scan())
        with pytest.raises(DeviceError, match="not homed"):
            station.look()
        with pytest.raises(NotConfirmedError, match="cannot tell"):
            station.motion.release()


def test_a_stop_that_does_not_get_through_is_reported(sim_cell, caplog):
    def interrupt():
        sim_cell.inject("F6")
        raise KeyboardInterrupt

    during_the_move(sim_cell, interrupt)
    with pytest.raises((KeyboardInterrupt, DeviceError)):
        sim_cell.station.motion.move(ASIDE)
    assert "did not confirm that it stopped" in caplog.text


@pytest.mark.sim_cell(arm="grbl")
def test_an_arm_that_has_reset_is_not_homed_unasked(sim_cell):
    station = sim_cell.station
    next(station.scan())
    sim_cell.inject("reset")
    before = sim_cell.firmware.true_joints()
    for _ in range(3):
        with pytest.raises(DeviceError):
            station.motion.park()
    assert sim_cell.firmware.true_joints() == pytest.approx(before)
    station.motion.home()
    station.motion.park()
    assert station.motion.parked


def test_torque_goes_off_only_when_parked_or_held(sim_cell):
    motion = sim_cell.station.motion
    motion.move(ASIDE)
    with pytest.raises(NotConfirmedError, match="would fall"):
        motion.release()
    assert sim_cell.firmware.torque
    motion.park()
    motion.release()
    assert not sim_cell.firmware.torque


def test_hovering_and_jogging_stop_short_of_the_part(sim_cell):
    motion = sim_cell.station.motion
    sim_cell.place("clamp")
    grasp = Pose.from_rotvec((np.pi, 0, 0), (0.21, 0.01, 0.01 + sim_cell.station.layout.tool_length))
    step = grasp.step_to(motion.hover(grasp, height=0.08))
    assert step == pytest.approx([0, 0, 0.08, 0, 0, 0], abs=1e-3)
    with pytest.raises(UnsafeMoveError, match="the parts in the work area"):  # noqa: PT012
        for _ in range(20):
            motion.jog(shift=(0, 0, -0.005))
    assert 0.05 < sim_cell.station.layout.base_from_tcp(motion.joints()).translation[2] < 0.06
    assert sim_cell.collisions() == []
    with pytest.raises(UnsafeMoveError, match="no safe posture"):
        motion.hover(Pose.from_rotvec((np.pi, 0, 0), (0.6, 0, 0.04)))
    with pytest.raises(UnsafeMoveError, match="smaller step"):
        motion.jog_joint(0, 10)


def test_a_hand_moved_arm_takes_a_view_wherever_it_rests_anew():
    with open_cell(small("so101").changed(arm={"manual": True})) as station:
        a, b, c = (view.joints for view in station.planner.around(count=3))
        station.simulation.guide([a, b, a, c])
        frames = list(station.scan())
        assert np.array([frame.joints for frame in frames]) == pytest.approx(np.array([a, b, c]), abs=0.01)
        assert np.less(misses(station.simulation, frames), (1e-3, 0.2)).all()
        with pytest.raises(CellError, match="moved by hand"):
            station.motion.park()


@pytest.mark.parametrize("after", [0, 3])
def test_f5_an_arm_that_only_pretends_to_move_yields_no_frame(sim_cell, after):
    sim_cell.place("lug")
    scan = sim_cell.station.scan()
    assert len(list(islice(scan, after))) == after
    sim_cell.inject("F5")
    with pytest.raises(DeviceError, match="the image has not changed"):
        next(scan)


def test_an_empty_plain_table_is_not_taken_for_a_stuck_arm():
    with open_cell(small(table="plain", fingers=True)) as station:
        assert len(list(station.scan(count=9))) == 9


def test_frames_before_a_fault_stay_readable_with_their_traffic(sim_cell, tmp_path):
    station, heard = sim_cell.station, []
    station.taps.append(lambda time, way, data: heard.append(way))
    with pytest.raises(DeviceError, match="disconnected"), Recorder(tmp_path / "a.mcap", **station.about()) as out:  # noqa: PT012
        for frame in station.scan():
            if out.add(frame) == 1:
                sim_cell.inject("unplugged")
    frames = list(open_run(tmp_path / "a.mcap"))
    assert len(frames) == 2
    assert misses(sim_cell, frames)[0] < 1e-4
    assert set(heard) == {"sent", "received"}
