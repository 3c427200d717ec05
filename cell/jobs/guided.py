"""Jobs that a robot's own program leads, pose by pose. Nothing here moves anything.

Their recordings are those of the live jobs, so `cell calibrate`, `cell learn` and `cell replay` take them.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from cell.calibration.calibrator import Calibrator
from cell.core.errors import CellError, InputError
from cell.finding.sighting import Mark, Sighting
from cell.geometry.frame import Frame
from cell.geometry.pose import Pose
from cell.jobs.attachments import LEARNED, attach_models
from cell.jobs.calibrate import describe_job
from cell.jobs.events import Notice
from cell.jobs.find import MOST_FUSED, fused
from cell.jobs.free_grasps import free_grasps
from cell.jobs.learn import Lesson
from cell.jobs.learn_live import MOST_VIEWS
from cell.jobs.lines import found_line, learned_line
from cell.jobs.live import new_recording
from cell.jobs.operator import board_on_flange, board_on_table
from cell.jobs.service import Service
from cell.learning.learner import Learner
from cell.mixture.model import Model
from cell.runs.recorder import Recorder
from cell.runs.source import Job
from cell.station.feed import Feed
from cell.station.heaps import strangers_in_heap
from cell.station.layout import Area
from cell.station.obstacles import Obstacle
from cell.station.rig import Rig, describe_cell
from cell.station.scene import Lying, unknown_thing
from cell.station.search import region_of

TRUSTED = 0.95  # the robot acts on a pose unchecked, so a less probable sighting is held back
NEARBY = 0.25  # metres from a part within which its gripper, even a slanted one, may meet something

log = logging.getLogger("cell")


class GuidedJob:
    """Close it once it has finished, or is given up."""

    def __init__(self, service: Service, feed: Feed, job: Job, models: Sequence[Model] = ()) -> None:
        self._service, self._feed, self._job, self._models = service, feed, job, models
        self._calibrations = [feed.calibration for feed in service.rig.feeds]
        self._resources = ExitStack()
        self._recorder: Recorder | None = None
        self.views = 0

    def close(self) -> None:
        """End the job. Its recording stays."""
        with self._service.lock:
            self._resources.close()

    def _record(self, frame: Frame) -> Recorder:
        """The file is made with the first frame."""
        if not self._recorder:
            with self._service.lock:
                path = new_recording(self._feed.settings, self._job.name)
                recorder = Recorder(path, self._job, **describe_cell(self._feed, self._service.rig.table_z))
            self._recorder = self._resources.enter_context(recorder)
            attach_models(recorder, self._models)
            log.info("Recording to %s.", path)
        self._recorder.add(frame)
        return self._recorder

    def _add_result(self, values: dict[str, Any]) -> None:
        if self._recorder:
            self._recorder.add_result(values)

    def _check_calibrations(self) -> None:
        if self._calibrations != [feed.calibration for feed in self._service.rig.feeds]:
            raise CellError("A camera has been calibrated anew since this job began. Start the job again.")


class GuidedSearch(GuidedJob):
    """The parts that all cameras, and all looks so far, show together. The scene is at rest."""

    def __init__(self, service: Service) -> None:
        with service.lock:
            for feed in service.rig.feeds:
                service.require_calibration(feed)
            service.rig.require_calibration()
            super().__init__(service, service.feed(), Job("locate"), service.models)
            self._trays = _trays(service.rig)
            floors = {service.rig.table_z, *(tray.floor for tray in self._trays)}
            self._locators = {floor: service.locator(floor) for floor in floors}
        self._frames: list[Frame] = []
        self._grasps: dict[Sighting, list[Mark]] = {}
        self.sightings: list[Sighting] = []

    @property
    def sure(self) -> list[Sighting]:
        """The most probable first."""
        trusted = (one for one in self.sightings if one.probability >= TRUSTED)
        return sorted(trusted, key=lambda one: -one.probability)

    def forget(self) -> None:
        """Call before a look that may fail, so that no old answer passes for the new one."""
        self.sightings = []

    def look(self, base_from_flange: Pose | None) -> None:
        """Fixed cameras are used in the first look alone, unless there is no other kind."""
        rig = self._service.rig
        feeds = sorted(rig.feeds, key=lambda feed: feed.settings.camera.mount == "hand")
        feeds = feeds[-1:] if self._frames and rig.settings.hand_camera else feeds
        if len(self._frames) + len(feeds) > MOST_FUSED:
            raise InputError(f"A search fuses up to {MOST_FUSED} images. Send `locate` to begin a new one.")
        with self._service.lock:
            self._check_calibrations()
            frames = [rig.take(feed, base_from_flange) for feed in feeds]
            for frame in frames if self._service.record else ():
                self._record(frame)
            self._frames += frames
            # A search seats parts on its floor. One in a raised tray would come out too low, and seem sure.
            found = {z: fused(locator, self._frames, len(self._frames) - 1) for z, locator in self._locators.items()}
        self._add_result(found_line(found[rig.table_z]))
        self.sightings = [one for z in found for one in found[z].sightings if self._floor_under(one) == z]

    def model_of(self, part: Sighting) -> Model:
        """As it was when the search began."""
        return next(model for model in self._models if model.name == part.name)

    def grasps(self, part: Sighting) -> list[Mark]:
        """The flange's poses for gripping a part: its marks, and then the cell's own if it knows the gripper."""
        if part not in self._grasps:
            self._grasps[part] = list(part.marks.values())
            if hand := self._service.gripper:
                assert part.base_covariance is not None
                flanges = free_grasps(hand, self._lying(part), self._around(part), self._frames[-1].base_from_flange)
                miss = float(np.sqrt(np.trace(part.base_covariance[:3, :3])))
                self._grasps[part] += [Mark(flange, miss) for flange in flanges]
        return self._grasps[part]

    def _around(self, part: Sighting) -> list[Obstacle]:
        """The other parts; and over a known table, the trays and the unknown things in and around them."""
        rig, parts = self._service.rig, [self._lying(one) for one in self.sightings]
        obstacles = [one.obstacle for one in parts if one.sighting is not part]
        if rig.table_z is None:
            return obstacles
        (x, y, _), tallest = self._lying(part).centre, rig.settings.work_area.tallest_part_mm / 1000
        nearby = np.array([(x - NEARBY, y - NEARBY, rig.table_z), (x + NEARBY, y + NEARBY, rig.table_z + tallest)])
        for area in (Area("the table", nearby), *self._trays):
            locator, region = self._locators[area.floor], region_of(area, self._trays) if self._trays else None
            with self._service.lock:
                strangers = strangers_in_heap(locator, self._models, self._frames, self.sightings, region)
            obstacles += [unknown_thing(one, tallest, parts) for one in strangers or ()]
            obstacles += [Obstacle.of_box(area.name, wall) for wall in area.walls]
        return obstacles

    def _floor_under(self, part: Sighting) -> float | None:
        centre = self._lying(part).centre
        return next((tray.floor for tray in self._trays if tray.holds(centre)), self._service.rig.table_z)

    def _lying(self, part: Sighting) -> Lying:
        assert part.base_from_part
        return Lying(self.model_of(part), part.base_from_part, part)


def _trays(rig: Rig) -> list[Area]:
    """The places that have a rim or a floor; none while the table's height is unknown."""
    if rig.table_z is None:
        return []
    table, tallest = Pose.from_translation((0, 0, rig.table_z)), rig.settings.work_area.tallest_part_mm / 1000
    places = (Area.of(name, place, table, tallest) for name, place in rig.settings.places.items())
    return [place for place in places if place.walls]


