"""Costs: how far uint8 images (N, 3, H, W) are from one uint8 goal (3, H, W), as (N,)."""

from dataclasses import dataclass

from torch import Tensor

from ..body.camera import Lens
from .alignment import align

_TURN_WEIGHT = 0.025  # per radian


def pixel_cost(images: Tensor, goal: Tensor) -> Tensor:
    """The mean squared error, with pixels in [0, 1]."""
    return (images / 255 - goal / 255).square().mean((1, 2, 3))


@dataclass(frozen=True)
class RotationCost:
    """The difference that is left once the head has turned to match the goal, plus a little for the turn.

    Waypoints do not say where the head looks, yet gaze swamps any plain distance. What a turn cannot undo is parallax.
    """

    lens: Lens
    takes_goal_batches = True

    def __call__(self, images: Tensor, goal: Tensor) -> Tensor:
        seen, wanted, overlap, turn = align(self.lens, images, goal)
        roots = (seen - wanted).abs().mean(1, keepdim=True).sqrt()  # which forgive the pixels that a model guessed
        typical = (roots * overlap).sum((1, 2, 3)) / overlap.sum((1, 2, 3)).clamp_min(1)
        return typical.square() + _TURN_WEIGHT * turn.norm(dim=1)
