"""Reads BVH files. It is ours because pybvh refuses position channels below the root, which many exporters write."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from .motion import check_timing

MAX_JOINTS, MAX_NESTING, MAX_JOINT_FRAMES = 1024, 128, 20_000_000
_MAX_HEADER, _CHANNELS = 2**21, {f"{axis}{kind}" for axis in "xyz" for kind in ("position", "rotation")}


class Animation(NamedTuple):
    """A rig's J joints over T frames, in the file's own axes and unit. End sites count as joints, with no name."""

    names: list[str]
    parents: list[int]  # -1 for a root; otherwise earlier in the list
    rest: Tensor  # (J, 3) positions with every rotation at zero
    points: Tensor  # (T, J, 3)
    turns: Tensor  # (T, J, 3, 3) from each joint's frame to the world's
    fps: float


@dataclass
class _Joint:
    name: str
    parent: int
    offset: list[float] = field(default_factory=lambda: [0.0] * 3)
    channels: dict[str, int] = field(default_factory=dict)  # to their columns, in the file's order


def read_bvh(path: Path) -> Animation:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        joints, frames, frame_time = _read_header(iter(lambda: file.readline(_MAX_HEADER), ""))
        fps = 1 / frame_time if frame_time > 0 else 0.0
        fps = float(round(fps)) if fps < 1e6 and abs(round(fps) - fps) < 1e-4 * fps else fps  # 0.033333 s means 30
        check_timing(frames, fps)
        if frames * len(joints) > MAX_JOINT_FRAMES:
            raise ValueError(f"its joints times its frames are over the limit of {MAX_JOINT_FRAMES:,}; split the take")
        table = np.loadtxt((line for line in file if line.strip()), ndmin=2, max_rows=frames + 1)
    if table.shape != (wanted := (frames, sum(len(joint.channels) for joint in joints))):
        raise ValueError(
            f"it declares {wanted[0]} frames of {wanted[1]} values, but has {table.shape}; export it again"
        )
    if not (np.abs(table) < 1e12).all():
        raise ValueError("it has values that are not numbers, or are far too large; export it again")
    turning = [column for joint in joints[1:] for name, column in joint.channels.items() if "rot" in name]
    angles = table[:2, turning].round(3)
    calibration = frames > 2 and not angles[0].any() and angles[1].any()  # an exporter's first pose, and not motion
    return _animate(joints, table[int(calibration) :], fps)


def _read_header(lines: Iterator[str]) -> tuple[list[_Joint], int, float]:
    joints: list[_Joint] = []
    inside, columns, frames, length = [-1], 0, 0, 0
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
            raise ValueError(f"line {number} is not BVH in UTF-8: {line.strip()[:60]!r}; export it again") from None
    raise ValueError("it ends before its motion begins; export it again")


def _animate(joints: list[_Joint], table: np.ndarray, fps: float) -> Animation:
    """Forward kinematics."""
    rest, points = np.zeros((len(joints) + 1, 3)), np.zeros((len(joints) + 1, len(table), 3))
    turns = np.empty((len(joints) + 1, len(table), 3, 3), np.float32)
    turns[-1] = np.eye(3)  # the last row is the world, which is the roots' parent
    for number, joint in enumerate(joints):
        place, offset = np.tile(joint.offset, (len(table), 1)), np.array(joint.offset)
        angles = {name[0].upper(): column for name, column in joint.channels.items() if name.endswith("rotation")}
        for axis, name in enumerate(("xposition", "yposition", "zposition")):
            if name in joint.channels:
                place[:, axis] = table[:, joint.channels[name]]
        # Most exporters' positions take the offset's place. Those that add to it leave them near zero.
        if joint.parent >= 0 and np.abs(place).max() < 0.2 * np.abs(offset).max():
            place += offset
        order, columns = "".join(angles), list(angles.values())
        turn = Rotation.from_euler(order, table[:, columns], degrees=True).as_matrix() if order else np.eye(3)
        points[number] = points[joint.parent] + (turns[joint.parent] @ place[..., None])[..., 0]
        turns[number], rest[number] = turns[joint.parent] @ turn, rest[joint.parent] + offset
    still, moving, turning = (torch.from_numpy(part[:-1]).float() for part in (rest, points, turns))
    names, parents = [joint.name for joint in joints], [joint.parent for joint in joints]
    return Animation(names, parents, still, moving.swapaxes(0, 1), turning.swapaxes(0, 1), fps)
