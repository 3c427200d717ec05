"""Scans of parts that have few edges or none."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from cell.core.errors import CellError
from cell.finding.locator import Locator
from cell.finding.off_table import TIPS, AboveTable
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell.learning.learner import Learner
from cell.learning.merging import merge_models
from cell.learning.self_check import check_model
from cell.learning.shell import Shell
from cell.learning.surface import flaws_of
from cell.mixture.model import Model
from cell_drivers.sim.generate import Part, random_part, scan
from cell_drivers.sim.parts import extrude, part
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import Material, placed
from tests import scenes
from tests.scenes import known, learn, on_table

ORANGE = (30, 110, 230)


def pebble():
    """Smooth all over, and with no symmetry."""
    ball = trimesh.creation.icosphere(3)
    x, y, z = ball.vertices.T
    points = np.column_stack([0.03 * x, (0.019 + 0.005 * x) * y + 0.007 * x * x, (0.013 + 0.003 * y) * z])
    return Mesh(points, np.array(ball.faces)).standing()


@cache
def scanned_pebble():
    shots = list(scan(Part("pebble", pebble(), Material(colour=ORANGE)), np.random.default_rng(0), 16, grey=False))
    learner = Learner("pebble", 0.0)
    for shot in shots:
        learner.update(shot.frame)
    return learner, learner.finish(), shots[0].truths[0].base_from_part


def test_a_smooth_part_is_learned_with_its_colour_and_found():
    _, model, base_from_solid = scanned_pebble()
    solid_from_part = base_from_solid.inverse() @ model.base_from_part
    errors = KDTree(pebble().sample(50_000)[0]).query(solid_from_part.apply(model.mesh.vertices))[0]
    assert model.mesh.is_closed
    assert np.median(errors) < 0.0005
    blue, green, red = np.median(model.colour_components.colours, axis=0)
    assert blue + 30 < green < red - 30


@pytest.mark.slow
def test_silhouettes_correct_a_hobby_arms_poses_where_a_rounded_parts_edges_cannot(monkeypatch):
    random = np.random.default_rng([77, 1])
    shots = list(scan(random_part(random, "rounded", random.uniform(0.04, 0.08)), random, 24))
    frames = [scenes.as_reported(shot.frame, random, scenes.HOBBY) for shot in shots]
    corrected = flaws_of(learn(frames))
    monkeypatch.setattr("cell.learning.learner.poses_by_silhouettes", lambda _: None)
    assert corrected < 0.5 * flaws_of(learn(frames))


def test_a_loose_box_does_not_swell_the_surface():
    clamp, learner = part("clamp"), Learner("clamp", 0.0, (-0.1, -0.1, 0.0, 0.1, 0.1, 0.1))
    for frame in scenes.scan(placed(clamp), "wood", count=24):
        learner.update(frame)
    assert learner.finish().mesh.bounds[1, 2] == pytest.approx(clamp.bounds[1, 2], abs=0.002)


def test_a_rounded_part_may_lie_tipped_and_a_block_may_not():
    table_from_camera = Pose.looking_at((0, 0.1, 0.2), (0, 0, 0))
    space, ball = AboveTable(table_from_camera, Renderer().lens), trimesh.creation.icosphere(3, 0.02)
    for mesh, count in ((Mesh(ball.vertices, np.array(ball.faces)).standing(), TIPS), (part("key"), 0)):
        model = model_from_mesh(mesh, "part")
        tipped = space.tipped(model, (table_from_camera.inverse() @ model.base_from_part).matrix)
        assert len(tipped) == count
        for camera_from_part, plane in tipped:
            heights = (table_from_camera @ Pose(camera_from_part)).apply(model.extremes)[:, 2]
            assert heights.min() == pytest.approx(0, abs=1e-9)
            assert model.extremes @ plane[:3] + plane[3] == pytest.approx(heights)


def test_learning_checks_itself_and_refuses_what_it_cannot_find():
    learner, model, _ = scanned_pebble()
    assert len(learner.check().found) >= 5
    other = replace(known("key").model, base_from_part=model.base_from_part)
    with pytest.raises(CellError, match="found in none of 16 of its own views"):
        check_model(other, learner._key_views, 0.0)


def test_a_thin_plate_that_was_turned_over_keeps_its_thickness():
    plate = extrude([(0, 0), (60, 0), (60, 14), (18, 14), (18, 36), (0, 36)], bottom=0, top=3).standing()
    sides = plate, plate.moved(Pose.from_rotvec((np.pi, 0, 0))).standing()
    model = merge_models(*(learn(scenes.scan(placed(side), "plain", count=16)) for side in sides))
    assert np.ptp(model.mesh.vertices[:, 2]) == pytest.approx(0.003, abs=0.0006)


def test_a_model_in_another_frame_is_found_at_the_same_place(tmp_path):
    ramp, new_from_old = known("ramp"), Pose.from_rotvec((0.5, 1.0, -2.0), (0.01, -0.02, 0.005))
    ramp.model.moved(new_from_old).save(tmp_path / "moved.npz")
    frame, (truth,) = on_table([ramp.mesh], 1)
    (sighting,) = Locator([Model.load(tmp_path / "moved.npz")], 0.0).locate(frame)
    assert ramp.error(sighting.camera_from_part @ new_from_old, truth) < 0.0006


def test_faces_of_two_colours_are_told_apart_though_all_edges_are_black():
    box = trimesh.creation.box((0.04, 0.03, 0.02)).subdivide().subdivide().subdivide()
    on_an_edge = (np.abs(box.vertices) > box.extents / 2 - 1e-6).sum(axis=1, keepdims=True) > 1
    colours = np.where(box.vertices[:, 1:2] > 0, ORANGE, ORANGE[::-1]) * ~on_an_edge
    model = model_from_mesh(Mesh(np.array(box.vertices), np.array(box.faces), colours.astype(np.uint8)), "box")
    shell, about = Shell(model), Pose.from_translation(model.centre)
    alike, exchanged = (about @ Pose.from_rotvec(np.pi * axis) @ about.inverse() for axis in np.eye(3)[1:])
    assert shell.recoloured(shell, alike) < 0.05
    assert shell.recoloured(shell, exchanged) > 0.6
