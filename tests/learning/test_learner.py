from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from manifold3d import Manifold
from scipy.spatial import KDTree

from cell.core.errors import InputError
from cell.features.edges import EdgePoints, find_edges
from cell.features.picture import Picture
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.learner import Learner
from cell.learning.views import MAX_KEY_VIEWS
from cell_drivers.sim.generate.parts import mesh_of
from cell_drivers.sim.parts import extrude, part, ring
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import World, placed, spiral
from tests.scenes import HOBBY, Known, as_reported, known, learn, rough_surfaces, scan

RAMP = placed("ramp", yaw=0.3)
SLIP = Pose.from_rotvec((0.1, 0, 0.3), (0.02, 0.03, 0))


@cache
def frames():
    return scan(RAMP, "plate", arm=(0, 0), count=30)


def assert_is_ramp(model, median=0.0001):
    ramp = Known(model, RAMP.mesh, RAMP.base_from_part)
    assert np.median(ramp.edge_errors()) < median
    assert np.mean(ramp.edge_errors() < 0.001) > 0.9
    creases = ramp.creases.data[ramp.creases.data[:, 2] > 0.001]
    assert np.mean(KDTree(ramp.solid_from_part.apply(model.edges.reshape(-1, 3))).query(creases)[0] < 0.0015) > 0.85


def test_edges_and_corners_are_learned_without_the_table_and_its_shadows():
    ramp = known("ramp")
    assert_is_ramp(ramp.model)
    corner_errors = KDTree(ramp.mesh.vertices).query(ramp.solid_from_part.apply(ramp.model.corners))[0]
    assert np.count_nonzero(corner_errors < 0.0003) >= 7
    np.testing.assert_allclose(ramp.model.base_from_part.rotation, np.eye(3))
    assert np.abs(ramp.model.centre[:2]).max() < 1e-9


@rough_surfaces()
def test_the_model_is_usable_on_the_way_and_reading_it_changes_nothing():
    learner, sizes = Learner("ramp", 0.0), []
    for frame in frames():
        learner.update(frame)
        sizes.append(learner.model.edge_components.size)
    assert sizes[0] == 0
    assert min(sizes[12:]) > 60
    np.testing.assert_array_equal(learner.finish().edges, learn(frames()).edges)


@rough_surfaces()
def test_a_hobby_arm_is_corrected_and_gross_poses_are_named():
    random, learner = np.random.default_rng(1), Learner("ramp", 0.0)
    for i, frame in enumerate(frames()):
        gross = replace(frame, base_from_camera=frame.base_from_camera @ SLIP, name=f"bad {i}")
        learner.update(as_reported(gross if i in (9, 21) else frame, random, HOBBY))
    ramp = Known(learner.finish(), RAMP.mesh, RAMP.base_from_part)
    assert sorted(learner.rejected) == ["bad 21", "bad 9"]
    assert learner.arm_error.position == pytest.approx(HOBBY[0], rel=0.35)
    scale, misfit = ramp.shape_error()
    assert abs(scale) < 0.005
    assert misfit < 0.00012


def test_a_long_scan_keeps_a_bounded_number_of_views_and_knows_when_to_stop():
    learner = Learner("ramp", 0.0)
    for frame in scan(RAMP, "plain", count=MAX_KEY_VIEWS + 26):
        learner.update(frame)
    for frame in scan(RAMP, "plain", count=8, seed=1):
        learner.update(frame)
    assert len(learner._key_views) <= MAX_KEY_VIEWS
    assert not learner.improving
    assert_is_ramp(learner.finish())


def test_another_detector_s_points_stand_in_for_the_picture():
    learner = Learner("ramp", 0.0)
    for frame in frames():
        table = find_edges(Picture.of(frame), faintest=2).table
        learner.update(replace(frame, image=0 * frame.image), EdgePoints.of(table[:, :2], 50 * table[:, 2:4]))
    assert_is_ramp(learner.finish())


def test_a_neighbour_is_left_out():
    world, camera = World([RAMP, placed("box", 0.085, 0.03)], "plain"), Renderer()
    assert_is_ramp(learn([camera.frame(world, view) for view in spiral(count=30)]))


