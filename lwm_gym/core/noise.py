"""Randomness for models: a generator per row, so that a row's result does not depend on what it is batched with."""

import numpy as np
import torch
from torch import Generator, Tensor

Noise = list[Generator]


def seeded_noise(seed: int | list[int], rows: int) -> Noise:
    """A CPU generator for each of so many `rows`, all independent."""
    return [Generator().manual_seed(word) for word in np.random.SeedSequence(seed).generate_state(rows).tolist()]


def normal(noise: Noise, *shape: int) -> Tensor:
    """(rows, *shape) standard normal values, where the generators are. An env's are on the CPU."""
    return torch.stack([torch.randn(shape, generator=generator, device=generator.device) for generator in noise])


def uniform(noise: Noise, *shape: int) -> Tensor:
    """(rows, *shape) values from 0 to 1."""
    return torch.stack([torch.rand(shape, generator=generator, device=generator.device) for generator in noise])


def on_device(noise: Noise, device: torch.device) -> Noise:
    """For a GPU, generators that draw there, so that sampling never waits for a copy from the host."""
    if device.type != "cuda":
        return noise
    return [Generator(device).manual_seed(int(torch.randint(2**62, (), generator=row))) for row in noise]
