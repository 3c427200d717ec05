"""The type in which recordings, folders, live cells and the simulator all meet."""

import math
from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array, Image
from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose


@dataclass(frozen=True)
class ArmError:
    """How far a reported camera pose may be off: one standard deviation along, and about, each axis."""

    position: float
    angle: float

    def __post_init__(self) -> None:
        for name in ("position", "angle"):  # kernels take floats alone
            object.__setattr__(self, name, float(getattr(self, name)))


HOBBY_ARM = ArmError(0.0025, math.radians(0.6))
"""What poses are taken for when nothing vouches for them."""


@dataclass(frozen=True, eq=False)
class Frame:
    """An image and what is known about it. The base is the frame in which the part rests, turntables included."""

    image: Image
    time: float = 0.0
    lens: Lens | None = None
    base_from_camera: Pose | None = None
    base_from_flange: Pose | None = None
    joints: Array | None = None
    arm_error: ArmError | None = None
    mask: Array | None = None
    """True where the image shows the arm's own fingers, which no job should look at."""
    name: str = ""
    """What messages call this frame, such as its image's file name."""
    base_doubt: Array | None = None
    """The 6×6 covariance of the error that all of a calibration's poses share: a step about the base's origin."""
    camera: str = ""
    """Which camera took it, in a cell that has several."""

    def __post_init__(self) -> None:
        picture = f"The image {self.name}".strip()
        if self.image.dtype != np.uint8 or self.image.ndim < 2 or self.image.shape[2:] not in {(), (3,)}:
            raise InputError(f"{picture} is {self.image.dtype} {self.image.shape}; it must be 8-bit grey or colour.")
        height, width = self.image.shape[:2]
        if self.lens and (width, height) != (self.lens.width, self.lens.height):
            raise InputError(
                f"{picture} is {width}×{height}, but the intrinsics are for {self.lens.width}×{self.lens.height}. "
                "Use this camera's own calibration, or take the images at that size."
            )
        if self.mask is not None and self.mask.shape != (height, width):
            raise InputError(f"{picture} is {width}×{height}, but its mask has the shape {self.mask.shape}.")
        if self.arm_error and not all(0 <= error < math.inf for error in vars(self.arm_error).values()):
            raise InputError(f"{picture} has {self.arm_error}. Give metres and radians that are zero or more.")
        for pose in (self.base_from_camera, self.base_from_flange):
            if not isinstance(pose, Pose | None):
                raise InputError(f"{picture} has a {type(pose).__name__} as its pose. Pass `Pose.from_matrix(...)`.")
            if pose and not np.isfinite(pose.matrix).all():
                raise InputError(f"{picture} has NaN or infinity in its pose. Fix the pose, or leave the image out.")
