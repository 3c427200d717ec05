"""Finding the images, the poses and the lens in what another tool left behind."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from natsort import natsorted

from cell.core.errors import InputError
from cell.geometry.frame import Frame
from cell.geometry.lens import Lens
from cell.runs import pairing
from cell.runs.formats.bop import read_bop, sensor_of
from cell.runs.formats.colmap import read_colmap
from cell.runs.formats.lenses import Size, read_lens
from cell.runs.formats.nerf import read_transforms
from cell.runs.formats.poses import PoseRow, Reading, read_poses
from cell.runs.pairing import listed
from cell.runs.pictures import PICTURE_KINDS, Pictures, View, list_folder, list_pictures, name_of, picture_size
from cell.runs.ros.bag import Bag, BagChoices
from cell.runs.ros.storage import is_bag
from cell.runs.source import Run
from cell.runs.video import VIDEO_SUFFIXES, Video

_SCENE = re.compile(r"images\.(txt|bin)|transforms.*\.json|scene_camera(_\w+)?\.json", re.IGNORECASE)
_POSE_SUFFIXES = {".csv", ".npy", ".tsv", ".tum", ".txt", ".yaml", ".yml"}
_POSE_TABLE = re.compile(r"pose|groundtruth|traj|\.(tum|csv|tsv)$", re.IGNORECASE)
_LENS_FILE = re.compile(
    r"(?!.*pose)(.*(camera|intrinsic|camchain).*\.(ya?ml|xml|json|txt|npz)|ost\.(yaml|txt)|cam_k\.txt)", re.IGNORECASE
)
_PICTURE_FOLDERS = ("images", "rgb", "color", "gray")


@dataclass(frozen=True)
class Hints:
    """Where things lie, for when the search finds none or several."""

    images: Path | None = None
    poses: Path | None = None
    """A table, or a folder with one file an image."""
    camera: Path | None = None
    first_number: int | None = None
    """The number of the image that a table's first row belongs to."""
    bag: BagChoices = field(default_factory=BagChoices)


def import_run(source: Path | str, reading: Reading | None = None, hints: Hints | None = None) -> Run:
    """Open a folder, a bag, a video, a pose file or a scene file. `reading.notes` tells what was taken to hold."""
    source, reading, hints = Path(source), reading or Reading(), hints or Hints()
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if is_bag(source):
        return _read_bag(source, reading, hints)
    if any(hints.bag):
        raise InputError(f"{source} is no ROS bag, so it has no topics or tf frames. Leave those options out.")
    if source.suffix.lower() in VIDEO_SUFFIXES:
        return _read_video(source, reading, hints)
    if scene := _find_scene(source, hints):
        views = _read_scene_with_pictures(scene, reading, hints)
    else:
        if source.is_file():
            if source.suffix.lower() not in _POSE_SUFFIXES:
                raise InputError(f"Cannot import {source}. Give a folder of images, a video or a file of poses.")
            source, hints = source.parent, replace(hints, poses=source)
        elif not hints.images:
            source = _unwrapped(source)
        views = _read_loose_files(source, reading, hints)
    if camera := hints.camera or (None if scene else _find_lens(source)):
        lens = read_lens(camera, picture_size(views[0].picture), name_of(views[0].picture.parent), reading.note)
        views = [replace(view, lens=lens) for view in views]
        reading.note(f"The intrinsics are from {camera}.")
    return Pictures(source, views)


def import_poses(source: Path, reading: Reading) -> list[PoseRow]:
    """The poses of a file or a scene, which needs no images."""
    if not (scene := _find_scene(source, Hints())):
        return read_poses(source, reading)
    views = _read_scene(scene, reading, size=(1, 1))  # the lenses are not used
    if rows := [PoseRow(view.base_from_camera, view.picture.name) for view in views if view.base_from_camera]:
        return rows
    raise InputError(f"{scene} holds no poses, only intrinsics.")


