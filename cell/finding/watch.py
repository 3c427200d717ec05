"""The watch for newcomers: when, and where, a tracker should search for further parts.

Cells that differ from the background, and that no known part covers, join into things. A thing is searched while it
grows into view. One that has stopped growing is no known part, and is left to go its way. Where the background itself
moves, as a patterned belt does, a faint part would not stand out, so all of that is searched at every look.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.cues.appearance import bin_of
from cell.cues.sight import colour_near
from cell.finding.background import Background, looks_of
from cell.finding.library import Library
from cell.finding.templates import colour_likeness
from cell.finding.track import Track
from cell.finding.windows import Window, outline_of
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose

FEWEST_CELLS = 9  # of a thing: the smoothing spreads a speck over as many
LEAST_SHARE = 0.3  # of the square on a part's width, that a thing must cover before a search could find the part
ALIKE = 0.25  # of that area, that must have a part's colours
GROWTH = 1.08  # the factor by which a thing grows before it is searched again
TRIES = 2  # searches for each time that it has grown: one may miss by chance
AT_REST = 4  # further looks without growth, after which a thing may become background
WIDEST = 3.0  # lengths of the longest part, beyond which a change is one of the whole scene
BESIDE = 0.4  # such lengths that a window reaches beyond a thing: only some of a part may stand out
SHAKE = 0.004  # radians by which a camera may move against the scene and still count as fixed: a third of a cell
BLIND = 0.5  # the share of the image that must be restless for the camera to seem to move
_AROUND = np.ones((3, 3), np.uint8)


@dataclass
class _Thing:
    searched_at: float = 0.0
    """Its area then, in cells."""
    tries_left: int = 0

    def is_due(self, area: int) -> bool:
        """Whether to search it now. If so, that search is counted."""
        if area > GROWTH * self.searched_at:
            self.searched_at, self.tries_left = area, TRIES
        self.tries_left -= 1
        return self.tries_left >= 0


class Watch:
    """Is shown a camera's frames, though not every one. It has nothing to say while that camera moves."""

    def __init__(self, library: Library) -> None:
        models = library.models.values()
        self._width = min(float(np.median(model.principal_extents)) for model in models)
        self._length = max(model.diameter for model in models)
        self._distance = max(math.sqrt(math.prod(library.distances(model))) for model in models)
        self._likeness: Array | None = None
        if all(model.has_colours for model in models):
            self._likeness = np.max([colour_likeness(model) for model in models], axis=0)
        self._background: Background | None = None
        self._base_from_camera: Pose | None = None
        self._labels: Array = np.zeros((0, 0), np.int32)
        self._things: dict[int, _Thing] = {}
        self._zoom = 0.0  # cells a metre
        self.is_blind = True
        """Whether so much moved at the last look that the camera may have."""
        self.is_stirring = True
        """Whether anything but the known parts moved then."""

    def look(self, frame: Frame, held: Sequence[Track]) -> Window | None:
        """Where a part may have come into view since the last look."""
        assert frame.lens
        self._distance = max((abs(track.fit.centre[2]) for track in held), default=self._distance)
        if self._has_moved(frame.base_from_camera):
            self._background, self.is_blind, self.is_stirring = None, True, True
            return None
        looks = looks_of(frame.image)
        self._zoom = frame.lens.focal / self._distance * looks.shape[1] / frame.lens.width
        covered = _cover(held, frame, looks.shape[:2])
        if self._background is None or self._labels.shape != covered.shape:
            self._background, self._things = Background(looks, covered), {}
            self._labels = np.zeros(covered.shape, np.int32)
            return None
        in_hand = [track for track in held if track.is_in_hand]
        touched = cv2.dilate(_cover(in_hand, frame, covered.shape), _AROUND) > 0
        due, blind = self._follow_things(self._background.changed(looks), covered, touched, frame)
        # The middle of a plain part that creeps in is as steady as a thing that has come to rest.
        growing = [label for label, thing in self._things.items() if thing.tries_left > -AT_REST]
        self._background.learn(looks, self._labels > 0, covered | np.isin(self._labels, growing))
        blind |= self._background.restless
        self.is_blind = bool(blind.mean() > BLIND)
        self.is_stirring = bool(growing) or bool(blind.any())
        # What moves while a part is being turned is the hand, or the camera: no belt.
        return self._window(due if in_hand else due | blind, frame)

    def _has_moved(self, base_from_camera: Pose | None) -> bool:
        before = self._base_from_camera
        self._base_from_camera = before or base_from_camera
        if before is None or base_from_camera is None:
            return False
        step = before.step_to(base_from_camera)
        if np.linalg.norm(step[:3]) / self._distance + np.linalg.norm(step[3:]) < SHAKE:
            return False
        self._base_from_camera = base_from_camera
        return True

    @property
    def _least_area(self) -> float:
        return max(FEWEST_CELLS, LEAST_SHARE * (self._width * self._zoom) ** 2)

    def _follow_things(self, changed: Array, covered: Array, touched: Array, frame: Frame) -> tuple[Array, Array]:
        """The cells of the things that are due for a search, and of changes in which no thing can be told."""
        free = covered == 0
        solid = cv2.dilate(cv2.erode(changed * free, _AROUND), _AROUND, iterations=2) * free
        _, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
        due, blind = np.zeros(labels.shape, bool), np.zeros(labels.shape, bool)
        things = {}
        for label, (_, _, width, height, area) in enumerate(stats[1:].tolist(), 1):
            cells = labels == label
            if max(width, height) > WIDEST * self._length * self._zoom:
                blind |= cells
                labels[cells] = 0
            elif touched[cells].any():
                things[label] = _Thing(0, -AT_REST)  # the hand, or its shadow; it is searched if it comes loose
            else:
                things[label] = self._continued(self._labels[cells], area)
                if things[label].is_due(area) and area >= self._least_area and self._has_their_colours(cells, frame):
                    due |= cells
        self._labels, self._things = labels, things
        return due, blind

    def _has_their_colours(self, cells: Array, frame: Frame) -> bool:
        """Whether enough of a thing could be one of the parts. A shadow, or a belt's stain, mostly could not."""
        if self._likeness is None or frame.image.ndim == 2:
            return True
        return _amount_alike(cells, frame.image, self._likeness) > ALIKE * self._least_area

    def _continued(self, labels_before: Array, area: int) -> _Thing:
        """What is known of a thing from those that lay on its cells before."""
        before = [self._things[label] for label in sorted(set(labels_before.tolist())) if label in self._things]
        # A thing that has shrunk, as when a part in it was found, counts its growth from there.
        searched_at = min(sum(thing.searched_at for thing in before), GROWTH * area)
        return _Thing(searched_at, max((thing.tries_left for thing in before), default=0))

    def _window(self, cells: Array, frame: Frame) -> Window | None:
        if np.count_nonzero(cells) < self._least_area:
            return None
        left, top, width, height = cv2.boundingRect(cells.view(np.uint8))
        pixels = frame.image.shape[1] / cells.shape[1]
        corners = pixels * np.array([(left, top), (left + width, top + height)])
        return Window.around(corners, pixels * BESIDE * self._length * self._zoom)


def _cover(tracks: Sequence[Track], frame: Frame, shape: tuple[int, ...]) -> Array:
    """1 for the cells whose looks these parts reach."""
    cover = np.zeros(shape, np.uint8)
    for track in tracks:
        cv2.fillConvexPoly(cover, (outline_of(track.fit, frame) * shape[1] / frame.image.shape[1]).astype(np.int32), 1)
    return cv2.dilate(cover, _AROUND, iterations=2)


@kernel
def _amount_alike(cells: Array, image: Array, likeness: Array) -> float:
    amount = 0.0
    side = min(image.shape[0] / cells.shape[0], image.shape[1] / cells.shape[1])
    for y, x in np.ndindex(cells.shape):
        if cells[y, x]:
            amount += likeness[bin_of(colour_near(image, (x + 0.5) * side - 0.5, (y + 0.5) * side - 0.5))] > 0.5
    return amount
