"""The online learner: one view in, a usable model out."""

import math
from collections import deque
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cell.core.errors import InputError
from cell.features.edge_map import map_edges
from cell.features.edges import EdgePoints, find_edges
from cell.features.picture import Picture
from cell.geometry.frame import ArmError, Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.learning.assembly import assemble, centred, empty_model
from cell.learning.corrections import error_in_pixels
from cell.learning.dressing import dressed
from cell.learning.faults import TOO_ALIKE, fault_in_lens, fault_in_poses, fault_in_time, why_no_part
from cell.learning.focal import focal_error
from cell.learning.focus import LEAST_SPAN, Focus, find_focus
from cell.learning.levels import table_among
from cell.learning.scan import LONG_RUN, SHARP, Scan
from cell.learning.self_check import SelfCheck, check_model, without_a_poor_outline
from cell.learning.surface import flaws_of, poses_by_silhouettes, with_surface
from cell.learning.table_height import fault_in_table
from cell.learning.views import BOLD_POINTS, MAX_KEY_VIEWS, KeyViews
from cell.mixture.model import Model

FEWEST_VIEWS = 5  # two propose an edge, and the others must bear it out
CHECKS = (10, 20, 40)  # numbers of key views at which the poses are checked, until they prove good
AGREED, NEARLY = 0.5, 0.2  # shares of the bold edges explained, if the poses are good or only a pixel or two off
VAGUE = 0.013  # radians by which the coarsest search lets a view be off
ALIKE = math.radians(2.5)  # a view this near to a key view tells nothing new about depth
NEW_SIDE = 0.3  # radians from the views that have proposed components, beyond which a view proposes its own
SETTLING, GROWTH = 6, 1.01  # views, and the factor on the part's edges that they must bring to count as improving
HOLDING, SLIPPED = 0.8, 0.7  # of AGREED: from which the poses hold, and under which they are checked again at the end
CLEARLY_BETTER = 0.15  # the agreement that a coarse correction must gain: it can also lay wrong edges together
COARSE, FLAWED = 2.0, 0.1  # pixels of the arm's error, and `flaws_of` a model, from which the poses are suspect
BY_SILHOUETTES = 1.0  # pixels by which poses are off once the silhouettes agree
FEWER_FLAWS = 0.75  # the factor that such poses must reach: a poor silhouette misleads them
MANY_BOLD = 3 * BOLD_POINTS  # of a view whose pose is only a pixel off
ADJUST_EVERY = 8  # views between bundle adjustments
WELL_EXPLAINED = 0.7  # of the components expected: a view that shows fewer is aligned again, and never folded in
OUTLYING = 0.3  # of the median view's share, under which a view is rejected
SEEDS, TABLE_SEEDS = 6, 8  # about so many views propose components: once the poses hold, and once a table is found
EARLY, PROPOSE_EVERY = 12, 3  # views: the first, which had few neighbours; and the stride of those that propose last
GROWING_ROUNDS = 4  # each lengthens an edge by one component at both ends
WINDOW_MARGIN = 8  # pixels around the part's box, beyond three standard deviations of the arm's error


