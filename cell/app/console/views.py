"""Results as the JSON values that the page shows. Numbers are worded here, as the commands word them."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cell.app.drawing import as_jpeg
from cell.app.inspecting import inspection_lines, inspection_title, telling_views
from cell.app.shading import lit_corners, portrait_camera, shaded
from cell.app.wording import calibration_facts, comparison_text, label, model_facts, pose_text
from cell.core.arrays import Array
from cell.core.words import counted
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.inspection.result import Inspection
from cell.jobs.replay import Replayed
from cell.mixture.directions import DIRECTIONS, SIDES
from cell.mixture.model import Model
from cell.runs.formats.vendors import PoseFormat
from cell.station.arm import Reading
from cell.station.coverage import Coverage
from cell.station.station import Station

THUMBNAIL_EDGES, THUMBNAIL_PIXELS = 400, 96
THUMBNAIL_VIEW = -2.17, 0.6  # azimuth and elevation, as the page first shows a model
THUMBNAIL_GROUND = (23, 17, 13)  # the page's --ground


def cell_view(station: Station) -> dict[str, Any]:
    """What the page shows of the cell: its arm, places, calibration and simulated table."""
    simulation = station.simulation
    return {
        "arm": station.settings.arm.driver,
        "manual": station.motion.manual,
        "gripper": bool(station.motion.gripper),
        "held": station.held,
        "places": list(station.settings.places),
        "calibration": calibration_facts(station.calibration) if station.calibration else None,
        "simulation": {"shapes": simulation.built_in, "parts": list(simulation.parts())} if simulation else None,
    }


def arm_view(station: Station, reading: Reading) -> dict[str, Any]:
    """A reading as the page shows it: the joints and the flange."""
    body, chain = station.layout.body, station.layout.chain
    shares = (reading.joints - chain.lower) / (chain.upper - chain.lower)
    flange = chain.forward(reading.joints)
    return {
        "moving": reading.moving,
        "joints": [
            {"name": name, "value": body.quote(i, reading.joints[i]), "share": np.nan_to_num(shares[i]).clip(0, 1)}
            for i, name in enumerate(chain.names)
        ],
        "flange": [f"{value * 1000:z.1f} mm" for value in flange.translation],
    }


def sighting_rows(sightings: Sequence[Sighting], convention: PoseFormat | None) -> Iterator[dict[str, str]]:
    """A table row for each sighting, and for its alternatives and marks."""

    def placed(pose: Pose, doubt: float, frame: str = "") -> dict[str, str]:
        text = pose_text(pose, convention)
        return {"pose": (text.rpartition(" (")[0] if convention else text) + frame, "doubt": f"{doubt * 1000:.2f} mm"}

    for one in sightings:
        pose, frame = (one.base_from_part, "") if one.base_from_part else (one.camera_from_part, " in the camera")
        yield {"kind": "part", "name": label(one), "certainty": f"{one.probability:.1%}"} | placed(
            pose, one.position_uncertainty, frame
        )
        for other in one.alternatives:
            name = "or turned" if other.name == one.name else f"or {other.name}"
            yield {"kind": "alternative", "name": name, "certainty": f"{other.probability:.1%}"}
        for name, mark in one.marks.items():
            yield {"kind": "mark", "name": name} | placed(mark.base_from_flange, mark.expected_miss)


def part_view(model: Model) -> dict[str, Any]:
    """Its thumbnail is a `picture` of its surface, or else its longest `edges`."""
    view = {"name": model.name, "size": model_facts(model)["Size"], "marks": list(model.marks)}
    if model.mesh is not None:
        image = shaded(model.mesh, *portrait_camera(model, *THUMBNAIL_VIEW, THUMBNAIL_PIXELS), THUMBNAIL_GROUND)
        return view | {"picture": base64.b64encode(as_jpeg(image)).decode()}
    longest = np.argsort(-model.edge_components.lengths)[:THUMBNAIL_EDGES]
    return view | {"edges": _in_radii(model, model.edges[longest])}


def scene(model: Model, state: str, views: Array | None = None) -> dict[str, Any]:
    """`state` says which version of the part this is. `views` are a scan's unit vectors to its cameras, in part axes.

    A stored model knows its views only roughly, so no side of it is called seen or unseen.
    """
    facts = model_facts(model) if len(model.extremes) else {}
    if views is None and model.from_cad:
        towards, legend, unseen = np.empty((0, 3)), "Made from a mesh", None
    elif views is None:
        towards, legend, unseen = DIRECTIONS[model.scanned >= 1], f"Seen from {facts.get('Seen from')}", None
    else:
        towards, legend = views, f"{counted(len(views), 'view')} taken"
        unseen = Coverage.of([Pose.from_translation(one) for one in views]).unseen
    return {
        "name": model.name,
        "about": " · ".join(filter(None, [facts.get("Size"), state])),
        **_looks(model),
        "floor": _in_radii(model, model.bounds)[0, 2],
        "views": towards.round(3),
        "legend": legend,
        "sides": SIDES,
        "unseen": unseen,
    }


def replay_report(replayed: Replayed) -> dict[str, Any]:
    """The verdict, and why each result differs."""
    tally, verdict = replayed.comparison, "different" if replayed.status else "the same"
    lines = [f"{replayed.path.name}: {comparison_text(tally)}."]
    # The page counts frames from 1.
    lines += [re.sub(r"(?<=^frame )\d+", lambda index: str(int(index[0]) + 1), line) for line in tally.examples]
    if len(tally.examples) == tally.most_examples:
        lines.append(f"Only the first {tally.most_examples} differences are listed.")
    return {"title": f"Replay: {verdict}", "good": not replayed.status, "lines": lines}


def inspection_report(inspection: Inspection) -> dict[str, Any]:
    """The verdict and its grounds. `frame` is the one to show first."""
    return {
        "title": inspection_title(inspection),
        "good": inspection.verdict == "pass",
        "bad": inspection.verdict == "fail",
        "lines": inspection_lines(inspection),
        "frame": next(iter(telling_views(inspection)), 0),
    }


def _looks(model: Model) -> dict[str, Any]:
    """Its `surface`, with the red, green and blue at each corner of each face; or else its `edges`."""
    if (mesh := model.mesh) is None:
        return {"edges": _in_radii(model, model.edges)}
    colours = lit_corners(mesh)[..., ::-1]
    return {"surface": {"vertices": _in_radii(model, mesh.vertices), "faces": mesh.faces, "colours": colours}}


def _in_radii(model: Model, points: Array) -> Array:
    return ((points - model.centre) / max(model.diameter / 2, 1e-6)).round(3)
