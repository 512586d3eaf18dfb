"""The default objective."""

from torch import Tensor

from ..body.camera import Camera, Lens
from ..body.poses import turn_angle
from ..locating.alignment import SIZE, Target, align, make_pyramid, make_target
from .base import ImageObjective

_TURN_WEIGHT = 0.025  # per radian
_SMOOTHING = 1e-3  # under the root, which has no slope at 0


class RotationCost(ImageObjective):
    """The difference that is left once the head has turned to match the goal, plus a little for the turn.

    Waypoints do not say where the head looks, yet gaze swamps any plain distance. What a turn cannot undo is parallax.
    """

    differentiable = True
    bytes_per_row = 3_000_000
    image_size = 2 * SIZE

    def __init__(self, lens: Lens) -> None:
        self.lens = lens

    def with_camera(self, camera: Camera) -> "RotationCost":
        return self if camera.image_lens == self.lens else RotationCost(camera.image_lens)

    def prepare(self, goals: Tensor) -> Target:
        return make_target(self.lens, goals)

    def compare(self, images: Tensor, goal: Target) -> Tensor:
        seen, wanted, overlap, turn = align(self.lens, make_pyramid(images), goal)
        # Roots forgive the pixels that a model guessed.
        roots = ((seen - wanted).abs().mean(1, keepdim=True) + _SMOOTHING).sqrt()
        typical = (roots * overlap).sum((1, 2, 3)) / overlap.sum((1, 2, 3)).clamp_min(1)
        return typical.square() - _SMOOTHING + _TURN_WEIGHT * turn_angle(turn)
