"""What surrounds the parts of a random scene: the camera, the room, the table, clutter and fingers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import cv2
import numpy as np
from manifold3d import Manifold
from numpy.random import Generator
from trimesh import Trimesh
from trimesh.sample import sample_surface

from cell.core.arrays import Array
from cell.geometry.lens import Lens
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.raster import rasterise
from cell_drivers.sim.generate.parts import Part, mesh_of, random_material, random_part
from cell_drivers.sim.generate.patterns import TABLE_SIZE, collage, log_uniform, random_colour, table_texture
from cell_drivers.sim.generate.shapes import cable
from cell_drivers.sim.generate.solids import box
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.sensor import Processing
from cell_drivers.sim.textures import Texture
from cell_drivers.sim.world import Body, Colour, Lamp, Material, Room, World

STOCK, WALLS = 96, 16  # how many strangers and walls there are; each is drawn once in a process
STOCK_SEED = 0x57A2  # keeps them apart from the parts of any small seed
GREY_SHARE, LOW_CONTRAST_SHARE = 0.2, 0.15
HEAP_CELLS, HEAP_TILTS = 128, 8  # across a heap's height map; tilts that a part tries, to lie as low as it can


def random_camera(random: Generator, grey: bool | None = None) -> Renderer:
    """A 640×480 webcam with a field of 40° to 70°, or now and then an industrial camera that processes nothing."""
    grey = random.random() < GREY_SHARE if grey is None else grey
    focal, (cx, cy) = log_uniform(random, 460, 880), random.normal((319.5, 239.5), 8)
    k1 = random.choice([0, random.uniform(-0.15, 0.08)])
    lens = Lens(640, 480, focal, focal * random.normal(1, 0.002), cx, cy, (k1, -0.4 * k1))
    blue, red = np.exp(random.normal(0, 0.07) * np.array([1, -1]) + random.normal(0, 0.03, 2))
    processing = Processing(
        vignetting=random.uniform(0, 0.35),
        auto_exposure=log_uniform(random, 0.13, 0.38),
        white_balance=(blue, 1.0, red),
        saturation=random.uniform(0.75, 1.15),
        contrast=random.uniform(0, 0.5),
        sharpening=random.uniform(0.1, 1.2),
        jpeg_quality=int(random.integers(65, 97)),
    )
    if random.random() < 0.15:
        processing = replace(processing, contrast=0.0, sharpening=0.0, jpeg_quality=None)
    blur, noise = log_uniform(random, 0.45, 1.2), log_uniform(random, 0.7, 3.5)
    seed = int(random.integers(2**32))
    return Renderer(lens, blur=blur, noise=noise, seed=seed, colour=not grey, processing=processing)


def random_world(random: Generator, parts: Sequence[Part], low_contrast: bool | None = None) -> World:
    """An empty table in a room. In low contrast the table has the first part's colour, and the light is flat."""
    low_contrast = random.random() < LOW_CONTRAST_SHARE if low_contrast is None else low_contrast
    colour = None
    if low_contrast:
        own = parts[0].colour if parts else random_colour(random, neutral=1)
        blue, green, red = np.multiply(own, random.uniform(0.82, 1.08)).tolist()
        colour = blue, green, red
    direct = random.uniform(0.15, 0.4) if low_contrast else random.uniform(0.3, 0.88)
    warmth = random.normal(0, 0.1)
    lamps = []
    for share in random.dirichlet(np.ones(random.integers(1, 3))):
        x, y, z = direction(random.uniform(0, 2 * np.pi), np.radians(random.uniform(22, 80)))
        light = _tinted(1.3 * direct * share, warmth + random.normal(0, 0.1))
        lamps.append(Lamp((x, y, z), light, log_uniform(random, 0.02, 0.35), random.uniform(1.2, 3)))
    walls = _walls(int(random.integers(WALLS)))
    room = Room(tuple(lamps), _tinted(1 - direct, warmth + random.normal(0, 0.08)), walls)
    return World((), table_texture(random, colour), room=room)


