"""Writes `lwm_gym/tasks/stock.npz`. Run it after any change to the default tasks."""

import torch

from lwm_gym.tasks.sources import GeneratedTasks
from lwm_gym.tasks.stock import SHAPE, SIZE, write_stock

if __name__ == "__main__":
    homes = []
    motions = []
    for number in range(SIZE):
        home, poses, start = GeneratedTasks(SHAPE).find(number)
        homes.append(home.seed)
        motions.append(poses[start + 1 - SHAPE.frames_shown : start + SHAPE.span + 1])
    write_stock(homes, torch.stack(motions))
