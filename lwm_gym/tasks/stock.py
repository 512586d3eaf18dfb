"""The motions of the first default tasks, made ahead. Finding one takes as long as a hundred steps of an env."""

from collections.abc import Sequence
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

FILE = Path(__file__).with_name("stock.npz")
SHAPE = TaskShape(Camera(), 64, context_frames=4, goals=3, horizon=8)
SIZE = 2048
UNIT = 1 / 512
"""The metres and radians that poses are rounded to."""


def write_stock(homes: Sequence[int], poses: Tensor) -> None:
    """`poses` (N, T, 48) in their `homes`. Changes from frame to frame compress best."""
    steps = np.diff((poses / UNIT).round().numpy().astype(np.int16), axis=1, prepend=np.int16(0))
    np.savez_compressed(FILE, homes=np.array(homes), steps=steps.T.copy())


@cache
def read_stock() -> tuple[list[int], np.ndarray]:
    """The homes, and each frame's change of pose (N, T, 48) in `UNIT`s."""
    with np.load(FILE) as file:
        return file["homes"].tolist(), file["steps"].T


def fits_stock(shape: TaskShape) -> bool:
    """Whether such tasks can be cut from its motions."""
    alike = (shape.camera, shape.horizon) == (SHAPE.camera, SHAPE.horizon)
    return alike and shape.goals <= SHAPE.goals and shape.frames_shown <= SHAPE.frames_shown


def stock_tasks(shape: TaskShape, numbers: Sequence[int]) -> list[Task]:
    """Their pictures are drawn together."""
    homes, steps = read_stock()
    poses = torch.from_numpy(steps[list(numbers)].cumsum(1) * UNIT).float()
    start = SHAPE.frames_shown - 1
    places = [homes[number] for number in numbers]
    shown = poses[:, shape.frames_of(start)]
    images = render_pictures(list(map(make_home, places)), shape.camera, shape.image_size, shown, DEFAULT_OFFSETS)
    return shape.cut_all([f"stock-{number}" for number in numbers], poses, start, images, DEFAULT_OFFSETS, places)
