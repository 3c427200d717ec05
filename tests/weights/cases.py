"""Seeded libraries of generated parts, each with images, groups of views and videos, and their truth."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cell.core.errors import CellError
from cell.geometry.frame import ArmError, Frame
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell.learning.merging import merge_models
from cell.mixture.surface import ColourComponents, OutlineComponents
from cell_drivers.sim.generate import (
    Part,
    Shot,
    free_scene,
    heap_scene,
    random_part,
    scan,
    sequence,
    table_scene,
    twin_of,
)
from cell_drivers.sim.world import TABLES
from cell_drivers.sim.world import placed as stood
from tests import scenes
from tests.scenes import HOBBY, PRECISE, as_reported, learn

SHAPE_CHANGES = ("missing", "added", "moved")
STILLS, HEAPS, VIDEOS, FRAMES = 22, 3, 2, 9
WARP = 0.006  # of a part's size: how far a 3D scanner's mesh, or a moulding, strays from the shape


@dataclass(frozen=True, eq=False)
class Placed:
    part: Part
    camera_from_solid: Pose
    visible: float
    stands_for: Part | None = None
    """For a twin that is in no library, the known part that it resembles."""
    difference: int = 0
    """Pixels in which it differs from that one."""


@dataclass(frozen=True, eq=False)
class View:
    frame: Frame
    placed: list[Placed]


@dataclass(frozen=True, eq=False)
class Case:
    parts: list[Part]
    scans: list[list[View]]
    """One for each part, and maybe a second for each; none if the models come from meshes."""
    scenes: list[list[View]]
    """Views of scenes at rest. Those with camera poses are of parts on the table."""
    videos: list[list[View]]


@dataclass(frozen=True, eq=False)
class Resting(Part):
    """A part that always lies as it did in its scan."""

    rest: Pose | None = None

    def resting(self, random):
        return Pose.from_rotvec((0, 0, random.uniform(0, 2 * np.pi))) @ self.rest


def case_of(seed):
    """Half of the libraries are scanned: plain, lying one way, or turned over too. Half have a pair of twins."""
    random, turned = np.random.default_rng([1994, seed]), seed % 12 in (3, 5, 11)
    scanned = turned or seed % 3 == 0
    if seed % 6 == 0:
        return _plain_case(random)
    length = np.exp(random.uniform(np.log(0.03), np.log(0.15)))
    parts = [random_part(random, None, length * random.uniform(0.8, 1.25)) for _ in range(3)]
    if random.random() < 0.5:
        parts.append(twin_of(parts[0], random, random.choice(SHAPE_CHANGES if scanned else [*SHAPE_CHANGES, "colour"])))
    parts = [replace(part, name=f"part-{k}") for k, part in enumerate(parts)]
    if scanned and not turned:
        rests = [part.resting(random) for part in parts[:3]]
        parts = [_resting(part, rests[k % 3]) for k, part in enumerate(parts)]
    stage = Stage(random, HOBBY if random.random() < 0.3 else PRECISE, states_error=random.random() < 0.7)
    lying = [_resting(part, part.resting(random)) for part in parts] if turned else parts * scanned
    lying += [_turned_over(part, first.rest, random) for part, first in zip(parts * turned, lying, strict=False)]
    scans = [stage.views(scan(part, random, 28 if k < len(parts) else 20), posed=True) for k, part in enumerate(lying)]
    scenes = [
        stage.scene(parts, on_table=k % 2 == 0 or (scanned and k % 4 == 1), views=1 + 2 * (k < 4))
        for k in range(STILLS)
    ]
    if turned or not scanned:
        scenes += [stage.views([heap_scene(list(random.choice(parts, 5)), random)], posed=False) for _ in range(HEAPS)]
    videos = []
    for part in random.choice(parts, VIDEOS):
        slides = random.random() < 0.35
        videos.append(stage.views(sequence(part, random, FRAMES, slides=slides), posed=slides))
    return Case(parts, scans, scenes, videos)


def _plain_case(random):
    """Matt grey blocks and plates in hard light, among plain solids, with which few edges line up best."""
    parts = [
        random_part(random, random.choice(["block", "block", "flat"]), random.uniform(0.04, 0.06)) for _ in range(4)
    ]
    rests = [part.resting(random) for part in parts]
    if random.random() < 0.5:
        parts[3], rests[3] = twin_of(parts[0], random, random.choice(SHAPE_CHANGES)), rests[0]
    parts = [
        Part(f"part-{k}", part.mesh.moved(rest).standing(), part.material)
        for k, (part, rest) in enumerate(zip(parts, rests, strict=True))
    ]
    parts = [replace(part, mesh=replace(part.mesh, colours=None)) for part in parts]
    arm, seeds = HOBBY if random.random() < 0.3 else PRECISE, iter(random.integers(1 << 20, size=99).tolist())

    def view(frame, shown, truths):
        return View(frame, [Placed(part, truth, 1.0) for part, truth in zip(shown, truths, strict=True)])

    scans, stills, videos = [], [], []
    for part in parts:
        frames = scenes.scan(stood(part.mesh), str(random.choice(TABLES)), PRECISE, 32, next(seeds))
        scans.append([view(frame, [part], [frame.base_from_camera.inverse()]) for frame in frames])
    for _ in range(STILLS // 2):
        shown = list(random.choice(parts, random.integers(3)))
        frame, truths = scenes.on_table([part.mesh for part in shown], next(seeds), 2 + 2 * (not shown), arm)
        frame = replace(frame, arm_error=ArmError(*arm) if random.random() < 0.7 else None)
        flying = random.choice(parts)
        in_air, truth = scenes.in_air(flying.mesh, next(seeds))
        stills += [[view(frame, shown, truths)], [view(in_air, [flying], [truth])]]
    for part in random.choice(parts, VIDEOS):
        pace, seed, first = random.uniform(0.05, 0.25), next(seeds), random.uniform(0, 6)
        poses = [(scenes.tumbling(first + pace * k), scenes.tumbling(first + pace * (k - 0.12))) for k in range(FRAMES)]
        frames = [
            scenes.floating([part.mesh], [pose], seed, k / 30, [opened]) for k, (pose, opened) in enumerate(poses)
        ]
        videos.append([view(frame, [part], [pose]) for frame, (pose, _) in zip(frames, poses, strict=True)])
    return Case(parts, scans, stills, videos)


def as_format_1(model):
    """With its edges alone, as the first release learned it."""
    edges = model.edge_components
    return replace(
        model,
        edge_components=edges._replace(sides=0 * edges.sides),
        mesh=None,
        outline_components=OutlineComponents.none(),
        colour_components=ColourComponents.none(),
        other_rests=np.empty((0, 4)),
    )


def models_of(case, seed):
    """The models that could be made, each with its part and solid_from_part."""
    random, models = np.random.default_rng([1995, seed]), []
    for k, part in enumerate(case.parts):
        try:
            if case.scans:
                first = case.scans[k][0]
                model = learn([view.frame for view in case.scans[k]], part.name)
                for second in case.scans[len(case.parts) + k :][:1]:
                    with suppress(CellError):
                        model = merge_models(model, learn([view.frame for view in second], part.name))
                solid_from_base = (
                    case.scans[k][0].frame.base_from_camera @ first.placed[0].camera_from_solid
                ).inverse()
                model = as_format_1(model) if seed % 18 == 0 else model
                models.append((model, part, solid_from_base @ model.base_from_part))
            else:
                model = model_from_mesh(_warped(part.mesh, random) if seed % 3 == 1 else part.mesh, part.name)
                models.append((model, part, model.base_from_part))
        except CellError:
            continue
    return models


class Stage:
    """Renders one library's scenes, and reports the camera's poses as its arm would."""

    def __init__(self, random, arm, states_error):
        self.random, self.arm = random, arm
        self.stated = ArmError(*arm) if states_error else None

    def scene(self, parts, on_table, views):
        """Up to three of the parts, among strangers. Now and then one is swapped for a twin that nobody knows."""
        random = self.random
        known = list(random.choice(parts, random.choice(4, p=(0.1, 0.35, 0.3, 0.25))))
        shown = [self._stranger_like(part) if random.random() < 0.12 else part for part in known]
        shot = (table_scene if on_table else free_scene)(shown, random)
        shots = [shot, *(self._from_elsewhere(shot) for _ in range(views - 1 if on_table and shown else 0))]
        return self.views(shots, on_table, known)

    def views(self, shots, posed, known=None):
        views = []
        for k, shot in enumerate(shots):
            arm = self.arm if k or known is not None else (0, 0)  # a scan's first pose ties it to the truth
            frame = replace(as_reported(shot.frame, self.random, arm), arm_error=self.stated)
            placed = [_placed(shot, index, known[index] if known else part) for index, part in enumerate(shot.parts)]
            views.append(View(frame if posed else replace(frame, base_from_camera=None, arm_error=None), placed))
        return views

    def _stranger_like(self, part):
        twin = twin_of(part, self.random, self.random.choice(SHAPE_CHANGES))
        return _resting(twin, part.rest) if isinstance(part, Resting) else twin

    def _from_elsewhere(self, shot):
        turn = Pose.from_rotvec((0, 0, self.random.uniform(0.5, 5.8)))
        middle = Pose.from_translation(np.mean([truth.base_from_part.translation for truth in shot.truths], axis=0))
        view = middle @ turn @ middle.inverse() @ shot.base_from_camera
        return Shot(shot.camera.frame(shot.world, view), shot.world, shot.parts, shot.camera, view)


def _placed(shot, index, known):
    truth = shot.truths[index]
    if truth.part is known:
        return Placed(known, truth.camera_from_part, truth.visible)
    bodies = list(shot.world.bodies)
    bodies[index] = known.at(truth.base_from_part)
    worlds = shot.world, replace(shot.world, bodies=bodies)
    depths = [np.minimum(shot.camera.truth(world, shot.base_from_camera)[1], 100) for world in worlds]
    difference = np.count_nonzero(np.abs(depths[0] - depths[1]) > 0.01 * known.mesh.diameter)
    return Placed(truth.part, truth.camera_from_part, truth.visible, known, difference)


def _resting(part, rest):
    lowest = rest.apply(part.mesh.vertices)[:, 2].min()
    fields = {key: getattr(part, key) for key in ("name", "mesh", "material", "family", "design", "scale")}
    return Resting(**fields, rest=Pose.from_translation((0, 0, -lowest)) @ rest)


def _turned_over(part, first, random):
    rests = [part.resting(random) for _ in range(8)]
    return _resting(part, min(rests, key=lambda rest: rest.rotation[2] @ first.rotation[2]))


def _warped(mesh, random):
    waves = random.normal(0, 5 / mesh.diameter, (3, 3))
    swell = np.sin(mesh.vertices @ waves + random.uniform(0, 2 * np.pi, 3))
    return replace(mesh, vertices=mesh.vertices + random.uniform(0, 2 * WARP) * mesh.diameter * swell)
