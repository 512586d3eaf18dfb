"""Records that hold a batch, and can be cut and joined by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batched:
    """A frozen dataclass with N rows.

    A tensor has its rows first, and a tuple has an item for each row. With one row, either is shared by all N. Lists
    and other `Batched` records are gone through item by item. Anything else belongs to the whole batch.
    """

    def __len__(self) -> int:
        return max(map(len, _parts(self)), default=1)

    def __bool__(self) -> bool:
        return True

    def rows(self, rows: slice | Sequence[int]) -> Self:
        """Some of the batch. What is shared stays shared."""
        every = range(len(self))
        if (every[rows] == every) if isinstance(rows, slice) else list(rows) == list(every):
            return self

        def cut(part: Any) -> Any:
            if len(part) == 1:
                return part
            if isinstance(rows, slice):
                return part[rows]
            return part[list(rows)] if isinstance(part, Tensor) else tuple(part[row] for row in rows)

        return _map(cut, self)

    def with_rows(self, rows: Sequence[int], others: Self) -> Self:
        """With `others` in the place of its `rows`, which are in order."""
        order = list(range(len(self)))
        if len(rows) == len(order):
            return others
        for number, row in enumerate(rows):
            order[row] = len(order) + number
        return self.join([self, others]).rows(order)

    def expand(self, count: int) -> Self:
        """The same batch with `count` rows in every part, without copying."""

        def spread(part: Any) -> Any:
            if len(part) == count:
                return part
            return part.expand(count, *part.shape[1:]) if isinstance(part, Tensor) else part * count

        return _map(spread, self)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """One batch from several of the same kind."""
        if len(batches) == 1:
            return batches[0]

        def chain(*parts: Any) -> Any:
            return torch.cat(parts) if isinstance(parts[0], Tensor) else tuple(item for part in parts for item in part)

        return _map(chain, *(batch if len(batch) == 1 else batch.expand(len(batch)) for batch in batches))

    def tensors(self) -> list[Tensor]:
        """All its tensors, in the order of its fields."""
        return [part for part in _parts(self) if isinstance(part, Tensor)]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """With its tensors on `device`."""
        return _map(lambda part: part.to(device, non_blocking=non_blocking) if isinstance(part, Tensor) else part, self)


def _parts(value: Any) -> list[Any]:
    """The tensors and tuples in `value`."""
    if isinstance(value, Tensor | tuple):
        return [value]
    if isinstance(value, Batched):
        value = [getattr(value, field.name) for field in fields(value)]
    return [part for item in value for part in _parts(item)] if isinstance(value, list) else []


def _map(function: Callable[..., Any], *values: Any) -> Any:
    """`function` of the tensors or tuples that stand at the same place in each of `values`."""
    first = values[0]
    if isinstance(first, Tensor | tuple):
        return function(*values)
    if isinstance(first, list):
        return [_map(function, *items) for items in zip(*values, strict=True)]
    if isinstance(first, Batched):
        names = [field.name for field in fields(first)]
        return replace(first, **{name: _map(function, *(getattr(value, name) for value in values)) for name in names})
    return first
