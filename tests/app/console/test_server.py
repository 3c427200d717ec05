from dataclasses import replace

import numpy as np
import pytest

from cell.app.console.library import Library
from cell.app.console.phrasing import for_the_page
from cell.core.errors import InputError
from cell.geometry.pose import Pose
from cell.learning.assembly import empty_model
from cell.mixture.model import Model
from tests.app.console.rig import running_console

JOG = {"kind": "joint", "axis": 0, "amount": 5}


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with running_console(tmp_path_factory.mktemp("cell")) as console:
        console.do("jog", **JOG)  # the plan is agreed, so from here on only the door keeps a request from the arm
        yield console


@pytest.fixture(scope="module")
def slow_console(tmp_path_factory):
    """In real time, with an arm that takes many seconds for a jog."""
    sections = {"simulation": {"real_time": True}, "safety": {"speed_percent": 3}, "camera": {"fps": 5}}
    with running_console(tmp_path_factory.mktemp("slow"), **sections) as console:
        yield console


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Authorization", None, 401),
        ("Authorization", "Bearer guess", 401),
        ("Origin", "http://elsewhere.invalid", 403),
        ("Origin", "http://127.0.0.1", 403),
        ("Origin", "null", 403),
        ("Host", "elsewhere.invalid", 403),
    ],
)
def test_a_request_without_the_token_or_from_elsewhere_moves_and_learns_nothing(console, header, value, status):
    before = console.joints()
    for method, path in [("POST", "tasks/jog"), ("POST", "resume"), ("GET", "state"), ("GET", "picture")]:
        request = console.client.build_request(method, f"/api/{path}", json=JOG)
        request.headers.pop(header, None)
        request.headers.update({header: value} if value else {})
        assert console.client.send(request).status_code == status
    console.idle()
    assert console.joints() == pytest.approx(before)


def test_the_same_request_from_the_page_moves_the_arm(console):
    before, origin = console.joints(), console.address.split("/#")[0]
    assert origin.startswith("http://127.0.0.1:")
    console.client.post("/api/tasks/jog", json=JOG, headers={"Origin": origin}).raise_for_status()
    console.idle()
    assert np.degrees(console.joints() - before)[0] == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(
    ("task", "fields", "words"),
    [
        ("jog", JOG | {"amount": 90}, "Take a smaller step"),
        ("jog", JOG | {"axis": 6}, "no axis 6"),
        ("locate", {}, "Learn a part first"),
        ("unmark", {"part": "nut", "name": "grasp"}, "no part"),
        ("learn", {"name": " "}, "cannot name a part"),
        ("calibrate", {"board": "chess"}, "Cannot read the board"),
        ("replay", {"recording": "../cell.yaml"}, "no recording"),
        ("mark", {"part": "../cell", "name": "grasp"}, "no part"),
    ],
)
def test_a_task_that_fails_says_why_and_moves_nothing(console, task, fields, words):
    before = console.joints()
    assert words in console.do(task, **fields)["problem"]["text"]
    assert console.joints() == pytest.approx(before)


@pytest.mark.parametrize(
    ("body", "status"),
    [("{", 400), ("[]", 400), ('{"kind": "joint", "axis": 0, "amount": NaN}', 400), (" " * 70000, 413)],
    ids=["cut", "list", "nan", "long"],
)
def test_a_malformed_request_is_refused(console, body, status):
    response = console.client.post("/api/tasks/jog", content=body)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_an_arm_that_is_not_parked_keeps_its_torque_unless_it_is_held(console):
    assert "torque" not in console.do("release", agree=False)["journal"][0]["text"]


def test_nothing_moves_until_the_plan_is_agreed(tmp_path):
    with running_console(tmp_path) as console:
        before = console.joints()
        assert "not confirmed" in console.do("jog", agree=False, **JOG)["journal"][0]["text"]
        console.post("tasks/jog", **JOG)
        question = console.until(lambda state: state["question"])["question"]
        assert question["text"].startswith("Plan: jog")
        console.post("stop")
        assert console.post("answer", question=question["id"], agreed=True).is_error
        console.idle()
        assert console.joints() == pytest.approx(before, abs=1e-3)


