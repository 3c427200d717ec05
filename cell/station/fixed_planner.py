"""Planning for a fixed camera. The arm chooses no view: it keeps out of the one there is, or shows it a board."""

import math

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import override

from cell.core.arrays import Array
from cell.core.errors import CellError, InputError
from cell.station.coverage import in_picture
from cell.station.guard import Guard
from cell.station.planner import Planner, Survey, View
from cell.station.sections import Scan

GRID = 9  # points each way across the work area, at which the sight is tested
SWINGS = np.radians([0, 30, -30, 60, -60, 90, -90])  # of the first joint, to take the arm out of sight
SCATTERED = 100  # further postures, for an arm that no swing takes out of sight
BESIDE = 0.03  # metres around a spot that must be in sight for a part there to show
BOARD_PLACES = 80
HUBS = 4  # postures near the rest posture, of which the best connected is the middle of all views of the board
LINE_STEPS = 8
BOARD_DEPTHS = (0.45, 0.9)  # as shares of the way from the camera to the work area
FACING_SLACK = math.radians(25)


def planner_for(guard: Guard, scan: Scan) -> Planner:
    """The planner that suits the camera's mount."""
    return (FixedPlanner if guard.layout.fixed_at else Planner)(guard, scan)


class FixedPlanner(Planner):
    """A `View` is a posture of the arm, with the fixed camera's pose."""

    def __init__(self, guard: Guard, scan: Scan) -> None:
        super().__init__(guard, scan)
        assert guard.layout.fixed_at
        self._camera = guard.layout.fixed_at

    @override
    def view(self, joints: Array) -> View:
        return View(joints, self._camera)

    def around(self, spot: ArrayLike | None = None, count: int | None = None, start: Array | None = None) -> list[View]:
        """Always refused: a fixed camera cannot scan."""
        raise InputError(
            "A fixed camera sees a part from one side, and a scan needs many. Learn the part from its CAD file with "
            "`cell learn --mesh`, or with a camera on the hand."
        )

    def nearest(self, direction: ArrayLike, spot: ArrayLike | None = None, start: Array | None = None) -> View:
        """The one view that there is, with the arm out of the way."""
        return self.survey(start).views[0]

    def above(self, spot: ArrayLike, start: Array | None = None, distance: float | None = None) -> list[View]:
        """That view, if it shows the spot."""
        point = np.asarray(spot, float)
        return self.survey(start, np.add(point, [[-BESIDE], [BESIDE]])).views if self._shows(point) else []

    def survey(
        self, start: Array | None = None, box: Array | None = None, near: float | None = None, *, twice: bool = False
    ) -> Survey:
        """The one posture that hides least of the work area, or of another such box."""
        layout, (low, high) = self.layout, self.layout.work_area if box is None else box
        points = np.stack(np.meshgrid(*np.linspace(low[:2], high[:2], GRID).T, layout.spot[2]), axis=-1).reshape(-1, 3)
        postures = self._ways_aside(layout.body.rest if start is None else start)
        hidden = self.guard.hides(postures, self._camera.translation, points)
        shown = in_picture(layout.lens, self._camera, points, 0.0) & ~hidden
        best = int(shown.sum(axis=1).argmax())
        if box is None and not shown[best].any():
            raise CellError(
                "The fixed camera sees none of the work area. Aim it there, or correct work_area.centre_mm."
            )
        return Survey([self.view(postures[best])], points[~shown[best]], float(shown[best].mean()))

    def reachable(self, spot: ArrayLike | None = None, directions: int = BOARD_PLACES) -> list[View]:
        """Safe postures that turn the board to the camera, at places all over its image.

        Straight lines join the first to all others: with a board in hand, the arm may be unable to flip its wrist.
        """
        if (key := (directions,)) not in self._reachable:
            rest, postures = self.layout.body.rest, self._facing(directions, self.layout.body.rest)
            if len(postures):
                order = np.lexsort([self.guard.travel(rest, postures), ~self.joins(rest, postures)])
                hub = max(postures[order[:HUBS]], key=lambda hub: self.joins(hub, postures).sum())
                postures = self._facing(directions, hub)
                postures = np.vstack([hub, postures[self.joins(hub, postures)]])
            self._reachable = {key: [self.view(joints) for joints in postures]}
        return self._reachable[key]

    def joins(self, hub: Array, postures: Array) -> Array:
        """To which of (m, n) postures the straight line from `hub` looks safe. A move checks it finely."""
        lines = np.linspace(hub, postures, LINE_STEPS + 1, endpoint=False, axis=1)[:, 1:]
        return np.asarray(self.guard.allows(lines.reshape(-1, len(hub))).reshape(-1, LINE_STEPS).all(axis=1))

    def shows_board(self, postures: Array) -> Array:
        """In which of (m, n) postures no link is between the board and the camera."""
        middles = (self.layout.chain.frames(postures)[:, -1] @ self.layout.flange_from_camera.matrix)[:, None, :3, 3]
        return ~self.guard.hides(postures, self._camera.translation, middles, with_hand=False)[:, 0]

    def _facing(self, count: int, near: Array) -> Array:
        lens, eye, random = self.layout.lens, self._camera.translation, np.random.default_rng(0)
        pixels = (lens.cx, lens.cy) + random.uniform(-0.3, 0.3, (count, 2)) * min(lens.width, lens.height)
        distance = math.dist(eye, self.layout.spot)
        postures = self.layout.chain.look_at(
            self._camera.apply(distance * random.uniform(*BOARD_DEPTHS, (count, 1)) * lens.rays(pixels)),
            eye,
            self.layout.flange_from_camera,
            near=near,
            acceptable=lambda postures: self.guard.allows(postures) & self.shows_board(postures),
            tolerance=0.1 * distance,
            angle_tolerance=FACING_SLACK,
        )
        return postures[np.isfinite(postures).all(axis=1)]

    def _shows(self, point: Array) -> bool:
        return bool(in_picture(self.layout.lens, self._camera, point[None], BESIDE)[0])

    def _ways_aside(self, start: Array) -> Array:
        """Safe postures to choose from, the best first: swings of the base, then others; each kind by its travel."""
        chain, rest = self.layout.chain, self.layout.body.rest
        swings = np.outer(SWINGS * (not chain.slides[0]), np.eye(len(chain))[0])
        scattered = np.random.default_rng(0).uniform(chain.lower, chain.upper, (SCATTERED, len(chain)))
        safe = [some[self.guard.allows(some)] for some in (np.vstack([start + swings, rest + swings]), scattered)]
        return np.vstack([*(some[np.argsort(self.guard.travel(start, some), kind="stable")] for some in safe), rest])