def direction(azimuth: float, elevation: float) -> Array:
    """A unit vector, with z up."""
    return np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])


def stranger(random: Generator, length: float) -> Part:
    """A nameless part, roughly this long, that is in no list of parts."""
    index = (np.log10(length / 0.02) + random.normal(0, 0.15)) * STOCK
    if not 0 <= index < STOCK:
        index = random.uniform(0, STOCK / 4) if index < 0 else random.uniform(0.75 * STOCK, STOCK)
    part = _stock(int(index))
    return part if part.material.metal else replace(part, material=replace(part.material, colour=random_colour(random)))


def litter(random: Generator, reach: float) -> list[Body]:
    """Leads that lie beyond `reach` of the origin, and may wind out of sight."""
    bodies = []
    for _ in range(random.integers(3)):
        mesh = _cable(int(random.integers(8)))
        place = direction(random.uniform(0, 2 * np.pi), 0) * (reach + mesh.diameter / 2)
        pose = Pose.from_rotvec((0, 0, random.uniform(0, 2 * np.pi)), place - (0, 0, mesh.bounds[0, 2]))
        bodies.append(Body(mesh, pose, material=Material(random_colour(random, neutral=0.7), gloss=1)))
    return bodies


class Layout:
    """Bodies that rest on a table, and whose outlines from above do not overlap."""

    def __init__(self) -> None:
        self.bodies: list[Body] = []
        self._outlines: list[Array] = []

    def add(self, random: Generator, part: Part, start: Array, gap: float = 0.0) -> None:
        """Lay a part at `start`, and push it in a random direction until it is free, and then by `gap` if it can."""
        pose = part.resting(random)
        outline = cv2.convexHull((1000 * pose.apply(part.made.vertices)[:, :2]).astype(np.float32))[:, 0]
        heading = direction(random.uniform(0, 2 * np.pi), 0)

        def is_free(distance: float) -> bool:
            moved = (outline + 1000 * (start + distance * heading)[:2]).astype(np.float32)
            return all(cv2.intersectConvexConvex(moved, other)[0] <= 0 for other in self._outlines)

        distance, step = 0.0, part.mesh.diameter / 4
        while not is_free(distance):
            distance += step
        while distance and (step := step / 2) > 1e-4:
            distance -= step * is_free(distance - step)
        distance += gap * (distance > 0 and is_free(distance + gap))
        place = start + distance * heading
        self._outlines.append((outline + 1000 * place[:2]).astype(np.float32))
        self.bodies.append(part.at(Pose.from_translation(place) @ pose))


def heaped(random: Generator, parts: Sequence[Part], reach: float) -> list[Body]:
    """Parts let down one by one within `reach` of the origin, until they touch. Those that land on others lean."""
    half = reach + max(part.mesh.diameter for part in parts)
    cell, heights, bodies = 2 * half / HEAP_CELLS, np.zeros((HEAP_CELLS, HEAP_CELLS), np.float32), []

    def on_grid(part: Part, pose: Pose) -> Array:
        return (pose.apply(part.made.vertices) + np.array([half, half, 0])) / (cell, cell, 1)

    def rise(part: Part, pose: Pose) -> float:
        underside = np.full_like(heights, -np.inf)
        rasterise(on_grid(part, pose) * (1, 1, -1), part.made.faces, underside)
        return float(max((heights + underside).max(), -on_grid(part, pose)[:, 2].min()))

    for part in parts:
        place, rest = Pose.from_translation(random.uniform(-reach, reach, 3) * (1, 1, 0)), part.resting(random)
        tilts = [Pose.from_rotvec(tilt) for tilt in (np.zeros(3), *random.normal(0, 0.45, (HEAP_TILTS, 3)))]
        poses = [place @ tilt @ rest for tilt in tilts]
        poses = [Pose.from_translation((0, 0, rise(part, pose))) @ pose for pose in poses]
        lowest = min(poses, key=lambda pose: pose.apply(part.centre)[2])
        rasterise(on_grid(part, lowest), part.made.faces, heights)
        bodies.append(part.at(lowest))
    return bodies


