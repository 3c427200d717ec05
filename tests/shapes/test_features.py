import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cell.core.errors import InputError
from cell.shapes.local_forms import local_forms
from cell.shapes.outline import Outline, mapped
from cell.shapes.signature import Signature
from tests.shapes.toys import TOYS, random_view


@st.composite
def affine_copies(draw):
    """A toy with its corners in general position, and a copy that also starts elsewhere and may run backwards."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    corners = rng.normal(TOYS[draw(st.sampled_from(list(TOYS)))], 0.2)
    copy = mapped(random_view(rng, least_squash=0.1), corners) * 10 ** rng.uniform(-4, 2)
    return Outline(corners), Outline(np.roll(copy, rng.integers(20), axis=0)[:: rng.choice([-1, 1])])


@given(affine_copies())
def test_the_signature_is_affine_invariant(copies):
    assert_allclose(*(Signature.of(outline).features for outline in copies), atol=1e-4)


@given(affine_copies())
def test_the_polygon_and_its_kappas_are_affine_invariant(copies):
    assert_allclose(*(local_forms(outline.polygon()).kappa for outline in copies), atol=1e-4)


def test_mirroring_a_signature_equals_measuring_the_mirror_image():
    corners = TOYS["camel"]
    assert_allclose(
        Signature.of(Outline(corners)).mirrored().features, Signature.of(Outline(corners * (-1, 1))).features, atol=1e-4
    )


def kappa_and_area(form):
    following = np.roll(form, -1, axis=0)
    wedges = form[:, 0] * following[:, 1] - form[:, 1] * following[:, 0]
    centre = wedges @ (form + following) / (3 * wedges.sum())
    return abs(np.linalg.det([form[-1] - form[0], centre - form[0]])) / wedges.sum(), wedges.sum() / 2


def test_local_forms_are_as_the_paper_defines_them():
    polygon = Outline(TOYS["giraffe"]).polygon()
    forms = local_forms(polygon)
    assert len(forms.kappa) > 20
    for kappa, (a, b), (first, last) in zip(forms.kappa, forms.chords, forms.spans, strict=True):
        form = np.array([a, *np.roll(polygon, -first, axis=0)[: (last - first) % len(polygon) + 1], b])
        measured, area = kappa_and_area(form)
        assert kappa == pytest.approx(measured)
        assert 0 < area < kappa_and_area(polygon)[1] / 2
        assert len(np.unique(form.round(6), axis=0)) > 3


def test_the_chord_minimises_kappa():
    head = np.array([(1, 0), (3, 2), (-2, 3), (-1, 0)], float)
    polygon = np.array([*head, (-9, -1), (-9, -9), (9, -9), (9, -1)])
    forms = local_forms(polygon)
    shares = np.linspace(0, 1, 21)[1:, None]
    starts, ends = head[1] + shares * (head[0] - head[1]), head[2] + shares * (head[3] - head[2])
    least, chord = min((kappa_and_area(np.array([a, *head[1:3], b]))[0], [*a, *b]) for a in starts for b in ends)
    [found] = forms.kappa[np.isclose(forms.chords.reshape(-1, 4), chord).all(axis=1)]  # listed once
    assert found == pytest.approx(least)


@pytest.mark.parametrize("points", [[], [(0, 0), (1, 1), (2, 2)], [(0, 0), (1, np.nan), (2, 0)], np.ones((5, 2))])
def test_points_that_enclose_nothing_are_refused(points):
    with pytest.raises(InputError, match="outline"):
        Outline(points)
