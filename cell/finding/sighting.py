"""What locating and tracking report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cell.core.arrays import Array
from cell.geometry.pose import Pose

SURE = 0.9
"""The probability from which a robot acts on a sighting."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another explanation of the same edges: a near twin, or the same part turned."""

    name: str
    camera_from_part: Pose
    probability: float


@dataclass(frozen=True, eq=False)
class Mark:
    """A stored tool pose, carried to where the part is now."""

    base_from_flange: Pose
    expected_miss: float
    """The root mean square error of its position."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """A part that was found."""

    name: str
    camera_from_part: Pose
    probability: float
    """That it is this part at this pose, against every other model, every other pose, and "none of these"."""
    covariance: Array
    """6×6, of camera_from_part: translation, then rotation about the part's origin, in camera axes.

    A free axis has the variance π²/3.
    """
    matches: Mapping[int, float] = field(default_factory=dict, repr=False)
    """For each edge component that was looked for, the probability that an image edge is its own."""
    base_from_part: Pose | None = None
    base_covariance: Array | None = None
    """Likewise of base_from_part, in base axes, and with the arm's error."""
    id: int | None = None
    """Stays the same for as long as a tracker follows this part."""
    alternatives: tuple[Alternative, ...] = ()
    marks: Mapping[str, Mark] = field(default_factory=dict)
    time: float = 0.0
    """Of the frame that shows it."""
    velocity: Array | None = None
    """In tracking, from a part's second frame: metres a second of its origin, then radians a second about it.

    It is against the base, in the base's axes, if the camera's pose is known; otherwise against the camera.
    """
    visible: float | None = None
    """In locating: the share of the part that is within the image, and not hidden by another part that was found."""
    free: bool | None = None
    """In locating: whether none of the other parts that were found lies over it."""

    @property
    def position_uncertainty(self) -> float:
        """The root mean square error of the position: in the base where that is known, else in the camera."""
        covariance = self.covariance if self.base_covariance is None else self.base_covariance
        return float(covariance[:3, :3].trace() ** 0.5)
