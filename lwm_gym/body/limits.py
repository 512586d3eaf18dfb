"""Joint and speed limits, wide enough that recorded motion passes unaltered.

A joint's rotation is its segment's, in the parent's frame. Each of its three modified Rodrigues parameters has a range
and a largest change per frame, so one clamp enforces both. The tables give a parameter p as the angle 4 atan(p).
"""

import torch
from torch import Tensor

from .constants import constant, pick
from .poses import matrix_to_euler
from .quaternions import between, from_euler, from_rodrigues, multiply, to_matrix, to_rodrigues
from .skeleton import JOINTS, PARENTS, ROOTED_PARENTS

MAX_STEP = 1.5
"""Metres that the pelvis may move in a frame, which is 6 m/s."""

_FREE = 340
# Degrees about x, y and z: lowest, highest, and change per frame. Each is at least 10 beyond the extreme of the motion
# capture, its mirror image, the actor and the bundled policy. There, shoulders and wrists roll all the way round.
_TRUNK = [
    [(-65, -55, -75), (65, 125, 75), (90, 115, 55)],  # L5
    [(-45, -65, -55), (45, 75, 55), (50, 75, 60)],  # L3
    [(-50, -60, -55), (50, 50, 55), (70, 50, 55)],  # T12
    [(-30, -30, -30), (30, 30, 30), (30, 30, 30)],  # T8
    [(-85, -110, -60), (85, 85, 60), (85, 100, 70)],  # neck
    [(-75, -85, -60), (75, 100, 60), (75, 70, 65)],  # head
]
_RIGHT_ARM = [
    [(-70, -40, -40), (70, 40, 40), (100, 30, 30)],  # collarbone
    [(-_FREE,) * 3, (_FREE,) * 3, (_FREE,) * 3],  # shoulder
    [(-130, -130, -45), (130, 180, 180), (150, 150, 150)],  # elbow
    [(-90, -_FREE, -90), (90, _FREE, 90), (_FREE,) * 3],  # wrist
]
_LEFT_ARM = [[(-high[0], low[1], -high[2]), (-low[0], high[1], -low[2]), change] for low, high, change in _RIGHT_ARM]
_TABLE = (torch.tensor(_TRUNK + _RIGHT_ARM + _LEFT_ARM).float().deg2rad() / 4).tan().permute(1, 2, 0)[..., None]
_MIDDLES = from_rodrigues((_TABLE[0] + _TABLE[1]) / 2)  # of q and -q, the one nearer to these is measured
_LEAPS: list[tuple[int, ...]] = [ROOTED_PARENTS]
while any(further := tuple(_LEAPS[-1][joint] for joint in _LEAPS[-1])):
    _LEAPS.append(further)
_ROUNDING = 3e-6  # without it, a body that rests at a limit would have its actions rewritten


def limit_actions(pose: Tensor, actions: Tensor) -> Tensor:
    """What a body at `pose` (N or 1, 48) can do of `actions` (N, T, 48), in metres and radians.

    A frame that breaks no limit comes back bit for bit. A joint that starts beyond its range may stay, but go no
    further. Each frame depends only on the pose before it, so T frames at once equal T frames one by one.
    """
    steps = actions[..., :3]
    steps = steps * (MAX_STEP / steps.norm(dim=-1, keepdim=True).clamp_min(MAX_STEP))
    frames = torch.cat([pose[:, None].expand(len(actions), -1, -1), actions], 1)
    rotations = from_euler(frames[..., 3:].unflatten(-1, (JOINTS, 3)).permute(3, 1, 2, 0))  # (4, T + 1, 15, N)
    joints, bound = _bend_joints(rotations)
    angles = actions[..., 3:]
    if not bound.is_cpu or bound.any():  # asking a GPU would cost more than the work
        angles = torch.where(bound.T[..., None], _angles_through(torch.stack(joints, 1), rotations[:, 1:, :1]), angles)
    return torch.cat([steps, angles], -1)


def _bend_joints(rotations: Tensor) -> tuple[list[Tensor], Tensor]:
    """The segments' first orientations and then their T turns, together (4, T + 1, 15, N) -> T + 1 rotations of the
    joints, each (4, 14, N), and (T, N) bool: where a limit was met.
    """
    low, high, change = constant(_TABLE, rotations)
    middles = constant(_MIDDLES, rotations)

    def measure(joint: Tensor) -> Tensor:
        return to_rodrigues(torch.where((joint * middles).sum(0) < 0, -joint, joint))

    parents = pick(rotations, 2, PARENTS[1:]).unbind(1)
    children = rotations[:, :, 1:].unbind(1)
    joints = [between(parents[0], children[0])]
    now = measure(joints[0])
    excess = []
    for parent, child in zip(parents[1:], children[1:], strict=True):
        asked = measure(multiply(between(parent, joints[-1]), child))
        now = asked.clamp(low.clamp(now - change, now), high.clamp(now, now + change))
        joints.append(from_rodrigues(now))
        excess.append(asked - now)
    return joints, torch.stack(excess).abs().amax((1, 2)) > _ROUNDING


def _angles_through(joints: Tensor, pelvis_turns: Tensor) -> Tensor:
    """The actions' angles (N, T, 45) that lead through `joints` (4, T + 1, 14, N) as the pelvis turns (4, T, 1, N)."""
    pelvis = constant((1, 0, 0, 0), joints).view(4, 1, 1, 1).expand_as(joints[:, :, :1])
    path = torch.cat([pelvis, joints], 2)
    for ancestors in _LEAPS:  # each round doubles the joints that a rotation spans, until all reach the pelvis
        path = multiply(pick(path, 2, ancestors), path)
    turns = between(path[:, :-1], multiply(pelvis_turns, path[:, 1:]))
    return matrix_to_euler(to_matrix(turns)).permute(2, 0, 1, 3).flatten(2)
