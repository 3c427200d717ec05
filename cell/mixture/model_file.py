"""The model file: a model's fields as named arrays.

Format 1 had no surface, and no sides to its edges. Format 2 had no silhouettes, and no other rests.
"""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.files import load_archive, save_archive
from cell.geometry.frame import ArmError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.components import Components
from cell.mixture.directions import DIRECTIONS
from cell.mixture.silhouettes import Silhouettes
from cell.mixture.surface import ColourComponents, OutlineComponents
from cell.mixture.symmetry import Symmetry

KIND, FORMAT_VERSION = "part model", 3
MAX_COMPONENTS = 100_000

Table = TypeVar("Table", Components, OutlineComponents, ColourComponents)
_PLAIN = ("name", "distance", "resolution", "scanned", "rests", "scale_error", "edge_shift", "from_cad")
_NO_MESH = Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))


def save_fields(path: Path, fields: Mapping[str, Any]) -> None:
    """Write the fields of a `Model`."""
    symmetry, marks, mesh = fields["symmetry"], fields["marks"], fields["mesh"] or _NO_MESH
    arrays = {key: fields[key] for key in _PLAIN} | {
        "base_from_part": fields["base_from_part"].matrix,
        "other_rests": fields["other_rests"],
        "frame_error": astuple(fields["frame_error"]),
        "arm_error": astuple(fields["arm_error"]),
        "symmetry_turns": symmetry.turns,
        "symmetry_axis": np.zeros(3) if symmetry.axis is None else symmetry.axis,
        "symmetry_centre": symmetry.centre,
        "mark_names": np.array(list(marks), str),
        "mark_poses": np.reshape([pose.matrix for pose in marks.values()], (-1, 4, 4)),
        "surface_vertices": mesh.vertices,
        "surface_faces": mesh.faces,
        "surface_colours": np.empty((0, 3), np.uint8) if mesh.colours is None else mesh.colours,
    }
    for kind in ("edge", "corner", "outline", "colour"):
        arrays |= {f"{kind}_{key}": column for key, column in fields[f"{kind}_components"]._asdict().items()}
    arrays |= {f"silhouette_{key}": column for key, column in fields["silhouettes"]._asdict().items()}
    save_archive(path, KIND, FORMAT_VERSION, arrays)


def load_fields(path: Path) -> dict[str, Any]:
    """The fields of a `Model`. Kernels do not check indices, so a file must not be able to steer them."""
    arrays = load_archive(path, KIND, FORMAT_VERSION)
    try:
        if arrays["format_version"] == 1:
            sides = {f"{kind}_sides": np.zeros((len(arrays[f"{kind}_means"]), 2, 3)) for kind in ("edge", "corner")}
            return _shared_fields(arrays | sides)
        fields = _shared_fields(arrays) | {
            "mesh": _mesh(arrays),
            "outline_components": _table(arrays, "outline", OutlineComponents.none()),
            "colour_components": _table(arrays, "colour", ColourComponents.none()),
        }
        if fields["mesh"] and not len(arrays["colour_means"]):
            raise ValueError("its surface has no colour components")
        if arrays["format_version"] == 2:
            return fields
        return fields | {"silhouettes": _silhouettes(arrays), "other_rests": _checked(arrays, "other_rests", (-1, 4))}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy, or learn the part again.") from error


def _shared_fields(arrays: Mapping[str, Array]) -> dict[str, Any]:
    axis = _checked(arrays, "symmetry_axis", (3,))
    marks = zip(arrays["mark_names"].tolist(), _checked(arrays, "mark_poses", (-1, 4, 4)), strict=True)
    return {
        "name": str(arrays["name"]),
        "edge_components": _table(arrays, "edge", Components.none()),
        "corner_components": _table(arrays, "corner", Components.none()),
        "base_from_part": Pose(_checked(arrays, "base_from_part", (4, 4))),
        "distance": float(_checked(arrays, "distance", (), least=1e-9)),
        "resolution": float(_checked(arrays, "resolution", (), least=1e-12)),
        "scanned": _checked(arrays, "scanned", (len(DIRECTIONS),), least=0),
        "rests": _checked(arrays, "rests", (-1, 4)),
        "scale_error": float(_checked(arrays, "scale_error", (), least=0)),
        "frame_error": ArmError(*_checked(arrays, "frame_error", (2,), least=0).tolist()),
        "arm_error": ArmError(*_checked(arrays, "arm_error", (2,), least=1e-12).tolist()),
        "edge_shift": float(_checked(arrays, "edge_shift", ())),
        "from_cad": bool(arrays["from_cad"]),
        "symmetry": Symmetry(
            _checked(arrays, "symmetry_turns", (max(len(arrays["symmetry_turns"]), 1), 4, 4)),
            axis if axis.any() else None,
            _checked(arrays, "symmetry_centre", (3,)),
        ),
        "marks": {str(name): Pose(matrix) for name, matrix in marks},
    }


def _table(arrays: Mapping[str, Array], kind: str, empty: Table) -> Table:
    """Components of one kind, with the shapes and types of the `empty` ones."""
    count = len(arrays[f"{kind}_means"])
    if count > MAX_COMPONENTS:
        raise ValueError(f"it has {count} components, and the limit is {MAX_COMPONENTS}")
    columns = {
        key: _checked(arrays, f"{kind}_{key}", tuple(size or count for size in like.shape)).astype(like.dtype)
        for key, like in empty._asdict().items()
    }
    if "weights" in columns:
        columns["weights"] = columns["weights"].clip(0, 1)
    if "strands" in columns:
        columns["strands"] = np.unique(columns["strands"], return_inverse=True)[1]
    return empty._replace(**columns)


def _mesh(arrays: Mapping[str, Array]) -> Mesh | None:
    vertices = _checked(arrays, "surface_vertices", (-1, 3))
    faces = _checked(arrays, "surface_faces", (-1, 3), least=0).astype(np.int64)
    if not len(faces):
        return None
    if faces.max() >= len(vertices):
        raise ValueError("surface_faces is out of range")
    if not len(arrays["surface_colours"]):
        return Mesh(vertices, faces)
    return Mesh(vertices, faces, _checked(arrays, "surface_colours", vertices.shape, least=0).astype(np.uint8))


def _silhouettes(arrays: Mapping[str, Array]) -> Silhouettes:
    labels = np.ascontiguousarray(arrays["silhouette_labels"], np.uint8)
    if labels.ndim != 3 or min(labels.shape[1:]) < 2:
        raise ValueError(f"silhouette_labels has the shape {labels.shape}")
    projections = _checked(arrays, "silhouette_projections", (len(labels), 3, 4))
    return Silhouettes(labels, projections, _checked(arrays, "silhouette_pixels", (len(labels),), least=1e-12))


def _checked(arrays: Mapping[str, Array], key: str, shape: tuple[int, ...], least: float = -np.inf) -> Array:
    """A size of -1 in `shape` allows any."""
    array = np.array(arrays[key], float, order="C")
    if not all(wanted in {-1, size} for size, wanted in zip(array.shape, shape, strict=True)):
        raise ValueError(f"{key} has the shape {array.shape}")
    if not (np.isfinite(array) & (array >= least)).all():
        raise ValueError(f"{key} is out of range")
    return array
