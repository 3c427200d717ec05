"""Whether a part is as its model says."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.finding.library import Library
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.inspection.alignment import Alignment, align
from cell.inspection.coverage import COARSEST, SHOWN, WANTED, Coverage, best_views
from cell.inspection.differences import find_differences
from cell.inspection.result import Difference, Inspection
from cell.inspection.skin import Skin
from cell.inspection.view import View
from cell.mixture.model import Model

TOLERANCE = 0.001  # metres
TOLERANCES = 1e-5, 0.1  # the least and the greatest
MOST_FRAMES, MOST_VIEWS = 64, 24  # of one lie of the part: those that the model is laid on, and those compared
MOST_ALONE = 8  # frames without poses
SURELY = 2.5  # standard deviations by which a size must be out of tolerance


@dataclass(frozen=True, eq=False)
class Examination:
    """What the frames of one lie of the part show. Masks are over the points of the inspector's `coverage`."""

    alignment: Alignment | None = None
    views: dict[int, View] = field(default_factory=dict)
    """By the number of the frame."""
    differences: Sequence[Difference] = ()
    doubts: Sequence[Difference] = ()
    due: Array | bool = False
    shown: Array | int = 0
    """By how many of the views."""


class Inspector:
    """Compares one part with its model, from one image or from several with camera poses.

    Departures of up to `tolerance` metres are allowed. `table_z` is as for `Locator`, and speeds the search.
    """

    def __init__(self, model: Model, table_z: float | None = None, tolerance: float = TOLERANCE) -> None:
        if not TOLERANCES[0] <= tolerance <= TOLERANCES[1]:
            raise InputError(f"The tolerance is {tolerance * 1000:g} mm. Give 0.01 to 100 mm.")
        self.model, self.table_z, self.tolerance = model, table_z, tolerance
        self._on_table, self._anywhere = Library([model], table_z, None), Library([model], None, None)
        self._skin = Skin(model)
        self.coverage = Coverage(self._skin)

    def inspect(self, frames: Sequence[Frame]) -> Inspection:
        """From frames of a part at rest. Without camera poses each stands alone, and the part cannot pass."""
        return self.conclude(self.examine_all({number: frames[number] for number in evenly(range(len(frames)))}))

    def examine_all(self, frames: Mapping[int, Frame], expected: Array | None = None) -> list[Examination]:
        """Frames by their numbers. One examination if they have poses; else one for each of a few."""
        if not frames:
            raise InputError("There is no image to inspect. Give a run that has some.")
        if any(frame.base_from_camera for frame in frames.values()):
            return [self.examine(frames, expected)]
        return [self.examine({number: frames[number]}) for number in evenly(list(frames), MOST_ALONE)]

    def find(self, frames: Sequence[Frame]) -> Alignment | None:
        """The model's best fit to the part, even if a `Locator` would refuse it."""
        if len(frames) > 1 and not all(frame.base_from_camera for frame in frames):
            raise InputError("Some of the images have a camera pose, and some have none. Give each its pose.")
        on_table = [self._on_table] if self.table_z is not None and frames[0].base_from_camera else []
        return align(self.model, frames, [*on_table, self._anywhere])

    def views_of(self, alignment: Alignment, frames: Sequence[Frame]) -> list[View]:
        """Those of the frames that it was found in which show the part."""
        # Without a camera pose the base is the camera, and up is taken to be towards it.
        up = alignment.placing.base_from_part.rotation[2] * (1 if frames[0].base_from_camera else -1)
        return [View(frames[i], fit, self._skin, up, self.tolerance) for i, fit in alignment.fits.items()]

    def examine(self, frames: Mapping[int, Frame], expected: Array | None = None) -> Examination:
        """Of a symmetric part's poses, that whose rotation in the base is nearest to the `expected` one is taken."""
        numbers, images = list(frames), list(frames.values())
        if not (alignment := self.find(images)):
            return Examination()
        if expected is not None:
            alignment = alignment.turned_towards(expected)
        views = self.views_of(alignment, images)
        numbers = [numbers[i] for i in alignment.fits]
        due = self.coverage.due(views[0].up)
        shown = self.coverage.shown(views)
        directions = self.coverage.towards(np.array([view.eye for view in views]))
        best = sorted(best_views(shown, directions, WANTED * due, directions[:0], MOST_VIEWS, MOST_VIEWS))
        used = {numbers[i]: views[i] for i in best}
        differences, doubts = (
            [one.renumbered(list(used)) for one in some] for some in find_differences(list(used.values()))
        )
        if not alignment.is_firm:
            differences, doubts = [], differences + doubts
        return Examination(alignment, used, differences, doubts, due, shown[best].sum(axis=0))

    def conclude(self, examinations: Sequence[Examination]) -> Inspection:
        """The verdict on one part, which may have been turned between the examinations."""
        name = self.model.name
        found = [one for one in examinations if one.alignment]
        if not found:
            return Inspection(name, "unsure", self.tolerance, (f"No {name} was found.",))
        views = {number: view for one in found for number, view in one.views.items()}
        alignments = [one.alignment for one in found if one.alignment]
        best = min(alignments, key=lambda one: one.scale_error or math.inf)
        differences = (*self._wrong_scale(best, tuple(views)), *(each for one in found for each in one.differences))
        doubts = tuple(each for one in found for each in one.doubts if not self._is_cleared(each, found))
        due, seen = self.seen_in(found)
        inspection = Inspection(
            name,
            "fail",
            self.tolerance,
            differences=differences,
            doubts=doubts,
            scale=best.placing.scale if best.scale_error else None,
            scale_uncertainty=best.scale_error,
            seen=float((due & seen).sum() / max(due.sum(), 1)),
            base_from_part=alignments[-1].placing.base_from_part if views[max(views)].frame.base_from_camera else None,
            views={number: Pose(view.pose) for number, view in views.items()},
        )
        reasons = self._reasons(
            inspection, alignments, self.coverage.gaps(due, seen, self.tolerance), views[max(views)]
        )
        return replace(inspection, verdict="fail" if differences else "unsure" if reasons else "pass", reasons=reasons)

    def seen_in(self, examinations: Sequence[Examination]) -> tuple[Array, Array]:
        """The points that are due, and those that have been seen. Shadows move with a turn, so lies do not add up."""
        due = seen = np.zeros(len(self.coverage.points), bool)
        for one in examinations:
            due, seen = due | one.due, seen | (one.shown >= SHOWN)
        return due, seen

    def unsettled(self, examinations: Sequence[Examination]) -> Array:
        """The points that a turn of the part could settle: the unseen, and those where an edge may be missing."""
        due, seen = self.seen_in(examinations)
        points = self.coverage.gaps(due, seen, self.tolerance)
        for doubt in self.conclude(examinations).doubts:
            points |= due & self.coverage.around(doubt) & (doubt.kind == "missing")
        return points

    def _is_cleared(self, doubt: Difference, examinations: Sequence[Examination]) -> bool:
        """Whether a contour that seemed missing has shown since the part was turned: light can hide an edge."""
        there = self.coverage.around(doubt)
        for one in examinations if doubt.kind == "missing" else ():
            is_clean = not any((self.coverage.around(other) & there).any() for other in (*one.doubts, *one.differences))
            if is_clean and np.count_nonzero(there & one.due & (one.shown >= SHOWN)) > (there & one.due).sum() / 2:
                return True
        return False

    @property
    def _length(self) -> float:
        return float(self.model.principal_extents.max())

    def _wrong_scale(self, alignment: Alignment, frames: tuple[int, ...]) -> list[Difference]:
        excess = abs(alignment.placing.scale - 1) * self._length
        is_wrong = alignment.scale_error and excess > self.tolerance + SURELY * alignment.scale_error * self._length
        return [Difference("scale", self.model.centre, excess, frames)] if is_wrong and alignment.is_firm else []

    def _reasons(
        self, inspection: Inspection, alignments: Sequence[Alignment], gaps: Array, view: View
    ) -> tuple[str, ...]:
        reasons, name = [], self.model.name
        if not all(one.is_firm for one in alignments):
            reasons.append(f"The model fits too poorly to compare. Check that this is {name}, and that it lay still.")
        if any(one.copies > 1 for one in alignments):
            reasons.append(f"More than one {name} is in view, and only one was inspected. Take the others away.")
        if inspection.scale is None or inspection.scale_uncertainty is None:
            reasons.append("The part's size cannot be measured. That takes two views with camera poses, or a table.")
        elif not any(one.kind == "scale" for one in inspection.differences):
            excess, error = abs(inspection.scale - 1) * self._length, inspection.scale_uncertainty * self._length
            if max(excess, error) > self.tolerance:
                reasons.append(
                    f"The length is off by {excess * 1000:.1f} ± {error * 1000:.1f} mm, which may be out of tolerance."
                )
        if view.pixel >= COARSEST * self.tolerance:
            reasons.append(
                f"A pixel covers {view.pixel * 1000:.2f} mm, too much for the tolerance. Go nearer, or allow more."
            )
        elif gaps.any() or not inspection.seen:
            reasons.append(
                f"{math.ceil(100 * (1 - inspection.seen))}% of the surface was not seen from two directions, or was "
                "too dark or too bright. Add views, turn the part, or change the light."
            )
        if inspection.doubts:
            reasons.append("The images leave it in doubt whether the part differs in some places. Look at them.")
        return tuple(reasons)


def evenly(numbers: Sequence[int], most: int = MOST_FRAMES) -> list[int]:
    """At most so many, evenly spread."""
    return [numbers[round(at)] for at in np.linspace(0, len(numbers) - 1, min(len(numbers), most))]
