import numpy as np
import pytest

from cell.core.errors import InputError
from cell.shapes.classifier import ShapeModel
from cell.shapes.outline import Outline, mapped
from cell.shapes.segment import find_outline
from tests.shapes.toys import SIZE, TOYS, photograph, random_view, turn

UPRIGHT = np.array([[1, 0, SIZE / 2], [0, 1, SIZE / 2], [0, 0, 1]])
PLATES = {
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "bar": [(0, 0), (5, 0), (5, 1), (0, 1)],
    "angle": [(0, 0), (4, 0), (4, 1), (1, 1), (1, 3), (0, 3)],
    "notched": [(0, 0), (2, 0), (2, 0.3), (2.4, 0.3), (2.4, 0), (4, 0), (4, 1), (1, 1), (1, 3), (0, 3)],
}


def seen(corners, rng, view=None, wobble=0.5):
    return find_outline(photograph(corners, rng, view, wobble))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def one_each():
    rng = np.random.default_rng(1)
    return ShapeModel.train({name: [seen(corners, rng, UPRIGHT)] for name, corners in (TOYS | PLATES).items()})


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(2)
    return {name: [seen(corners, rng) for _ in range(12)] for name, corners in TOYS.items()}


@pytest.mark.parametrize("name", TOYS | PLATES)
def test_one_example_is_enough(one_each, name, rng):
    for _ in range(3):
        result = one_each.classify(seen((TOYS | PLATES)[name], rng, random_view(rng, least_squash=0.7)))
        assert (result.name, result.probability > 0.9) == (name, True)
        assert list(result.ranking.values()) == sorted(result.ranking.values(), reverse=True)
        assert sum(result.ranking.values()) == pytest.approx(1)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("angle", [-2.5, 0.03, 1.0])
def test_the_placement_is_the_map_from_the_first_example(one_each, angle, mirrored, rng):
    view = UPRIGHT.copy()
    view[:2] = np.column_stack([turn(angle) @ np.diag([-0.9 if mirrored else 0.9, 0.6]), (150, 170)])
    result, upright = one_each.classify(seen(TOYS["camel"], rng, view)), seen(TOYS["camel"], rng, UPRIGHT)
    truth = view @ np.linalg.inv(UPRIGHT)
    assert (result.placement.angle, result.placement.mirrored) == (pytest.approx(angle, abs=0.015), mirrored)
    assert result.position == pytest.approx(mapped(truth, upright.centroid), abs=1)
    assert np.abs(mapped(result.placement.picture_from_reference - truth, upright.points)).max() < 2


def test_a_symmetric_outline_is_turned_and_not_stretched(one_each, rng):
    for angle in rng.uniform(-3, 3, 6):
        view = UPRIGHT.copy()
        view[:2, :2] = turn(angle)
        assert abs(np.sin(one_each.classify(seen(PLATES["bar"], rng, view)).placement.angle - angle)) < 0.02


@pytest.mark.parametrize("method", ["cyclic", "ergodic", "left-right", "unordered"])
def test_each_method_learns_tells_a_stranger_and_survives_a_file(examples, method, tmp_path):
    model = ShapeModel.train({name: examples[name][:8] for name in ["monkey", "elephant", "giraffe"]}, method)
    model.save(tmp_path / "toys.npz")
    loaded = ShapeModel.load(tmp_path / "toys.npz")
    right = [loaded.classify(outline).name == name for name in model.names for outline in examples[name][8:]]
    assert np.mean(right) >= (1 if method == "cyclic" else 0.75)
    assert loaded.classify(examples["monkey"][9]).ranking == model.classify(examples["monkey"][9]).ranking
    strangers = map(loaded.classify, examples["camel"])
    assert {(result.name, result.placement) for result in strangers} == {("unknown", None)}


@pytest.mark.parametrize("method", ["cyclic", "unordered"])
def test_several_models_a_class_cover_the_sides_of_a_solid(examples, method):
    solid = examples["monkey"][:6] + examples["elephant"][:6]
    model = ShapeModel.train({"solid": solid, "flat": examples["giraffe"]}, method, views=2)
    assert np.bincount((model.kappa_models or model.views).labels).tolist() == [2, 2]
    front, side = model.classify(examples["monkey"][9]), model.classify(examples["elephant"][9])
    assert (front.name, side.name, front.placement.reference) == ("solid", "solid", "0")
    assert int(side.placement.reference) >= 6


def test_two_classes_of_one_shape_share_the_posterior(examples):
    model = ShapeModel.train({"many": 4 * examples["camel"][:8], "few": examples["camel"][:8]})
    assert model.classify(examples["camel"][9]).ranking["few"] == pytest.approx(0.5, abs=0.1)


def test_a_triangle_has_no_local_form_and_still_trains():
    triangle = Outline([(0, 0), (1, 0), (0, 1)])
    model = ShapeModel.train({"triangle": [triangle], "camel": [Outline(TOYS["camel"])]}, "left-right")
    assert model.classify(triangle).name == "triangle"


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        ({}, {}, "no class"),
        ({"cam": []}, {}, "cam has no usable example"),
        ({"Unknown": []}, {}, "another name"),
        ({}, {"method": "best"}, "left-right"),
        ({}, {"views": 0}, "views"),
    ],
)
def test_wrong_training_is_refused(classes, options, message):
    with pytest.raises(InputError, match=message):
        ShapeModel.train(classes, **options)


@pytest.mark.parametrize("key", ["features", "labels", "names", "limits"])
def test_a_damaged_model_is_refused(one_each, key, tmp_path):
    one_each.save(path := tmp_path / "toys.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: arrays[key][1:]})
    with pytest.raises(InputError, match="damaged"):
        ShapeModel.load(path)
