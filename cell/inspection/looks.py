"""How an edge's look changes as the camera goes round. That of print or a shadow hardly does."""

from collections.abc import Sequence

import numpy as np

from cell.core.arrays import Array
from cell.inspection.sweep import BURNT, DARK, profiles
from cell.inspection.view import View, typical_pixel
from cell.inspection.witnesses import AROUND, NEAR

ACROSS = np.linspace(-4.5, 4.5, 7)  # pixels at which an edge's look is sampled
FACING = 0.3  # the cosine from which a view shows that look
FLAT = 0.03  # the contrast, as a log, that noise alone gives


def looks_of(views: Sequence[View], places: Array, tangents: Array, normals: Array) -> dict[str, Array]:
    """Evidence from the profiles across edges, on surfaces with these normals. Logs leave out the exposure.

    `unsteady` is the change in contrast, `reshaped` that in the profile's shape, `sided` the change that follows the
    side from which the edge is seen, and `lopsided` how much more one flank changes than the other.
    """
    steps = ACROSS * typical_pixel(views)
    sideways = np.cross(normals, tangents)
    colours = np.array([profiles(places, tangents, normals, steps, view.pose, view.sight) for view in views])
    towards = np.array([view.eye - places for view in views])
    towards /= np.linalg.norm(towards, axis=2, keepdims=True)
    hidden = np.array([view.behind(places) > AROUND * view.pixel for view in views])
    # Beside a step of the model, one side of the profile lies on another face, and so changes even under print.
    ends = [[view.behind(places + step * sideways) for step in steps[[0, -1]]] for view in views]
    astride = np.abs(ends).max(axis=1) > NEAR * (steps[1] - steps[0])
    weights = (np.einsum("vni,ni->vn", towards, normals) - FACING).clip(0, FACING) * ~hidden
    weights *= np.isfinite(colours).all(axis=(2, 3))
    shown = (weights > 0).sum(axis=0)
    weights /= weights.sum(axis=0) + 1e-9

    def mean(values: Array) -> Array:
        return np.einsum("vn,vn...->n...", weights, values)

    logs = np.log(np.nan_to_num(colours) + DARK)
    levels = logs.mean(axis=(2, 3))
    logs -= logs.mean(axis=2, keepdims=True)
    grey = logs.mean(axis=3)
    usual = mean(grey)
    hue = mean(logs - grey[..., None])
    energy = (usual**2).mean(axis=1) + FLAT**2
    gains = (grey * usual).mean(axis=2) / energy
    left = np.sqrt(((grey - gains[..., None] * usual) ** 2).mean(axis=2) / energy)
    sides = np.einsum("vni,ni->vn", towards, sideways)
    swings = gains - mean(gains)
    sides -= mean(sides)
    drift = mean(sides[..., None] * (grey - usual)) / np.sqrt(mean(sides**2) + 0.02)[:, None]
    halves = np.sort([np.abs(grey - usual)[..., half].std(axis=2) for half in (np.s_[:3], np.s_[4:])], axis=0)
    return {
        "astride": mean(1.0 * astride),
        "burnt": mean(1.0 * (np.nan_to_num(colours).max(axis=(2, 3)) > BURNT)),
        "brightness": mean(levels),
        "glitter": np.log(mean(np.abs(levels - mean(levels))) + 0.02),
        "shown": np.log1p(shown),
        "contrast": 0.5 * np.log(energy),
        "unsteady": np.log(mean(np.abs(swings)) + 0.03),
        "reshaped": mean(np.log(left + 0.03)),
        "sided": np.log(np.sqrt((drift**2).mean(axis=1) / energy) + 0.03),
        "lopsided": np.log((mean(halves[1]) + 0.005) / (mean(halves[0]) + 0.005)),
        "tinted": 0.5 * np.log((hue**2).mean(axis=(1, 2)) / energy + 1e-3),
        "ridge": np.abs(usual[:, 2:5].mean(axis=1)) / np.sqrt(energy),
    }
