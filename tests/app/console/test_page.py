"""The page in real Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from cell.runs.formats.vendors import pose_format
from tests.app.console.operator import Operator
from tests.app.console.rig import SMALL_CAMERA, running_console

NAME = "../<img src=x>clamp"


def test_an_operator_gets_from_a_new_cell_to_a_pose_that_the_robot_can_use(browser, tmp_path):
    quick = {"scan": {"views": 10}, "camera": SMALL_CAMERA, "safety": {"speed_percent": 100}}
    with running_console(tmp_path, simulation={"calibrated": False}, **quick) as console:
        operator = Operator(browser, console, tmp_path)
        page, press, wait_for = operator.page, operator.press, operator.wait_for

        wait_for("#calibration-chip", "Not calibrated")
        page.get_by_text("Board and views").click()
        page.get_by_label("Views").fill("12")
        press("^Calibrate")
        wait_for("#question", "Plan: find the board")
        press("It is clear")
        wait_for("#calibration-facts", "Held-out error")
        assert (tmp_path / "calibration.yaml").exists()
        simulation = console.desk.station.simulation

        press("Learn", "tab")
        page.get_by_label("Name of the part").fill(NAME)
        press("Scan and learn")
        press("It is clear")
        wait_for("#question", "Turn the part where it lies")
        assert re.search(r"(?s)\d+ views taken.*\d of 8 sides unseen", page.inner_text("#legend"))
        press("Turn the simulated part")
        wait_for("#question", "can also rest in a way that no scan has shown")
        assert console.desk.display.picture.caption == "Lay the part like this"
        press("Finish without")
        wait_for("#parts", re.escape(NAME))
        wait_for("#model-about", "in the library")
        assert not page.locator("img").count()
        assert [path.parent.name for path in tmp_path.rglob("*.npz") if "camera" not in path.name] == ["parts"]

        press("Mark", "tab")  # straight after the turn
        page.get_by_text("Type the flange's pose").click()
        page.get_by_label("Written as").select_option("ur")
        grasp = pose_format("ur").parse(typed := "p[0.17, 0.005, 0.07, 2.2214, -2.2214, 0]")
        part_from_grasp = simulation.base_from_part("clamp").inverse() @ grasp
        page.get_by_label("Pose in the base").fill(typed)
        press("Mark on")
        wait_for("#parts", "grasp")

        simulation.move("clamp", 0.185, 0.012)
        simulation.turn("clamp", 0.3)
        grasp = simulation.base_from_part("clamp") @ part_from_grasp
        press("Find", "tab")
        page.get_by_label("Pose format").select_option("ur")
        # The jog below must end well clear of the guard's margin: the hover's height varies with the image noise,
        # and that with how many images the console has taken while it was idle.
        page.get_by_label("Height").fill("60")
        press("Hover over")
        press("It is clear")
        wait_for("#journal", "The tool hovers")
        assert operator.pose_of("mark").translation == pytest.approx(grasp.translation, abs=0.002)
        flange = console.desk.station.layout.chain.forward(console.joints()).translation
        assert flange[:2] == pytest.approx(grasp.translation[:2], abs=0.003)

        press("Mark", "tab")
        page.get_by_text("Type the flange's pose").click()
        page.get_by_label("Name of the mark").fill("approach")
        page.get_by_label("Jog step").select_option("20")
        press("^Z minus")
        wait_for("#flange", r"Z1(09|10)\.\d mm")
        press("Mark on")
        if "stayed put" in wait_for(":is(#question, #parts)", "stayed put|approach"):
            press("It has not moved")
        wait_for("#parts", "approach")

        press("Find", "tab")
        press("^Track")
        press("It is clear")
        wait_for("#stage", "1 part")
        press("Spin")
        wait_for("#found-how", r"frame \d\d")
        wait_for("#sightings", re.escape(f"{NAME}#"))
        press("^Stop")
        wait_for("#doing", "Stopped")
        expect(page.get_by_role("button", name="X plus").first).to_be_disabled()
        press("Resume")
        wait_for("#doing", "Ready")

        press("Recordings", "tab")
        press("^track-")
        wait_for("#position", "^1 / ")
        page.get_by_label("Frame", exact=True).fill("7")
        wait_for("#position", "^8 / ")
        assert operator.pose_of("part").translation[:2] == pytest.approx((0.185, 0.012), abs=0.01)
        press("^locate-")
        wait_for("#source", "^locate-")
        press("Replay job")
        wait_for("#report", r"Replay: the same.*: 0 of \d")
        assert (operator.faults, simulation.collisions()) == ([], [])
        page.close()


def test_closing_the_page_halts_the_move_that_it_started(browser, tmp_path):
    sections = {"simulation": {"real_time": True}, "safety": {"speed_percent": 3}, "camera": {"fps": 5}}
    with running_console(tmp_path, **sections) as console:
        operator, before = Operator(browser, console, tmp_path), console.joints()
        operator.page.get_by_label("Jog step").select_option("20")
        operator.page.locator("#joints button").nth(1).click()
        operator.press("It is clear")
        operator.wait_for("#arm-state", "moving")
        operator.page.close()
        assert "went away" in console.idle()["journal"][0]["text"]
        assert np.degrees(console.joints() - before)[0] < 18
