"""What a rig's rest pose, or a calibration pose, shows of its joints' axes."""

import torch
from torch import Tensor

from ...body.skeleton import DEFAULT_OFFSETS, HEAD
from .axes import degrees_between, frame, nearest_axis
from .rigs import Rig


def standing_axes(pose: Tensor, rig: Rig) -> Tensor | None:
    """The body's forward, left and up as columns (3, 3), if `pose` (J, 3) stands square along an axis."""
    height = pose[rig.head] - pose[[leg[2] for leg in rig.legs]].mean(0)
    shoulder_line, hip_line = (pose[limbs[1][0]] - pose[limbs[0][0]] for limbs in (rig.arms, rig.legs))
    up = nearest_axis(height)
    askew = degrees_between(shoulder_line, hip_line) > 25 or abs(degrees_between(shoulder_line, up) - 90) > 25
    if askew or degrees_between(height, up) > 18:
        return None
    left = nearest_axis(shoulder_line)
    return frame(left if degrees_between(left, shoulder_line) < 15 else shoulder_line, up, "z")


def arm_axes(rest: Tensor, arm: list[int], side: float, body: Tensor) -> Tensor | None:
    """The axes (3, 3) of an arm's three joints, if it is straight at `rest` (J, 3). `side` is 1 for the left, or -1.

    An arm is taken to have swung down from a T-pose with its palm down, about the `body`'s (3, 3) forward axis.
    """
    upper, lower = rest[arm].diff(dim=0)
    if degrees_between(upper, lower) > 3 or abs(degrees_between(upper, body[:, 0]) - 90) > 20:
        return None
    left = side * (upper + lower)
    return frame(left, torch.linalg.cross(body[:, 0], left), "y")


def xsens_trunk(rest: Tensor, rig: Rig, parents: list[int], body: Tensor) -> list[int] | None:
    """The joints from the pelvis to the head, if at `rest` (J, 3), in metres, they are laid out as Xsens's are."""
    trunk = [rig.pelvis, *rig.spine, *rig.necks[1:]]
    if len(rig.spine) != 4 or len(trunk) != HEAD + 1 or any(parents[parents[arm[0]]] != trunk[4] for arm in rig.arms):
        return None
    bones = rest[trunk].diff(dim=0) @ body
    return trunk if (bones - DEFAULT_OFFSETS[1 : HEAD + 1]).norm(dim=1).max() < 0.06 else None
