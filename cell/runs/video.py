"""A video file as a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

import cv2

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.source import NOMINAL_RATE, Run

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}


class Video(Run):
    """Frames with the video's own times, and the given lens and poses: none, or one a frame."""

    def __init__(self, path: Path, lens: Lens | None = None, poses: Sequence[Pose] = ()) -> None:
        self.path, self._lens, self._poses = path, lens, poses
        self._read(0)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        """A header's count is only an estimate, so count the packets, without decoding them."""
        with self._capture() as capture:
            capture.set(cv2.CAP_PROP_FORMAT, -1)
            return sum(iter(capture.grab, False))

    def __iter__(self) -> Iterator[Frame]:
        with self._capture() as capture:
            for index in count():
                if not (frame := self._next_frame(capture, index)):
                    return
                yield frame

    def _read(self, index: int) -> Frame:
        with self._capture() as capture:
            if index:
                capture.set(cv2.CAP_PROP_POS_FRAMES, index)
            if frame := self._next_frame(capture, index):
                return frame
        raise InputError(f"Cannot decode frame {index} of {self.path}. It is damaged, or needs converting to MP4.")

    @contextmanager
    def _capture(self) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(str(self.path.absolute()))  # absolute, so that no name reads as an address
        try:
            yield capture
        finally:
            capture.release()

    def _next_frame(self, capture: cv2.VideoCapture, index: int) -> Frame | None:
        decoded, image = capture.read()
        if not decoded:
            return None
        time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or index / (capture.get(cv2.CAP_PROP_FPS) or NOMINAL_RATE)
        return Frame(image, time, self._lens, self._poses[index] if self._poses else None, name=f"frame {index}")
