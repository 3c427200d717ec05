"""The sections of `cell.yaml`, each checked on its own. People write millimetres and degrees; keys name their unit."""

from __future__ import annotations

import math
import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)

from cell.core.documents import choices
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.station.arm import NO_ARM, installed


def _not_metres(size: float) -> float:
    if 0 < size < 1:
        raise ValueError(f"That is under a millimetre. If it is metres, write {size * 1000:g}")
    return size


def _height_not_metres(height: float) -> float:
    if 0 < abs(height) < 1:
        raise ValueError(f"That is under a millimetre. If it is metres, write {height * 1000:g}; otherwise write 0")
    return height


def _not_all_metres(place: tuple[float, ...]) -> tuple[float, ...]:
    """A keep-out box given in metres would silently guard nothing."""
    if max(map(abs, place)) < 3 and any(value % 1 for value in place):
        raise ValueError(f"That looks like metres. If it is, write {[round(value * 1000) for value in place]}")
    return place


def _fit_for_a_file(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name.lower()):
        raise ValueError("It names files, so give up to 32 of a to z, digits, - and _, with a letter first")
    return name.lower()


Place = Annotated[float, Field(ge=-10_000, le=10_000)]
Size = Annotated[float, Field(ge=0, le=10_000), AfterValidator(_not_metres)]
Point = Annotated[tuple[Place, Place, Place], AfterValidator(_not_all_metres)]
Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]


class Section(BaseModel):
    """A section of `cell.yaml`. Unknown keys are refused, and a blank one counts as left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: Any) -> Any:
        """A key left blank counts as absent, and an absent section as empty, so that errors name the key to add."""
        return {key: value for key, value in values.items() if value is not None} if type(values) is dict else values


def _driver_in(group: str, name: str) -> str:
    if name.lower() not in (names := sorted(installed(group).names)):
        raise ValueError(choices(name, names))
    return name.lower()


class ArmSection(Section):
    """Any other key is the driver's."""

    model_config = ConfigDict(extra="allow")

    driver: Annotated[
        str, AfterValidator(lambda name: NO_ARM if name.lower() == NO_ARM else _driver_in("cell.arms", name))
    ]
    manual: bool = False


class CameraSettings(Section):
    """The section `camera`, or one of `cameras`."""

    driver: Annotated[str, AfterValidator(lambda name: _driver_in("cell.cameras", name))] = "opencv"
    name: Annotated[str, AfterValidator(_fit_for_a_file)] = "main"
    mount: Literal["hand", "fixed"] = "hand"
    source: str
    width: int = Field(default=640, ge=64, le=8192)
    height: int = Field(default=480, ge=64, le=8192)
    fps: float = Field(default=30, ge=1, le=500)
    focus: float | None = None
    exposure: float | None = None
    latency_ms: Size | None = None
    field_of_view_deg: float = Field(default=55, ge=5, le=150)
    position_mm: Point
    radius_mm: Size = 25
    looks_along: Axis = "+z"
    picture_down: Axis = "+y"
    tilt_deg: float = Field(default=0, ge=-90, le=90)

    @model_validator(mode="after")
    def _axes_differ(self) -> Self:
        if self.looks_along[1] == self.picture_down[1]:
            raise ValueError("looks_along and picture_down must be two different axes")
        return self

    @property
    def rough_lens(self) -> Lens:
        """Intrinsics from the stated field of view, for planning."""
        focal = self.width / 2 / math.tan(math.radians(self.field_of_view_deg) / 2)
        return Lens(self.width, self.height, focal, focal, (self.width - 1) / 2, (self.height - 1) / 2)

    @property
    def rough_flange_from_camera(self) -> Pose:
        """The hand-eye transform from the stated position and axes, for planning."""
        down, forward = direction(self.picture_down), direction(self.looks_along)
        axes = np.column_stack([np.cross(down, forward), down, forward])
        tilt = Pose.from_rotvec((-math.radians(self.tilt_deg), 0, 0))
        return Pose.from_rotation(axes, np.divide(self.position_mm, 1000)) @ tilt


class HeldBoard(Section):
    """The plate that the flange holds while a fixed camera is calibrated."""

    pattern: str | None = None
    position_mm: Point
    faces: Axis
    radius_mm: Size = Field(gt=0)

    @property
    def flange_from_face(self) -> Pose:
        """A frame in the board's middle, whose z leaves the printed side."""
        middle = np.divide(self.position_mm, 1000)
        return Pose.looking_at(middle, middle + direction(self.faces))


class Tool(Section):
    """The section `tool`: a cylinder on the flange."""

    length_mm: Size
    radius_mm: Size
    points_along: Axis = "+z"


class GripperSection(Section):
    """Any other key is the driver's."""

    model_config = ConfigDict(extra="allow")

    driver: Annotated[str, AfterValidator(lambda name: _driver_in("cell.grippers", name))]


class PlaceSettings(Section):
    """Where parts are put down: a spot, or with a size, a patch of the table or a tray."""

    centre_mm: Annotated[tuple[Place, Place], AfterValidator(_not_all_metres)]
    size_mm: tuple[Size, Size] | None = None
    rim_mm: Size = 0
    floor_mm: Size = 0
    yaw_deg: float | None = Field(default=None, ge=-360, le=360)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.rim_mm and not self.size_mm:
            raise ValueError("A tray with a rim needs its inner size_mm")
        if self.size_mm and not all(self.size_mm):
            raise ValueError("size_mm must be above zero. For a single spot, leave it out")
        return self


class WorkArea(Section):
    """The section `work_area`: the table, and where parts may stand."""

    table_height_mm: Annotated[Place, AfterValidator(_height_not_metres)] | None = None
    centre_mm: Annotated[tuple[Place, Place], AfterValidator(_not_all_metres)]
    size_mm: tuple[Size, Size] = (120, 120)
    tallest_part_mm: Size = Field(gt=0)


class Scan(Section):
    """The section `scan`."""

    distance_mm: Size = Field(default=180, ge=20)
    views: int = Field(default=36, ge=3, le=500)
    lowest_deg: float = Field(default=20, ge=0, le=80)


class KeepOut(Section):
    """A box that the arm stays out of."""

    name: str = ""
    from_mm: Point
    to_mm: Point


class Safety(Section):
    """The section `safety`."""

    speed_percent: float = Field(default=20, ge=1, le=100)
    margin_mm: Size = Field(default=12, ge=3)
    uncalibrated_margin_mm: Size = Field(default=30, ge=10)
    wrist_roll_deg: float = Field(default=135, gt=0, le=360)
    joint_limits: dict[str, tuple[Place, Place]] = {}
    rest: tuple[Place, ...] | None = None
    keep_out: list[KeepOut] = Field(default=[], max_length=100)


class SimulationSettings(Section):
    """The section `simulation`. With it, no real device is opened."""

    grade: Literal["precise", "hobby"] = "precise"
    calibrated: bool = True
    seed: int = Field(default=0, ge=0)
    real_time: bool = False
    table: Literal["plain", "wood", "mat", "granite", "plate"] = "wood"
    part: Annotated[str, AfterValidator(lambda name: name if "." in name else name.lower())] | None = None
    fingers: bool = False
    colour: bool = False
    mount_error_mm: Size = 4
    mount_error_deg: float = Field(default=2, ge=0, le=45)
    focal_error_percent: float = Field(default=3, ge=-50, le=100)
    camera_delay_ms: Size = 30
    shutter_ms: Size = 0


def direction(axis: Axis) -> np.ndarray:
    """The unit vector for an axis such as `-y`."""
    return np.eye(3)["xyz".index(axis[1])] * (1 if axis[0] == "+" else -1)
