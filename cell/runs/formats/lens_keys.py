"""What the keys of camera files mean. One table holds every tool's names, and no number is dropped without a word."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from cell.core.arrays import Array
from cell.core.documents import choices, parse_number
from cell.core.errors import InputError

MAX_SKEW_PIXELS = 0.5
ROUNDING = 1e-3
"""The share by which two statements of one number may differ."""

_NAMES = {  # without case, spaces and punctuation
    "matrix": "cameramatrix k intrinsic intrinsics intrinsicmatrix mtx m camk cammatrix cameraintrinsics arr0",
    "fx": "fx fu flx",
    "fy": "fy fv fly",
    "cx": "cx cu ppx u0",
    "cy": "cy cv ppy v0",
    "focal": "focallength fc",
    "centre": "principalpoint cc",
    "skew": "skew",
    "projection": "projectionmatrix projection p",
    "distortion": "distortioncoefficients distortioncoeffs distcoeffs distcoeff distcoefs distortion dist d coeffs "
    "disto kc distortionparams distortionparameters camdist arr1",
    "radial": "radialdistortion",
    "tangential": "tangentialdistortion",
    "model": "distortionmodel distortiontype",
    "kind": "cameramodel cameratype model type",  # of the projection, or else just the product's name
    "fisheye": "fisheye fisheyemodel isfisheye",
    "width": "imagewidth width w imgwidth",
    "height": "imageheight height h imgheight",
    "size": "resolution imagesize imgsize framesize size dim",
    "shape": "imageshape imgshape shape",
    "binning x": "binningx",
    "binning y": "binningy",
    "roi": "roi",
    "cropped": "cropped",
} | {term: term for term in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_TERMS = ("k1", "k2", "k3", "k4")
_NERFSTUDIO_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")

# RealSense's modified and inverse models differ from OpenCV's only by products of two coefficients.
_PINHOLE = re.compile(
    r"plumbbob|rational(polynomial)?|radtan|radialtangential|none|nodistortion|(full)?opencv|(simple)?(pinhole|radial)"
    r"|(modified|inverse)?brown(conrady)?|perspective\w*"
)
_FISHEYE = re.compile(r"equi(distant)?|(opencv)?fisheye|kannalabrandt[48]?")
_OTHER_MODELS = re.compile(r"ds|e?ucm|mei|fov|.*(omni|spher|theta|prism|equirect|ortho|division|scaramuzza|fisheye).*")
_REALSENSE_MODELS = ("none", "modified_brown_conrady", "inverse_brown_conrady", "ftheta", "brown_conrady", "fisheye")
_BENDS_RAYS = re.compile(r"dist(?!ance)|coef|radial|tangent|skew|prism|^(tau[xy]?|xi|alphac|omega|[kpsbd]\d)$")
_BESIDE_THE_LENS = re.compile(
    r"^(r|t|ret|(num|estimate|fix|zero|std).*|.*name|.*id)$|rectif|rotation|translation|[rt]vec|extrinsic|error|rms|board|square"
    r"|pattern|points|time|stamp|header|frames|flags|aspect|depth|fps|fov|version|serial|baseline"
)


class LensKeys:
    """One camera's keys, looked up by what they mean."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        self._by_role: dict[str, list[tuple[str, Any]]] = {}
        for name, value in _opened(keys):
            role = _role(name, value)
            if value is None and role in (*_TERMS, "fx", "fy", "cx", "cy"):
                raise InputError(f"{name} is empty. Give its number.")
            if value is not None:
                self._by_role.setdefault(role, []).append((name, _unquoted(value)))

    def name_of(self, role: str) -> str:
        """As the file spells it; empty if the file lacks it."""
        return self._by_role.get(role, [("", None)])[0][0]

    def value(self, role: str) -> Any:
        """The first value that has this role, or None."""
        return self._by_role.get(role, [("", None)])[0][1]

    def numbers(self, role: str) -> Array | None:
        """The numbers that have this role, or None. Keys that disagree are refused."""
        return agreed({name: _numbers(value) for name, value in self._by_role.get(role, [])})

    def unused(self) -> list[str]:
        """The keys with numbers of unknown meaning. Raises for those that look like a part of the lens."""
        names = []
        for name, value in self._by_role.get("", []):
            numbers = np.array(list(_leaves(value)))
            if not numbers.any() or _BESIDE_THE_LENS.search(plain(name)):
                continue
            like_distortion = isinstance(value, list) and len(numbers) in (4, 5, 8) and np.abs(numbers[2:4]).max() < 1
            if _BENDS_RAYS.search(plain(name)) or (like_distortion and not self._states_distortion()):
                raise InputError(
                    f"{name} is not a known key, and leaving it out could falsify the intrinsics. Give OpenCV's "
                    "k1 k2 p1 p2 k3 k4 k5 k6 as distortion_coefficients, or remove the key if it is no distortion."
                )
            names.append(name)
        return names

    def matrix(self) -> Array:
        """The camera matrix, however often and in whichever ways the file states it."""
        self._is_fisheye()  # another projection has other numbers, and is better named than they
        stated = {name: _as_matrix(name, _numbers(value)) for name, value in self._by_role.get("matrix", [])}
        if self.name_of("fx"):
            stated[self.name_of("fx")] = pinhole(*(self._needed(role).item() for role in ("fx", "fy", "cx", "cy")))
        elif self.name_of("focal") and self.name_of("centre"):
            stated[self.name_of("focal")] = pinhole(*np.resize(self._needed("focal"), 2), *self._needed("centre"))
        if (matrix := agreed(stated)) is None:
            raise InputError("It has neither a camera_matrix nor fx, fy, cx and cy. Give the camera's calibration.")
        _check_skew(self.value("skew") or 0)
        return matrix

    def distortion(self, required: bool = False) -> tuple[Array, bool]:
        """Coefficients in OpenCV's order, and whether they are a fisheye's."""
        if required and not self._states_distortion():
            raise InputError("It has no distortion_coefficients. Add them, or `distortion_coefficients: []` for none.")
        fisheye, listed = self._is_fisheye(), self.numbers("distortion")
        terms = {term: self._needed(term).item() for term in _TERMS if self.name_of(term)}
        for role, order in (("radial", ("k1", "k2", "k3", "k4", "k5", "k6")), ("tangential", ("p1", "p2"))):
            if (numbers := self.numbers(role)) is not None:
                terms |= dict(zip(order[: len(numbers)], numbers, strict=True))
        if listed is not None and len(listed) == 6 and plain(self.name_of("distortion")) == "distortionparams":
            terms, listed = dict(zip(_NERFSTUDIO_TERMS, listed, strict=True)) | terms, None
        stated = {} if listed is None else {self.name_of("distortion"): _from_list(listed, fisheye)}
        if terms:
            stated["k1, k2..."] = _from_terms(terms, fisheye)
        agreed({name: np.pad(numbers, (0, 14))[:14] for name, numbers in stated.items()})
        return next(iter(stated.values()), np.empty(0)), bool(fisheye)

    def _needed(self, role: str) -> Array:
        if (numbers := self.numbers(role)) is None:
            raise KeyError(role)
        return numbers

    def _states_distortion(self) -> bool:
        return any(map(self.name_of, ("distortion", "radial", "k1")))

    def _is_fisheye(self) -> bool | None:
        """None if the file does not say."""
        fisheye = None if self.value("fisheye") is None else bool(self.value("fisheye"))
        for role in ("kind", "model"):
            for _, model in self._by_role.get(role, []):
                if self.name_of("cx") == "ppx" and model in range(len(_REALSENSE_MODELS)):
                    model = _REALSENSE_MODELS[int(model)]
                word = re.sub("^(rs2|lens)?distortion(model)?", "", plain(str(model or "")))
                if _FISHEYE.fullmatch(word):
                    fisheye = True
                elif _PINHOLE.fullmatch(word):
                    fisheye = fisheye if (role, word) == ("kind", "pinhole") else bool(fisheye)
                elif word and (role == "model" or _OTHER_MODELS.fullmatch(word)):
                    raise unsupported(model)
        return fisheye


