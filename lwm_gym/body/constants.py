"""Constants are made once for each device, so that a step uploads none."""

from functools import lru_cache

import torch
from torch import Tensor


def constant(values: Tensor | tuple, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """`values`, which never change, on the device of `like` and by default in its dtype. Do not write to the result."""
    return _placed(values, like.device, dtype or like.dtype)


@lru_cache(maxsize=512)
def _placed(values: Tensor | tuple, device: torch.device, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return torch.as_tensor(values, dtype=dtype, device=device)


def pick(values: Tensor, dim: int, numbers: tuple[int, ...]) -> Tensor:
    """The entries of `values` with these `numbers` along `dim`. Indexing by a list would upload it every time."""
    return values.index_select(dim, constant(numbers, values, torch.long))
