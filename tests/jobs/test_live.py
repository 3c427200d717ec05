"""The jobs on a simulated cell, through the Python API."""

from contextlib import closing
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pytest

from cell.app.drawing import overlay, resting_portrait
from cell.app.wording import found_text
from cell.core.errors import DeviceError
from cell.finding.locator import Locator
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.jobs.attachments import recorded_strangers
from cell.jobs.demo import Truth
from cell.jobs.events import Folded, Found, Stage, Turn
from cell.jobs.find_live import locate_live, track_live
from cell.jobs.learn import learn_runs, scans_in
from cell.jobs.learn_live import LEARNED_AT_REST, learn_live, turn_parts
from cell.jobs.lines import found_line
from cell.jobs.next_rest import lay_request, next_rest
from cell.jobs.operator import lay_parts
from cell.jobs.replay import replay
from cell.jobs.whereabouts import seen_in
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model
from cell.runs.recording import Recording
from cell.station.control import NotConfirmedError
from cell.station.opening import open_cell
from cell_drivers.sim.fixture import SimCell
from tests.cells import quick
from tests.scenes import photograph


@pytest.fixture
def sim_cell(request):
    """In place of the plugin's, which has the default images and speed."""
    with open_cell(quick(getattr(request, "param", "sim"), part=None)) as station:
        yield SimCell(station)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.mcap"


@pytest.fixture
def clamp(demo):
    return Model.load(demo / "model.npz")


