from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from manifold3d import Manifold
from numpy.testing import assert_allclose

from cell.core.errors import InputError
from cell.finding.locator import Locator
from cell.geometry.frame import ArmError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell_drivers.sim.generate.parts import mesh_of
from cell_drivers.sim.parts import part
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import World, placed
from tests.scenes import HOBBY, PRECISE, as_reported, drawn, floating, in_air, known, on_table

NAMES = ("clamp", "ramp", "knob", "bush", "key", "key-notched")


@cache
def locator(*names):
    return Locator([known(name).model for name in names or NAMES], 0.0)


def errors(sightings, names, truths):
    assert sorted(sighting.name for sighting in sightings) == sorted(names)
    return [
        min(known(name).error(seen.camera_from_part, truth) for seen in sightings if seen.name == name)
        for name, truth in zip(names, truths, strict=True)
    ]


@pytest.mark.parametrize(
    ("seed", "names"), [*enumerate([("clamp", "knob"), ("ramp", "ramp"), ("bush", "ramp"), ("knob", "knob"), (), ()])]
)
def test_known_parts_are_told_from_strangers(seed, names):
    frame, truths = on_table([part(name) for name in names], seed, strangers=4 - len(names))
    sightings = locator().locate(frame)
    assert max(errors(sightings, names, truths), default=0) < 0.0006
    for sighting in sightings:
        assert_allclose(sighting.base_from_part, frame.base_from_camera @ sighting.camera_from_part)


def test_a_tray_of_copies_is_found_whole():
    bodies = [placed("knob", 0.065 * x, 0.065 * y) for x in (-1.5, -0.5, 0.5, 1.5) for y in (-1, 0, 1)]
    view = Pose.looking_at((0, -0.1, 0.33), (0, 0, 0))
    sightings = locator().locate(Renderer().frame(World(bodies, "plain"), view))
    assert max(errors(sightings, ["knob"] * 12, [view.inverse() @ body.base_from_part for body in bodies])) < 0.001


@pytest.mark.parametrize("seed", range(4))
def test_a_hobby_arm_s_pose_does_not_spoil_the_pose_in_the_camera(seed):
    frame, truths = on_table([part("clamp")], seed, arm=HOBBY)
    assert errors(locator().locate(replace(frame, arm_error=ArmError(*HOBBY))), ["clamp"], truths)[0] < 0.001


@pytest.mark.parametrize(("seed", "name"), list(enumerate(NAMES[:5])))
def test_a_part_is_found_in_six_axes_with_no_pose_at_all(seed, name):
    frame, truth = in_air(part(name), seed)
    (sighting,) = locator(name).locate(frame)
    assert sighting.base_from_part is None
    assert errors([sighting], [name], [truth])[0] < 0.001


def test_two_copies_are_found_in_six_axes():
    truths = [Pose.from_rotvec((2.4, 0.3 * side, 0), (0.05 * side, 0, 0.25)) for side in (-1, 1)]
    assert max(errors(locator("clamp").locate(floating([part("clamp")] * 2, truths, 0)), ["clamp"] * 2, truths)) < 0.001


def test_the_covariance_covers_the_error():
    distances = []
    for seed in range(40):
        solid = known(("clamp", "ramp")[seed % 2])
        frame, (truth,) = on_table([solid.mesh], 100 + seed)
        distances += [solid.surprise(sighting, truth) for sighting in locator(solid.model.name).locate(frame)]
    assert len(distances) >= 39
    assert np.mean(np.less(distances, 12.59)) >= 0.85  # the 95% region, allowing for so few trials
    assert np.median(distances) > 1.5


@pytest.mark.parametrize("from_cad", [True, False])
def test_poses_that_nothing_vouches_for_are_not_taken_as_precise(from_cad):
    model = drawn("clamp") if from_cad else known("clamp").model
    frame, _ = on_table([part("clamp")], 1)
    stated = replace(frame, arm_error=ArmError(*PRECISE))
    unsure, sure = (Locator([model], 0.0).locate(one)[0].position_uncertainty for one in (frame, stated))
    assert sure < 0.001 < 0.003 < unsure


def test_a_round_part_has_a_free_axis_and_does_not_spin():
    sightings = [locator("bush").locate(on_table([part("bush")], seed)[0])[0] for seed in range(3)]
    for sighting in sightings:
        axis = sighting.camera_from_part.rotation[:, 2]
        assert axis @ sighting.covariance[3:, 3:] @ axis == pytest.approx(np.pi**2 / 3, rel=0.01)
        assert sighting.base_from_part.angle < 0.02


