"""One scan's state, and the steps that improve it. The learner decides when each is taken."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.features.edge_map import FULL_CONTRAST
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.learning.birth import Space, propose
from cell.learning.corrections import adjust_views, align_view, edge_shift
from cell.learning.focus import Focus
from cell.learning.grouping import central_cluster, find_strands, is_foot, is_within
from cell.learning.levels import table_plane
from cell.learning.pieces import Matches, Pieces, assign_points, fit_all, fold_view, match_all
from cell.learning.views import FREE, KeyViews, angles_between, bearings
from cell.mixture.components import PIECE

# The poses
SHARP = 0.25  # pixels that a corrected pose is still off
FIRST_ERROR, MOST_ERROR = 0.7, 1.2  # times the blur: the arm's error at the start, and its ceiling
SETTLED_BLUR = 0.6  # pixels above which half-made corrections understate that error
BLUR_COST = 0.25  # a pixel: how fast a view's evidence falls with the blur
FEWEST_ADJUSTING = 10  # components that can correct the poses
MISALIGNED = 0.8  # of the components expected: a view that shows fewer is aligned again
SEEDS = 5  # about so many views propose components at each blur
MOST_SHIFT = 1.2  # what a usual gamma does to a lens that blurs by a pixel
# Birth and pruning. Evidence is a log likelihood ratio.
NEIGHBOURS = 10  # views that vote on a proposal
LEAST_BASELINE = 0.1  # radians; nearer views fix no depth, and vote last
ALIKE_VIEWS, WIDEST_ALIKE = 0.25, 0.7  # radians over which views show the same edges: in a dense scan, and at most
SHORT_RUN, LONG_RUN = 3, 20  # points of a straight run that propose: once the poses hold, and before
TO_BE_BORN, TO_BE_BORN_A_VIEW = 7.0, 1.8  # evidence; the second holds while there are few views
TO_SURVIVE, TO_SURVIVE_A_VIEW = 10.0, 1.5  # likewise
ON_TRIAL = 0.4  # the share of that with which a newcomer is matched again
OCCUPIED, PARALLEL = 0.55, 0.7  # edgelet lengths, and a cosine, within which an edge already has a component
MAX_PIECES, MAX_MARKS = 4000, 450  # components in all, and on the table: they bound the time of a round
MARK_PREFERENCE = 0.3  # the power of its evidence by which a mark counts as nearer to the part
# The part
SOUND_CHAIN, SOUND_CHAIN_A_VIEW = 25.0, 2.0  # the evidence of an edge chain that is no chance
CHAIN_TOLL = 0.3  # the share of that which each of its components must bring before it adds any
HULL_MARGIN = 0.3  # edgelet lengths by which a stray component may lie outside the others' hull
FEWEST_OF_PART = 20  # components that show where the part is
BOX_MARGIN, LEAST_BOX_MARGIN = 0.25, 0.15  # for what is still unseen: of the part's size, and of the focus's radius
BOLD_RUN, BOLD_RARITY = 25, 14  # points, and `rarity`, of an edge that any good scan explains
NEAR_FOCUS = 0.6  # of its radius, within which such edges count
# The table
TABLE_DOUBT = 0.02  # of the distance: how far the table may be from its stated height
ON_TABLE = 2  # pixels above it, beyond a component's own uncertainty
FLAT = 0.2  # the sine of the steepest edge that may be a mark
FEWEST_MARKS = 10  # to fit its plane to


class Scan:
    """The edge components of one part at rest, and their matches in the key views."""

    matches: Matches
    """As of the last round."""
    _points: Array
    _ratios: Array
    """Likewise, with the views and components that have come since."""

    def __init__(
        self, key_views: KeyViews, focus: Focus, table_z: float | None, bounds: Array | None, blur: float = SHARP
    ) -> None:
        """`bounds` (2, 3) hold the part, if the user gave any. The poses are taken to be `blur` pixels off."""
        self.key_views, self.focus, self.table_z, self.bounds = key_views, focus, table_z, bounds
        self.resolution = focus.distance / float(np.median(key_views.views.pinholes[:, 0]))
        views = key_views.views
        views.claims[:], views.blur[:], views.has_proposed[:] = FREE, blur, False
        self.error, self.ceiling = self._error_of(FIRST_ERROR * blur), self._error_of(max(MOST_ERROR * blur, 1.0))
        """The arm's error is never taken to pass the ceiling: with few edges in view, nothing else would bound it."""
        self.table = 0.0, 0.0, math.nan if self.table_z is None else float(self.table_z)
        self.box = self.widest_box
        self.pieces = Pieces.born(np.empty((0, 3)), np.empty((0, 3)))
        self.evidence = self.deviations = np.empty(0)
        self._keep(Matches.weighed(*self._match(self.pieces), self._nearness))

    def _error_of(self, pixels: float) -> ArmError:
        return ArmError(pixels * self.resolution, pixels * self.resolution / self.focus.distance)

    @property
    def widest_box(self) -> Array:
        """(2, 3) corners within which the part must lie."""
        reach = self.focus.radius * np.array([[-1], [1]])
        return self.focus.point + reach if self.bounds is None else self.bounds

    @property
    def space(self) -> Space:
        """Where components may be born now."""
        low, high = self.box.tolist()
        if self.table_z is not None:
            low[2] = max(low[2], self.table_z - TABLE_DOUBT * self.focus.distance - 2 * self.blur * self.resolution)
        return Space((low[0], low[1], low[2]), (high[0], high[1], high[2]), self.table)

    @property
    def blur(self) -> float:
        """Pixels by which the poses may still be off."""
        return float(self.key_views.views.blur[0])

    @property
    def angles(self) -> Array:
        """(V, V) between the key views, seen from the focus."""
        return angles_between(bearings(self.key_views.eyes, self.focus.point))

    @property
    def on_table(self) -> Array:
        """Which components lie in the table's plane."""
        return self.space.heights(self.pieces.means) < ON_TABLE * self.resolution + self.deviations

    @property
    def _nearness(self) -> Array:
        angles = self.angles
        width = np.clip(np.median(np.sort(angles, axis=1)[:, min(3, len(angles) - 2)]), ALIKE_VIEWS, WIDEST_ALIKE)
        return np.exp(-0.5 * (angles / width) ** 2, dtype=np.float32)

    def _match(self, pieces: Pieces, first_view: int = 0) -> tuple[Array, Array]:
        return match_all(self.key_views.views, pieces.means, pieces.tangents, first_view)

    def give_birth(self, view: int, shortest: int = SHORT_RUN) -> None:
        """Add the components that one view proposes. They are on trial until the next round."""
        angles = self.angles[view]
        self.key_views.views.has_proposed[view] |= shortest < LONG_RUN
        by_angle = np.argsort(np.where(angles < LEAST_BASELINE, angles + 1, angles))
        neighbours = by_angle[: min(NEIGHBOURS, len(angles) - 1)]
        least = min(TO_BE_BORN, TO_BE_BORN_A_VIEW * len(neighbours)) * self._sharpness()
        self._add(Pieces.born(*propose(self.key_views.views, view, neighbours, self.space, least, shortest)))

    def give_birth_in(self, views: Iterable[int], shortest: int = SHORT_RUN) -> None:
        """Let each of these views propose components, with a round after each."""
        for view in views:
            self.give_birth(view, shortest)
            self.round()

    def grow(self, chosen: Array) -> None:
        """Try a new component beyond each open end of the chosen ones."""
        step = PIECE * self.resolution
        (means, tangents, _) = self.pieces.where(chosen)
        means, tangents = np.vstack([means + step * tangents, means - step * tangents]), np.vstack([tangents, tangents])
        distance, nearest = KDTree(self.pieces.means).query(means)
        cosines = np.abs((self.pieces.tangents[nearest] * tangents).sum(axis=1))
        vacant = (distance > OCCUPIED * step) | (cosines < PARALLEL)
        self._add(Pieces.born(means[vacant], tangents[vacant]))

    def _add(self, newcomers: Pieces) -> None:
        self._catch_up()
        first = Matches.weighed(*self._match(newcomers), self._nearness)
        fit_all(self.key_views.views, newcomers, first.points, first.shares)
        newcomers = newcomers.where(first.gains.sum(axis=1) > ON_TRIAL * self._least_evidence)
        points, ratios = self._match(newcomers)
        self.pieces = self.pieces.joined(newcomers)
        self._points, self._ratios = np.vstack([self._points, points]), np.vstack([self._ratios, ratios])

    def _catch_up(self) -> None:
        """Match the components in the views that have come since the last round."""
        if (known := self._points.shape[1]) < len(self.key_views):
            points, ratios = self._match(self.pieces, known)
            self._points, self._ratios = np.hstack([self._points, points]), np.hstack([self._ratios, ratios])

    @property
    def _least_evidence(self) -> float:
        return min(TO_SURVIVE, TO_SURVIVE_A_VIEW * len(self.key_views)) * self._sharpness()

    def _sharpness(self) -> float:
        """How much evidence a view can give at the present blur, as a share of what a sharp one gives."""
        return 1 / (1 + BLUR_COST * max(self.blur - SHARP, 0))

    def round(self, afresh: bool = False, adjust: bool = False) -> None:
        """E-step, M-step and pruning. Old matches stand unless `afresh`. With `adjust`, the poses move too."""
        if afresh or adjust:
            self._points, self._ratios = self._match(self.pieces)
        self._catch_up()
        views = self.key_views.views
        matches = Matches.weighed(self._points, self._ratios, self._nearness)
        if adjust and len(matches.points) >= FEWEST_ADJUSTING:
            error = adjust_views(self.key_views, self.pieces, matches, self.error, self.focus.distance)
            self.error = ArmError(min(error.position, self.ceiling.position), min(error.angle, self.ceiling.angle))
        self.deviations = fit_all(views, self.pieces, matches.points, matches.shares)
        gains = matches.gains
        (low, high) = self.widest_box
        inside = ((self.pieces.means > low) & (self.pieces.means < high)).all(axis=1)
        inside &= self.pieces.means[:, 2] > self.space.low[2]
        sound = np.flatnonzero(inside & (self.deviations < self.resolution * (1 + 2 * self.blur)))
        order = sound[np.argsort(-gains[sound].sum(axis=1), kind="stable")]
        on_table = self.on_table
        evidence = assign_points(views, order, matches.points, gains, on_table, self._least_evidence)
        kept = order[evidence[order] > 0][:MAX_PIECES]
        # Only the table's marks near the part are needed: its foot, its shadows, and some to steady the poses.
        marks = kept[on_table[kept]]
        distances = np.linalg.norm(self.pieces.means[marks] - self.box.mean(axis=0), axis=1)
        off = distances / evidence[marks] ** MARK_PREFERENCE
        kept = np.setdiff1d(kept, marks[np.argsort(off, kind="stable")[MAX_MARKS:]])
        self.pieces = self.pieces.where(kept)
        self._keep(matches.where(kept))
        self.evidence, self.deviations = evidence[kept], self.deviations[kept]

    def _keep(self, matches: Matches) -> None:
        self.matches, self._points, self._ratios = matches, matches.points, matches.ratios

    def undo_gamma(self, part: Array) -> None:
        """Estimate by how much gamma displaces the edges of these components, and move the image edges back."""
        pieces, matches = self.pieces.where(part), self.matches.where(part)
        more = edge_shift(self.key_views.views, pieces.means, pieces.tangents, matches.points, matches.shares)
        self.key_views.shift_edges(
            float(np.clip(self.key_views.edge_shift + more, 0, MOST_SHIFT)) - self.key_views.edge_shift
        )

    def align(self, view: int) -> None:
        """Correct a view's pose against what its neighbours have seen."""
        known = self.matches.shares.shape[1]
        nearness = np.exp(-0.5 * np.minimum(self.angles[view, :known] / ALIKE_VIEWS, 20) ** 2)
        detection = self.matches.shares @ nearness / nearness.sum()
        align_view(self.key_views, view, self.pieces, detection, self.focus.point, self.error)

    def sharpen(self) -> None:
        """Correct the poses from coarse to fine, starting at the present blur."""
        count, vague = len(self.key_views), self.error
        for done, blur in enumerate(np.geomspace(self.blur, SHARP, round(math.log2(self.blur / SHARP)) + 1)):
            self.key_views.views.blur[:] = blur
            self.round(afresh=True)
            self.give_birth_in(range(done % 2, count, max(2, count // SEEDS)))
            for _ in range(3):
                self.round(adjust=True)
                self.error = vague if blur > SETTLED_BLUR else self.error
            for view in np.flatnonzero(self.explained() < MISALIGNED):
                self.align(int(view))
            self.round(adjust=True)

    def carried_to(self, key_views: KeyViews) -> "Scan":
        """A scan of the same views with all their edges, which starts from the poses and components of this one."""
        key_views.views.poses[:] = self.key_views.views.poses
        scan = Scan(key_views, self.focus, self.table_z, self.bounds)
        scan.error, scan.ceiling, scan.pieces = self.error, self.ceiling, self.pieces
        scan.round(afresh=True)
        return scan

    def close_in(self) -> None:
        """Narrow the search to the part's surroundings, once it is clear where the part is."""
        self.level_table()
        part = self.pieces.means[self.part()]
        if self.bounds is None and len(part) >= FEWEST_OF_PART:
            margin = max(BOX_MARGIN * np.ptp(part, axis=0).max(), LEAST_BOX_MARGIN * self.focus.radius)
            self.box = np.clip([part.min(axis=0) - margin, part.max(axis=0) + margin], *self.widest_box)
            self.box[0, 2] = self.box[0, 2] if self.table_z is None else self.widest_box[0, 2]

    def part(self) -> Array:
        """Indices of the components above the table that make up the part."""
        lifted = np.flatnonzero(~self.on_table)
        means, tangents = self.pieces.means[lifted], self.pieces.tangents[lifted]
        step = PIECE * self.resolution
        strands = find_strands(means, tangents, step)
        least = min(SOUND_CHAIN, SOUND_CHAIN_A_VIEW * len(self.key_views))
        sound = np.bincount(strands, self.evidence[lifted] - CHAIN_TOLL * least)[strands] > least
        core = lifted[sound]
        if self.bounds is None and len(core):
            core = core[central_cluster(means[sound], self.evidence[core], self.focus, step, self.table_z is not None)]
        # Chance matches float anywhere, so a stray piece is believed only among the part's own.
        return np.union1d(core, lifted[~sound][is_within(means[~sound], self.pieces.means[core], HULL_MARGIN * step)])

    def foot(self, part: Array) -> Array:
        """Indices of the components on the table that belong to the part."""
        flat, pieces = np.flatnonzero(self.on_table), self.pieces
        return flat[is_foot(*pieces.where(flat)[:2], *pieces.where(part)[:2], PIECE * self.resolution)]

    def level_table(self) -> None:
        """Fit the table's plane to the components that lie on it."""
        if self.table_z is None:
            return
        means = self.pieces.means
        band = self.resolution * (1 + self.blur)
        flat = np.abs(self.pieces.tangents[:, 2]) < FLAT
        means = means[flat & (np.abs(means[:, 2] - self.table_z) < TABLE_DOUBT * self.focus.distance)]
        if len(means) >= FEWEST_MARKS:
            self.table = table_plane(means, self.table_z, band)

    def explained(self) -> Array:
        """For each view, the share that it shows of the components that its neighbours lead one to expect."""
        expected = self.matches.detection
        return (self.matches.shares * expected).sum(axis=0) / ((expected * expected).sum(axis=0) + 1)

    def agreement(self) -> float:
        """The share of the long, clear edges near the focus that something explains, in the median view."""
        shares, views = [], self.key_views.views
        for view, pose in enumerate(views.poses):
            points = self.key_views.edge_map(view).points
            (x, y, depth) = Pose(pose).apply(self.focus.point)
            bold = np.flatnonzero((points["straight"] >= BOLD_RUN) & (points["rarity"] > BOLD_RARITY))
            off_axis = np.hypot(points["x"][bold] * depth - x, points["y"][bold] * depth - y)
            weights = np.minimum(points["contrast"][bold], FULL_CONTRAST) * (off_axis < NEAR_FOCUS * self.focus.radius)
            shares.append(weights @ (views.claims[view, bold] != FREE) / (weights.sum() + 1e-9))
        return float(np.median(shares))

    def retire(self, view: int, fold: bool) -> None:
        """Drop a key view, after adding its matches to the components' sums if `fold`."""
        if fold:
            fold_view(self.key_views.views, view, self.pieces, self.matches.points, self.matches.shares)
        columns = np.arange(len(self.key_views))
        columns[view] = columns[-1]
        self._keep(self.matches.where(np.s_[:, columns[:-1]]))
        self.key_views.remove(view)
