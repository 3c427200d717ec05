"""Distances from line segments, the cores of capsules, to each other, to boxes and to convex solids."""

import math

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.geometry.vectors import Vector, along, dot, minus, row, set_row, transform

TOUCHING = 1e-9  # metres; nearer than this, rounding may hide that a segment enters a box


@kernel
def placed_segments(frames: Array, links: Array, segments: Array) -> tuple[Array, Array]:
    """The (m, k, 3) starts and ends of (k, 2, 3) segments, each carried by its link's frame out of (m, n, 4, 4)."""
    starts, ends = np.empty((len(frames), len(links), 3)), np.empty((len(frames), len(links), 3))
    for m in range(len(frames)):
        _place(frames[m], links, segments, starts[m], ends[m])
    return starts, ends


@inner
def _place(frames: Array, links: Array, segments: Array, starts: Array, ends: Array) -> None:
    for k in range(len(links)):
        set_row(starts, k, transform(frames[links[k]], row(segments[k], 0)))
        set_row(ends, k, transform(frames[links[k]], row(segments[k], 1)))


@kernel
def between_segments(starts: Array, ends: Array, pairs: Array) -> Array:
    """(m, p) distances for (p, 2) pairs out of (m, k, 3) segments (Ericson, Real-Time Collision Detection, 5.1.9)."""
    distances = np.empty((len(starts), len(pairs)))
    for m in range(len(starts)):
        start, end = starts[m], ends[m]
        for p in range(len(pairs)):
            first, second = row(start, pairs[p, 0]), row(start, pairs[p, 1])
            u, v, w = minus(row(end, pairs[p, 0]), first), minus(row(end, pairs[p, 1]), second), minus(first, second)
            uu, vv, uv, uw, vw = dot(u, u) + 1e-18, dot(v, v) + 1e-18, dot(u, v), dot(u, w), dot(v, w)
            s = _share((uv * vw - uw * vv) / max(uu * vv - uv * uv, 1e-30))
            t = _share((uv * s + vw) / vv)
            gap = along(along(w, u, _share((uv * t - uw) / uu)), v, -t)
            distances[m, p] = math.sqrt(dot(gap, gap))
    return distances


def segments_to_box(starts: Array, ends: Array, box: Array) -> Array:
    """`to_box` for (..., 3) segments."""
    return to_box(starts.reshape(-1, 3), ends.reshape(-1, 3), box).reshape(starts.shape[:-1])


@kernel
def to_box(starts: Array, ends: Array, box: Array) -> Array:
    """From (m, 3) segments to a (2, 3) box; negative inside."""
    distances = np.empty(len(starts))
    low, high = row(box, 0), row(box, 1)
    for m in range(len(starts)):
        start = row(starts, m)
        span = minus(row(ends, m), start)
        distance = _outside(along(start, span, _nearest(start, span, low, high)), low, high)
        distances[m] = distance if distance > TOUCHING else min(distance, _deepest(start, span, low, high))
    return distances


@inner
def _nearest(start: Vector, span: Vector, low: Vector, high: Vector) -> float:
    """Where along a segment it is nearest to a box. The slope is linear between the planes of the box's faces."""
    first, last = 0.0, 1.0
    falling, rising = _slope(start, span, first, low, high), _slope(start, span, last, low, high)
    if falling >= 0 or rising <= 0:
        return first if falling >= 0 else last
    for face in range(6):
        axis = face // 2
        crossing = ((high[axis] if face % 2 else low[axis]) - start[axis]) / span[axis]
        if first < crossing < last:
            slope = _slope(start, span, crossing, low, high)
            if slope < 0:
                first, falling = crossing, slope
            else:
                last, rising = crossing, slope
    return first + (last - first) * falling / (falling - rising)


@inner
def _slope(start: Vector, span: Vector, share: float, low: Vector, high: Vector) -> float:
    """The derivative, along a segment, of half the squared distance to a box."""
    x, y, z = along(start, span, share)
    clipped = min(max(x, low[0]), high[0]), min(max(y, low[1]), high[1]), min(max(z, low[2]), high[2])
    return dot(minus((x, y, z), clipped), span)


@inner
def _deepest(start: Vector, span: Vector, low: Vector, high: Vector) -> float:
    """The least signed distance from a segment to a box. It is convex along the segment, so thirds close in on it."""
    first, last = 0.0, 1.0
    for _ in range(20):
        early, late = (2 * first + last) / 3, (first + 2 * last) / 3
        if _outside(along(start, span, early), low, high) < _outside(along(start, span, late), low, high):
            last = late
        else:
            first = early
    return _outside(along(start, span, (first + last) / 2), low, high)


@inner
def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inner
def _outside(point: Vector, low: Vector, high: Vector) -> float:
    below, above = minus(low, point), minus(point, high)
    x, y, z = max(below[0], above[0]), max(below[1], above[1]), max(below[2], above[2])
    return math.sqrt(max(x, 0.0) ** 2 + max(y, 0.0) ** 2 + max(z, 0.0) ** 2) + min(max(x, y, z), 0.0)


@kernel
def to_convex(points: Array, planes: Array, enough: float) -> Array:
    """From the hulls of (m, p, 3) points to a convex solid: the widest gap along any of its (4, f) planes.

    A plane's column is n and d, with n · x ≤ d inside. The result never exceeds the true distance, and is negative
    where no plane parts the two. A gap of `enough` along one of the first six planes spares trying the others.
    """
    gaps, nearest = np.empty(len(points)), np.empty(planes.shape[1])
    for m in range(len(points)):
        gaps[m] = _along_first_planes(points[m], planes)
        if gaps[m] >= enough:
            continue
        nearest[:] = np.inf
        for p in range(points.shape[1]):
            x, y, z = row(points[m], p)
            for f in range(len(nearest)):
                height = x * planes[0, f] + y * planes[1, f] + z * planes[2, f] - planes[3, f]
                nearest[f] = height if height < nearest[f] else nearest[f]
        gaps[m] = nearest.max()
    return gaps


@inner
def _along_first_planes(points: Array, planes: Array) -> float:
    widest = -math.inf
    for f in range(6):
        gap = math.inf
        for p in range(len(points)):
            gap = min(gap, dot(row(points, p), (planes[0, f], planes[1, f], planes[2, f])) - planes[3, f])
        widest = max(widest, gap)
    return widest
