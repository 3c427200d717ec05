"""Images of a world, with no arm involved.

world = World([placed("clamp")], table="wood")
camera = Renderer(seed=1)
frames = [camera.frame(world, base_from_camera) for base_from_camera in spiral()]
"""

import math
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from cell.core.arrays import Array, Image
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell_drivers.sim.parts import extrude
from cell_drivers.sim.raster import COARSE_ROOKS, FINE_ROOKS, edge_pixels, rays_within
from cell_drivers.sim.sensor import Processing
from cell_drivers.sim.view import View
from cell_drivers.sim.world import Body, World

LENS = Lens(640, 480, 612.0, 611.0, 322.4, 236.7, (-0.11, 0.06, 0.0004, -0.0003))
Window = tuple[slice, slice]
"""Rows and columns."""
WHOLE: Window = np.s_[:, :]
BLUR_STEPS = 7
BLUR_SPACING = 1.5  # pixels between moments; the lens's own blur fills the gaps
PIXEL_TAPS, SUBPIXEL_TAPS = 12, 2  # tests of each depth map, for a ray that stands for a pixel and for part of one
ROOM_EDGE_CONTRAST = 0.2  # in a room, fainter steps are mostly the grain of its soft light


class Renderer:
    """A camera. `blur` is a Gaussian's sigma in pixels, `noise` its sigma in grey levels, `gain` its exposure.

    It is grey unless `colour` is set, and responds linearly unless it has a webcam's `processing`.
    """

    def __init__(
        self,
        lens: Lens = LENS,
        *,
        blur: float = 0.6,
        noise: float = 1.5,
        gain: float = 1.0,
        fingers: bool = False,
        seed: int = 0,
        colour: bool = False,
        processing: Processing | None = None,
    ) -> None:
        self.lens, self.blur, self.noise, self.gain = lens, blur, noise, gain
        self.processing = processing
        self._channels = 3 if colour else 1
        self._fingers = _fingers(lens) if fingers else []
        # Each image takes a random stretch of the grain: fresh Gaussians would cost a third of its time.
        self._grain, random = _grain(seed, (self._channels + 2) * lens.width * lens.height)
        self._random = deepcopy(random)

    def frame(
        self, world: World, base_from_camera: Pose, time: float = 0.0, opened: tuple[World, Pose] | None = None
    ) -> Frame:
        """An image with its true pose and lens.

        For motion blur, `opened` is the same bodies and the camera as the shutter opened. `world` and
        `base_from_camera` are then the middle of the exposure.
        """
        light = self._streaked(world, base_from_camera, *opened) if opened else self.radiance(world, base_from_camera)
        return Frame(self.expose(light), time, self.lens, base_from_camera)

    def radiance(self, world: World, base_from_camera: Pose, window: Window = WHOLE) -> Array:
        """The light on each pixel's area, about 0 to 1, before blur and noise."""
        rays, field = _rays(self.lens)
        if window != WHOLE:
            rays = np.ascontiguousarray(rays[window])
            field = _field(rays)
        view = View(world, base_from_camera, self._fingers, field, self.lens.focal)
        rooks, contrast = (COARSE_ROOKS, ROOM_EDGE_CONTRAST) if world.room else (FINE_ROOKS, 0.0)
        shades, labels = view.traced(rays, self._channels, PIXEL_TAPS)
        edges = np.flatnonzero(edge_pixels(shades, labels, contrast))
        within = rays_within(rays, edges, rooks).reshape(-1, len(rooks), 2)
        samples = view.traced(within, self._channels, SUBPIXEL_TAPS)[0]
        shades.reshape(-1, self._channels)[edges] = np.einsum("psc->pc", samples) / len(rooks)
        return shades if self._channels == 3 else shades[..., 0]

    def expose(self, radiance: Array) -> Image:
        """What the sensor makes of that light. Without `processing` its response is linear, so blur moves no edge."""
        light = cv2.GaussianBlur(radiance, (0, 0), self.blur) if self.blur else radiance
        start = self._random.integers(len(self._grain) - light.size)
        grain = self._grain[start : start + light.size].reshape(light.shape)
        if self.processing:
            return self.processing.develop(light, self.gain, self.noise * grain)
        return cv2.addWeighted(light, 255 * self.gain, grain, self.noise, 0, dtype=cv2.CV_8U)

    def truth(self, world: World, base_from_camera: Pose) -> tuple[Array, Array]:
        """At each pixel, the index of the body that it shows or -1, and that body's depth or infinity."""
        rays, field = _rays(self.lens)
        bodies, depth = View(world, base_from_camera, self._fingers, field, self.lens.focal).bodies_on(rays)
        return np.where(bodies < len(world.bodies), bodies, -1), depth

    def _streaked(self, world: World, base_from_camera: Pose, opened: World, base_from_opened: Pose) -> Array:
        """The mean light over an exposure. Soft light is slow, so a still camera then redraws only what moves."""
        steps, window = BLUR_STEPS, WHOLE
        if world.room and np.array_equal(base_from_camera.matrix, base_from_opened.matrix):
            steps, window = self._motion(world, opened, base_from_camera.inverse())
        light = self.radiance(world, base_from_camera)
        for share in np.arange(1 - steps, steps, 2) / steps:
            if share:
                moment = _between(world, opened, share), base_from_camera.interpolate(base_from_opened, share)
                light[window] += self.radiance(*moment, window)
        light[window] /= steps
        return light

    def _motion(self, world: World, opened: World, camera_from_base: Pose) -> tuple[int, Window]:
        """An odd number of moments that draws the longest streak smoothly, and the window that holds all streaks."""
        size, paths = np.array([self.lens.width, self.lens.height]), [np.empty((2, 0, 2))]
        for body, then in zip(world.bodies, opened.bodies, strict=True):
            if not np.array_equal(body.base_from_part.matrix, then.base_from_part.matrix):
                points = [(camera_from_base @ each.base_from_part).apply(body.mesh.vertices) for each in (body, then)]
                paths.append(self.lens.project(points))
        middles, starts = np.concatenate(paths, axis=1)
        longest = 2 * np.linalg.norm(middles - starts, axis=1).max(initial=0)
        if np.isnan(longest):  # a body reaches behind the camera
            return BLUR_STEPS, WHOLE
        if longest <= BLUR_SPACING:
            return 1, WHOLE
        left, top = (middles.min(axis=0) - longest - 2).clip(0, size - 2).astype(int)
        right, bottom = (middles.max(axis=0) + longest + 2).clip(2, size).astype(int)
        return min(math.ceil(longest / BLUR_SPACING) | 1, BLUR_STEPS), np.s_[top:bottom, left:right]


