"""Inspecting on the page, in real Chromium."""

from cell import model_from_mesh
from cell_drivers.sim.parts import part
from tests.app.console.operator import Operator
from tests.app.console.rig import SMALL_CAMERA, running_console


def test_a_part_with_a_notch_too_few_fails_and_the_page_shows_where(browser, tmp_path):
    model_from_mesh(part("key-notched"), "key").save(tmp_path / "parts" / "key.npz")
    quick = {"camera": SMALL_CAMERA, "safety": {"speed_percent": 100}}
    with running_console(tmp_path, simulation={"calibrated": True, "part": "key"}, **quick) as console:
        operator = Operator(browser, console, tmp_path)
        operator.press("Inspect", "tab")
        operator.press("^Inspect key")
        operator.press("It is clear")
        operator.wait_for("#source", "^inspect-")
        operator.wait_for("#report", r"key: fail.*1\. .* mm across")
        operator.wait_for("#position", r"\d")
        operator.photograph("inspected")
        assert (operator.faults, console.desk.station.simulation.collisions()) == ([], [])
        operator.page.close()
