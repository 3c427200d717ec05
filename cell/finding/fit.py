"""One model fitted to one image: the pose, how sure it is, and the evidence that came with it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.cues.appearance import Appearance, first_appearance
from cell.cues.colours import sample_colours
from cell.cues.lines import OUTLINE, observed_information, scatter
from cell.cues.shading import NO_SHADING, Rendering, ShadingEvidence, can_render, compare, render
from cell.cues.sight import Sight
from cell.estimation.linear import inverse
from cell.estimation.priors import near
from cell.estimation.solver import Prior, combine
from cell.finding.evidence import ColourEvidence, ContourEvidence, colour_evidence, contour_evidence
from cell.finding.refine import Polishing, polish
from cell.finding.support import TRUST, Seated, Support, is_guessed
from cell.finding.verification import judge
from cell.mixture.model import Model

OUTLINE_BIAS = 0.1  # pixels by which light and blur make a whole part look larger or smaller
SILHOUETTE_BIAS = 0.15  # pixels more, where the camera's gamma and sharpening were never measured on the part
LEAST_VARIANCE = 0.3  # of the E-step's: even edges that fit exactly are not trusted further
CORRELATED = 2.0  # the factor on the variance that the edges show, since neighbours share their errors
SHAPE_ERROR = 1.6  # the factor by which a mesh's smooth errors, which neighbouring strands share, widen the covariance
CARVING_BIAS = 0.5  # pixels of its scan by which a rounded part's silhouette is too large or too small
CARVING_ERROR = 0.6  # pixels by which the errors of a carved surface displace a pose that rests on its outline
COARSEST = 3.0  # pixels between samples
COLOUR_SAMPLES = 150
WEAK = 0.3  # diameters and radians: a prior this wide only holds a free axis still


class Setting(NamedTuple):
    """The circumstances of a fit, and how far they pin its pose down."""

    pixels: float
    """The log of the part's diameter in the image, in hundreds of pixels."""
    pose_std: float
    """The log of the pose's standard deviation where that is greatest, in hundredths of a diameter."""
    familiar: float
    """The log of how well the part was scanned from this direction."""
    separation: float
    """How well colours tell the part from its surroundings."""
    clash: float
    """`colours_differ` times that: metal may take on the colours around it, but no others."""
    has_surface: float
    from_cad: float
    on_table: float
    guessed_rest: float
    """1 if no scan showed it lying so."""
    table_misfit: float
    """log(1 + χ²) of its floating or leaning, if it is taken to rest on the table."""


FIT_EVIDENCE = ContourEvidence._fields + ColourEvidence._fields + ShadingEvidence._fields + Setting._fields


