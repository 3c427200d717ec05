"""Basler's USB3 and GigE cameras, through pylon.

Each image is exposed on a software trigger, so none can be older than the call that asks for it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from cell.core.clock import Clock
from cell.core.errors import DeviceError, InputError
from cell.core.extras import import_extra
from cell.station.camera import Picture
from cell.station.sections import CameraSettings

TIMEOUT_MS = 5000
TRIES = 3
"""A GigE camera loses a packet now and then, and with it an image."""


class BaslerCamera:
    """`source` is the serial number or the user ID. Exposures are in microseconds."""

    def __init__(self, settings: CameraSettings, clock: Clock, transport: Any = None) -> None:
        """`transport` is one of pylon's transport layers. By default all are searched."""
        self.settings, self.clock, self._pylon = settings, clock, _pylon()
        self.exposures: list[float] = np.geomspace(100, 50_000, 25).round().tolist()
        self._transport = transport or self._pylon.TlFactory.GetInstance()
        self._converter, self._lock = self._pylon.ImageFormatConverter(), threading.RLock()
        self.device: Any = None
        """pylon's `InstantCamera` while it is open, for features that the cell does not set."""

    def open(self) -> None:
        """Find the camera, switch its automatic controls off, and arm the software trigger."""
        with self._lock, self._translated():
            self.close()
            self.device = self._pylon.InstantCamera(self._transport.CreateDevice(self._found()))
            try:
                self.device.Open()
                self._configure(self.device)
                self.device.StartGrabbing(self._pylon.GrabStrategy_OneByOne)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Free the camera, with its trigger switched off again."""
        with self._lock:
            device, self.device = self.device, None
            if device is not None:
                with suppress(DeviceError), self._translated():
                    device.StopGrabbing()
                    device.TriggerMode.TrySetValue("Off")  # or other programs would wait for images
                device.DestroyDevice()

    def fresh(self) -> Picture:
        """Trigger an exposure, and wait for its image."""
        with self._lock, self._translated():
            device = self._open_device()
            for _ in range(TRIES):
                while device.NumReadyBuffers.Value:  # one that came after its time-out
                    device.RetrieveResult(0).Release()
                device.WaitForFrameTriggerReady(TIMEOUT_MS, self._pylon.TimeoutHandling_ThrowException)
                device.ExecuteSoftwareTrigger()
                with device.RetrieveResult(TIMEOUT_MS, self._pylon.TimeoutHandling_ThrowException) as result:
                    arrived = self.clock.now()
                    if result.GrabSucceeded():
                        return Picture(self._converter.Convert(result).GetArray(), arrived)
                    cause = result.GetErrorDescription().rstrip(". ")
        raise DeviceError(f"The camera {self.settings.source} loses images: {cause}. Check its cable and packet size.")

    newest = fresh

    def set_controls(self, focus: float | None = None, exposure: float | None = None) -> None:
        """The focus is a ring on the lens."""
        if exposure is not None:
            with self._lock, self._translated():
                device = self._open_device()
                control = device.ExposureTime if device.ExposureTime.IsWritable() else device.ExposureTimeAbs
                control.Value = float(np.clip(exposure, control.Min, control.Max))

    @staticmethod
    def attached() -> dict[str, str]:
        """Those on USB. The network is searched only for a cell that has a Basler camera."""
        try:
            usb = _pylon().TlFactory.GetInstance().CreateTl("BaslerUsb")
        except InputError:
            return {}
        return {info.GetSerialNumber(): info.GetFriendlyName() for info in (usb.EnumerateDevices() if usb else ())}

    def _found(self) -> Any:
        cameras = self._transport.EnumerateDevices()
        for info in cameras:
            if self.settings.source in (info.GetSerialNumber(), info.GetUserDefinedName()):
                return info
        names = ", ".join(info.GetFriendlyName() for info in cameras) or "none"
        raise DeviceError(
            f"There is no Basler camera {self.settings.source}. Plug it in, or set camera.source to its serial number. "
            f"Cameras found: {names}."
        )

    def _configure(self, device: Any) -> None:
        for automatic in (device.ExposureAuto, device.GainAuto, device.BalanceWhiteAuto):
            automatic.TrySetValue("Off")
        for switch in (device.ReverseX, device.ReverseY, device.CenterX, device.CenterY):
            switch.TrySetValue(False)
        self._centre(device.Width, device.OffsetX, self.settings.width, "width")
        self._centre(device.Height, device.OffsetY, self.settings.height, "height")
        for trigger in device.TriggerSelector.GetSettableValues():
            device.TriggerSelector.Value = trigger
            device.TriggerMode.TrySetValue("Off")
        device.AcquisitionMode.TrySetValue("Continuous")
        device.TriggerSelector.Value = "FrameStart"
        device.TriggerSource.Value = "Software"
        device.TriggerMode.Value = "On"
        is_grey = device.PixelFormat.Value.startswith("Mono")
        self._converter.OutputPixelFormat = self._pylon.PixelType_Mono8 if is_grey else self._pylon.PixelType_BGR8packed

    def _centre(self, size: Any, offset: Any, wanted: int, key: str) -> None:
        """An image smaller than the sensor is cut from its middle, where the lens's axis is."""
        offset.Value = offset.Min
        if not size.Min <= wanted <= size.Max or (wanted - size.Min) % size.Inc:
            raise DeviceError(
                f"The camera {self.settings.source} has no {key} of {wanted}. Set camera.{key} to {size.Max}, or less "
                f"in steps of {size.Inc}."
            )
        size.Value = wanted
        offset.Value = offset.Max // 2 // offset.Inc * offset.Inc

    def _open_device(self) -> Any:
        if self.device is None:
            raise DeviceError(f"The camera {self.settings.source} is not open. Check its cable, then start again.")
        return self.device

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._pylon.GenericException as error:
            cause = str(error).partition(" : ")[0].rstrip(". ")
            raise DeviceError(
                f"The camera {self.settings.source} fails: {cause}. Check its cable, and close programs that use it."
            ) from error


def _pylon() -> Any:
    return import_extra("pypylon.pylon", "basler", "A Basler camera")
