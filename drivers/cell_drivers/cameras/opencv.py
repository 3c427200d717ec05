"""USB cameras and network streams, through OpenCV.

Its queues serve sharp images of the previous viewpoint, and an unplugged camera may repeat its last ones for ever.
So frames are thrown away until one has to be waited for, and none is accepted twice.
"""

import os
import sys
import threading
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from cell.core.clock import Clock
from cell.core.errors import DeviceError
from cell.station.camera import DEVICE_LATENCY, Picture
from cell.station.sections import CameraSettings

Result = TypeVar("Result")

QUEUE = 5
LONGEST_BACKLOG = 3000
STALL = 2.0
"""A frame that took this many seconds may be an old one, passed off as new after a time-out."""
FROZEN = 3.0
STREAM_LATENCY = 1.0


class _DroppedError(Exception):
    """A read failed or stalled, so whatever is queued is suspect."""


class OpenCvCamera:
    """A USB webcam or a network stream. Every call into OpenCV has a deadline."""

    read_deadline, open_deadline = 15.0, 60.0

    def __init__(self, settings: CameraSettings, clock: Clock, capture: Callable[..., Any] = cv2.VideoCapture) -> None:
        self.settings, self.clock, self._new_capture = settings, clock, capture
        self._is_stream = "://" in settings.source
        # A stream's address may hold a password, which must not reach a message.
        self._name = settings.source.rpartition("@")[2].partition("?")[0]
        usual = STREAM_LATENCY if self._is_stream else DEVICE_LATENCY
        self._latency = usual if settings.latency_ms is None else settings.latency_ms / 1000
        self.exposures: Sequence[float] = (
            list(range(-12, -4)) if sys.platform == "win32" else np.geomspace(3, 320, 19).round().tolist()
        )
        self._capture: Any = None
        self._lock, self._seen = threading.RLock(), deque[int](maxlen=64)
        self._controls: dict[str, float] = {}
        self._arrived = -np.inf

    def open(self) -> None:
        """Open the device with autofocus off, and restore the focus and the exposure."""
        with self._lock:
            self.close()
            # macOS asks for permission only from the main thread.
            self._capture = (
                self._opened() if sys.platform == "darwin" else self._within(self.open_deadline, self._opened)
            )
            try:
                # Only now: Media Foundation takes this 0 for a position of the focus too.
                self._within(self.open_deadline, self._capture.set, cv2.CAP_PROP_AUTOFOCUS, 0)
                self.set_controls(**self._controls)
                self._within(self.open_deadline, self._capture.grab)  # the first frame may be slow
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Free the device, even if it has stalled."""
        with self._lock:
            capture, self._capture = self._capture, None
            if capture is not None:
                with suppress(DeviceError):
                    self._within(self.read_deadline, capture.release)

    def newest(self) -> Picture:
        """The latest image, past any that were queued."""
        return self._picture(-np.inf)

    def fresh(self) -> Picture:
        """An image that arrived at least the camera's latency after this call."""
        return self._picture(self.clock.now() + self._latency)

    def set_controls(self, focus: float | None = None, exposure: float | None = None) -> None:
        """In the device's own units. They are kept for when it is opened again."""
        with self._lock:
            put = partial(self._within, self.open_deadline, self._open_capture().set)
            if focus is not None:
                self._controls["focus"] = focus
                put(cv2.CAP_PROP_FOCUS, focus)
            if exposure is not None:
                self._controls["exposure"] = exposure
                put(cv2.CAP_PROP_AUTO_EXPOSURE, 1 if self._capture.getBackendName() == "V4L2" else 0)  # manual
                put(cv2.CAP_PROP_EXPOSURE, exposure)

    @staticmethod
    def attached() -> dict[str, str]:
        """Linux's video devices: the name of each, by its most stable path."""
        stable = {link.resolve().name: str(link) for link in Path("/dev/v4l/by-id").glob("*-index0")}
        found = {}
        for node in sorted(Path("/sys/class/video4linux").glob("video*")):
            with suppress(OSError):
                if (node / "index").read_text().strip() == "0":  # the other nodes carry metadata
                    found[stable.get(node.name, f"/dev/{node.name}")] = (node / "name").read_text().strip()
        return found

    def _opened(self) -> Any:
        source = self.settings.source
        # Left to itself, OpenCV may open a Linux device through FFmpeg, which can set neither size nor controls.
        is_v4l2 = sys.platform == "linux" and (source.isdecimal() or source.startswith("/dev/"))
        capture = self._new_capture(
            int(source) if source.isdecimal() else source, cv2.CAP_V4L2 if is_v4l2 else cv2.CAP_ANY
        )
        if not capture.isOpened():
            raise DeviceError(self._why_not_open())
        if not self._is_stream:
            size = [(cv2.CAP_PROP_FRAME_WIDTH, self.settings.width), (cv2.CAP_PROP_FRAME_HEIGHT, self.settings.height)]
            codec = (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            rate = (cv2.CAP_PROP_FPS, self.settings.fps)
            for setting in [rate, *size, codec] if capture.getBackendName() == "DSHOW" else [codec, *size, rate]:
                capture.set(*setting)
        return capture

    def _why_not_open(self) -> str:
        source = self.settings.source
        if source.startswith("/dev/") and Path(source).exists() and not os.access(source, os.R_OK | os.W_OK):
            return f"You have no permission to open {source}. Run `sudo usermod -aG video $USER` and log in again."
        found = ", ".join(f"{path} ({name})" for path, name in self.attached().items()) or "none"
        return (
            f"The camera {self._name} cannot be opened. Plug it in, close other programs that use it, "
            f"or change camera.source. Cameras found: {found}."
        )

    def _open_capture(self) -> Any:
        if self._capture is None:
            raise DeviceError(f"The camera {self._name} is not open. Check its cable, then start again.")
        return self._capture

    def _picture(self, not_before: float) -> Picture:
        with self._lock:
            for _ in range(2):
                try:
                    return self._within(
                        self.read_deadline + self._latency, self._read, self._open_capture(), not_before
                    )
                except _DroppedError:
                    self.open()
                    not_before = self.clock.now() + self._latency
        raise DeviceError(f"The camera {self._name} stalls or delivers no images. Check its cable and its power.")

    def _read(self, capture: Any, not_before: float) -> Picture:
        period, began = 1 / self.settings.fps, max(self.clock.now(), not_before)
        queued = min(QUEUE, (self.clock.now() - self._arrived) / period)
        decodes = capture.getBackendName() == "DSHOW"  # there, `grab` alone takes no frame
        for count in range(1, LONGEST_BACKLOG):
            asked = self.clock.now()
            delivered, image = capture.read() if decodes else (capture.grab(), None)
            self._arrived = self.clock.now()
            if not delivered or self._arrived - asked > STALL:
                raise _DroppedError
            waited = self._arrived - asked > min(period / 4, 0.005)
            if count <= int(queued) or (queued >= 1 and not waited) or self._arrived < not_before:
                continue
            if image is None and (image := capture.retrieve()[1]) is None:
                raise _DroppedError
            self._check_size(image)
            # A black or white image has no noise to tell it from the last, and the station names that fault better.
            if (digest := zlib.crc32(np.ascontiguousarray(image).data)) not in self._seen or not np.ptp(image):
                self._seen.append(digest)
                return Picture(image, self._arrived)
            if self._arrived - began > FROZEN:
                break
        raise DeviceError(f"The camera {self._name} is frozen: it repeats old images. Plug it in again.")

    def _check_size(self, image: Any) -> None:
        (height, width), wanted = image.shape[:2], self.settings
        if (width, height) != (wanted.width, wanted.height):
            raise DeviceError(
                f"The camera {self._name} delivers {width}×{height}, not the {wanted.width}×{wanted.height} of the "
                "settings. Check that it is the right camera, or set camera.width and camera.height to a size it has."
            )

    def _within(self, seconds: float, call: Callable[..., Result], *arguments: Any) -> Result:
        """OpenCV's calls can hang, and cannot be cancelled. A thread that does is left behind with its capture."""
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(call(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="camera", daemon=True).start()
        try:
            return outcome.result(seconds)
        except (TimeoutError, cv2.error) as error:
            raise DeviceError(f"The camera {self._name} does not answer. Plug it in again.") from error
        finally:
            if not outcome.done():
                self._capture = None
