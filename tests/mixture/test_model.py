from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cell.core.errors import InputError
from cell.finding.locator import Locator
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.mixture.surface import ColourComponents
from cell_drivers.sim.parts import part
from tests.scenes import on_table

STORED = Path(__file__).with_name("format-1.npz")
PEBBLE = Path(__file__).with_name("format-3.npz")
PAWN = Path(__file__).with_name("format-2.npz")
"""A red ball on a blue block. Those files are never made again: they stand for those in users' archives."""


def test_a_model_of_format_1_opens_whole_and_finds_its_part(tmp_path):
    model = Model.load(STORED)
    assert (model.name, str(model.symmetry), list(model.marks)) == ("knob", "5-fold", ["grasp"])
    assert len(Locator([model], 0.0).locate(on_table([part("knob")], 0)[0])) == 1
    model.save(tmp_path / "again.npz")
    with np.load(STORED) as stored, np.load(tmp_path / "again.npz") as again:
        for key in set(stored) - {"format_version"}:
            np.testing.assert_array_equal(stored[key], again[key])


def test_a_model_of_format_2_opens_whole(tmp_path):
    model = Model.load(PAWN)
    assert (model.name, model.from_cad, model.marks["grasp"].translation[2]) == ("pawn", True, 0.08)
    kinds = model.edges, model.corners, model.outline_components.means, model.colour_components.means, model.mesh.faces
    assert list(map(len, kinds)) == [231, 8, 814, 600, 240]
    assert model.surface.is_closed
    assert model.mesh.colours[model.mesh.vertices[:, 2].argmax()].tolist() == [40, 40, 220]
    model.save(tmp_path / "again.npz")
    with np.load(PAWN) as stored, np.load(tmp_path / "again.npz") as again:
        assert stored["format_version"] == 2
        for key in set(stored) - {"format_version"}:
            np.testing.assert_array_equal(stored[key], again[key], strict=True)


def test_a_model_of_format_3_opens_whole(tmp_path):
    model = Model.load(PEBBLE)
    assert (model.name, model.from_cad, len(model.silhouettes.labels)) == ("pebble", False, 16)
    assert model.surface.is_closed
    assert len(model.other_rests)
    model.save(tmp_path / "again.npz")
    with np.load(PEBBLE) as stored, np.load(tmp_path / "again.npz") as again:
        assert stored["format_version"] == 3
        for key in set(stored) - {"format_version"}:
            np.testing.assert_array_equal(stored[key], again[key], strict=True)


def test_a_file_that_is_cut_or_garbled_is_refused_or_unchanged(tmp_path):
    whole, random, means = STORED.read_bytes(), np.random.default_rng(0), Model.load(STORED).edge_components.means
    refused = 0
    for at in random.integers(len(whole), size=40):
        for content in (whole[:at], whole[:at] + random.bytes(4) + whole[at + 4 :]):
            (tmp_path / "bad.npz").write_bytes(content)
            try:
                assert_allclose(Model.load(tmp_path / "bad.npz").edge_components.means, means)
            except InputError:
                refused += 1
    assert refused > 60


@pytest.mark.parametrize(
    ("key", "value"),
    [("edge_detection", np.zeros((3, 3))), ("distance", np.nan), ("rests", np.zeros(3)), ("symmetry_turns", [])],
)
def test_arrays_that_do_not_fit_are_named(tmp_path, key, value):
    with np.load(STORED) as stored:
        np.savez(tmp_path / "bad.npz", **{**stored, key: value})
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "bad.npz")


def test_a_surface_without_colour_components_is_damaged(tmp_path):
    replace(Model.load(PAWN), colour_components=ColourComponents.none()).save(tmp_path / "bad.npz")
    with pytest.raises(InputError, match="no colour components"):
        Model.load(tmp_path / "bad.npz")


def test_symmetric_poses_are_one_pose():
    model, pose = Model.load(STORED), Pose.from_rotvec((0.3, -1, 0.2), (0, 0, 0.2))
    equals = pose.matrix @ model.symmetry.turns
    assert_allclose(model.apart(equals, pose.matrix), 0, atol=1e-9)
    assert model.apart((pose @ Pose.from_rotvec((0, 0, 0.6))).matrix[None], pose.matrix) > 0.2
    for equal in equals:
        assert_allclose(model.symmetry.nearest(Pose(equal), pose.rotation), pose, atol=1e-9)
