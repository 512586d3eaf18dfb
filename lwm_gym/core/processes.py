"""This process's place among those that `accelerate launch` started."""

import os
from datetime import timedelta
from typing import NamedTuple

import torch

from .devices import choose_device


class Place(NamedTuple):
    """A process's number, how many there are, and its device."""

    rank: int
    processes: int
    device: torch.device

    def wait(self) -> None:
        """Until all the processes have come this far."""
        if self.processes > 1:
            torch.distributed.barrier()


def find_place(device: str) -> Place:
    """Each launched process takes a GPU of its own, unless `device` is "cpu"."""
    where = choose_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Place(0, 1, where)
    if ":" in device:
        raise ValueError(f"several processes cannot share {device}; pass --device cuda, and --gpu_ids to accelerate")
    from accelerate import PartialState  # here, because a single process need not wait for it

    state = PartialState(cpu=where.type == "cpu", timeout=timedelta(days=1))  # a wait may span a whole cache's encoding
    return Place(state.process_index, state.num_processes, where if where.type == "cpu" else state.device)
