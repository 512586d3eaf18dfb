"""Sinusoidal features."""

import math

import torch
from torch import Tensor


def sinusoids(values: Tensor, width: int, last_frequency: bool = False) -> Tensor:
    """(...,) -> (..., width): sines, then cosines. Frequencies fall from 1 towards 1e-4, or to it if asked."""
    half = width // 2
    frequencies = torch.exp(-math.log(1e4) * torch.arange(half, device=values.device) / (half - last_frequency))
    angles = values.unsqueeze(-1) * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)


def grid_sinusoids(sizes: tuple[int, ...], width: int) -> Tensor:
    """(*sizes, len(sizes) * width): `sinusoids` of each index, side by side."""
    indices = torch.stack(torch.meshgrid(*(torch.arange(size) for size in sizes), indexing="ij"), -1)
    return sinusoids(indices, width).flatten(-2)
