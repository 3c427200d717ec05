"""Seeded simulated scenes with their truth, for the tests and the benchmarks of learning and finding."""

import itertools
from dataclasses import dataclass, replace
from functools import cache, cached_property
from unittest.mock import patch

import cv2
import numpy as np
import trimesh
from scipy.spatial import KDTree

from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell.learning.learner import Learner
from cell.mixture.model import Model
from cell_drivers.sim.parts import SOLIDS, extrude, part
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import TABLES, Body, World, placed, spiral
from tests.creases import sharp_edges

PRECISE, HOBBY = (0.0001, np.radians(0.02)), (0.0015, np.radians(0.4))


def as_reported(frame, random, arm=PRECISE):
    """The frame with the pose that an arm of this grade would give for it."""
    error = Pose.from_rotvec(random.normal(0, arm[1], 3), random.normal(0, arm[0], 3))
    return replace(frame, base_from_camera=frame.base_from_camera @ error)


def scan(body, table="wood", arm=PRECISE, count=40, seed=0, camera=None):
    random, camera, world = np.random.default_rng(seed), camera or Renderer(seed=seed), World([body], table)
    return [as_reported(camera.frame(world, view, float(i)), random, arm) for i, view in enumerate(spiral(count=count))]


def learn(frames, name="part", table_z=0.0):
    learner = Learner(name, table_z)
    for frame in frames:
        learner.update(frame)
    return learner.finish()


def rough_surfaces():
    """Carve from few of the views, where a test is not about the surface. Do not call `known` meanwhile."""
    return patch("cell.learning.surface.MOST_VIEWS", 10)


def along(segments, spacing):
    counts = np.ceil(np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1) / spacing).astype(int)
    return np.vstack([np.linspace(a, b, count + 1) for (a, b), count in zip(segments, counts, strict=True)])


@dataclass(frozen=True, eq=False)
class Known:
    """A model, and the solid that it was learned from."""

    model: Model
    mesh: Mesh
    base_from_solid: Pose
    """In the scan."""

    @property
    def solid_from_part(self):
        return self.base_from_solid.inverse() @ self.model.base_from_part

    @cached_property
    def creases(self):
        return KDTree(along(sharp_edges(self.mesh), 5e-5))

    def error(self, camera_from_part, camera_from_solid):
        """How far a crease lies from any true one at worst, so that a symmetric pose is as good as the true one."""
        moved = camera_from_solid.inverse() @ camera_from_part @ self.solid_from_part.inverse()
        return self.creases.query(moved.apply(self.creases.data[::23]))[0].max()

    def surprise(self, sighting, camera_from_solid):
        """The squared Mahalanobis distance of the true pose: under 12.59 in the 95% region."""
        found = sighting.camera_from_part
        miss = found.step_to(self.model.symmetry.nearest(camera_from_solid @ self.solid_from_part, found.rotation))
        return miss @ np.linalg.solve(sighting.covariance, miss)

    def shape_error(self):
        """The relative error of its size, and its edges' median error once it is scaled and laid on the solid."""
        means = moved = self.solid_from_part.apply(self.model.edge_components.means)
        for reach in np.geomspace(0.003, 0.0005, 40):
            distances, nearest = self.creases.query(moved)
            ours, true = means[distances < reach], self.creases.data[nearest[distances < reach]]
            matrix = trimesh.registration.procrustes(ours, true, reflection=False)[0]
            moved = trimesh.transform_points(means, matrix)
        return 1 / np.cbrt(np.linalg.det(matrix)) - 1, np.median(distances)

    def edge_errors(self):
        """The distance of each learned edge above the table from a true one."""
        means = self.solid_from_part.apply(self.model.edge_components.means)
        return self.creases.query(means[means[:, 2] > 0.001])[0]


def know(mesh, name, **scanning):
    body = placed(mesh, yaw=0.3)
    return Known(learn(scan(body, **scanning), name), mesh, body.base_from_part)


@cache
def known(name):
    return know(part(name), name)


@cache
def drawn(name):
    """The model from a built-in part's mesh."""
    return model_from_mesh(part(name), name)


def any_light(random):
    around, up = random.uniform(0, 2 * np.pi), random.uniform(0.7, 1.3)
    return np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)


def any_view(random, distances, spot=(0, 0, 0.012)):
    around, up = random.uniform(0, 2 * np.pi), np.radians(random.uniform(30, 75))
    towards = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    return Pose.looking_at(spot + random.uniform(*distances) * towards, spot)


