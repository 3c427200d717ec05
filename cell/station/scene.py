"""What the cell believes to lie around the arm, and to be in its hand. The guard keeps clear of all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cell.core.arrays import Array
from cell.finding.sighting import SURE
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.station.coverage import in_picture
from cell.station.layout import Area
from cell.station.obstacles import Obstacle

if TYPE_CHECKING:  # parking an arm needs no vision code
    from cell.finding.sighting import Sighting
    from cell.finding.strangers import Stranger
    from cell.mixture.model import Model
    from cell.station.grasps import Grasp

PATCH = 0.02  # metres: the side of the squares in which an area counts as seen or not
MOST_PATCHES = 40  # along a side
RAISED = 0.006  # metres over the floor from which a part's lowest point shows that it lies on something
ADJOINING = 0.005  # metres from a part at which the outline of what shows beside it may begin
TALLER = 1.2  # times the height that was measured: the very top of a thing may not have been matched


@dataclass(frozen=True, eq=False)
class Lying:
    """A known part, where it was seen or put down."""

    model: Model
    base_from_part: Pose
    sighting: Sighting | None = None

    @cached_property
    def obstacle(self) -> Obstacle:
        """The part as the guard keeps clear of it."""
        return Obstacle.of_mesh(f"the part {self.model.name}", self.model.surface, self.base_from_part)

    @property
    def centre(self) -> Array:
        """In the base."""
        return self.base_from_part.apply(self.model.centre)

    def is_near(self, other: Lying) -> bool:
        """Whether these may be one part that has been nudged."""
        distance = np.linalg.norm(self.centre - other.centre)
        return self.model.name == other.model.name and bool(distance < self.model.diameter / 2)

    def is_at(self, other: Lying) -> bool:
        """Whether these are one part, seen twice: two could not lie so close."""
        reach = max(self.model.thickness, other.model.thickness) * 0.8
        return self.model.name == other.model.name and bool(np.linalg.norm(self.centre - other.centre) < reach)


@dataclass(frozen=True, eq=False)
class Held:
    """What is in the gripper. After a restart, only its name and its extent are known."""

    name: str
    corners: Array
    """(n, 3) points that span it, in the flange's frame."""
    origin: Lying | None = None
    """Where it was picked up."""
    grasp: Grasp | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """Make a changed one with `dataclasses.replace`."""

    parts: tuple[Lying, ...] = ()
    things: tuple[Obstacle, ...] = ()
    """Whatever else is in the way."""
    strangers: Mapping[str, tuple[Obstacle, ...]] = field(default_factory=dict)
    """For an area's name, the unknown things that its last search showed."""
    seen: Mapping[str, Array] = field(default_factory=dict)
    """For an area's name, which of its patches have been searched."""
    held: Held | None = None
    opening: float | None = None
    """Of the jaws. None stands for their widest."""

    @property
    def unknown(self) -> list[Obstacle]:
        """The strangers of all areas."""
        return [one for some in self.strangers.values() for one in some]

    @property
    def obstacles(self) -> list[Obstacle]:
        """All that is known to lie about."""
        return [*(part.obstacle for part in self.parts), *self.things, *self.unknown]

    def with_strangers(self, area: Area, strangers: Sequence[Stranger]) -> Scene:
        """These replace the area's."""
        obstacles = tuple(unknown_thing(one, float(np.ptp(area.box[:, 2])), self.parts) for one in strangers)
        return replace(self, strangers={**self.strangers, area.name: obstacles})

    def without(self, part: Lying) -> Scene:
        """The same scene, less that part."""
        return replace(self, parts=tuple(other for other in self.parts if other is not part))

    def with_parts(self, parts: Sequence[Lying]) -> Scene:
        """These are added, and each replaces what was known of the same part."""
        kept = [old for old in self.parts if not any(old.is_at(new) for new in parts)]
        return replace(self, parts=(*kept, *parts))

    def searched(
        self, area: Area, frames: Sequence[Frame], reach: float, hidden: Callable[[Frame, Array], Array]
    ) -> Scene:
        """With the patches of an area that these frames show, and `reach` around them, but for `hidden` points."""
        edges = _edges(area)
        middles = np.stack(np.meshgrid(*((one[1:] + one[:-1]) / 2 for one in edges), area.floor, indexing="ij"), -1)
        seen = self.seen.get(area.name, np.zeros(middles.shape[:2], bool))
        for frame in frames:
            if frame.lens and frame.base_from_camera:
                shown = in_picture(frame.lens, frame.base_from_camera, middles.reshape(-1, 3), reach)
                seen = seen | (shown & ~hidden(frame, middles.reshape(-1, 3))).reshape(seen.shape)
        return replace(self, seen={**self.seen, area.name: seen})

    def unseen(self, area: Area) -> Iterator[Obstacle]:
        """Boxes as tall as the tallest part, over all of an area that has not been searched."""
        name, (xs, ys), (low, high) = f"what may lie unseen in {area.name}", _edges(area), area.box[:, 2]
        if area.name not in self.seen:
            yield Obstacle.of_box(name, area.box)
            return
        for i, row in enumerate(np.atleast_2d(self.seen[area.name])):
            for first, last in np.flatnonzero(np.diff(np.pad(~row, 1))).reshape(-1, 2):
                yield Obstacle.of_box(name, [(xs[i], ys[first], low), (xs[i + 1], ys[last], high)])


def unknown_thing(stranger: Stranger, tallest: float, parts: Sequence[Lying]) -> Obstacle:
    """As tall as the `tallest` part, or as it was measured if that is more.

    What a sure part lies on is the exception, since that part bears the measurement out: in a heap, the buried parts
    would otherwise shut in those on top.
    """
    measured, borne = (stranger.height or 0) * TALLER, height_borne(stranger, parts)
    return _prism(stranger, max(measured, borne if measured and borne else tallest))


def height_borne(stranger: Stranger, parts: Sequence[Lying]) -> float | None:
    """How high over the floor the sure parts that lie on a thing begin; None if there are none."""
    floor, heights = stranger.outline[0, 2], []
    for part in parts:
        low, high = np.percentile(part.obstacle.corners[:, 2] - floor, (0, 100))
        is_raised = part.sighting and part.sighting.probability >= SURE and low > RAISED
        if is_raised and _prism(stranger, high).to_hulls(part.obstacle.corners[None])[0] < ADJOINING:
            heights.append(float(low))
    return max(heights, default=None)


def _prism(stranger: Stranger, height: float) -> Obstacle:
    x, y, _ = stranger.position * 1000
    corners = np.vstack([stranger.outline, np.add(stranger.outline, (0, 0, height))])
    return Obstacle.around(f"an unknown thing at {x:z.0f}, {y:z.0f} mm", corners)


def _edges(area: Area) -> list[Array]:
    counts = np.clip(np.ceil(np.ptp(area.box, axis=0) / PATCH - 1e-9), 1, MOST_PATCHES).astype(int)
    return [np.linspace(area.box[0, axis], area.box[1, axis], counts[axis] + 1) for axis in (0, 1)]
