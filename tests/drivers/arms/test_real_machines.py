"""The AR4's models and GRBL machines as their firmwares really start, home and brake."""

import json
from contextlib import closing

import numpy as np
import pytest

from cell.core.errors import DeviceError, InputError
from cell.station.arm import NotHomedError
from cell.station.examples import example_text
from cell.station.opening import Bench
from cell.station.settings import Settings
from cell_drivers.arms.ar4_parameters import read_parameters, stock
from tests.drivers.arms.rig import FIVE_AXIS_GANTRY, wired

SLUMPED = np.radians([20, 30, 20, 0, 10, 0])


def hmi_file(folder, model="MK2", **changes):
    """As the HMI saves it: numbers as text, some with spaces. This arm has half the microsteps."""
    known, saved = stock(model.lower()), {"robotModel": f"AR4-{model}"}
    columns = {"MotDir": known.motor_directions, "CalDir": known.homing_directions, "CalSwitch": ["HIGH"] * 9}
    columns |= {"NegLim": -known.limits[:, 0], "PosLim": known.limits[:, 1], "StepDeg": known.steps_per_degree / 2}
    columns |= {"EncCPR": [4000] * 6, "DriveMS": [400] * 6}
    columns |= {f"{name}DHpar": values for name, values in zip("Θdaα", known.dh.T, strict=True)}
    for name, values in columns.items():
        saved |= {f"J{axis}{name}": f" {value} " for axis, value in enumerate(values, 1)}
    (path := folder / "ARconfig.json").write_text(json.dumps(saved | changes))
    return path


@pytest.mark.parametrize("model", ["mk2", "mk3", "mk4", "mk5"])
def test_each_ar4_homes_to_its_true_zero_from_power_up(model, tmp_path):
    settings = {"model": model, "parameters": hmi_file(tmp_path) if model == "mk2" else None}
    with wired("ar4", joints=SLUMPED, settings=settings) as rig:
        assert rig.off_by(rig.arm.read().joints) < 0.06
        assert rig.off_by(rig.arm.move(rig.goal(), 0.5).joints) < 0.06
        assert np.degrees(rig.arm.body.chain.lower[0]) == pytest.approx(-160 if model == "mk5" else -170)


def test_an_ar4_whose_mark_a_spoiled_goal_changed_is_homed_again_on_the_same_parameters():
    with wired("ar4") as rig:
        send = rig.arm.link.send
        rig.arm.link.send = lambda data: send(data.replace(b"7.776", b"7.376") if b"move_joints" in data else data)
        with pytest.raises(NotHomedError):
            rig.arm.move(rig.goal(), 0.5)
        rig.arm.home()
        assert rig.off_by(rig.arm.read().joints) < 0.06
        assert sum(b"update_params" in data for data in rig.sent) == 1


def test_the_emulated_mk3_bolts_when_a_careless_host_homes_it_after_power_up():
    with wired("ar4", ready=False, joints=np.zeros(6)) as rig:
        rig.arm.link.open()
        rig.arm.link.send(b'{"cmd":"calibrate","calibrate":[1,1,1,0,0,0,0,0,0]}\n')
        rig.clock.sleep(20)
        assert np.abs(np.degrees(rig.firmware.true_joints()[:3])) == pytest.approx([164, 38, 53], abs=1)


@pytest.mark.parametrize(
    ("faults", "options", "cause"),
    [
        ((), {"changes": {"model": "mk5"}}, "set up as an AR4 MK3, but `model` is mk5"),
        (("unnamed",), {"changes": {"model": "mk5"}}, "J1, J2, J3 read as pressed.*`model`"),
        (("on-switch",), {}, "J2 read as pressed"),
        (("ar3",), {}, "set up as an AR3"),
        ((), {"settings": {"model": "mk1"}}, "ARconfig.json"),
        (("hmi-was-here",), {}, "Another program"),
    ],
)
def test_an_ar4_is_not_homed_on_parameters_that_may_not_fit(faults, options, cause):
    def start():
        rig.arm.connect()
        rig.arm.home()

    with wired("ar4", *faults, ready=False, joints=SLUMPED, **options) as rig:
        with pytest.raises(DeviceError, match=cause):
            start()
        assert rig.off_by(SLUMPED) < 0.06
        assert not [data for data in rig.sent if b"calibrate" in data]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"J3StepDeg": ""}, "J3StepDeg"), ({"J1MotDir": "nan"}, "J1MotDir"), ({"robotModel": "AR4-MK5"}, "MK5")],
)
def test_a_bad_hmi_file_is_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        read_parameters(hmi_file(tmp_path, **changes), "mk2")


