import json
import re
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.runs.formats.lenses import lens_as_ros, read_lens
from tests.runs.samples import LENS

WIDE = Lens(640, 480, 500, 501, 320, 240, (0.1, 0.2, 0.3, 0.4), fisheye=True)
ROS = lens_as_ros(LENS)
KALIBR = """\
cam0:
  camera_model: pinhole
  intrinsics: [500, 501, 320, 240]
  distortion_model: equidistant
  distortion_coeffs: [0.1, 0.2, 0.3, 0.4]
  resolution: [640, 480]
"""
STEREO = KALIBR + KALIBR.replace("cam0", "cam1").replace("equidistant", "radtan")
ASLAM = """\
type: pinhole
image_width: 640
image_height: 480
intrinsics: {rows: 4, cols: 1, data: [500, 501, 320, 240]}
distortion: {type: equidistant, parameters: {rows: 4, cols: 1, data: [0.1, 0.2, 0.3, 0.4]}}
"""
VISP = "<root><camera><model><px>500</px><py>501</py><u0>320</u0><v0>240</v0><kud>0.1</kud></model></camera></root>"
BOP = '{"fx": 500, "fy": 501, "cx": 320, "cy": 240, "width": 640, "height": 480}'


def read(folder, name, text, size=(640, 480)):
    (folder / name.split("#")[0]).write_text(text)
    return read_lens(folder / name, size)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", KALIBR, WIDE),
        ("a.yaml#cam1", STEREO, replace(WIDE, fisheye=False)),
        ("a.yaml", ASLAM, WIDE),
        ("a.xml", VISP, replace(WIDE, distortion=(0.1,), fisheye=False)),
        ("a.json", BOP, replace(WIDE, distortion=(), fisheye=False)),
        ("a.txt", "500 0 320\n0 501 240\n0 0 1", replace(WIDE, distortion=(), fisheye=False)),
    ],
    ids=["kalibr", "stereo", "aslam", "visp", "bop", "matrix"],
)
def test_other_tools_lenses(tmp_path, name, text, expected):
    assert read(tmp_path, name, text) == expected


@pytest.mark.parametrize("name", ["a.yml", "a.xml", "a.json"])
def test_what_opencv_writes(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("cameraMatrix", LENS.matrix)
    storage.write("dist_coeffs", np.array([[*LENS.distortion, *[0.0] * 9]]))
    storage.release()
    assert read_lens(tmp_path / name, (32, 24)).optics == LENS.optics


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", KALIBR.replace("pinhole", "omni"), "model omni is not supported"),
        ("a.yaml", KALIBR.replace("equidistant", "fov"), "model fov is not supported"),
        ("a.yaml", KALIBR.replace("distortion_model", "remark"), "could be either model"),
        ("a.yaml", STEREO, "#cam0, #cam1"),
        ("a.yaml#cam2", STEREO, "Choose from: cam0, cam1"),
        ("a.yaml", ROS.replace("distortion_coefficients", "distorsion"), "distorsion is not a known key"),
        ("a.yaml", re.sub("distortion_c.*(\n .*)*", "", ROS), "no distortion_coefficients"),
        ("a.yaml", ROS.replace("[30.5", "[30,5"), "should be 9 numbers"),
        ("a.yaml", ROS.replace("[30.5", "[-30.5"), "above zero"),
        ("a.yaml", ROS.replace("image_height", "tall"), "image_width and image_height"),
        ("a.yaml", "transformation: {x: 0}", "easy_handeye"),
        ("a.txt", "500 0 0\n0 501 0\n320 240 1", "transposed"),
        ("a.txt", "500 9 320\n0 501 240\n0 0 1", "skew"),
        ("a.txt", "1000 0 640\n0 1000 480\n0 0 1", "far from the middle"),
        ("a.xml", "<camera", "not a valid camera file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_or_unsupported_lens_is_refused_by_name(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)


@given(st.lists(st.floats(-2, 2), max_size=8), st.booleans())
def test_a_written_lens_reads_back(tmp_path_factory, distortion, fisheye):
    lens = replace(LENS, distortion=tuple(distortion[: 4 if fisheye else 8]), fisheye=fisheye)
    assert read(tmp_path_factory.getbasetemp(), "lens.yaml", lens_as_ros(lens)).optics == lens.optics


@given(
    st.sampled_from([ROS, KALIBR, ASLAM]), st.integers(0, 300), st.integers(1, 12), st.text("[]{}:, 0x\n", max_size=3)
)
def test_a_mangled_lens_is_read_or_refused(tmp_path_factory, text, start, length, filler):
    with suppress(InputError):
        assert read(tmp_path_factory.getbasetemp(), "lens.yaml", text[:start] + filler + text[start + length :]).fx > 0


VGA = Lens(640, 480, 611.5, 610.25, 322.5, 242.5, (-0.11, 0.04, 0.001, -0.002, 0.01))
K, D = VGA.matrix, list(VGA.distortion)
SIZE, PINHOLE = {"width": 640, "height": 480}, {"fx": 611.5, "fy": 610.25, "cx": 322.5, "cy": 242.5}
TERMS = dict(zip(["k1", "k2", "p1", "p2", "k3"], D, strict=True))
MATLAB = {"RadialDistortion": [*D[:2], D[4]], "TangentialDistortion": D[2:4], "ImageSize": [480, 640], "Skew": 0}
FROM_ONE = K + np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]])
P = [600.0, 0, 320, 0, 0, 601, 240, 0, 0, 0, 1, 0]
RECTIFIED = Lens(640, 480, 600, 601, 320, 240)
ECHO = f"""\
header:
  seq: 12
  frame_id: "optical"
height: 480
width: 640
distortion_model: "plumb_bob"
D: {D}
K: {K.ravel().tolist()}
R: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
P: {P}
binning_x: 0
binning_y: 0
roi: {{x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: False}}
---
"""
OST = """\
# oST version 5.0 parameters

[image]

width
640

height
480

[narrow_stereo/left]

camera matrix
611.5 0 322.5
0 610.25 242.5
0 0 1

distortion
-0.11 0.04 1e-3 -0.002 0.01

projection
600 0 320 0
0 601 240 0
0 0 1 0
"""


