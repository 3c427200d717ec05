import json
import struct
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cell.core.errors import InputError
from cell.runs.formats.lenses import lens_as_ros
from cell.runs.formats.poses import Reading, read_poses
from cell.runs.formats.vendors import POSE_FORMATS
from cell.runs.importing import Hints, import_run
from tests.runs.samples import LENS, assert_poses, assert_samples, pose, row, save_pictures

PINHOLE = replace(LENS, distortion=())
NAMES = ["shot_1.png", "shot_2.png", "shot_10.png"]


def save_table(path, name, header=""):
    np.savetxt(path, [POSE_FORMATS[name].from_pose(pose(seed)) for seed in range(3)], delimiter=",", header=header)
    return path


def save_as_visp(path, matrix_pose):
    numbers = POSE_FORMATS["ur"].from_pose(matrix_pose)
    path.write_text("rows: 6\ncols: 1\ndata:\n" + "".join(f"  - [{number}]\n" for number in numbers))


@pytest.mark.parametrize(
    ("pattern", "save"),
    [
        ("shot_{}.pose.txt", lambda path, one: np.savetxt(path, one.matrix)),
        ("poses/{:03}.csv", lambda path, one: np.savetxt(path, one.matrix[:3], delimiter=",")),
        ("ur5_{}.npy", lambda path, one: np.save(path, one.matrix)),
        ("pose_{}.yaml", save_as_visp),
    ],
)
def test_one_pose_file_a_picture(tmp_path, pattern, save):
    save_pictures(tmp_path, [*NAMES, "shot_1.depth.png"])
    (tmp_path / "poses").mkdir()
    for seed, number in enumerate([1, 2, 10]):
        save(tmp_path / pattern.format(number), pose(seed))
    np.savetxt(tmp_path / "camera-intrinsics.txt", LENS.matrix)
    run = import_run(tmp_path)
    assert_samples(run)
    assert run[0].lens == PINHOLE
    (tmp_path / pattern.format(2)).unlink()
    with pytest.raises(InputError, match=r"No pose file has the number of shot_2\.png"):
        import_run(tmp_path)


@pytest.mark.parametrize("name", POSE_FORMATS)
def test_a_table_without_a_header_needs_its_format_named(tmp_path, name):
    save_pictures(tmp_path, NAMES)
    save_table(tmp_path / "poses.txt", name)
    with pytest.raises(InputError, match=f"--pose-format .these fit: .*{name}"):
        import_run(tmp_path)
    assert_samples(import_run(tmp_path, Reading(POSE_FORMATS[name])))


def test_named_angles_need_their_maker_and_are_read_by_name(tmp_path):
    path = save_table(tmp_path / "poses.csv", "fanuc", header="X,Y,Z,C,B,A")  # the same matrix, listed in reverse
    with pytest.raises(InputError, match="such as kuka, doosan"):
        read_poses(path)
    with pytest.raises(InputError, match="no column rx, ry, rz"):
        read_poses(path, Reading(POSE_FORMATS["ur"]))
    assert_poses(one.pose for one in read_poses(path, Reading(POSE_FORMATS["kuka"])))


@pytest.mark.parametrize(
    ("written", "said", "message", "remedy"),
    [
        ("xarm-ros", "xarm", "--angles", {"angles": "rad"}),
        ("xarm", "xarm-ros", "--angles", {"angles": "deg"}),
        ("abb", "wxyz", "may be millimetres", {"units": "mm"}),
        ("wxyz", "abb", "may be metres", {"units": "m"}),
    ],
)
def test_numbers_that_speak_against_the_format_are_questioned(tmp_path, written, said, message, remedy):
    path = save_table(tmp_path / "poses.csv", written)
    with pytest.raises(InputError, match=message):
        read_poses(path, Reading(POSE_FORMATS[said]))
    assert_poses(one.pose for one in read_poses(path, Reading(POSE_FORMATS[said], **remedy)))


def test_more_rows_than_pictures_are_not_paired_by_guess(tmp_path):
    save_pictures(tmp_path, ["1.png", "2.png", "4.png"])
    np.savetxt(tmp_path / "RobotPoses.txt", [pose(seed).matrix.ravel() for seed in (0, 1, 7, 2, 8)], delimiter="\t")
    with pytest.raises(InputError, match="5 poses for 3 images"):
        import_run(tmp_path)
    assert_samples(import_run(tmp_path, hints=Hints(first_number=1)))


