"""Sums by index that repeat bit for bit on every device."""

import torch
from torch import Tensor


def sum_at(values: Tensor, index: Tensor, size: int) -> Tensor:
    """`values` (..., C, P), summed into the cells `index` (..., P) -> (..., C, size)."""
    sums = values.new_zeros(*values.shape[:-1], size)
    index = index.unsqueeze(-2)
    if values.is_cpu:
        return sums.scatter_add_(-1, index.expand_as(values), values)
    # On a GPU, scatter_add_ adds in the order that its threads arrive, and index_put_ sorts first.
    starts = torch.arange(0, sums.numel(), size, device=values.device).view(*values.shape[:-1], 1)
    return sums.flatten().index_put_(((starts + index).flatten(),), values.flatten(), accumulate=True).view_as(sums)
