"""Seeded random parts and scenes, with their truth. This needs the `generate` extra."""

from cell.core.extras import import_extra

import_extra("manifold3d", "generate", "Generating parts")

from cell_drivers.sim.generate.parts import CHANGES, Part, random_part, twin_of
from cell_drivers.sim.generate.scenes import Shot, Truth, free_scene, heap_scene, scan, sequence, table_scene
from cell_drivers.sim.generate.shapes import FAMILIES

__all__ = [
    "CHANGES",
    "FAMILIES",
    "Part",
    "Shot",
    "Truth",
    "free_scene",
    "heap_scene",
    "random_part",
    "scan",
    "sequence",
    "table_scene",
    "twin_of",
]
