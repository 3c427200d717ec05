"""`cell calibrate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from cell.app.output import AsJson, Overwrite, emit, progress, refuse_to_overwrite, stdout
from cell.calibration.board import DEFAULT_BOARD, Board
from cell.calibration.calibration import Calibration
from cell.calibration.solve import Calibrated
from cell.core.errors import CellError, InputError
from cell.core.files import atomic_write
from cell.jobs.calibrate import Stage, Viewed, calibrate_run
from cell.runs.run import open_run

_GRADES = {0.003: "as good as an industrial arm gives", 0.015: "usual for a hobby arm", np.inf: "poor"}


def command(
    run: Path | None = None,
    /,
    *,
    board: str = DEFAULT_BOARD,
    out: Path | None = None,
    thickness_mm: float = 0.0,
    picture: Annotated[bool, Parameter(show_default=False)] = True,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the lens, the hand-eye transform and the table.

    Parameters
    ----------
    run
        A recording or a folder whose poses are the flange's. Without one, the arm takes the views.
    board
        charuco:9x7:20:15:4X4_50 is squares across and down, square mm, marker mm and dictionary.
        chess:9x6:18 is inner corners and square mm. `cell board` prints either.
    out
        The calibration file; calibration.yaml unless the cell's settings name another.
    thickness_mm
        The thickness of the plate that the board is glued to.
    picture
        Draw the residuals, in a PNG file beside the calibration.
    """
    pattern = Board.parse(board)
    if not 0 <= thickness_mm <= 200:
        raise InputError(f"--thickness-mm is {thickness_mm}. Give 0 to 200.")
    out = out or Path("calibration.yaml")
    refuse_to_overwrite(out, overwrite)
    assert run
    result = _follow(calibrate_run(open_run(run, flange_poses=True), pattern, thickness=thickness_mm / 1e3))
    result.calibration.save(out)
    residuals = out.with_name(f"{out.stem}-residuals.png") if picture else None
    if residuals:
        from cell.calibration.residuals import residual_picture  # matplotlib is slow to load

        with atomic_write(residuals) as file:
            file.write(residual_picture(result))
    if as_json:
        emit(_fields(result.calibration) | {"path": str(out), "residuals": residuals and str(residuals)})
    else:
        stdout.print("\n".join(_report(result.calibration)))
        stdout.print(f"Wrote {out}{f' and {residuals}' if residuals else ''}.")


def _follow(events: Iterator[Stage | Viewed | Calibrated]) -> Calibrated:
    with progress("Calibrating") as status:
        for event in events:
            match event:
                case Stage(activity):
                    status.update(activity)
                case Viewed(number=number, planned=planned):
                    status.update(f"View {number} of {planned}")
                case Calibrated():
                    return event
    raise CellError("Stopped before the calibration was done. Nothing was saved.")


def _fields(calibration: Calibration) -> dict[str, Any]:
    lens, document = calibration.lens, calibration.as_document()
    del document["kind"], document["format_version"]
    return {"camera_matrix": lens.matrix, "distortion": lens.distortion, **document, "table_z": calibration.table_z}


def _report(calibration: Calibration) -> Iterator[str]:
    lens, mount, verdict = calibration.lens, calibration.flange_from_camera, calibration.verdict
    assert verdict

    def quoted(values: Any, names: Any, unit: float, digits: int = 2) -> str:
        pairs = zip(values, (verdict.uncertainty[name] for name in names), strict=True)
        return ", ".join(f"{value / unit:z.{digits}f} ± {doubt / unit:.{digits}f}" for value, doubt in pairs)

    millimetre, degree = 1e-3, np.pi / 180
    grade = next(words for most, words in _GRADES.items() if verdict.held_out_error < most * verdict.working_distance)
    yield (
        f"Held-out error  {1e3 * verdict.held_out_error:.2f} mm at {1e3 * verdict.working_distance:.0f} mm "
        f"({verdict.held_out_pixels:.2f} px, {verdict.views} views): {grade}"
    )
    yield f"In the base     a point on the board is known to {1e3 * verdict.base_uncertainty:.2f} mm"
    yield f"Focal lengths   {quoted((lens.fx, lens.fy), ('fx_pixels', 'fy_pixels'), 1)} px"
    yield f"Picture centre  {quoted((lens.cx, lens.cy), ('cx_pixels', 'cy_pixels'), 1)} px"
    yield f"Camera at       {quoted(mount.translation, [f'camera_{a}' for a in 'xyz'], millimetre)} mm in the flange's frame"
    yield f"Camera turned   {quoted(mount.as_rotvec(), [f'camera_about_{a}' for a in 'xyz'], degree)}° as a rotation vector"
    if calibration.table_z is not None:
        yield f"Table at z      {quoted([calibration.table_z], ['table_z'], millimetre)} mm in the base frame"
    if error := calibration.arm_error:
        yield f"Arm's error     {1e3 * error.position:.2f} mm and {error.angle / degree:.3f}° an axis"
    if verdict.dropped_views:
        yield f"Dropped {', '.join(verdict.dropped_views)}: they disagree with the other views."
    yield from verdict.notes
