"""Signed axes, and frames built from directions. A frame's columns are forward, left and up."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...body.poses import rotate

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
AXES: tuple[Axis, ...] = ("x", "y", "z", "-x", "-y", "-z")
DIRECTIONS = torch.cat([torch.eye(3), -torch.eye(3)])
"""(6, 3), in the order of AXES."""


def to_z_up(up: Axis) -> Tensor:
    """The rotation (3, 3) that takes `up` to z."""
    turn = torch.eye(3).roll(2 - AXES.index(up) % 3, 0)
    return turn * torch.tensor([[1], [-1], [-1]]) if up.startswith("-") else turn


def frame(y: Tensor, z: Tensor, keep: Literal["y", "z"]) -> Tensor:
    """Rotations (..., 3, 3) with the `keep` axis (..., 3) as given, and the other as near as possible."""
    x = normalize(torch.linalg.cross(y, z), dim=-1)
    y = normalize(y if keep == "y" else torch.linalg.cross(z, x), dim=-1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], -1)


def local_mean(turn: Tensor, direction: Tensor) -> Tensor:
    """The mean (3,) of world `direction`s (T, 3) in the frame of a joint with world rotations `turn` (T, 3, 3)."""
    return rotate(turn.mT, direction).mean(0)


def nearest_axis(direction: Tensor) -> Tensor:
    """(3,) -> the signed unit axis (3,) nearest to it."""
    return DIRECTIONS[(DIRECTIONS @ direction).argmax()]


def degrees_between(first: Tensor, second: Tensor) -> Tensor:
    """Directions (..., 3) -> (...). A direction of no length is 90° from everything."""
    return (normalize(first, dim=-1) * normalize(second, dim=-1)).sum(-1).clamp(-1, 1).acos().rad2deg()
