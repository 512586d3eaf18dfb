"""A rig in motion, as a file describes it, before retargeting."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .axes import Axis
from .motion import check_timing

MAX_JOINTS = 1024
MAX_JOINT_FRAMES = 20_000_000


class Animation(NamedTuple):
    """A rig's J joints over T frames, in the file's own axes and unit. End sites count as joints, with no name."""

    names: list[str]
    parents: list[int]  # -1 for a root; otherwise earlier in the list
    rest: Tensor  # (J, 3) positions with every rotation at zero
    points: Tensor  # (T, J, 3)
    turns: Tensor  # (T, J, 3, 3) from each joint's frame to the world's
    fps: float
    up: Axis | None = None  # the format's own vertical, if it has one
    palms_down: bool = False  # the format itself says that the rest pose is a T-pose, with its palms down


class Track(NamedTuple):
    """One joint over T frames, in its parent's frame."""

    name: str
    parent: int
    offset: np.ndarray  # (3,) at rest
    places: np.ndarray  # (T, 3), or (3,) if constant
    turns: np.ndarray  # (T, 3, 3), or (3, 3) if constant


def check_size(joints: int, frames: int, fps: float) -> None:
    """Refuses an animation that is past the limits, before it is read."""
    check_timing(frames, fps)
    if frames * joints > MAX_JOINT_FRAMES:
        raise ValueError(f"its joints times its frames are over the limit of {MAX_JOINT_FRAMES:,}; split the take")


def check_values(values: np.ndarray) -> None:
    """Refuses channel values that no rig has."""
    if not (np.abs(values) < 1e12).all():
        raise ValueError("it has values that are not numbers, or are far too large; export it again")


def animate(tracks: Iterable[Track], joints: int, frames: int, fps: float) -> Animation:
    """Forward kinematics. `tracks` come parents first, and may be made one at a time to save memory."""
    names = []
    parents = []
    rest = np.zeros((joints + 1, 3))
    points = np.zeros((joints + 1, frames, 3))
    turns = np.empty((joints + 1, frames, 3, 3), np.float32)
    turns[-1] = np.eye(3)  # the last row is the world, which is the roots' parent
    for number, track in enumerate(tracks):
        names.append(track.name)
        parents.append(track.parent)
        rest[number] = rest[track.parent] + track.offset
        points[number] = points[track.parent] + (turns[track.parent] @ track.places[..., None])[..., 0]
        turns[number] = turns[track.parent] @ track.turns
    still, moving, turning = (torch.from_numpy(part[:-1]).float() for part in (rest, points, turns))
    return Animation(names, parents, still, moving.swapaxes(0, 1), turning.swapaxes(0, 1), fps)