def test_twins_are_in_doubt_while_their_difference_is_hidden_and_a_second_view_settles_it():
    world, camera, twins = World([placed("key-notched")], "plain"), Renderer(), locator("key", "key-notched")
    behind = camera.frame(world, Pose.looking_at((-0.1, 0.1, 0.18), (0, 0, 0.01)))
    notch = behind.lens.project(behind.base_from_camera.inverse().apply([0.013, -0.015, 0.012]))
    behind = replace(behind, mask=np.hypot(*(np.mgrid[:640, :480].T - notch).T).T < 36)  # a finger is in the way
    (doubtful,) = twins.locate(behind)
    assert doubtful.probability < 0.9
    assert {doubtful.name, doubtful.alternatives[0].name} == {"key", "key-notched"}
    other = camera.frame(world, Pose.looking_at(0.22 * twins.telling_direction(doubtful), (0, 0, 0.01)))
    (settled,) = twins.fuse([behind, other])
    assert settled.name == "key-notched"
    assert settled.probability > 0.95


def test_fused_views_average_the_arm_s_error_out():
    random, body, camera = np.random.default_rng(0), placed("clamp", yaw=1), Renderer()
    views = [Pose.looking_at((0.15 * np.cos(a), 0.15 * np.sin(a), 0.16), (0, 0, 0.01)) for a in np.arange(8) * 0.8]
    frames = [as_reported(camera.frame(World([body]), view), random, HOBBY) for view in views]
    truth = (body.base_from_part @ known("clamp").solid_from_part).translation
    alone = [locator("clamp").locate(frame)[0].base_from_part.translation - truth for frame in frames]
    (fused,) = locator("clamp").fuse(frames)
    miss = fused.base_from_part.translation - truth
    assert np.linalg.norm(miss) < 0.6 * np.linalg.norm(alone, axis=1).mean()
    assert miss @ np.linalg.solve(fused.base_covariance[:3, :3], miss) < 11.3


def test_em_refines_a_near_pose_and_says_when_the_part_is_not_there():
    frame, (truth,) = on_table([part("clamp")], 5)
    start = (truth @ known("clamp").solid_from_part).stepped([0.001, -0.001, 0.002, 0.02, -0.02, 0.02])
    sighting = locator().refine(frame, "clamp", start)
    assert known("clamp").error(sighting.camera_from_part, truth) < 0.0005
    assert sighting.probability > 0.95
    assert np.median(list(sighting.matches.values())) > 0.9
    assert locator().refine(frame, "ramp", start).probability < 0.05


def test_a_refined_pose_is_not_sure_if_its_half_turn_fits_better():
    block = Manifold.cube((50, 36, 20), center=True) - Manifold.cube((8, 8, 8), center=True).translate((12, 0, 10))
    mesh = mesh_of(block, 1e-3).standing()
    model, (frame, (truth,)) = model_from_mesh(mesh, "block"), on_table([mesh], 5)
    starts = (truth @ Pose.from_rotvec((0, 0, turn)) @ model.base_from_part for turn in (0, np.pi))
    right, turned = (Locator([model]).refine(frame, "block", start).probability for start in starts)
    assert right > 0.9
    assert turned < 0.5


@pytest.mark.parametrize("view", [None, Pose.identity(), Pose.looking_at((0, 0, -1), (0, 0, -2))])
def test_a_blank_picture_or_a_camera_that_faces_away_finds_nothing(view):
    frame, _ = on_table([], 0)
    for image in (frame.image, 0 * frame.image):
        assert locator("ramp").locate(replace(frame, image=image, base_from_camera=view)) == []


def test_two_models_need_two_names():
    with pytest.raises(InputError, match="Two models are named 'ramp'"):
        Locator([known("ramp").model] * 2)


def test_a_part_that_reaches_the_horizon_is_found():
    mesh = Mesh(part("clamp").vertices * (1, 1, 3), part("clamp").faces)
    view = Pose.looking_at((0.2, -0.15, 0.07), (0, 0, 0.05))
    model, frame = model_from_mesh(mesh, "tall"), Renderer().frame(World([placed(mesh)], "plain"), view)
    (sighting,) = Locator([model], 0.0).locate(frame)
    assert np.linalg.norm((sighting.base_from_part @ model.base_from_part.inverse()).translation) < 0.003
