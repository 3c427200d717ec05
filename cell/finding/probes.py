"""The components that a pose puts in view, and the image edges that each might have given.

A probe looks along its component's normal, in a map of edge points or in the picture itself. The map is quicker for
a thousand poses. The picture needs no preparation, and shows fainter edges.
"""

import math
from typing import NamedTuple

import numpy as np

from cell.core.arrays import Array
from cell.core.kernel import inner, kernel
from cell.features.edge_map import EdgeMap, walk
from cell.features.picture import Picture
from cell.geometry.lens import Optics, pixel_and_slopes
from cell.geometry.vectors import along, dot, minus, row, transform, unit, vector, viewpoint
from cell.mixture.components import Components
from cell.mixture.directions import nearest_direction
from cell.mixture.likelihood import END_ON, TURN_NOISE, gaussian, project_edge, turn_variance

CANDIDATES = 8
MAX_REACH = 48  # samples
SIDE = 1.3  # samples between the three lines that a probe reads
SHARP_WIDTH = 3.4  # pixels that a sharp edge is wide, once smoothed
BLUR_NOISE = 0.7  # pixels of error for each such width more
FAINT_NOISE = 0.5  # the variance of an edge that rises by one grey level a pixel
PROBE = np.dtype(
    [
        ("mean", "f8", 3),
        ("tangent", "f8", 3),
        ("component", "i4"),
        ("strand", "i4"),
        ("count", "i8"),  # of candidates; -1 if the component is outside the picture
        ("detection", "f8"),
        ("spread", "f8"),  # of its component, in metres
        ("span", "f8"),  # metres of edge, foreshortened, that it stands for
        ("x", "f8"),  # the ray at which it looked
        ("y", "f8"),
        ("nx", "f8"),
        ("ny", "f8"),
        ("offsets", "f4", CANDIDATES),  # pixels along the normal
        ("ratios", "f4", CANDIDATES),  # the likelihood ratio, all but the offset's density
        ("blurs", "f4", CANDIDATES),  # what its width, its faintness and the spread add to the offset's variance
        ("weight", "f8"),  # below 1 where neighbours repeat what it says
        ("ratio", "f8"),  # the E-step's results: the whole likelihood ratio,
        ("miss", "f8"),  # the expected offset from the projection,
        ("sharpness", "f8"),  # and the expected share of the offset's variance that is not from blur
    ]
)


class Sight(NamedTuple):
    """A picture as kernels take it."""

    grey: Array
    mask: Array
    """Empty, or non-zero where not to look."""
    optics: Optics
    focal: float
    edge_shift: float = 0.0
    """As in `Model`."""

    @classmethod
    def of(cls, picture: Picture) -> "Sight":
        mask = np.zeros((0, 0), np.uint8) if picture.mask is None else picture.mask.astype(np.uint8)
        return cls(picture.grey, mask, picture.lens.optics, picture.lens.focal)