def as_json(keys):
    return json.dumps(keys, default=np.ndarray.tolist)


SAME_LENS = {
    "realsense.json": as_json(
        SIZE | {"fx": 611.5, "fy": 610.25, "ppx": 322.5, "ppy": 242.5, "coeffs": D}
        | {"model": "distortion.inverse_brown_conrady", "depth_scale": 0.001}
    ),
    "zed.json": as_json(PINHOLE | {"camera_model": "ZED 2i", "resolution": "HD720", "disto": D + [0] * 7}),
    "zed.conf#left_cam_vga": "[LEFT_CAM_VGA]\n" + "".join(f"{k}={v}\n" for k, v in (PINHOLE | TERMS).items()),
    "matlab.json": as_json(MATLAB | {"IntrinsicMatrix": FROM_ONE.T, "NumPatterns": 20}),
    "matlab-2022.json": as_json(MATLAB | {"K": FROM_ONE, "FocalLength": [611.5, 610.25]}),
    "open3d.json": as_json({"intrinsic": SIZE | {"intrinsic_matrix": K.T.ravel(), "dist": D}}),
    "nested.json": as_json({"CameraIntrinsics": {"CameraMatrix": PINHOLE, "Distortion": TERMS}}),
    "stereo.json#right": as_json({"left": {"intrinsics": PINHOLE}, "right": {"intrinsics": PINHOLE, "dist": D}}),
    "twice.json": as_json(PINHOLE | TERMS | {"K": K, "D": D}),
    "orb-slam.yaml": "".join(f"Camera.{key}: {value}\n" for key, value in (SIZE | PINHOLE | TERMS).items()),
    "echo.txt#raw": ECHO + ECHO + ECHO[:60],
    "quoted.yaml#raw": re.sub(r"(?m)(?<=: )(\d+)(?=,|$)", r'"\1"', ECHO),
    "ost.txt#raw": OST,
    "stereo-ost.txt#right#raw": OST.replace("611", "700") + OST.replace("left", "right"),
}  # fmt: skip


@pytest.mark.parametrize("name", SAME_LENS)
def test_one_lens_under_every_tools_names(tmp_path, caplog, name):
    assert read(tmp_path, name, SAME_LENS[name]).optics == VGA.optics
    assert not caplog.text


