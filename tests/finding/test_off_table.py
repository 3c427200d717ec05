"""Parts over a known table that lie otherwise than in their scan, and things that only seem to be parts."""

from dataclasses import replace

import numpy as np
import pytest

from cell.finding.locator import Locator
from cell.finding.occlusion import with_occlusion
from cell.finding.sighting import Sighting
from cell.finding.tracker import Tracker
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell_drivers.sim.parts import part
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import Body, World, placed
from tests.scenes import in_air, known, on_table

VIEW = Pose.looking_at((0.05, -0.12, 0.22), (0, 0, 0.02))


def test_a_part_that_leans_on_another_is_found_and_lies_free():
    clamp, key = known("clamp"), known("key")
    under = placed(key.mesh, x=0.012)
    tilt = Pose.from_rotvec((0, -0.35, 0))
    lift = Pose.from_translation((-0.02, 0.004, -tilt.apply(clamp.mesh.vertices)[:, 2].min()))
    frame = Renderer().frame(World([under, Body(clamp.mesh, lift @ tilt)], "plain"), VIEW)
    (sighting,) = [one for one in Locator([clamp.model, key.model], 0.0).locate(frame) if one.name == "clamp"]
    assert clamp.error(sighting.camera_from_part, VIEW.inverse() @ lift @ tilt) < 0.002
    assert sighting.free


@pytest.mark.parametrize("scale", [0.75, 0.95, 1.05, 1.25])
def test_a_copy_of_another_size_is_never_surely_the_part(scale):
    clamp = known("clamp")
    frame, _ = on_table([Mesh(clamp.mesh.vertices * scale, clamp.mesh.faces)], 3)
    assert all(one.probability < 0.5 for one in Locator([clamp.model], 0.0).locate(frame))


def test_more_images_from_one_place_do_not_settle_a_size():
    clamp = known("clamp")
    frame, _ = on_table([Mesh(clamp.mesh.vertices * 0.9, clamp.mesh.faces)], 3)
    assert all(one.probability < 0.5 for one in Locator([clamp.model], 0.0).fuse([frame, frame]))


@pytest.mark.parametrize(("scale", "is_sure"), [(0.9, False), (1.1, False), (1.0, True)])
def test_two_directions_tell_a_raised_part_from_a_copy_of_another_size(scale, is_sure):
    clamp, raised = known("clamp"), Pose.from_translation((0, 0, 0.015 * is_sure))
    world = World([Body(Mesh(clamp.mesh.vertices * scale, clamp.mesh.faces), raised)], "plain")
    frames = [Renderer().frame(world, view) for view in (VIEW, Pose.looking_at((-0.04, -0.1, 0.23), (0, 0, 0.02)))]
    locator = Locator([clamp.model], 0.0)
    assert all(one.probability < 0.5 for one in locator.locate(frames[0]))
    assert any(one.probability > 0.5 for one in locator.fuse(frames)) == is_sure


def test_a_tracker_does_not_grow_sure_of_a_size_by_looking_again():
    clamp = known("clamp")
    frame, _ = on_table([Mesh(clamp.mesh.vertices * 0.9, clamp.mesh.faces)], 3)
    tracker = Tracker([clamp.model], 0.0)
    sightings = [one for k in range(10) for one in tracker.update(replace(frame, time=k / 30))]
    assert sightings
    assert max(one.probability for one in sightings) < 0.5


@pytest.mark.parametrize("images", [1, 2])
def test_two_sizes_that_one_image_cannot_tell_apart_share_the_probability(images):
    large = part("ramp")
    models = [model_from_mesh(replace(large, vertices=large.vertices * scale), str(scale)) for scale in (1, 0.76)]
    locator, frame = Locator(models, distances=(0.1, 0.4)), replace(in_air(large, 0)[0], base_from_camera=VIEW)
    (sighting,) = locator.locate(frame) if images == 1 else locator.fuse([frame] * images)
    assert sighting.probability < 0.7
    assert {sighting.name, *(other.name for other in sighting.alternatives)} == {"1", "0.76"}


def test_a_part_under_another_is_partly_hidden_and_not_free():
    model, lens = known("clamp").model, Renderer().lens
    places = [Pose.from_translation(place) for place in ((0, 0, 0), (0.02, 0, 0.033), (-0.07, 0, 0))]
    sightings = [Sighting("clamp", VIEW.inverse() @ place, 1.0, np.eye(6), base_from_part=place) for place in places]
    under, over, apart = with_occlusion(sightings, {"clamp": model}, lens)
    assert (under.free, over.free, apart.free) == (False, True, True)
    assert under.visible < 0.9
    assert over.visible == 1
