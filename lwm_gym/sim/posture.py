"""Turns the actor's script into whole-body poses: gait, sway, and arms solved around the furniture."""

from typing import NamedTuple

import numpy as np
import scipy  # which imports its parts on first use
import torch
from torch import Tensor

from ..body.kinematics import forward_kinematics
from ..body.poses import euler_to_matrix, pack, rotate
from ..body.skeleton import CHEST, DEFAULT_OFFSETS, JOINTS, LEFT_HAND, RIGHT_HAND
from .solids import Home

_UPPER, _LOWER = DEFAULT_OFFSETS[[9, 10]].norm(dim=-1).tolist()
_BEND = np.array([0.45, 0.6, 0.75, 0.9, 1.0, 0.8, 0.45])  # each trunk segment's share of a lean, pelvis to head
_GAZE = np.array([0.0, 0.03, 0.08, 0.14, 0.22, 0.45, 1.0])  # and of a look


class Cues(NamedTuple):
    """Metres and radians, over T frames, in the home's frame. Pairs of hands are (right, left)."""

    xy: np.ndarray  # (T, 2)
    yaw: np.ndarray  # (T,)
    crouch: np.ndarray  # (T,)
    lean: np.ndarray  # (T,)
    look: np.ndarray  # (T, 2) to the left, and down
    reach: np.ndarray  # (T, 2) 0 to 1
    lift: np.ndarray  # (T, 2) 0 to about 1
    target: np.ndarray  # (T, 3)


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).float()


def _unit(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=-1)


def pose_body(cues: Cues, home: Home, rng: np.random.Generator) -> Tensor:
    """(T, 48) poses in the home's frame."""
    frames = len(cues.yaw)

    def sway(*spread: float) -> np.ndarray:
        return 1.9 * scipy.ndimage.gaussian_filter1d(rng.normal(0, spread, (frames, len(spread))), 1.0, axis=0)

    stride = np.linalg.norm(np.gradient(cues.xy, axis=0), axis=1)
    swing = np.sin(stride.cumsum() * 2 * np.pi / 1.35) * np.minimum(stride / 0.25, 1.2)
    zero = np.zeros(frames)
    whole = np.c_[0.03 * swing, zero + rng.normal(0, 0.08), cues.yaw] + sway(0.04, 0.055, 0.03)
    bend = np.c_[zero, cues.lean, zero] + sway(0.05, 0.055, 0.03)
    gaze = np.c_[zero, cues.look[:, ::-1]] + sway(0.09, 0.06, 0.08)
    trunk = euler_to_matrix(_tensor(whole[:, None] + _BEND[:, None] * bend[:, None] + _GAZE[:, None] * gaze[:, None]))
    backwards = -0.2 * cues.lean[:, None] * np.c_[np.cos(cues.yaw), np.sin(cues.yaw)]  # for balance
    height = rng.uniform(0.9, 0.99) - cues.crouch - 0.025 * swing**2
    position = _tensor(np.c_[cues.xy + backwards, height] + sway(0.025, 0.025, 0.018))

    rotations = torch.cat([trunk, trunk[:, [CHEST] * (JOINTS - 7)]], 1)
    heading = euler_to_matrix(_tensor(np.c_[zero, zero, cues.yaw]))
    for arm, (hand, side) in enumerate(((RIGHT_HAND, -1), (LEFT_HAND, 1))):
        rotations[:, hand - 3] = trunk[:, CHEST] @ euler_to_matrix(_tensor(sway(0.04, 0.02, 0.05)))
        shoulder = forward_kinematics(position, rotations)[:, hand - 2]
        lift = cues.lift[:, arm, None]
        reach = _tensor(cues.reach[:, arm, None])
        hanging = np.c_[0.07 + 0.13 * side * swing, zero + 0.05 * side, zero - 0.51] + sway(0.025, 0.015, 0.01)
        lifted = np.array([0.27, -0.08 * side, 0.3]) + sway(0.035, 0.05, 0.04)
        wanted = (shoulder + rotate(heading, _tensor(hanging + lift * lifted))).lerp(_tensor(cues.target), reach)
        tucked = shoulder + rotate(heading, torch.tensor([0.06, -0.03 * side, -0.42]))
        pole = rotate(heading, _tensor(np.array([-0.6, 0.45 * side, -0.65]) + sway(0.08, 0.1, 0.08)))
        # Draw the hand in, a little more each round, on the frames where the arm would enter something.
        retreat = np.zeros(frames)
        for _ in range(6):
            elbow, wrist = _solve_arm(shoulder, wanted.lerp(tucked, _tensor(retreat[:, None])), pole)
            points = torch.stack([elbow, wrist, wrist + 0.12 * _unit(wrist - elbow)], 1)
            blocked = home.clearance(points.numpy()).min(1) < 0.02
            if not blocked.any():
                break
            retreat = np.minimum(retreat + 0.1 * blocked + 0.1 * scipy.ndimage.maximum_filter1d(blocked, 3), 1)
        hinge = _unit(-side * torch.linalg.cross(elbow - shoulder, wrist - elbow))
        for segment, bone in ((hand - 2, elbow - shoulder), (hand - 1, wrist - elbow)):
            along = side * _unit(bone)
            rotations[:, segment] = torch.stack([torch.linalg.cross(along, hinge), along, hinge], -1)
        palm_down = _tensor(np.c_[zero, 0.7 * np.maximum(lift, cues.reach[:, arm, None]), zero] + sway(0, 0.15, 0))
        rotations[:, hand - 1] @= euler_to_matrix(palm_down)
        rotations[:, hand] = rotations[:, hand - 1] @ euler_to_matrix(_tensor(sway(0.15, 0.1, 0.15)))
    return pack(position, rotations)


def _solve_arm(shoulder: Tensor, wanted: Tensor, pole: Tensor) -> tuple[Tensor, Tensor]:
    """The elbow and wrist (T, 3) that come nearest to `wanted`, with the elbow pointing towards `pole`."""
    direction = _unit(wanted - shoulder)
    length = (wanted - shoulder).norm(dim=-1, keepdim=True).clamp(0.15, 0.99 * (_UPPER + _LOWER))
    along = (_UPPER**2 - _LOWER**2 + length**2) / (2 * length)
    outwards = _unit(pole - (pole * direction).sum(-1, keepdim=True) * direction)
    return shoulder + along * direction + (_UPPER**2 - along**2).sqrt() * outwards, shoulder + length * direction
