"""A low-dimensional, smooth correction of a joint plan."""

import numpy as np
import roma
import torch
from torch import Tensor

from lwm_gym.body.poses import actions_along, euler_to_matrix, integrate_unpacked, pack, rotate, unpack
from lwm_gym.body.skeleton import CHEST, HEAD

# Metres forward, left and up; radians of body yaw, head pitch and head yaw; then how much to calm the motion.
_RANGES = torch.tensor([0.6, 0.6, 0.2, 0.8, 0.5, 0.6, 1.0])
SPREAD = np.array([0.2, 0.2, 0.15, 0.2, 0.25, 0.25, 0.2])
STANDING_STILL = np.array([0, 0, 0, 0, 0, 0, 1.0])
_NECK_LIMIT = 1.3  # radians between the chest and the head


def correct(pose: Tensor, plan: Tensor, corrections: Tensor) -> Tensor:
    """A `plan` (T, 48) from `pose` (48,), under `corrections` (N, 7) in [-1, 1] -> (N, T, 48) metres and radians.

    Zeros leave the plan as it is. Each correction eases in over the whole plan, and only the neck bends for it.
    """
    amounts = corrections * _RANGES
    (position, rotations) = unpack(pose)
    path = integrate_unpacked(pose, plan)[0]
    kept = 1 - amounts[:, 6].clamp_min(0)[:, None, None]
    path = position + kept * (path - position)
    # Calming scales each step's turn, because the way from the first pose to a later one may flip at half a circle.
    steps = roma.rotvec_to_rotmat(kept[..., None] * roma.rotmat_to_rotvec(unpack(plan)[1]))
    turns = integrate_unpacked(pose.expand(len(steps), -1), pack(path, steps))[1]

    time = torch.arange(1, len(plan) + 1)[:, None] / len(plan)
    eased = time * time * (3 - 2 * time) * amounts[:, None]  # (N, T, 7)
    zero = torch.zeros_like(eased[..., 0])
    turns = euler_to_matrix(torch.stack([zero, zero, eased[..., 3]], -1))[:, :, None] @ turns
    neck = turns[:, :, CHEST].mT @ turns[:, :, HEAD]
    bent = roma.rotmat_to_rotvec(neck @ euler_to_matrix(torch.stack([zero, eased[..., 4], eased[..., 5]], -1)))
    limit = roma.rotmat_to_rotvec(neck).norm(dim=-1, keepdim=True).clamp_min(_NECK_LIMIT)
    bent = bent * (limit / bent.norm(dim=-1, keepdim=True)).clamp_max(1)
    turns[:, :, HEAD] = turns[:, :, CHEST] @ roma.rotvec_to_rotmat(bent)
    poses = pack(path + rotate(rotations[0], eased[..., :3]), turns)
    return actions_along(torch.cat([pose.expand(len(poses), 1, -1), poses], 1))
