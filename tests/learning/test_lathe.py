"""Turned parts, scanned lying on their sides."""

from dataclasses import replace

import numpy as np
import pytest
from manifold3d import Manifold
from scipy.spatial import KDTree

from cell.finding.locator import Locator
from cell.geometry.pose import Pose
from cell.learning.lathe import as_bolt
from cell.learning.merging import merge_registered
from cell.mixture.symmetry import turn_about
from cell_drivers.sim.generate.parts import mesh_of
from cell_drivers.sim.generate.solids import lathed, pin
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import Body, Material, World, spiral
from tests.scenes import known, learn, scan

pytestmark = pytest.mark.slow


def spacer():
    return lathed([(7, 0), (7, 34)], 0.5) - pin(4, -1, 40)


def stepped():
    return lathed([(7, 0), (7, 34)], 0.5) + lathed([(4, 33), (4, 44)], 0.5)


def with_a_pin():
    return spacer() + Manifold.cylinder(14, 2.5).rotate((0, 90, 60)).translate((0, 0, 10))


def with_a_cross_hole():
    return spacer() - Manifold.cylinder(14, 2.5).rotate((0, 90, 90)).translate((0, 0, 10))


def bolt():
    return Manifold.cylinder(8, 11, 11, 6).translate((0, 0, 12)) + pin(5, 0, 48)


def lying(solid):
    return mesh_of(solid(), 0.001).moved(Pose.from_rotvec((np.pi / 2, 0, 0))).standing()


def body(mesh, yaw=0.0):
    return Body(mesh, Pose.from_rotvec((0, 0, yaw)), material=Material(colour=(200, 110, 40)))


def scanned(mesh):
    return learn(scan(body(mesh), "plain", count=20, camera=Renderer(colour=True)))


@pytest.mark.parametrize(("solid", "turns"), [(spacer, 2), (stepped, 1)])
def test_one_scan_gives_a_round_part_that_is_found_surely(solid, turns):
    mesh = lying(solid)
    model = scanned(mesh)
    assert abs(model.symmetry.axis @ (0, 1, 0)) > 0.999
    assert len(model.symmetry.turns) == turns
    outside = KDTree(mesh.sample(40_000)[0]).query(model.base_from_part.apply(model.mesh.vertices))[0]
    assert np.median(outside) < 0.0004
    frame = Renderer(colour=True, seed=1).frame(World([body(mesh, yaw=2.0)], "wood"), spiral(count=3)[1])
    (sighting,) = Locator([model], 0.0).locate(frame)
    assert sighting.probability > 0.9
    assert abs(sighting.base_from_part.rotation @ model.symmetry.axis @ (-np.sin(2.0), np.cos(2.0), 0)) > 0.998


@pytest.mark.parametrize("solid", [with_a_pin, with_a_cross_hole, bolt])
def test_a_feature_that_shows_refutes_roundness(solid):
    assert scanned(lying(solid)).symmetry.axis is None


def test_silhouettes_too_thin_to_give_tangents_make_no_turned_part():
    model = known("key").model
    labels = model.silhouettes.labels.copy()
    labels[:, ::3] = 0
    assert as_bolt(replace(model, silhouettes=model.silhouettes._replace(labels=labels))) is None


def test_a_bolt_that_was_turned_over_has_six_folds_and_rests_on_no_corner():
    mesh = lying(bolt)
    first = scanned(mesh)
    assert not first.symmetry.is_any  # its underside has not shown
    over = turn_about(first.base_from_part.inverse().apply(mesh.bounds.mean(axis=0)), np.array([0, np.pi, 0]))
    model = merge_registered(first, first.moved(over))
    assert len(model.symmetry.turns) == 6
    on_its_side = model.other_rests[np.abs(model.other_rests[:, 1]) < 0.1]
    assert not len(on_its_side)
