"""Testing a cell piece by piece, and advising on its arrangement."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from cell.calibration.calibration import Calibration
from cell.core.errors import CellError, DeviceError
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.station.arm import installed, list_ports
from cell.station.body import Body
from cell.station.control import Confirm, DryRunError, NotConfirmedError
from cell.station.drift import Drift, measure_drift, measure_shift
from cell.station.feed import Feed
from cell.station.fixed_planner import planner_for
from cell.station.guard import Guard
from cell.station.layout import Layout
from cell.station.opening import Bench
from cell.station.pictures import flaw
from cell.station.planner import Planner
from cell.station.rig import open_cameras, open_feed
from cell.station.settings import Settings
from cell.station.station import Station

TILTS_DEG = (0, 15, 30)
WORTHWHILE = 0.05  # the gain in coverage for which another arrangement is advised
HARMLESS_DRIFT = 0.0007  # metres


@dataclass(frozen=True)
class Finding:
    """One line of `cell check`."""

    topic: str
    status: Literal["ok", "note", "fault"]
    text: str


def check_cell(
    settings: Settings | str | Path, *, confirm: Confirm | bool = False, dry_run: bool = False, tune: bool = False
) -> Iterator[Finding]:
    """Findings as they are made. Only testing a calibration, and tuning, move the arm. Bad settings raise."""
    cameras = {k: v for driver in installed("cell.cameras") for k, v in driver.load().attached().items()}
    for topic, found in {"ports": list_ports(), "cameras": cameras}.items():
        yield Finding(topic, "note", "; ".join(f"{path} ({name})" for path, name in found.items()) or "None found.")
    if not (settings := settings if isinstance(settings, Settings) else Settings.load(settings)).has_arm:
        with open_cameras(settings) as rig:
            yield Finding(
                "settings", "ok", f"{settings.source}: {'simulated' if rig.simulation else 'real'} cameras, no arm."
            )
            for feed in rig.feeds:
                yield from _at_rest(feed, rig.table_z, tune)
        return
    with Bench(settings) as bench:
        yield Finding("settings", "ok", f"{bench.settings.source}: {'simulated' if bench.simulation else 'real'} cell.")
        motion, sees = None, False
        try:
            motion = bench.connect_arm(confirm=confirm, dry_run=dry_run)
            unhomed = "" if bench.arm.homed else ", and is not homed"
            yield Finding("arm", "ok", f"The {bench.settings.arm.driver} answers{unhomed}.")
        except DeviceError as error:
            yield Finding("arm", "fault", str(error))
        try:
            bench.camera.open()
            fault, sees = flaw(bench.camera.fresh().image, at_rest=False), True
            yield Finding("camera", "fault" if fault and not tune else "ok", fault or "It delivers images.")
        except DeviceError as error:
            yield Finding("camera", "fault", str(error))
        if bench.settings.camera.source.isdecimal():
            yield Finding("camera", "note", "A camera's number can change with replugging. Name a path, if it has one.")
        for camera in settings.cameras:
            try:
                with ExitStack() as opened:
                    feed = open_feed(settings.for_camera(camera.name), bench.clock, bench.simulation, opened)
                    yield from _at_rest(feed, bench.layout.table_z, tune)
            except DeviceError as error:
                sees = False
                yield Finding(f"camera {camera.name}", "fault", str(error))
        if bench.layout.fixed_at:
            yield _sight(bench.layout, settings)
            if sees:
                yield from _at_rest(Feed(bench.camera, settings, bench.calibration), bench.layout.table_z, tune)
            return
        yield from _advice(bench.settings, bench.arm.body, bench.calibration)
        if not bench.calibration:
            yield Finding("calibration", "note", "There is none yet, so margins are wide. Run `cell calibrate`.")
        if motion and sees and (tune or bench.calibration):
            with bench.station(motion) as station:
                yield from _in_motion(station, tune)


def _sight(layout: Layout, settings: Settings) -> Finding:
    try:
        survey = planner_for(Guard(layout), settings.scan).survey()
    except CellError as error:
        return Finding("reach", "fault", str(error))
    return Finding("reach", "note" if len(survey.missed) else "ok", str(survey))


def _at_rest(feed: Feed, table_z: float | None, tune: bool) -> Iterator[Finding]:
    """The tests of a camera that need no move."""
    topic, calibration = f"camera {feed.name}".strip(), feed.calibration
    try:
        if tune:
            feed.tune()
        frame = feed.take()
    except DeviceError as error:
        yield Finding(topic, "fault", str(error))
        return
    if not calibration:
        yield Finding(topic, "note", "Its images are good. It is not calibrated yet.")
    elif not (feed.first_view and calibration.fixed_at) or table_z is None or calibration.fixed_at.rotation[2, 2] >= 0:
        yield Finding(topic, "ok", "Its images are good, and it is calibrated. It was not tested for a knock.")
    elif feed.first_view is frame:
        yield Finding(topic, "note", "Its images are good. The next check will show whether it has moved since now.")
    else:
        eye, axis = calibration.fixed_at.translation, calibration.fixed_at.rotation[:, 2]
        distance = (table_z - eye[2]) / axis[2]
        width = distance * min(calibration.lens.width, calibration.lens.height) / calibration.lens.focal
        shift = measure_shift(feed.first_view, frame, Pose.from_translation(eye + distance * axis), width)
        yield _shift_verdict(topic, shift)


def _shift_verdict(topic: str, shift: float | None) -> Finding:
    if shift is None:
        return Finding(topic, "note", "The table is too plain, or too much changed, to tell whether it has moved.")
    if shift < HARMLESS_DRIFT:
        return Finding(topic, "ok", "Its calibration holds: the table's texture is where it was.")
    return Finding(
        topic,
        "fault",
        f"The table's texture has shifted by {shift * 1000:.1f} mm. The camera was bumped, or the table or a mat on it "
        "has moved. Run `cell calibrate --overwrite`.",
    )


def _advice(settings: Settings, body: Body, calibration: Calibration | None) -> Iterator[Finding]:
    if not (calibration or body.roll_is_zeroed):  # advise on the cell as it will be once calibrated
        body = replace(body, roll_is_zeroed=True)

    def planner(changed: Settings, known: Calibration | None) -> Planner:
        return Planner(Guard(Layout.of(changed, body, known)), changed.scan)

    def share(centre: list[float], tilt: float) -> float:
        """With the margins that the cell will have once it is calibrated."""
        trial = settings.changed(work_area={"centre_mm": centre})
        turn = Pose.from_rotvec((math.radians(settings.camera.tilt_deg - tilt), 0, 0))
        layout = present.layout
        trying = planner(trial, Calibration(layout.lens, layout.flange_from_camera @ turn, layout.base_from_table))
        return trying.coverage(trying.reachable(directions=100)).share

    present = planner(settings, calibration)
    try:
        coverage, survey = present.coverage(present.around()), present.survey()
        turning = f" The part must be turned to show its sides {', '.join(coverage.unseen)}." * bool(coverage.unseen)
        yield Finding("reach", "ok", f"A scan covers {coverage.share:.0%} of the directions above the part.{turning}")
        yield Finding("reach", "note" if len(survey.missed) else "ok", str(survey))
    except CellError:
        yield Finding("reach", "fault", "The arm has no safe view of the work area.")
    centre, tilt = list(settings.work_area.centre_mm), settings.camera.tilt_deg
    places = [centre]
    if not body.chain.slides.any() and not body.room_frame:
        links = np.linalg.norm(np.diff(body.chain.frames(body.rest)[2:, :3, 3], axis=0), axis=1).sum()
        bearing = math.atan2(centre[1], centre[0])
        radii = 1000 * links * np.linspace(0.4, 0.9, 6)  # millimetres, at these shares of the arm's length
        places += np.outer(radii, (math.cos(bearing), math.sin(bearing))).round(-1).tolist()
    trials = [(place, tilt) for place in places]
    shares = [share(*trial) for trial in trials]
    tilted = [(places[np.argmax(shares)], other) for other in TILTS_DEG if other != tilt]
    trials, shares = trials + tilted, shares + [share(*trial) for trial in tilted]
    if max(shares) < shares[0] + WORTHWHILE:
        text = "No other place for the part, and no other tilt of the camera, would show much more."
    else:
        (x, y), better = next(trial for trial, s in zip(trials, shares, strict=True) if s > max(shares) - 0.02)
        text = (
            f"Put the part at x {x:.0f}, y {y:z.0f} mm (work_area.centre_mm), with the camera tilted by "
            f"{better:.0f}° (camera.tilt_deg). That shows about {max(shares) - shares[0]:.0%} more of the "
            f"directions.{' A new tilt needs a new calibration.' * bool(calibration and better != tilt)}"
        )
    yield Finding("advice", "note", text)


def _in_motion(station: Station, tune: bool) -> Iterator[Finding]:
    topic = "calibration" if station.calibration else "camera"
    planner = station.planner
    layout = station.layout
    try:
        slants = [(math.cos(i * math.pi / 4), math.sin(i * math.pi / 4), 1 + i % 2) for i in range(8)]
        views = planner.tour(list(dict.fromkeys(planner.nearest(slant) for slant in slants)))
        if not station.motion.manual:
            station.motion.agree("test the camera from above the work area", [view.joints for view in views])
        if tune:
            if not station.motion.manual:
                station.motion.move(views[0].joints)
            station.capture.tune()
            stored = {"focus": station.capture.memory.focus, "exposure": station.capture.memory.exposure}
            found = " and ".join(f"{control} {value:g}" for control, value in stored.items() if value is not None)
            yield Finding("camera", "ok", f"Stored {found or 'nothing'}. Focus is tuned only before calibrating.")
        if station.calibration and not station.motion.manual:
            patch = Pose.from_rotation(layout.base_from_table.rotation, (*layout.spot[:2], layout.table_z))
            usual = station.calibration.arm_error or ArmError(0.001, 0.005)
            yield _verdict(measure_drift(list(station.visit(views)), patch, planner.distance, usual))
        elif station.calibration:
            yield Finding("calibration", "note", "Not tested for a bumped camera, as this arm is moved by hand.")
    except (NotConfirmedError, DryRunError) as error:
        yield Finding(topic, "note", f"Not tested, as that moves the arm. {error}")
    except CellError as error:
        yield Finding(topic, "fault", str(error))


def _verdict(drift: Drift | None) -> Finding:
    if drift is None:
        return Finding("calibration", "note", "The table is too plain to test it on. Lay a printed page there.")
    amount = f"by {drift.error * 1000:.1f} mm" if math.isfinite(drift.error) else "entirely"
    if not drift.is_certain or drift.error < HARMLESS_DRIFT:
        return Finding("calibration", "ok", f"It holds: the table's texture is off {amount}, as usual for this arm.")
    return Finding(
        "calibration",
        "fault",
        f"It misplaces the table's texture {amount}. The camera was bumped, or the table moved, or something thick "
        "lies on it. Run `cell calibrate --overwrite`.",
    )
