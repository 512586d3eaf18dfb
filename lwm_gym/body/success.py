"""Whether a body has met a goal. MJE alone is blind to where the head looks, and nearly blind to one hand."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from .camera import Camera
from .kinematics import joint_positions, mje
from .poses import euler_to_matrix, turn_angle
from .skeleton import DEFAULT_OFFSETS, HEAD, LEFT_HAND, RIGHT_HAND
from .waypoints import to_waypoints, visible

SUCCESS_MJE = 0.15  # metres
SUCCESS_GAZE = math.radians(20)
SUCCESS_HAND = 0.2  # metres
GAZE_WEIGHT = SUCCESS_MJE / SUCCESS_GAZE
"""The metres of MJE that a radian of gaze counts as in the pose reward, so that the two limits weigh the same."""

_HANDS = [RIGHT_HAND, LEFT_HAND]
_HEAD_ANGLES = slice(3 + 3 * HEAD, 6 + 3 * HEAD)


def gaze_error(pose: Tensor, goal: Tensor) -> Tensor:
    """Two poses (..., 48) in one frame -> (...,) radians between their heads' orientations, roll included."""
    ours, theirs = euler_to_matrix(
        torch.stack(torch.broadcast_tensors(pose[..., _HEAD_ANGLES], goal[..., _HEAD_ANGLES]))
    )
    return turn_angle(ours.mT @ theirs)


def camera_errors(camera: Camera, pose: Tensor, goal: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Two poses (..., 48) in one frame -> (..., 2): the metres and the radians between their cameras."""
    distance = (camera.extrinsics(pose, offsets)[0] - camera.extrinsics(goal, offsets)[0]).norm(dim=-1)
    return torch.stack([distance, gaze_error(pose, goal)], -1)


def hands_in_view(camera: Camera, pose: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Poses (..., 48) -> (..., 2) bool: whether the right and the left hand are in the wearer's own picture."""
    hands = camera.to_camera(joint_positions(pose, offsets)[..., _HANDS, :], pose, offsets)
    return visible(to_waypoints(replace(camera, lens=camera.image_lens), hands))


def is_success(camera: Camera, pose: Tensor, goal: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Two poses (..., 48) in one frame -> (...,) bool. A hand counts only if the goal image shows it."""
    misses = (joint_positions(pose, offsets) - joint_positions(goal, offsets))[..., _HANDS, :].norm(dim=-1)
    hands = ((misses <= SUCCESS_HAND) | ~hands_in_view(camera, goal, offsets)).all(-1)
    return hands & (mje(pose, goal, offsets)[..., 2] <= SUCCESS_MJE) & (gaze_error(pose, goal) <= SUCCESS_GAZE)
