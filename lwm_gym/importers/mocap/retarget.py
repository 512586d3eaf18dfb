"""Retargets any human rig to the default Xsens skeleton.

Orientations come from bone directions and the hip and shoulder lines, so the rig's rest pose need not be a T-pose.
Distances are scaled by leg length, so its unit does not matter.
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
from .anatomy import check_anatomy
from .animation import Animation
from .axes import AXES, DIRECTIONS, Axis, degrees_between, frame, local_mean, to_z_up
from .calibration import find_take, is_symmetric
from .head import centred_axes, find_head_axes
from .motion import TOE_HEIGHT, Motion
from .rest import arm_axes, standing_axes, xsens_trunk
from .rigs import Rig, find_rig
from .vertical import find_up

UpAxis = Literal["auto", Axis]

_SPINE_SHARES = (DEFAULT_OFFSETS[[0, 1, 2, 3, 4, 7], 2].cumsum(0) / DEFAULT_OFFSETS[[1, 2, 3, 4, 7], 2].sum()).numpy()
_SIDES = (-1.0, 1.0)  # the sign of y on the right and on the left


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
    head_axes: tuple[Axis, Axis] | None = None
    """The head joint's own axes that point forward and up, as in: z y."""
    centre_head: bool = False
    """Take the head to face as the chest does, on average over each file."""
    fps: float | None = None
    """Frames a second, for files that state none. By default 120 for AMC files."""

    def __post_init__(self) -> None:
        if self.head_axes and (self.centre_head or self.head_axes[0][-1] == self.head_axes[1][-1]):
            raise ValueError("--head-axes takes two different axes, forward then up, and excludes --centre-head")


def retarget(animation: Animation, hints: Hints) -> Motion:
    """The motion without its calibration poses. Raises ValueError if the rig is not a human's, or is unclear."""
    names, parents, rest, points, turns, fps, stated_up, _ = animation
    rig = find_rig(names, parents, hints.joints)
    flip = _flip(hints)
    scale = flip * LEG_LENGTH / points[:, rig.legs[0]].diff(dim=1).norm(dim=-1).sum(1).median()
    rest = rest * scale
    points = points * scale
    turns = turns * flip * flip[:, None]
    if not (points.isfinite().all() and rest.isfinite().all()):
        raise ValueError("it has values that are not numbers, or legs of no length; export it again")

    take = find_take(points, rest, rig, fps)
    calibration = standing_axes(points[0], rig) if take.start and is_symmetric(points[0], rig) else None
    calibrated = None if calibration is None else turns[0, rig.head].T @ calibration
    check_anatomy(points[take], rest, rig, names)
    upright = to_z_up(find_up(points[take], rig, stated_up) if hints.up == "auto" else hints.up)
    points = points[take] @ upright.T
    points[..., 2] += TOE_HEIGHT - points[:, rig.body, 2].amin(1).quantile(0.1)
    animation = animation._replace(rest=rest, points=points, turns=upright @ turns[take])
    hips = points[:, [leg[0] for leg in rig.legs]]
    return Motion(pack(hips.mean(1), _orient(animation, rig, hints, calibrated)), fps)


def _flip(hints: Hints) -> Tensor:
    """(3,) signs that make the file's axes right-handed, and keep its vertical."""
    if not hints.mirrored:
        return torch.ones(3)
    return torch.tensor([1.0, 1, -1] if "x" in hints.up else [-1.0, 1, 1])


def _orient(animation: Animation, rig: Rig, hints: Hints, calibrated: Tensor | None) -> Tensor:
    """The segments' world rotations (T, 15, 3, 3). `calibrated` are the head's axes (3, 3) in a calibration pose."""
    _, parents, rest, points, turns, *_ = animation
    body = standing_axes(rest, rig)
    arms = [
        None if body is None else arm_axes(rest, arm, side, body) for side, arm in zip(_SIDES, rig.arms, strict=True)
    ]
    trunk, chest_joint = _trunk(points, rig)
    chest = trunk[:, -1]

    if hints.head_axes:
        forward, up = (DIRECTIONS[AXES.index(axis)] * _flip(hints) for axis in hints.head_axes)
        head_axes = frame(torch.linalg.cross(up, forward), up, "z")
    elif hints.centre_head:
        head_axes = centred_axes(animation, rig, chest)
    else:
        head_axes = find_head_axes(animation, rig, chest, body, calibrated)
    head = turns[:, rig.head] @ head_axes

    # Xsens's own rig has our segments, so its rotations need no estimating.
    straight = [axes for axes in arms if axes is not None]
    if body is not None and len(straight) == 2 and (joints := xsens_trunk(rest, rig, parents, body)):
        segments = [*(turns[:, joints[:-1]] @ body).unbind(1), head]
        for arm, own in zip(rig.arms, straight, strict=True):
            segments += [turns[:, parents[arm[0]]] @ body, *(turns[:, arm] @ own).unbind(1)]
        return torch.stack(segments, 1)

    neck = normalize(points[:, rig.head] - points[:, parents[rig.head]], dim=-1)
    neck = frame(chest[..., 1] + head[..., 1], chest[..., 2] + _deviation(chest, neck), "z")
    segments = [*trunk.unbind(1), neck, head]
    for side, arm, axes in zip(_SIDES, rig.arms, arms, strict=True):
        collar = 0.17 * side * chest[..., 1] + _deviation(chest, points[:, arm[0]] - chest_joint)
        segments.append(frame(side * collar, chest[..., 2], "y"))
        hinges = _hinges(points[:, arm], side)
        if axes is not None and (animation.palms_down or not _is_twisted(hinges, turns[:, arm[0]], axes)):
            segments += (turns[:, arm] @ axes).unbind(1)
        else:
            segments += _estimate_arm(points[:, arm], turns[:, arm], side, chest)
    return torch.stack(segments, 1)


