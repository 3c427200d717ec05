"""Running the finder on one generated library, and labelling what it weighed by the truth."""

from dataclasses import dataclass, field, replace

import numpy as np

from cell.finding.fit import FIT_EVIDENCE
from cell.finding.fusion import fused_hypotheses
from cell.finding.library import Library
from cell.finding.recognition import (
    LEAST_ODDS,
    Verdict,
    best_of_each,
    compete,
    decide,
    dispute,
    is_same,
    lead,
    rivalry,
    weigh,
)
from cell.finding.reporting import LARGE, estimate, sighting_of
from cell.finding.search import Search
from cell.finding.sifting import Sieve
from cell.finding.track import Track
from cell.geometry.pose import Pose
from tests.weights.fitting import JUDGES

RIGHT = 0.1  # diameters by which the worst point of a right pose may be off
RIGHT_PIXELS = 5.0  # or pixels, for a small part: one image cannot tell its distance better
LENIENCE = 4  # times RIGHT by which a small part may be off
PLAIN_DIFFERENCE = 150  # pixels from which a twin that nobody knows must be refused
CLEARLY_VISIBLE, SMALLEST = 0.7, 50  # the share and the pixels of a part that should be found
PLAIN_LEAD = 3.0  # log odds from which a known twin plainly differs
LOOK_ALIKE = 0.15  # the weight of a wrong pose on a part that was also found rightly: there the rivals decide
HALF_HIDDEN, MISSED = 0.6, 0.3  # the visible share from which a missed part counts as right, and its weight
TWIN = 0.01  # the weight of an answer about an unknown twin
BOLD, RECOLOURED = 0.6, 0.3  # the `hues_agree` of a part that is given a twin in another colour, and its weight
PROVOKED = 0.4  # the weight of a wrong fit in tracking, since most are brought about on purpose
KEPT = {"screening": 0.03, "sifting": 0.1}  # the shares of the wrong poses that are fitted on
RIGHT_POSE, WRONG, NEAR_MISS = 1, 0, -1


@dataclass
class Tally:
    """For each judge, rows of label, weight and evidence; and the answers that the present weights gave."""

    rows: dict = field(default_factory=lambda: {key: [] for key in JUDGES})
    answers: list = field(default_factory=list)
    """Probability, whether right, the squared Mahalanobis distance of the truth, and whether it is an unknown twin."""
    wanted: list = field(default_factory=list)
    """For each clearly visible part, the probability of its right answer, or 0."""


class Overheard(Search):
    """A search that keeps all that it screens."""

    def __init__(self, library, frame):
        super().__init__(library, frame)
        self.screened = []

    def sieve(self, edge_map):
        screened = self.screened

        class Keeping(Sieve):
            def glimpses(self, model, poses, information, plan):
                screened.append(("screening", model, poses, super().glimpses(model, poses, information, plan)))
                return screened[-1][-1]

            def rendered(self, model, poses, glimpses):
                screened.append(("sifting", model, poses, super().rendered(model, poses, glimpses)))
                return screened[-1][-1]

        return Keeping(edge_map, self.sight)


