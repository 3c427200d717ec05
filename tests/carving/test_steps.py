"""Each step of the carving, on inputs whose answer is known."""

import itertools

import numpy as np
import pytest
import trimesh
from scipy.ndimage import binary_fill_holes, gaussian_filter

from cell.carving.crops import covered_by, crop_views, project
from cell.carving.cut import boundary_costs, cost_of, holes_in, least_cut
from cell.carving.fairing import faired
from cell.carving.foot import let_down, possible_walls
from cell.carving.hull import Field, confirmed_hull, signed_distances, visual_hull
from cell.carving.mosaic import backdrop_of
from cell.carving.tangents import aligning_moves, tangent_planes
from cell.carving.trimming import flat_faces
from cell.features.picture import Picture
from cell.geometry.lens import Lens
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.silhouettes import BACKGROUND, Silhouettes
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import World, spiral

BOX = np.array([[-0.03, -0.03, 0], [0.03, 0.03, 0.04]])
PIXEL, LENS = 0.0006, Lens(64, 48, 60, 60, 31.5, 23.5)


def silhouettes_of(solid, count=20):
    poses = np.array([view.inverse().matrix for view in spiral(count=count)])
    crops = crop_views([Picture(np.zeros((48, 64), np.uint8), LENS)] * count, poses, BOX, PIXEL)
    labels = covered_by(Mesh(solid.vertices, np.array(solid.faces)), crops.projections, crops.shown.shape[1:])
    return Silhouettes(labels.astype(np.uint8), crops.projections, np.full(count, PIXEL))


def hull_of(silhouettes):
    return visual_hull(Field.filling(BOX, 0.0012), silhouettes, 0, BOX.mean(axis=0))


def ball():
    return trimesh.creation.icosphere(3, 0.016).apply_translation((0, 0, 0.016))


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_the_best_of_all_masks(seed):
    random = np.random.default_rng(seed)
    odds, costs = random.normal(0, 3, (3, 4)).astype(np.float32), random.uniform(0, 2, (2, 3, 4)).astype(np.float32)
    costs[0, :, -1] = costs[1, -1] = 0

    def merit(mask):
        return odds[mask].sum() - cost_of(mask, costs)

    best = max(merit(np.reshape(mask, (3, 4))) for mask in itertools.product((False, True), repeat=12))
    assert merit(least_cut(odds, costs, odds > 0, 50_000)) == pytest.approx(best, abs=1e-4)


def test_distances_change_sign_at_the_boundary():
    masks = np.zeros((1, 40, 40), bool)
    masks[0, 10:30, 10:30] = True
    np.testing.assert_allclose(signed_distances(masks)[0, 20, 7:13], [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5], atol=0.15)


def test_a_crop_shows_each_point_where_its_projection_says():
    lens, view = Lens(320, 240, 300, 300, 150, 125, (-0.2, 0.05, 0, 0, 0)), spiral(count=5)[1]
    point, image = np.array([0.02, -0.015, 0.03]), np.zeros((240, 320), np.uint8)
    column, row = lens.project(view.inverse().apply(point)).round().astype(int)
    image[row, column] = 255
    crops = crop_views([Picture(image, lens)], view.inverse().matrix[None], BOX, PIXEL)
    brightest = np.unravel_index(crops.colours[0, ..., 0].argmax(), crops.shown.shape[1:])
    np.testing.assert_allclose(brightest[::-1], project(crops.projections[0], point[None])[0, :2], atol=1.2)


def test_the_other_views_predict_the_table():
    frames = [Renderer().frame(World([], "plate"), view) for view in spiral(count=6)]
    poses = np.array([frame.base_from_camera.inverse().matrix for frame in frames])
    crops = crop_views([Picture.of(frame) for frame in frames], poses, BOX, PIXEL)

    def misses(height):
        table = np.array([0, 0, height])
        backdrop = backdrop_of(crops, table, BOX.mean(axis=0), crops.shown.astype(np.float32), crops.shown, crops.shown)
        return (backdrop.colours - crops.colours)[..., 0][backdrop.support > 2].std()

    assert misses(0.0) < 0.4 * misses(0.004)


def test_the_hull_of_a_ball_is_closed_and_lies_on_it():
    mesh = hull_of(silhouettes_of(ball())).mesh()
    assert mesh.is_closed
    assert np.median(np.abs(np.linalg.norm(mesh.vertices - (0, 0, 0.016), axis=1) - 0.016)) < 0.5 * PIXEL