class Learner:
    """Learns one part at rest from pictures with poses.

    `table_z` is the height of the table on which it rests, if any. The part is taken to be where the views converge;
    `box`, its least and greatest corner in the base frame, bounds it instead.
    """

    def __init__(self, name: str, table_z: float | None = None, box: ArrayLike | None = None) -> None:
        if table_z is not None and not math.isfinite(table_z):
            raise InputError(f"The table's height must be a number of metres, not {table_z}.")
        self.name, self.table_z = name, table_z
        self.box = None if box is None else np.array(box, float).reshape(2, 3)
        if self.box is not None and not (np.isfinite(self.box).all() and (self.box[0] < self.box[1]).all()):
            raise InputError(
                f"The box {self.box.tolist()} must give the least x, y and z, then the greatest, in metres."
            )
        self.views = 0
        """How many have been folded in."""
        self.rejected: list[str] = []
        """The names of the views that show something else than their pose says."""
        self.poses_hold = False
        """Whether the views have been seen to agree with their poses."""
        self._key_views = KeyViews()
        self._lens: Lens | None = None
        self._scan: Scan | None = None
        self._checked_at = 0
        self._model: Model | None = None
        self._sizes: deque[int] = deque(maxlen=SETTLING + 1)

    @property
    def model(self) -> Model:
        """What has been learned so far. It has no components until five views have shown a part."""
        if self._model is None:
            edges = assemble(self.name, self._scan) if self._scan else None
            known = edges and edges.edge_components.size
            self._model = centred(edges, self.table_z is not None) if edges and known else empty_model(self.name)
        return self._model

    @property
    def arm_error(self) -> ArmError | None:
        """How far the arm's poses appear to be off."""
        return self._scan.error if self._scan else None

    @property
    def improving(self) -> bool:
        """False once six views in a row have added less than a hundredth to the part's edges."""
        return len(self._sizes) < SETTLING + 1 or self._sizes[-1] > GROWTH * self._sizes[0]

    def update(self, frame: Frame, edges: EdgePoints | None = None) -> None:
        """Fold in one view. `edges` are another detector's points, to be used in place of the picture."""
        if frame.base_from_camera is None:
            raise InputError(
                f"The image {frame.name} has no camera pose, and learning needs one for each. Add a poses.csv, "
                "or pass --calibration if the poses are the flange's."
            )
        picture = Picture.of(frame)
        name = frame.name or f"view {self.views}"
        kept = picture if edges is None else None
        if edges is None:
            edges = find_edges(picture.in_grey(), self._window(picture.lens, frame.base_from_camera))
        elif frame.lens and frame.lens != picture.lens:
            edges = edges.seen_through(frame.lens, picture.lens)
        self._key_views.add(name, frame.base_from_camera, map_edges(edges, picture.lens), SHARP, kept)
        self.views = self.views + 1
        self._lens = picture.lens
        self._model = None
        if self._scan:
            self._extend(self._scan)
        else:
            self._begin(picture.lens)
        due = len(self._key_views) in CHECKS and len(self._key_views) > self._checked_at
        if self._scan and due and not self.poses_hold:
            self._check_poses(self._scan, picture.lens, last=False)

    def finish(self) -> Model:
        """Fit all key views and their poses again, and return the polished model. More views may follow."""
        if self._lens is None or self.views < FEWEST_VIEWS:
            raise InputError(f"Learning needs {FEWEST_VIEWS} views or more, and got {self.views}. Take 30 to 40.")
        if self._scan is None:
            raise InputError(self._fault_in_poses(self._lens) or TOO_ALIKE)
        if not self.poses_hold or self._scan.agreement() < SLIPPED * AGREED:
            self._check_poses(self._scan, self._lens, last=True)
        self.rejected += _polish(self._scan)
        if self._scan.table_z is None and self.box is None:
            self._leave_out_table(self._scan)
        focal = focal_error(self._scan)
        if fault := fault_in_lens(focal) or fault_in_table(self._scan) or fault_in_time(self._scan):
            raise InputError(fault)
        model = with_surface(assemble(self.name, self._scan), self._scan)
        if error_in_pixels(self._scan.error, self._lens.focal, model.distance) > COARSE and flaws_of(model) > FLAWED:
            model = self._again_by_silhouettes(self._scan, model)
        if not model.edge_components.size and model.mesh is None:
            raise InputError(why_no_part(self._key_views.reported, self._lens, self.poses_hold))
        model = centred(model, self.table_z is not None)
        if model.mesh:
            model = without_a_poor_outline(dressed(model), self._key_views)
        self._model = replace(model, scale_error=math.hypot(model.scale_error, focal.proven))
        return self._model

    def check(self) -> SelfCheck:
        """Locate the finished model in some of its own views. Raises a CellError if it is found in none."""
        return check_model(self.model, self._key_views, self.table_z)

    def _again_by_silhouettes(self, scan: Scan, model: Model) -> Model:
        """The better of a model and of one that is learned again, from the poses at which its silhouettes agree.

        A patterned table can lay wrong edges together, and a smooth part has too few of its own to object.
        """
        if (poses := poses_by_silhouettes(scan)) is None:
            return model
        trial = Scan(scan.key_views.boldest(MANY_BOLD, poses), scan.focus, scan.table_z, scan.bounds, BY_SILHOUETTES)
        trial.sharpen()
        other = trial.carried_to(scan.key_views.copy())
        other.error, other.ceiling = scan.error, scan.ceiling
        _seed(other)
        rejected = _polish(other)
        rival = with_surface(assemble(self.name, other), other, trusts_edges=False)
        if rival.mesh is None or flaws_of(rival) > FEWER_FLAWS * flaws_of(model):
            return model
        self._scan, self._key_views, self.rejected = other, other.key_views, self.rejected + rejected
        return rival

    def _leave_out_table(self, scan: Scan) -> None:
        """A table that the user did not name shows by its marks and shadows. They are no more the part for that."""
        level = table_among(scan.pieces.means[scan.part()], scan.resolution)
        if level is not None:
            self._scan = Scan(self._key_views, scan.focus, level, None)
            self._scan.error, self._scan.ceiling = scan.error, scan.ceiling
            self._scan.give_birth_in(range(0, len(self._key_views), 1 + len(self._key_views) // TABLE_SEEDS))
            self.rejected += _polish(self._scan)

    def _window(self, lens: Lens, base_from_camera: Pose) -> tuple[slice, slice]:
        """The rows and columns in which the part may show."""
        whole = slice(0, None), slice(0, None)
        if not (self._scan and self.poses_hold):
            return whole
        space = self._scan.space
        rays = base_from_camera.inverse().apply(list(product(*zip(space.low, space.high, strict=True))))
        if rays[:, 2].min() <= 0:
            return whole
        field = lens.rays([(0, 0), (lens.width, lens.height)])  # distortion means nothing far outside the picture
        pixels = lens.project(np.clip(rays / rays[:, 2:], *field))
        if np.isnan(pixels).any():
            return whole
        margin = WINDOW_MARGIN + 3 * error_in_pixels(self._scan.error, lens.focal, self._scan.focus.distance)
        corners = np.array([pixels.min(axis=0) - margin, pixels.max(axis=0) + margin])
        (left, top), (right, bottom) = corners.clip(0).astype(int)
        return slice(top, bottom), slice(left, right)

    def _focus(self, lens: Lens) -> Focus | None:
        return find_focus(self._key_views.reported, lens, self.table_z, self.box)

    def _fault_in_poses(self, lens: Lens) -> str | None:
        return fault_in_poses(self._key_views.reported, lens, self.table_z, self.box)

    def _begin(self, lens: Lens) -> None:
        key_views = self._key_views
        focus = self._focus(lens) if len(key_views) >= FEWEST_VIEWS else None
        if focus and focus.span >= LEAST_SPAN and not self._fault_in_poses(lens):
            self._scan = Scan(key_views, focus, self.table_z, self.box)
            self._scan.give_birth_in(range(len(key_views)), LONG_RUN)
        if len(key_views) > MAX_KEY_VIEWS:
            gaps = np.linalg.norm(key_views.eyes[:, None] - key_views.eyes, axis=2)
            key_views.remove(int(np.sort(gaps, axis=1)[:, 1].argmin()))
            self._scan = None

    def _extend(self, scan: Scan) -> None:
        view = len(self._key_views) - 1
        if self.poses_hold:
            scan.align(view)
        gaps = scan.angles.min(axis=1)
        is_new = gaps[view] >= ALIKE
        if is_new and not self.poses_hold:
            scan.give_birth(view, LONG_RUN)
        elif is_new and scan.angles[view, self._key_views.views.has_proposed].min(initial=math.inf) > NEW_SIDE:
            scan.give_birth(view)
        scan.round(adjust=self.poses_hold and self.views % ADJUST_EVERY == 0)
        if gaps[view] < ALIKE or view == MAX_KEY_VIEWS:
            leaving = view if gaps[view] < ALIKE else int(gaps.argmin())
            scan.retire(leaving, fold=self.poses_hold and scan.explained()[leaving] > WELL_EXPLAINED)
        if self.poses_hold and self.views % ADJUST_EVERY == 0:
            scan.close_in()
        if self.poses_hold and (size := np.count_nonzero(~scan.on_table)):
            self._sizes.append(max([int(size), *self._sizes]))

    def _check_poses(self, scan: Scan, lens: Lens, last: bool) -> None:
        """See whether the boldest edges agree across the views. If not, correct the poses by them, and start again.

        The least freedom is tried first: more than the poses need would let them lay different edges on one another.
        """
        key_views = self._key_views
        self._checked_at = len(self._key_views)
        scan.focus = self._focus(lens) or scan.focus
        scan.box = scan.widest_box
        agreement = scan.agreement()
        if NEARLY <= agreement < AGREED and not last and len(key_views) < CHECKS[1]:
            return
        vague = VAGUE * lens.focal
        for blur in [1.0] * (agreement >= NEARLY) + [vague] + [2 * vague] * last:
            if agreement >= (AGREED if blur == 1 else HOLDING * AGREED):
                break
            sparse = key_views.boldest(BOLD_POINTS if blur > 1 else MANY_BOLD)
            trial = Scan(sparse, scan.focus, self.table_z, self.box, blur)
            trial.sharpen()
            if trial.agreement() > agreement + (CLEARLY_BETTER if blur > 1 else 0):
                self._scan = scan = trial.carried_to(key_views)
                agreement = trial.agreement()
        self.poses_hold = agreement >= HOLDING * AGREED
        if self.poses_hold:
            _seed(scan)


def _seed(scan: Scan) -> None:
    """Let views from all sides propose components, now that their poses hold."""
    count = len(scan.key_views)
    scan.round(adjust=True)
    scan.close_in()
    scan.give_birth_in(range(0, count, max(2, count // SEEDS)))


def _polish(scan: Scan) -> list[str]:
    """Returns the names of the views that it rejects."""
    key_views, rejected = scan.key_views, []
    scan.round(afresh=True)
    for view in np.flatnonzero(scan.explained() < WELL_EXPLAINED):
        scan.align(int(view))
    scan.round(adjust=True)
    explained = scan.explained()
    for view in np.flatnonzero(explained < OUTLYING * np.median(explained))[::-1]:
        if len(key_views) > FEWEST_VIEWS:
            rejected.append(key_views.names[view])
            scan.retire(int(view), fold=False)
    scan.close_in()
    # The first views had few neighbours when they came, and some views have proposed nothing yet.
    early = np.arange(1, min(len(key_views), EARLY), PROPOSE_EVERY)
    silent = np.flatnonzero(~key_views.views.has_proposed)
    scan.give_birth_in(np.union1d(early, silent[::PROPOSE_EVERY]).tolist())
    scan.round(adjust=True)
    for _ in range(GROWING_ROUNDS):
        part = scan.part()
        scan.undo_gamma(part)
        scan.grow(np.concatenate([part, scan.foot(part)]))
        scan.round()
    scan.round(adjust=True)
    scan.level_table()
    return rejected
