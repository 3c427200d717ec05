"""A model's edges and corners, for mesh viewers and CAD programs."""

import numpy as np

from cell.core.arrays import Array


def wireframe_as_ply(edges: Array, corners: Array, comment: str) -> str:
    """(N, 2, 3) segments and (M, 3) points. The corners are the last M vertices."""
    header = ["ply", "format ascii 1.0", f"comment {comment}", f"element vertex {2 * len(edges) + len(corners)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"element edge {len(edges)}", "property int vertex1", "property int vertex2", "end_header"]
    return "\n".join([*header, *_vertices(edges, corners), *(f"{2 * i} {2 * i + 1}" for i in range(len(edges))), ""])


def wireframe_as_obj(edges: Array, corners: Array, comment: str) -> str:
    lines = [f"# {comment}", *(f"v {vertex}" for vertex in _vertices(edges, corners))]
    lines += [f"l {2 * i + 1} {2 * i + 2}" for i in range(len(edges))]
    lines += [f"p {2 * len(edges) + i + 1}" for i in range(len(corners))]
    return "\n".join([*lines, ""])


def _vertices(edges: Array, corners: Array) -> list[str]:
    return [f"{x:.7f} {y:.7f} {z:.7f}" for x, y, z in np.vstack([edges.reshape(-1, 3), corners.reshape(-1, 3)])]
