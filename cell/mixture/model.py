"""A part as the cell knows it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cell.core.arrays import Array
from cell.geometry.frame import ArmError
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.mixture.components import Components
from cell.mixture.directions import farthest_out, seen_from, turned_directions
from cell.mixture.model_file import load_fields, save_fields
from cell.mixture.silhouettes import Silhouettes
from cell.mixture.surface import UNKNOWN, ColourComponents, Contours, Facets, OutlineComponents
from cell.mixture.symmetry import (
    MEETS,
    MEETS_IF_CARVED,
    Symmetry,
    axis_of_revolution,
    distinct_poses,
    greatest_deviation,
    least_displacements,
)

BOLD = 1500
LANDMARKS = 12
AS_MADE = 0.002, 0.005  # diameters and radians by which the frame of a real part differs from that of its drawing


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
    """Of the arm that scanned it. The table is tried at this precision where a frame does not state its own."""
    edge_shift: float = 0.0
    """Pixels by which the camera's gamma moves a sharp edge towards its dark side, for each unit of relative slope."""
    from_cad: bool = False
    """If so, the real part may bear print or machining marks that the model does not know."""
    symmetry: Symmetry = field(default_factory=Symmetry)
    marks: Mapping[str, Pose] = field(default_factory=dict)
    """part_from_flange, by name."""
    mesh: Mesh | None = None
    """Its surface, if that is known. The outline and colour components lie on it."""
    outline_components: OutlineComponents = field(default_factory=OutlineComponents.none)
    colour_components: ColourComponents = field(default_factory=ColourComponents.none)
    silhouettes: Silhouettes = field(default_factory=Silhouettes.none)
    """From which its surface was carved."""
    other_rests: Array = field(default_factory=lambda: np.empty((0, 4)))
    """Like `rests`: the further planes on which its learned surface is stable, the likeliest first."""

    def moved(self, new_from_old: Pose) -> Model:
        """The same part in another frame of its own."""
        old_from_new = new_from_old.inverse()
        return replace(
            self,
            edge_components=self.edge_components.moved(new_from_old),
            corner_components=self.corner_components.moved(new_from_old),
            base_from_part=self.base_from_part @ old_from_new,
            scanned=self.scanned[turned_directions(new_from_old.rotation)],
            rests=self.rests @ old_from_new.matrix,
            other_rests=self.other_rests @ old_from_new.matrix,
            symmetry=self.symmetry.moved(new_from_old),
            marks={name: new_from_old @ mark for name, mark in self.marks.items()},
            mesh=self.mesh and self.mesh.moved(new_from_old),
            outline_components=self.outline_components.moved(new_from_old),
            colour_components=self.colour_components.moved(new_from_old),
            silhouettes=self.silhouettes.moved(new_from_old),
        )

    @cached_property
    def surface(self) -> Mesh:
        """A closed mesh in the part's frame: `mesh`, or else the convex hull of the edges."""
        if self.mesh is not None:
            return self.mesh
        from scipy.spatial import ConvexHull  # a model with a mesh opens sooner without scipy

        # Ends that coincide or line up exactly would give faces with no area, and so with no outside.
        ends = self.edges.reshape(-1, 3)
        hull = ConvexHull(ends + np.random.default_rng(0).normal(0, 1e-5 * self.diameter, ends.shape))
        faces = np.searchsorted(hull.vertices, hull.simplices)
        inward = (Mesh(hull.points, hull.simplices).normals * hull.equations[:, :3]).sum(axis=1) < 0
        return Mesh(hull.points[hull.vertices], np.where(inward[:, None], faces[:, ::-1], faces))

    @property
    def extremes(self) -> Array:
        """(N, 3) points that span the part."""
        return self.edge_components.means if self.mesh is None else self.mesh.vertices

    @property
    def edges(self) -> Array:
        """(N, 2, 3) segments that span the edge components."""
        return self.edge_components.segments

    @property
    def corners(self) -> Array:
        """(N, 3) points where edges meet."""
        return self.corner_components.means

    @cached_property
    def contours(self) -> Contours:
        """Its edge and outline components together."""
        return Contours.of(self.edge_components, self.outline_components, self.centre, self.from_cad)

    @cached_property
    def bold_contours(self) -> Contours:
        """Those that a search can match from afar: fine detail fits anywhere until the pose is near."""
        return self.contours._replace(edges=self.edge_components.on_longest_strands(BOLD))

    @cached_property
    def facets(self) -> Facets:
        """Its surface, for rendering; empty if it has none."""
        return Facets.of(self.mesh, self.is_carved)

    @property
    def is_carved(self) -> bool:
        """Whether its surface came from a scan."""
        return self.mesh is not None and not self.from_cad

    @property
    def is_rounded_scan(self) -> bool:
        """Whether it was scanned, and needs the outline of its surface as well as its edges."""
        return self.is_carved and len(self.outline_components.means) > 0

    @cached_property
    def has_colours(self) -> bool:
        """Whether its colours are known."""
        return bool((self.colour_components.scatters < UNKNOWN).any())

    @cached_property
    def frame_covariance(self) -> Array:
        """The frame's errors over steps. With a symmetry, a turn about an axis that is off adds as much again."""
        variances = np.repeat([self.frame_error.position, self.frame_error.angle], 3) ** 2
        variances += self.from_cad * np.repeat([AS_MADE[0] * self.diameter, AS_MADE[1]], 3) ** 2
        return np.diag(variances * (2 if self.symmetry.is_any else 1))

    def scanned_from(self, camera_from_part: Array) -> float:
        """How many views of its scans looked from about where this camera does."""
        return self.scanned[seen_from(self.centre, camera_from_part)]

    def pose_std(self, pose: Array, covariance: Array) -> float:
        """In diameters, the standard deviation of the point of the part that a pose's covariance leaves least sure."""
        return greatest_deviation(pose, covariance, self._landmarks) / self.diameter

    @cached_property
    def breadth(self) -> Array:
        """For each edge component, the share of all directions from which it shows."""
        return self.edge_components.detection.mean(axis=1) / 255

    @cached_property
    def bounds(self) -> Array:
        """(2, 3) least and greatest coordinates."""
        points = self.extremes
        return np.array([points.min(axis=0), points.max(axis=0)]) if len(points) else np.zeros((2, 3))

    @cached_property
    def centre(self) -> Array:
        """Of its bounding box."""
        return self.bounds.mean(axis=0)

    @cached_property
    def diameter(self) -> float:
        """Of the sphere about `centre` that holds the part."""
        return 2 * float(np.linalg.norm(self.extremes - self.centre, axis=1).max(initial=0))

    @cached_property
    def second_moments(self) -> Array:
        """(3, 3) covariance of the points of its surface, or else of its edges."""
        return np.cov((self.colour_components.means if self.mesh is not None else self.extremes).T)

    @cached_property
    def principal_box(self) -> Pose:
        """part_from_box, for the box that holds the part and has its principal axes, the shortest first."""
        axes = np.linalg.eigh(self.second_moments)[1]
        along = self.extremes @ axes
        return Pose.from_rotation(axes * np.linalg.det(axes), axes @ (along.min(axis=0) + along.max(axis=0)) / 2)

    @cached_property
    def near_axis(self) -> Array | None:
        """(2, 3) point and direction of an axis about which the surface is mostly, but not wholly, round."""
        if self.mesh is None or self.symmetry.axis is not None:
            return None
        return axis_of_revolution(
            self.colour_components.means,
            self.colour_components.normals,
            self.diameter,
            MEETS if self.from_cad else MEETS_IF_CARVED,
        )

    @cached_property
    def principal_extents(self) -> Array:
        """The sides of that box."""
        return np.ptp(self.extremes @ self.principal_box.rotation, axis=0)

    @cached_property
    def thickness(self) -> float:
        """The shortest side of its principal box."""
        return float(self.principal_extents.min())

    def centre_at(self, poses: Array) -> Array:
        """Where (..., 4, 4) poses put its centre."""
        return poses[..., :3, :] @ (*self.centre, 1)

    def apart(self, poses: Array, pose: Array) -> Array:
        """How far each of (N, 4, 4) poses moves the part from another pose, in diameters; symmetric ones not at all."""
        return least_displacements(poses, pose, self.symmetry.turns, self._landmarks) / self.diameter

    def distinct(self, poses: Array, least: float) -> Array:
        """Indices of the (N, 4, 4) poses that are over `least` diameters `apart` from all that were kept before."""
        return distinct_poses(poses, self.symmetry.turns, self._landmarks, least * self.diameter)

    @cached_property
    def _landmarks(self) -> Array:
        """The ends of a round part's axis; else the points that reach farthest in a few directions."""
        if self.symmetry.axis is not None:
            return self.symmetry.centre + np.outer([0.5, -0.5], self.symmetry.axis) * self.diameter
        return farthest_out(self.extremes, LANDMARKS)

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        save_fields(Path(path), {key.name: getattr(self, key.name) for key in fields(self)})

    @classmethod
    def load(cls, path: str | Path) -> Model:
        """Read a model file of this or an earlier format."""
        return cls(**load_fields(Path(path)))
