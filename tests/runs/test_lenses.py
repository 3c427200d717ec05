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
        ("a.json", BOP, replace(WIDE, distortion=(0,) * 5, fisheye=False)),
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
        ("a.yaml", ROS.replace("distortion_coefficients", "distorsion"), "no distortion_coefficients"),
        ("a.yaml", ROS.replace("[30.5", "[30,5"), "should be 9 numbers"),
        ("a.yaml", ROS.replace("[30.5", "[-30.5"), "above zero"),
        ("a.yaml", ROS.replace("image_height", "tall"), "image_width and image_height"),
        ("a.yaml", "transformation: {x: 0}", "easy_handeye"),
        ("a.txt", "500 0 0\n0 501 0\n320 240 1", "transposed"),
        ("a.txt", "500 9 320\n0 501 240\n0 0 1", "skew"),
        ("a.txt", "1000 0 640\n0 1000 480\n0 0 1", "far from the middle"),
        ("a.xml", "<camera", "not a valid lens file"),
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