def test_numpys_archive_is_read_without_unpickling(tmp_path):
    np.savez(tmp_path / "a.npz", mtx=K, dist=[D], ret=0.3, corners=np.array([{}], object))
    assert read_lens(tmp_path / "a.npz", (640, 480)) == VGA
    np.save(tmp_path / "a.npy", K)
    assert read_lens(tmp_path / "a.npy", (640, 480)) == replace(VGA, distortion=())


def test_all_eight_named_coefficients_count(tmp_path):
    keys = PINHOLE | TERMS | {"k4": 0.6, "k5": -2.7, "k6": 1.5}
    assert read(tmp_path, "a.json", as_json(keys)).distortion == (*D, 0.6, -2.7, 1.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"lens_distortion": D}, "lens_distortion is not a known key"),
        ({"kappa": D}, "kappa is not a known key"),
        (TERMS | {"s1": 0.01}, "s1 is not a known key"),
        (TERMS | {"xi": 0.9}, "xi is not a known key"),
        (TERMS | {"k4": 0.1}, "what k4 means"),
        (TERMS | {"distortion_model": "equidistant"}, "fisheye with p1"),
        (TERMS | {"D": [0.0] * 5}, "D and k1, k2... disagree"),
        ({"K": 2 * K - np.diag([0, 0, 1])}, "K and fx disagree"),
        (TERMS | {"k2": None}, "k2 is empty"),
        ({"lens_distortion": list(map(str, D))}, "lens_distortion is not a known key"),
        ({"skew": 3}, "skew"),
        ({"camera_model": "ds"}, "model ds is not supported"),
    ],
)
def test_no_number_that_bends_rays_is_dropped(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.json", as_json(PINHOLE | keys))


def test_other_unknown_numbers_are_named(tmp_path, caplog):
    read(tmp_path, "a.json", as_json(PINHOLE | {"zoom": 2, "unset": 0, "rms": 0.2}))
    assert caplog.messages == ["Not used from a.json: zoom."]


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("size", [(848, 480), (800, 600), (320, 240), (1280, 720)])
def test_intrinsics_of_another_size_are_refused(tmp_path, size, stated):
    keys = PINHOLE | ({"image_size": size} if stated else {})
    with pytest.raises(InputError, match="suits the size 640×480"):
        read(tmp_path, "a.json", as_json(keys), size)


def test_a_cropped_images_lens_reads_back(tmp_path):
    cropped = replace(VGA, width=320, height=240)
    assert read(tmp_path, "a.yaml", lens_as_ros(cropped)) == cropped


def test_which_of_ross_two_lenses_was_taken_is_said_and_can_be_chosen(tmp_path, caplog):
    assert read(tmp_path, "a.yaml", ECHO) == VGA
    assert "Took the images for raw" in caplog.text
    assert read_lens(tmp_path / "a.yaml", images="image_rect_color") == RECTIFIED
    assert "for rectified images, and used P" in caplog.text
    caplog.clear()
    assert read_lens(tmp_path / "a.yaml#rectified") == RECTIFIED
    assert read_lens(tmp_path / "a.yaml#raw", images="rectified") == VGA
    assert not caplog.text
    with pytest.raises(InputError, match="no projection_matrix"):
        read(tmp_path, "a.yaml#rectified", KALIBR)


def test_ross_region_of_interest_and_binning_are_applied(tmp_path):
    text = re.sub("roi: .*", "roi: {x_offset: 100, y_offset: 40, height: 200, width: 300}", ECHO)
    lens = read(tmp_path, "a.yaml#raw", re.sub("(binning_.): 0", r"\1: 2", text))
    assert (lens.width, lens.height) == (150, 100)
    point = [0.1, -0.05, 1]
    assert lens.project(point) == pytest.approx((VGA.project(point) - (100, 40) - 0.5) / 2)


@given(st.sampled_from(list(SAME_LENS)), st.integers(0, 300), st.integers(1, 12), st.text('[]{}:," 0x\n', max_size=3))
def test_any_tools_mangled_lens_is_read_or_refused(tmp_path_factory, name, start, length, filler):
    text = SAME_LENS[name]
    with suppress(InputError):
        assert read(tmp_path_factory.getbasetemp(), name, text[:start] + filler + text[start + length :]).fx > 0
