"""The drivers of real cameras, against their makers' emulators. Nothing here looks for devices on the network."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from cell.core.clock import RealClock
from cell.core.errors import DeviceError, InputError
from cell.station.sections import CameraSettings
from cell_drivers.cameras import realsense
from cell_drivers.cameras.basler import BaslerCamera
from cell_drivers.cameras.opencv import OpenCvCamera
from cell_drivers.cameras.realsense import RealSenseCamera


def settings(source, **more):
    return CameraSettings(source=source, position_mm=(0, 0, 0), **{"width": 96, "height": 64} | more)


def opened_through_opencv(source):
    calls = []

    def capture(*arguments):
        calls.append(arguments)
        methods = {"isOpened": lambda: True, "getBackendName": lambda: "MSMF", "grab": lambda: True}
        return SimpleNamespace(set=lambda *setting: calls.append(setting), **methods)

    camera = OpenCvCamera(settings(source), RealClock(), capture)
    camera.open()
    return camera, calls


@pytest.mark.parametrize(
    ("platform", "source", "expected"),
    [
        ("linux", "/dev/video0", ("/dev/video0", cv2.CAP_V4L2)),
        ("linux", "2", (2, cv2.CAP_V4L2)),
        ("linux", "rtsp://camera/1", ("rtsp://camera/1", cv2.CAP_ANY)),
        ("win32", "2", (2, cv2.CAP_ANY)),
    ],
)
def test_a_linux_device_is_opened_through_v4l2(monkeypatch, platform, source, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert opened_through_opencv(source)[1][0] == expected


def test_setting_the_exposure_leaves_the_focus_alone():
    camera, calls = opened_through_opencv("0")
    camera.set_controls(focus=70)
    camera.set_controls(exposure=-6)
    focusing = [call for call in calls if call[0] in (cv2.CAP_PROP_AUTOFOCUS, cv2.CAP_PROP_FOCUS)]
    assert focusing == [(cv2.CAP_PROP_AUTOFOCUS, 0), (cv2.CAP_PROP_FOCUS, 70)]


def test_the_variable_against_slow_opening_is_set_before_opencv_loads():
    script = "import cell, os, sys; print('cv2' in sys.modules, os.getenv('OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS'))"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV")}
    assert subprocess.check_output([sys.executable, "-c", script], env=plain, text=True).split() == ["False", "0"]


@pytest.mark.parametrize(
    ("driver", "module", "extra"),
    [(BaslerCamera, "pypylon.pylon", "basler"), (RealSenseCamera, "pyrealsense2", "realsense")],
)
def test_a_missing_extra_is_named_and_lists_no_cameras(monkeypatch, driver, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert driver.attached() == {}
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        driver(settings("1"), RealClock())


@pytest.fixture
def basler(monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    emulator = pytest.importorskip("pypylon.pylon").TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    camera = BaslerCamera(settings("0815-0000"), RealClock(), emulator)
    yield camera
    camera.close()


def test_a_basler_takes_one_image_for_each_request(basler, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 64, 96), np.uint8)
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    basler.open()
    device = basler.device
    assert abs(2 * device.OffsetX.Value + 96 - device.WidthMax.Value) <= 2
    device.StopGrabbing()
    device.OffsetX.Value = device.OffsetY.Value = 0
    device.TestImageSelector.Value, device.ImageFileMode.Value, device.ImageFilename.Value = "Off", "On", str(tmp_path)
    device.StartGrabbing()
    np.testing.assert_array_equal([basler.fresh().image, basler.newest().image, basler.fresh().image], images)
    basler.set_controls(exposure=1234)
    assert device.ExposureTime.Value == 1234


def test_a_basler_retries_a_lost_image_and_names_many(basler):
    basler.open()
    basler.device.ForceFailedBufferCount.Value = 2
    basler.device.ForceFailedBuffer.Execute()
    assert basler.fresh().image.shape == (64, 96)
    basler.device.ForceFailedBufferCount.Value = 10
    basler.device.ForceFailedBuffer.Execute()
    with pytest.raises(DeviceError, match="loses images"):
        basler.fresh()


@pytest.mark.parametrize(
    ("change", "message"), [({"source": "7"}, "found: .*0815-0000"), ({"width": 8000}, "camera.width to 4096")]
)
def test_a_basler_names_what_it_has(basler, change, message):
    basler.settings = basler.settings.model_copy(update=change)
    with pytest.raises(DeviceError, match=message):
        basler.open()
    with pytest.raises(DeviceError, match="not open"):
        basler.fresh()


@pytest.fixture
def d455():
    """librealsense's software device. While it is `live`, each frame is as bright as `level` was 20 ms before."""
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    device, stream, intrinsics = rs.software_device(), rs.video_stream(), rs.intrinsics()
    device.register_info(rs.camera_info.serial_number, "0123")
    device.register_info(rs.camera_info.name, "D455")
    lens = {"width": 96, "height": 64, "fx": 58, "fy": 57, "ppx": 48.5, "ppy": 31}
    lens |= {"model": rs.distortion.inverse_brown_conrady, "coeffs": [-0.055, 0.065, -0.0007, 0.0006, -0.02]}
    mode = {"type": rs.stream.color, "fmt": rs.format.bgr8, "width": 96, "height": 64, "fps": 30, "bpp": 3}
    for target, values in ((intrinsics, lens), (stream, mode | {"intrinsics": intrinsics})):
        for name, value in values.items():
            setattr(target, name, value)
    sensor, span = device.add_sensor("RGB Camera"), rs.option_range()
    span.min, span.max, span.step, span.default = 1, 10_000, 1, 156
    sensor.add_option(rs.option.exposure, span)
    profile, stopped = sensor.add_video_stream(stream).as_video_stream_profile(), threading.Event()
    camera = RealSenseCamera(
        settings("0123", latency_ms=100), RealClock(), SimpleNamespace(query_devices=lambda: [device])
    )
    state = SimpleNamespace(rs=rs, camera=camera, sensor=sensor, intrinsics=intrinsics, level=10, stopped=stopped)

    def stream_frames():
        while True:
            frame = rs.software_video_frame()
            frame.bpp, frame.stride, frame.profile = 3, 3 * 96, profile
            frame.pixels = np.full((64, 96, 3), state.level, np.uint8)
            if stopped.wait(0.02):
                return
            sensor.on_video_frame(frame)

    camera.open()
    (thread := threading.Thread(target=stream_frames)).start()
    yield state
    stopped.set()
    thread.join()
    camera.close()


