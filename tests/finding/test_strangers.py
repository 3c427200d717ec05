"""Unknown things, and photographs of known ones."""

from dataclasses import replace

import numpy as np
import pytest

from cell.finding.confirming import is_flat, second_direction
from cell.finding.orthophoto import Grid, Orthophoto, Region, cast
from cell.finding.strangers import find_strangers
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import TABLES, Sheet, World, placed
from tests.scenes import HOBBY, as_reported, photograph

VIEWS = [Pose.looking_at(eye, (0, 0, 0), roll) for eye, roll in [((0.03, -0.06, 0.24), 0.3), ((-0.1, 0.03, 0.22), 2)]]
CLAMP, BOX = placed("clamp", -0.01, 0.035, 0.4), placed("box", 0.02, -0.035, 0.2)


def frames_of(world, views=VIEWS):
    random, camera = np.random.default_rng(1), Renderer()
    frames = [as_reported(camera.frame(world, view), random, HOBBY) for view in views]
    return [replace(frame, arm_error=ArmError(*HOBBY)) for frame in frames]


def points_of(body):
    return body.base_from_part.apply(body.mesh.vertices)


@pytest.mark.parametrize("table", TABLES)
def test_a_stranger_is_outlined_and_the_table_and_a_known_parts_shadow_are_not(table):
    frames, box = frames_of(World([CLAMP, BOX], table)), points_of(BOX)
    (stranger,) = find_strangers(frames, 0.0, [points_of(CLAMP)])
    assert stranger.probability > 0.9
    assert stranger.height == pytest.approx(box[:, 2].max(), abs=0.006)
    for pick, sign in ((np.min, -1), (np.max, 1)):
        spare = sign * (pick(stranger.outline, axis=0) - pick(box, axis=0))[:2]
        assert ((spare > -0.002) & (spare < 0.02)).all()
    alone = max(find_strangers(frames[:1], 0.0, [points_of(CLAMP)]), key=lambda one: one.probability)
    assert (alone.probability < 0.9, alone.height) == (True, None)
    assert alone.position == pytest.approx((0.02, -0.035, 0), abs=0.012)
    assert find_strangers(frames, 0.0, [points_of(CLAMP)], Region((-0.05, 0.02), (0.05, 0.08))) == []


@pytest.mark.parametrize("table", TABLES)
def test_a_bare_table_has_no_stranger(table):
    assert find_strangers(frames_of(World([], table))[:1], 0.0) == []


def test_a_photograph_passes_for_a_thing_from_one_direction_and_not_from_two():
    real = frames_of(World([CLAMP]))
    sheet = Sheet(photograph(real[0], VIEWS[0], (-0.01, 0.035, 0), 0.1), 0.1, -0.01, 0.035)
    flat = frames_of(World([], sheet=sheet))
    assert find_strangers(flat[:1], 0.0)
    assert find_strangers(flat, 0.0) == []
    assert [is_flat(frames, points_of(CLAMP), 0.0) for frames in (flat, flat[:1], real)] == [True, False, False]
    assert second_direction([real[0], real[0]], np.zeros(3)) is None


def test_a_part_whose_edges_run_along_the_baseline_is_not_taken_for_its_photograph():
    bar, views = placed("bar"), [Pose.looking_at((x, -0.05, 0.2), (0, 0, 0)) for x in (0.07, -0.07)]
    real = frames_of(World([bar]), views)
    flat = frames_of(World([], sheet=Sheet(photograph(real[0], views[0], (0, 0, 0), 0.12), 0.12, 0, 0)), views)
    assert [is_flat(frames, points_of(bar), 0.0) for frames in (real, flat)] == [False, True]


def test_a_camera_that_does_not_face_the_table_cannot_tell():
    frame = frames_of(World([]))[0]
    assert find_strangers([frame], 1.0) is None
    assert find_strangers([replace(frame, base_from_camera=Pose.from_translation((0, 0, 0.2)))], 0.0) is None
    assert find_strangers([replace(frame, mask=np.ones(frame.image.shape[:2], bool))], 0.0) is None
    assert find_strangers([replace(frame, image=0 * frame.image)], 0.0) == []


def test_points_along_a_ray_are_cast_back_on_its_cell():
    frame, random = frames_of(World([]))[0], np.random.default_rng(0)
    photo, cells = Orthophoto.of(frame, Grid.under([frame], 0.0)), random.uniform(0, 300, (50, 2))
    points = photo.along_rays(cells, random.uniform(0, 0.9, 7) * photo.eye[2])
    assert cast(points, photo.eye) == pytest.approx(np.broadcast_to(cells, (7, 50, 2)))