@dataclass(frozen=True, eq=False)
class Fit:
    """A pose, with the correspondence lines that it ended on."""

    model: Model
    camera_from_part: Array
    lines: Array
    sigma: float
    """Pixels: the scatter of the lines' last E-step."""
    stride: float
    support: Support | None
    sight: Sight
    appearance: Appearance

    @cached_property
    def centre(self) -> list[float]:
        """Of the part, in the camera."""
        return self.model.centre_at(self.camera_from_part).tolist()

    @cached_property
    def information(self) -> Array:
        """The image's alone."""
        return self._equations[:, :6].copy()

    @cached_property
    def _equations(self) -> Array:
        """Tempered by the scatter that the edges really have."""
        equations = observed_information(self.lines, self.camera_from_part, self.sight.focal, self.sigma)
        variance = LEAST_VARIANCE + CORRELATED * scatter(self.lines, self.sigma) ** 2
        return equations / (variance * (1 if self.model.mesh is None else SHAPE_ERROR))

    @cached_property
    def contours(self) -> ContourEvidence:
        """What its lines say."""
        pose, focal = self.camera_from_part, self.sight.focal
        return contour_evidence(self.lines, pose, focal, self.stride, self.sigma, self.model.diameter)

    @cached_property
    def colours(self) -> ColourEvidence:
        """What its colour components say."""
        model, sight = self.model, self.sight
        samples = sample_colours(model.colour_components, model.centre, self.camera_from_part, sight, COLOUR_SAMPLES)
        return colour_evidence(samples, model.has_colours and sight.pixels.shape[2] > 1, self.appearance.separation[0])

    @cached_property
    def rendering(self) -> Rendering | None:
        """Its surface, drawn over the image."""
        facets, pose = self.model.facets, self.camera_from_part
        return render(facets, pose, self.sight) if can_render(facets, pose) else None

    @cached_property
    def shading(self) -> ShadingEvidence:
        """What its surface says."""
        return compare(self.model.facets, self.rendering) if self.rendering else NO_SHADING

    @cached_property
    def setting(self) -> Setting:
        """Its circumstances."""
        model, pose, support = self.model, self.camera_from_part, self.support
        belief = weakly_near(model, pose).information + (support.prior(pose).information if support else 0)
        return Setting(
            pixels=math.log(model.diameter * self.sight.focal / (100 * abs(pose[2, 3]))),
            pose_std=math.log(100 * model.pose_std(pose, inverse(self.information + belief))),
            familiar=math.log(min(model.scanned_from(pose), 1) + 0.01),
            separation=self.appearance.separation[0],
            clash=self.appearance.separation[0] * self.colours.colours_differ,
            has_surface=model.mesh is not None,
            from_cad=model.from_cad,
            on_table=support is not None,
            guessed_rest=support is not None and is_guessed(model, support.plane),
            table_misfit=math.log1p(support.table_misfit(pose)) if support else 0.0,
        )

    @cached_property
    def seating(self) -> float:
        """The log of how much more exactly it sits on the table than a chance fit would; 0 without a table."""
        if self.support is None:
            return 0.0
        exact = self.seated(weakly_near(self.model, self.camera_from_part).information).log_odds
        return float(np.logaddexp(exact, 0)) - TRUST

    def seated(self, belief: Array) -> Seated:
        """What its table makes of it, under this prior information."""
        assert self.support
        return self.support.seated(self.camera_from_part, inverse(self.information + belief), self.covariance(belief))

    @cached_property
    def evidence(self) -> tuple[float, ...]:
        """All that is quick to gather, as FIT_EVIDENCE names it."""
        return *self.contours, *self.colours, *self.shading, *self.setting

    @cached_property
    def promise(self) -> float:
        """Log odds that it is right, by the evidence that is quick to gather."""
        return judge("ranking", FIT_EVIDENCE).log_odds(self.evidence)

    def covariance(self, belief: Array) -> Array:
        """Under this prior information, and with the errors that no number of edge points averages out."""
        pose, covariance = self.camera_from_part, inverse(self.information + belief)
        carved = self.model.is_rounded_scan * CARVING_BIAS * self.model.resolution * self.sight.focal / abs(pose[2, 3])
        swollen = covariance @ self._equations[:, 6] * math.hypot(SILHOUETTE_BIAS, 0.5 * self.sigma, carved)
        covariance += swollen[:, None] * swollen
        # A part that looks too large seems too near, as does one that was learned too small.
        swelling = OUTLINE_BIAS * pose[2, 3] / (self.sight.focal * 0.3 * self.model.diameter)
        if self.model.is_carved:
            error = (
                CARVING_ERROR
                * self.model.resolution
                * math.sqrt(np.mean(self.lines["component"] == OUTLINE) if len(self.lines) else 1)
            )
            covariance += np.diag(np.repeat([error, 3 * error / self.model.diameter], 3) ** 2)
        covariance[:3, :3] += (self.model.scale_error**2 + swelling**2) * pose[:3, 3:] * pose[:3, 3]
        return covariance


def fit_pose(
    model: Model,
    sight: Sight,
    start: Array,
    prior: Prior,
    support: Support | None,
    lines: int,
    sigma: float,
    blur: float = 1.0,
    appearance: Appearance | None = None,
) -> Fit:
    """EM from a start that is about `sigma` pixels off. `blur` is how many times wider than usual the edges are.

    Without an `appearance`, the part is taken to look as the image does at the start.
    """
    if support:
        prior = combine(prior, support.prior(prior.pose))
    if appearance is None:
        appearance = first_appearance(model.contours, model.colour_components, start, sight)
    # From nearer than it was scanned, the model is coarser than the image.
    stride = max(blur, min(0.75 * sight.focal * model.resolution / abs(start[2, 3]), COARSEST))
    plan = Polishing(lines, sigma, stride, model.edge_shift)
    pose, looked, sigma = polish(model.contours, start, prior, sight, appearance, plan)
    return Fit(model, pose, looked, sigma, stride, support, sight, appearance)


def weakly_near(model: Model, pose: Array, size: float = WEAK) -> Prior:
    """The belief that a pose is within `size` diameters and radians of this one."""
    return near(pose, size * model.diameter, size)