def test_a_realsenses_fresh_image_is_of_the_scene_after_the_call(d455):
    assert d455.camera.newest().image.shape == (64, 96, 3)
    d455.level = 200
    assert (d455.camera.fresh().image == 200).all()


def test_a_realsenses_factory_lens_projects_as_its_sdk_does(d455):
    points = np.random.default_rng(0).uniform((-0.8, -0.5, 1), (0.8, 0.5, 1), (50, 3))
    expected = [d455.rs.rs2_project_point_to_pixel(d455.intrinsics, point) for point in points.tolist()]
    np.testing.assert_allclose(d455.camera.newest().lens.project(points), expected, atol=0.005)


def test_a_realsense_takes_exposures_and_names_its_faults(d455, monkeypatch):
    d455.camera.set_controls(exposure=d455.camera.exposures[-1])
    assert d455.sensor.get_option(d455.rs.option.exposure) == 312
    d455.stopped.set()
    monkeypatch.setattr(realsense, "TIMEOUT_MS", 50)
    with pytest.raises(DeviceError, match="0123 fails"):
        d455.camera.fresh()
    for change, message in (({"fps": 60}, "offers 96×64 at 30"), ({"source": "9"}, "found: 0123")):
        d455.camera.settings = d455.camera.settings.model_copy(update=change)
        with pytest.raises(DeviceError, match=message):
            d455.camera.open()
