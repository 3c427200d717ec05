"""How far a job's results are from the recorded ones."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.model import Model

if TYPE_CHECKING:
    from cell.calibration.calibration import Calibration
    from cell.inspection.result import Inspection

Part = Mapping[str, Any]
MOST_EXAMPLES = 10
MOST_OF_A_MODEL = 95  # percent; rounding on another processor can add or drop a stray piece


@dataclass(frozen=True)
class Tolerance:
    """How far a replayed result may differ: metres, radians and probability."""

    position: float = 1e-4
    angle: float = math.radians(0.1)
    probability: float = 0.05

    def __post_init__(self) -> None:
        if not all(value >= 0 for value in vars(self).values()):
            raise InputError("A tolerance must be a number, zero or more.")


@dataclass
class Comparison:
    """A running tally. `position`, `angle` and `probability` are the largest differences so far."""

    tolerance: Tolerance = field(default_factory=Tolerance)
    most_examples: int = MOST_EXAMPLES
    compared: int = 0
    differing: int = 0
    position: float = 0.0
    angle: float = 0.0
    probability: float = 0.0
    examples: list[str] = field(default_factory=list)

    def add_frame(
        self, index: int, then: Sequence[Part], now: Sequence[Part], strangers: tuple[int, int] = (0, 0)
    ) -> None:
        """Parts as in `found_line`. Each recorded one is paired with the nearest of its name.

        `strangers` counts the unknown things, then and now.
        """
        left, faults = list(now), []
        for old in then:
            pose = Pose(np.array(old["camera_from_part"], float))
            namesakes = [i for i, new in enumerate(left) if new["name"] == old["name"]]
            if not namesakes:
                faults.append(f"{old['name']} is no longer found")
                continue
            new = left.pop(min(namesakes, key=lambda i: _gap(pose, left[i]["camera_from_part"])))
            # What a robot acts on is the pose in the base, which a changed hand-eye transform moves alone.
            keys = [key for key in ("camera_from_part", "base_from_part") if key in old and key in new]
            shift, turn = np.max([_gap(Pose(np.array(old[key], float)), new[key]) for key in keys], axis=0).tolist()
            faults += self._weigh(old["name"], shift, turn, abs(new["probability"] - old["probability"]))
            if new.get("id") != old.get("id"):
                faults.append(f"{old['name']} has the id {new.get('id')}, not {old.get('id')}")
        faults += [f"{new['name']} is new" for new in left]
        if strangers[0] != strangers[1]:
            faults.append(f"the number of unknown things is {strangers[1]}, not {strangers[0]}")
        self._count([f"frame {index}: {fault}" for fault in faults])

    def add_model(self, then: Mapping[str, Any], now: Model, surface_then: Mesh | None = None) -> None:
        """`then` as in `model_line`. Edges and surfaces are compared where they lie in the base."""
        base_from_part, faults = Pose(np.array(then["base_from_part"], float)), []
        old, new = base_from_part.apply(np.reshape(then["edges"], (-1, 2, 3))), now.base_from_part.apply(now.edges)
        if len(old) and len(new):
            gap = _mutual_gap(_to_edges(old, new), _to_edges(new, old))
            faults += self._weigh(f"the model of {len(new)} edges ({len(old)} before)", gap)
        elif len(old) or len(new):
            faults.append(f"the model has {len(new)} edges, not {len(old)}")
        if surface_then:
            before, after = surface_then.moved(base_from_part), now.surface.moved(now.base_from_part)
            faults += self._weigh("the surface", _mutual_gap(_to_surface(before, after), _to_surface(after, before)))
        faults += self._weigh("the part's frame", *_gap(base_from_part, now.base_from_part))
        if then["symmetry"] != str(now.symmetry):
            faults.append(f"the symmetry is {now.symmetry}, not {then['symmetry']}")
        self._count(faults)

    def add_calibration(self, then: Calibration, now: Calibration) -> None:
        """Compare two calibrations' hand-eye transforms, rays and tables."""
        pixels = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2), axis=-1) * (then.lens.width, then.lens.height)
        bend = np.linalg.norm(now.lens.rays(pixels) - then.lens.rays(pixels), axis=-1)
        faults = self._weigh("the camera's mount", *_gap(then.hand_eye, now.hand_eye))
        faults += self._weigh("the intrinsics", 0.0, float(np.nanmax(bend)))
        self._count(faults + self._weigh("the table", abs((now.table_z or 0) - (then.table_z or 0))))

    def add_inspection(self, then: Inspection, now: Inspection) -> None:
        """Each recorded difference is paired with the nearest."""
        faults = [f"the verdict is {now.verdict}, not {then.verdict}"] * (now.verdict != then.verdict)
        if len(now.differences) != len(then.differences):
            faults.append(f"there are {len(now.differences)} differences, not {len(then.differences)}")
        for number, old in enumerate(then.differences if now.differences else (), 1):
            gap = min(max(math.dist(old.place, new.place), abs(old.size - new.size)) for new in now.differences)
            faults += self._weigh(f"difference {number}", gap)
        if then.base_from_part and now.base_from_part:
            faults += self._weigh(then.name, *_gap(then.base_from_part, now.base_from_part))
        self._count(faults)

    def _weigh(self, what: str, position: float, angle: float = 0.0, probability: float = 0.0) -> list[str]:
        self.position, self.angle = max(self.position, position), max(self.angle, angle)
        self.probability, allowed = max(self.probability, probability), self.tolerance
        if position <= allowed.position and angle <= allowed.angle and probability <= allowed.probability:
            return []
        chance = f", and by {probability:.3f} in probability" if probability > allowed.probability else ""
        return [f"{what} differs by {position * 1000:.3f} mm and {math.degrees(angle):.3f}°{chance}"]

    def _count(self, faults: list[str]) -> None:
        self.compared, self.differing = self.compared + 1, self.differing + bool(faults)
        self.examples += faults[: self.most_examples - len(self.examples)]


def _gap(one: Pose, other: Pose) -> tuple[float, float]:
    if np.array_equal(one.matrix, other.matrix):  # exactly zero, so that a tolerance of zero can hold
        return 0.0, 0.0
    return math.dist(one.translation, other.translation), (one.inverse() @ other).angle


def _mutual_gap(there: Array, back: Array) -> float:
    return max(float(np.percentile(distances, MOST_OF_A_MODEL)) for distances in (there, back))


def _to_surface(mesh: Mesh, other: Mesh) -> Array:
    """From the middle of each face to the plane of the other's face whose middle is nearest."""
    from scipy.spatial import KDTree  # slow to load

    middles, centres = mesh.triangles.mean(axis=1), other.triangles.mean(axis=1)
    near = KDTree(centres).query(middles)[1]
    return np.abs(((middles - centres[near]) * other.normals[near]).sum(axis=1))


def _to_edges(segments: Array, others: Array) -> Array:
    """From the middle of each of (N, 2, 3) segments to the nearest of the others."""
    from scipy.spatial import KDTree  # slow to load

    middles, centres = segments.mean(axis=1), others.mean(axis=1)
    near = KDTree(centres).query(middles, range(1, min(len(others), 4) + 1))[1]
    offsets, spans = middles[:, None] - centres[near], (others[:, 1] - others[:, 0])[near]
    along = ((offsets * spans).sum(axis=2) / np.maximum((spans * spans).sum(axis=2), 1e-18)).clip(-0.5, 0.5)
    return np.linalg.norm(offsets - along[..., None] * spans, axis=2).min(axis=1)
