"""`cell import`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cell.app.options import Flag
from cell.app.output import AsJson, Overwrite, emit, progress, stderr, stdout
from cell.core.claims import claim_output
from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.runs import exporting
from cell.runs.formats import vendors
from cell.runs.formats.lenses import lens_as_ros
from cell.runs.formats.poses import Reading, poses_as_rows
from cell.runs.importing import Hints, import_lens, import_poses, import_run, relabelled
from cell.runs.ros.bag import BagChoices
from cell.runs.ros.storage import is_bag
from cell.runs.source import Job


def command(
    source: Path,
    /,
    *,
    out: Path,
    images: Path | None = None,
    poses: Path | None = None,
    camera: Path | None = None,
    pose_format: str | None = None,
    units: str | None = None,
    angles: Literal["deg", "rad"] | None = None,
    first_number: int | None = None,
    image_topic: str | None = None,
    base_frame: str | None = None,
    camera_frame: str | None = None,
    flange: Flag = False,
    invert: Flag = False,
    table_z: float | None = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make a recording from another tool's files.

    Parameters
    ----------
    source
        A folder of images and poses, a ROS bag, a video, a file of poses, or a COLMAP, BOP or transforms.json scene.
    out
        The recording (.mcap). Name a .csv file to convert poses alone, or a .yaml file for the lens alone.
    images
        The folder of images, if it is not found.
    poses
        The table of poses, or the folder with one pose file an image, if it is not found.
    camera
        The lens file, if it is not found. FILE#NAME picks one of several cameras.
    pose_format
        What the numbers mean: ros, wxyz, rpy, ur, kuka, abb, fanuc, yaskawa, staubli, doosan, xarm, xarm-ros,
        mycobot, jaka or mecademic.
    units
        The positions' unit: m, cm, mm, in, or the metres in one unit.
    angles
        The angles' unit, if it is not the pose format's.
    first_number
        The number of the image that the table's first row belongs to.
    image_topic
        A bag's topic of raw or compressed images, if it has several.
    base_frame
        The tf frame in which a bag's poses are wanted, if it leaves a choice.
    camera_frame
        The camera's optical tf frame, if not the images' frame_id. With --flange, the flange's frame.
    flange
        The poses are the flange's, not the camera's.
    invert
        The poses map base coordinates to the camera's or the flange's.
    table_z
        The height of the table in the base frame, in metres.
    """
    claim_output(out, overwrite)
    if table_z is not None and not math.isfinite(table_z):
        raise InputError(f"--table-z is {table_z}. Give the table's height in metres.")
    reading = Reading(vendors.pose_format(pose_format) if pose_format else None, units, angles)
    if is_bag(source) and out.suffix.lower() != ".mcap":
        raise InputError("A bag imports as a recording. End --out with .mcap, or use `cell export` for a folder.")
    match out.suffix.lower():
        case ".yaml" | ".yml":
            exporting.write_text(out, lens_as_ros(import_lens(source, reading, images)))
            count, what = 1, "lens"
        case ".csv":
            rows = [replace(row, pose=row.pose.inverse()) if invert else row for row in import_poses(source, reading)]
            exporting.write_rows(out, poses_as_rows(rows))
            count, what = len(rows), "poses"
        case ".mcap":
            in_bag = BagChoices(image_topic, base_frame, camera_frame)
            run = import_run(source, reading, Hints(images, poses, camera, first_number, in_bag))
            total = len(run)  # counting a bag's frames notes those that it leaves out
            job = Job("import", {"source": source.name, "notes": reading.notes})
            with progress("Importing") as status:

                def frames() -> Iterator[Frame]:
                    for index, frame in enumerate(run, start=1):
                        status.update(f"Importing frame {index} of {total}")
                        yield relabelled(frame, invert=invert, flange=flange)

                count, what = exporting.save_recording(frames(), out, job, table_z), "frames"
            reading.notes += _remarks(relabelled(run[0], invert=invert, flange=flange))
        case _:
            raise InputError(f"Cannot tell what {out} is to hold. End its name with .mcap for a recording.")
    if as_json:
        emit({what: count, "path": str(out), "notes": reading.notes})
        return
    for note in reading.notes:
        stderr.print(note)
    stdout.print(f"Wrote {'the intrinsics' if what == 'lens' else f'{count} {what}'} to {out}.")


def _remarks(first: Frame) -> Iterator[str]:
    if not first.lens:
        yield "Found no intrinsics. `cell calibrate` needs none; for other jobs, pass --camera."
    if pose := first.base_from_camera or first.base_from_flange:
        x, y, z = pose.translation * 1000
        what = "camera" if first.base_from_camera else "flange"
        yield f"The first pose puts the {what} at x {x:.1f}, y {y:.1f}, z {z:.1f} mm in the base frame."
    if first.base_from_camera:
        yield "If the poses are the flange's, pass --flange. `cell calibrate` and --calibration always read them so."
