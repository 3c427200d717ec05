"""Overlays for the network to learn from: the poses that the search meets in generated scenes, with their truth."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from cell.core.errors import CellError
from cell.cues.overlay import SIDE, UNSHOWN, overlays_of, ray_at, render
from cell.cues.resemblance import BLOCK
from cell.cues.sight import Sight
from cell.features.picture import Picture
from cell.finding.library import Library
from cell.finding.lookalikes import flipped, mirrored, spun
from cell.finding.screening import Screening
from cell.finding.sifting import Sieve
from cell.geometry.frame import Frame
from cell.geometry.lens import pixel_of
from cell.geometry.pose import stepped
from cell.geometry.vectors import dot, rotate, row, vector
from cell.learning.from_mesh import model_from_mesh
from cell.mixture.surface import Facets
from cell_drivers.sim.generate import free_scene, heap_scene, random_part, table_scene
from tests.weights.stand_ins import painted, rescanned
from tests.weights.trials import Overheard, gaps_in_image

PARTS = 6  # in a library
STAGES = 2 * ((table_scene, 8), (heap_scene, 9), (free_scene, 6), (table_scene, 5), (heap_scene, 6))  # and their parts
DRAWS, PER_DRAW = 2, 300  # cameras for each scene, and overlays from each
SURFACES = 0.45, 0.35, 0.2  # the shares of CAD meshes, visual hulls and 3D scanners' meshes
HALF_HIDDEN = 0.5  # the share of a part that must show for its poses to be taught
RIGHT, WRONG, FAR = 0.06, 0.14, 0.25  # diameters off: a pose's label falls from 1 to 0 between the first two
LEVELS = 60  # of a stored channel, in its unit


class Examples(NamedTuple):
    overlays: np.ndarray
    """int8, times LEVELS."""
    verdicts: np.ndarray
    blocks: np.ndarray
    """The truth of the network's two heads."""


