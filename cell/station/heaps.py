"""Unknown things where parts lie on each other. Most are buried parts, and must not shut in those on top."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from cell.finding.confirming import second_direction
from cell.finding.locator import Locator
from cell.finding.occlusion import LIKELY
from cell.finding.orthophoto import Region
from cell.finding.sighting import Sighting
from cell.finding.strangers import Stranger
from cell.geometry.frame import Frame
from cell.mixture.model import Model
from cell.station.scene import Lying, height_borne

MOST_PAIRS = 12  # of views, in which a buried thing is measured again
ENOUGH = 4  # heights, of which the greatest is dropped: one pair may have matched the part on top


def strangers_in_heap(
    locator: Locator,
    models: Sequence[Model],
    frames: Sequence[Frame],
    sightings: Sequence[Sighting],
    region: Region | None,
) -> list[Stranger] | None:
    """As `Locator.strangers`, with the greatest height that any two views give for what a part lies on.

    That part may hide much of it from the best two. For the same reason, a covered part cannot be sure, and a likely
    one accounts for what lies there.
    """
    known = [
        replace(one, probability=1.0) if one.free is False and one.probability >= LIKELY else one for one in sightings
    ]
    if not (strangers := locator.strangers(frames, known, region)):
        return strangers
    parts = _lying(models, sightings)
    buried = [one for one in strangers if height_borne(one, parts)]
    pairs = [two for two in combinations(frames, 2) if any(second_direction(two, one.position) for one in buried)]
    again = [
        other
        for two in pairs[:: math.ceil(len(pairs) / MOST_PAIRS) or 1]
        for other in locator.strangers(two, known, region) or ()
    ]
    return [_at_its_tallest(one, again) if one in buried else one for one in strangers]


def ill_measured(models: Sequence[Model], sightings: Sequence[Sighting], things: Sequence[Stranger]) -> list[Stranger]:
    """Those that a part lies on, and whose height is unknown, or far over that part's underside."""
    parts = _lying(models, sightings)
    return [one for one in things if (borne := height_borne(one, parts)) and (one.height or math.inf) > 2 * borne]


def _lying(models: Sequence[Model], sightings: Sequence[Sighting]) -> list[Lying]:
    named = {model.name: model for model in models}
    return [Lying(named[one.name], one.base_from_part, one) for one in sightings if one.base_from_part]


def _at_its_tallest(thing: Stranger, again: Sequence[Stranger]) -> Stranger:
    same = [one for one in again if math.dist(one.position, thing.position) < thing.size[0] / 2]
    heights = sorted(one.height for one in (thing, *same) if one.height)
    return replace(thing, height=max(heights[:-1] if len(heights) >= ENOUGH else heights, default=None))
