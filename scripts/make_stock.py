"""Writes `lwm_gym/tasks/stock-*.npz`. Run it after any change to the default tasks."""

import torch

from lwm_gym.tasks.shape import TaskShape
from lwm_gym.tasks.sources import GeneratedTasks
from lwm_gym.tasks.stock import SHAPES, SIZE, write_stock


def make(shape: TaskShape) -> None:
    """The stock of one shape."""
    homes = []
    motions = []
    for number in range(SIZE):
        home, poses, start = GeneratedTasks(shape).find(number)
        homes.append(home.seed)
        motions.append(poses[start + 1 - shape.frames_shown : start + shape.span + 1])
    write_stock(shape.goals, homes, torch.stack(motions))


if __name__ == "__main__":
    for one in SHAPES:
        make(one)
