"""A board as a PDF at true size, with a ruler to check the print by."""

from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from cell.calibration.board import Board
from cell.core.arrays import Array
from cell.core.errors import InputError

PAPERS_MM = {"A4": (297, 210), "Letter": (279.4, 215.9), "A3": (420, 297), "A2": (594, 420), "A1": (841, 594)}
MARGIN_MM, FOOTER_MM, RULER_MM = 10, 22, 150


def board_pdf(board: Board, paper: str = "A4") -> bytes:
    """One page of vector graphics, upright or on its side, whichever the board fits."""
    width, height = _page(board, paper)
    figure = Figure(figsize=(width / 25.4, height / 25.4))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    page.set_axis_off()

    corner = (np.array([width, height - FOOTER_MM]) - 1e3 * board.size) / 2
    outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    cells = black_cells(board)
    # One path, so that no seam shows between neighbouring cells.
    black = Path.make_compound_path_from_polys(corner + 1e3 * (cells[:, None, :2] + cells[:, None, 2:] * outline))
    page.add_patch(PathPatch(black, facecolor="black", edgecolor="none"))

    ticks, left, top = np.arange(RULER_MM + 1), (width - RULER_MM) / 2, height - MARGIN_MM - 15
    page.vlines(left + ticks, top, top + 1.5 + (ticks % 5 == 0) + (ticks % 10 == 0), color="black", linewidth=0.3)
    for tick in ticks[::10]:
        page.text(left + tick, top + 4.5, str(tick), ha="center", va="top", size=6)
    advice = f"Print at 100%: this ruler must measure {RULER_MM} mm. Glue the sheet to a flat plate."
    page.text(width / 2, top + 8, f"{advice}\ncell calibrate --board {board}", ha="center", va="top", size=8)
    figure.savefig(pdf := BytesIO(), format="pdf", metadata={"Title": str(board), "CreationDate": None})
    return pdf.getvalue()


def black_cells(board: Board) -> Array:
    """(M, 3): the left, top and side of each black square, from the pattern's top left corner."""
    white_first = board.legacy and board.down % 2 == 1
    rows, columns = np.indices((board.down + 1, board.across + 1))
    squares = np.column_stack([columns.ravel(), rows.ravel()])[(rows + columns).ravel() % 2 == white_first]
    cells = [np.column_stack([squares, np.ones(len(squares))]) * board.square]
    if board.marker:
        bits = board.markers.markerSize + 2
        for number, outline in enumerate(board.as_charuco().getObjPoints()):
            black = np.argwhere(board.markers.generateImageMarker(number, bits) == 0)[:, ::-1]
            left, top = np.reshape(outline, (4, 3))[0, :2]
            cells.append(np.column_stack([black, np.ones(len(black))]) * board.marker / bits + (left, top, 0))
    return np.vstack(cells)


def _page(board: Board, paper: str) -> tuple[float, float]:
    needed = 1e3 * board.size + (2 * MARGIN_MM, 2 * MARGIN_MM + FOOTER_MM)
    fitting = {name: size for name, sides in PAPERS_MM.items() for size in (sides[::-1], sides) if all(needed <= size)}
    for name, size in fitting.items():
        if name.lower() == paper.lower():
            return size
    raise InputError(
        f"The board {board} needs {needed[0]:.0f}×{needed[1]:.0f} mm with its margins, and cannot go on {paper}. "
        + (f"Choose --paper from {', '.join(fitting)}, or smaller squares." if fitting else "Choose smaller squares.")
    )
