"""Reads BVH files. It is ours because pybvh refuses position channels below the root, which many exporters write."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from .animation import MAX_JOINTS, Animation, Track, animate, check_size, check_values
from .kinds import bad_line

MAX_NESTING = 128
_MAX_HEADER = 2**21
_CHANNELS = {f"{axis}{kind}" for axis in "xyz" for kind in ("position", "rotation")}


@dataclass
class _Joint:
    name: str
    parent: int
    offset: list[float] = field(default_factory=lambda: [0.0] * 3)
    channels: dict[str, int] = field(default_factory=dict)  # to their columns, in the file's order


def read_bvh(path: Path) -> Animation:
    """Every row of the file, calibration poses included."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        joints, frames, frame_time = _read_header(iter(lambda: file.readline(_MAX_HEADER), ""))
        fps = 1 / frame_time if frame_time > 0 else 0.0
        fps = float(round(fps)) if fps < 1e6 and abs(round(fps) - fps) < 1e-4 * fps else fps  # 0.033333 s means 30
        check_size(len(joints), frames, fps)
        table = np.loadtxt((line for line in file if line.strip()), ndmin=2, max_rows=frames + 2)
    channels = sum(len(joint.channels) for joint in joints)
    # Exporters disagree on whether the count includes frame 0, so it may be off by one either way.
    if abs(len(table) - frames) > 1 or len(table) < 2 or table.shape[1] != channels:
        rows = "more" if len(table) > frames + 1 else len(table)
        raise ValueError(
            f"it declares {frames} frames of {channels} values, but has {rows} rows of {table.shape[1]}; "
            "correct its Frames line, or export it again"
        )
    check_values(table)
    return animate((_track(joint, table) for joint in joints), len(joints), len(table), fps)


def _read_header(lines: Iterator[str]) -> tuple[list[_Joint], int, float]:
    joints: list[_Joint] = []
    inside = [-1]
    columns = 0
    frames = 0
    length = 0
    for number, line in enumerate(lines, 1):
        if (length := length + len(line)) > _MAX_HEADER or len(joints) > MAX_JOINTS or len(inside) > MAX_NESTING:
            raise ValueError(f"its hierarchy is over the limits of {MAX_JOINTS} joints, {MAX_NESTING} deep, and 2 MiB")
        key, *rest = line.replace("{", " ").replace("}", " ").split() or [""]
        try:
            if (key := key.upper()) in ("ROOT", "JOINT", "END"):
                joints.append(_Joint(" ".join(rest) * (key != "END"), inside[-1]))
                inside.append(len(joints) - 1)
            elif key == "OFFSET":
                x, y, z = map(float, rest)
                joints[-1].offset = [x, y, z]
            elif key == "CHANNELS":
                joints[-1].channels = {name.lower(): columns + place for place, name in enumerate(rest[1:])}
                columns += int(rest[0])
                if len(joints[-1].channels) != int(rest[0]) or joints[-1].channels.keys() - _CHANNELS:
                    raise ValueError
            elif key.startswith("FRAMES"):
                frames = int(line.partition(":")[2])
            elif key == "FRAME" and joints and inside == [-1]:
                return joints, frames, float(line.partition(":")[2])
            elif key not in ("", "HIERARCHY", "MOTION") or line.count("}") >= len(inside):
                raise ValueError
            del inside[max(1, len(inside) - line.count("}")) :]
        except (ValueError, IndexError):
            raise bad_line(number, line, "BVH") from None
    raise ValueError("it ends before its motion begins; export it again")


def _track(joint: _Joint, table: np.ndarray) -> Track:
    """`table` is (T, channels)."""
    offset = np.array(joint.offset)
    places = np.tile(offset, (len(table), 1))
    for axis, name in enumerate(("xposition", "yposition", "zposition")):
        if name in joint.channels:
            places[:, axis] = table[:, joint.channels[name]]
    # Most exporters' positions take the offset's place. Those that add to it leave them near zero.
    if joint.parent >= 0 and np.abs(places).max() < 0.2 * np.abs(offset).max():
        places += offset
    angles = {name[0].upper(): column for name, column in joint.channels.items() if name.endswith("rotation")}
    order = "".join(angles)
    turns = Rotation.from_euler(order, table[:, [*angles.values()]], degrees=True).as_matrix() if order else np.eye(3)
    return Track(joint.name, joint.parent, offset, places, turns)
