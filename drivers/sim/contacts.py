"""What the true arm touches. It shares no code and no margin with the guard that it checks: here the arm is balls."""

from collections.abc import Iterator

import numpy as np

from cell.core.arrays import Array
from cell.geometry.pose import Pose
from cell.station.layout import Layout
from drivers.sim.world import World

BALLS_A_LINK = 16


def contacts(layout: Layout, joints: Array, flange_from_camera: Pose, world: World) -> Iterator[str]:
    """What touches what, in any of (m, n) true postures. A part counts as its bounding box."""
    frames, radii = layout.chain.frames(joints), layout.body.radii
    origins, flange, room = frames[..., :3, 3], frames[:, -1, :3], frames[:, layout.body.room_frame, :3]
    links = {f"link {i}": (_balls(origins[:, i], origins[:, i + 1]), radii[i]) for i in np.flatnonzero(radii)}
    hand = {
        "the tool": (_balls(origins[:, -1], flange @ (*layout.tool_tip, 1)), layout.tool_radius),
        "the camera": ((flange @ (*flange_from_camera.translation, 1))[:, None], layout.camera_radius),
    }
    for name, (centres, radius) in (links | hand).items():
        if name not in {"link 0", "link 1"} and centres[..., 2].min() < world.table_z + radius:  # those stand on it
            yield f"{name} hit the table"
        for body in world.bodies:
            if _touch(body.base_from_part.inverse().apply(centres), radius, body.mesh.bounds):
                yield f"{name} hit the part {body.name}"
        for box_name, box in layout.keep_out.items():
            if _touch((centres - room[:, None, :, 3]) @ room[..., :3], radius, box):
                yield f"{name} hit {box_name}"
    for name, (centres, radius) in hand.items():
        for link, (others, thickness) in list(links.items())[:-2]:  # the hand is bolted to the last two
            overlaps = np.linalg.norm(centres[:, :, None] - others[:, None], axis=-1) < radius + thickness
            if overlaps.any() and not (name == "the tool" and overlaps[:, 0, -1].all()):  # or to a short wrist
                yield f"{name} hit {link}"


def _balls(starts: Array, ends: Array) -> Array:
    return np.linspace(starts, ends, BALLS_A_LINK, axis=1)


def _touch(centres: Array, radius: float, box: Array) -> bool:
    return bool(np.linalg.norm(centres - centres.clip(*box), axis=-1).min() < radius)