def on_table(meshes, seed, strangers=0, arm=PRECISE):
    """A frame of these meshes among unknown solids, and each one's camera_from_solid."""
    random = np.random.default_rng(seed)
    shapes = [*meshes, *(part(str(name)) for name in random.choice(SOLIDS, strangers))]
    places = 0.042 * np.array([(1, 1), (-1, -1), (1, -1), (-1, 1)]) * (len(shapes) > 1) + random.uniform(-0.01, 0.01, 2)
    bodies = [
        placed(shape, *place, random.uniform(-np.pi, np.pi)) for shape, place in zip(shapes, places, strict=False)
    ]
    world = World(bodies, str(random.choice(TABLES)), light=any_light(random))
    view = any_view(random, (0.26, 0.32) if len(shapes) > 1 else (0.18, 0.28))
    frame = as_reported(Renderer(seed=seed).frame(world, view), random, arm)
    return frame, [view.inverse() @ body.base_from_part for body in bodies[: len(meshes)]]


def in_air(mesh, seed):
    """A frame without a pose, of a mesh at any roll over clutter; and its camera_from_solid."""
    random = np.random.default_rng(seed)
    aside = Pose.from_rotvec((*random.uniform(-0.12, 0.12, 2), 0)) @ Pose.from_rotvec((0, 0, random.uniform(0, 6.28)))
    camera_from_solid = aside @ any_view(random, (0.16, 0.3)).inverse()
    return floating([mesh], [camera_from_solid], seed), camera_from_solid


def floating(meshes, camera_from_solids, seed, time=0.0, opened=None):
    """The seed fixes the backdrop. `opened` are the poses as the shutter opened, for motion blur."""
    random, view = np.random.default_rng(seed), Pose.looking_at((0.2, 0, 0.42), (0, 0, 0))
    clutter = [placed(str(name), *random.uniform(-0.12, 0.12, 2), random.uniform(0, 6)) for name in SOLIDS[:3]]
    backdrop = World(clutter, str(random.choice(TABLES)), light=any_light(random))

    def world(poses):
        return replace(backdrop, bodies=[*clutter, *(Body(m, view @ p) for m, p in zip(meshes, poses, strict=True))])

    camera = Renderer(seed=seed + round(1000 * time))
    frame = camera.frame(world(camera_from_solids), view, time, opened and (world(opened), view))
    return replace(frame, base_from_camera=None)


def sliding(mesh, count):
    """Frames in which both the camera and the part move, each with its camera_from_solid."""
    camera = Renderer()
    for i in range(count):
        body = placed(mesh, 0.03 * np.sin(0.07 * i), 0.02 * np.sin(0.05 * i), 1 + 0.02 * i)
        view = Pose.looking_at((0.17 * np.cos(0.02 * i), 0.17 * np.sin(0.02 * i), 0.18), (0, 0, 0.01))
        yield camera.frame(World([body], light=(-0.3, 0.5, 0.8)), view, i / 30), view.inverse() @ body.base_from_part


def tumbling(phase):
    """A camera_from_solid that swings and turns in the air, by up to 160 pixels for each unit of phase."""
    view = Pose.looking_at((0.15 * np.cos(0.4 * phase), 0.15 * np.sin(0.4 * phase), 0.19), (0, 0, 0.01), 0.3 * phase)
    return Pose.from_translation((-0.065 * np.cos(phase), 0.02 * np.sin(0.7 * phase), 0)) @ view.inverse()


def conveyor(shapes, belt="plain", step=0.006, gap=0.11, albedo=0.8, lead=0.0, seed=0, colour=False):
    """Endless frames of a fixed camera over a belt that moves by `step` a frame, between two rails that do not.

    Each comes with every shape's camera_from_solid. The first shape starts `lead` beyond the edge of the view.
    """
    random, camera = np.random.default_rng(seed), Renderer(seed=seed, colour=colour)
    view, rail = (
        Pose.looking_at((0, -0.1, 0.33), (0, 0, 0)),
        extrude([(-400, 0), (400, 0), (400, 90), (-400, 90)], top=3),
    )
    aside, yaws = random.uniform(-0.025, 0.025, len(shapes)), random.uniform(0, 6.28, len(shapes))
    for i in itertools.count():
        belt_from_base = Pose.from_translation((-step * i, 0, 0))
        bodies = [
            replace(placed(shape, lead - 0.22 - k * gap, aside[k], yaws[k]), albedo=albedo)
            for k, shape in enumerate(shapes)
        ]
        rails = [Body(rail, belt_from_base @ Pose.from_translation((0, y, 0)), 0.55) for y in (-0.165, 0.075)]
        frame = camera.frame(World(bodies + rails, belt), belt_from_base @ view, i / 30)
        truths = [frame.base_from_camera.inverse() @ body.base_from_part for body in bodies]
        yield replace(frame, base_from_camera=view), truths


def photograph(frame, base_from_camera, middle, width):
    """A print that, laid on the table about `middle`, looks from that camera just as the frame does."""
    steps = (np.arange(500) - 249.5) * width / 500
    points = np.dstack([*np.meshgrid(steps, -steps), np.zeros((500, 500))]) + middle
    pixels = frame.lens.project(base_from_camera.inverse().apply(points)).astype(np.float32)
    return cv2.remap(frame.image, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