def test_no_single_spoiled_byte_makes_the_ar4_deaf_to_a_stop():
    with wired("ar4") as rig:
        rig.arm.start(rig.goal(), 0.1)
    line = next(data for data in rig.sent if b"move_joints" in data).splitlines()[0]
    for at in range(line.index(b'"ramp"'), len(line)):
        for instead in (b"", line[at : at + 1] * 2, *(bytes([byte]) for byte in range(256))):
            try:
                heard = json.loads((line[:at] + instead + line[at + 1 :]).decode("ascii"))
            except ValueError:
                continue
            assert isinstance(heard.get("q"), int), heard
            assert heard["q"], heard


@pytest.mark.parametrize("faults", [(), ("homes-down",)])
def test_a_grbl_machine_parks_and_travels_behind_its_switches(faults):
    with wired("grbl", *faults) as rig:
        body = rig.arm.body
        for goal in (body.chain.lower, body.chain.upper, body.rest):
            assert rig.off_by(rig.arm.move(goal, 1.0).joints) < 0.06
        assert body.rest / body.units == pytest.approx(-1)


def test_the_emulated_grbl_trips_its_switch_for_a_host_that_goes_to_zero():
    with wired("grbl") as rig:
        rig.arm.link.send(b"G53 G1 X0 F600\n")
        rig.clock.sleep(1)
        assert rig.arm.link.receive(lambda heard: b"ALARM:1" in heard or None, 0.1)  # it may come in two pieces


def test_a_controller_that_zeroes_at_the_pull_off_keeps_its_positive_range():
    axes = [{"letter": "X", "direction": (1, 0, 0), "range": (0, 300), "top_speed": 80}]
    with wired("grbl", settings={"axes": axes}) as rig:
        assert rig.arm.body.chain.lower == [0]
        assert rig.off_by(rig.arm.move(rig.arm.body.chain.upper, 1.0).joints) < 0.06


def test_a_machine_without_switches_keeps_its_zero_from_one_program_to_the_next(tmp_path):
    settings = {"homing": False, "position_file": tmp_path / "position.json"}
    with wired("grbl", "F17", settings=settings) as rig:
        rig.arm.move(rig.goal(), 0.5)
        rig.arm.close()
        with closing(type(rig.arm)(rig.arm.settings, rig.clock)) as second:
            second.connect()
            assert not second.homed
            assert "X -30.00 mm" in second.body.homing_plan
            second.home()
            assert rig.off_by(second.move(rig.goal(10), 0.5).joints) < 0.06
            rig.firmware.inject("unplugged")  # or the program is killed
            rig.clock.sleep(0.1)
        rig.firmware.clear("unplugged")
        rig.clock.sleep(0.1)
        rig.arm.connect()
        with pytest.raises(NotHomedError, match=r"delete .*position\.json"):
            rig.arm.home()


def test_a_drivers_files_lie_beside_the_settings_and_a_rehearsal_leaves_the_real_position_alone(tmp_path):
    (path := tmp_path / "rig.yaml").write_text(example_text("grbl", simulated=True))
    assert Settings.load(path).driver_settings().position_file is None
    path.write_text(path.read_text().partition("\nsimulation:")[0])
    assert Settings.load(path).driver_settings().position_file == tmp_path / "rig-position.json"
    path.write_text(example_text("ar4", simulated=True).replace("  model:", "  parameters: hmi.json\n  model:"))
    assert Settings.load(path).driver_settings().parameters == tmp_path / "hmi.json"


def test_a_machine_that_brakes_slowly_is_paced_so_that_a_wrong_goal_touches_nothing():
    with Bench(Settings.simulated("grbl").changed(safety={"speed_percent": 100})) as bench:
        bench.simulation.inject("factory-pace")
        motion, firmware, units = bench.connect_arm(), bench.simulation.firmware, bench.arm.body.units
        bench.simulation.place("box")
        motion.move(units * (-1, -2, -230))
        send = bench.arm._send
        bench.arm._send = lambda here, goal, speed: send(here, goal - units * (0, 110, 0), speed)
        with pytest.raises(DeviceError, match="stopped"):
            motion.move(units * (-1, -180, -230))
        assert bench.arm.homed
        assert not firmware.mechanics.moving
        assert bench.simulation.collisions() == []
        overshoot = -180 - firmware.true_joints()[1] / units[1]
        assert 0 < overshoot < 1000 * motion.guard.to_work_area((units * (-1, -180, -230))[None])[0]


def test_grblhal_names_the_setting_that_keeps_it_from_releasing():
    with wired("grbl", settings=FIVE_AXIS_GANTRY) as rig:
        with pytest.raises(DeviceError, match=r"\$62=1"):
            rig.arm.release()
        assert rig.arm.homed