def test_numbered_poses_in_yaml_follow_their_stated_convention(tmp_path):
    rows = [POSE_FORMATS["ur"].from_pose(pose(seed)) * [1000, 1000, 1000, 1, 1, 1] for seed in range(3)]
    keys = "%YAML:1.0\n---\nrot_type: rotation vector\ndistance_unit: mm\nangle_unit: radian\n"
    (tmp_path / "a.yml").write_text(keys + "".join(f"pose{9 + i}: {rows[i].tolist()}\n" for i in range(3)))
    assert_poses(one.pose for one in read_poses(tmp_path / "a.yml"))


def test_a_trajectory_is_interpolated_at_the_pictures_times(tmp_path):
    save_pictures(tmp_path / "rgb", ["5.00.png", "5.01.png", "6.00.png", "9.00.png"])
    save_pictures(tmp_path / "depth", ["5.00.png"])
    (tmp_path / "groundtruth.txt").write_text("".join(f"{t} {row(i, ' ')}\n" for i, t in enumerate([5, 5.04, 7])))
    first, between = import_run(tmp_path, reading := Reading())
    np.testing.assert_allclose(first.base_from_camera, pose(0), atol=1e-9)
    np.testing.assert_allclose(between.base_from_camera, pose(0).interpolate(pose(1), 0.25), atol=1e-9)
    assert between.time == 5.01
    assert "TUM" in reading.notes[0]
    assert "left out 2" in reading.notes[1]


def test_colmap_is_inverted_scaled_and_shifted_by_half_a_pixel(tmp_path):
    save_pictures(tmp_path / "images", ["a 1.png", "unregistered.png"])
    (model := tmp_path / "sparse" / "0").mkdir(parents=True)
    (model / "cameras.txt").write_text("# cameras\n7 RADIAL_FISHEYE 32 24 30 16 12 0.1 0.2\n")
    (model / "images.txt").write_text("# images\n1 0.70710678 0 0 0.70710678 2 0 4 7 a 1.png\n1.5 2.5 -1\n")
    with pytest.raises(InputError, match="scale"):
        import_run(tmp_path)
    (frame,) = import_run(tmp_path, Reading(units="0.5"))
    np.testing.assert_allclose(frame.base_from_camera.inverse().apply([1, 0, 0]), [1, 1, 2], atol=1e-7)
    assert frame.lens == replace(LENS, fx=30, fy=30, cx=15.5, cy=11.5, distortion=(0.1, 0.2), fisheye=True)
    (model / "cameras.txt").write_text("7 FOV 32 24 30 30 16 12 0.9\n")
    with pytest.raises(InputError, match="FOV is not supported"):
        import_run(tmp_path, Reading(units="m"))


def test_colmaps_binary_model(tmp_path):
    save_pictures(tmp_path / "images", NAMES)
    images = struct.pack("<Q", 3)
    for seed, name in enumerate(NAMES):
        x, y, z, *wxyz = POSE_FORMATS["wxyz"].from_pose(pose(seed).inverse())
        images += struct.pack("<I7dI", seed, *wxyz, x, y, z, 7) + f"{name}\0".encode()
        images += struct.pack("<Q", seed) + bytes(24 * seed)
    (tmp_path / "images.bin").write_bytes(images)
    camera = (7, 4, 32, 24, LENS.fx, LENS.fy, LENS.cx + 0.5, LENS.cy + 0.5, *LENS.distortion[:4])
    (tmp_path / "cameras.bin").write_bytes(struct.pack("<QIIQQ8d", 1, *camera))
    run = import_run(tmp_path, Reading(units="m"))
    assert_samples(run)
    assert run[0].lens.optics == LENS.optics
    for length in range(0, len(images) - 48, 7):
        (tmp_path / "images.bin").write_bytes(images[:length])
        with pytest.raises(InputError, match="not a valid COLMAP image list"):
            import_run(tmp_path, Reading(units="m"))


