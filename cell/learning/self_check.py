"""A new model is tried on views of its own scan. What cannot be found there would be found nowhere."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import CellError
from cell.finding.library import Library
from cell.finding.recognition import SAME, decide
from cell.finding.search import Search
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.learning.mesh_components import farthest_first
from cell.learning.views import KeyViews, bearings
from cell.mixture.directions import SIDES
from cell.mixture.model import Model
from cell.mixture.surface import OutlineComponents

TRIED, PATIENCE = 6, 16  # views; and how many before a model is given up
OVERHEAD = math.radians(65)
ENOUGH_EDGES = 80  # components, to find a part by
SMALL = 40  # pixels across


@dataclass(frozen=True)
class SelfCheck:
    """The sides from which a part was sought, by the base's axes."""

    found: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"in {len(self.found)} of {len(self.found) + len(self.missed)} of its own views"
        return text + "".join(
            f"; {word} {', '.join(dict.fromkeys(sides))}"
            for word, sides in (("from", self.found), ("not from", self.missed))
            if sides
        )


def check_model(model: Model, key_views: KeyViews, table_z: float | None) -> SelfCheck:
    """For the model of one scan. Raises a CellError if no view finds it."""
    towards = _towards(model, key_views)
    library, check = Library([replace(model, other_rests=np.empty((0, 4)))], table_z, None), SelfCheck()
    for count, view in enumerate(_spread_views(model, key_views)):
        frame, camera_from_base = _frame(key_views, view), Pose(key_views.views.poses[view])
        if frame is None or (count >= TRIED and check.found):
            return check
        verdicts = decide(Search(library, frame).hypotheses(), least=0)
        fits = [one.fit for verdict in verdicts for one in (verdict.hypothesis, *dict(verdict.alternatives))]
        poses = np.reshape([fit.camera_from_part for fit in fits], (-1, 4, 4))
        side = (_side(*towards[view]),)
        if (model.apart(poses, (camera_from_base @ model.base_from_part).matrix) < 2 * SAME).any():
            check = replace(check, found=check.found + side)
        else:
            check = replace(check, missed=check.missed + side)
    if not check.found:
        raise CellError(
            f"The model of {model.name} is found in none of {len(check.missed)} of its own views. {_cause(model)}"
        )
    return check


def without_a_poor_outline(model: Model, key_views: KeyViews) -> Model:
    """A part with its table's very colour is carved badly. If its edges alone fit its own views better, they stand."""
    if model.edge_components.size < ENOUGH_EDGES or not len(model.outline_components.means):
        return model
    bare, gain = replace(model, outline_components=OutlineComponents.none()), 0.0
    for view in _spread_views(model, key_views)[:TRIED]:
        if frame := _frame(key_views, view):
            search = Search(Library([model], None, None), frame)
            pose = key_views.views.poses[view] @ model.base_from_part.matrix
            gain += search.hypothesis(search.rough_fit(model, pose, None)).odds
            gain -= search.hypothesis(search.rough_fit(bare, pose, None)).odds
    return model if gain >= 0 else bare


def _towards(model: Model, key_views: KeyViews) -> Array:
    return bearings(key_views.eyes, model.base_from_part.apply(model.centre))


def _spread_views(model: Model, key_views: KeyViews) -> list[int]:
    return farthest_first(_towards(model, key_views), min(PATIENCE, len(key_views)))


def _frame(key_views: KeyViews, view: int) -> Frame | None:
    picture, base_from_camera = key_views.pictures[view], Pose(key_views.views.poses[view]).inverse()
    if picture is None:
        return None
    return Frame(picture.image, lens=picture.lens, base_from_camera=base_from_camera, mask=picture.mask)


def _side(x: float, y: float, z: float) -> str:
    return "above" if z > math.sin(OVERHEAD) else SIDES[round(math.atan2(y, x) / math.tau * len(SIDES)) % len(SIDES)]


def _cause(model: Model) -> str:
    pixels = model.diameter / model.resolution
    if pixels < SMALL:
        return f"It is only {pixels:.0f} pixels across. Scan it from nearer."
    if model.mesh is None:
        return "The views do not agree on its outline. Put it on a table of another colour, and check the poses."
    return "Its outline is too faint. Put it on a table of another colour, and light it evenly."
