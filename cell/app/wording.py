"""Results in words, for the terminal and for reports."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cell.core.words import counted
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.jobs.events import Found, Learned, Picked
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model
from cell.runs.formats.vendors import PoseFormat, pose_format

if TYPE_CHECKING:
    from cell.calibration.calibration import Calibration
    from cell.jobs.comparing import Comparison

PLAIN = PoseFormat("plain", "mm", "deg", ("rx", "ry", "rz"), "rotvec")
_DECIMALS = {"m": 5, "mm": 2, "deg": 2, "rad": 5, None: 6}


def pose_numbers(pose: Pose, convention: PoseFormat) -> list[str]:
    """Each of the convention's numbers, rounded to suit its unit."""
    units = [convention.length_unit] * 3 + [convention.angle_unit] * len(convention.turn_columns)
    return [f"{value:z.{_DECIMALS[unit]}f}" for value, unit in zip(convention.from_pose(pose), units, strict=True)]


def pose_text(pose: Pose, convention: PoseFormat | None = None) -> str:
    """With its units. By default millimetres, and a rotation vector in degrees."""
    numbers = pose_numbers(pose, convention or PLAIN)
    if convention:
        return f"[{', '.join(numbers)}] ({' '.join(convention.headings)})"
    return f"{', '.join(numbers[:3])} mm, rotvec {', '.join(numbers[3:])}°"


def parse_pose(text: str, convention: PoseFormat | None = None) -> Pose:
    """As typed, or as `pose_text` gives it. Bare numbers without a convention are a ROS pose."""
    if "rotvec" in text:
        return PLAIN.parse(text.replace("mm, rotvec", ",").replace(" ,", ",").replace("°", ""))
    return (convention or pose_format("ros")).parse(text)


def label(sighting: Sighting) -> str:
    """The part's name, and its id if it is tracked."""
    return sighting.name if sighting.id is None else f"{sighting.name}#{sighting.id}"


def found_text(found: Found, convention: PoseFormat | None = None) -> Iterator[str]:
    """The lines that report one frame's answer."""
    where = counted(found.views, "view") if found.views else found.frame.name or f"frame {found.index}"
    if not found.sightings:
        yield f"{where}: no known part"
    for sighting in found.sightings:
        pose = sighting.base_from_part or sighting.camera_from_part
        frame = "base" if sighting.base_from_part else "camera"
        yield (
            f"{where}: {label(sighting)}, p {sighting.probability:.3f}, in the {frame} at "
            f"{pose_text(pose, convention)}, ± {sighting.position_uncertainty * 1000:.2f} mm"
        )
        for other in sighting.alternatives:
            turned = " in another pose" if other.name == sighting.name else ""
            yield f"  or {other.name}{turned}, p {other.probability:.3f}"
        for name, mark in sighting.marks.items():
            miss = mark.expected_miss * 1000
            yield f"  {name}: flange at {pose_text(mark.base_from_flange, convention)}, ± {miss:.2f} mm"
    for stranger in found.strangers or ():
        (x, y, _), (length, width) = stranger.position * 1000, stranger.size * 1000
        height = f", {stranger.height * 1000:.0f} mm tall or more" if stranger.height else ""
        yield (
            f"{where}: something unknown, p {stranger.probability:.2f}, in the base at {x:z.0f}, {y:z.0f} mm, "
            f"within {length:.0f} × {width:.0f} mm{height}"
        )


def model_facts(model: Model) -> dict[str, str]:
    """What `cell show` says of a model, by heading."""
    above = DIRECTIONS @ model.rests[0, :3] > 0.3 if len(model.rests) == 1 else np.ones(len(DIRECTIONS), bool)
    return {
        "Part": model.name,
        "Size": " × ".join(f"{side * 1000:.1f}" for side in model.bounds[1] - model.bounds[0]) + " mm",
        "Components": _components_text(model),
        "Surface": _surface_text(model),
        "Symmetry": str(model.symmetry),
        "Seen from": f"{(model.scanned[above] >= 0.5).mean():.0%} of directions{'' if above.all() else ' above it'}",
        "Distance": f"{model.distance * 1000:.0f} mm, where a pixel is {model.resolution * 1000:.2f} mm",
        "First lay at": pose_text(model.base_from_part),
        **({"Marks": ", ".join(model.marks)} if model.marks else {}),
    }


def _components_text(model: Model) -> str:
    outline = len(model.outline_components.means)
    return f"{len(model.edges)} edges, {len(model.corners)} corners" + (f", {outline} of outline" if outline else "")


def _surface_text(model: Model) -> str:
    if model.mesh is None:
        return "not known; the convex hull of the edges stands in"
    colours = "without colours" if model.mesh.colours is None else "with colours"
    return f"{len(model.mesh.faces)} faces{' from a mesh' if model.from_cad else ''}, {colours}"


def learned_facts(learned: Learned) -> dict[str, str]:
    """`model_facts`, and how the model was learned."""
    facts = model_facts(learned.model)
    if learned.views:
        facts["Learned from"] = f"{learned.views} views in {counted(learned.scans, 'scan')}, in {learned.seconds:.1f} s"
    for number, check in enumerate(learned.checks, 1):
        facts["Found again" if len(learned.checks) == 1 else f"Scan {number} found"] = str(check)
    if error := learned.arm_error:
        facts["Arm's error"] = f"{error.position * 1000:.2f} mm and {np.degrees(error.angle):.3f}° an axis"
    return facts


def calibration_facts(calibration: "Calibration") -> dict[str, str]:
    """A calibration's main figures, by heading."""
    facts = {"Focal length": f"{calibration.lens.focal:.1f} px"}
    if calibration.table_z is not None:
        facts["Table height"] = f"{calibration.table_z * 1000:z.2f} mm"
    if verdict := calibration.verdict:
        facts["Held-out error"] = f"{verdict.held_out_error * 1000:.2f} mm, {verdict.views} views"
        facts["In the base, 95%"] = f"within {verdict.base_uncertainty * 1000:.2f} mm"
    return facts


def comparison_text(tally: "Comparison") -> str:
    """A replay's differences in one sentence."""
    changed = f"{tally.differing} of {counted(tally.compared, 'result')} changed"
    if tally.differing and tally.position <= tally.tolerance.position and tally.angle <= tally.tolerance.angle:
        return f"{changed}, though no pose moved"
    return f"{changed}; the largest differences are {tally.position * 1000:.3f} mm and {np.degrees(tally.angle):.3f}°"


def as_table(facts: dict[str, str]) -> str:
    """Two aligned columns."""
    width = max(map(len, facts))
    return "\n".join(f"{key:{width}}  {value}" for key, value in facts.items())


def picked_text(picked: Picked) -> str:
    """Where a part was put, and how far off it is seen."""
    placed = picked.placed
    where = f"in {picked.place}" if picked.place else "back"
    if placed.miss is None or placed.turn is None:
        return f"Put {placed.name} {where}. The camera cannot make it out there, so it was not checked."
    return (
        f"Put {placed.name} {where}; it is seen {placed.miss * 1000:.1f} mm and {math.degrees(placed.turn):.1f}° off."
    )
