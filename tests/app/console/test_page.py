"""The page in real Chromium. Its screenshots are left in the test's temporary folder."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from cell.runs.formats.vendors import pose_format
from tests.app.console.rig import CHROMIUM, launched_browser, running_console

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The console's page is untested: there is no chromium on PATH.")

NAME = "../<img src=x>clamp"
PATIENCE = 15  # seconds, while the console has no work


@pytest.fixture(scope="module")
def browser():
    with launched_browser() as browser:
        yield browser


class Operator:
    def __init__(self, browser, console, folder):
        self.console, self.folder, self.faults = console, folder, []
        self.page = page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(self.origin) or self.faults.append(request.url))
        page.goto(console.address)

    @property
    def origin(self):
        return self.console.address.split("#")[0]

    def press(self, name, role="button"):
        control = self.page.get_by_role(role, name=re.compile(name), disabled=False if role == "button" else None)
        self._await(control).click()

    def wait_for(self, selector, text):
        return self._await(self.page.locator(f"{selector}:visible", has_text=re.compile(text))).inner_text()

    def _await(self, wanted):
        """Waits as long as a job works, which may be compiling, but fails at once if the page shows a problem."""
        desk, since = self.console.desk, time.monotonic()
        while not wanted.count():
            assert not self.page.locator("#problem:visible").all_inner_texts()
            if desk.display.compiling or (desk.shift and desk.shift.title != "Tracking" and not desk.question):
                since = time.monotonic()
            assert time.monotonic() - since < PATIENCE, (wanted, self.page.inner_text("body"))
            time.sleep(0.1)
        return wanted.first

    def photograph(self, name):
        self.page.screenshot(path=self.folder / f"{name}.png")

    def pose_of(self, kind):
        text = self.page.locator(f"#sightings .{kind} td:nth-child(3)", has_text="[").inner_text()
        return pose_format("ur").parse(text)


def test_an_operator_gets_from_a_new_cell_to_a_pose_that_the_robot_can_use(browser, tmp_path):
    quick = {"scan": {"views": 10}, "camera": {"fps": 8}, "safety": {"speed_percent": 100}}
    with running_console(tmp_path, simulation={"calibrated": False}, **quick) as console:
        operator = Operator(browser, console, tmp_path)
        page, press, wait_for = operator.page, operator.press, operator.wait_for

        wait_for("#calibration-chip", "Not calibrated")
        page.get_by_text("Board and views").click()
        page.get_by_label("Views").fill("12")
        press("^Calibrate")
        wait_for("#question", "Plan: find the board")
        operator.photograph("plan")
        press("It is clear")
        wait_for("#calibration-facts", "Held-out error")
        assert (tmp_path / "calibration.yaml").exists()
        simulation = console.desk.station.simulation

        press("Learn", "tab")
        page.get_by_label("Name of the part").fill(NAME)
        press("Scan and learn")
        press("It is clear")
        wait_for("#question", "Turn the part where it lies")
        assert re.search(r"\d+ views taken.*\d of 8 sides unseen", page.inner_text("#legend"))
        operator.photograph("turn")
        press("Turn the simulated part")
        wait_for("#parts", re.escape(NAME))
        wait_for("#legend", "No side unseen")
        assert not page.locator("img").count()
        assert [path.parent.name for path in tmp_path.rglob("*.npz") if "camera" not in path.name] == ["parts"]

        press("Find", "tab")
        press("^Locate")
        wait_for("#journal", f"Found {re.escape(NAME)}")
        press("Mark", "tab")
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
        press("Hover over")
        wait_for("#journal", "The tool hovers")
        operator.photograph("hover")
        assert operator.pose_of("mark").translation == pytest.approx(grasp.translation, abs=0.002)
        flange = console.desk.station.layout.chain.forward(console.joints()).translation
        assert flange[:2] == pytest.approx(grasp.translation[:2], abs=0.003)

        press("Mark", "tab")
        page.get_by_text("Type the flange's pose").click()
        page.get_by_label("Name of the mark").fill("approach")
        page.get_by_label("Jog step").select_option("20")
        press("^Z minus")
        wait_for("#flange", rf"Z{int(flange[2] * 100) - 2}\d\.\d mm")
        press("Mark on")
        wait_for("#parts", "approach")

        press("Find", "tab")
        press("^Track")
        wait_for("#stage", "1 part")
        press("Spin")
        wait_for("#found-how", r"frame \d\d")
        wait_for("#sightings", re.escape(f"{NAME}#"))
        operator.photograph("track")
        press("^Stop")
        wait_for("#doing", "Stopped")
        expect(page.get_by_role("button", name="X plus").first).to_be_disabled()
        operator.photograph("stopped")
        press("Resume")
        wait_for("#doing", "Ready")

        press("Recordings", "tab")
        press("^track-")
        wait_for("#position", "^1 / ")
        page.get_by_label("Frame", exact=True).fill("7")
        wait_for("#position", "^8 / ")
        assert operator.pose_of("part").translation[:2] == pytest.approx((0.185, 0.012), abs=0.01)
        operator.photograph("recording")
        press("^locate-")
        wait_for("#source", "^locate-")
        press("Replay job")
        wait_for("#journal", r"Replayed locate.*: 0 of \d")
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