@dataclass(frozen=True, eq=False)
class Scene:
    frame: Frame
    bodies: np.ndarray
    depth: np.ndarray
    truths: list
    """For each of the first bodies: which model it is, its pose, and the share of it that shows."""

    @cached_property
    def normals(self):
        lens, (rows, columns) = self.frame.lens, np.indices(self.depth.shape)
        points = self.depth[..., None] * np.dstack(
            [(columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy, 0 * rows + 1]
        )
        normals = np.cross(np.gradient(points, axis=0), np.gradient(points, axis=1))
        return normals / (np.linalg.norm(normals, axis=2, keepdims=True) + 1e-20)


def examples_of(seed):
    cv2.setNumThreads(1)
    random = np.random.default_rng([1997, seed])
    parts, models = _library(random)
    scenes = [_scene(stage, random.integers(PARTS, size=count), parts, models, random) for stage, count in STAGES]
    halves, drawn = (scenes[: len(scenes) // 2], scenes[len(scenes) // 2 :]), []
    for taught, others in (halves, halves[::-1]):  # a surface never gets its colours from an image that it is tried in
        surfaces = [_surfaces(model, owner, others, random) for owner, model in enumerate(models)]
        for scene in taught:
            met = _poses_met(scene, models, random)
            drawn += [each for _ in range(DRAWS) for each in _drawn(scene, models, surfaces, met, random)]
    return Examples(*map(np.concatenate, zip(*drawn, strict=True)))


def _library(random):
    length, parts, models = np.exp(random.uniform(np.log(0.03), np.log(0.15))), [], []
    while len(parts) < PARTS:
        part = replace(random_part(random, None, length * random.uniform(0.75, 1.3)), name=f"part-{len(parts)}")
        with suppress(CellError):
            models.append(model_from_mesh(part.mesh, part.name))
            parts.append(part)
    return parts, models


def _scene(stage, shown, parts, models, random):
    shot = stage([parts[owner] for owner in shown], random)
    truths = [
        (owner, (truth.camera_from_part @ models[owner].base_from_part).matrix, truth.visible)
        for owner, truth in zip(shown, shot.truths, strict=True)
    ]
    bodies, depth = shot.camera.truth(shot.world, shot.base_from_camera)
    return Scene(replace(shot.frame, base_from_camera=None), bodies, np.minimum(depth, 100), truths)


def _surfaces(model, owner, scenes, random):
    """One for each of SURFACES."""
    appearances = [
        (scene, body, pose)
        for scene in scenes
        for body, (its, pose, visible) in enumerate(scene.truths)
        if its == owner and visible >= HALF_HIDDEN
    ]
    scanned = [painted(rescanned(model.mesh, random, as_hull), appearances, random) for as_hull in (True, False)]
    return [model.facets, *(Facets.of(mesh, carved=True) for mesh in scanned)]


def _poses_met(scene, models, random):
    """Owners, poses, and which of them got far in the search or started near a truth."""
    ranges = [np.linalg.norm(pose[:3, 3]) for _, pose, _ in scene.truths]
    search = Overheard(Library(models, None, (min(ranges) / 1.4, max(ranges) * 1.3)), scene.frame)
    met = [(fit.model, fit.camera_from_part[None], True) for fit in search.rough_fits(0.7)[:60]]
    met += [(model, poses, False) for question, model, poses, _ in search.screened if question == "sifting"]
    for owner, truth, visible in scene.truths:
        if visible >= HALF_HIDDEN:
            met.append((models[owner], _around(search, models[owner], truth, random), True))
    rows = [(models.index(model), pose, is_hard) for model, poses, is_hard in met for pose in poses]
    owners, poses, is_hard = map(np.array, zip(*rows, strict=True))
    sound = np.isfinite(poses.sum(axis=(1, 2))) & (poses[:, 2, 3] > 0)
    return owners[sound], poses[sound], is_hard[sound]


def _around(search, model, truth, random):
    """Near misses and look-alikes, each moved onto the image's edges as the search would."""
    cell, depth = model.diameter / 16, truth[2, 3]
    scatter = np.array([cell / 2, cell / 2, 0.04 * depth, 0.15, 0.15, 0.08])
    near = [stepped(truth, random.normal(0, size, 6) * scatter) for size in np.linspace(0.1, 1.6, 12)]
    poses = np.concatenate(
        [near, flipped(model, truth[None]), mirrored(model, truth[None]), spun(model, truth[None], 5)]
    )
    information = np.diag(np.array([0.7 * cell, 0.7 * cell, 0.07 * depth, 0.12, 0.12, 0.12]) ** -2)
    Sieve(search.edge_map, search.sight).glimpses(model, poses, information, Screening(64, 0.35 * cell, 0.9, False))
    return np.concatenate([poses, [truth, search.rough_fit(model, truth, None).camera_from_part]])


def _drawn(scene, models, surfaces, met, random):
    """`Examples` of each model, through one more camera."""
    (owners, poses, is_hard), gaps = met, np.ones((len(scene.truths), len(met[0])))
    for body, (owner, truth, _) in enumerate(scene.truths):
        gaps[body, owners == owner] = gaps_in_image(models[owner], poses[owners == owner], truth)
    chosen, gaps = _balanced(scene, gaps, is_hard, random), gaps.min(axis=0)
    sight = Sight.of(Picture.of(replace(scene.frame, image=_through_another_camera(scene.frame.image, random))))
    for owner in np.unique(owners[chosen]):
        own, facets = chosen[owners[chosen] == owner], surfaces[owner][random.choice(len(SURFACES), p=SURFACES)]
        size = models[owner].diameter
        shaken = np.array(
            [stepped(pose, random.normal(0, 0.003, 6) * (size, size, 1.2 * pose[2, 3], 3, 3, 2)) for pose in poses[own]]
        )
        blocks, things, overlaps = _truth_of(facets, shaken, sight, scene.bodies, scene.normals)
        as_posed = np.clip((WRONG - gaps[own]) / (WRONG - RIGHT), 0, 1)
        is_own = np.isin(things, [body for body, truth in enumerate(scene.truths) if truth[0] == owner])
        as_drawn = np.maximum(as_posed, is_own * np.clip((overlaps - 0.45) / 0.25, 0, 1))
        overlays = (overlays_of(facets, shaken, sight) * LEVELS).clip(-127, 127).round().astype(np.int8)
        yield Examples(overlays, np.column_stack([as_posed, as_drawn]).astype(np.float32), blocks.astype(np.float16))


def _balanced(scene, gaps, is_hard, random):
    """Right poses and near misses, as many of each body; and wrong ones, hard and easy."""
    gaps, bodies, chosen = gaps.min(axis=0), gaps.argmin(axis=0), []
    shows, is_right, is_far = (
        np.array([one[2] for one in scene.truths])[bodies] >= HALF_HIDDEN,
        gaps < 0.07,
        gaps >= FAR,
    )
    kinds = (
        (is_right & shows, 0.32),
        (~is_right & ~is_far & shows, 0.16),
        (is_far & is_hard, 0.3),
        (is_far & ~is_hard, 0.22),
    )
    for kind, share in kinds:
        if len(among := np.flatnonzero(kind)):
            weights = np.where(is_far[among], 1, 1 / np.bincount(bodies[among])[bodies[among]])
            chosen.append(random.choice(among, min(int(share * PER_DRAW), len(among)), False, weights / weights.sum()))
    return np.concatenate(chosen)


def _through_another_camera(image, random):
    """With fewer pixels, a harsher sharpening, smeared colours or another exposure."""
    size, image = image.shape[1::-1], image.astype(np.float32)
    if random.random() < 0.4:
        scale, sharpening = random.uniform(0.35, 0.9), random.uniform(0, 1.5)
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        small += sharpening * (small - cv2.GaussianBlur(small, (0, 0), 1.2))
        small += random.uniform(0, 3) * random.standard_normal(small.shape, np.float32)
        image = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    if image.ndim == 3 and random.random() < 0.6:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)
        image[..., 1:] = cv2.GaussianBlur(image[..., 1:] * random.uniform(0.7, 1.25), (0, 0), random.uniform(0.5, 2.5))
        image = cv2.cvtColor(image, cv2.COLOR_YCrCb2BGR)
    levels = 255 * random.uniform(0.65, 1.25) * np.linspace(0, 1, 256) ** np.exp(random.normal(0.05, 0.2))
    image = levels.clip(0, 255).astype(np.uint8)[image.clip(0, 255).astype(np.uint8)]
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 and random.random() < 0.05 else image


@njit
def _truth_of(facets, poses, sight, bodies, normals):
    """The thing in a drawing's place is the body that fills most of it.

    Returns the shares of each block that show that thing, and that match the drawing; the thing; and the matched share
    of the two's union.
    """
    blocks = np.zeros((len(poses), SIDE // BLOCK, SIDE // BLOCK, 2), np.float32)
    things, overlaps = np.zeros(len(poses), np.int64), np.zeros(len(poses))
    for i in range(len(poses)):
        grid, faces, _, _ = render(facets, poses[i], sight)
        shown, matches, votes = np.full((SIDE, SIDE), -1), np.zeros((SIDE, SIDE)), np.zeros(128)
        for y, x in np.ndindex(SIDE, SIDE):
            if faces[y, x] != UNSHOWN:
                ray = ray_at(grid, x, y)
                u, v = pixel_of(sight.optics, ray[0], ray[1])
                shown[y, x] = bodies[int(v + 0.5), int(u + 0.5)]
                if faces[y, x] >= 0:
                    votes[shown[y, x] + 1] += 1 if shown[y, x] >= 0 else 0.3  # the table wins only by far
                    drawn = rotate(poses[i], row(facets.normals, faces[y, x]))
                    cosine = dot(drawn, vector(normals[int(v + 0.5), int(u + 0.5)]))
                    matches[y, x] = min(max((cosine - 0.75) / 0.2, 0), 1)
        things[i], union = votes.argmax() - 1, 1
        for y, x in np.ndindex(SIDE, SIDE):
            union += faces[y, x] >= 0 or shown[y, x] == things[i]
            if 0 <= things[i] == shown[y, x]:
                blocks[i, y // BLOCK, x // BLOCK, 0] += 1 / BLOCK**2
                blocks[i, y // BLOCK, x // BLOCK, 1] += matches[y, x] / BLOCK**2
                overlaps[i] += matches[y, x]
        overlaps[i] /= union
    return blocks, things, overlaps