@kernel
def seen_from(components: Components, camera_from_part: Array) -> int:
    """The nearest of the tabulated directions."""
    count, middle = len(components.means), (0.0, 0.0, 0.0)
    for sample in range(16):
        middle = along(middle, row(components.means, sample * count // 16), 1 / 16)
    return nearest_direction(unit(minus(viewpoint(camera_from_part), middle)))


@kernel
def choose(components: Components, camera_from_part: Array, most: int) -> Array:
    """Probes for at most `most` components, spread along the edges that are likeliest to show."""
    eye, count, direction = viewpoint(camera_from_part), len(components.means), seen_from(components, camera_from_part)
    merit, total, length = np.zeros(count), 0.0, 0.0
    for i in range(count):
        detection = components.detection[i, direction] / 255 * components.weights[i]
        if detection > 0.25:
            facing = 1 - dot(unit(minus(eye, row(components.means, i))), row(components.tangents, i)) ** 2
            merit[i] = detection * detection * math.sqrt(facing) if facing > 1.5 * END_ON**2 else 0.0
            total, length = total + merit[i], length + components.lengths[i] * merit[i] / detection
    probes, chosen, price = np.zeros(min(most, count), PROBE), 0, max(total / most, 1e-9)
    credit = price / 2
    for i in range(count):
        credit += min(merit[i], price)
        if credit >= price and merit[i] > 0 and chosen < len(probes):
            probe = probes[chosen]
            probe.component, probe.strand, probe.weight = i, components.strands[i], 1.0
            probe.spread = components.spreads[i]
            for axis in range(3):
                probe.mean[axis], probe.tangent[axis] = components.means[i, axis], components.tangents[i, axis]
            probe.detection = 0.9 * components.detection[i, direction] / 255 * components.weights[i]
            chosen, credit = chosen + 1, credit - price
    for i in range(chosen):
        probes[i].span = length / chosen
    return probes[:chosen]


@inner
def _aim(probes: Array, i: int, camera_from_part: Array) -> float:
    """Put a probe where its component lands. Returns the foreshortening."""
    probe = probes[i]
    point, probe.nx, probe.ny, foreshortening = project_edge(
        camera_from_part, vector(probe.mean), vector(probe.tangent)
    )
    probe.x, probe.y, probe.count = point[0] / point[2], point[1] / point[2], -1
    return foreshortening


@inner
def _offer(probes: Array, i: int, offset: float, ratio: float, blur: float) -> None:
    """Add a candidate; once there is no room, in place of the weakest."""
    probe, slot = probes[i], probes[i].count
    if slot == CANDIDATES:
        slot = 0
        for k in range(CANDIDATES):
            slot = k if probe.ratios[k] < probe.ratios[slot] else slot
        if probe.ratios[slot] > ratio:
            return
    else:
        probe.count += 1
    probe.offsets[slot], probe.ratios[slot], probe.blurs[slot] = offset, ratio, blur


@kernel
def look_in_map(probes: Array, camera_from_part: Array, edge_map: EdgeMap, reach: float, doubt: float) -> None:
    """Gather the edge points within `reach` pixels. `doubt` is how far the pose may be turned, in radians."""
    met, focal = np.empty(64, np.uint16), edge_map.focal
    for i in range(len(probes)):
        foreshortening, probe = _aim(probes, i, camera_from_part), probes[i]
        u, v, du, dv = probe.x * focal + edge_map.cx, probe.y * focal + edge_map.cy, reach * probe.nx, reach * probe.ny
        if not (foreshortening > END_ON and 0 < u < edge_map.cells.shape[1] and 0 < v < edge_map.cells.shape[0]):
            continue
        probe.count, turning = 0, turn_variance(foreshortening, doubt)
        for k in range(walk(edge_map.cells, u - du, v - dv, u + du, v + dv, met)):
            edge = edge_map.points[met[k]]
            turn = edge.nx * probe.ny - edge.ny * probe.nx
            if turn * turn < min(7 * turning, 0.4) and edge.straight > min(reach, 8.0):
                offset = ((edge.x - probe.x) * probe.nx + (edge.y - probe.y) * probe.ny) * focal
                _offer(probes, i, offset, edge.rarity * gaussian(turn, turning), 0.0)


@kernel
def look_in_picture(
    probes: Array, camera_from_part: Array, sight: Sight, reach: int, stride: float, doubt: float
) -> None:
    """Gather the edges within `reach` samples that lie `stride` pixels apart. Wide strides suit blurred edges."""
    reach = min(reach, MAX_REACH)
    length, (height, width) = 2 * reach + 7, sight.grey.shape
    level, slant, slope = np.empty(length, np.float32), np.empty(length, np.float32), np.zeros(length, np.float32)
    peaks = np.empty(length, np.int64)
    for i in range(len(probes)):
        foreshortening, probe = _aim(probes, i, camera_from_part), probes[i]
        u, v, ux, uy, vx, vy = pixel_and_slopes(sight.optics, probe.x, probe.y)
        inside = 2 < u < width - 3 and 2 < v < height - 3 and ux > 0 and ux * vy > uy * vx
        if not (foreshortening > END_ON and inside) or (sight.mask.size and sight.mask[int(v), int(u)]):
            continue
        ahead, aside = stride / sight.focal, SIDE * stride / sight.focal
        du, dv = (ux * probe.nx + uy * probe.ny) * ahead, (vx * probe.nx + vy * probe.ny) * ahead
        su, sv = (uy * probe.nx - ux * probe.ny) * aside, (vy * probe.nx - vx * probe.ny) * aside
        for j in range(length):
            x, y = u + (j - reach - 3) * du, v + (j - reach - 3) * dv
            left, right = _grey_at(sight.grey, x - su, y - sv), _grey_at(sight.grey, x + su, y + sv)
            level[j], slant[j] = left + right + _grey_at(sight.grey, x, y), right - left
        for j in range(2, length - 2):
            slope[j] = (2 * (level[j + 1] - level[j - 1]) + level[j + 2] - level[j - 2]) / 24
        found = 0
        for j in range(3, length - 3):
            steep = abs(slope[j])
            peaks[found] = j
            found += (steep > 0.5) & (steep > abs(slope[j - 1])) & (steep >= abs(slope[j + 1]))
        probe.count, turning = 0, turn_variance(foreshortening, doubt) + TURN_NOISE**2
        spread = probe.spread * sight.focal / camera_from_part[2, 3]
        for j in peaks[:found]:
            steep, crowd = abs(slope[j]), 0.0
            turn = (slant[j - 1] + 2 * slant[j] + slant[j + 1]) / (8 * SIDE * steep)
            before, after = _half_way_down(slope, j, -1), _half_way_down(slope, j, 1)
            if not (abs(turn) < 0.7 and after - before < length):
                continue
            for other in peaks[:found]:
                crowd += min(abs(slope[other]) / steep, 1.0) ** 2 * (not before < other < after)
            # The background: the edges on this line that are about as strong, and noise.
            crowd = 1 + crowd * 20 / (2 * reach + 1) + 1 / steep**2
            ratio = 24 * stride * gaussian(turn, turning + (0.25 / steep) ** 2) / (crowd * math.sqrt(crowd))
            blur = max((after - before) * stride / SHARP_WIDTH, 1.0)
            shift = sight.edge_shift * min(blur / stride, 1.0) * blur * slope[j] / (level[j] / 3 + 10)
            variance = spread * spread + (BLUR_NOISE * (blur - 1)) ** 2 + FAINT_NOISE * stride / steep
            _offer(probes, i, ((before + after) / 2 - reach - 3) * stride + shift, ratio, variance)


@inner
def _half_way_down(slope: Array, peak: int, way: int) -> float:
    """Where a peak has fallen to half its height; infinitely far if it is only the shoulder of a higher one."""
    at, last = peak, 1.0
    while 2 <= at + way < len(slope) - 2:
        share = slope[at + way] / slope[peak]
        if share > 1:
            return way * math.inf
        if share < 0.5:
            return at + way * (last - 0.5) / (last - share)
        at, last = at + way, share
    return 1.0 * at


@kernel
def silence_doubles(probes: Array, camera_from_part: Array, focal: float) -> None:
    """An image edge has one cause (equation 16): of two probes that look at one, the less likely falls silent."""
    standing = np.empty(len(probes))
    for i in range(len(probes)):
        depth = transform(camera_from_part, vector(probes[i].mean))[2]
        standing[i] = probes[i].detection - 2 * depth / camera_from_part[2, 3]  # what is behind may be hidden
    for i in range(len(probes)):
        mine = probes[i]
        reach = 0.7 * mine.span / camera_from_part[2, 3] + 2 / focal
        for j in range(i):
            other = probes[j]
            dx, dy = other.x - mine.x, other.y - mine.y
            if dx * dx + dy * dy < reach * reach and other.strand != mine.strand:
                parallel = abs(mine.nx * other.ny - mine.ny * other.nx) < 0.25
                if parallel and abs(dx * mine.nx + dy * mine.ny) * focal < 2.2:
                    probes[i if standing[i] < standing[j] else j].count = -1


@inner
def _grey_at(grey: Array, x: float, y: float) -> float:
    x, y = min(max(x, 0.0), grey.shape[1] - 1.001), min(max(y, 0.0), grey.shape[0] - 1.001)
    left, top = np.uintp(np.int32(x)), np.uintp(np.int32(y))
    right, bottom, a, b = left + np.uintp(1), top + np.uintp(1), x - np.int32(x), y - np.int32(y)
    upper, lower = 1.0 * np.int32(grey[top, left]), 1.0 * np.int32(grey[bottom, left])
    upper, lower = upper + a * (np.int32(grey[top, right]) - upper), lower + a * (np.int32(grey[bottom, right]) - lower)
    return upper + b * (lower - upper)
