"""Local forms and their affine invariant κ1: section 5 of "Object recognition using hidden Markov models"."""

from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel

ZOOMS = 5  # each searches a 5×5 grid of chords, half as wide as the last


@dataclass(frozen=True, eq=False)
class LocalForms:
    """The pieces a, p_k … p_l, b that chords cut off a polygon, ordered by k and then l."""

    kappa: Array
    """(n,): the area of the triangle a, b, centre of gravity, over the area of the form."""
    chords: Array
    """(n, 2, 2): a, which lies on the side before p_k, and b, on the side after p_l."""
    spans: Array
    """(n, 2): k and l."""


def local_forms(polygon: Array) -> LocalForms:
    """For each pair of sides of a simple polygon (n, 2) with positive area, the form of least κ1.

    A form is a part of the polygon, so its chord stays inside. Triangles are cancelled, as are forms of half the
    polygon's area or more. A form that ends on corners belongs to several pairs, and is listed once.
    """
    count, origin = len(polygon), polygon.mean(axis=0)
    size = np.abs(polygon - origin).max()
    corners = (polygon - origin) @ (1, 1j) / size
    best = _least_kappas(corners)
    first, extent = np.indices((count, count)).reshape(2, -1)
    kappa, area, before, after = best.reshape(-1, 4).T
    vertices = extent + 1 + (before > 0) + (after > 0)
    kept = np.flatnonzero(
        (kappa < np.inf) & (vertices > 3) & (area < np.imag(corners.conj() @ np.roll(corners, -1)) / 4)
    )
    ends = np.column_stack([first - before, first + extent + after])[kept] % count
    once = np.sort(np.unique(ends, axis=0, return_index=True)[1])
    chords = np.stack([np.interp(ends[once], np.arange(count), axis, period=count) for axis in polygon.T], axis=-1)
    return LocalForms(kappa[kept[once]], chords, np.column_stack([first, (first + extent) % count])[kept[once]])


@kernel
def _least_kappas(corners: Array) -> Array:
    """[k, l - k] holds κ1, the form's area, and how far a and b lie from p_k and p_l, as shares of their sides."""
    count = len(corners)
    best = np.full((count, count, 4), np.inf)
    for k in range(count):
        area, moment = 0.0, 0j  # twice and six times those of the fan from the origin over p_k … p_l
        for extent in range(1, count - 1):
            first, last, previous = corners[k], corners[(k + extent) % count], corners[(k + extent - 1) % count]
            area, moment = area + _cross(previous, last), moment + _cross(previous, last) * (previous + last)
            found, before, after, spacing = best[k, extent], 0.5, 0.5, 0.25
            for _ in range(ZOOMS):
                for node in range(25):
                    u, v = before + (node // 5 - 2) * spacing, after + (node % 5 - 2) * spacing
                    a, b = first + u * (corners[k - 1] - first), last + v * (corners[(k + extent + 1) % count] - last)
                    left, right, chord = _cross(a, first), _cross(last, b), _cross(b, a)
                    whole = area + left + right + chord
                    if min(u, v) < 0 or max(u, v) > 1 or whole < 1e-9:
                        continue
                    centre = (moment + left * (a + first) + right * (last + b) + chord * (b + a)) * (1 / (3 * whole))
                    kappa = abs(_cross(b - a, centre - a)) / whole
                    if kappa < found[0] - 1e-9 and not _crosses(corners, a, b):
                        found[0], found[1], found[2], found[3] = kappa, whole / 2, u, v
                if found[0] == np.inf:
                    break
                before, after, spacing = found[2], found[3], spacing / 2
    return best


@inner
def _crosses(corners: Array, a: complex, b: complex) -> bool:
    """Whether the chord cuts through a side. Touching one does not count."""
    for index in range(len(corners)):
        p, q = corners[index - 1], corners[index]
        if _apart(_cross(b - a, p - a), _cross(b - a, q - a)) and _apart(_cross(q - p, a - p), _cross(q - p, b - p)):
            return True
    return False


@inner
def _apart(one: float, other: float) -> bool:
    return min(one, other) < -1e-12 and max(one, other) > 1e-12


@inner
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real
