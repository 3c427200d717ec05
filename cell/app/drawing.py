"""Models and sightings as images, for reports, videos and the console. Images are BGR."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from cell.app.shading import portrait_camera, shaded
from cell.app.wording import label
from cell.core.arrays import Array, Image
from cell.cues.contours import choose
from cell.cues.lines import OUTLINE
from cell.finding.sighting import SURE, Sighting
from cell.finding.strangers import Stranger
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose, turning
from cell.inspection.result import Inspection
from cell.mixture.model import Model

Colour = tuple[int, int, int]

WIDTH = 960  # small images are enlarged too, so that lines and names come out crisp
PART_COLOURS = ((110, 235, 60), (255, 200, 40), (230, 110, 255), (40, 225, 255), (255, 150, 130))
DOUBT, UNKNOWN = (30, 140, 255), (90, 90, 255)
WRONG = (80, 80, 255)
RING_MARGIN = 10  # pixels, so that a ring hides nothing of what it marks
AXES = ((70, 70, 240), (90, 210, 90), (250, 140, 60))
PAPER, INK, FAINT, CORNER = (250, 248, 246), (110, 60, 20), (222, 210, 200), (40, 110, 235)
_BITS = 4  # OpenCV draws between pixels in fixed point


def overlay(
    frame: Frame,
    sightings: Iterable[Sighting],
    models: Iterable[Model],
    width: int = WIDTH,
    strangers: Iterable[Stranger] | None = None,
) -> Image:
    """The image with each part's edges, axes and name. A doubtful part is orange, and an unknown thing red."""
    canvas, lens = _canvas(frame, width)
    for stranger in strangers or ():
        if lens and frame.base_from_camera:
            sides = np.stack([stranger.outline, np.roll(stranger.outline, 1, axis=0)], axis=1)
            _draw(canvas, pixels := _pixels(lens, frame.base_from_camera.inverse(), sides), UNKNOWN, 2)
            _label(canvas, f"unknown {stranger.probability:.2f}", pixels, UNKNOWN)
    by_name = {model.name: model for model in models}
    for sighting in sightings:
        if lens and (model := by_name.get(sighting.name)):
            place = list(by_name).index(sighting.name) + (sighting.id or 0)
            colour = PART_COLOURS[place % len(PART_COLOURS)] if sighting.probability >= SURE else DOUBT
            pixels = _draw_part(canvas, lens, model, sighting.camera_from_part, colour)
            _label(canvas, f"{label(sighting)} {sighting.probability:.2f}", pixels, colour)
    return canvas


def scan_overlay(frame: Frame, model: Model, width: int = WIDTH) -> Image:
    """A view of a part's first scan, with what has been learned so far."""
    canvas, lens = _canvas(frame, width)
    if lens and frame.base_from_camera:
        _draw_part(canvas, lens, model, frame.base_from_camera.inverse() @ model.base_from_part, PART_COLOURS[0])
    return canvas


def inspection_overlay(frame: Frame, number: int, inspection: Inspection, model: Model, width: int = WIDTH) -> Image:
    """The frame of that number, with the model and a numbered ring on each difference that it shows: red if sure."""
    canvas, lens = _canvas(frame, width)
    if not (lens and (camera_from_part := inspection.views.get(number))):
        return canvas
    _draw(canvas, _pixels(lens, camera_from_part, edges_in_view(model, camera_from_part)), PART_COLOURS[0])
    for index, difference in enumerate(inspection.differences + inspection.doubts):
        if number in difference.frames:
            colour = WRONG if index < len(inspection.differences) else DOUBT
            point = camera_from_part.apply(difference.place)
            across = model.diameter if difference.kind == "scale" else difference.size
            (x, y), radius = lens.project(point), across / 2 * lens.focal / point[2] + RING_MARGIN
            cv2.circle(canvas, (round(x), round(y)), round(radius), colour, 2, cv2.LINE_AA)
            _write(canvas, f"{index + 1}: {difference.kind} {difference.size * 1000:.1f} mm", (x, y - radius), colour)
    return canvas


