"""Randomness for models: a generator per row, so that a row's result does not depend on what it is batched with."""

import math

import numpy as np
import torch
from torch import Generator, Tensor

Noise = list[Generator]


def seeded_noise(seed: int | list[int], rows: int) -> Noise:
    """A CPU generator for each of so many `rows`, all independent."""
    return [Generator().manual_seed(word) for word in np.random.SeedSequence(seed).generate_state(rows).tolist()]


def normal(noise: Noise, *shape: int, device: torch.device | None = None) -> Tensor:
    """(rows, *shape) standard normal values, on `device`; or by default where the generators are."""
    if device is None or device.type == noise[0].device.type:
        return torch.stack([torch.randn(shape, generator=generator, device=generator.device) for generator in noise])
    # One number a row is uploaded, and hashed there with each value's place.
    keys = torch.stack([torch.randint(2**31, (1,), generator=generator) for generator in noise]).to(device)
    bits = _mix(_mix(torch.arange(math.prod(shape), device=device)) ^ keys)
    return math.sqrt(2) * (((bits >> 9) + 0.5) / 2**22 - 1).erfinv().view(len(noise), *shape)


def _mix(words: Tensor) -> Tensor:
    """A hash of 32-bit `words`, held in int64."""
    for _ in range(3):
        words = ((words >> 16) ^ words) * 0x45D9F3B & 0xFFFFFFFF
    return (words >> 16) ^ words


def uniform(noise: Noise, *shape: int) -> Tensor:
    """(rows, *shape) values from 0 to 1."""
    return torch.stack([torch.rand(shape, generator=generator, device=generator.device) for generator in noise])


def on_device(noise: Noise, device: torch.device) -> Noise:
    """For a GPU, generators that draw there, as diffusers' ancestral sampler needs."""
    if device.type != "cuda":
        return noise
    return [Generator(device).manual_seed(int(torch.randint(2**62, (), generator=row))) for row in noise]
