"""Finds the calibration poses that exporters put before a take, or after it."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .axes import degrees_between
from .rigs import Rig

_BLENDED = 3  # frames over which an exporter may blend into the take
_STILL = 1e-3  # metres


def find_take(points: Tensor, rest: Tensor, rig: Rig, fps: float) -> slice:
    """The frames of `points` (T, J, 3) that are motion. They and `rest` (J, 3) are in metres."""
    start = _count_leading(points, rest, rig, fps)
    return slice(start, len(points) - _count_leading(points[start:].flip(0), rest, rig, fps))


def is_symmetric(pose: Tensor, rig: Rig, degrees: float = 15) -> bool:
    """Whether the left limbs of `pose` (J, 3) mirror the right ones, as in a T-pose, A-pose or N-pose."""
    left = normalize(pose[rig.legs[1][0]] - pose[rig.legs[0][0]], dim=0)
    rights, lefts = pose[torch.tensor([rig.arms, rig.legs])].diff(dim=2).unbind(1)
    return bool((degrees_between(rights, lefts - 2 * (lefts @ left)[..., None] * left) < degrees).all())


def _count_leading(points: Tensor, rest: Tensor, rig: Rig, fps: float) -> int:
    """A calibration pose, which may be held, ends in a jump that is out of keeping with the motion after it."""
    joints = points[:, rig.landmarks]
    held = int(((joints - joints[0]).norm(dim=-1).amax(1) < _STILL).cumprod(0).sum())
    joints = joints[held - 1 : held + _BLENDED + max(4, round(fps / 4))]
    if len(joints) < _BLENDED + 3:
        return 0
    # Travel hides a jump of the limbs in the world, and a jump of the whole body shows only there.
    steps = torch.cat([joints, joints - joints[:, :1]], 1).diff(dim=0).norm(dim=-1)
    usual = steps[_BLENDED:].amax(0)
    at_rest = (points[0] - rest)[rig.landmarks].std(0).max() < _STILL
    posed = at_rest or is_symmetric(points[0], rig)
    # A pose that does not look arranged takes a jump that no real body makes.
    limit = 1.5 * usual + 0.08 if posed else 4 * usual + max(0.3, 8 / fps)
    if at_rest or is_symmetric(points[0], rig, degrees=2):  # no real body is, so at a low rate a smaller jump will do
        limit[len(rig.landmarks) :].clamp_(max=0.25)
    if not (steps[0] > limit).any():
        return 0
    # A blend's steps are all about as long as its first.
    blended = ((steps[1:_BLENDED] > 1.5 * usual + 0.08) & (steps[1:_BLENDED] > 0.5 * steps[0].max())).any(1)
    return held + int(blended.cumprod(0).sum())
