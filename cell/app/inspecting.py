"""An inspection in words and in images, for the command and the console."""

import numpy as np

from cell.core.words import counted
from cell.inspection.result import Difference, Inspection

KINDS = {"missing": "Missing edges", "extra": "Extra edges", "changed": "Changed shape"}


def inspection_title(inspection: Inspection) -> str:
    """The part's name and its verdict."""
    return f"{inspection.name}: {inspection.verdict}"


def inspection_lines(inspection: Inspection) -> list[str]:
    """The differences, numbered as on the images; what else stands in the way of a pass; and what was measured."""
    places = [*map(_difference_text, inspection.differences)]
    places += [f"In doubt: {_difference_text(one).lower()}" for one in inspection.doubts]
    lines = [*(f"{number}. {text}" for number, text in enumerate(places, 1)), *inspection.reasons]
    if inspection.scale is not None:
        lines.append(f"Scale {inspection.scale:.3f} ± {inspection.scale_uncertainty:.3f}.")
    if inspection.views:
        lines.append(
            f"From {counted(len(inspection.views), 'view')}, at a tolerance of {inspection.tolerance * 1000:g} mm. "
            f"Seen: {np.floor(inspection.seen * 100):.0f}% of what shows from above. The underside is not inspected."
        )
    return lines


def telling_views(inspection: Inspection) -> list[int]:
    """The numbers of the frames that were used: first the best view of each difference, then the others."""
    best = [one.frames[0] for one in inspection.differences + inspection.doubts if one.frames]
    return list(dict.fromkeys([*best, *inspection.views]))


def _difference_text(difference: Difference) -> str:
    if difference.kind == "scale":
        return f"Wrong scale: the longest side is off by {difference.size * 1000:.1f} mm."
    x, y, z = difference.place * 1000
    place = f"{x:z.1f}, {y:z.1f}, {z:z.1f} mm on the part"
    return f"{KINDS[difference.kind]}, {difference.size * 1000:.1f} mm across, at {place}."
