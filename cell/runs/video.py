"""A video file as a run."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

import cv2

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.sensor import Sensor
from cell.runs.source import NOMINAL_RATE, Run

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}

log = logging.getLogger("cell")


class Video(Run):
    """The sensor's frames as they decode, with the video's own times.

    A rotation tag is ignored, as a photograph's is. Frames are counted and found by decoding: a video that was cut
    without re-encoding holds packets that never show, and seeking goes by time, which misses where the rate varies.
    """

    lens: Lens | None = None
    poses: Sequence[Pose] = ()
    """None, or one a frame."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._capture() as capture:
            if (first := capture.read()[1]) is None:
                raise self._undecodable(0)
            if (angle := capture.get(cv2.CAP_PROP_ORIENTATION_META)) > 0:
                log.warning(f"{path} has a rotation tag of {angle:g}°. It is ignored: calibrate on unturned frames.")
        self._sensor = Sensor.of([first], path)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        with self._capture() as capture:
            return sum(iter(capture.grab, False))

    def __iter__(self) -> Iterator[Frame]:
        return self._frames(0)

    def _read(self, index: int) -> Frame:
        if frame := next(self._frames(index), None):
            return frame
        raise self._undecodable(index)

    def _frames(self, start: int) -> Iterator[Frame]:
        with self._capture() as capture:
            for index, _ in islice(enumerate(iter(capture.grab, False)), start, None):
                if (image := capture.retrieve()[1]) is None:
                    raise self._undecodable(index)
                rate = capture.get(cv2.CAP_PROP_FPS) or NOMINAL_RATE
                time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or index / rate
                pose = self.poses[index] if self.poses else None
                yield Frame(self._sensor.developed(image), time, self.lens, pose, name=f"frame {index}")

    @contextmanager
    def _capture(self) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(str(self.path.absolute()))  # absolute, so that no name reads as an address
        try:
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
            yield capture
        finally:
            capture.release()

    def _undecodable(self, index: int) -> InputError:
        return InputError(f"Cannot decode frame {index} of {self.path}. It is damaged, or needs converting to MP4.")