def test_a_lost_camera_is_named_and_connecting_brings_the_picture_back(tmp_path):
    with running_console(tmp_path) as console:
        console.desk.errands.put(lambda: console.desk.station.simulation.inject("C4"))
        assert "camera" in console.until(lambda state: state["blind"], 20)["blind"].lower()
        assert not console.do("connect")["blind"]
        assert console.client.get("/api/picture").content.startswith(b"\xff\xd8")


@pytest.mark.parametrize("way", ["stop", "leave", "silence"])
def test_a_move_ends_on_stop_and_when_its_page_goes_away(slow_console, way):
    console, before = slow_console, slow_console.joints()
    console.post("tasks/jog", **JOG | {"amount": 30}).raise_for_status()
    if question := console.until(lambda state: state["question"] or state["arm"]["moving"])["question"]:
        console.post("answer", question=question["id"], agreed=True)
    console.until(lambda state: state["arm"]["moving"])
    assert console.post("tasks/jog", **JOG).status_code == 409
    if way == "silence":
        console.client.headers["Console-Page"] = "another page, which stays"
    else:
        console.post(way).raise_for_status()
    state = console.idle()
    assert (state["stopped"], state["problem"], state["arm"]["moving"]) == (True, None, False)
    assert np.degrees(console.joints() - before)[0] < 25
    assert "Resume" in console.post("tasks/jog", **JOG).json()["error"]
    console.until(lambda _: console.post("resume").is_success)


def test_any_name_stays_inside_the_library_and_apart_from_the_others(tmp_path):
    library = Library(tmp_path / "cell" / "parts")
    names = ["../up", str(tmp_path / "root"), "..", "a b", "a/b", "A\\b", "<b>", "歯" * 100]
    for name in names:
        library.store(empty_model(name))
    assert sorted(library.shelves().models) == sorted(names)
    assert [path.parent for path in tmp_path.rglob("*.npz")] == [library.folder] * len(names)
    assert library.remove("../up").parent == library.folder / "removed"
    with pytest.raises(InputError, match="no part"):
        library.model("../up")


def test_a_finishing_scan_replaces_only_the_part_that_it_grew_from_and_keeps_its_newer_marks(tmp_path):
    library, nut = Library(tmp_path), empty_model("nut")
    library.store(replace(nut, marks={"newer": Pose.identity()}))
    name, previous = library.store(replace(nut, distance=2.0), in_place_of=nut)
    assert (name, library.model("nut").distance, list(library.model("nut").marks)) == ("nut", 2, ["newer"])
    assert Model.load(previous).distance == nut.distance
    assert library.store(replace(nut, distance=3.0)) == ("nut 2", None)
    assert library.store(nut, in_place_of=replace(nut, base_from_part=Pose.from_translation((1, 0, 0))))[0] == "nut 3"
    assert library.model("nut").distance == 2


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It would fall. Run `cell park`, or hold it: --holding.", "It would fall. Press Park, or hold it."),
        ("Turn the part and run `cell learn --resume MODEL --overwrite`.", "Turn the part and press Add a scan."),
        ("Jog it in `cell console`, or run `cell release`.", "Jog it, or press Torque off."),
        ("Store one with `cell mark`. Leave out --hover.", "Store one with Mark."),
        ("Run `cell check --tune`.", "Run `cell check --tune` in a terminal."),
    ],
)
def test_the_page_names_its_own_buttons(message, shown):
    assert for_the_page(message) == shown


def test_a_damaged_or_doubled_model_is_named_and_costs_only_itself(tmp_path):
    library = Library(tmp_path)
    library.store(model := empty_model("nut"))
    replace(model, distance=2.0).save(tmp_path / "other.npz")
    (tmp_path / "broken.npz").write_text("no archive")
    assert library.model("nut").distance == model.distance
    broken, doubled = library.shelves().faults
    assert "broken.npz is damaged" in broken
    assert "other.npz is left out" in doubled