def _between(world: World, other: World, share: float) -> World:
    bodies = [
        replace(body, base_from_part=body.base_from_part.interpolate(then.base_from_part, share))
        for body, then in zip(world.bodies, other.bodies, strict=True)
    ]
    return replace(world, bodies=bodies)


@lru_cache(maxsize=4)
def _grain(seed: int, count: int) -> tuple[Array, np.random.Generator]:
    """Gaussian noise, and its generator after drawing it. Renderers share both, so neither may be changed."""
    random = np.random.default_rng(seed)
    return random.standard_normal(count, np.float32), random


@lru_cache(maxsize=4)
def _rays(lens: Lens) -> tuple[Array, Array]:
    """Each pixel's ray, and the box around them all."""
    pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), axis=-1)
    rays = np.nan_to_num(lens.rays(pixels)[..., :2].copy())
    return rays, _field(rays)


def _field(rays: Array) -> Array:
    """The lowest and the highest x and y of some pixels' rays, with room for samples within the outermost pixels."""
    x, y = rays[..., 0], rays[..., 1]
    margin = 2 * np.ptp(x) / x.shape[1]
    return np.array([(x.min() - margin, y.min() - margin), (x.max() + margin, y.max() + margin)])


def _fingers(lens: Lens) -> list[Body]:
    """Two finger tips that reach into the bottom of the image, placed in the camera's frame."""
    tip = extrude([(-2, 0), (2, 0), (5, 30), (-5, 30)], top=5)
    depth = 0.06
    across, down = depth * lens.width / lens.fx, depth * lens.height / lens.fy
    return [Body(tip, Pose.from_translation((side * across, 0.3 * down, depth)), 0.2) for side in (-0.27, 0.27)]
