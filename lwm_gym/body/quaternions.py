"""Unit quaternions (w, x, y, z), with the four components first: (4, ...).

In that layout a product is two tensor operations. A library's takes some twenty, which would dominate an env's step.
"""

import torch
from torch import Tensor

from .constants import constant

# Entry [i][j] is the product of the units i and j, as a signed number from 1 (w) to 4 (z).
_UNITS = torch.tensor([[1, 2, 3, 4], [2, -1, 4, -3], [3, -4, -1, 2], [4, 3, -2, -1]])
_PRODUCT = (_UNITS.abs() == torch.arange(1, 5).view(4, 1, 1)) * _UNITS.sign().float()  # (4, 4, 4)
_CONJUGATE = torch.tensor([1.0, -1.0, -1.0, -1.0])
_DIVISION = _PRODUCT * _CONJUGATE[:, None]
# Rz Ry Rx, where each factor is a cosine times w plus a sine times its own axis.
_EULER = torch.einsum("oki,kcb->ocbi", _PRODUCT[:, :, [0, 1]], _PRODUCT[:, [0, 3]][:, :, [0, 2]])
# The columns of a rotation matrix are q x q*, q y q* and q z q*.
_MATRIX = torch.einsum("okb,kav->ovab", (_PRODUCT * _CONJUGATE)[1:], _PRODUCT[:, :, 1:]).flatten(0, 1)


def _combine(table: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """(A, ...) and (B, ...) -> (C, ...): the sums of their A × B products that `table` (C, ...) gives."""
    products = first[:, None] * second
    sums = constant(table, products).flatten(1) @ products.reshape(len(first) * len(second), -1)
    return sums.view(-1, *products.shape[2:])


def multiply(first: Tensor, second: Tensor) -> Tensor:
    """(4, ...): `first` times `second`, broadcasting."""
    return _combine(_PRODUCT, first, second)


def between(first: Tensor, second: Tensor) -> Tensor:
    """(4, ...): the inverse of `first` times `second`, broadcasting."""
    return _combine(_DIVISION, first, second)


def from_euler(angles: Tensor) -> Tensor:
    """(3, ...) radians (a, b, c), meaning Rz(c) Ry(b) Rx(a) -> (4, ...)."""
    halves = angles.contiguous() / 2
    roll, pitch, yaw = torch.stack([halves.cos(), halves.sin()], 1)
    return _combine(_EULER, (yaw[:, None] * pitch).flatten(0, 1), roll)


def to_matrix(quaternions: Tensor) -> Tensor:
    """(4, ...) -> (..., 3, 3)."""
    return _combine(_MATRIX, quaternions, quaternions).movedim(0, -1).unflatten(-1, (3, 3))


def to_rodrigues(quaternions: Tensor) -> Tensor:
    """(4, ...) -> modified Rodrigues parameters (3, ...): the axis times tan(angle / 4), smooth past half a turn."""
    return quaternions[1:] / (1 + quaternions[:1])


def from_rodrigues(parameters: Tensor) -> Tensor:
    """The inverse of `to_rodrigues`."""
    scale = 2 / (1 + (parameters * parameters).sum(0, keepdim=True))
    return torch.cat([scale - 1, scale * parameters])
