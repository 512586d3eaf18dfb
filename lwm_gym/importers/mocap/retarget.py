"""Retargets any human rig to the default Xsens skeleton.

Orientations come from bone directions and the hip and shoulder lines, so the rig's rest pose does not matter.
Distances are scaled by leg length, so its unit does not either.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...body.poses import pack, rotate
from ...body.skeleton import DEFAULT_OFFSETS, LEG_LENGTH
from .bvh import Animation
from .motion import TOE_HEIGHT, Motion
from .rigs import Rig, find_rig

UpAxis = Literal["auto", "x", "y", "z", "-x", "-y", "-z"]

_TO_Z_UP = {name: torch.eye(3).roll(2 - axis, 0) for axis, name in enumerate("xyz")}
_TO_Z_UP |= {f"-{name}": turn * torch.tensor([[1], [-1], [-1]]) for name, turn in _TO_Z_UP.items()}
_SPINE_SHARES = (DEFAULT_OFFSETS[[0, 1, 2, 3, 4, 7], 2].cumsum(0) / DEFAULT_OFFSETS[[1, 2, 3, 4, 7], 2].sum()).numpy()
_USE_JOINTS = "name the right joints with --joints"


@dataclass(frozen=True)
class Hints:
    """What a file leaves unclear."""

    up: UpAxis = "auto"
    """The files' vertical axis."""
    joints: dict[str, str] = field(default_factory=dict)
    """Pairs of a role and a joint's name, as in: head Kopf left_hand HandLinks. The roles are head, and a left_ and
    right_ shoulder, elbow, hand, hip, knee and foot."""
    mirrored: bool = False
    """The files' axes are left-handed."""


def retarget(animation: Animation, hints: Hints) -> Motion:
    names, parents, rest, points, turns, fps = animation
    rig = find_rig(names, parents, hints.joints)
    if hints.mirrored:
        flip = torch.tensor([1.0, 1, -1] if "x" in hints.up else [-1.0, 1, 1])
        rest, points, turns = rest * flip, points * flip, turns * flip * flip[:, None]
    points = points * (LEG_LENGTH / points[0, rig.legs[0]].diff(dim=0).norm(dim=-1).sum())
    if not points.isfinite().all():
        raise ValueError("it has values that are not numbers, or legs of no length; export it again")
    _check_anatomy(points, rig, names, parents)
    upright = _TO_Z_UP[_find_up(points, rig) if hints.up == "auto" else hints.up]
    points, turns = points @ upright.T, upright @ turns
    points[..., 2] += TOE_HEIGHT - points[:, rig.body, 2].amin(1).quantile(0.1)
    hips = points[:, [leg[0] for leg in rig.legs]]
    return Motion(pack(hips.mean(1), _orient(points, turns, rest, rig, parents[rig.head])), fps)


def _check_anatomy(points: Tensor, rig: Rig, names: list[str], parents: list[int]) -> None:
    """Refuses joints (T, J, 3), in metres, that are not a human's or are a mirror image of one."""
    bones = [(pair, 0.12, 0.5) for arm in rig.arms for pair in (arm[:2], arm[1:])]
    bones += [(pair, 0.25, 0.65) for leg in rig.legs for pair in (leg[:2], leg[1:])]
    for (top, end), least, most in [*bones, ([rig.legs[0][0], rig.head], 0.3, 1.3)]:
        if not least < (length := float((points[:, top] - points[:, end]).norm(dim=-1).median())) < most:
            raise ValueError(
                f"from {names[top]!r} to {names[end]!r} is {length:.2f} m on an adult's legs, where it should be "
                f"{least} to {most} m; {_USE_JOINTS}"
            )
    # Knees and toes point forwards, and with the hips' right-to-left line that settles the handedness.
    hip, knee, ankle = points[:, torch.tensor(rig.legs)].unbind(2)
    forward = normalize(torch.linalg.cross((hip[:, 1] - hip[:, 0])[:, None], hip - ankle), dim=-1)
    toes = [next((child for child, parent in enumerate(parents) if parent == leg[2]), leg[2]) for leg in rig.legs]
    if ((knee - (hip + ankle) / 2 + 0.3 * (points[:, toes] - ankle)) * forward).sum(-1).mean() < -0.005:
        raise ValueError(
            "its knees and toes point backwards, so it is a mirror image; pass --mirrored if its axes are "
            f"left-handed, or if left and right are misnamed, {_USE_JOINTS}"
        )


def _find_up(points: Tensor, rig: Rig) -> str:
    """The axis along which the body stands, or, for crawling and lying, the one whose zero is the floor."""
    ups = torch.stack([turn[2] for turn in _TO_Z_UP.values()], 1)
    feet = points[:, [leg[2] for leg in rig.legs]].mean(1)
    standing, lowest = normalize(points[:, rig.head] - feet, dim=-1).mean(0) @ ups, (points[:, rig.body] @ ups).amin(1)
    hover = lowest.abs().quantile(0.8, dim=0)
    grounded, upright = hover < 0.25, standing > 0.7
    usual = torch.tensor([name in ("y", "z") for name in _TO_Z_UP])
    lying = usual & grounded & (standing > -0.3) & (lowest.median(0).values > -0.05) & ~upright
    lying &= (hover < 0.12) | (lying.sum() == 1)
    on_y = torch.tensor([name == "y" for name in _TO_Z_UP])
    # Along an axis that the body stands on, a floor elsewhere can be chance. Only BVH's usual y is believed over it.
    choices = [upright & grounded & (usual | ~lying.any()), lying & (on_y | ~upright.any()), upright & ~lying.any()]
    for evidence in choices:
        if evidence.sum() == 1:
            return list(_TO_Z_UP)[int(evidence.int().argmax())]
    raise ValueError("it is unclear which axis points up; pass --up y or --up z")


