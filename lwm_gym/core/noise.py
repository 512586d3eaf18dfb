"""Randomness for models: a generator per row, so that a row's result does not depend on what it is batched with."""

import numpy as np
import torch
from torch import Generator, Tensor

Noise = list[Generator]


def seeded_noise(seed: int | list[int], rows: int) -> Noise:
    return [Generator().manual_seed(word) for word in np.random.SeedSequence(seed).generate_state(rows).tolist()]


def normal(noise: Noise, *shape: int) -> Tensor:
    """(rows, *shape) standard normal values, on the CPU."""
    return torch.stack([torch.randn(shape, generator=generator) for generator in noise])
