"""`cell.yaml` as a whole: how its sections bear on each other, and the files that belong to it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cell.core.documents import MAX_YAML_BYTES, choices, read_document, read_text, validate
from cell.core.errors import InputError
from cell.station.arm import NO_ARM, ArmSettings, plugin
from cell.station.examples import example_text
from cell.station.gripper import GripperSettings
from cell.station.sections import (
    ArmSection,
    CameraSettings,
    GripperSection,
    HeldBoard,
    PlaceSettings,
    Safety,
    Scan,
    Section,
    SimulationSettings,
    Tool,
    WorkArea,
)

MOST_CAMERAS = 8


class Settings(Section):
    """A whole `cell.yaml`. docs/settings.md explains each key."""

    arm: ArmSection
    camera: CameraSettings
    cameras: list[CameraSettings] = Field(default=[], max_length=MOST_CAMERAS - 1)
    board: HeldBoard | None = None
    tool: Tool
    gripper: GripperSection | None = None
    work_area: WorkArea
    places: dict[Annotated[str, Field(min_length=1, max_length=64)], PlaceSettings] = Field(default={}, max_length=32)
    scan: Scan = Scan()
    safety: Safety = Safety()
    calibration: Path | None = None
    simulation: SimulationSettings | None = None
    _path: Path | None = PrivateAttr(None)
    _text: str = PrivateAttr("")

    @model_validator(mode="before")
    @classmethod
    def _bare_simulation(cls, values: Any) -> Any:
        """`simulation:` with nothing under it must never mean the real arm."""
        return values | {"simulation": values["simulation"] or {}} if "simulation" in values else values

    @model_validator(mode="before")
    @classmethod
    def _without_arm(cls, values: Any) -> Any:
        """With `arm: none`, what only serves to plan and guard moves may be left out."""
        driver = arm.get("driver") if isinstance(arm := values.get("arm"), dict) else arm
        if str(driver).lower() != NO_ARM or driver is None:
            return values

        def filled(section: Any, **defaults: Any) -> Any:
            if not isinstance(section := section or {}, dict):
                return section
            return defaults | {key: value for key, value in section.items() if value is not None}

        def placed(camera: Any) -> Any:
            """A fixed camera stands above the origin, and a hand camera sits on the flange."""
            is_fixed = isinstance(camera, dict) and str(camera.get("mount")).lower() == "fixed"
            return filled(camera, position_mm=(0, 0, 400 if is_fixed else 0))

        further = values.get("cameras") or []
        return values | {
            "arm": {"driver": NO_ARM},
            "camera": placed(values.get("camera")),
            "cameras": [placed(one) for one in further] if type(further) is list else further,
            "tool": filled(values.get("tool"), length_mm=0, radius_mm=0),
            "work_area": filled(values.get("work_area"), centre_mm=(0, 0), tallest_part_mm=50),
        }

    @model_validator(mode="before")
    @classmethod
    def _gripper_is_the_tool(cls, values: Any) -> Any:
        """A gripper's driver knows its shape, so `tool` is needed only for whatever else the flange carries."""
        if not (gripper := values.get("gripper")):
            return values
        section = {"driver": gripper} if isinstance(gripper, str) else gripper
        return values | {"gripper": section, "tool": values.get("tool") or {"length_mm": 0, "radius_mm": 0}}

    @field_validator("cameras")
    @classmethod
    def _cameras_differ(cls, further: list[CameraSettings], known: ValidationInfo) -> list[CameraSettings]:
        cameras = [*filter(None, [known.data.get("camera")]), *further]
        if len({camera.name for camera in cameras}) < len(cameras):
            raise ValueError("Give each camera a `name` of its own")
        if sum(camera.mount == "hand" for camera in cameras) > 1:
            raise ValueError("Only one camera may be on the hand. Give the others `mount: fixed`")
        return further

    @field_validator("arm", mode="before")
    @classmethod
    def _arm_is_a_section(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(f"Write `driver: {value}` on a line under `arm:`")
        return value

    @classmethod
    def load(cls, path: str | Path) -> Settings:
        """Read and check a file. Its paths start from its folder."""
        if not (path := Path(path)).exists():
            raise InputError(f"There are no settings at {path}. Write them with `cell init ARM`, or pass --config.")
        settings = read_document(path, cls)
        settings._path, settings._text = path, read_text(path, MAX_YAML_BYTES)
        return settings

    @classmethod
    def simulated(cls, arm: str = "sim", *, fixed: bool = False, **simulation: Any) -> Settings:
        """An example cell, simulated, with an empty table and a hand or a `fixed` camera.

        The other keywords are keys of the section `simulation`.
        """
        example = validate(yaml.safe_load(example_text(arm, simulated=True, fixed=fixed)), cls, f"The example {arm}")
        return example.as_simulated(**simulation)

    def as_simulated(self, **simulation: Any) -> Settings:
        """The same cell, simulated and with an empty table. It reads and writes none of the real cell's files."""
        settings = self.changed(calibration=None, simulation={"part": None, "calibrated": True, **simulation})
        settings._path = None
        return settings

    def changed(self, **sections: Any) -> Settings:
        """A copy with other values: `settings.changed(scan={"views": 20})`."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, value in sections.items():
            values[name] = values.get(name, {}) | dict(value) if isinstance(value, Mapping) else value
        values = {name: value for name, value in values.items() if value is not None}
        settings = validate(values, Settings, self.source)
        settings._path = self._path
        return settings

    def for_camera(self, name: str) -> Settings:
        """The same cell with that camera first. A further camera's calibration has its name added to the file's."""
        if (name := name.lower()) not in (cameras := {camera.name: camera for camera in self.all_cameras}):
            raise InputError(f"{self.source} has no camera {name!r}. {choices(name, cameras)}")
        if (first := cameras.pop(name)) is self.camera:
            return self
        path = self.calibration and named_for(self.calibration, name)
        return self.model_copy(update={"camera": first, "cameras": list(cameras.values()), "calibration": path})

    @property
    def all_cameras(self) -> list[CameraSettings]:
        """`camera`, and then `cameras`."""
        return [self.camera, *self.cameras]

    @property
    def hand_camera(self) -> CameraSettings | None:
        """The eye-in-hand camera, if there is one."""
        return next((camera for camera in self.all_cameras if camera.mount == "hand"), None)

    @property
    def has_arm(self) -> bool:
        """False for a cell of cameras alone."""
        return self.arm.driver != NO_ARM

    @property
    def source(self) -> str:
        """What messages call these settings."""
        return str(self._path or "The settings")

    @property
    def identity(self) -> str:
        """What a calibration must have been made on, to hold for this cell."""
        return f"{'simulated' if self.simulation else 'real'} {self.arm.driver}"

    @property
    def text(self) -> str:
        """The file as it was written, or YAML that means the same."""
        return self._text or yaml.safe_dump(self.model_dump(mode="json", exclude_none=True), sort_keys=False)

    @property
    def shareable_text(self) -> str:
        """The text without a stream's password."""
        return re.sub(r"(?<=://)[^/\s]*@|(?<=[?&])(?i:pass\w*|pwd|token|key)=[^&\s]*", "", self.text)

    @property
    def calibration_path(self) -> Path | None:
        """Where the calibration is, or is to be saved."""
        return self.beside(self.calibration) if self.calibration else None

    @property
    def camera_memory_path(self) -> Path | None:
        """A rehearsal's focus and exposure must not reach the real camera."""
        camera = "simulated-camera" if self.simulation else "camera"
        camera += f"-{self.camera.name}" * (self.camera.name != "main")
        return self._path.with_name(f"{self._path.stem}-{camera}.npz") if self._path else None

    def beside(self, path: str | Path) -> Path:
        """Paths in the settings start from the settings' folder."""
        return (self._path.parent if self._path else Path()) / Path(path).expanduser()

    def driver_settings(self, **replaced: Any) -> ArmSettings:
        """The keys under `arm`, with some `replaced`, as the driver's own class checks them."""
        values = {key.lower(): value for key, value in (self.arm.model_extra or {}).items()} | replaced
        wiring = validate(values, plugin("cell.arms", self.arm.driver).Settings, f"{self.source}, under arm")
        return wiring.in_file(self._path, simulated=bool(self.simulation)) if self._path else wiring

    def gripper_settings(self, **replaced: Any) -> GripperSettings:
        """The keys under `gripper`, with some `replaced`, as the driver's own class checks them."""
        assert self.gripper
        values = {key.lower(): value for key, value in (self.gripper.model_extra or {}).items()} | replaced
        return validate(values, plugin("cell.grippers", self.gripper.driver).Settings, f"{self.source}, under gripper")

    @property
    def held_path(self) -> Path | None:
        """Where a real cell notes what its gripper holds. A simulated one starts afresh each time."""
        return self._path.with_name(f"{self._path.stem}-held.npz") if self._path and not self.simulation else None


def named_for(path: Path, camera: str) -> Path:
    """A further camera's file, beside the first camera's."""
    return path.with_stem(f"{path.stem}-{camera}")
