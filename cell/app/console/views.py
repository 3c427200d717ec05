"""Results as the JSON values that the page shows. Numbers are worded here, as the commands word them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cell.app.wording import calibration_facts, label, model_facts, pose_text, position_doubt
from cell.core.arrays import Array
from cell.finding.sighting import Sighting
from cell.geometry.pose import Pose
from cell.mixture.directions import DIRECTIONS
from cell.mixture.model import Model
from cell.runs.formats.vendors import PoseFormat
from cell.station.arm import Reading
from cell.station.coverage import SIDES, Coverage
from cell.station.station import Station

THUMBNAIL_EDGES = 400


def cell_view(station: Station) -> dict[str, Any]:
    simulation = station.simulation
    return {
        "arm": station.settings.arm.driver,
        "manual": station.motion.manual,
        "calibration": calibration_facts(station.calibration) if station.calibration else None,
        "simulation": {"shapes": simulation.built_in, "parts": list(simulation.parts())} if simulation else None,
    }


def arm_view(station: Station, reading: Reading) -> dict[str, Any]:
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
    def placed(pose: Pose, doubt: float, frame: str = "") -> dict[str, str]:
        text = pose_text(pose, convention)
        return {"pose": (text.rpartition(" (")[0] if convention else text) + frame, "doubt": f"{doubt * 1000:.2f} mm"}

    for one in sightings:
        pose, frame = (one.base_from_part, "") if one.base_from_part else (one.camera_from_part, " in the camera")
        yield {"kind": "part", "name": label(one), "certainty": f"{one.probability:.1%}"} | placed(
            pose, position_doubt(one), frame
        )
        for other in one.alternatives:
            name = "or turned" if other.name == one.name else f"or {other.name}"
            yield {"kind": "alternative", "name": name, "certainty": f"{other.probability:.1%}"}
        for name, mark in one.marks.items():
            yield {"kind": "mark", "name": name} | placed(mark.base_from_flange, mark.expected_miss)


def part_view(model: Model) -> dict[str, Any]:
    edges = _in_radii(model)
    longest = np.argsort(-model.edge_components.lengths)[:THUMBNAIL_EDGES]
    return {"name": model.name, "size": model_facts(model)["Size"], "marks": list(model.marks), "edges": edges[longest]}


def scene(model: Model, views: Array | None = None, *, growing: bool = False) -> dict[str, Any]:
    """`views` are unit vectors towards the cameras, in the part's axes. A stored model knows them only roughly."""
    towards = DIRECTIONS[model.scanned >= 1] if views is None else views
    unseen = Coverage.of([Pose.from_translation(one) for one in towards]).unseen
    edges = _in_radii(model)
    return {
        "name": model.name,
        "size": model_facts(model)["Size"] if len(edges) else "",
        "edges": edges,
        "floor": edges[..., 2].min(initial=0),
        "views": towards.round(3),
        "counted": views is not None,
        "growing": growing,
        "sides": [{"name": side, "seen": side not in unseen} for side in SIDES],
    }


def _in_radii(model: Model) -> Array:
    return ((model.edges - model.centre) / max(model.diameter / 2, 1e-6)).round(3)
