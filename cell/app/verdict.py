"""A calibration's verdict in words."""

from collections.abc import Iterable, Iterator

import numpy as np

from cell.calibration.solve import Calibrated
from cell.core.units import DEGREE, MILLIMETRE

_GRADES = {0.003: "very good", 0.015: "usual for a hobby arm", np.inf: "poor"}


def verdict_lines(result: Calibrated) -> Iterator[str]:
    """A calibration's results and their uncertainties, for people."""
    calibration, chain = result.calibration, result.fit.views.as_reported.chain
    lens, mount, verdict = calibration.lens, calibration.hand_eye, calibration.verdict
    assert verdict

    def quoted(values: Iterable[float], names: str, unit: float = 1.0) -> str:
        pairs = zip(values, (verdict.uncertainty[name] for name in names.split()), strict=True)
        return ", ".join(f"{value / unit:z.2f} ± {max(doubt / unit, 0.01):.2f}" for value, doubt in pairs)

    grade = next(words for most, words in _GRADES.items() if verdict.held_out_error < most * verdict.working_distance)
    yield (
        f"Held-out error  {verdict.held_out_error / MILLIMETRE:.2f} mm ({verdict.held_out_pixels:.2f} px) "
        f"at {verdict.working_distance / MILLIMETRE:.0f} mm, over {verdict.views} views: {grade}"
    )
    yield f"In the base     a point on the board is within {verdict.base_uncertainty / MILLIMETRE:.2f} mm (95%)"
    yield f"Focal lengths   {quoted((lens.fx, lens.fy), 'fx_pixels fy_pixels')} px"
    yield f"Image centre    {quoted((lens.cx, lens.cy), 'cx_pixels cy_pixels')} px"
    if calibration.mount == "table":
        x, y, z = mount.translation / MILLIMETRE
        yield f"base_from_camera: the camera is at {x:z.1f}, {y:z.1f}, {z:z.1f} mm from the middle of the board, z up"
        yield from verdict.notes
        return
    carrier = "base" if calibration.fixed_at else "flange"
    yield f"{carrier}_from_camera, the camera in the {carrier}'s frame:"
    yield f"  position      {quoted(mount.translation, 'camera_x camera_y camera_z', MILLIMETRE)} mm"
    yield f"  rotvec        {quoted(mount.as_rotvec(), 'camera_about_x camera_about_y camera_about_z', DEGREE)}°"
    if calibration.table_z is not None:
        yield f"Table at z      {quoted([calibration.table_z], 'table_z', MILLIMETRE)} mm in the base frame"
    if error := calibration.arm_error:
        yield f"Arm's error     {error.position / MILLIMETRE:.2f} mm and {error.angle / DEGREE:.3f}° an axis"
    joints = zip(calibration.joint_offsets, calibration.joint_backlash, chain.slides if chain else (), strict=True)
    for number, (offset, backlash, slides) in enumerate(joints, 1):
        unit, symbol = (MILLIMETRE, " mm") if slides else (DEGREE, "°")
        yield (
            f"Joint {number}         offset {quoted([offset], f'offset_{number}', unit)}{symbol}, "
            f"backlash {quoted([backlash], f'backlash_{number}', unit)}{symbol}"
        )
    if "camera_delay" in verdict.uncertainty:
        yield f"Camera's delay  {quoted([calibration.camera_delay], 'camera_delay', 1e-3)} ms"
    if verdict.dropped_views:
        yield f"Dropped {', '.join(verdict.dropped_views)}: they disagree with the other views."
    yield from verdict.notes