def portrait(model: Model, azimuth: float = -0.9, elevation: float = 0.55, size: int = 480) -> Image:
    """The model alone, from a direction in its own frame: its surface, or else its edges, the hidden ones faint."""
    canvas = np.full((size, size, 3), PAPER, np.uint8)
    if not len(model.extremes):
        return canvas
    lens, camera_from_part = portrait_camera(model, azimuth, elevation, size)
    if model.mesh is not None:
        return shaded(model.mesh, lens, camera_from_part, PAPER)
    _draw(canvas, _pixels(lens, camera_from_part, model.edges), FAINT)
    _draw(canvas, _pixels(lens, camera_from_part, edges_in_view(model, camera_from_part)), INK, 2)
    for corner in lens.project(camera_from_part.apply(model.corners)):
        cv2.circle(canvas, np.rint(corner).astype(int).tolist(), 2, CORNER, -1, cv2.LINE_AA)
    return canvas


def resting_portrait(model: Model, up: Array, size: int = 480) -> Image:
    """The part's surface as it looks at rest, with a direction of its own frame pointing up."""
    lens, camera_from_part = portrait_camera(model, -0.9, 0.55, size)
    upright = model.surface.moved(turning(up, np.array([0.0, 0.0, 1.0]), model.centre))
    return shaded(upright, lens, camera_from_part, PAPER)


def edges_in_view(model: Model, camera_from_part: Pose) -> Array:
    """(N, 2, 3) segments of the edges and the outline, in the part's frame."""
    if not len(model.extremes):
        return model.edges
    # With room for many more lines than there are components, none that shows is passed over.
    lines = choose(model.contours, np.ascontiguousarray(camera_from_part.matrix), 1_000_000)
    outline = lines[lines["component"] == OUTLINE]
    half = outline["tangent"] * model.diameter / 60
    strokes = np.stack([outline["mean"] - half, outline["mean"] + half], axis=1)
    return np.vstack([model.edges[lines["component"][lines["component"] != OUTLINE]], strokes])


def as_jpeg(image: Image, quality: int = 88) -> bytes:
    """The bytes of a JPEG file."""
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def _canvas(frame: Frame, width: int) -> tuple[Image, Lens | None]:
    scale = width / frame.image.shape[1]
    size = width, max(round(frame.image.shape[0] * scale), 1)
    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image, frame.lens and frame.lens.resized(
        *size
    )


def _draw_part(canvas: Image, lens: Lens, model: Model, camera_from_part: Pose, colour: Colour) -> Array:
    pixels = _pixels(lens, camera_from_part, edges_in_view(model, camera_from_part))
    for axis, axis_colour in zip(np.eye(3) * model.diameter / 5, AXES, strict=True):
        _draw(canvas, _pixels(lens, camera_from_part, np.array([[np.zeros(3), axis]])), axis_colour)
    _draw(canvas, pixels, colour, 2)
    return pixels


def _pixels(lens: Lens, camera_from_part: Pose, segments: Array) -> Array:
    """Of the segments in or near the image. Far outside it, distortion can fold a point back in."""
    points = camera_from_part.apply(segments)
    pixels, size = lens.project(points), np.array([lens.width, lens.height])
    ahead = np.hypot(points[..., 0], points[..., 1]) < points[..., 2] * math.hypot(*size) / lens.focal
    return pixels[((ahead | lens.fisheye) & (np.abs(pixels - size / 2) < size).all(axis=2)).all(axis=1)]


def _draw(canvas: Image, segments: Array, colour: Colour, thickness: int = 1) -> None:
    lines = list(np.rint(segments * (1 << _BITS)).astype(np.int32))
    cv2.polylines(canvas, lines, False, colour, thickness, cv2.LINE_AA, _BITS)


def _label(canvas: Image, text: str, segments: Array, colour: Colour) -> None:
    if len(segments):
        _write(canvas, text, segments[segments[:, 0, 1].argmin(), 0], colour)


def _write(canvas: Image, text: str, above: Sequence[float], colour: Colour) -> None:
    (width, height), depth = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)
    x = int(max(min(above[0] - width / 2, canvas.shape[1] - width - 4), 4))
    y = int(np.clip(above[1] - 14, height + 4, canvas.shape[0] - depth))
    cv2.rectangle(canvas, (x - 4, y - height - 4), (x + width + 4, y + depth), (25, 25, 25), -1)
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
