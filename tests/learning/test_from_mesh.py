import numpy as np
import pytest
import trimesh

from cell.core.errors import InputError
from cell.cues.contours import choose
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.raster import unhidden
from cell.learning.from_mesh import model_from_mesh, stable_rests
from cell.learning.mesh_symmetry import mesh_symmetry
from cell.learning.symmetry import symmetry_group
from cell.mixture.symmetry import Symmetry
from tests.solids import BLUE, bean, coloured, model_of


def anyhow(solid):
    return coloured(solid).moved(Pose.from_rotvec((0.3, -1.1, 0.5), (0.2, 0, 0.1)))


def with_a_stud():
    stud = trimesh.creation.box((0.003,) * 3, trimesh.transformations.translation_matrix((0.015, 0.008, 0.011)))
    return trimesh.creation.box((0.06, 0.04, 0.02)) + stud


@pytest.mark.parametrize(
    ("solid", "turns", "is_round"),
    [
        (trimesh.creation.box((0.04,) * 3), 24, False),
        (trimesh.creation.box((0.06, 0.04, 0.02)), 4, False),
        (trimesh.creation.cylinder(0.02, 0.01, sections=6), 12, False),
        (trimesh.creation.cone(0.02, 0.05, sections=96), 1, True),
        (trimesh.creation.torus(0.03, 0.01, 96, 24), 2, True),
        (with_a_stud(), 1, False),
        (bean(), 1, False),
    ],
)
def test_a_mesh_s_symmetry_is_found_however_it_lies(solid, turns, is_round):
    symmetry = mesh_symmetry(anyhow(solid))
    assert (len(symmetry.turns), symmetry.axis is not None) == (turns, is_round)


@pytest.mark.parametrize("teeth", [7, 31, 48, 60])
def test_a_gear_s_turns_and_its_flip_make_a_whole_group(teeth):
    x, _, z = np.eye(3)
    assert len(symmetry_group(Symmetry(), [(teeth, z, 0 * z), (2, x, 0 * x)]).turns) == 2 * teeth


def test_colours_break_a_symmetry():
    mesh = coloured(trimesh.creation.box((0.06, 0.04, 0.02)).subdivide_to_size(0.006))
    mesh.colours[(mesh.vertices[:, :2] > 0.005).all(axis=1)] = BLUE
    assert not mesh_symmetry(mesh).is_any


def test_a_box_rests_likeliest_on_its_largest_face_and_symmetric_rests_count_once():
    box = coloured(trimesh.creation.box((0.06, 0.04, 0.02)))
    assert len(stable_rests(box, Symmetry())) == 6
    np.testing.assert_allclose(stable_rests(box, mesh_symmetry(box))[:, 3], [0.01, 0.02, 0.03], atol=1e-9)


def test_a_ball_hides_what_is_behind_it():
    random, ball = np.random.default_rng(0), model_of("ball").surface
    points, directions = (trimesh.util.unitize(random.normal(size=(count, 3))) for count in (200, 20))
    free, cosines = unhidden(ball.vertices, ball.faces, 0.04 * points, directions, 0.0005), directions @ points.T
    shadow = -np.sqrt(1 - 0.75**2)
    assert free[cosines > shadow + 0.03].all()
    assert not free[cosines < shadow - 0.03].any()


def test_a_thread_shows_as_its_envelope_and_not_as_rings():
    heights = np.linspace(0, 0.06, 121)
    profile = [(0, 0), *zip(0.005 - 0.0005 * (np.arange(121) % 2), heights, strict=True), (0, 0.06)]
    model = model_from_mesh(coloured(trimesh.creation.revolve(profile, sections=24)), "rod")
    lines = choose(model.contours, Pose.looking_at((0.2, 0, 0.05), (0, 0, 0)).inverse().matrix, 100)
    along_it = lines[np.abs(lines["mean"][:, 2]) < 0.025]
    assert len(along_it) > 40
    assert np.mean(np.abs(along_it["tangent"][:, 2]) > 0.8) > 0.8


@pytest.mark.parametrize(
    ("vertices", "faces", "cause"),
    [
        ([(0, 0, 0), (0.05, 0, 0), (0, 0.05, 0), (0.05, 0.05, 0)], [(0, 1, 2), (1, 3, 2)], "flat"),
        (
            [(0, 0, 0), (1e-4, 0, 0), (0, 1e-4, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0.5001), (0.5001, 0.5, 0.5)],
            [(0, 1, 2), (3, 4, 5)],
            "almost no surface",
        ),
        (
            [(0, 0, 0), (0.05, 0, 0), (0, 0.05, 0), (0, 0, 0.02), (0.05, 0, 0.05), (0, 0.05, 0.05)],
            [(0, 1, 2), (3, 4, 5)],
            "do not join",
        ),
        ([(0, 0, 0), (np.nan, 0, 0), (0, 0.05, 0)], [(0, 1, 2)], "NaN"),
    ],
)
def test_a_mesh_that_is_no_part_is_refused_with_the_cause(vertices, faces, cause):
    with pytest.raises(InputError, match=cause):
        model_from_mesh(Mesh(np.array(vertices, float), np.array(faces)), "junk")
