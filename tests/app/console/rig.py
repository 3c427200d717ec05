"""A console on a simulated cell, and a browser for it."""

import shutil
import threading
import time
from contextlib import contextmanager

import httpx

from cell.app.console.desk import Desk
from cell.app.console.library import Library
from cell.app.console.server import serving
from cell.station.examples import example_text
from cell.station.settings import Settings
from tests.cells import SHORT_TOOL

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SMALL_CAMERA = {"width": 480, "height": 360, "fps": 8}
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Console:
    """Speaks to the server as a page does."""

    def __init__(self, desk, address, client):
        self.desk, self.address, self.client = desk, address, client

    def post(self, path, **fields):
        return self.client.post(f"/api/{path}", json=fields)

    def until(self, condition, seconds=300):
        """The first state that meets the condition. A first run may compile."""
        deadline = time.monotonic() + seconds
        while not condition(state := self.client.get("/api/state").json()):
            assert time.monotonic() < deadline, state
            time.sleep(0.03)  # or the asking takes half of the CPU time from the job
        return state

    def start(self, task, agree=True, **fields):
        """Returns once the task has ended, or has had its question answered."""
        self.post(f"tasks/{task}", **fields).raise_for_status()
        if question := self.until(lambda state: state["question"] or not state["job"])["question"]:
            self.post("answer", question=question["id"], agreed=agree).raise_for_status()

    def do(self, task, **fields):
        self.start(task, **fields)
        return self.idle()

    def idle(self):
        return self.until(lambda state: not state["job"])

    def joints(self):
        """The emulator's own, whatever the console believes."""
        firmware = self.desk.station.simulation.firmware
        with firmware.lock:
            return firmware.true_joints(self.desk.station.clock.now())


@contextmanager
def running_console(folder, driver="sim", **sections):
    (config := folder / "cell.yaml").write_text(example_text(driver, simulated=True), encoding="utf-8")
    sections = (SHORT_TOOL if driver == "sim" else {}) | sections
    desk = Desk(lambda: Settings.load(config).changed(**sections), Library(folder / "parts"), folder / "recordings")
    (worker := threading.Thread(target=desk.run, daemon=True)).start()
    with serving(desk) as address:
        origin, token = address.split("/#")
        headers = {"Authorization": f"Bearer {token}", "Console-Page": "test"}
        with httpx.Client(base_url=origin, headers=headers, trust_env=False, timeout=120) as client:
            try:
                (console := Console(desk, address, client)).idle()
                yield console
            finally:
                desk.close()
                worker.join()


@contextmanager
def launched_browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser:
        yield browser