def import_lens(source: Path, reading: Reading, images: Path | None = None) -> Lens:
    """The lens of a lens file or a scene. `images` gives the size, if the file lacks it."""
    size = picture_size(_find_pictures(images, Reading())[0]) if images else None
    if not (source.is_dir() or _SCENE.fullmatch(source.name)) or not (scene := _find_scene(source, Hints())):
        return read_lens(source, size, name_of(images) if images else "", reading.note)
    lenses = {view.lens for view in _read_scene(scene, Reading(units="m"), size) if view.lens}
    if len(lenses) > 1:
        raise InputError(f"{scene} has {len(lenses)} cameras, and a camera file holds one. Import it as a recording.")
    return lenses.pop()


def relabelled(frame: Frame, *, invert: bool = False, flange: bool = False) -> Frame:
    """An imported frame whose pose is really the inverse, or the flange's."""
    pose = frame.base_from_camera.inverse() if invert and frame.base_from_camera else frame.base_from_camera
    return replace(frame, base_from_camera=None if flange else pose, base_from_flange=pose if flange else None)


def _read_bag(path: Path, reading: Reading, hints: Hints) -> Bag:
    if hints.images or hints.poses or reading.pose_format or reading.units or reading.angles:
        raise InputError("A bag has its own images and poses, in ROS's units. Leave out the options for other files.")
    bag = Bag(path, hints.bag, reading.note, with_lens=not hints.camera)
    if hints.camera:
        bag.lens = read_lens(hints.camera, bag.picture_size(), bag.topic, reading.note)
        reading.note(f"The intrinsics are from {hints.camera}.")
    return bag


def _read_video(path: Path, reading: Reading, hints: Hints) -> Video:
    video = Video(path)
    lens = read_lens(hints.camera, video.picture_size(), path.name, reading.note) if hints.camera else None
    poses = [row.pose for row in read_poses(hints.poses, reading)] if hints.poses else []
    if poses and len(poses) != len(video):
        raise InputError(f"{hints.poses} has {len(poses)} poses for {len(video)} frames. Give one row for each.")
    video.lens, video.poses = lens, poses
    return video


def _find_scene(source: Path, hints: Hints) -> Path | None:
    """The file of COLMAP, BOP or a NeRF tool that describes the whole run."""
    if source.is_file():
        return source if _SCENE.fullmatch(source.name) or source.suffix.lower() == ".json" else None
    if hints.poses or (source / "poses.csv").exists():
        return None
    scenes = [path for path in _files(source, depth=2) if _SCENE.fullmatch(path.name)]
    scenes = [path for path in scenes if path.stem != "images" or path.with_stem("cameras").exists()]
    return _only([path for path in scenes if path.suffix != ".bin"] or scenes, "scenes", "Import one of these files")


def _read_scene(scene: Path, reading: Reading, size: Size | None) -> list[View]:
    if scene.name.lower().startswith("scene_camera"):
        views = read_bop(scene, reading, size)
    else:
        views = read_transforms(scene, reading) if scene.suffix.lower() == ".json" else read_colmap(scene, reading)
    if not views:
        raise InputError(f"{scene} lists no images. Check that it is the right file.")
    return natsorted(views, key=lambda view: str(view.picture))


def _read_scene_with_pictures(scene: Path, reading: Reading, hints: Hints) -> list[View]:
    around = scene.absolute().parents[:3]
    usual = [name + sensor_of(scene) for name in _PICTURE_FOLDERS]
    folders = [hints.images] if hints.images else [path / name for path in around for name in (*usual, "")]
    pictures = next(filter(None, (list_pictures(folder) for folder in folders if folder.is_dir())), [])
    views = _read_scene(scene, reading, picture_size(pictures[0]) if pictures else None)
    names, found = pairing.PictureNames(pictures), []
    for view in views:
        stated = (folder / view.picture for folder in folders)
        if not (picture := next(filter(Path.is_file, stated), None) or names.find(view.picture.name)):
            raise InputError(f"{scene} lists {len(views)} images, but {view.picture} is missing. Pass --images.")
        found.append(replace(view, picture=picture))
    if len(pictures) > len(found):
        reading.note(f"Left out {len(pictures) - len(found)} images that {scene.name} does not list.")
    return found


