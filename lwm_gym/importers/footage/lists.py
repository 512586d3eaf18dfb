"""The text files of a sequence: its pictures, its camera's path and its calibration."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

PICTURES = "rgb.txt"
DEPTHS = "depth.txt"
POSES = "groundtruth.txt"
CALIBRATION = "calibration.txt"
MAX_BYTES = 256 * 2**20
LONGEST_GAP = 1.0
"""Seconds between two poses or two pictures, beyond which the recording counts as broken off."""
_AT_A_POSE = 0.02  # seconds


class Listed(NamedTuple):
    """Files in the order of their times."""

    seconds: np.ndarray
    paths: list[Path]


class Track(NamedTuple):
    """A camera's poses, camera to world, in the order of their times."""

    seconds: np.ndarray  # (T,)
    origins: np.ndarray  # (T, 3) metres
    rotations: Rotation

    def covers(self, seconds: np.ndarray) -> np.ndarray:
        """Whether each of these times lies at a pose, or between two that are not far apart."""
        after = np.searchsorted(self.seconds, seconds).clip(1, len(self.seconds) - 1)
        since = seconds - self.seconds[after - 1]
        until = self.seconds[after] - seconds
        between = (since >= 0) & (until >= 0) & (since + until <= LONGEST_GAP)
        return between | (np.minimum(abs(since), abs(until)) <= _AT_A_POSE)

    def at(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The origins (N, 3) and the axes (N, 3, 3) as columns."""
        seconds = seconds.clip(self.seconds[0], self.seconds[-1])
        origins = np.stack([np.interp(seconds, self.seconds, values) for values in self.origins.T], 1)
        return origins, Slerp(self.seconds, self.rotations)(seconds).as_matrix()


def is_footage(folder: Path) -> bool:
    """Whether it has the list of pictures."""
    return (folder / PICTURES).is_file()


def read_files(path: Path) -> Listed:
    """Lines of `seconds path`, each path from the list's own folder."""
    rows = {}
    for number, line in _lines(path):
        time, *name = re.split(r"[\s,]+", line, maxsplit=1)
        (seconds,) = _numbers(path, number, time if name else "", (1,), "seconds path")
        rows[seconds] = path.parent / PureWindowsPath(name[0]).as_posix()
    if not rows:
        raise ValueError(f"{path} lists no file; each line should be `seconds path`")
    return Listed(np.array(sorted(rows)), [rows[seconds] for seconds in sorted(rows)])


def read_track(path: Path) -> Track:
    """Lines of `seconds tx ty tz qx qy qz qw`. A pose that is NaN, or has no rotation, is where tracking was lost."""
    form = "seconds tx ty tz qx qy qz qw"
    rows = np.array([_numbers(path, number, line, (8,), form, finite=False) for number, line in _lines(path)])
    rows = rows.reshape(-1, 8)
    rows = rows[np.isfinite(rows).all(1) & rows[:, 4:].any(1)]
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if len(rows) < 2:
        raise ValueError(f"{path} has fewer than two poses; each line should be `{form}`")
    if (abs(np.hypot.reduce(rows[:, 4:], 1) - 1) > 0.05).any():
        raise ValueError(f"the last four numbers of each line of {path} are no unit quaternion; write `{form}`")
    return Track(rows[:, 0], rows[:, 1:4], Rotation.from_quat(rows[:, 4:]))


def read_calibration(path: Path) -> list[float]:
    """`fx fy cx cy` and any distortion, or a 3 × 3 matrix."""
    text = " ".join(line for _, line in _lines(path))
    values = _numbers(path, 1, text, (4, 6, 8, 9), "fx fy cx cy")
    is_matrix = values[6:] == [0, 0, 1] and values[3] == 0
    return [values[place] for place in (0, 4, 2, 5)] if is_matrix else values


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank or comments, with their numbers."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        text = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path} ({error}); posed footage needs it, as UTF-8 text") from error
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            yield number, line


def _numbers(
    path: Path, number: int, line: str, counts: tuple[int, ...], form: str, finite: bool = True
) -> list[float]:
    try:
        values = [float(word) for word in line.replace(",", " ").split()]
    except ValueError:
        values = []
    if len(values) not in counts or (finite and not np.isfinite(values).all()):
        raise ValueError(f"line {number} of {path} is not `{form}`; mend it, or begin it with # to leave it out")
    return values
