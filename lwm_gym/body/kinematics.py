"""Forward kinematics and the mean joint error (MJE)."""

import torch
from torch import Tensor

from .constants import constant, pick
from .poses import rotate, unpack
from .skeleton import DEFAULT_OFFSETS, HEAD, INTERMEDIATE, JOINTS, LEAVES, PARENTS, ROOTED_PARENTS

_CHAINS = torch.eye(JOINTS)  # row j marks the bones between the pelvis and joint j
for _joint in range(1, JOINTS):
    _CHAINS[_joint] += _CHAINS[PARENTS[_joint]]
_CHAINS[:, 0] = 0
_MEANS = torch.stack([torch.eye(JOINTS)[joints].mean(0) for joints in (LEAVES, INTERMEDIATE, LEAVES + INTERMEDIATE)], 1)


def forward_kinematics(translation: Tensor, rotations: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Pelvis (..., 3), rotations (..., 15, 3, 3) and offsets (..., 15, 3) -> joints (..., 15, 3), metres."""
    bones = rotate(
        pick(rotations, -3, ROOTED_PARENTS),
        constant(offsets, rotations) if offsets is DEFAULT_OFFSETS else offsets.to(rotations),
    )
    return translation.unsqueeze(-2) + constant(_CHAINS, bones) @ bones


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
    ours, theirs = joint_positions(torch.stack(torch.broadcast_tensors(pose, goal)), offsets)
    error = (ours - theirs).norm(dim=-1)
    return (error[..., None] * constant(_MEANS, error)).sum(-2)