def _read_loose_files(folder: Path, reading: Reading, hints: Hints) -> list[View]:
    pictures = _find_pictures(hints.images or folder, reading)
    table = hints.poses
    if not table or table.is_dir():
        candidates = [path for path in _files(table or folder, depth=1) if path.suffix.lower() in _POSE_SUFFIXES]
        tables = [path for path in candidates if path.parent == folder and _POSE_TABLE.search(path.name)]
        table = next((path for path in tables if path.name.lower() == "poses.csv"), None)
        if not table and (files := _numbered_series(candidates)):
            return pairing.by_file(pictures, files, reading)
        table = table or _only(tables, "pose files", "Name one with --poses")
    if not table:
        if hints.poses:
            raise InputError(f"{hints.poses} has no numbered pose files. Give a table, or one file an image.")
        reading.note("Found no poses. If there are some, name their file or folder with --poses.")
        return [View(picture) for picture in pictures]
    if (rows := read_poses(table, reading))[0].picture is not None:
        return pairing.by_name(pictures, rows, table)
    timed = pairing.by_time(pictures, rows, table, reading)
    return timed or pairing.by_order(pictures, rows, table, hints.first_number, reading)


def _unwrapped(folder: Path) -> Path:
    """Step into a folder's only subfolder, as unpacking an archive leaves one."""
    content = [path for path in list_folder(folder) if path.suffix.lower() != ".md"]
    return content[0] if len(content) == 1 and content[0].is_dir() else folder


def _find_pictures(folder: Path, reading: Reading) -> list[Path]:
    inside = [path for path in list_folder(folder) if path.is_dir() and list_pictures(path)]
    usual = [path for path in inside if path.name.lower() in _PICTURE_FOLDERS]
    if usual or not list_pictures(folder):
        folder = _only(usual or inside, "folders of images", "Import one of them, or name it with --images") or folder
    if not (every := list_pictures(folder)):
        raise InputError(
            f"{folder} has no images ({PICTURE_KINDS}), and a run needs them. Name their folder with --images, "
            "or convert poses alone with `cell import FILE --out poses.csv`."
        )
    pictures = [path for path in every if not re.search("depth|mask", path.name, re.IGNORECASE)] or every
    if len(pictures) < len(every):
        reading.note(f"Left out {len(every) - len(pictures)} depth and mask images.")
    return pictures


def _numbered_series(paths: Sequence[Path]) -> list[Path]:
    """The files whose names differ only in their numbers."""
    series: dict[Path, list[Path]] = {}
    for path in paths:
        series.setdefault(path.with_name(re.sub(r"\d+", "N", path.name)), []).append(path)
    patterns = [pattern for pattern, members in series.items() if len(members) > 1]
    likely = [pattern for pattern in patterns if "pose" in f"{pattern.parent.name}/{pattern.name}".lower()]
    pattern = _only(likely or patterns, "series of pose files", "Move one to a folder, and name that with --poses")
    return series[pattern] if pattern else []


def _find_lens(folder: Path) -> Path | None:
    """In the folder or, where several runs share one camera, just above it."""
    found = [path for path in _files(folder, depth=0) if _LENS_FILE.fullmatch(path.name)]
    found = found or sorted(folder.resolve().parent.glob("camera*.yaml"))
    ours = [path for path in found if path.name.lower() in ("camera.yaml", "ost.yaml")]
    return _only(ours or found, "camera files", "Name one with --camera")


def _files(folder: Path, depth: int) -> Iterator[Path]:
    for path in list_folder(folder):
        if path.is_file():
            yield path
        elif depth and path.is_dir():
            yield from _files(path, depth - 1)


def _only(found: Sequence[Path], what: str, remedy: str) -> Path | None:
    if len(found) > 1:
        raise InputError(f"There are several {what}: {listed(map(str, found))}. {remedy}.")
    return found[0] if found else None