class Trial:
    def __init__(self, models, seed, sound_only=True):
        """`models` are as `models_of` gives them. Fitting takes only those that were learned soundly."""
        self.known = {
            model: (part, solid_from_part)
            for model, part, solid_from_part in models
            if not sound_only or _is_sound(model, part, solid_from_part)
        }
        self.random, self.tally = np.random.default_rng([1996, seed]), Tally()

    def run(self, case):
        for views in case.scenes if self.known else ():
            library = Library(self.known, 0.0, self._distances(views[0]))
            searches = [Overheard(library, view.frame) for view in views]
            self._locate(searches[0], views[0])
            if searches[0].on_table and self.random.random() < 0.5:
                blind = replace(views[0], frame=replace(views[0].frame, base_from_camera=None, arm_error=None))
                self._locate(Overheard(library, blind.frame), blind)
            if len(views) > 1:
                self._fuse(searches, views)
        self.follow(case)
        return self.tally

    def follow(self, case):
        # A still on the table, shown over and over, is a video of a part at rest.
        stills = [view for view, *_ in case.scenes if view.frame.base_from_camera and view.placed]
        at_rest = [
            [replace(view, placed=view.placed[:1])] * 4 for view in stills if view.placed[0].visible > CLEARLY_VISIBLE
        ]
        for video, attempts in [
            *((video, range(12)) for video in case.videos),
            *((video, (2, 4)) for video in at_rest),
        ]:
            for model, (part, _) in self.known.items():
                for attempt in attempts if part is video[0].placed[0].part else ():
                    self._track(model, video, attempt)

    def label(self, fit, view):
        """RIGHT_POSE, WRONG, or NEAR_MISS if the image can hardly tell; and what it is right about."""
        part, label = self.known[fit.model][0], WRONG
        for placed in view.placed:
            error = self._error(fit, placed, view.frame.lens.focal)
            if error < 1 and placed.part is part:
                return RIGHT_POSE, placed
            if error < 1 and placed.stands_for is part:
                return WRONG if placed.difference > PLAIN_DIFFERENCE else NEAR_MISS, None
            if error < 1.5 and placed.part is part:
                label = NEAR_MISS
        return label, None

    def _answered(self, fit, view):
        """The part that a fit is right about, once the table has had its say. Only a small one may be off in depth."""
        fit = replace(fit, camera_from_part=estimate(fit, view.frame).camera_from_part.matrix)
        pixels = view.frame.lens.focal * fit.model.diameter / fit.centre[2]
        lenience = np.clip((LARGE / pixels) ** 2, 1, LENIENCE)
        own = (placed for placed in view.placed if placed.part is self.known[fit.model][0])
        return next((placed for placed in own if self._error(fit, placed, view.frame.lens.focal, lenience) < 1), None)

    def _is_unknown(self, placed):
        """A twin that was swapped in, or a part whose scan gave no model."""
        return all(placed.part is not part for part, _ in self.known.values())

    def _is_twin(self, fit, view):
        focal = view.frame.lens.focal
        return any(self._is_unknown(placed) and self._error(fit, placed, focal) < 1 for placed in view.placed)

    def _is_near_twin(self, fit, placed):
        if not self._is_unknown(placed):
            return False
        return (
            np.linalg.norm(placed.camera_from_solid.apply(placed.part.centre) - fit.centre) < 0.4 * fit.model.diameter
        )

    def _error(self, fit, placed, focal, lenience=LENIENCE):
        """In units of the tolerance."""
        (part, solid_from_part), truth = self.known[fit.model], placed.camera_from_solid
        found = Pose(fit.camera_from_part) @ solid_from_part.inverse()
        points = part.mesh.vertices[:: 1 + len(part.mesh.vertices) // 150]
        ours, true = part.symmetry.nearest(found, truth.rotation).apply(points), truth.apply(points)
        pixels = focal * np.linalg.norm(ours[:, :2] / ours[:, 2:] - true[:, :2] / true[:, 2:], axis=1).max()
        metres = np.linalg.norm(ours - true, axis=1).max() / (RIGHT * fit.model.diameter)
        return min(metres, max(pixels / RIGHT_PIXELS, metres / lenience))

    def _distances(self, view):
        """A range of a factor of three or so about the parts, as a user would give it."""
        depths = [np.linalg.norm(placed.camera_from_solid.apply(placed.part.centre)) for placed in view.placed]
        return (
            (min(depths) / self.random.uniform(1.2, 2), max(depths) * self.random.uniform(1.1, 1.6)) if depths else None
        )

    def _locate(self, search, view):
        rows, rough = self.tally.rows, search.rough_fits()
        for fit in rough:
            if (label := self.label(fit, view)[0]) != NEAR_MISS:
                rows["ranking"].append((label, 1, *fit.evidence))
        for screened in search.screened:
            self._label_screened(*screened, view)
        found = search.weighed(rough)
        # Some that the ranking refused, so that the judges are not fitted on one another's successes alone.
        spare = [search.hypothesis(rough[k]) for k in self.random.permutation(len(rough))[:3]]
        self._compare("locating", found + spare, view, self._from_truth(search, view))
        self._recolour(found, search, view)
        verdicts = decide(found, least_odds=-2, least=0)
        for verdict in verdicts:
            best = verdict.hypothesis
            is_right = self._answered(best.fit, view) is not None
            is_twin = not is_right and any(self._is_near_twin(best.fit, placed) for placed in view.placed)
            if not is_twin or self.label(best.fit, view)[0] == WRONG:
                rows["answering"].append((is_right, TWIN if is_twin else 1, *verdict.standing, *best.blemishes))
        self._forget(found, view)
        self._answer(decide(found), search, view)

    def _forget(self, hypotheses, view):
        """Had a part that was found not been learned, its known twin would have stood as a stranger's best reading."""
        for right in best_of_each(hypotheses):
            if self.label(right.fit, view)[0] == RIGHT_POSE:
                others = [one for one in hypotheses if one.fit.model is not right.fit.model and compete(one, right)]
                for verdict in decide(others, least=0)[:1]:
                    if lead(right, verdict.hypothesis) > PLAIN_LEAD:
                        self.tally.rows["answering"].append((0, TWIN, *verdict.standing, *verdict.hypothesis.blemishes))

    def _recolour(self, hypotheses, search, view):
        """Each right fit of a boldly coloured part is also a wrong one, of its twin in another colour."""
        for right in best_of_each(hypotheses):
            model, colours = right.fit.model, right.fit.model.colour_components
            if self.label(right.fit, view)[0] == RIGHT_POSE and right.fit.colours.hues_agree > BOLD:
                others = colours._replace(colours=np.roll(colours.colours, self.random.integers(1, 3), axis=1))
                twin = weigh(replace(right.fit, model=replace(model, colour_components=others)), search.edge_map)
                self.tally.rows["locating"].append((0, RECOLOURED, *twin.evidence))
                self.tally.rows["ranking"].append((0, RECOLOURED, *twin.evidence[: len(FIT_EVIDENCE)]))
                self.tally.rows[rivalry(right, twin)].append((1, RECOLOURED, *dispute(right, twin)))

    def _label_screened(self, question, model, poses, glimpses, view):
        """A screened pose is right if a fit would bring it home. Most of the wrong ones are left out."""
        part, solid_from_part = self.known[model]
        truths = [
            (one.camera_from_solid @ solid_from_part).matrix
            for one in view.placed
            if part in (one.part, one.stands_for)
        ]
        gaps = np.min([np.ones(len(poses))] + [_gaps_in_image(model, poses, truth) for truth in truths], axis=0)
        right, kept = gaps < 0.08, self.random.random(len(poses)) < KEPT[question]
        rows = np.column_stack([right, np.where(right, 0.05, 0.015 / KEPT[question]), glimpses])
        self.tally.rows[question] += rows[right | (kept & (gaps > 0.15))].tolist()

    def _fuse(self, searches, views):
        self._compare("fusing", list(fused_hypotheses(searches)), views[-1], [])

    def _from_truth(self, search, view):
        """Fits that start at the true poses, which the search may have missed."""
        return [
            _started_at(search, model, (placed.camera_from_solid @ solid_from_part).matrix)
            for placed in view.placed
            for model, (part, solid_from_part) in self.known.items()
            if part in (placed.part, placed.stands_for) and placed.visible > HALF_HIDDEN
        ]

    def _compare(self, question, hypotheses, view, given):
        """Look-alikes of a right hypothesis, and unknown twins, are left to the later judges."""
        rows, labelled = self.tally.rows, [(one, *self.label(one.fit, view)) for one in [*given, *hypotheses]]
        ranked = sorted(labelled, key=lambda entry: (entry[0] not in given, entry[0].odds))
        best = {placed: one for one, _, placed in ranked if placed}
        twins = [one for one in [*given, *hypotheses] if self._is_twin(one.fit, view)]
        on_twins = {one for one in [*given, *hypotheses] if any(compete(one, twin) for twin in twins)}
        for one, label, placed in labelled:
            rivals = [right for right in best.values() if label == WRONG and compete(right, one)]
            if (
                label == RIGHT_POSE
                and best[placed] is one
                and one.fit.model.scanned_from(one.fit.camera_from_part) > 0.1
            ):
                rows[question].append((1, MISSED if one in given else 1, *one.evidence))
            elif label == WRONG and not (any(_is_look_alike(one, right) for right in rivals) or one in on_twins):
                crowd = sum(compete(one, other) and other.odds >= one.odds for other in hypotheses) or 1
                rows[question].append((0, (LOOK_ALIKE if rivals else 1) / crowd**2, *one.evidence))
            for right in rivals:
                if min(one.odds, right.odds) > LEAST_ODDS and not is_same(one.fit, right.fit):
                    rows[rivalry(right, one)].append((1, 1, *dispute(right, one)))

    def _answer(self, verdicts, search, view):
        given = {}
        for verdict in verdicts:
            fit = verdict.hypothesis.fit
            placed, distance = self._answered(fit, view), np.nan
            sighting = sighting_of(fit, estimate(fit, search.frame), search.frame, verdict.probability)
            if placed:
                part, solid_from_part = self.known[fit.model]
                pose = sighting.camera_from_part
                truth = part.symmetry.nearest(placed.camera_from_solid, (pose @ solid_from_part.inverse()).rotation)
                step = pose.step_to(truth @ solid_from_part)
                distance, given[placed] = step @ np.linalg.solve(sighting.covariance, step), sighting.probability
            is_twin = not placed and self._is_twin(fit, view)
            self.tally.answers.append((sighting.probability, placed is not None, distance, is_twin))
        for placed in view.placed:
            for model, (part, solid_from_part) in self.known.items():
                pose = (placed.camera_from_solid @ solid_from_part).matrix
                large = model.diameter * search.sight.focal / pose[2, 3] >= SMALLEST
                if (
                    placed.part is part
                    and placed.visible >= CLEARLY_VISIBLE
                    and large
                    and model.scanned_from(pose) > 0.5
                ):
                    self.tally.wanted.append(given.get(placed, 0.0))

    def _track(self, model, video, attempt):
        """From the truth, through frames that are skipped, covered or shifted, so that some fits go wrong."""
        library, random = Library([model], 0.0, None), self.random
        views = video[:: random.choice([1, 1, 2, 3]) * (-1) ** attempt]
        search, start = (
            Search(library, views[0].frame),
            (views[0].placed[0].camera_from_solid @ self.known[model][1]).matrix,
        )
        first = _started_at(search, model, start)
        if self.label(first.fit, views[0])[0] != RIGHT_POSE or model.scanned_from(start) < 0.5:
            return
        track = Track(0, Verdict(first, 1.0, []), search)
        for view in views[1:]:
            view = _spoiled(view, random) if attempt > 1 and random.random() < 0.3 else view
            if (tried := track.attempt(Search(library, view.frame), 1.0)) is None:
                return
            fit, prior, continuity = tried
            label = self.label(fit, view)[0]
            self.tally.rows["tracking"].append(
                (label == RIGHT_POSE, 1 if label == RIGHT_POSE else PROVOKED, *fit.contours, *continuity)
            )
            # Now and then a wrong fit is followed, as a tracker that errs would.
            if label == RIGHT_POSE or random.random() < 0.3:
                track.take(fit, prior, view.frame, 1.0, 1.0)
            else:
                track.lose()


def _is_sound(model, part, solid_from_part):
    """No judge could be right with a scan that learned only a piece of its part, or a symmetry that it has not."""
    size = 2 * np.linalg.norm(part.mesh.vertices - part.mesh.bounds.mean(axis=0), axis=1).max()
    turns = [solid_from_part @ Pose(turn) @ solid_from_part.inverse() for turn in model.symmetry.turns]
    true = all(part.symmetry.nearest(turn, np.eye(3)).angle < 0.1 for turn in turns)
    return (
        true and 0.8 < model.diameter / size < 1.25 and (model.symmetry.axis is None or part.symmetry.axis is not None)
    )


def _started_at(search, model, pose):
    plane = (search.frame.base_from_camera.matrix @ pose)[2] if search.on_table else None
    return search.hypothesis(search.rough_fit(model, pose, search.support(model, plane)))


def _gaps_in_image(model, poses, truth):
    """In diameters, with an error of distance counted only by the change of size."""
    centres, moved = model.centre_at(poses), poses.copy()
    factors = np.abs(model.centre_at(truth)[2] / centres[:, 2])
    moved[:, :3, 3] += centres * (factors - 1)[:, None]
    return np.maximum(model.apart(moved, truth), np.abs(np.log(factors)))


def _is_look_alike(wrong, right):
    """Whether two hypotheses explain nearly the same edges."""
    return np.count_nonzero(wrong.explains & right.explains) > 0.7 * np.count_nonzero(right.explains)


def _spoiled(view, random):
    """The part gone, as another piece of the image or a bare table takes its place; or partly behind such a piece."""
    image, (placed,) = view.frame.image, view.placed
    elsewhere = np.roll(image, (image.shape[0] // 2, image.shape[1] // 2), (0, 1))
    if random.random() < 0.25:
        elsewhere = random.normal(np.median(elsewhere), 1.5, image.shape).clip(0, 255).astype(np.uint8)
    if random.random() < 0.6:
        return replace(view, frame=replace(view.frame, image=elsewhere), placed=[])
    middle, angle = (
        view.frame.lens.project(placed.camera_from_solid.apply(placed.part.centre)),
        random.uniform(0, 2 * np.pi),
    )
    rows, columns = np.indices(image.shape[:2])
    behind = (columns - middle[0]) * np.cos(angle) + (rows - middle[1]) * np.sin(angle) > random.uniform(-10, 25)
    image = image.copy()
    image[behind] = np.median(elsewhere[behind], axis=0) if random.random() < 0.5 else elsewhere[behind]
    return replace(view, frame=replace(view.frame, image=image))
