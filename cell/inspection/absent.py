"""The model's side of the evidence: contours that a view expects and does not show."""

from collections.abc import Sequence

import numpy as np

from cell.core.arrays import Array
from cell.cues.candidates import Reach, look_in_image
from cell.cues.contours import choose
from cell.cues.lines import CANDIDATES, OUTLINE, UNSEEN
from cell.finding.evidence import EVEN
from cell.finding.explanation import ALL_LINES
from cell.inspection.sweep import DARK, profiles
from cell.inspection.view import FAR, View, typical_pixel
from cell.inspection.witnesses import AROUND, NEAR, Neighbours, Witnesses

SAMPLES = 16  # pixels each way that a line is read
TIGHT = 0.7  # pixels by which a contour of a true part misses its edge
SUSPECT = 0.75  # a line that is less surely found than this is a witness
PARALLEL = 0.8  # the cosine from which two lines stand for one contour
WIDE = 22.0  # pixels: the neighbourhood in which a whole leg or end is missing
ACROSS = np.array([-5.0, -2.0, 2.0, 5.0])  # pixels at which the brightness is read
BESIDE = 3.0  # pixels outside a contour at which the model says whether it is the silhouette
TURN = 0.05  # radians by which the pose may be turned
CLEAR = 3  # the likelihood ratio from which a candidate is an edge
FLAT = 0.02  # the contrast, as a log, that noise alone gives
DEEPEST_JUMP = 50  # pixels of depth across a contour, from which more says no more


def absent_contours(views: Sequence[View]) -> Witnesses:
    """Each with what its own line read, and what its neighbours read in all the views."""
    read = [_read(view) for view in views]
    own = {name: np.concatenate([one[name] for one in read]) for name in read[0]}
    numbers = np.repeat(np.arange(len(read)), [len(one["found"]) for one in read])
    places, tangents, lengths = own.pop("places"), own.pop("tangents"), own.pop("lengths")
    pixel = typical_pixel(views)
    suspects = np.flatnonzero(own["found"] < SUSPECT)
    evidence = {name: values[suspects] for name, values in own.items()}
    amounts = lengths * own["detection"]

    def pool(title: str, near: Neighbours, names: Sequence[str], amounts: Array = amounts) -> None:
        evidence[f"{title}_amount"] = np.log1p(near.total(amounts))
        means = near.means(np.array([own[name] for name in names]), amounts)
        evidence.update({f"{title}_{name}": mean for name, mean in zip(names, means, strict=True)})

    near, around, wide = (Neighbours.of(places[suspects], places, reach * pixel) for reach in (NEAR, AROUND, WIDE))
    parallel = np.abs(np.einsum("ni,ni->n", tangents[suspects[near.mine]], tangents[near.theirs])) > PARALLEL
    pool("near", near.where(parallel), ("found", "found_within", "outer", "contrast", "texture", "nearest", "jump"))
    pool("near_outer", near.where(parallel), ("found", "found_within"), amounts * own["outer"])
    pool("around", around, ("found", "found_within", "moved", "hollow", "contrast", "brightness", "nearest"))
    pool(
        "outer",
        around,
        ("found", "found_within", "moved", "inside", "outside", "step", "contrast", "nearest"),
        amounts * own["outer"],
    )
    pool("wide", wide, ("found", "found_within", "moved"))
    along = around.where(numbers[suspects[around.mine]] == numbers[around.theirs])
    pool("along", along, ("found_within", "moved", "inside", "outside"))
    evidence["views"] = np.full(len(suspects), np.log(len(views)))
    return Witnesses(places[suspects], numbers[suspects], lengths[suspects], evidence)


def _read(view: View) -> dict[str, Array]:
    model, pose, fit = view.fit.model, view.pose, view.fit
    lines = choose(model.contours, pose, ALL_LINES)
    look_in_image(lines, pose, view.sight, fit.appearance, Reach(SAMPLES, SAMPLES, 1.0, TURN, model.edge_shift))
    lines = lines[(lines["count"] != UNSEEN) & (view.behind(lines["mean"]) < AROUND * view.pixel)]
    offsets = np.abs(lines["offsets"])
    allowed = view.tolerance / view.pixel
    ratios = lines["ratios"] * (np.arange(CANDIDATES) < lines["count"][:, None])

    def found(sigma: float) -> Array:
        variances = sigma**2 + lines["variances"]
        return _sureness((ratios * np.exp(-0.5 * offsets**2 / variances) / np.sqrt(2 * np.pi * variances)).sum(axis=1))

    rays, normals = np.column_stack([lines["x"], lines["y"]]), np.column_stack([lines["nx"], lines["ny"]])
    beside = BESIDE * normals / view.sight.focal
    depths = np.array([view.depths[view.cells_of(rays + side * beside)] for side in (-1, 1)])
    is_edge = lines["component"] != OUTLINE
    sure = found(TIGHT)
    levels = _levels_across(view, lines)
    evidence = {
        "found": sure,
        "contrast": np.log(np.abs(levels[:, 1] - levels[:, 2]) + FLAT),
        "texture": np.log(np.abs(np.diff(levels, axis=1))[:, ::2].mean(axis=1) + FLAT),
        "brightness": levels.mean(axis=1),
        "nearest": np.log(np.where(ratios > CLEAR, offsets, SAMPLES).min(axis=1) / allowed + 0.2),
        "found_within": np.maximum(sure, _sureness(3 * (ratios * (offsets < allowed)).sum(axis=1) / (2 * allowed))),
        "moved": np.log1p((ratios * (offsets > allowed)).max(axis=1)),
        "crowd": lines["count"] / CANDIDATES,
        "detection": lines["detection"],
        "outer": 1.0 * (depths.max(axis=0) == FAR),
        "jump": np.log1p(np.minimum(np.abs(depths[0] - depths[1]) / view.pixel, DEEPEST_JUMP)),
        "hollow": _of_edges(view.skin.hollowness, lines),
        "breadth": _of_edges(model.breadth, lines),
        "weight": _of_edges(model.edge_components.weights, lines),
        "outline": 1.0 - is_edge,
        "inside": lines["inside"] * lines["outer"],
        "outside": lines["outside"] * lines["outer"],
        "step": (lines["inside"] - lines["outside"]) * lines["outer"],
        "height": np.log1p(view.heights(lines["mean"]).clip(0) / view.pixel),
    }
    usual = {
        "usually_found": sure.sum() / (len(sure) + 1),
        "usually_inner": (sure @ (1 - evidence["outer"]) + 1) / ((1 - evidence["outer"]).sum() + 2),
        "separation": fit.appearance.separation[0],
        "misfit": np.log(fit.sigma),
        "familiar": fit.setting.familiar,
        "from_cad": model.from_cad,
    }
    evidence |= {name: np.full(len(lines), float(value)) for name, value in usual.items()}
    return evidence | {"places": lines["mean"], "tangents": lines["tangent"], "lengths": lines["span"] / view.pixel}


def _levels_across(view: View, lines: Array) -> Array:
    """(N, len(ACROSS)) logs of the brightness. They show a step too faint to be a candidate."""
    towards = view.eye - lines["mean"]
    colours = profiles(lines["mean"], lines["tangent"], towards, ACROSS * view.pixel, view.pose, view.sight)
    return np.log(np.nan_to_num(colours).mean(axis=2) + DARK)


def _sureness(ratios: Array) -> Array:
    return ratios / (ratios + EVEN)


def _of_edges(values: Array, lines: Array) -> Array:
    """The value of each line's edge component, and 0 on the outline."""
    return np.append(values, 0.0)[lines["component"]]
