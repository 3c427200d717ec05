"""Whether the table is where it was said to be.

A scan looks for no edges below its table, so it cannot tell. A survey of the boldest edges, with no table, can.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cell.core.arrays import Array
from cell.learning.grouping import find_strands
from cell.learning.levels import counts_within, table_among
from cell.learning.scan import LONG_RUN, ON_TABLE, TABLE_DOUBT, Scan
from cell.mixture.components import PIECE

SOUND = 25.0  # the evidence of a component that is no chance
SURVEYED = 6  # views that propose a survey's components
FEWEST = 12  # components that make a level, or a piece of a part
LEVEL = 0.1  # the sine of the steepest edge that may lie on the table
ON_A_LEVEL = 3  # pixels within which components share a height
RIM = 6  # pixels by which a stand reaches beyond the part, on every side
MEASURED = 0.5  # of the doubt, within which a stand's top is stated; a step of the part lies there only by chance
EXPLAINED = 0.85  # the agreement from which no bold edges are left for another height
BESIDE = 0.3  # of the view's radius, within which edges below the table are the part's or its shadow's
PART_PERCENTILE = 98  # of the components, in each direction: the others may be strays
SHORTEST_CHAIN = 3  # components; chance matches float alone
CROWDED = 0.15  # of the fullest level's components, from which a level counts


class _Survey(NamedTuple):
    means: Array
    is_level: Array


def fault_in_table(scan: Scan) -> str | None:
    """If the edges show the table at another height than was given. A box overrules them."""
    if scan.table_z is None or scan.bounds is not None:
        return None
    pieces = scan.pieces
    doubt = TABLE_DOUBT * scan.focus.distance
    flat = scan.on_table & (np.abs(pieces.tangents[:, 2]) < LEVEL) & (scan.evidence > SOUND)
    marks = pieces.means[flat & (scan.space.heights(pieces.means) > -ON_TABLE * scan.resolution)]
    part = pieces.means[scan.part()]
    is_marked = len(marks) >= 2 * FEWEST
    if is_marked and scan.agreement() >= EXPLAINED:
        return None
    if is_marked and abs(np.median(marks[:, 2]) - scan.table_z) < MEASURED * doubt and _surround(marks, part, scan):
        return None
    survey = _survey(scan)
    seen = _lower_table(survey, part, scan)
    if seen is None and not is_marked:
        seen = _higher_table(survey, part, scan, is_bare=len(marks) < FEWEST / 2)
    if seen is None:
        return None
    return (
        f"The table was given at z = {scan.table_z:g} m, but the views show it at about z = {seen:z.3f} m. "
        "Give that height. If the part stands on something wider than itself, give the top of that. On something "
        "narrower, bound the part with a box."
    )


def _surround(marks: Array, part: Array, scan: Scan) -> bool:
    """Whether marks lie all around the part, as a table's do, or the rim of a stand."""
    if len(part) < 2 * FEWEST:  # the stated table may be the top of the part
        return False
    angles = np.arange(8) * np.pi / 4
    sides = np.array([np.cos(angles), np.sin(angles)])
    extents = np.percentile(part[:, :2] @ sides, PART_PERCENTILE, axis=0)
    beyond = marks[:, :2] @ sides > extents + RIM * scan.resolution
    return bool(beyond.any(axis=0).all())


def _survey(scan: Scan) -> _Survey:
    """The sound components that the boldest edges give at the scan's poses, wherever they lie."""
    trial = Scan(scan.key_views.boldest(), scan.focus, None, None)
    trial.key_views.views.poses[:] = scan.key_views.views.poses
    trial.give_birth_in(range(0, len(scan.key_views), 1 + len(scan.key_views) // SURVEYED), LONG_RUN)
    means, tangents, _ = trial.pieces.where(trial.evidence > SOUND)
    strands = find_strands(means, tangents, PIECE * scan.resolution)
    joined = np.bincount(strands)[strands] >= SHORTEST_CHAIN
    return _Survey(means[joined], np.abs(tangents[joined, 2]) < LEVEL)


def _lower_table(survey: _Survey, part: Array, scan: Scan) -> float | None:
    """The height of a level below the stated table, under the part or beside it."""
    means = survey.means
    apart = KDTree(np.vstack([part, scan.focus.point])[:, :2]).query(means[:, :2])[0]
    # A glossy table shows the part's mirror image.
    mirrored = means - 2 * np.outer(scan.space.heights(means), (0, 0, 1))
    is_real = KDTree(means).query(mirrored)[0] > PIECE * scan.resolution
    level = _lowest_level(means[survey.is_level & is_real & (apart < BESIDE * scan.focus.radius), 2], scan)
    return level if level is not None and level < scan.space.low[2] else None


def _higher_table(survey: _Survey, part: Array, scan: Scan, is_bare: bool) -> float | None:
    """The height of a level above the stated table, that has a table's marks or else is the part's foot."""
    assert scan.table_z is not None
    doubt = TABLE_DOUBT * scan.focus.distance
    level = table_among(part, scan.resolution)
    if level is None and is_bare:
        level = _lowest_level(survey.means[survey.is_level, 2], scan)
        # A rim with nothing on it may be the top of a bowl, and edges below it show that it is no foot.
        heights = survey.means[:, 2] - (level or 0.0)
        if np.count_nonzero(heights > doubt) < FEWEST or np.count_nonzero(heights < -doubt) >= FEWEST / 2:
            return None
    return level if level is not None and level > scan.table_z + doubt else None


def _lowest_level(heights: Array, scan: Scan) -> float | None:
    heights = np.sort(heights)
    band = ON_A_LEVEL * scan.resolution
    company = counts_within(heights, band)
    crowded = np.flatnonzero(company >= max(FEWEST, CROWDED * company.max(initial=0)))
    if not len(crowded):
        return None
    return float(np.median(heights[crowded[0] : np.searchsorted(heights, heights[crowded[0]] + 2 * band)]))