def test_what_one_silhouette_lacks_is_given_back_by_the_others():
    whole = silhouettes_of(ball())
    flawed = whole._replace(labels=whole.labels.copy())
    flawed.labels[3, :, : flawed.labels.shape[2] // 2] = BACKGROUND
    volumes = [np.count_nonzero(hull_of(one).depths > 0) for one in (whole, flawed)]
    assert volumes[1] > 0.9 * volumes[0]


def test_one_view_alone_opens_no_hole():
    def genus(silhouettes):
        holes = np.array([binary_fill_holes(labels) > labels for labels in silhouettes.labels])
        mesh = confirmed_hull(Field.filling(BOX, 0.0012), silhouettes, holes, 0, BOX.mean(axis=0)).smoothed().mesh()
        return 1 - trimesh.Trimesh(mesh.vertices, mesh.faces).euler_number // 2

    spotted = silhouettes_of(ball(), 10)
    column, row = project(spotted.projections[3], np.array([[0, 0, 0.016]]))[0, :2].astype(int)
    spotted.labels[3, row - 6 : row + 6, column - 6 : column + 6] = BACKGROUND
    assert genus(spotted) == 0
    assert genus(silhouettes_of(trimesh.creation.annulus(0.01, 0.02, 0.006).apply_translation((0, 0, 0.003)), 10)) == 1


def test_edges_cut_the_roof_off_a_flat_top_but_not_a_dome():
    rim = np.array([(0.016 * np.cos(a), 0.016 * np.sin(a), z) for a in np.arange(0, 6.2, 0.2) for z in (0.0, 0.016)])
    disc = trimesh.creation.cylinder(0.016, 0.016).apply_translation((0, 0, 0.008))
    tops = []
    for solid in (disc, trimesh.util.concatenate(disc, ball())):
        silhouettes = silhouettes_of(solid)
        field = hull_of(silhouettes)
        tops += [
            field.mesh().bounds[1, 2],
            field.above(flat_faces(field.mesh(), silhouettes, rim, np.empty((0, 4)))).mesh().bounds[1, 2],
        ]
    assert tops[0] > 0.02
    assert tops[1] == pytest.approx(0.016, abs=PIXEL)
    assert tops[3] > 0.031


@pytest.mark.parametrize(("shows", "is_wall"), [("shade", True), ("grain", False), ("hue", False), ("light", False)])
def test_a_gap_under_a_silhouette_is_a_wall_unless_it_shows_the_table(shows, is_wall):
    mask, beneath = np.zeros((2, 60, 60), bool)
    mask[10:30, 10:50] = beneath[10:50, 10:50] = True
    mosaic = np.zeros((60, 60, 3), np.float32)
    mosaic[..., 0] = np.random.default_rng(0).normal(70, 8, (60, 60))
    gap = {"shade": (70, 0, 0), "grain": mosaic, "hue": (70, 20, 0), "light": (250, 0, 0)}[shows]
    colours = np.full_like(mosaic, gap)
    colours[mask] = (160, 0, 0)
    walls = possible_walls(mask, beneath, colours, mosaic, boundary_costs(colours), creases=np.ones_like(mask))
    assert (walls == (beneath & ~mask & is_wall)).all()


def test_a_roof_is_not_let_down():
    block = trimesh.creation.box((0.02, 0.02, 0.01)).subdivide().apply_translation((0, 0, 0.02))
    walls = let_down(Mesh(block.vertices, np.array(block.faces)), np.zeros(3))
    assert walls.triangles[..., 2].min() == 0
    assert walls.normals[:, 2].max() < 0.1


def test_fairing_mends_the_grooves_that_noisy_silhouettes_cut():
    whole, random = silhouettes_of(ball(), 30), np.random.default_rng(0)
    shaken = whole.projections.copy()
    shaken[:, :2] += random.normal(0, 0.7, (30, 2, 1)) * shaken[:, 2:]
    noisy = whole._replace(projections=shaken)
    hull = hull_of(noisy).mesh()

    def error(mesh):
        radii = np.linalg.norm(mesh.vertices - (0, 0, 0.016), axis=1)
        return np.abs(radii - 0.016)[np.abs(mesh.vertices[:, 2] - 0.016) < 0.01].mean()

    assert error(faired(hull, noisy, np.empty((0, 3)))) < 0.5 * error(hull)


@pytest.mark.parametrize(("blur", "vouched", "is_hole"), [(0.5, True, True), (6, True, False), (0.5, False, False)])
def test_a_hole_shows_the_table_and_has_an_edge_all_around(blur, vouched, is_hole):
    rows, columns = np.mgrid[-40:40, -40:40]
    mask, spot = np.hypot(rows, columns) < 34, np.hypot(rows, columns) < 8
    colours = np.zeros((80, 80, 3), np.float32)
    colours[..., 0] = 130 * mask + 40 - 20 * gaussian_filter(1.0 * spot, blur)
    holes = holes_in(mask, np.where(mask & ~spot, 2, -0.5), boundary_costs(colours), spot & vouched)
    assert np.count_nonzero(holes != (spot & is_hole)) < 20


def egg():
    return trimesh.creation.icosphere(3).apply_scale((0.02, 0.012, 0.014)).apply_translation((0.003, 0, 0.016))


def test_each_tangent_plane_touches_the_solid():
    planes = tangent_planes(silhouettes_of(egg()), 16)
    assert len(planes) == 20 * 16
    assert np.abs((egg().vertices @ planes[:, :3].T + planes[:, 3]).max(axis=0)).max() < 1.5 * PIXEL


@pytest.mark.parametrize("seed", range(3))
def test_cameras_that_are_reported_aside_are_moved_back_despite_specks(seed):
    true, random = silhouettes_of(egg()), np.random.default_rng(seed)
    across = np.linalg.svd(true.projections[:, 2:, :3]).Vh[:, 1:]
    errors = np.einsum("vk,vki->vi", random.normal(0, 4 * PIXEL, (20, 2)), across)
    reported = true.projections @ np.array([Pose.from_translation(-error).matrix for error in errors])
    true.labels[::3, 2:5, 2:5] = 1
    left = errors + aligning_moves(true._replace(projections=reported), egg().centroid)
    # No view can tell a shift of all cameras together, or one along its line of sight.
    sideways = np.einsum("vki,vi->vk", across, left).ravel()
    sideways -= across.reshape(-1, 3) @ np.linalg.lstsq(across.reshape(-1, 3), sideways)[0]
    assert np.sqrt(np.mean(sideways**2)) < 0.5 * PIXEL