class GuidedScan(GuidedJob):
    """The part lies still, and the robot carries the camera around it."""

    def __init__(self, service: Service, name: str) -> None:
        if not (camera := service.rig.settings.hand_camera):
            raise CellError("A scan needs a camera on the hand. With a fixed one, learn the part from its CAD file.")
        with service.lock:
            service.require_calibration(feed := service.feed(camera.name))
            service.model_path(name)
            super().__init__(service, feed, Job("learn", {"name": name, "box": None}))
            self._learner = Learner(name, service.rig.table_z)
        self._lesson = Lesson(name)

    def view(self, base_from_flange: Pose) -> bool:
        """Take, record and learn a view from this pose."""
        if self.views == MOST_VIEWS:
            raise InputError(f"A scan takes up to {MOST_VIEWS} views. Send `finish`.")
        with self._service.lock:
            self._check_calibrations()
            frame = self._service.rig.take(self._feed, base_from_flange)
        self._record(frame)
        self.views += len(list(self._lesson.fold(self._learner, [frame], self.views + 1, None)))
        return True

    def finish(self) -> float:
        """Save the model, and add it to the library. Returns how far its frame may be off, in metres."""
        lesson = Lesson(self._lesson.name, watch=self._lesson.watch)  # afresh, as a failed try may be repeated
        for event in lesson.absorb(self._learner, optional=False):
            if isinstance(event, Notice):
                log.warning("%s", event.text)
        learned = lesson.result()
        assert self._recorder
        attach_models(self._recorder, [learned.model], LEARNED)
        self._add_result(learned_line(learned))
        self._service.add_model(learned.model)
        return learned.model.frame_error.position


class GuidedCalibration(GuidedJob):
    """The board lies on the table for a camera on the hand, and rides on the flange for a fixed one."""

    def __init__(self, service: Service, camera: str = "") -> None:
        feed = service.feed(camera)
        service.writable(service.calibration_path(feed))
        mount, made_on = feed.settings.camera.mount, feed.settings.identity
        self._calibrator = Calibrator(service.board, thickness=service.thickness, made_on=made_on, mount=mount)
        super().__init__(service, feed, describe_job(self._calibrator))
        self._exposure: float | None = None
        if mount == "fixed":
            with service.lock:
                feed.tune_once()  # on the table, before the board comes into view

    def view(self, base_from_flange: Pose) -> bool:
        """Whether the image shows the board."""
        service, feed = self._service, self._feed
        if self._calibrator.mount == "hand":
            with service.lock, board_on_table(service.rig.simulation, service.board):
                taken = service.rig.take(feed, base_from_flange)
        else:
            with service.lock, board_on_flange(service.rig.simulation, service.board):
                service.rig.note_flange(base_from_flange)
                with feed.exposed_anew(self._exposure) as self._exposure:
                    taken = feed.take(base_from_flange)
        name = f"view {self._recorder.frames if self._recorder else 0}"
        frame = Frame(taken.image, taken.time, base_from_flange=base_from_flange, name=name, camera=taken.camera)
        has_board = self._calibrator.add(frame) is not None
        self._record(frame).add_result({"purpose": "view", "approach": None})
        self.views += has_board
        return has_board

    def finish(self) -> float:
        """Save the calibration, and use it from now on. Returns its held-out error, in metres."""
        result = self._calibrator.finish()
        verdict = result.calibration.verdict
        assert self._recorder
        assert verdict
        self._recorder.attach("calibration.yaml", result.calibration.as_text().encode())
        for note in verdict.notes:
            log.warning("%s", note)
        with self._service.lock:
            self._service.writable(self._service.calibration_path(self._feed))
            self._service.store_calibration(self._feed, result.calibration)
        return verdict.held_out_error
