"""Costs that are plain functions of (images, goal)."""

import torch
from torch import Tensor

from ..core.images import to_float, to_uint8
from ..core.protocols import Cost
from .base import ImageObjective


class FunctionCost(ImageObjective):
    """A `Cost` as an objective."""

    def __init__(self, function: Cost) -> None:
        self.function = function
        self._takes_goal_batches = self.adopt(function).takes_goal_batches

    def prepare(self, goals: Tensor) -> Tensor:
        return goals if self.differentiable else to_uint8(goals)

    def compare(self, images: Tensor, goal: Tensor) -> Tensor:
        images = self.prepare(images)
        if len(goal) == 1 or self._takes_goal_batches:
            pairs = [(images, goal.squeeze(0))]
        else:
            pairs = list(zip(images[:, None], goal, strict=True))
        parts = [torch.as_tensor(self.function(*pair), device=images.device) for pair in pairs]
        if any(part.ndim != 1 for part in parts) or sum(map(len, parts)) != len(images):
            raise ValueError(f"the cost must return one value per image, shape (N,), got {tuple(parts[0].shape)}")
        return torch.cat(parts)


class PixelCost:
    """The mean squared error, with pixels in [0, 1]."""

    differentiable = True
    takes_goal_batches = True

    def __call__(self, images: Tensor, goal: Tensor) -> Tensor:
        return (to_float(images) - to_float(goal)).square().mean((1, 2, 3))
