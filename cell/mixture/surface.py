"""The components that live on a part's surface: those of its outline, and those of its colours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.vectors import Vector, cross, dot
from cell.mixture.components import Components
from cell.mixture.directions import DIRECTIONS, turned_directions

AZIMUTHS = 32
LUMA = np.array([0.114, 0.587, 0.299], np.float32)  # the shares of blue, green and red
DARK = 30.0  # grey levels added to a luma, since black has no hue and no contrast
BROKEN_EDGE = 3.0  # times a drawing's spread, for a crease between two lit faces: real ones are rounded


class OutlineComponents(NamedTuple):
    """Gaussians where the surface can turn away from a camera: pieces of its convex, smooth mesh edges.

    One lies on the outline, or on an inner contour, when the camera sees one of its two faces and not the other.
    """

    means: Array
    tangents: Array
    lengths: Array
    spreads: Array
    """The standard deviation along the surface's normal."""
    sides: Array
    """(N, 2, 3) outward normals of the two faces."""
    clearance: Array
    """(N, AZIMUTHS) uint8: in 255ths, how free the way is along each direction in the tangent plane."""
    strands: Array
    """Neighbours that face the same way share a number, and stand together."""

    @classmethod
    def none(cls) -> OutlineComponents:
        """An empty table."""
        points, numbers = np.empty((0, 3)), np.empty(0)
        clearance = np.empty((0, AZIMUTHS), np.uint8)
        return cls(points, points, numbers, numbers, np.empty((0, 2, 3)), clearance, np.empty(0, np.int64))

    def where(self, chosen: Array) -> OutlineComponents:
        """Only these rows."""
        return OutlineComponents(*(column[chosen] for column in self))

    def moved(self, new_from_old: Pose) -> OutlineComponents:
        """In another frame. The clearance is counted from each one's own tangent, so it stays."""
        turn = new_from_old.rotation.T
        return self._replace(
            means=new_from_old.apply(self.means), tangents=self.tangents @ turn, sides=self.sides @ turn
        )


class Contours(NamedTuple):
    """All that may show as an edge in an image, laid out for kernels."""

    edges: Components
    outline: OutlineComponents
    planes: Array
    """(8, N) float32: both faces of each outline component, as n · x + d = 0."""
    centre: Array
    inner_spread: float
    """The factor on the spread of an edge between two faces that both show."""

    @classmethod
    def of(cls, edges: Components, outline: OutlineComponents, centre: Array, from_cad: bool) -> Contours:
        """Lay them out."""
        distances = -np.einsum("nsi,ni->ns", outline.sides, outline.means)
        planes = np.dstack([outline.sides, distances]).reshape(-1, 8)
        return cls(edges, outline, np.ascontiguousarray(planes.T, np.float32), centre, BROKEN_EDGE if from_cad else 1.0)


class ColourComponents(NamedTuple):
    """Gaussians in position and colour, spread evenly over the surface."""

    means: Array
    normals: Array
    colours: Array
    """(N, 3) blue, green and red, from 0 to 255."""
    scatters: Array
    """In grey levels: HINT for a colour that is known, or UNKNOWN if the part came without colours."""
    visibility: Array
    """(len(DIRECTIONS), N) uint8: in 255ths, how far nothing hides it from each direction."""

    @classmethod
    def none(cls) -> ColourComponents:
        """An empty table."""
        points = np.empty((0, 3))
        return cls(points, points, points, np.empty(0), np.empty((len(DIRECTIONS), 0), np.uint8))

    def moved(self, new_from_old: Pose) -> ColourComponents:
        """In another frame."""
        return self._replace(
            means=new_from_old.apply(self.means),
            normals=self.normals @ new_from_old.rotation.T,
            visibility=self.visibility[turned_directions(new_from_old.rotation)],
        )


UNKNOWN = 255.0


class Facets(NamedTuple):
    """A surface, laid out for rendering."""

    vertices: Array
    faces: Array
    normals: Array
    albedos: Array
    """Of each face, relative to the mean."""

    @classmethod
    def of(cls, mesh: Mesh | None, carved: bool) -> Facets:
        """A carved surface is rough, so its normals are evened."""
        if mesh is None:
            return cls(np.empty((0, 3)), np.empty((0, 3), np.int64), np.empty((0, 3)), np.empty(0))
        albedos = np.ones(len(mesh.faces)) if mesh.colours is None else (mesh.colours @ LUMA)[mesh.faces].mean(1) + DARK
        normals = mesh.vertex_normals[mesh.faces].mean(axis=1) if carved else mesh.normals
        vertices, faces = np.ascontiguousarray(mesh.vertices, float), np.ascontiguousarray(mesh.faces, np.int64)
        return cls(vertices, faces, np.ascontiguousarray(normals), albedos / np.average(albedos, weights=mesh.areas))


@inner
def azimuth_of(normal: Vector, tangent: Vector, direction: Vector) -> int:
    """The column of `clearance` for a direction near the tangent plane. A diamond stands for the circle."""
    cosine, sine = dot(direction, tangent), dot(direction, cross(normal, tangent))
    quarters = 1 - cosine / (abs(cosine) + abs(sine) + 1e-30)
    return int((quarters if sine >= 0 else 4 - quarters) * AZIMUTHS / 4) % AZIMUTHS