def occluder(random: Generator, camera_from_base: Pose, body: Body, gap: float = 0.0) -> Body:
    """A bar or a finger that passes between the camera and a body, `gap` clear of it."""
    points = (camera_from_base @ body.base_from_part).apply(body.mesh.vertices)
    middle, size = (points.min(axis=0) + points.max(axis=0)) / 2, body.mesh.diameter
    nearer = max(points[:, 2].min() - 0.2 * size - gap, 0.4 * middle[2]) / middle[2]
    radius = nearer * size * random.uniform(0.04, 0.13)
    angle = random.uniform(0, 2 * np.pi)
    place = nearer * (middle + direction(angle + np.pi / 2, 0) * size * random.uniform(0, 0.3))
    if random.random() < 0.5:
        mesh, material = mesh_of(box((6 * size, 2 * radius, radius)), 1), random_material(random, size)
    else:
        mesh, material = finger(radius, 3 * size), skin(random)
        place -= direction(angle, 0) * size * random.uniform(0, 0.4)
    return Body(mesh, camera_from_base.inverse() @ Pose.from_rotvec((0, 0, angle), place), material=material)


def grasp(random: Generator, part: Part) -> list[Body]:
    """Two to four fingers whose tips touch a part from opposite sides, placed in the part's frame."""
    radius = float(np.clip(part.mesh.diameter * random.uniform(0.07, 0.12), 0.004, 0.01))
    mesh, material = finger(radius, 14 * radius), skin(random)
    across, wrist, beside = random_rotation(random).rotation
    surface = sample_surface(Trimesh(part.made.vertices, part.made.faces, process=False), 2000, seed=random)[0]
    arms, fingers = surface - part.centre, []
    for side, offset in [(-1, 0), (1, 0), (1, 2.1), (1, -2.1)][: random.integers(2, 5)]:
        # A tip lands on the outermost point that is near its path.
        aside = np.hypot(arms @ wrist, arms @ beside - offset * radius)
        tip = arms[np.argmax(side * arms @ across - 3 * aside)] + 0.8 * radius * side * across
        heading = wrist + side * across * random.uniform(0, 0.5) + 0.06 * offset * beside
        along_z = Pose.looking_at(part.centre + tip, part.centre + tip + heading)
        fingers.append(Body(mesh, along_z @ Pose.from_rotvec((0, -np.pi / 2, 0)), material=material))
    return fingers


def finger(radius: float, length: float) -> Mesh:
    """A capsule that widens from its tip, at the origin, along x."""
    ends = [Manifold.sphere(1, 24), Manifold.sphere(1.3, 24).translate((length / radius, 0, 0))]
    return mesh_of(Manifold.batch_hull(ends), radius)


def skin(random: Generator) -> Material:
    """Of a hand, a glove or a gripper's jaw."""
    tone = random.uniform(95, 235)
    colour = tone * random.uniform(0.52, 0.68), tone * random.uniform(0.7, 0.78), tone
    return Material(colour if random.random() < 0.6 else random_colour(random, 0.6), gloss=0.6, roughness=0.45)


def random_rotation(random: Generator) -> Pose:
    """Uniform over all rotations."""
    quaternion = random.normal(size=4)
    return Pose.from_xyzw(quaternion / np.linalg.norm(quaternion))


def _tinted(strength: float, warmth: float) -> Colour:
    return strength * np.exp(-warmth), strength, strength * np.exp(0.7 * warmth)


@cache
def _stock(index: int) -> Part:
    part = random_part(np.random.default_rng([STOCK_SEED, index]), length=0.02 * 10 ** (index / STOCK))
    return replace(part, name="", design=None, flaw=None)


@cache
def _cable(index: int) -> Mesh:
    return mesh_of(cable(np.random.default_rng([STOCK_SEED, index])), 0.4)


@lru_cache(maxsize=WALLS)
def _walls(index: int) -> Texture:
    return Texture(collage(np.random.default_rng([STOCK_SEED, index]), TABLE_SIZE), 1.8)