def _deviation(turn: Tensor, bone: Tensor) -> Tensor:
    """How `bone` (T, ..., 3) strays from its usual place in the frame `turn`. That place is only the rig's habit."""
    local = rotate(turn.mT, bone)
    return rotate(turn, local - local.median(0).values)


def _trunk(points: Tensor, rig: Rig) -> tuple[Tensor, Tensor]:
    """Joints (T, J, 3) -> the rotations (T, 5, 3, 3) from the pelvis to the chest, and the last spine joint (T, 3)."""
    hips, shoulders = (points[:, [limb[0] for limb in limbs]] for limbs in (rig.legs, rig.arms))
    hip_line, shoulder_line = (normalize(pair[:, 1] - pair[:, 0], dim=-1) for pair in (hips, shoulders))
    # Rigs have different numbers of spine joints, so cut the curve through them in Xsens's proportions.
    curve = torch.stack([hips.mean(1), *points[:, rig.spine].unbind(1), shoulders.mean(1)], 1)
    lengths = np.r_[0, curve.diff(dim=1).norm(dim=-1).mean(0).cumsum(0).numpy()]
    weights = np.stack([np.interp(_SPINE_SHARES * lengths[-1], lengths, row) for row in np.eye(len(lengths))], 1)
    bones = normalize((torch.from_numpy(weights).float() @ curve).diff(dim=1), dim=-1)
    straight = frame(hip_line + shoulder_line, curve[:, -1] - curve[:, 0], "z")[:, None]
    twist = hip_line[:, None].lerp(shoulder_line[:, None], torch.linspace(0, 1, 5)[:, None])
    return frame(twist, straight[..., 2] + _deviation(straight, bones), "z"), curve[:, -2]


def _hinges(arm: Tensor, side: float) -> Tensor:
    """An arm's joints (T, 3, 3) -> its elbow's axis (T, 3), as long as the sine of its bend. In a T-pose it is up."""
    upper, lower = normalize(arm.diff(dim=1), dim=-1).unbind(1)
    return -side * torch.linalg.cross(upper, lower)


def _is_twisted(hinges: Tensor, turn: Tensor, axes: Tensor) -> bool:
    """Whether an elbow's `hinges` (T, 3) belie the `axes` (3, 3) that the rest pose gives its upper arm (T, 3, 3)."""
    local = rotate(turn.mT, hinges)
    # A nearly straight elbow shows little of its axis, unless the rig lets it turn about that axis alone.
    one_axis = degrees_between(local, local.mean(0)).quantile(0.75) < 1
    shown = local[local.norm(dim=1) > (0.02 if one_axis else 0.4)]
    return len(shown) > 0 and bool(degrees_between(shown.mean(0), axes[:, 2]) > 20)


def _estimate_arm(arm: Tensor, turns: Tensor, side: float, chest: Tensor) -> list[Tensor]:
    """An arm's joints (T, 3, 3) and their rotations (T, 3, 3, 3) -> the upper arm's, forearm's and hand's (T, 3, 3)."""
    # The elbow's hinge fixes the twist. Averaging it in each joint's frame survives moments with a straight arm.
    hinges = _hinges(arm, side) + 1e-4 * chest[..., 2]
    upper_arm, forearm = (
        frame(side * bone, turn @ local_mean(turn, hinges), "y")
        for turn, bone in zip(turns.unbind(1), arm.diff(dim=1).unbind(1), strict=False)
    )
    return [upper_arm, forearm, turns[:, 2] @ roma.special_procrustes((turns[:, 2].mT @ forearm).mean(0))]