def choose_camera(keys: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The keys of a file's only camera, or of the one so named, with those that stand above it."""
    found = dict(_cameras(keys, ()))
    # Cameras go by the first key at which their places in the file differ.
    depth = next((i for i, level in enumerate(zip(*found, strict=False)) if len(set(level)) > 1), 0)
    cameras = {".".join(place[depth : depth + 1]).lower(): camera for place, camera in found.items()}
    if len(cameras) < len(found):
        cameras = {".".join(place[depth:]).lower(): camera for place, camera in found.items()}
    if name and name.lower() not in cameras:
        advice = choices(name, cameras) if any(cameras) else "Leave the name out."
        raise InputError(f"It has no camera {name}. {advice}")
    if not name and len(cameras) > 1:
        raise InputError(f"It holds several cameras. Add one of #{', #'.join(cameras)} to the file's name.")
    return cameras[name.lower()] if name else next(iter(cameras.values()), dict(keys))


def agreed(statements: Mapping[str, Array]) -> Array | None:
    """The numbers that these keys state alike; None if there is no key."""
    first, *others = statements or [""]
    for other in others:
        one, two = statements[first], statements[other]
        if one.shape != two.shape or not np.allclose(one, two, rtol=ROUNDING, atol=ROUNDING / 10):
            raise InputError(f"{first} and {other} disagree. Keep the one that holds for these images.")
    return statements.get(first)


def checked_matrix(numbers: Any) -> Array:
    """A camera matrix from its nine numbers, by rows."""
    matrix = np.array(numbers, float).reshape(3, 3)
    if not matrix.any():
        raise InputError("The camera matrix is all zeros: this camera was never calibrated. Run `cell calibrate`.")
    if matrix[2].tolist() != [0, 0, 1] or matrix[1, 0]:
        raise InputError(f"The camera matrix {matrix.tolist()} must read fx 0 cx, 0 fy cy, 0 0 1. Is it transposed?")
    _check_skew(matrix[0, 1])
    return matrix


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Array:
    """A 3×3 camera matrix."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


def unsupported(model: Any) -> InputError:
    """The error for a camera model that cannot be used."""
    return InputError(
        f"The lens model {model} is not supported: only pinholes with OpenCV's radial-tangential, rational or "
        "fisheye (equidistant) distortion are. Calibrate with one of these, or with `cell calibrate`."
    )


@lru_cache(1024)
def plain(name: str) -> str:
    """Without case, spaces and punctuation, and without ORB-SLAM's prefix."""
    return re.sub(r"^camera1?\.|[\W_]", "", name.lower())


def _is_group(value: Any) -> bool:
    """Keys, and not the rows, columns and data of one matrix."""
    return isinstance(value, dict) and "data" not in map(plain, value)


def _role(name: str, value: Any) -> str:
    role = _ROLES.get(plain(name), "")
    is_word = isinstance(value, str) and role in ("size", "shape", "projection")  # such as `resolution: HD720`
    is_matrix = role in _TERMS and isinstance(value, dict | list) and len(_numbers(value)) > 1  # a stereo pair's P1
    return "" if is_word or is_matrix or (_is_group(value) and role != "roi") else role


def _opened(keys: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Names and values, with those inside a group that holds the distortion or the size."""
    for name, value in keys.items():
        role = _ROLES.get(plain(name))
        if _is_group(value) and role == "distortion":
            meant = {"type": "distortion_model", "model": "distortion_model", "parameters": name, "coefficients": name}
            yield from ((meant.get(plain(inner), inner), item) for inner, item in value.items())
        elif _is_group(value) and (role == "size" or plain(name) == "image"):
            yield from value.items()
        else:
            yield name, value


def _cameras(keys: Mapping[str, Any], place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    names = {plain(name): name for name in keys}
    numbered = {key[1]: key for key in names if re.fullmatch(r"[mk]\d", key) and f"d{key[1]}" in names}
    if numbered:  # OpenCV's stereo sample
        shared = {name: value for name, value in keys.items() if not re.fullmatch(r"[mkdrp]\d", plain(name))}
        for number, key in numbered.items():
            yield (*place, number), shared | {"K": keys[names[key]], "D": keys[names[f"d{number}"]]}
    elif {"matrix", "fx", "centre"} & {_role(name, value) for name, value in keys.items()}:
        yield place, dict(keys)
    else:
        inner = {name: list(_cameras(value, (*place, name))) for name, value in keys.items() if _is_group(value)}
        shared = {name: value for name, value in keys.items() if not inner.get(name)}
        yield from ((where, shared | camera) for found in inner.values() for where, camera in found)


def _unquoted(value: Any) -> Any:
    """With numbers in place of text that spells one."""
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return number if isinstance(value, str) and (number := parse_number(value)) is not None else value


def _leaves(value: Any) -> Iterator[float]:
    if isinstance(value, dict):
        value = list(value.values()) if _is_group(value) else _block(value)["data"]
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif type(value) in (int, float):
        yield value


def _block(value: Mapping[str, Any]) -> dict[str, Any]:
    return {plain(key): item for key, item in value.items()}


def _numbers(value: Any) -> Array:
    if not isinstance(value, dict):
        return np.array(value, float).ravel()
    block = _block(value)
    numbers = np.array(block["data"], float).ravel()
    if len(numbers) > (stated := int(block.get("rows", 1)) * int(block.get("cols", len(numbers)))) > 0:
        raise InputError(f"{numbers.tolist()} should be {stated} numbers. Write decimals with a point.")
    return numbers


def _as_matrix(name: str, numbers: Array) -> Array:
    if len(numbers) == 4:
        return pinhole(*numbers)
    if len(numbers) == 16 and numbers[3::4].tolist() == [0, 0, 0, 1]:
        numbers = numbers.reshape(4, 4)[:3, :3].ravel()
    if len(numbers) != 9:
        raise InputError(f"The camera matrix {name} has {len(numbers)} numbers, not 9. Write decimals with a point.")
    by_columns = plain(name) == "intrinsicmatrix" and not numbers[[2, 5]].any()  # Open3D's and MATLAB's
    return checked_matrix(numbers.reshape(3, 3).T if by_columns else numbers)


def _check_skew(skew: float) -> None:
    if abs(skew) > MAX_SKEW_PIXELS:
        raise InputError(f"A skew of {skew:g} is not supported. Calibrate without skew.")


def _from_list(numbers: Array, fisheye: bool | None) -> Array:
    if fisheye is None and len(numbers) == 4 and numbers.any():
        raise InputError("Four coefficients could be either model. Add `distortion_model: plumb_bob` or `equidistant`.")
    if len(numbers) in (6, 7, 9, 10):
        raise InputError(f"No lens model has {len(numbers)} distortion coefficients. Write decimals with a point.")
    most = len(_FISHEYE_TERMS if fisheye else _TERMS)
    return numbers if numbers[most:].any() else numbers[:most]


def _from_terms(terms: Mapping[str, float], fisheye: bool | None) -> Array:
    order = _FISHEYE_TERMS if fisheye else _TERMS if any(map(terms.get, _TERMS[5:])) else _TERMS[:5]
    if stray := [term for term, value in terms.items() if value and term not in order]:
        raise unsupported(f"fisheye with {stray[0]}")
    if not fisheye and terms.get("k4") and "k5" not in terms:
        raise InputError(
            "Tools disagree on what k4 means without k5 and k6. For a fisheye, add `distortion_model: equidistant`; "
            "for OpenCV's rational model, add k5 and k6. A polynomial of four radial terms is not supported."
        )
    return np.array([terms.get(term, 0.0) for term in order])
