"""The shading cue, on images whose light is not the one that it assumes."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from cell.cues.appearance import BINS, colour_of
from cell.cues.shading import BESIDE, UNSHOWN, ShadingEvidence, render, shading_of_each
from cell.cues.sight import Sight
from cell.features.picture import Picture
from cell.finding.explanation import region_in_dispute
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.surface import Facets
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import Body, World, placed

VIEW = Pose.looking_at((0.02, -0.1, 0.2), (0, 0, 0.01))
HALF_TURN = Pose.from_rotvec((0, 0, np.pi))


def dented():
    """An ellipsoid whose one hollow changes no outline."""
    ball = trimesh.creation.icosphere(4)
    dent = np.exp(-((ball.vertices - (0.45, 0, 0.89)) ** 2).sum(axis=1) / 0.1)
    return Mesh(ball.vertices * (1 - 0.6 * dent[:, None]) * (0.03, 0.022, 0.012), np.array(ball.faces)).standing()


def judged(mesh, frame, *poses):
    rows = shading_of_each(Facets.of(mesh, False), np.array([p.matrix for p in poses]), Sight.of(Picture.of(frame)))
    return [ShadingEvidence(*row) for row in rows]


@pytest.mark.parametrize("lamp", np.linspace(0, 5, 4))
def test_a_hollow_tells_two_poses_with_one_outline_apart_in_any_light(lamp):
    world = World([placed(dented())], "plain", light=(0.6 * np.cos(lamp), 0.6 * np.sin(lamp), 0.8))
    right, turned = judged(dented(), Renderer().frame(world, VIEW), VIEW.inverse(), VIEW.inverse() @ HALF_TURN)
    assert right.relief > max(turned.relief + 0.15, 0.7)
    assert right.mottling < turned.mottling


def test_a_bare_table_has_no_relief_and_blends_with_the_rim():
    (nothing,) = judged(dented(), Renderer().frame(World([], "plain"), VIEW), VIEW.inverse())
    assert nothing.relief < 0.15
    assert nothing.blending > 0.8


def test_what_the_image_does_not_show_is_left_out():
    frame = Renderer().frame(World([placed(dented())], "plain"), VIEW)
    masked = replace(frame, mask=np.ones(frame.image.shape, bool))
    facets, pose = Facets.of(dented(), False), VIEW.inverse().matrix
    assert (render(facets, pose, Sight.of(Picture.of(frame))).faces > BESIDE).sum() > 300
    assert (render(facets, pose, Sight.of(Picture.of(masked))).faces == UNSHOWN).all()


def test_any_pose_gives_finite_evidence():
    random, frame = np.random.default_rng(0), Renderer().frame(World([placed(dented())]), VIEW)
    poses = [Pose.from_rotvec(random.normal(0, 2, 3), random.normal(0, 10.0**k, 3)) for k in (-3, -2, -1, 0, 1) * 20]
    assert np.isfinite(judged(dented(), frame, *poses)).all()
    assert not np.any(
        shading_of_each(Facets.of(dented(), False), np.full((1, 4, 4), np.nan), Sight.of(Picture.of(frame)))
    )
    assert not np.any(judged(None, frame, *poses))


def test_a_handle_s_colour_speaks_for_the_pose_that_has_it_there():
    body = trimesh.creation.cylinder(0.02, 0.01)
    pan = trimesh.util.concatenate(body, trimesh.creation.box((0.03, 0.012, 0.01)).apply_translation((0.03, 0, 0)))
    mesh = Mesh(np.array(pan.vertices), np.array(pan.faces)).moved(Pose.from_translation((0, 0, 0.005)))
    frame = Renderer().frame(World([Body(mesh, Pose.identity(), 0.9)], "plain"), VIEW)
    facets, sight = Facets.of(mesh, False), Sight.of(Picture.of(frame))
    right, turned = (render(facets, pose.matrix, sight) for pose in (VIEW.inverse(), VIEW.inverse() @ HALF_TURN))
    is_bright = np.array([colour_of(index)[0] for index in range(BINS)]) > frame.image.mean() + 30
    histograms = np.array([is_bright, ~is_bright], np.float32)
    assert region_in_dispute(right, turned, histograms) > 0.05
    assert region_in_dispute(turned, right, histograms) < -0.05
    assert region_in_dispute(right, right, histograms) == 0
