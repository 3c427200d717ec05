import numpy as np
import pytest

from cell.core.errors import CellError, InputError
from cell.finding.locator import Locator
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell.learning.merging import merge_models, register
from cell_drivers.sim.generate.parts import mesh_of
from cell_drivers.sim.parts import extrude, part
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import Body, Material, placed
from tests.benchmarks.live_scans import SOLIDS
from tests.scenes import Known, known, learn, on_table, scan


def laid(mesh, rotvec):
    """The mesh turned and standing again, and that one's frame from the first."""
    turn = Pose.from_rotvec(rotvec)
    standing = mesh.moved(turn).standing()
    return standing, Pose.from_translation(standing.vertices[0] - turn.apply(mesh.vertices[0])) @ turn


def assert_located(solid, mesh, turned_from_solid, seed):
    frame, (camera_from_turned,) = on_table([mesh], seed)
    (sighting,) = Locator([solid.model], 0.0).locate(frame)
    assert solid.error(sighting.camera_from_part, camera_from_turned @ turned_from_solid) < 0.0008


@pytest.mark.parametrize(("name", "rotvec"), [("clamp", (np.pi / 2, 0, 0)), ("key", (np.pi, 0, 0))])
def test_a_part_scanned_again_on_another_face_is_found_on_either(name, rotvec):
    first, (turned, turned_from_solid) = known(name), laid(part(name), rotvec)
    model = merge_models(first.model, learn(scan(placed(turned, yaw=2), "plain", count=30)))
    merged = Known(model, first.mesh, first.base_from_solid)
    assert model.base_from_part is first.model.base_from_part
    assert len(model.rests) == 2
    assert np.median(merged.edge_errors()) < 0.0001
    assert_located(merged, first.mesh, Pose.identity(), 1)
    assert_located(merged, turned, turned_from_solid, 2)


def test_shadows_lose_weight_once_the_part_is_seen_in_other_light():
    def shadows(solid):
        edges = solid.model.edge_components
        return edges.weights[solid.creases.query(solid.solid_from_part.apply(edges.means))[0] > 0.001].sum()

    lug = known("lug")
    merged = merge_models(lug.model, learn(scan(placed("lug", yaw=2.5), "plain", count=30)))
    assert shadows(Known(merged, lug.mesh, lug.base_from_solid)) < 0.5 * shadows(lug)


def test_scans_of_different_parts_are_not_merged():
    with pytest.raises(CellError, match="do not fit together"):
        merge_models(known("ramp").model, known("knob").model)


def test_a_scan_of_a_twin_whose_boss_is_elsewhere_is_not_merged():
    def twin(x):
        boss = extrude([(x, -8), (x + 12, -8), (x + 12, 8), (x, 8)], bottom=10, top=18)
        plate = extrude([(-30, -20), (30, -20), (30, 8), (18, 20), (-30, 20)], top=10)
        return learn(scan(placed(Mesh.joined(plate, boss)), count=16))

    with pytest.raises(CellError, match="do not fit together"):
        merge_models(twin(-24), twin(0))


@pytest.mark.parametrize("rotvec", [(0, 0, 0), (np.pi / 2, 0, 0)])
def test_a_model_from_a_mesh_is_found_on_any_firm_face(rotvec):
    assembly_from_solid = Pose.from_translation((1.5, -0.4, 0))
    model = model_from_mesh(part("clamp").moved(assembly_from_solid), "clamp")
    solid = Known(model, part("clamp"), assembly_from_solid)
    assert_located(solid, *laid(solid.mesh, rotvec), 3)


def test_a_mesh_in_the_wrong_units_is_refused():
    with pytest.raises(InputError, match="check the units"):
        model_from_mesh(Mesh(1000 * part("key").vertices, part("key").faces), "key")


def test_a_mug_that_was_turned_over_is_not_laid_mouth_on_base():
    mug, over = mesh_of(SOLIDS["mug"](), 0.001).standing(), Pose.from_rotvec((np.pi, 0, 0))
    blue, camera = Material(colour=(200, 110, 40)), Renderer(colour=True)
    first, second = (
        learn(scan(Body(mesh, Pose.identity(), material=blue), count=24, camera=camera))
        for mesh in (mug, mug.moved(over).standing())
    )
    assert register(first, second).rotation[2, 2] < -0.99
