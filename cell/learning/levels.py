"""The heights that many components share, and which of those is the table."""

import numpy as np

from cell.core.arrays import Array

MANY, FEW = 0.6, 8  # components that make a level the table: as a share of the fullest; at the stated height
TABLE_TILT = 0.01  # radians within which a table is level
# A table that was not named
FEWEST_IN_ALL, FEWEST_ABOVE, FEWEST_OUTSIDE = 40, 20, 15  # components: of the scan, the part, and the marks around it
LEVEL_BAND, ON_LEVEL, ABOVE_LEVEL = 4, 3, 5  # pixels of height
CROWDED = 0.5  # of the fullest level's components, from which a level counts
MOST_BELOW, LEAST_OUTSIDE = 0.15, 0.25  # shares: of all components, under the level; of those on it, around the part
AROUND_PART = 12  # pixels beyond the part, from which a mark is not its foot


def counts_within(heights: Array, band: float) -> Array:
    """For each of the sorted heights, how many lie from it up to `band` above it."""
    return np.searchsorted(heights, heights + band) - np.arange(len(heights))


def table_plane(means: Array, table_z: float, band: float) -> tuple[float, float, float]:
    """z = a x + b y + c through the lowest level that many of the means share, each to within `band` metres."""
    heights = np.sort(means[:, 2])
    company = counts_within(heights, 2 * band)
    centre = means.mean(axis=0) * (1, 1, 0)
    # The fullest level may be a thin plate's top, so a few components at the stated height are enough.
    stated = (np.abs(heights + band - table_z) < 2 * band) & (company >= FEW)
    lowest = np.argmax(stated | (company >= MANY * company.max()))
    design = means - centre
    plane = np.array([0, 0, heights[lowest] + band])
    design[:, 2] = 1
    for _ in range(5):
        weights = np.exp(-0.5 * ((means[:, 2] - design @ plane) / band) ** 2)
        level = np.diag([1, 1, 0]) * (band / TABLE_TILT) ** 2
        plane = np.linalg.solve((design.T * weights) @ design + level, (design.T * weights) @ means[:, 2])
    return float(plane[0]), float(plane[1]), float(plane[2] - plane[:2] @ centre[:2])


def table_among(means: Array, resolution: float) -> float | None:
    """The height of the lowest components, if they lie level and well outside all the others, as a table's marks do."""
    if len(means) < FEWEST_IN_ALL:
        return None
    heights = np.sort(means[:, 2])
    company = counts_within(heights, LEVEL_BAND * resolution)
    first = np.argmax(company >= CROWDED * company.max())
    level = float(np.median(heights[first : first + company[first]]))
    flat = np.abs(means[:, 2] - level) < ON_LEVEL * resolution
    above = means[:, 2] > level + ABOVE_LEVEL * resolution
    if above.sum() < FEWEST_ABOVE or first > MOST_BELOW * len(means):
        return None
    # Stray components float anywhere, so the others are taken without their outermost.
    margins = np.array([[-AROUND_PART], [AROUND_PART]]) * resolution
    low, high = np.percentile(means[above, :2], [2, 98], axis=0) + margins
    outside = ((means[flat, :2] < low) | (means[flat, :2] > high)).any(axis=1)
    return level if outside.sum() >= max(FEWEST_OUTSIDE, LEAST_OUTSIDE * len(outside)) else None
