from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np
import pytest

from cell.finding.search import Search
from cell.finding.tracker import Tracker
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import World, placed
from tests.benchmarks.conveyor import arrivals
from tests.scenes import conveyor, floating, known, sliding, tumbling


def test_a_sliding_part_is_held_while_half_hidden_lost_when_covered_and_found_again():
    clamp, ids = known("clamp"), set()
    tracker = Tracker([clamp.model], 0.0)
    for i, (frame, truth) in enumerate(sliding(clamp.mesh, 40)):
        image, middle = frame.image.copy(), int(frame.lens.project(truth.translation)[0])
        image[:, : middle if 10 <= i < 18 else 640 if 22 <= i < 30 else 0] = 90
        sightings = tracker.update(replace(frame, image=image))
        assert all(clamp.error(sighting.camera_from_part, truth) < 0.002 for sighting in sightings)
        assert len(sightings) == (not 22 <= i < 30) or 30 <= i < 33
        ids |= {sighting.id for sighting in sightings}
    assert len(ids) == 1


def test_a_part_is_held_through_motion_blur_at_thirty_pixels_a_frame():
    clamp, pixels, errors = known("clamp"), [], []
    tracker = Tracker([clamp.model])
    for i in range(24):
        truth = tumbling(0.2 * i)
        frame = floating([clamp.mesh], [truth], 1, i / 30, opened=[tumbling(0.2 * (i - 0.12))])
        errors += [clamp.error(sighting.camera_from_part, truth) for sighting in tracker.update(frame)]
        pixels.append(frame.lens.project(truth.translation))
    assert np.linalg.norm(np.diff(pixels, axis=0), axis=1).max() > 30
    assert len(errors) >= 22
    assert max(errors) < 0.003


def test_copies_keep_their_ids_and_a_symmetric_part_does_not_jump():
    knob, camera, view = known("knob"), Renderer(), Pose.looking_at((0, -0.12, 0.26), (0, 0, 0))
    tracker, history = Tracker([knob.model], 0.0), []
    for angle in np.arange(30) * 0.11:  # they change places
        bodies = [placed("knob", side * np.cos(angle), side * np.sin(angle), angle) for side in (-0.04, 0.04)]
        history.append({seen.id: seen.base_from_part for seen in tracker.update(camera.frame(World(bodies), view))})
    assert all(set(poses) == {0, 1} for poses in history)
    for number in (0, 1):
        steps = np.array([a[number].step_to(b[number]) for a, b in pairwise(history)])
        np.testing.assert_allclose(steps[:, 5], 0.11, atol=0.01)
        assert np.abs(steps[:, :3]).max() < 0.006


@pytest.mark.parametrize(("then", "pause"), [("key-notched", 0.1), ("key-notched", 60), ("box", 0.1)])
def test_what_takes_a_lost_part_s_place_is_recognised_afresh(then, pause):
    tracker, camera = Tracker([known("key").model, known("key-notched").model], 0.0), Renderer()
    view, empty = Pose.looking_at((0.05, -0.15, 0.18), (0, 0, 0)), [None] * 2 * (pause < 1)
    for i, name in enumerate(["key"] * 3 + empty + [then] * 3):
        frame = camera.frame(World([placed(name)] if name else []), view, i / 30 + pause * (i >= 3))
        assert [sighting.name for sighting in tracker.update(frame)] == [name] * (name not in {None, "box"})


@pytest.mark.parametrize("names", list(permutations(["key", "key-notched"])))
def test_a_twin_that_takes_a_part_s_place_is_named_within_two_frames(names):
    tracker, camera = Tracker([known(name).model for name in names], 0.0), Renderer()
    view = Pose.looking_at((0, -0.12, 0.17), (0, 0, 0.01))
    for turn, name in enumerate(names):
        frame = camera.frame(World([placed(name)]), view)
        seen = [tracker.update(replace(frame, time=(3 * turn + i) / 30)) for i in range(3)]
        assert [sighting.name for sighting in seen[1] + seen[2]] == [name, name]


@pytest.mark.parametrize(("belt", "albedo", "table_z"), [("plain", 0.8, None), ("plate", 0.5, 0.0)])
def test_a_belt_s_parts_are_reported_within_three_frames_of_coming_into_view(belt, albedo, table_z):
    clamp, frames = known("clamp"), conveyor(["clamp", "box", "clamp"], belt, 0.014, 0.085, albedo, lead=0.1)
    found = arrivals(Tracker([clamp.model], table_z), [clamp, None, clamp], frames)
    assert max(found.delays) <= 3
    assert (found.ids, found.wrong) == ({0, 1}, 0)


def test_a_still_scene_is_not_searched_until_a_part_is_put_into_it(monkeypatch):
    searched, hypotheses = [], Search.hypotheses
    monkeypatch.setattr(Search, "hypotheses", lambda *args, **more: searched.append(i) or hypotheses(*args, **more))
    tracker, camera, view = Tracker([known("clamp").model], 0.0), Renderer(), Pose.looking_at((0, -0.1, 0.3), (0, 0, 0))
    bodies = [placed("clamp", -0.07), placed("box", 0, 0.06), placed("clamp", 0.07, yaw=1)]
    before, after = (camera.radiance(World(bodies[:count], "granite"), view) for count in (2, 3))
    for i in range(47):
        camera.gain = 1 + 0.003 * i  # the exposure drifts
        sightings = tracker.update(Frame(camera.expose(after if i >= 45 else before), i / 30, camera.lens, view))
    assert len(sightings) == 2
    assert set(searched) == {0, 46}


def test_what_comes_in_at_one_end_is_not_what_left_at_the_other():
    tracker, camera, view = Tracker([known("clamp").model], 0.0), Renderer(), Pose.looking_at((0, -0.1, 0.3), (0, 0, 0))
    for i, x in enumerate([*np.arange(0.12, 0.22, 0.012), -0.1, -0.1]):
        sightings = tracker.update(camera.frame(World([placed("clamp", x)], "plain"), view, i / 30))
    assert [sighting.id for sighting in sightings] == [1]


def test_what_comes_back_and_is_not_recognised_is_not_sure(monkeypatch):
    tracker, camera = Tracker([known("key").model], 0.0), Renderer()
    view = Pose.looking_at((0, -0.12, 0.17), (0, 0, 0.01))
    there, covered = (camera.frame(World(bodies), view) for bodies in ([placed("key")], []))
    assert [len(tracker.update(frame)) for frame in (there, there, covered)] == [1, 1, 0]
    with monkeypatch.context() as patch:
        patch.setattr("cell.finding.tracker.decide", lambda hypotheses: [])
        assert all(tracker.update(there)[0].probability <= 0.5 for _ in range(2))
    assert [tracker.update(there) for _ in range(8)][-1][0].probability > 0.9