def _frame(y: Tensor, z: Tensor, keep: Literal["y", "z"]) -> Tensor:
    """Rotations (..., 3, 3) with the `keep` axis as given, and the other as near as possible."""
    x = normalize(torch.linalg.cross(y, z), dim=-1)
    y = normalize(y if keep == "y" else torch.linalg.cross(z, x), dim=-1)
    return torch.stack([x, y, torch.linalg.cross(x, y)], -1)


def _local_mean(turn: Tensor, direction: Tensor) -> Tensor:
    """The mean of world `direction`s (T, 3) in the frame of a joint with world rotations `turn` (T, 3, 3)."""
    return rotate(turn.mT, direction).mean(0)


def _nearest_axis(direction: Tensor) -> Tensor:
    return torch.eye(3)[direction.abs().argmax()] * direction.sign()


def _deviation(frame: Tensor, bone: Tensor) -> Tensor:
    """How `bone` (T, ..., 3) strays from its usual place in `frame`. The usual place is only the rig's habit."""
    local = rotate(frame.mT, bone)
    return rotate(frame, local - local.median(0).values)


def _orient(points: Tensor, turns: Tensor, rest: Tensor, rig: Rig, neck: int) -> Tensor:
    """Joint positions (T, J, 3), world rotations (T, J, 3, 3) and rest positions (J, 3) -> (T, 15, 3, 3)."""
    hips, shoulders = points[:, [leg[0] for leg in rig.legs]], points[:, [arm[0] for arm in rig.arms]]
    hip_line, shoulder_line = (normalize(pair[:, 1] - pair[:, 0], dim=-1) for pair in (hips, shoulders))

    # Rigs have different numbers of spine joints, so cut the curve through them in Xsens's proportions.
    curve = torch.stack([hips.mean(1), *points[:, rig.spine].unbind(1), shoulders.mean(1)], 1)
    lengths = np.r_[0, curve.diff(dim=1).norm(dim=-1).mean(0).cumsum(0).numpy()]
    weights = np.stack([np.interp(_SPINE_SHARES * lengths[-1], lengths, row) for row in np.eye(len(lengths))], 1)
    bones = normalize((torch.from_numpy(weights).float() @ curve).diff(dim=1), dim=-1)
    straight = _frame(hip_line + shoulder_line, curve[:, -1] - curve[:, 0], "z")[:, None]
    twist = hip_line[:, None].lerp(shoulder_line[:, None], torch.linspace(0, 1, 5)[:, None])
    trunk = _frame(twist, straight[..., 2] + _deviation(straight, bones), "z")
    chest = trunk[:, -1]

    # No bone crosses the head. A rest pose that stands upright shows its sideways axis; failing that, the head is
    # taken to face as the chest does on average.
    head_turn, head_up = turns[:, rig.head], _nearest_axis(rest[rig.head] - rest[neck])
    stands = normalize(rest[rig.head] - rest[[leg[2] for leg in rig.legs]].mean(0), dim=0) @ head_up > 0.95
    rest_left = _nearest_axis(rest[rig.arms[1][0]] - rest[rig.arms[0][0]])
    head_left = rest_left if stands and rest_left @ head_up == 0 else _local_mean(head_turn, shoulder_line)
    head = head_turn @ _frame(head_left, head_up, "z")
    neck_bone = chest[..., 2] + _deviation(chest, normalize(points[:, rig.head] - points[:, neck], dim=-1))
    segments = [*trunk.unbind(1), _frame(chest[..., 1] + head[..., 1], neck_bone, "z"), head]

    for side, arm in zip((-1.0, 1.0), rig.arms, strict=True):
        collar = 0.17 * side * chest[..., 1] + _deviation(chest, points[:, arm[0]] - curve[:, -2])
        upper, lower = normalize(points[:, arm].diff(dim=1), dim=-1).unbind(1)
        # The elbow's hinge fixes the twist. Averaging it in each joint's frame survives moments with a straight arm.
        hinge = -side * torch.linalg.cross(upper, lower) + 1e-4 * chest[..., 2]
        upper_arm, forearm = (
            _frame(side * bone, turns[:, joint] @ _local_mean(turns[:, joint], hinge), "y")
            for joint, bone in zip(arm, (upper, lower), strict=False)
        )
        hand = turns[:, arm[2]] @ roma.special_procrustes((turns[:, arm[2]].mT @ forearm).mean(0))
        segments += [_frame(side * collar, chest[..., 2], "y"), upper_arm, forearm, hand]
    return torch.stack(segments, 1)
