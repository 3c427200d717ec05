"""What calibrating finds out, and its file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.core.files import atomic_write
from cell.geometry.frame import ArmError, Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose

FORMAT_VERSION: Final = 1
_HEADER = """\
# Written by `cell calibrate`. Metres, radians and seconds, unless a name says pixels.
# a_from_b is a 4×4 matrix that maps b's coordinates to a's. Camera axes: x right, y down, z forward.
"""


@dataclass(frozen=True)
class Verdict:
    """How good a calibration is. Errors are root mean squares, and uncertainties one standard deviation."""

    views: int
    working_distance: float
    held_out_error: float
    """How far from its true place the arm and the camera put the board, in a view left out of the fit."""
    held_out_pixels: float
    corner_noise_pixels: float
    base_uncertainty: float
    """How far off a point on the table may be in the base frame, with what no picture can reveal."""
    uncertainty: Mapping[str, float] = field(default_factory=dict)
    dropped_views: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera on an arm. Only the lens and the mount are needed; the rest is known once `cell calibrate` has run."""

    lens: Lens
    flange_from_camera: Pose
    base_from_table: Pose | None = None
    """The table is this frame's plane z = 0, with z up; its origin is where the board's middle lay."""
    joint_offsets: tuple[float, ...] = ()
    """Each joint's true position less its reported one."""
    arm_error: ArmError | None = None
    """What remains of the error in a camera pose."""
    camera_delay: float = 0.0
    """A picture stamped t shows the world at t - camera_delay."""
    verdict: Verdict | None = None

    @property
    def table_z(self) -> float | None:
        return float(self.base_from_table.translation[2]) if self.base_from_table else None

    def corrected_joints(self, reported: Array) -> Array:
        """Where the joints truly are. The flange's pose is the chain's at these."""
        if self.joint_offsets and len(self.joint_offsets) != len(reported):
            raise InputError(
                f"The calibration is for an arm of {len(self.joint_offsets)} joints, and this one has {len(reported)}. "
                "Run `cell calibrate` on this arm."
            )
        return reported + np.array(self.joint_offsets or 0.0)

    def apply(self, frame: Frame) -> Frame:
        """Give a frame this lens and, if it has the flange's pose, the camera's."""
        base_from_camera = frame.base_from_flange @ self.flange_from_camera if frame.base_from_flange else None
        return replace(frame, lens=self.lens, base_from_camera=base_from_camera, arm_error=self.arm_error)

    def as_document(self) -> dict[str, Any]:
        """The file's content, as plain lists and numbers."""
        return _Document(
            kind="calibration",
            format_version=FORMAT_VERSION,
            lens=self.lens,
            flange_from_camera=self.flange_from_camera.matrix.tolist(),
            base_from_table=self.base_from_table.matrix.tolist() if self.base_from_table else None,
            joint_offsets=self.joint_offsets,
            arm_error=self.arm_error,
            camera_delay=self.camera_delay,
            verdict=self.verdict,
        ).model_dump(mode="json", exclude_none=True)

    @classmethod
    def from_document(cls, content: Any) -> Calibration:
        """The reverse of `as_document`."""
        return _Document.model_validate(content).calibration()

    def save(self, path: Path) -> None:
        text = yaml.safe_dump(self.as_document(), sort_keys=False, default_flow_style=None, width=120)
        with atomic_write(Path(path)) as file:
            file.write((_HEADER + text).encode())

    @classmethod
    def load(cls, path: Path) -> Calibration:
        try:
            return cls.from_document(yaml.safe_load(Path(path).read_bytes()))
        except (OSError, yaml.YAMLError, ValidationError) as error:
            raise InputError(f"Cannot read the calibration {path}: {error}. Run `cell calibrate`.") from error


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: Literal["calibration"]
    format_version: Literal[1]
    lens: Lens
    flange_from_camera: list[tuple[float, float, float, float]]
    base_from_table: list[tuple[float, float, float, float]] | None = None
    joint_offsets: tuple[float, ...] = ()
    arm_error: ArmError | None = None
    camera_delay: float = 0.0
    verdict: Verdict | None = None

    def calibration(self) -> Calibration:
        return Calibration(
            lens=self.lens,
            flange_from_camera=Pose.from_matrix(self.flange_from_camera),
            base_from_table=Pose.from_matrix(self.base_from_table) if self.base_from_table else None,
            joint_offsets=self.joint_offsets,
            arm_error=self.arm_error,
            camera_delay=self.camera_delay,
            verdict=self.verdict,
        )
