"""A learned part, and its file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.files import load_archive, save_archive
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.mixture.components import Components
from cell.mixture.directions import DIRECTIONS
from cell.mixture.symmetry import Symmetry, least_displacements

KIND, FORMAT_VERSION = "part model", 1
MAX_COMPONENTS = 100_000
BOLD = 1500


@dataclass(frozen=True, eq=False)
class Model:
    """A Gaussian mixture in the part's frame. Its background component is measured afresh in each picture.

    That frame has the base's axes as the part lay in its first scan, and its origin in the middle of the footprint
    (of the bounding box, without a table).
    """

    name: str
    edge_components: Components
    corner_components: Components
    base_from_part: Pose
    """Where the part lay in its first scan."""
    distance: float
    """From which it was scanned."""
    resolution: float
    """Metres that a pixel covered there."""
    scanned: Array
    """For each of DIRECTIONS, how many views looked from about there."""
    rests: Array
    """(R, 4) planes n · x + d = 0 on which the part has been seen to rest, with n pointing up."""
    scale_error: float = 0.0
    """The standard deviation of the model's size, as a share of it."""
    frame_error: ArmError = field(default_factory=lambda: ArmError(0.0, 0.0))
    """How far the model as a whole may lie from where `base_from_part` says."""
    arm_error: ArmError = field(default_factory=lambda: ArmError(0.00015, 0.0005))
    """Of the arm that scanned it. It stands in where a frame does not state its own."""
    edge_shift: float = 0.0
    """Pixels by which the camera's gamma moves a sharp edge towards its dark side, for each unit of relative slope."""
    from_cad: bool = False
    """If so, the real part may bear print or machining marks that the model does not know."""
    symmetry: Symmetry = field(default_factory=Symmetry)
    marks: Mapping[str, Pose] = field(default_factory=dict)
    """part_from_flange, by name."""

    @property
    def edges(self) -> Array:
        """(N, 2, 3) segments that span the edge components."""
        return self.edge_components.segments

    @property
    def corners(self) -> Array:
        return self.corner_components.means

    @cached_property
    def bold_components(self) -> Components:
        """The edge components that a search can match from afar: fine detail fits anywhere until the pose is near."""
        return self.edge_components.on_longest_strands(BOLD)

    @cached_property
    def breadth(self) -> Array:
        """For each edge component, the share of all directions from which it shows."""
        return self.edge_components.detection.mean(axis=1) / 255

    @cached_property
    def bounds(self) -> Array:
        """(2, 3) least and greatest coordinates."""
        means = self.edge_components.means
        return np.array([means.min(axis=0), means.max(axis=0)]) if len(means) else np.zeros((2, 3))

    @cached_property
    def centre(self) -> Array:
        return self.bounds.mean(axis=0)

    @cached_property
    def diameter(self) -> float:
        """Of the sphere about `centre` that holds the part."""
        return 2 * float(np.linalg.norm(self.edge_components.means - self.centre, axis=1).max(initial=0))

    @cached_property
    def thickness(self) -> float:
        """The shortest side of its bounding box."""
        return float(np.ptp(self.bounds, axis=0).min())

    def centre_at(self, poses: Array) -> Array:
        """Where (..., 4, 4) poses put its centre."""
        return poses[..., :3, :] @ (*self.centre, 1)

    def apart(self, poses: Array, pose: Array) -> Array:
        """How far each of (N, 4, 4) poses moves the part from another pose, in diameters; symmetric ones not at all."""
        return least_displacements(poses, pose @ self.symmetry.turns, self._landmarks) / self.diameter

    @cached_property
    def _landmarks(self) -> Array:
        """The ends of a round part's axis, else of three axes."""
        arms = np.eye(3) if self.symmetry.axis is None else self.symmetry.axis[None]
        points = self.symmetry.centre if self.symmetry.axis is not None else self.centre
        return points + np.vstack([arms, -arms]) * self.diameter / 2

    def save(self, path: str | Path) -> None:
        arrays = {
            "name": self.name,
            **{f"edge_{key}": column for key, column in self.edge_components._asdict().items()},
            **{f"corner_{key}": column for key, column in self.corner_components._asdict().items()},
            "base_from_part": self.base_from_part.matrix,
            "distance": self.distance,
            "resolution": self.resolution,
            "scanned": self.scanned,
            "rests": self.rests,
            "scale_error": self.scale_error,
            "frame_error": astuple(self.frame_error),
            "arm_error": astuple(self.arm_error),
            "edge_shift": self.edge_shift,
            "from_cad": self.from_cad,
            "symmetry_turns": self.symmetry.turns,
            "symmetry_axis": np.zeros(3) if self.symmetry.axis is None else self.symmetry.axis,
            "symmetry_centre": self.symmetry.centre,
            "mark_names": np.array(list(self.marks), str),
            "mark_poses": np.reshape([pose.matrix for pose in self.marks.values()], (-1, 4, 4)),
        }
        save_archive(Path(path), KIND, FORMAT_VERSION, arrays)

    @classmethod
    def load(cls, path: str | Path) -> Model:
        arrays = load_archive(Path(path), KIND, FORMAT_VERSION)
        try:
            axis = _checked(arrays, "symmetry_axis", (3,))
            marks = zip(arrays["mark_names"].tolist(), _checked(arrays, "mark_poses", (-1, 4, 4)), strict=True)
            return cls(
                name=str(arrays["name"]),
                edge_components=_components(arrays, "edge"),
                corner_components=_components(arrays, "corner"),
                base_from_part=Pose(_checked(arrays, "base_from_part", (4, 4))),
                distance=float(_checked(arrays, "distance", (), least=1e-9)),
                resolution=float(_checked(arrays, "resolution", (), least=1e-12)),
                scanned=_checked(arrays, "scanned", (len(DIRECTIONS),), least=0),
                rests=_checked(arrays, "rests", (-1, 4)),
                scale_error=float(_checked(arrays, "scale_error", (), least=0)),
                frame_error=ArmError(*_checked(arrays, "frame_error", (2,), least=0).tolist()),
                arm_error=ArmError(*_checked(arrays, "arm_error", (2,), least=1e-12).tolist()),
                edge_shift=float(_checked(arrays, "edge_shift", ())),
                from_cad=bool(arrays["from_cad"]),
                symmetry=Symmetry(
                    _checked(arrays, "symmetry_turns", (max(len(arrays["symmetry_turns"]), 1), 4, 4)),
                    axis if axis.any() else None,
                    _checked(arrays, "symmetry_centre", (3,)),
                ),
                marks={str(name): Pose(matrix) for name, matrix in marks},
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it from a copy, or learn the part again."
            ) from error


def _components(arrays: Mapping[str, Array], kind: str) -> Components:
    count = len(arrays[f"{kind}_means"])
    if count > MAX_COMPONENTS:
        raise ValueError(f"it has {count} components, and the limit is {MAX_COMPONENTS}")
    components = Components(
        *(
            _checked(arrays, f"{kind}_{key}", (count, *like.shape[1:])).astype(like.dtype)
            for key, like in Components.none()._asdict().items()
        )
    )
    # Kernels do not check indices, so a file must not be able to steer them.
    return components._replace(
        weights=components.weights.clip(0, 1), strands=np.unique(components.strands, return_inverse=True)[1]
    )


def _checked(arrays: Mapping[str, Array], key: str, shape: tuple[int, ...], least: float = -np.inf) -> Array:
    """A size of -1 in `shape` allows any."""
    array = np.array(arrays[key], float, order="C")
    if not all(wanted in {-1, size} for size, wanted in zip(array.shape, shape, strict=True)):
        raise ValueError(f"{key} has the shape {array.shape}")
    if not (np.isfinite(array) & (array >= least)).all():
        raise ValueError(f"{key} is out of range")
    return array
