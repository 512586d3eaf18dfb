"""Forward kinematics and the mean joint error (MJE)."""

import torch
from torch import Tensor

from .poses import rotate, unpack
from .skeleton import DEFAULT_OFFSETS, HEAD, INTERMEDIATE, JOINTS, LEAVES, PARENTS

_CHAINS = torch.eye(JOINTS)  # row j marks the bones between the pelvis and joint j
for _joint in range(1, JOINTS):
    _CHAINS[_joint] += _CHAINS[PARENTS[_joint]]
_BONE_FRAMES = [0, *PARENTS[1:]]


def forward_kinematics(translation: Tensor, rotations: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Pelvis (..., 3), rotations (..., 15, 3, 3) and offsets (..., 15, 3) -> joints (..., 15, 3), metres."""
    bones = rotate(rotations[..., _BONE_FRAMES, :, :], offsets.to(rotations))
    return translation.unsqueeze(-2) + _CHAINS[:, 1:].to(bones) @ bones[..., 1:, :]


def joint_positions(pose: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Poses (..., 48) -> joints (..., 15, 3), metres, in the poses' frame."""
    return forward_kinematics(*unpack(pose), offsets)


def head_frame(pose: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Poses (..., 48) -> (..., 12): the head joint's position in metres, then the head's rotation matrix, by rows."""
    translation, rotations = unpack(pose)
    position = forward_kinematics(translation, rotations, offsets)[..., HEAD, :]
    return torch.cat([position, rotations[..., HEAD, :, :].flatten(-2)], -1)


def mje(pose: Tensor, goal: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Two poses (..., 48) in one frame -> (..., 3): leaf, intermediate and all-joint MJE in metres."""
    error = (joint_positions(pose, offsets) - joint_positions(goal, offsets)).norm(dim=-1)
    return torch.stack([error[..., LEAVES].mean(-1), error[..., INTERMEDIATE].mean(-1), error.mean(-1)], -1)
