"""Random scenes with their truth. Each draws its own camera, light, table and clutter.

`grey` and `low_contrast` are drawn too, unless they are given.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from cell.core.arrays import Array
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell_drivers.sim.generate import staging
from cell_drivers.sim.generate.parts import Part
from cell_drivers.sim.generate.patterns import log_uniform
from cell_drivers.sim.generate.staging import Layout, direction, random_camera, random_rotation, random_world, stranger
from cell_drivers.sim.raster import EVERYWHERE, cast, grid_of, rays_over
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.textures import Texture
from cell_drivers.sim.world import Body, World, spiral

FPS = 30
PIXELS = (50.0, 300.0)  # the range of a part's diameter in the image
SILHOUETTE_RAYS = 96  # across a part, to measure how much of it shows
NEAREST_TABLE = 0.1  # metres below the camera, under parts in the air
TYPICAL_DIAMETER = 0.08  # metres, which sizes a scene without parts


@dataclass(frozen=True, eq=False)
class Truth:
    """Where one of the given parts is in an image."""

    part: Part
    base_from_part: Pose
    camera_from_part: Pose
    visible: float
    """The share of its silhouette that is in the image and not hidden."""
    pixels: float
    """Its diameter in the image."""


@dataclass(frozen=True, eq=False)
class Shot:
    """An image with its true intrinsics and camera pose. The table is at z = 0, and the parts are the first bodies."""

    frame: Frame
    world: World
    parts: Sequence[Part]
    camera: Renderer
    base_from_camera: Pose

    @cached_property
    def labels(self) -> Array:
        """At each pixel, the index of the body that it shows, or -1."""
        return self.camera.truth(self.world, self.base_from_camera)[0]

    @cached_property
    def truths(self) -> list[Truth]:
        """One for each of the given parts, in their order."""
        return [self._truth(index) for index in range(len(self.parts))]

    def _truth(self, index: int) -> Truth:
        part, base_from_part, lens = self.parts[index], self.world.bodies[index].base_from_part, self.camera.lens
        camera_from_part = self.base_from_camera.inverse() @ base_from_part
        alone = grid_of(part.made.triangles, camera_from_part.matrix, 2 * EVERYWHERE)
        rays = rays_over(alone, SILHOUETTE_RAYS)
        rays = rays[cast(alone, rays)[0] >= 0]
        pixels = lens.project(np.column_stack([rays, np.ones(len(rays))])).round().astype(int)
        columns, rows = pixels[((pixels >= 0) & (pixels < (lens.width, lens.height))).all(axis=1)].T
        # A ray at the rim may round to a pixel beside the part, so only other bodies count against it.
        visible = np.isin(self.labels[rows, columns], (index, -1)).sum() / max(len(rays), 1)
        across = lens.focal * part.mesh.diameter / np.linalg.norm(camera_from_part.apply(part.centre))
        return Truth(part, base_from_part, camera_from_part, float(visible), float(across))


def table_scene(
    parts: Sequence[Part], random: Generator, *, grey: bool | None = None, low_contrast: bool | None = None
) -> Shot:
    """Parts in stable poses among strangers, some touching, seen from 20° to 90° above the table."""
    camera, world = random_camera(random, grey), random_world(random, parts, low_contrast)
    size, layout = _typical(parts), Layout()
    crowding = random.uniform(0, 0.8)
    for part in [*parts, *(stranger(random, 0.8 * size) for _ in range(random.integers(not parts, 12)))]:
        if layout.bodies and random.random() < crowding:
            neighbour = layout.bodies[random.integers(len(layout.bodies))]
            layout.add(random, part, _middle(neighbour) * (1, 1, 0))
        else:
            spread = 0.5 * size * len(layout.bodies) ** 0.5
            layout.add(random, part, random.normal(0, spread, 3) * (1, 1, 0), gap=size * random.uniform(0.1, 0.5))
    subjects = layout.bodies[: max(len(parts), 1)]
    middles = np.array([_middle(body) for body in subjects])
    aim = middles.mean(axis=0)
    reach = max(np.linalg.norm(_middle(body) - aim) + body.mesh.diameter / 2 for body in subjects)
    focal = camera.lens.focal
    distance = max(focal * size / log_uniform(random, 70, PIXELS[1]), focal * reach / 260, 1.3 * _top(layout.bodies))
    eye = aim + distance * direction(random.uniform(0, 2 * np.pi), np.arcsin(random.uniform(0.34, 1)))
    slack = max(200 * distance / focal - reach, 0)
    view = Pose.looking_at(eye, aim + random.uniform(-slack, slack, 3) * (1, 1, 0), _roll(random))
    return _shot(camera, _furnished(random, world, layout.bodies), parts, view)


def heap_scene(
    parts: Sequence[Part], random: Generator, *, grey: bool | None = None, low_contrast: bool | None = None
) -> Shot:
    """Parts that lean and lie on one another, over a few strangers, seen from 50° to 90° above the table."""
    camera, world, size = random_camera(random, grey), random_world(random, parts, low_contrast), _typical(parts)
    beneath = [stranger(random, 0.7 * size) for _ in range(random.integers(1, 5))]
    bodies = staging.heaped(random, [*beneath, *parts], 0.25 * size * (len(parts) + len(beneath)) ** 0.5)
    distance = max(camera.lens.focal * size / random.uniform(100, 200), 1.5 * _top(bodies))
    eye = distance * direction(random.uniform(0, 2 * np.pi), np.radians(random.uniform(50, 90)))
    world = _furnished(random, world, [*bodies[len(beneath) :], *bodies[: len(beneath)]])
    return _shot(camera, world, parts, Pose.looking_at(eye, (0, 0, 0.2 * size), _roll(random)))


def free_scene(
    parts: Sequence[Part], random: Generator, *, grey: bool | None = None, low_contrast: bool | None = None
) -> Shot:
    """Parts in the air at any rotation over clutter, 50 to 300 pixels across, and sometimes partly hidden."""
    camera, world = random_camera(random, grey), random_world(random, parts, low_contrast)
    flying = [*parts, *(stranger(random, 0.8 * _typical(parts)) for _ in range(random.integers(3)))]
    middles = _in_the_air(random, camera.lens, flying)
    world, view = _over_clutter(
        random, world, camera.lens, middles, np.array([part.mesh.diameter / 2 for part in flying])
    )
    bodies = [
        part.at(_centred(part, random_rotation(random), view.apply(middle)))
        for part, middle in zip(flying, middles, strict=True)
    ]
    for part, body in zip(parts, bodies[: len(parts)], strict=True):
        if random.random() < 0.2:
            bodies.append(staging.occluder(random, view.inverse(), body))
        elif random.random() < 0.2:
            bodies += _carried(staging.grasp(random, part), body.base_from_part)
    return _shot(camera, replace(world, bodies=[*bodies, *world.bodies]), parts, view)


def sequence(
    part: Part,
    random: Generator,
    count: int = 20,
    *,
    slides: bool | None = None,
    grey: bool | None = None,
    low_contrast: bool | None = None,
) -> Iterator[Shot]:
    """Video at 30 frames a second of a part that tumbles in the air or slides on the table, often in fingers."""
    camera, world = random_camera(random, grey), random_world(random, [part], low_contrast)
    slides = random.random() < 0.35 if slides is None else slides
    size, focal = part.mesh.diameter, camera.lens.focal
    distance = focal * size / log_uniform(random, 80, 260)
    swing = distance / focal * random.uniform(20, 90)
    if slides:
        start = part.resting(random)
        middle = start.apply(part.centre)
        view = Pose.looking_at(middle + distance * direction(0, random.uniform(0.5, 1.5)), middle, _roll(random))
        world = _furnished(random, world, _ring(random, size, size / 2 + 1.5 * swing, int(random.integers(9))))
        freedom = np.array([1, 1, 0, 0, 0, 1])
    else:
        world, view = _over_clutter(random, world, camera.lens, np.array([[0, 0, distance]]), size / 2 + swing)
        middle = view.apply((0, 0, distance))
        start, freedom = _centred(part, random_rotation(random), middle), np.ones(6)
    fingers = staging.grasp(random, part) if not slides and random.random() < 0.65 else []
    still = [staging.occluder(random, view.inverse(), part.at(start), 2 * swing)] if random.random() < 0.3 else []
    amplitudes = freedom * np.append(np.full(3, swing), random.uniform(0.3, 1.2, 3))
    rates, phases = random.uniform(0.4, 1, 6) * log_uniform(random, 1, 4), random.uniform(0, 2 * np.pi, 6)
    shutter = random.choice([0, random.uniform(0.2, 0.8) / FPS])

    def world_at(time: float) -> World:
        step = amplitudes * np.sin(rates * time + phases)
        pose = _centred(part, Pose.from_rotvec(step[3:]) @ start, middle + step[:3])
        return replace(world, bodies=[part.at(pose), *_carried(fingers, pose), *still, *world.bodies])

    for time in np.arange(count) / FPS:
        now, opened = world_at(time), (world_at(time - shutter / 2), view) if shutter else None
        yield Shot(camera.frame(now, view, float(time), opened), now, [part], camera, view)


def scan(
    part: Part, random: Generator, count: int = 36, *, grey: bool | None = None, low_contrast: bool | None = None
) -> Iterator[Shot]:
    """One part at rest over the origin, alone on the table, from a rising spiral of views."""
    camera, world = random_camera(random, grey), random_world(random, [part], low_contrast)
    body = part.at(part.resting(random))
    distance = camera.lens.focal * part.mesh.diameter / random.uniform(180, 340)
    for index, view in enumerate(spiral(_middle(body), count, distance)):
        shaken = view @ Pose.from_rotvec(random.normal(0, 0.03, 3))
        yield _shot(camera, replace(world, bodies=[body]), [part], shaken, float(index))


def _shot(camera: Renderer, world: World, parts: Sequence[Part], view: Pose, time: float = 0.0) -> Shot:
    return Shot(camera.frame(world, view, time), world, parts, camera, view)


def _typical(parts: Sequence[Part]) -> float:
    return float(np.exp(np.mean(np.log([part.mesh.diameter for part in parts] or [TYPICAL_DIAMETER]))))


def _middle(body: Body) -> Array:
    return body.base_from_part.apply(body.mesh.bounds.mean(axis=0))


def _top(bodies: Sequence[Body]) -> float:
    return max((body.top for body in bodies), default=0.0)


def _roll(random: Generator) -> float:
    """A camera on a tripod is about upright, and one on a hand is not."""
    return random.choice([random.normal(0, 0.1), random.uniform(-np.pi, np.pi)])


def _centred(part: Part, turned: Pose, middle: Array) -> Pose:
    return Pose.from_rotation(turned.rotation, middle - turned.rotation @ part.centre)


def _carried(bodies: Sequence[Body], base_from_part: Pose) -> list[Body]:
    return [replace(body, base_from_part=base_from_part @ body.base_from_part) for body in bodies]


def _ring(random: Generator, size: float, clear: float, count: int) -> list[Body]:
    """Strangers that keep `clear` of the origin."""
    bodies = []
    for angle in 2 * np.pi * (np.arange(count) / max(count, 1) + random.random()):
        part = stranger(random, 0.7 * size)
        place = direction(angle, 0) * (clear + part.mesh.diameter * random.uniform(0.6, 1))
        bodies.append(part.at(Pose.from_translation(place) @ part.resting(random)))
    return bodies


def _furnished(random: Generator, world: World, bodies: Sequence[Body]) -> World:
    """With these bodies, leads beyond them, and often an edge to the table."""
    assert world.room
    reach = max((np.linalg.norm(_middle(body)[:2]) + body.mesh.diameter / 2 for body in bodies), default=0.3)
    room = replace(world.room, table_reach=reach * random.uniform(1, 2.5))
    return replace(world, bodies=[*bodies, *staging.litter(random, 0.6 * reach)], room=room)


def _in_the_air(random: Generator, lens: Lens, parts: Sequence[Part]) -> Array:
    """(N, 3) places in the camera's frame, in view, where the parts are clear of each other."""
    middles, radii = np.empty((len(parts), 3)), np.array([part.mesh.diameter / 2 for part in parts])
    for k, radius in enumerate(radii):
        for attempt in range(100):
            pixels = log_uniform(random, *PIXELS)
            margin = 0.35 * pixels
            ray = lens.rays(random.uniform(margin, np.subtract((lens.width, lens.height), margin)))
            middles[k] = ray / np.linalg.norm(ray) * lens.focal * 2 * radius / pixels
            # The first attempts keep them apart in the image too, as if all were at one depth.
            scales = middles[k, 2] / middles[:k, 2] if attempt < 2 else np.ones(k)
            if (np.linalg.norm(middles[k] - scales[:, None] * middles[:k], axis=1) > radius + scales * radii[:k]).all():
                break
    return middles


