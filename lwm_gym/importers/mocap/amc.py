"""Reads Acclaim's AMC motion, as CMU publishes it, on the ASF skeleton beside it."""

import re
from array import array
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
from scipy.spatial.transform import Rotation

from .animation import Animation, Track, animate, check_size, check_values
from .asf import Bone, Skeleton, read_asf
from .kinds import bad_line

CMU_FPS = 120.0
_MAX_LINE = 4096


def read_amc(path: Path, fps: float | None) -> Animation:
    """An AMC file states no frame rate, so `fps` is by default CMU's usual one."""
    asf = _find_asf(path)
    try:
        skeleton = read_asf(asf)
    except ValueError as error:
        raise ValueError(f"its skeleton {asf.name} cannot be read: {error}") from error
    fps = CMU_FPS if fps is None else fps
    values, degrees = _read_frames(path, skeleton, fps)
    tracks: list[Track] = []
    pending = [("root", -1, np.zeros(3))]
    while pending:
        name, parent, offset = pending.pop()
        bone = skeleton.bones[name]
        turns = _turns(bone, values[name], degrees, bone.axes(skeleton.degrees))
        places = np.tile(offset, (len(values[name]), 1))
        for axis, dof in enumerate(("tx", "ty", "tz")):
            if dof in bone.dofs:
                places[:, axis] += values[name][:, bone.dofs.index(dof)]
        tracks.append(Track(name, parent, offset, places, turns))
        pending += [(child, len(tracks) - 1, bone.direction * bone.length) for child in reversed(bone.children)]
    return animate(tracks, len(tracks), len(values["root"]), fps)._replace(up="y")


def _find_asf(path: Path) -> Path:
    """The skeleton named like the take (07.asf for 07_05.amc), or in its first line, or else the only one there."""
    beside = {file.name.lower(): file for file in path.parent.glob("[!.]*.[aA][sS][fF]")}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        stated = PureWindowsPath(file.readline(_MAX_LINE).partition("ASF ")[2].strip()).name
    subject = path.stem.partition("_")[0]
    names = [f"{path.stem}.asf", f"{subject}.asf", stated]
    if len(beside) == 1 and not re.fullmatch(r"\d+_\d+", path.stem):  # under CMU's names, it is another person's
        names += beside
    for name in names:
        if name.lower() in beside:
            return beside[name.lower()]
    raise ValueError(f"its skeleton is missing; put {subject}.asf in the same folder")


def _lines(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each line that is more than a comment: its number, its text and its words in lower case."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if words := line.partition("#")[0].lower().split():
                yield number, line, words


def _read_frames(path: Path, skeleton: Skeleton, fps: float) -> tuple[dict[str, np.ndarray], bool]:
    """Each bone's values (T, its degrees of freedom), and whether the angles are in degrees."""
    columns = {name: array("d") for name in skeleton.bones}
    degrees = skeleton.degrees
    frames = 0
    first = 0
    for number, line, (key, *words) in _lines(path):
        if key.startswith(":"):
            degrees = {":degrees": True, ":radians": False}.get(key, degrees)
        elif key.isdecimal() and not words:
            first = first if frames else int(key)
            if int(key) != first + frames:
                raise ValueError(f"line {number} starts frame {key}, not {first + frames}; export every frame")
            frames += 1
            check_size(len(columns), max(frames, 2), fps)
        else:
            try:
                if not frames or len(columns[key]) != (frames - 1) * len(words):
                    raise ValueError
                columns[key].extend(map(float, words))
            except (ValueError, KeyError):
                raise bad_line(number, line, "AMC for this skeleton") from None
    check_size(len(columns), frames, fps)
    values = {}
    for name, bone in skeleton.bones.items():
        if len(columns[name]) != frames * len(bone.dofs):
            raise ValueError(
                f"it does not give {name} {len(bone.dofs)} values in each of its {frames} frames, so it is cut short "
                "or is for another skeleton; download it again"
            )
        values[name] = np.array(columns[name]).reshape(frames, len(bone.dofs))
        check_values(values[name])
    return values, degrees


def _turns(bone: Bone, values: np.ndarray, degrees: bool, axes: np.ndarray) -> np.ndarray:
    """The bone's `values` (T, dofs), given about `axes` (3, 3) -> rotations (T, 3, 3) in its parent's frame."""
    angles = {dof[1]: column for column, dof in enumerate(bone.dofs) if dof.startswith("r")}
    if not angles:
        return np.eye(3)
    return axes @ Rotation.from_euler("".join(angles), values[:, [*angles.values()]], degrees).as_matrix() @ axes.T
