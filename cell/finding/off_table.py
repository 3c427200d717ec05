"""Parts over a known table that do not rest on it: leaning, stacked or heaped.

One image fixes a part's distance only by its size. So a part that seems to lie level a little above the table, with
nothing under it, may as well be a smaller one on the table, and one that seems sunk a larger one.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from cell.core.arrays import Array
from cell.finding.fit import Fit, weakly_near
from cell.finding.recognition import Hypothesis, apart_in_image, best_of_each, overlap
from cell.finding.strangers import Stranger
from cell.finding.table import LOWEST_RAY, rest_planes
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.mixture.symmetry import turn_about

HIGHEST = 2.0  # diameters above the table at which a part's middle is still sought
SHALLOWEST = 0.3  # the sine of the least angle at which a ray meets the table
TOWERING = 0.6  # of the camera's height: the diameter of a part that may reach the horizon
TOUCHING = 0.03  # diameters, beyond the pose's own error
LEVEL = math.cos(math.radians(7))
OTHER_SIZE, UNSETTLED = 0.5, 0.45  # diameters up to which such a part is reported; its probability at most
BESIDE = 0.4  # of two diameters together: how near a part's middle is to that of one that it touches
ONE_THING = 0.15  # apparent diameters within which two hypotheses are about one thing
OFF_REST, LEANING, UNBORNE = 1.0, 3.0, 5.0  # log odds against a part off its rests; alone; alone and in the air
HEAP = 1.8  # diameters: a part with its shadow covers less of the table
TIP, TIPS = 0.24, 12  # radians that move a part's ends by over a tenth of its length; directions
BEARING = 0.0  # log odds from which a hypothesis may bear another


@dataclass(frozen=True, eq=False)
class AboveTable:
    """The space in which a camera may find parts."""

    table_from_camera: Pose
    lens: Lens
    spots: Array = field(default_factory=lambda: np.empty((0, 3)))
    """(N, 3) x, y and radius of the places on the table in front of which something shows."""

    def around(self, strangers: Sequence[Stranger], fits: Sequence[Fit]) -> "AboveTable":
        """The space in front of these things alone."""
        spots = [(*one.position[:2], one.size[0] / 2) for one in strangers]
        spots += [(*self._behind(np.array([fit.centre]))[0], fit.model.diameter / 4) for fit in fits]
        return replace(self, spots=np.reshape(spots, (-1, 3)))

    def is_worth_a_search(self, models: Iterable[Model]) -> bool:
        """Whether anything shows on the table, or one of these models could tower over it."""
        return len(self.spots) > 0 or any(map(self._towers, models))

    def _towers(self, model: Model) -> bool:
        """Whether it may show mostly against the room, where nothing on the table gives it away."""
        return bool(
            model.diameter > TOWERING * self.table_from_camera.translation[2] and self._falls.min() < LOWEST_RAY
        )

    @cached_property
    def _falls(self) -> Array:
        """The sines at which a few rays, spread over the image, meet the table."""
        pixels = np.mgrid[0.1:1:0.4, 0.1:1:0.4].reshape(2, -1).T * (self.lens.width, self.lens.height)
        rays = np.nan_to_num(self.lens.rays(pixels), nan=0.0)
        return np.asarray(-rays @ self.table_from_camera.rotation[2] / np.linalg.norm(rays, axis=1))

    def _behind(self, points: Array) -> Array:
        """(N, 2): where the rays through points in the camera meet the table."""
        eye, rays = self.table_from_camera.translation, points @ self.table_from_camera.rotation.T
        return eye[:2] + rays[:, :2] * eye[2] / np.maximum(-rays[:, 2:], 1e-6)

    def distances(self, model: Model) -> tuple[float, float]:
        """The nearest and the farthest from the camera."""
        falls = self._falls.clip(SHALLOWEST)
        height = max(self.table_from_camera.translation[2], model.diameter)
        return max(height - HIGHEST * model.diameter, height / 2) / falls.max(), height / falls.min()

    def admits(self, model: Model, poses: Array) -> Array:
        """Which of (N, 4, 4) rough poses are near enough to that space."""
        heights = self.table_from_camera.apply(model.centre_at(poses))[:, 2]
        slack = 0.2 * self.table_from_camera.translation[2]
        admitted = (heights > -slack) & (heights < HIGHEST * model.diameter + slack)
        gaps = np.linalg.norm(self._behind(model.centre_at(poses))[:, None] - self.spots[:, :2], axis=2)
        return admitted & ((gaps < self.spots[:, 2] + model.diameter / 2).any(axis=1) | self._towers(model))

    def tipped(self, model: Model, camera_from_part: Array) -> list[tuple[Array, Array]]:
        """The poses in which a part at rest would balance too if it were tipped a little, each with its plane."""
        lying, found = self.table_from_camera @ Pose(camera_from_part), []
        for angle in np.arange(TIPS) * math.tau / TIPS:
            turned = (
                turn_about(lying.apply(model.centre), TIP * np.array([math.cos(angle), math.sin(angle), 0])) @ lying
            )
            table_from_part = Pose.from_translation((0, 0, -turned.apply(model.extremes)[:, 2].min())) @ turned
            if _is_balanced(model, table_from_part):
                found.append(((self.table_from_camera.inverse() @ table_from_part).matrix, table_from_part.matrix[2]))
        return found

    def plausible(self, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Without those that float or sink beyond belief, and with less odds for those that nothing bears."""
        bearers = [one.fit for one in best_of_each(hypotheses, BEARING)]
        judged = (one if is_at_rest(one.fit) else self._judged(one, bearers) for one in hypotheses)
        return [one for one in judged if one]

    def _judged(self, one: Hypothesis, bearers: Sequence[Fit]) -> Hypothesis | None:
        model, pose = one.fit.model, one.fit.camera_from_part
        table_from_part, up = self.table_from_camera @ Pose(pose), self.table_from_camera.rotation[2]
        lowest = table_from_part.apply(model.extremes)[:, 2].min() / model.diameter
        covariance = one.fit.covariance(weakly_near(model, pose).information)
        doubt = min(2 * math.sqrt(up @ covariance[:3, :3] @ up) / model.diameter, 2 * TOUCHING) + TOUCHING
        is_level = (model.symmetry.alike(table_from_part.rotation[2]) @ rest_planes(model)[:, :3].T).max() > LEVEL
        neighbours = [rise for other in bearers if (rise := self._rise(other, one.fit)) is not None]
        if lowest < -OTHER_SIZE or lowest > HIGHEST:
            return None
        if lowest < -doubt and not is_level:
            return None
        if is_level and abs(lowest) > doubt and not (lowest > 0 and any(rise > 0 for rise in neighbours)):
            height = self.table_from_camera.translation[2]
            size = height / max(height - lowest * model.diameter, 1e-6)
            return replace(one, ceiling=UNSETTLED, size_on_table=size) if lowest < OTHER_SIZE else None
        # A part may roll to a rest that its model does not list, but it leans or floats only on something.
        has_rolled = abs(lowest) < doubt and _is_balanced(model, table_from_part)
        is_borne = neighbours or is_level or has_rolled or self._is_in_a_heap(one.fit)
        unsupported = OFF_REST if is_borne else UNBORNE if lowest > doubt else LEANING
        return replace(one, odds=one.odds - unsupported, unsupported=unsupported)

    def _is_in_a_heap(self, fit: Fit) -> bool:
        """Whether it shows in front of something unknown that is too large to be the part alone."""
        gaps = np.linalg.norm(self._behind(np.array([fit.centre])) - self.spots[:, :2], axis=1)
        return bool(((gaps < self.spots[:, 2]) & (2 * self.spots[:, 2] > HEAP * fit.model.diameter)).any())

    def _rise(self, other: Fit, fit: Fit) -> float | None:
        """How much higher a part's middle is than that of another, if it is near enough to touch that."""
        apart, sizes = np.subtract(fit.centre, other.centre), fit.model.diameter + other.model.diameter
        if overlap(fit, other) or apart_in_image(fit, other) < ONE_THING or np.linalg.norm(apart) > BESIDE * sizes:
            return None
        return float(self.table_from_camera.rotation[2] @ apart)


def _is_balanced(model: Model, table_from_part: Pose) -> bool:
    """Whether its centroid is over its foot."""
    points, centroid = table_from_part.apply(model.surface.vertices), table_from_part.apply(model.surface.centroid)
    foot = points[points[:, 2] < points[:, 2].min() + TOUCHING * model.diameter, :2] - centroid[:2]
    return cv2.pointPolygonTest(cv2.convexHull((foot / model.diameter).astype(np.float32)), (0, 0), True) > 0


def is_at_rest(fit: Fit) -> bool:
    """Whether it lies on the table, as nearly as the arm can tell."""
    return fit.support is not None and fit.support.bears(fit.camera_from_part)
