"""Finds which way a rig's head faces. No bone crosses the head, so this has to come from the rig's conventions.

A joint's axes are a rotation (3, 3) whose columns are the body part's forward, left and up, in the joint's own frame.
"""

from itertools import pairwise

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .animation import Animation
from .axes import degrees_between, frame, local_mean, nearest_axis
from .rigs import Rig

# In degrees: the most that a head or neck stays turned, nodded or tilted sideways through a take.
_MOST_YAW = 80
_MOST_PITCH = 75
_MOST_ROLL = 50
_MOST_TWIST = 62  # at one joint, beyond which it may be the joint's axes that are turned
_MOST_LEAN = 30  # of the top of the head, off the head joint's up axis
_UNCLEAR = (
    "it is unclear which way its head faces; name the head joint's own forward and up axes, as in --head-axes z y, "
    "or pass --centre-head if it faces as the chest does on average"
)


def find_head_axes(
    animation: Animation, rig: Rig, chest: Tensor, rest_axes: Tensor | None, calibrated: Tensor | None
) -> Tensor:
    """The head joint's axes, given the `chest`'s world rotations (T, 3, 3). Raises ValueError if they are unclear.

    `rest_axes` are every joint's, if the rest pose stands. `calibrated` are the head's in a calibration pose.
    """
    turns = animation.turns
    # Bones that lie along local axes can make a rest pose stand by chance, but then its chest is askew in motion.
    square = rest_axes is not None and _posture(turns[:, rig.necks[0]] @ rest_axes, chest)[0] < 15
    if rest_axes is not None and square and _suits(rest_axes, turns[:, rig.necks], chest):
        return rest_axes
    if calibrated is not None and _suits(calibrated, turns[:, [rig.head]], chest):
        return calibrated
    tip = _tip(animation, rig)
    if not _has_sideways_axes(animation, rig) or (tip.any() and degrees_between(tip, nearest_axis(tip)) > _MOST_LEAN):
        raise ValueError(_UNCLEAR)

    # Rigs whose bones lie along a local axis mostly keep one convention from the chest to the head.
    axes = _nearest_axes(turns[:, rig.necks[0]], chest, _bone(animation, rig.necks[0], rig.necks[1]))
    twists = [_posture(turns[:, joint] @ axes, turns[:, parent] @ axes)[0] for parent, joint in pairwise(rig.necks)]
    if _suits(axes, turns[:, rig.necks], chest) and max(twists) < _MOST_TWIST:
        return axes
    if (leaning := _from_lean(animation, rig, chest, tip)) is not None:
        return leaning

    # The convention changes on the way up. Each joint takes the axes that leave it least turned from its parent.
    shared = axes
    for (parent, joint), child in zip(pairwise(rig.necks), [*rig.necks[2:], None], strict=True):
        below = turns[:, parent] @ axes
        axes = _nearest_axes(turns[:, joint], below, tip if child is None else _bone(animation, joint, child))
        yaw, _, _ = _posture(turns[:, joint] @ axes, below)
        if yaw > 28:  # a quarter turn away, the next choice would be as likely
            raise ValueError(_UNCLEAR)
    over_shoulder = axes[:, 2].equal(shared[:, 2]) and axes[:, 1] @ shared[:, 1] == 0
    if over_shoulder and _suits(shared, turns[:, rig.necks[:-1]], chest):  # or the head joint is a quarter turn round
        raise ValueError(_UNCLEAR)
    return axes


def centred_axes(animation: Animation, rig: Rig, chest: Tensor) -> Tensor:
    """The head joint's axes, if on average it faces as the `chest` (T, 3, 3) does."""
    return roma.special_procrustes((animation.turns[:, rig.head].mT @ chest).mean(0))


def _posture(part: Tensor, base: Tensor) -> tuple[float, float, float]:
    """How far `part` (T, 3, 3) is turned, nodded and tilted sideways from `base` on average, in unsigned degrees."""
    mean = roma.special_procrustes((base.mT @ part).mean(0))
    yaw = torch.atan2(mean[1, 0] - mean[0, 1], mean[0, 0] + mean[1, 1])  # the twist about its own up
    pitch = torch.atan2(mean[2, 0], mean[2, 2])
    roll = mean[2, 1].clamp(-1, 1).asin()
    return float(yaw.abs().rad2deg()), float(pitch.abs().rad2deg()), float(roll.abs().rad2deg())


def _suits(axes: Tensor, turns: Tensor, chest: Tensor) -> bool:
    """Whether `axes` leave all of some joints (T, N, 3, 3) in a posture that a neck can hold."""
    postures = (_posture(turn @ axes, chest) for turn in turns.unbind(1))
    return all(yaw < _MOST_YAW and pitch < _MOST_PITCH and roll < _MOST_ROLL for yaw, pitch, roll in postures)


def _has_sideways_axes(animation: Animation, rig: Rig) -> bool:
    """Whether the hip and shoulder lines lie along axes of the joints that carry them, as in any rig with a plan."""
    for joint, limbs in ((rig.pelvis, rig.legs), (rig.necks[0], rig.arms)):
        line = animation.points[:, limbs[1][0]] - animation.points[:, limbs[0][0]]
        left = local_mean(animation.turns[:, joint], line)
        if degrees_between(left, nearest_axis(left)) > 15:
            return False
    return True


def _bone(animation: Animation, joint: int, child: int) -> Tensor:
    """(3,) from a joint to its child, in the joint's frame."""
    return local_mean(animation.turns[:, joint], animation.points[:, child] - animation.points[:, joint])


def _tip(animation: Animation, rig: Rig) -> Tensor:
    """(3,) from the head joint to the top of the head, in its frame; zero if the rig does not mark that."""
    tip = _bone(animation, rig.head, rig.crown)
    return tip * (tip.norm() > 0.01)


def _nearest_axes(turn: Tensor, base: Tensor, bone: Tensor) -> Tensor:
    """The joint's own axes that leave it (T, 3, 3) least turned from `base`, with up along `bone` if that can be."""
    up = local_mean(turn, base[..., 2])
    left = local_mean(turn, base[..., 1])
    along = nearest_axis(bone)
    if bone.norm() > 0.01 and degrees_between(along, up) < 60 and abs(degrees_between(along, left) - 90) < 45:
        up = along
    up = nearest_axis(up)
    return frame(nearest_axis(left - left @ up * up), up, "z")


def _from_lean(animation: Animation, rig: Rig, chest: Tensor, tip: Tensor) -> Tensor | None:
    """The head's axes, if its `tip` (3,) leans off its up axis: a tip leans forwards or back, never sideways."""
    turn = animation.turns[:, rig.head]
    up = nearest_axis(tip)
    if (
        not 8 < degrees_between(tip, up) < _MOST_LEAN
        or degrees_between(up, local_mean(turn, chest[..., 2])) > _MOST_PITCH
    ):
        return None
    shoulder_line = animation.points[:, rig.arms[1][0]] - animation.points[:, rig.arms[0][0]]
    mean = frame(local_mean(turn, normalize(shoulder_line, dim=-1)), up, "z")
    left = torch.linalg.cross(up, tip)
    left = left * (left @ mean[:, 1]).sign()
    yaw = degrees_between(left, mean[:, 1])
    if yaw > 70 or degrees_between(left, nearest_axis(left)) > 20:
        return None
    # A lean is only good to about 15°, so within that the take's own average is the better guess.
    return mean if yaw < 15 else frame(left, up, "z")
