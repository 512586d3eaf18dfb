"""Resizes small images by two matrix products, which on a CPU is several times quicker than torch's own ways."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, interpolate

from ...body.constants import constant


def rescale(images: Tensor, size: int) -> Tensor:
    """(..., H, H) -> (..., size, size): averaged if that is smaller, and bilinear if larger."""
    if size == images.shape[-1]:
        return images
    matrix = constant(_matrix(images.shape[-1], size), images)
    return matrix.T @ (images @ matrix)


@cache
@torch.inference_mode(False)
def _matrix(old: int, new: int) -> Tensor:
    """(old, new): each old pixel's share in each new one."""
    identity = torch.eye(old, dtype=torch.float64, device="cpu")[None]
    return (adaptive_avg_pool1d(identity, new) if new < old else interpolate(identity, new, mode="linear"))[0]
