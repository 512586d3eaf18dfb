"""The objective of a goal whose pose has been worked out from its image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import joint_positions
from ..body.poses import euler_to_matrix
from ..body.skeleton import HEAD, JOINTS, LEFT_HAND, RIGHT_HAND
from ..body.success import GAZE_WEIGHT, hands_in_view
from ..core.batched import Batched
from ..world_models.base import Rollout
from .base import Objective, Score

_SHOWN_HAND_WEIGHT = 0.3  # against 1 for all the joints together
_GAZE_SHARE = 0.3  # of the pose reward's weight, because waypoints say little of where the head looks
_SMOOTHING = 1e-6  # under roots, which have no slope at 0


@dataclass(frozen=True)
class _Aim(Batched):
    joints: Tensor  # (1, 15, 3) metres in the episode frame
    weights: Tensor  # (1, 15)
    gaze: Tensor  # (1, 3, 3) the head's axes
    offsets: Tensor  # (1, 15, 3)


def _head_axes(poses: Tensor) -> Tensor:
    return euler_to_matrix(poses[:, 3:].unflatten(1, (JOINTS, 3))[:, HEAD])


class LocatedCost(Objective):
    """Metres from a pose: the mean over the joints, with more for hands that are in view, and some for the gaze.

    A difference between pictures is flat until they overlap. This falls all the way, from any distance.
    """

    differentiable = True
    needs_pictures = False
    needs_states = False

    def aim(self, camera: Camera, pose: Tensor, offsets: Tensor) -> Score:
        """The score of rollouts that should end in `pose` (1, 48), with bone `offsets` (1, 15, 3)."""
        weights = pose.new_full((1, JOINTS), 1 / JOINTS)
        weights[:, [RIGHT_HAND, LEFT_HAND]] += _SHOWN_HAND_WEIGHT * hands_in_view(camera, pose, offsets)
        return Score(self, _Aim(joint_positions(pose, offsets), weights, _head_axes(pose), offsets))

    def final_cost(self, rollout: Rollout, goal: _Aim) -> Tensor:
        ends = rollout.poses[:, -1]
        misses = ((joint_positions(ends, goal.offsets) - goal.joints).square().sum(-1) + _SMOOTHING).sqrt()
        chords = torch.sqrt((_head_axes(ends) - goal.gaze).square().sum((1, 2)) / 2 + _SMOOTHING)  # about radians
        return (goal.weights * misses).sum(1) + _GAZE_SHARE * GAZE_WEIGHT * chords
