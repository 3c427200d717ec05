from cell.core.clock import RealClock, SimulatedClock


def test_simulated_devices_run_before_and_after_each_sleep():
    clock, seen = SimulatedClock(start=1.0), []
    clock.devices.append(lambda: seen.append(clock.now()))
    clock.sleep(3600)
    clock.sleep(-5)
    assert seen == [1, 3601, 3601, 3601]


def test_the_real_clock_waits_and_takes_a_deadline_that_has_passed():
    clock = RealClock()
    began = clock.now()
    clock.sleep(-1)
    clock.sleep(0.03)
    assert clock.now() - began > 0.01
