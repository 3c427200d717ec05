import re
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cell.calibration.calibration import Calibration
from cell.core.errors import InputError
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.runs.exporting import save_recording
from cell.runs.formats.lenses import lens_as_ros
from cell.runs.run import open_run
from tests.runs.samples import LENS, assert_poses, assert_samples, picture, pose, row, save_folder


@pytest.fixture
def folder(tmp_path):
    return save_folder(tmp_path / "run")


def rewrite(path, change):
    path.write_bytes(change(path.read_text()).encode())


def by_cells(change):
    return lambda text: "\n".join(",".join(change(line.split(","))) for line in text.splitlines())


def in_millimetres(text, header):
    scaled = by_cells(lambda cells: [cells[0], *(str(float(cell) * 1000) for cell in cells[1:4]), *cells[4:]])
    return f"{header}\n{scaled(text.split(maxsplit=1)[1])}"


def with_decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


def test_a_folder_gives_frames_in_natural_order_with_even_times(folder):
    run = open_run(folder)
    assert_samples(run)
    assert [(frame.name, frame.time) for frame in run] == [("2.png", 0), ("9.png", 1 / 30), ("10.png", 2 / 30)]
    assert (len(run), run[1].lens, run.table_z, run.job) == (3, LENS, None, None)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: with_decimal_commas(text.replace(",", ";")),
        lambda text: with_decimal_commas(text.replace(",", "\t")),
        lambda text: with_decimal_commas(text.replace(",", "  ")),
        lambda text: with_decimal_commas(by_cells(lambda cells: [f'"{cell}"' for cell in cells])(text)),
        lambda text: "Scan 3, 2, 1, 2024\n\n" + text.upper().replace("\n", "\n,,,\n\n"),
        by_cells(lambda cells: ["", *cells[::-1], "remark"]),
        lambda text: "\n".join([text.split()[0], *text.split()[:0:-1]]),
        lambda text: in_millimetres(text, "Image,X (mm),Y [mm],z_mm,QX,QY,QZ,QW"),
        lambda text: in_millimetres(text, "image,x,y,z,qx,qy,qz,qw\n-,mm,mm,mm,-,-,-,-"),
        lambda text: text.replace(".png", ""),
        lambda text: re.sub(r"(?m)^(?=\d)", r"C:\\scan\\images\\", text),
    ],
)
def test_poses_as_people_save_them_equal_the_clean_ones(folder, change):
    rewrite(folder / "poses.csv", change)
    assert_samples(open_run(folder))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeffHand camera\r\n" + text.upper().replace("\n", "\r\n\r\n").replace("  ", "\t"),
        lambda text: with_decimal_commas(text.replace(",", ";")),
        with_decimal_commas,
    ],
)
def test_a_lens_as_people_save_it_equals_the_clean_one(folder, change):
    rewrite(folder / "camera.yaml", change)
    assert open_run(folder)[0].lens == LENS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text + f"11.png,{row(0)}", "line 5: there is no image '11.png'"),
        (lambda text: text + f"9.png,{row(0)}", "line 5: 9.png has a pose already, on line 3"),
        (lambda text: "\n".join(text.split()[:-1]), "no pose for 10.png"),
        (lambda text: text.replace(str(pose(1).translation[1]), "NaN"), "line 3: y is NaN"),
        (lambda text: text.replace(str(pose(1).as_xyzw()[0]), "2"), "line 3: The quaternion"),
        (lambda text: text.replace("qw", "w"), "no column qw"),
        (lambda text: text.replace("image", "x"), "two columns called x"),
        (lambda text: text.replace("image", "shot"), "no column `image`"),
        (lambda text: text.replace(",x,", ",x (mm),"), "mm, none, none"),
        (lambda text: text.replace(",x,y,z", ",x (ft),y (ft),z (ft)"), "ft, ft, ft"),
        (lambda text: in_millimetres(text, text.split()[0]), "may be millimetres"),
        (with_decimal_commas, "line 2: 15 values, where the table has 8"),
    ],
)
def test_bad_poses_are_refused_on_opening(folder, change, message):
    rewrite(folder / "poses.csv", change)
    with pytest.raises(InputError, match=message):
        open_run(folder)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_cut_picture_is_named(tmp_path, suffix, share):
    path = save_folder(tmp_path, [f"1{suffix}", f"2{suffix}"]) / "images" / f"2{suffix}"
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"2{suffix} is damaged"):
        list(open_run(tmp_path))


@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_picture_keeps_its_contrast(tmp_path, bits):
    cv2.imwrite(str(tmp_path / "deep.png"), picture(0).astype(np.uint16) << bits - 8)
    np.testing.assert_array_equal(open_run(tmp_path)[0].image, picture(0), strict=True)


def test_a_lens_of_another_size_is_refused_on_opening_unless_it_is_replaced(folder):
    (folder / "camera.yaml").write_text(lens_as_ros(LENS.resized(64, 48)))
    with pytest.raises(InputError, match="32×24, but the intrinsics are for 64×48"):
        open_run(folder)
    assert open_run(folder, camera=LENS)[0].lens == LENS


@pytest.mark.parametrize("name", ["absent", ".", "run/poses.csv"])
def test_what_is_no_run_is_refused(folder, name):
    with pytest.raises(InputError):
        open_run(folder.parent / name)


@pytest.mark.parametrize("recorded", [False, True])
def test_with_a_calibration_the_poses_are_the_flanges(folder, tmp_path, recorded):
    source, lens = folder, replace(LENS, fx=31.0)
    if recorded:
        save_recording(open_run(folder), source := tmp_path / "run.mcap")
    table, error = Pose.from_translation([0, 0, 0.02]), ArmError(1e-3, 1e-2)
    Calibration(lens, pose(9), table, arm_error=error).save(tmp_path / "calibration.yaml")
    run = open_run(source, calibration=tmp_path / "calibration.yaml")
    assert_poses(frame.base_from_flange for frame in run)
    assert_poses(frame.base_from_camera @ pose(9).inverse() for frame in run)
    assert (run.table_z, run[2].lens, run[2].arm_error) == (0.02, lens, error)
    assert open_run(source, camera=tmp_path / "calibration.yaml")[0].lens == lens
    uncalibrated = open_run(source, flange_poses=True)
    assert_poses(frame.base_from_flange for frame in uncalibrated)
    assert uncalibrated[0].base_from_camera is None


def test_a_video_is_a_run(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (32, 24))
    for grey in range(0, 250, 50):
        writer.write(np.full((24, 32, 3), grey, np.uint8))
    writer.release()
    np.savetxt(tmp_path / "k.txt", LENS.matrix)
    run = open_run(tmp_path / "a.avi", camera=tmp_path / "k.txt")
    assert (len(run), run[0].lens) == (5, replace(LENS, distortion=()))
    assert [frame.time for frame in run] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert [frame.image.mean() for frame in (*run, run[3])] == pytest.approx([0, 50, 100, 150, 200, 150], abs=3)
    (tmp_path / "a.avi").write_bytes(b"no video")
    with pytest.raises(InputError, match="Cannot decode"):
        open_run(tmp_path / "a.avi")


def test_one_picture_is_a_run(folder):
    (only,) = open_run(folder / "images" / "9.png", camera=folder / "camera.yaml")
    assert only.lens == LENS
    assert (only.image == picture(1)).all()


def test_reading_a_folder_loads_no_slow_library(folder):
    script = "import sys; from cell.runs.run import open_run; list(open_run(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True).stdout
    assert not {"mcap", "google.protobuf", "pydantic", "scipy.spatial"} & set(loaded.split())