def of_kind(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.parametrize("sim_cell", ["so101"], indirect=True)
def test_a_short_arm_has_the_part_turned_and_the_recording_gives_the_same_model(sim_cell, path):
    scanned_at = sim_cell.base_from_part(sim_cell.place("clamp"))
    for event in learn_live(sim_cell.station, "clamp", path, views=18):
        if isinstance(event, Turn):
            turn_parts(sim_cell.station.simulation, event)
    model, recording = event.model, Recording(path)
    assert event.scans == len(scans_in(recording)) > 1
    assert np.percentile(Truth(sim_cell, model, scanned_at).edge_errors(), 90) < 0.001
    assert np.array_equal(list(learn_runs([recording], "clamp"))[-1].model.edges, model.edges)
    assert sim_cell.collisions() == []
    lies_at = sim_cell.base_from_part("clamp") @ scanned_at.inverse() @ model.base_from_part
    assert seen_in(model, recording).base_from_part.matrix == pytest.approx(lies_at.matrix, abs=0.01)
    assert seen_in(model, recording).base_from_part.translation == pytest.approx(lies_at.translation, abs=0.001)


def test_a_scan_ends_once_views_add_nothing(sim_cell, path):
    sim_cell.place("clamp")
    with closing(learn_live(sim_cell.station, "clamp", path, views=100)) as job:
        views = of_kind(Folded, takewhile(lambda event: event != Stage("Polishing the model"), job))
    assert 12 < len(views) < 60 < views[0].planned


def test_later_views_are_learned_on_the_way_to_the_next_and_a_fault_keeps_every_view_taken(sim_cell, path):
    sim_cell.place("clamp")
    job = learn_live(sim_cell.station, "clamp", path)
    reports = islice((event for event in job if isinstance(event, Folded)), LEARNED_AT_REST + 2)
    has_gone_on = [event.frame is not sim_cell.station.capture.latest for event in reports]
    assert has_gone_on == [False] * LEARNED_AT_REST + [True] * 2
    sim_cell.inject("unplugged")
    with pytest.raises(DeviceError):
        list(job)
    recording = Recording(path)
    assert (len(recording), recording.complete) == (len(has_gone_on) + 1, True)
    assert np.array_equal(recording[-1].image, sim_cell.station.capture.latest.image)
    assert any(traffic.sent for traffic in recording.serial())


def test_nothing_moves_or_is_written_before_the_operator_agrees(sim_cell, clamp, path):
    station, plans = sim_cell.station, []
    station.motion.confirm, before = plans.append, station.motion.joints()
    for job in (
        learn_live(station, "a", path),
        locate_live(station, [clamp], path),
        track_live(station, [clamp], path),
    ):
        with pytest.raises(NotConfirmedError):
            next(job)
    assert len(plans) == 3
    assert station.motion.joints() == pytest.approx(before, abs=0.002)
    assert not path.exists()


def test_the_tool_hovers_above_the_mark_wherever_the_part_lies(sim_cell, clamp, path):
    grasp = Pose.from_rotvec((2.2214415, -2.2214415, 0), (0.005, 0, 0.05))
    sim_cell.place("clamp", 0.17, 0.03, 0.4)
    list(locate_live(sim_cell.station, [replace(clamp, marks={"grasp": grasp})], path, hover="grasp"))
    flange = sim_cell.station.look().base_from_flange
    above = (sim_cell.base_from_part("clamp").inverse() @ flange).translation - grasp.translation
    assert above[:2] == pytest.approx((0, 0), abs=0.001)
    assert 0.049 < above[2] < 0.151
    assert sim_cell.collisions() == []


def test_locate_says_what_it_could_not_see(clamp, path):
    with open_cell(quick().changed(work_area={"centre_mm": [250, 0], "size_mm": [40, 2000]})) as station:
        events = list(locate_live(station, [clamp], path))
    assert 0 < of_kind(Found, events)[-1].unseen < 1
    assert "cannot see" in events[-1].text


def test_a_doubt_between_twins_is_settled_by_looking_again(clamp, path):
    with open_cell(quick(part="clamp").changed(work_area={"size_mm": [20, 20]})) as station:
        (view,) = station.planner.survey().views
        towards = view.base_from_camera.translation - station.layout.spot
        edges = clamp.edge_components
        front = edges.where(edges.detection[:, np.argmax(DIRECTIONS @ towards)] > 30)
        twins = [clamp, replace(clamp, name="hollow-backed", edge_components=front)]
        first, *_, last = of_kind(Found, locate_live(station, twins, path))
    assert (first.sightings[0].probability < 0.9, first.final) == (True, False)
    assert (last.sightings[0].name, last.sightings[0].probability > 0.95, last.final) == ("clamp", True, True)


def test_an_arm_moved_by_hand_scans_and_locates(path):
    with open_cell(quick(part="clamp").changed(arm={"manual": True})) as station:
        station.simulation.guide([view.joints for view in station.planner.around(count=12)])
        learned = list(learn_live(station, "clamp", path, views=12, turns=False))[-1]
        (found,) = of_kind(Found, locate_live(station, [learned.model], path, overwrite=True))
    assert found.sightings[0].base_from_part.translation == pytest.approx((0.18, 0, 0), abs=0.002)


def test_an_arm_that_is_said_to_have_no_error_gives_a_finite_answer(demo, clamp):
    frame = replace(Recording(demo / "locate.mcap")[0], arm_error=ArmError(0, 0))
    (found,) = Locator([clamp], table_z=0.0).locate(frame)
    assert found.base_from_part.translation[:2] == pytest.approx((0.2, -0.025), abs=0.001)
    assert np.isfinite(found.base_covariance).all()


def test_a_photograph_of_the_part_is_never_sure_and_ends_as_no_part(clamp, path):
    with open_cell(quick(part="clamp").changed(work_area={"size_mm": [20, 20]})) as station:
        simulation, (view,) = station.simulation, station.planner.survey(station.motion.joints())
        first, *_, last = of_kind(Found, locate_live(station, [clamp], path))
        assert first.sightings[0].probability < 0.9 < last.sightings[0].probability
        picture = photograph(station.look(view), simulation.base_from_camera(), station.layout.spot * (1, 1, 0), 0.12)
        simulation.remove("clamp")
        simulation.lay_sheet(picture, 0.12)
        first, *_, last = of_kind(Found, locate_live(station, [clamp], path, overwrite=True))
    assert Locator([clamp], 0.0).locate(first.frame)[0].probability > 0.9 > first.sightings[0].probability
    assert (last.sightings, last.strangers) == ([], [])


def test_an_unknown_thing_is_reported_recorded_and_replayed(sim_cell, clamp, path):
    sim_cell.place("box", 0.19, -0.02)
    found = of_kind(Found, locate_live(sim_cell.station, [clamp], path))[-1]
    *_, (stranger,) = recorded_strangers(Recording(path))
    assert stranger.position == pytest.approx((0.19, -0.02, 0), abs=0.006)
    assert "something unknown, p 1.00" in list(found_text(found))[-1]
    assert found_line(found)["strangers"][0]["height"] == stranger.height
    assert (overlay(found.frame, [], [], strangers=found.strangers) != overlay(found.frame, [], [])).any()
    assert list(replay(path))[-1].status == 0


def test_the_operator_is_told_which_way_to_lay_the_part_next(sim_cell, clamp):
    lay = lay_request(clamp, next_rest(clamp, 0.045), clamp.base_from_part)
    assert lay.up[2] < -0.7
    assert "upside down" in lay.request
    assert resting_portrait(clamp, lay.up, 64).std() > 10
    assert next_rest(clamp, 0.01) is None
    assert next_rest(replace(clamp, scanned=np.ones(len(DIRECTIONS))), 0.1) is None
    sim_cell.place("clamp")
    lay_parts(sim_cell.station.simulation, tip := lay_request(clamp, np.array([0, -1.0, 0]), clamp.base_from_part))
    assert "the side that now faces +y" in tip.request
    pose = sim_cell.base_from_part("clamp")
    assert pose.rotation[2] == pytest.approx((0, -1, 0), abs=1e-6)
    assert sim_cell.station.simulation.parts()["clamp"].moved(pose).bounds[0, 2] == pytest.approx(0, abs=1e-6)
