"""The motions of the first default tasks, made ahead. Finding one takes as long as a hundred steps of an env."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.skeleton import DEFAULT_OFFSETS
from ..core.records import Task
from ..sim.homes import make_home
from ..sim.render import render_pictures
from .shape import TaskShape

SHAPES = [TaskShape(Camera(), 64, context_frames=4, goals=goals, horizon=8) for goals in (1, 3)]
"""Each has a stock, which serves any image size."""
SIZE = 2048
_UNIT = 1 / 512  # the metres and radians that poses are rounded to


def _file(goals: int) -> Path:
    return Path(__file__).with_name(f"stock-{goals}.npz")


def write_stock(goals: int, homes: Sequence[int], poses: Tensor) -> None:
    """`poses` (N, T, 48) in their `homes`. Changes from frame to frame compress best."""
    steps = np.diff((poses / _UNIT).round().numpy().astype(np.int16), axis=1, prepend=np.int16(0))
    np.savez_compressed(_file(goals), homes=np.array(homes), steps=steps.T.copy())


@cache
def _read_stock(goals: int) -> tuple[list[int], np.ndarray]:
    """The homes, and each frame's change of pose (N, T, 48) in units."""
    with np.load(_file(goals)) as file:
        return file["homes"].tolist(), file["steps"].T


def has_stock(shape: TaskShape) -> bool:
    """Whether there are motions for such tasks."""
    return replace(shape, image_size=64) in SHAPES


def stock_tasks(shape: TaskShape, numbers: Sequence[int]) -> list[Task]:
    """Their pictures are drawn together."""
    homes, steps = _read_stock(shape.goals)
    poses = torch.from_numpy(steps[list(numbers)].cumsum(1) * _UNIT).float()
    start = shape.frames_shown - 1
    places = [homes[number] for number in numbers]
    shown = poses[:, shape.frames_of(start)]
    images = render_pictures(list(map(make_home, places)), shape.camera, shape.image_size, shown, DEFAULT_OFFSETS)
    return shape.cut_all([f"stock-{number}" for number in numbers], poses, start, images, DEFAULT_OFFSETS, places)


def draw_tasks(shape: TaskShape, rngs: Sequence[np.random.Generator]) -> list[Task]:
    """A random task for each of `rngs`."""
    return stock_tasks(shape, [int(rng.integers(SIZE)) for rng in rngs])
