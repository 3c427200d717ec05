"""Tasks on the library's parts."""

from pathlib import Path

from cell.app.console import views
from cell.app.console.desk import Desk
from cell.app.console.tasks.task import Task
from cell.core.units import MILLIMETRE
from cell.jobs import marks
from cell.runs.formats.vendors import pose_format


class Mark(Task):
    title, moves = "Marking", False
    part: str
    name: str
    pose: str = ""
    pose_format: str = "ros"

    def run(self, desk: Desk) -> None:
        model, name = desk.library.model(self.part), self.name.strip()
        warning = f"{model.name} has a mark called {name} already."
        if name in model.marks and not desk.ask("Replace the mark?", warning, "Replace it"):
            return
        lying = marks.last_seen(model, desk.recordings)
        if self.pose.strip():
            base_from_flange = pose_format(self.pose_format).parse(self.pose)
            tool_length = marks.LONGEST_TOOL
        else:
            station = desk.cell()
            base_from_flange = station.layout.chain.forward(station.motion.joints())
            tool_length = station.settings.tool.length_mm * MILLIMETRE
        desk.library.store(marks.with_mark(model, name, base_from_flange, lying.base_from_part, tool_length))
        desk.display.note(f"Marked {name} on {model.name}, lying as in {Path(lying.source).name}.")


class Remove(Task):
    title, moves = "Removing", False
    part: str

    def run(self, desk: Desk) -> None:
        name = desk.library.model(self.part).name
        if desk.ask(f"Remove {name}?", "The cell will no longer look for it. Its file is kept.", "Remove it"):
            desk.display.note(f"Moved {name} to {desk.library.remove(name)}.")
            desk.display.show_scene(None)


class Show(Task):
    part: str

    def submit(self, desk: Desk, page: str) -> None:
        desk.display.show_scene(views.scene(desk.library.model(self.part)))