def _over_clutter(
    random: Generator, world: World, lens: Lens, middles: Array, radii: Array | float
) -> tuple[World, Pose]:
    """A littered table, and a camera so high that spheres about `middles` in its frame are clear above the litter."""
    assert isinstance(world.table, Texture)
    back = direction(random.uniform(0, 2 * np.pi), np.radians(random.uniform(25, 85)))
    facing = Pose.looking_at((0, 0, 0), -back, _roll(random))
    drop = np.max(radii - facing.apply(middles)[:, 2], initial=NEAREST_TABLE)
    field = drop / back[2] * lens.width / lens.fx
    litter = [stranger(random, field / 5) for _ in range(random.integers(4, 22))]
    eye = back / back[2] * (drop + max(part.mesh.diameter for part in litter))
    view = Pose.from_translation(eye) @ facing
    # Some of the litter lies right behind the spheres, where it confuses their outlines.
    behind = [eye - ray * eye[2] / ray[2] for ray in facing.apply(middles) if ray[2] < -0.3 * np.linalg.norm(ray)]
    layout = Layout()
    for part in litter:
        is_behind = behind and random.random() < 0.4
        spot, spread = (behind[random.integers(len(behind))], field / 12) if is_behind else (np.zeros(3), field / 2.5)
        layout.add(random, part, (spot + random.normal(0, spread, 3)) * (1, 1, 0))
    table = replace(world.table, width=max(world.table.width, field))
    return _furnished(random, replace(world, table=table), layout.bodies), view
