"""Teaching and picking on the page, in real Chromium."""

import pytest

from tests.app.console.operator import Operator
from tests.app.console.rig import SMALL_CAMERA, running_console


def test_an_operator_learns_a_part_jogs_onto_it_marks_it_and_picks_it_elsewhere(browser, tmp_path):
    quick = {"scan": {"views": 14}, "camera": SMALL_CAMERA, "safety": {"speed_percent": 100}}
    places = {"spot": {"centre_mm": [200, 130]}}
    with running_console(tmp_path, "so101", simulation={"calibrated": True}, places=places, **quick) as console:
        operator = Operator(browser, console, tmp_path)
        page, press, wait_for = operator.page, operator.press, operator.wait_for
        station = console.desk.station
        simulation = station.simulation

        page.get_by_label("Name of the part").fill("clamp")
        press("Scan and learn")
        press("It is clear")
        wait_for("#question", "Turn the part")
        first = console.desk.question
        press("Turn the simulated part")
        console.until(lambda _: console.desk.question is not first)
        if question := console.until(lambda state: state["question"] or not state["job"])["question"]:
            console.post("answer", question=question["id"], agreed=False)  # one turn is enough
        wait_for("#parts", "clamp")

        press("Mark", "tab")
        press("Go above")
        press("It is clear")
        wait_for("#journal", "The gripper is above")

        def height():
            return (simulation.base_from_flange() @ station.layout.flange_from_tcp).translation[2]

        for step, lowest in (("20", 0.03), ("5", 0.011)):  # the clamp's foot is only 14 mm high
            page.get_by_label("Jog step").select_option(step)
            for _ in range(4):
                if height() > lowest:
                    press("^Z minus")
                    page.wait_for_timeout(200)
                    operator.idle()
        assert height() < 0.011
        press("Mark on")
        if "stayed put" in wait_for(":is(#question, #parts)", "stayed put|grasp"):
            press("It has not moved")
        wait_for("#parts", "grasp")

        press("View table")
        press("It is clear")
        operator.idle()
        simulation.move("clamp", 0.235, -0.025)
        simulation.turn("clamp", 0.5)
        press("Find", "tab")
        page.locator("#grasps").select_option("grasp")
        page.locator("#places").select_option("spot")
        press("^Pick")
        press("It is clear")
        wait_for("#journal", "Put clamp in spot")
        operator.idle()
        assert simulation.base_from_part("clamp").translation[:2] == pytest.approx((0.2, 0.13), abs=0.003)
        assert (operator.faults, simulation.collisions()) == ([], [])
        page.close()
