import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cell.core.kernel import kernel
from cell.core.lanes import LANES, sum_lanes
from cell.finding.lookalikes import flipped, is_other_size, mirrored
from cell.finding.ranking import Proposals, most_promising
from cell.finding.verification import WEIGHTS, Judge, judge
from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.learning.from_mesh import model_from_mesh
from cell_drivers.sim.parts import extrude
from tests.solids import model_of
from tests.weights.fitting import AGAINST, FOR, JUDGES, fitted


@pytest.mark.parametrize("question", JUDGES)
def test_the_weights_file_has_each_judge_s_evidence_and_every_weight_pulls_the_right_way(question):
    table, names = json.loads(WEIGHTS.read_text())[question], JUDGES[question][0]
    assert list(table) == ["constant", *names]
    assert all(min(table[name]) >= 0 for name in names if name in FOR.split())
    assert all(max(table[name]) <= 0 for name in names if name in AGAINST.split())
    rows = np.random.default_rng(0).normal(size=(5, len(names)))
    assert_allclose(
        judge(question, names).log_odds_of_each(rows), [judge(question, names).log_odds(row) for row in rows]
    )


def test_a_veto_refutes_however_much_else_fits():
    strict = Judge(np.array([[0.0, 1, 0], [20, 0, -40]]))
    assert strict.log_odds([8, 0]) == pytest.approx(8)
    assert strict.log_odds([8, 1]) < -10


def test_fitting_recovers_the_weights_that_drew_the_labels():
    random = np.random.default_rng(0)
    evidence = random.normal(size=(6000, 3))
    labels = random.random(6000) < expit(evidence @ (1.0, 0.7, -1.4))
    table = fitted("fusing", np.column_stack([labels, np.ones(6000), evidence]))
    assert_allclose(np.ravel(list(table.values())), (0, 1.0, 0.7, -1.4), atol=0.12)


@kernel
def _summed(sums, flat, start, offsets):
    return sum_lanes(sums, flat, start, offsets)


def test_the_vector_sum_is_the_plain_sum():
    random, sums = np.random.default_rng(0), np.empty(LANES, np.uint16)
    for count in (8, 48, 80):
        flat, offsets = random.integers(32, size=999, dtype=np.uint8), random.integers(-300, 300, count, dtype=np.int32)
        expected = flat[401 + offsets[:, None] + np.arange(LANES)].sum(axis=0)
        assert _summed(sums, flat, 401, offsets) == expected.max()
        assert_allclose(sums, expected)


def test_look_alikes_are_rigid_and_keep_the_part_in_its_place():
    bean, pose = model_of("bean"), Pose.from_rotvec((1, 0.2, -2), (0.1, -0.05, 0.4))
    others = [Pose.from_matrix(other) for ways in (flipped, mirrored) for other in ways(bean, pose.matrix[None])]
    assert len(bean.distinct(np.array([pose, *others]), 0.05)) == 8
    for other in others:
        assert_allclose((other @ bean.principal_box).translation, (pose @ bean.principal_box).translation)


def test_a_nut_is_another_size_of_itself_however_it_is_turned():
    nut = extrude([(20 * np.cos(angle), 20 * np.sin(angle)) for angle in np.arange(6) * np.pi / 3], bottom=0, top=12)
    large = model_from_mesh(nut, "large")
    for stretch in ((0.76, 0.75, 0.75), (0.75, 0.76, 0.75)):
        assert is_other_size(large, model_from_mesh(Mesh(nut.vertices * stretch, nut.faces), "small"))
    assert not is_other_size(large, model_from_mesh(Mesh(nut.vertices * (0.7, 0.7, 1.2), nut.faces), "tall"))


def test_one_thing_in_the_image_does_not_take_the_whole_budget():
    poses = np.array([Pose.from_translation((x, 0, 0.3)) for x in [0.0] * 50 + [0.1]])
    proposals = Proposals(poses, np.append(np.linspace(5, 4.5, 50), 3.5), np.zeros(51, int))
    assert 3.5 in most_promising(proposals, [model_of("bean")], 30).scores
    assert most_promising(proposals, [model_of("bean")], 30, alike=0.05).scores.tolist() == [5, 3.5]
