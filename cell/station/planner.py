"""Choosing views that the arm can safely reach. Nothing here moves it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cell.core.arrays import Array
from cell.core.errors import CellError
from cell.core.words import counted
from cell.geometry.pose import Pose
from cell.station.coverage import Coverage, directions_of, hemisphere, in_picture
from cell.station.guard import Guard
from cell.station.layout import spot_in
from cell.station.sections import Scan

DIRECTIONS = 160
FIRST_ROUND = 12
DISTINCT = math.cos(math.radians(2))
DISTANCE_SLACK = 0.25
SURVEY_SCALES = (1.1, 1.5)  # times the scanning distance
PART_ANGLE = 0.2
"""The radius, in radians, that a part is taken to have in an image from the scanning distance."""


@dataclass(frozen=True, eq=False)
class View:
    """A joint configuration, and the camera's pose there."""

    joints: Array
    base_from_camera: Pose


@dataclass(frozen=True, eq=False)
class Survey:
    """Views that between them show a part wherever in the work area it lies, but for `missed`."""

    views: list[View]
    missed: Array
    """(m, 3) points of a grid over the work area."""
    share_seen: float

    def __iter__(self) -> Iterator[View]:
        return iter(self.views)

    def __str__(self) -> str:
        if not len(self.missed):
            return f"The whole work area shows in {counted(len(self.views), 'view')}."
        left, near, _ = self.missed.min(axis=0) * 1000
        right, far, _ = self.missed.max(axis=0) * 1000
        return (
            f"The camera cannot see {1 - self.share_seen:.0%} of the work area, "
            f"within x {left:.0f} to {right:.0f} mm and y {near:.0f} to {far:.0f} mm."
        )


