"""Poses that look much like a given one, and that EM cannot reach from it. The search tries them as rivals."""

from functools import cache, lru_cache

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about

NUDGE = (0.12, 0.12, 0.02, 0.04)  # radians of tilt, of tilt and of roll; the share of the distance
TWIN_SIZE = 0.12  # diameters by which the boxes of two twins may differ
ONE_SHAPE = 0.025  # diameters by which the standard deviations of two sizes of a part may differ, after scaling
_HALF_TURNS = np.array([(1, -1, -1), (-1, 1, -1), (-1, -1, 1)])
_MIRRORS = np.array([(-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, -1)])


def flipped(model: Model, poses: Array) -> Array:
    """Each of (N, 4, 4) poses turned half round each principal axis: most parts nearly fit their own box that way."""
    return _about_middle(model, poses, poses[:, None, :3, :3] @ _in_part(model, _HALF_TURNS))


def mirrored(model: Model, poses: Array) -> Array:
    """Each pose reflected in depth and in a principal plane. If that plane is a symmetry, the silhouette stays."""
    rays = model.centre_at(poses)
    in_depth = np.eye(3) - 2 * rays[:, :, None] * rays[:, None, :] / (rays * rays).sum(axis=1)[:, None, None]
    return _about_middle(model, poses, (in_depth @ poses[:, :3, :3])[:, None] @ _in_part(model, _MIRRORS))


def nudged(model: Model, poses: Array, count: int, seed: int, size: float = 1.0) -> Array:
    """`count` copies of each pose, changed in what an image fixes least: its tilt and its distance."""
    turns, factors = _nudges(count, seed, size)
    return _about_middle(model, poses, turns @ poses[:, None, :3, :3], factors)


def _in_part(model: Model, signs: Array) -> Array:
    axes = model.principal_box.rotation
    return axes * signs[:, None] @ axes.T


def _about_middle(model: Model, poses: Array, rotations: Array, factors: Array | float = 1.0) -> Array:
    """Poses with (N, K, 3, 3) other rotations, whose middles stay where they are, or move along their rays."""
    middle, others = model.principal_box.translation, np.repeat(poses[:, None], rotations.shape[1], axis=1)
    others[..., :3, 3] = others[..., :3, :] @ (*middle, 1) * factors - rotations @ middle
    others[..., :3, :3] = rotations
    return others.reshape(-1, 4, 4)


@cache
def _nudges(count: int, seed: int, size: float) -> tuple[Array, Array]:
    """Turns and factors of distance. They are the same in every run."""
    draws = np.random.default_rng(seed).normal(0, size, (count, 4)) * NUDGE
    return np.array([Pose.from_rotvec(draw[:3]).rotation for draw in draws]), 1 + draws[:, 3:]


def spun(model: Model, poses: Array, count: int) -> Array:
    """Each pose at the other `count` - 1 turns about the axis of a nearly round part, such as a mug; else none."""
    if model.near_axis is None:
        return np.empty((0, 4, 4))
    return (poses[:, None] @ _spins(*map(tuple, model.near_axis), count)).reshape(-1, 4, 4)


@lru_cache(maxsize=512)
def _spins(point: tuple[float, ...], axis: tuple[float, ...], count: int) -> Array:
    angles = np.arange(1, count) * 2 * np.pi / count
    return np.array([turn_about(np.array(point), np.multiply(axis, angle)).matrix for angle in angles])


def box_difference(model: Model, other: Model) -> float:
    """Diameters by which the sides of two models' principal boxes differ at most."""
    return float(np.abs(model.principal_extents - other.principal_extents).max() / model.diameter)


def twin_poses(model: Model, other: Model) -> Array:
    """(N, 4, 4) part_from_other that may lay another model, with about the same box, on this one."""
    boxed = (model.principal_box @ other.principal_box.inverse()).matrix[None]
    poses = [boxed, flipped(other, boxed)]
    if model.from_cad and other.from_cad:  # revisions of a drawing share their frame
        drawn = (model.base_from_part.inverse() @ other.base_from_part).matrix[None]
        poses = [drawn] * bool(np.linalg.norm(drawn[0, :3, 3]) < TWIN_SIZE * model.diameter) + poses
    return np.concatenate(poses)


def is_other_size(model: Model, other: Model) -> bool:
    """Whether they are alike only after scaling. Moments tell that where boxes cannot: a nut's has any yaw."""
    ours, theirs = (np.linalg.eigvalsh(one.second_moments).clip(0) ** 0.5 / one.diameter for one in (model, other))
    return bool(abs(other.diameter / model.diameter - 1) > TWIN_SIZE / 2 and np.abs(ours - theirs).max() < ONE_SHAPE)


def rescaled(model: Model, other: Model, pose: Array) -> Array:
    """Poses in which another size of a part fills the same box in the image as the part does at a (1, 4, 4) pose."""
    box = pose @ model.principal_box.matrix
    box[:, :3, 3] *= other.diameter / model.diameter
    boxed = box @ other.principal_box.inverse().matrix
    upright = pose.copy()  # a round part's box has no axes of its own, but scans of both may have lain alike
    upright[:, :3, 3] *= other.diameter / model.diameter
    return np.concatenate([boxed, flipped(other, boxed), upright])