def test_nerfstudios_list_of_coefficients_has_the_tangential_ones_last(tmp_path):
    def lens(**keys):
        frames = [{"file_path": "a.png", "transform_matrix": np.eye(4).tolist()} | keys]
        (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": 30, "aabb_scale": 4, "frames": frames}))
        return import_run(tmp_path, Reading(units="m"))[0].lens

    save_pictures(tmp_path, ["a.png"])
    assert lens(distortion_params=[0.1, 0.2, 0.3, 0, 0.04, 0.05]).distortion == (0.1, 0.2, 0.04, 0.05, 0.3)
    assert lens(is_fisheye=True, k1=0.1, k4=0.4).optics.k4 == 0.4
    for keys, message in (({"k4": 0.1}, "what k4 means"), ({"s1": 0.1}, "s1 is not a known key")):
        with pytest.raises(InputError, match=message):
            lens(**keys)


@pytest.mark.parametrize(
    "printed",
    [
        lambda row: str(row.tolist()),
        lambda row: str(tuple(row.tolist())),
        lambda row: str(list(row)),
        lambda row: str((0, row.tolist())),
        lambda row: str((row[:3].tolist(), tuple(row[3:].tolist()))),
        lambda row: str((row[:3], row[3:])),
        str,
        repr,
    ],
)
def test_poses_as_python_prints_them(tmp_path, printed):
    jaka = POSE_FORMATS["jaka"]
    with np.printoptions(precision=12):
        rows = [printed(jaka.from_pose(pose(seed))) for seed in range(3)]
    (tmp_path / "poses.txt").write_text("\n".join(rows))
    assert_poses(row.pose for row in read_poses(tmp_path / "poses.txt", Reading(jaka)))
    assert_poses(map(jaka.parse, rows))


def test_transforms_json_looks_down_minus_z(tmp_path):
    save_pictures(tmp_path / "train", ["r_0.png"])
    frames = [{"file_path": "./train/r_0", "transform_matrix": np.eye(4).tolist()}]
    (tmp_path / "transforms.json").write_text(json.dumps({"camera_angle_x": np.pi / 2, "frames": frames}))
    (frame,) = import_run(tmp_path, Reading(units="m"))
    up_and_right = frame.base_from_camera.inverse().apply([0.5, 0.25, -1])
    np.testing.assert_allclose(frame.lens.project(up_and_right), [15.5 + 8, 11.5 - 4])


@pytest.mark.parametrize("sensor", ["", "_cam1"])
@pytest.mark.parametrize("suffix", ["w2c", "m2c"])
def test_a_bop_scene(tmp_path, suffix, sensor):
    save_pictures(tmp_path / f"rgb{sensor}", ["000003.png", "000008.png", "000017.png"])
    cameras, truth = {}, {}
    for seed, key in enumerate(["3", "8", "17"]):
        inverse = pose(seed).inverse()
        entry = {f"cam_R_{suffix}": [*inverse.rotation.flat], f"cam_t_{suffix}": [*inverse.translation * 1000]}
        cameras[key], truth[key] = {"cam_K": [*LENS.matrix.flat]} | entry, [{"obj_id": 5} | entry]
    (tmp_path / f"scene_camera{sensor}.json").write_text(json.dumps(cameras, sort_keys=True))
    (tmp_path / f"scene_gt{sensor}.json").write_text(json.dumps(truth))
    assert_samples(import_run(tmp_path))
    assert import_run(tmp_path)[0].lens == PINHOLE


@pytest.mark.parametrize("name", ["transforms.json", "scene_camera.json", "images.txt", "images.bin", "poses.npy"])
@pytest.mark.parametrize("text", ["", "[]", '{"frames": [{}], "0": {}}', "[" * 5000], ids=len)
def test_a_broken_file_is_refused(tmp_path, name, text):
    save_pictures(tmp_path / "images", NAMES)
    (tmp_path / "cameras.txt").write_text("")
    (tmp_path / "cameras.bin").write_bytes(bytes(8))
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        import_run(tmp_path / name, Reading(units="m"))


def test_of_several_candidates_none_is_guessed(tmp_path):
    for side in ("left", "right"):
        save_pictures(tmp_path / side, NAMES)
        (tmp_path / f"camera_{side}.yaml").write_text(lens_as_ros(LENS))
    with pytest.raises(InputError, match="several folders of images"):
        import_run(tmp_path)
    with pytest.raises(InputError, match="several camera files"):
        import_run(tmp_path / "left")
    assert import_run(tmp_path / "left", hints=Hints(camera=tmp_path / "camera_left.yaml"))[0].lens == LENS


@given(st.integers(0, 200), st.integers(0, 30), st.text(',;\t"\n\r #x1.-[', max_size=4))
def test_a_mangled_table_gives_rigid_poses_or_is_refused(tmp_path_factory, start, length, filler):
    path, text = tmp_path_factory.getbasetemp() / "poses.csv", f"image,x,y,z,qx,qy,qz,qw\na,{row(0)}\nb,{row(1)}\n"
    path.write_text(text[:start] + filler + text[start + length :])
    with suppress(InputError):
        assert all(np.linalg.det(one.pose.matrix) == pytest.approx(1) for one in read_poses(path))


@pytest.mark.parametrize("header", ["", "x,y,z,r\n"])
def test_a_four_axis_arms_poses_are_named(tmp_path, header):
    (tmp_path / "poses.csv").write_text(header + "250,10,80,35\n" * 8)
    with pytest.raises(InputError, match="four-axis arm"):
        read_poses(tmp_path / "poses.csv")