def test_a_part_on_a_stand_is_learned_above_its_top():
    world, camera = (
        World([placed("ramp", yaw=0.3), placed(extrude(ring(50, sides=4), top=20), z=-0.02)], "plate", -0.02),
        Renderer(),
    )
    assert_is_ramp(learn([camera.frame(world, view) for view in spiral(count=30)]))


@pytest.mark.parametrize("table_z", [-0.02, 0.01, 0.02])
def test_a_wrong_table_is_refused_with_the_height_that_was_seen(table_z):
    with pytest.raises(InputError, match=r"about z = -?0\.000"):
        learn(frames(), table_z=table_z)


@pytest.mark.parametrize(("name", "table_z"), [("clamp", 0.005), ("clamp", 0.01), ("knob", -0.01)])
def test_a_wrong_table_is_noticed_though_it_is_plain_or_the_part_has_a_step_there(name, table_z):
    with pytest.raises(InputError, match=r"about z = 0\.000"):
        learn(on_plain_table(name), table_z=table_z)


@cache
def on_plain_table(name):
    return scan(placed(name), "plain", count=16)


def zoomed(factor, step=2):
    return [replace(f, lens=replace(f.lens, fx=factor * f.lens.fx, fy=factor * f.lens.fy)) for f in frames()[::step]]


@pytest.mark.parametrize(("factor", "advice"), [(1.1, "too long, by [6-9]%"), (0.95, "too short, by [3-5]%")])
def test_a_wrong_focal_length_is_refused(factor, advice):
    with pytest.raises(InputError, match=advice):
        learn(zoomed(factor))


def test_a_focal_length_that_is_a_little_off_goes_into_the_error_of_the_size():
    with rough_surfaces():
        assert learn(zoomed(1.018, 1)).scale_error == pytest.approx(0.018, abs=0.005)
    assert known("clamp").model.scale_error < 0.001


def test_a_tall_part_that_stands_still_has_not_moved():
    world, camera = World([placed(extrude([(-20, -17), (20, -17), (20, 17), (-20, 17)], top=135))]), Renderer(seed=3)
    model = learn([camera.frame(world, view) for view in spiral((0, 0, 0.065), 30, 0.25, (0.45, 1.5))])
    assert model.bounds[1, 2] == pytest.approx(0.135, abs=0.001)


def test_a_table_that_was_not_named_is_left_out_all_the_same():
    model = learn(frames(), table_z=None)
    assert np.abs(model.centre).max() < 1e-9
    assert np.abs(model.rests[0] - (0, 0, 1, model.base_from_part.translation[2])).max() < 0.002
    assert_is_ramp(model)


def test_a_part_that_moves_during_its_scan_is_noticed():
    moved = scan(placed("ramp", 0.003, 0.003, 0.35), "plate", count=30)
    with pytest.raises(InputError, match="seems to have moved"):
        learn(frames()[:15] + moved[15:])


def test_an_empty_table_and_shuffled_poses_give_no_model():
    camera = Renderer()
    with pytest.raises(InputError, match="only the table"):
        learn([camera.frame(World([], "plate"), view) for view in spiral(count=12)])
    poses = np.random.default_rng(0).permutation([frame.base_from_camera.matrix for frame in frames()[:9]])
    with pytest.raises(InputError, match="each pose belongs to its image"):
        learn([replace(frame, base_from_camera=Pose(pose)) for frame, pose in zip(frames()[:9], poses, strict=True)])


@pytest.mark.parametrize(("name", "symmetry"), [("knob", "5-fold"), ("bush", "round"), ("key", "none")])
def test_symmetry_is_found(name, symmetry):
    assert str(known(name).model.symmetry) == symmetry


def test_a_plain_pocket_in_the_shade_refutes_a_symmetry():
    block = Manifold.cube((50, 36, 20)) - Manifold.cube((14, 5, 8)).translate((18, 0, 4))
    assert str(learn(scan(placed(mesh_of(block, 1e-3).standing()), count=24)).symmetry) == "none"


def test_one_small_feature_refutes_a_symmetry():
    marked = Mesh.joined(part("knob"), extrude(ring(2.5, 22, 0), bottom=16, top=18))
    assert str(learn(scan(placed(marked), "plain", count=30)).symmetry) == "none"
