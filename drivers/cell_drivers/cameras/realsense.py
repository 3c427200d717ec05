"""The colour stream of a RealSense camera, with its factory intrinsics. Depth is not used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from cell.core.clock import Clock
from cell.core.errors import DeviceError, InputError
from cell.core.extras import import_extra
from cell.geometry.lens import Lens
from cell.runs.formats.lens_keys import LensKeys
from cell.station.camera import DEVICE_LATENCY, Picture
from cell.station.sections import CameraSettings

TIMEOUT_MS = 5000
EXPOSURE_SHARES = np.geomspace(0.02, 2, 19)
"""Of the sensor's default exposure. Most models count in 100 µs, and the D405 in microseconds."""


class RealSenseCamera:
    """`source` is the serial number."""

    def __init__(self, settings: CameraSettings, clock: Clock, context: Any = None) -> None:
        self.settings, self.clock, self._rs = settings, clock, _sdk()
        self.exposures: list[float] = []
        self._context, self._lock = context or self._rs.context(), threading.RLock()
        self._latency = DEVICE_LATENCY if settings.latency_ms is None else settings.latency_ms / 1000
        self._sensor: Any = None
        self._queue: Any = None
        self._lens: Lens | None = None

    def open(self) -> None:
        """Start the colour stream in the settings' mode, with automatic white balance off."""
        with self._lock, self._translated():
            self.close()
            sensor, profile = self._colour_stream(self._found())
            self._lens = _factory_lens(profile.get_intrinsics())
            sensor.open(profile)
            self._sensor, self._queue = sensor, self._rs.frame_queue(1)
            try:
                self._set(auto_exposure_priority=0, enable_auto_white_balance=0)  # or the rate and the colours drift
                if sensor.supports(self._rs.option.exposure):
                    span = sensor.get_option_range(self._rs.option.exposure)
                    values = np.clip(np.round(span.default * EXPOSURE_SHARES), span.min, span.max)
                    self.exposures = np.unique(values).tolist()
                sensor.start(self._queue)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Stop the stream, even if the camera was unplugged."""
        with self._lock:
            sensor, self._sensor = self._sensor, None
            for step in (sensor.stop, sensor.close) if sensor is not None else ():
                with suppress(RuntimeError):  # it was unplugged, or had not started
                    step()

    def newest(self) -> Picture:
        """The next image to arrive."""
        return self._picture(-np.inf)

    def fresh(self) -> Picture:
        """An image that arrived at least the camera's latency after this call."""
        return self._picture(self.clock.now() + self._latency)

    def set_controls(self, focus: float | None = None, exposure: float | None = None) -> None:
        """The focus is fixed at the factory."""
        if exposure is not None:
            with self._lock, self._translated():
                self._set(enable_auto_exposure=0, exposure=exposure)

    @staticmethod
    def attached() -> dict[str, str]:
        """The name of each camera, by serial number. Empty without the extra."""
        try:
            return {serial: name for serial, name, _ in _devices(_sdk().context())}
        except (InputError, RuntimeError):
            return {}

    def _picture(self, not_before: float) -> Picture:
        with self._lock, self._translated():
            self._open_sensor()
            self._queue.poll_for_frame()  # it has waited for who knows how long
            while True:
                frame = self._queue.wait_for_frame(TIMEOUT_MS)
                if (arrived := self.clock.now()) >= not_before:
                    return Picture(np.array(frame.get_data()), arrived, self._lens)  # a copy: the SDK reuses its own

    def _found(self) -> Any:
        devices = _devices(self._context)
        for serial, _, device in devices:
            if serial == self.settings.source:
                return device
        names = ", ".join(f"{serial} ({name})" for serial, name, _ in devices) or "none"
        raise DeviceError(
            f"There is no RealSense {self.settings.source}. Plug it in, or set camera.source to its serial number. "
            f"Cameras found: {names}."
        )

    def _colour_stream(self, device: Any) -> tuple[Any, Any]:
        modes = {}
        for sensor in device.query_sensors():
            for profile in sensor.get_stream_profiles():
                if (profile.stream_type(), profile.format()) == (self._rs.stream.color, self._rs.format.bgr8):
                    video = profile.as_video_stream_profile()
                    modes[video.width(), video.height(), video.fps()] = sensor, video
        width, height, fps = wanted = self.settings.width, self.settings.height, self.settings.fps
        if wanted not in modes:
            offered = ", ".join("{}×{} at {}".format(*mode) for mode in sorted(modes)) or "no colour"
            raise DeviceError(
                f"The camera {self.settings.source} has no {width}×{height} at {fps:g} frames a second. Change "
                f"camera.width, height and fps, or use a USB 3 port. It offers {offered}."
            )
        return modes[wanted]

    def _set(self, **values: float) -> None:
        sensor = self._open_sensor()
        for name, value in values.items():
            if sensor.supports(option := getattr(self._rs.option, name)):
                span = sensor.get_option_range(option)
                sensor.set_option(option, float(np.clip(value, span.min, span.max)))

    def _open_sensor(self) -> Any:
        if self._sensor is None:
            raise DeviceError(f"The camera {self.settings.source} is not open. Check its cable, then start again.")
        return self._sensor

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise DeviceError(
                f"The camera {self.settings.source} fails: {str(error).rstrip('.!')}. Check its cable, and close "
                "programs that use it."
            ) from error


def _sdk() -> Any:
    return import_extra("pyrealsense2", "realsense", "A RealSense camera")


def _devices(context: Any) -> list[tuple[str, str, Any]]:
    """Each one's serial number and name, and itself."""
    info = _sdk().camera_info
    return [(one.get_info(info.serial_number), one.get_info(info.name), one) for one in context.query_devices()]


def _factory_lens(intrinsics: Any) -> Lens:
    keys = {name: getattr(intrinsics, name) for name in ("fx", "fy", "ppx", "ppy", "coeffs")}
    known = LensKeys(keys | {"distortion_model": intrinsics.model.name})
    return Lens.from_matrix(intrinsics.width, intrinsics.height, known.matrix(), *known.distortion())
