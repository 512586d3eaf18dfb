"""Whole-body motions that end with the head where it is asked to be. Poses are in the episode frame."""

import roma
import torch
from torch import Tensor

from ..body.kinematics import forward_kinematics
from ..body.poses import STANDING, integrate, pack, rotate, unpack, yaw_matrix
from ..body.skeleton import HEAD
from ..core.noise import seeded_noise
from ..core.records import Context
from .model import Policy


def ease(frames: int, like: Tensor) -> Tensor:
    """(frames,): rises smoothly to 1, from and to rest."""
    time = torch.arange(1, frames + 1).to(like) / frames
    return time * time * (3 - 2 * time)


def end_in(paths: Tensor, ends: Tensor) -> Tensor:
    """`paths` (N, T, 48), eased over their whole length so that they end in the poses `ends` (N, 48)."""
    positions, rotations = unpack(paths)
    end_positions, end_rotations = unpack(ends)
    share = ease(paths.shape[1], paths)[:, None]
    shifts = share * (end_positions - positions[:, -1])[:, None]
    turns = share[..., None] * roma.rotmat_to_rotvec(end_rotations @ rotations[:, -1].mT)[:, None]
    return pack(positions + shifts, roma.rotvec_to_rotmat(turns) @ rotations)


@torch.no_grad()
def move_head(policy: Policy, context: Context, places: Tensor, axes: Tensor) -> Tensor:
    """(N, T, 48): the head `policy`'s motions to head joints at `places` (N, 3) with `axes` (N, 3, 3), made exact."""
    pose = context.path[:, -1]
    to_pelvis = unpack(pose)[1][:, 0].mT
    goal = torch.cat([rotate(to_pelvis, places - pose[:, :3]), (to_pelvis @ axes).flatten(1)], 1)
    paths = integrate(pose, policy.act(context, goal, seeded_noise(0, len(goal))))
    positions, rotations = unpack(paths[:, -1])
    rotations[:, HEAD] = axes
    misses = places - forward_kinematics(positions, rotations, context.offsets)[:, HEAD]
    return end_in(paths, pack(positions + misses, rotations))


def stand_under(policy: Policy, context: Context, place: Tensor, axes: Tensor) -> Tensor:
    """(1, 48): a body at rest with its head joint at `place` (3,) with `axes` (3, 3), and facing the same way."""
    rotations = yaw_matrix(torch.atan2(axes[1, 0], axes[0, 0])) @ unpack(STANDING.to(place))[1]
    head = forward_kinematics(torch.zeros_like(place), rotations, context.offsets[0])[HEAD]
    height = torch.maximum(place[2] - head[2], context.path[0, -1, 2])  # a lower head is left to the policy to bend to
    standing = pack(torch.cat([place[:2] - head[:2], height[None]]), rotations)
    at_rest = Context.from_path(context.images, standing.expand(1, context.images.shape[1], -1), context.offsets)
    return move_head(policy, at_rest, place[None], axes[None])[:, -1]
