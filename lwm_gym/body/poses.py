"""Poses and actions: 3 translation values in metres, then 3 angles in radians for each of the 15 segments.

A pose gives the pelvis position and every segment's orientation in one common frame (a room, or some pelvis), never
in the parent's frame. An action gives the pelvis's step in its own previous frame, and each segment's rotation in
that segment's own previous frame. Angles (a, b, c) mean Rz(c) Ry(b) Rx(a).
"""

import torch
from torch import Tensor

from .constants import constant, pick
from .skeleton import JOINTS, LEFT_HAND, MIRRORED, POSE_DIM, RIGHT_HAND

STANDING = torch.zeros(POSE_DIM)
"""Upright on a floor at zero, with a level head and hanging arms."""
STANDING[2] = 0.95
STANDING[3:].view(JOINTS, 3)[RIGHT_HAND - 2 : RIGHT_HAND + 1, 0] = 1.4
STANDING[3:].view(JOINTS, 3)[LEFT_HAND - 2 : LEFT_HAND + 1, 0] = -1.4


_TERMS = (
    "cc cb 1 0 0", "cc sb sa -sc ca", "cc sb ca sc sa",
    "sc cb 1 0 0", "sc sb sa cc ca", "sc sb ca -cc sa",
    "-sb 1 1 0 0", "cb sa 1 0 0", "cb ca 1 0 0",
)  # fmt: skip
"""Each entry of a rotation matrix is the product of three factors, plus that of two. "cb" is the cosine of b."""
_NAMES = ("ca", "cb", "cc", "sa", "sb", "sc", "-sa", "-sb", "-sc", "-ca", "-cb", "-cc", "1", "0")
_FACTORS = tuple(_NAMES.index(terms.split()[place]) for place in range(5) for terms in _TERMS)


def euler_to_matrix(angles: Tensor) -> Tensor:
    """(..., 3) -> (..., 3, 3). The factors come from a table, since a step's time goes by its operations."""
    flat = angles.reshape(-1, 3).T.contiguous()
    cos = flat.cos()
    sin = flat.sin()
    values = torch.cat([cos, sin, -sin, -cos, constant(((1,), (0,)), flat).expand(2, flat.shape[1])])
    a, b, c, d, e = pick(values, 0, _FACTORS).view(5, 9, -1).unbind()
    return torch.addcmul(a * b * c, d, e).T.contiguous().view(*angles.shape, 3)


def matrix_to_euler(matrix: Tensor) -> Tensor:
    """(..., 3, 3) -> (..., 3), the middle angle within ±π/2."""
    xx, xy, xz, yx, yy, yz, zx, _, _ = matrix.flatten(-2).unbind(-1)
    yaw = torch.atan2(yx, xx)
    # A forearm held forward is in gimbal lock. Taking roll from what the yaw leaves over stays exact there.
    cos = yaw.cos()
    sin = yaw.sin()
    roll = torch.atan2(sin * xz - cos * yz, cos * yy - sin * xy)
    return torch.stack([roll, torch.atan2(-zx, torch.hypot(xx, yx)), yaw], -1)


def yaw_matrix(angles: Tensor) -> Tensor:
    """Radians about the vertical (...,) -> (..., 3, 3)."""
    return euler_to_matrix(torch.nn.functional.pad(angles[..., None], (2, 0)))


def turn_angle(rotation: Tensor) -> Tensor:
    """(..., 3, 3) -> (...,) radians."""
    sine = (rotation - rotation.mT).norm(dim=(-2, -1)) / 8**0.5
    return torch.atan2(sine, (rotation.diagonal(dim1=-2, dim2=-1).sum(-1) - 1) / 2)


def unpack(pose: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 48) -> translation (..., 3) and rotations (..., 15, 3, 3)."""
    return pose[..., :3], euler_to_matrix(pose[..., 3:].unflatten(-1, (JOINTS, 3)))


def pack(translation: Tensor, rotations: Tensor) -> Tensor:
    """The inverse of `unpack`."""
    return torch.cat([translation, matrix_to_euler(rotations).flatten(-2)], -1)


def rotate(rotation: Tensor, vector: Tensor) -> Tensor:
    """(..., 3, 3) applied to (..., 3), broadcasting."""
    return (rotation * vector.unsqueeze(-2)).sum(-1)


def relative(pose: Tensor, reference: Tensor) -> Tensor:
    """`pose` (..., 48) in the frame that the first six values of `reference` place, such as a pose's pelvis frame."""
    position, rotations = unpack(pose)
    inverse = euler_to_matrix(reference[..., 3:6]).mT
    return pack(rotate(inverse, position - reference[..., :3]), inverse.unsqueeze(-3) @ rotations)


def transform(pose: Tensor, frame: Tensor) -> Tensor:
    """The inverse of `relative`: `pose` (..., 48) moved rigidly by the first six values of `frame`."""
    position, rotations = unpack(pose)
    rotation = euler_to_matrix(frame[..., 3:6])
    return pack(rotate(rotation, position) + frame[..., :3], rotation.unsqueeze(-3) @ rotations)


def action_between(start: Tensor, end: Tensor) -> Tensor:
    """The action (..., 48) that takes pose `start` to pose `end`."""
    (x0, r0) = unpack(start)
    (x1, r1) = unpack(end)
    return pack(rotate(r0[..., 0, :, :].mT, x1 - x0), r0.mT @ r1)


def actions_along(poses: Tensor) -> Tensor:
    """Poses (..., T + 1, 48) -> the actions (..., T, 48) that replay them."""
    return action_between(poses[..., :-1, :], poses[..., 1:, :])


def integrate_unpacked(pose: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """`integrate` as translations (..., T, 3) and rotations (..., T, 15, 3, 3), which have smooth gradients."""
    position, rotations = unpack(pose)
    steps, turns = unpack(actions)
    path = []
    for step, turn in zip(steps.unbind(-2), turns.unbind(-4), strict=True):
        position = position + rotate(rotations[..., 0, :, :], step)
        rotations = rotations @ turn
        path.append((position, rotations))
    return torch.stack([x for x, _ in path], -2), torch.stack([r for _, r in path], -4)


def integrate(pose: Tensor, actions: Tensor) -> Tensor:
    """The poses (..., T, 48) after each of `actions` (..., T, 48), in the frame of `pose` (..., 48)."""
    return pack(*integrate_unpacked(pose, actions))


def accumulate(actions: Tensor) -> Tensor:
    """(..., T, 48) -> (..., T, 48): entry t is the one action that does actions 0 to t, for a time skip."""
    return integrate(actions.new_zeros(actions.shape[-1]), actions)


def mirror(pose: Tensor) -> Tensor:
    """Poses or actions (..., 48) with left and right exchanged."""
    angles = pose[..., 3:].unflatten(-1, (JOINTS, 3))[..., MIRRORED, :] * pose.new_tensor([-1, 1, -1])
    return torch.cat([pose[..., :3] * pose.new_tensor([1, -1, 1]), angles.flatten(-2)], -1)