class Planner:
    """A `spot` is a point in the base frame, by default the middle of the work area. A `start` is a posture."""

    def __init__(self, guard: Guard, scan: Scan) -> None:
        self.guard, self.layout = guard, guard.layout
        self.count = scan.views
        self.distance = scan.distance_mm / 1000
        self.lowest = math.radians(scan.lowest_deg)
        lens = self.layout.lens
        self._aim_slack = max(math.atan(min(lens.width, lens.height) / 2 / lens.focal) - PART_ANGLE, 0.03)
        self._reachable: dict[tuple[object, ...], list[View]] = {}
        self._surveys: dict[tuple[object, ...], list[View]] = {}

    def around(self, spot: ArrayLike | None = None, count: int | None = None, start: Array | None = None) -> list[View]:
        """A scan, in rounds. Each round tours all that the arm can reach, between the views of the earlier ones."""
        spot, count = self._spot(spot), count or self.count
        if not (views := self.reachable(spot, max(DIRECTIONS, 3 * count))):
            raise self._out_of_reach(spot)
        directions = directions_of([view.base_from_camera for view in views], spot)
        chosen, nearness = [0], directions @ directions[0]
        while len(chosen) < count and nearness.min() < DISTINCT:
            chosen.append(int(nearness.argmin()))
            nearness = np.maximum(nearness, directions @ directions[chosen[-1]])
        scan: list[View] = []
        while len(scan) < len(chosen):
            next_round = chosen[len(scan) : max(FIRST_ROUND, 3 * len(scan))]
            scan += self.tour([views[i] for i in next_round], scan[-1].joints if scan else start)
        return scan

    def reachable(self, spot: ArrayLike | None = None, directions: int = DIRECTIONS) -> list[View]:
        """The safe view of `spot` nearest to each of so many directions, where there is one; the steepest first."""
        spot = self._spot(spot)
        if (key := (*spot, directions, self.guard.scene)) not in self._reachable:
            wanted = hemisphere(directions, self.lowest)
            views: list[View] = []
            for distance in self.distance * np.array([1, 1.25, 0.8]):
                near = views[0].joints if views else self._overhead(spot)
                found = self.looking(spot + distance * wanted, spot, near)
                wanted = wanted[[view is None for view in found]]
                views += [view for view in found if view and self._suits(view, spot)]
                if not len(wanted):
                    break
            self._reachable = {key: views}
        return self._reachable[key]

    def nearest(self, direction: ArrayLike, spot: ArrayLike | None = None, start: Array | None = None) -> View:
        """The view of `spot` that is most nearly from this direction, which points from the spot to the camera."""
        spot, direction = self._spot(spot), np.divide(direction, np.linalg.norm(direction))
        exact = self.looking([spot + self.distance * direction], spot, start)
        if not (views := [view for view in [*exact, *self.reachable(spot)] if view]):
            raise self._out_of_reach(spot)
        return views[np.argmax(directions_of([view.base_from_camera for view in views], spot) @ direction)]

    def above(self, spot: ArrayLike, start: Array | None = None, distance: float | None = None) -> list[View]:
        """A few views of `spot`, the steepest first. It is far quicker than `nearest`.

        They are from about `distance`, if the arm can come so near.
        """
        spot = self._spot(spot)
        eyes = spot + (distance or self.distance) * np.vstack([(0, 0, 1), hemisphere(10, math.radians(50))])
        if not (views := [view for view in self.looking(eyes, spot, start) if view]) and distance:
            return self.above(spot, start)
        steepness = directions_of([view.base_from_camera for view in views], spot)[:, 2]
        return [views[i] for i in np.argsort(-steepness)]

    def survey(
        self, start: Array | None = None, box: Array | None = None, near: float | None = None, *, twice: bool = False
    ) -> Survey:
        """Few views that cover the work area, or another such box; steep ones by preference.

        For small parts, they are from about `near` wherever the arm can come so close. With `twice`, those from the
        usual distance are all taken too, for the large parts.
        """
        box = self.layout.work_area if box is None else box
        known = self._surveys.get(key := (box.tobytes(), near, twice))
        if known and self.guard.allows(np.array([view.joints for view in known])).all():
            return Survey(self.tour(known, start), np.empty((0, 3)), 1.0)
        points = _grid(box, (near or self.distance) / 12)
        views, unseen = self._covering(box, points, near, start) if near else ([], points)
        if twice or len(unseen):
            more, unseen = self._covering(box, points if twice else unseen, self.distance, start)
            views += more
        if not views:
            raise self._out_of_reach(spot_in(box))
        if not len(unseen):  # a job that sorts parts searches the same areas again and again
            self._surveys[key] = views
        return Survey(self.tour(views, start), unseen, 1 - len(unseen) / len(points))

    def _covering(self, box: Array, points: Array, distance: float, start: Array | None) -> tuple[list[View], Array]:
        """Views from a little beyond a distance that show these points of a box; and the points that none shows."""
        views: list[View] = []
        offsets = np.vstack([scale * distance * hemisphere(12, math.radians(45)) for scale in SURVEY_SCALES])
        width, depth, _ = box[1] - box[0]
        for target in [spot_in(box), *_grid(box, max(distance / 2, math.sqrt(width * depth) / 6))]:
            views += filter(None, self.looking(target + offsets, target, start))
        if not views:
            return [], points
        radius = PART_ANGLE * distance
        sights = np.array([in_picture(self.layout.lens, view.base_from_camera, points, radius) for view in views])
        if distance < self.distance:  # a view may have ended up farther off than it was asked for
            eyes = np.array([view.base_from_camera.translation for view in views])
            sights &= np.linalg.norm(eyes[:, None] - points, axis=2) < (SURVEY_SCALES[-1] + DISTANCE_SLACK) * distance
        steepness = np.array([-view.base_from_camera.rotation[2, 2] for view in views])
        chosen, unseen = [], np.ones(len(points), bool)
        while (gains := (sights & unseen).sum(axis=1)).any():
            chosen.append(best := int(np.argmax(gains * np.maximum(steepness, 0.1))))
            unseen &= ~sights[best]
        return [views[i] for i in chosen], points[unseen]

    def looking(self, eyes: ArrayLike, target: ArrayLike, start: Array | None = None) -> list[View | None]:
        """For each of (m, 3) `eyes`, a safe view from there or near it with `target` well in the image."""
        target = np.asarray(target, float)
        postures = self.layout.chain.look_at(
            eyes,
            target,
            self.layout.flange_from_camera,
            near=start,
            acceptable=lambda postures: self.guard.allows(postures) & self.guard.sees(postures, target),
            tolerance=DISTANCE_SLACK * self.distance,
            angle_tolerance=self._aim_slack,
        )
        return [self.view(joints) if np.isfinite(joints).all() else None for joints in postures]

    def view(self, joints: Array) -> View:
        """The view from a joint configuration. It is not checked for safety."""
        return View(joints, self.layout.base_from_camera(joints))

    def coverage(self, views: Sequence[View], spot: ArrayLike | None = None) -> Coverage:
        """How well these views surround a spot, and which sides stay unseen."""
        return Coverage.of([view.base_from_camera for view in views], self._spot(spot))

    def tour(self, views: Sequence[View], start: Array | None = None) -> list[View]:
        """The same views in an order of short travel: nearest neighbours, then reversals while they help."""
        postures = np.array([self.layout.body.rest if start is None else start, *(view.joints for view in views)])
        # A last stop that is no distance from anywhere leaves the tour's end free.
        costs = np.pad(self.guard.travel(postures[:, None], postures), (0, 1))
        stops, left = [0], list(range(1, len(postures)))
        while left:
            stops.append(left.pop(np.argmin(costs[stops[-1], left])))
        order = np.array([*stops, len(postures)])
        while True:
            here, there = order[:-1], order[1:]
            legs = costs[here, there]
            savings = np.triu(legs[:, None] + legs - costs[np.ix_(here, here)] - costs[np.ix_(there, there)], 2)
            if savings.max() < 1e-9:
                return [views[stop - 1] for stop in order[1:-1]]
            first, last = np.unravel_index(savings.argmax(), savings.shape)
            order[first + 1 : last + 1] = order[first + 1 : last + 1][::-1].copy()

    def _overhead(self, spot: Array) -> Array | None:
        """A posture from which to solve for the others, so that they keep elbow and wrist on one side."""
        steep = self.looking(spot + self.distance * hemisphere(8, math.radians(50)), spot)
        return next((view.joints for view in steep if view), None)

    def _suits(self, view: View, spot: Array) -> bool:
        offset = view.base_from_camera.translation - spot
        distance = np.linalg.norm(offset)
        return bool(distance > 0.7 * self.distance and offset[2] > distance * math.sin(self.lowest) - 1e-3)

    def _spot(self, spot: ArrayLike | None) -> Array:
        return self.layout.spot if spot is None else np.asarray(spot, float)

    def _out_of_reach(self, spot: Array) -> CellError:
        return CellError(
            f"The arm has no safe view of the point {np.rint(spot * 1000).tolist()} mm from about "
            f"{self.distance * 1000:.0f} mm away. Run `cell check`, which says where to put the part."
        )


def _grid(box: Array, pitch: float) -> Array:
    """(m, 3) points over a box, at the height of its spot."""
    x, y = (np.linspace(low, high, min(math.ceil((high - low) / pitch), 40) + 1) for low, high in box.T[:2])
    return np.stack(np.meshgrid(x, y, spot_in(box)[2]), axis=-1).reshape(-1, 3)
