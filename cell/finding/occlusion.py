"""How the parts in one image hide and cover one another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cell.core.arrays import Array
from cell.finding.sighting import Sighting
from cell.geometry.lens import Lens
from cell.geometry.raster import in_perspective, rasterise
from cell.mixture.model import Model

CELLS = 48  # across a part
LIKELY = 0.5  # the probability from which a part is taken to hide others
COVERED = 0.03  # the share of a part under others, up to which it lies free


def with_occlusion(sightings: Sequence[Sighting], models: Mapping[str, Model], lens: Lens) -> list[Sighting]:
    """With `visible`, and `free` as seen from above; or from the camera, where its pose is unknown."""
    meshes = [models[one.name].surface for one in sightings]
    seen = [in_perspective(models[one.name].surface.vertices, one.camera_from_part.matrix)[0] for one in sightings]
    above = [
        one.base_from_part.apply(mesh.vertices) if one.base_from_part else rays
        for one, mesh, rays in zip(sightings, meshes, seen, strict=True)
    ]
    faces, told = [mesh.faces for mesh in meshes], []
    for own, one in enumerate(sightings):
        others = [k for k, other in enumerate(sightings) if k != own and other.probability >= LIKELY]
        places, hidden = _covered(own, others, seen, faces)
        pixels = lens.project(np.column_stack([places, np.ones(len(places))]))
        shown = ~hidden & ((pixels >= 0) & (pixels < (lens.width, lens.height))).all(axis=1)
        under = _covered(own, others, above, faces)[1] if others else hidden
        told.append(
            replace(
                one, visible=float(shown.sum() / max(len(shown), 1)), free=bool(under.sum() <= COVERED * len(under))
            )
        )
    return told


def _covered(own: int, others: Sequence[int], vertices: Sequence[Array], faces: Sequence[Array]) -> tuple[Array, Array]:
    """(N, 2) places that one mesh covers, and at which of them another is nearer. Vertices are x, y and nearness."""
    low, high = vertices[own][:, :2].min(axis=0), vertices[own][:, :2].max(axis=0)
    cell, maps = (high - low).max() / CELLS, np.full((2, CELLS + 1, CELLS + 1), -np.inf, np.float32)
    for k in (own, *others):
        rasterise((vertices[k] - (*low, 0)) / (cell, cell, 1), faces[k], maps[int(k != own)])
    rows, columns = np.nonzero(np.isfinite(maps[0]))
    return low + cell * np.column_stack([columns, rows]), (maps[1] > maps[0])[rows, columns]
