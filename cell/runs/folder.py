"""A run folder: images/, camera.yaml and poses.csv."""

import csv
from pathlib import Path

from cell.core.errors import InputError
from cell.geometry.lens import Lens
from cell.geometry.pose import Pose
from cell.runs.formats.lenses import read_lens
from cell.runs.pictures import Pictures, View, list_pictures


def open_folder(folder: Path, lens: Lens | None = None) -> Pictures:
    pictures = list_pictures(folder / "images")
    if not pictures:
        raise InputError(f"{folder} has no pictures. Put them in {folder / 'images'}.")
    if not lens and (folder / "camera.yaml").exists():
        lens = read_lens(folder / "camera.yaml")
    poses = {}
    if (folder / "poses.csv").exists():
        for row in csv.DictReader((folder / "poses.csv").read_text(encoding="utf-8-sig").splitlines()):
            xyzw = [float(row[f"q{axis}"]) for axis in "xyzw"]
            poses[row["image"]] = Pose.from_xyzw(xyzw, [float(row[axis]) for axis in "xyz"])
    return Pictures(folder, [View(picture, poses.get(picture.name), lens) for picture in pictures])
