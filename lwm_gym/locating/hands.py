"""Places the arms so that the wearer's camera would see them as a goal image shows them."""

from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ..body.camera import Camera, pixel_rays
from ..body.kinematics import forward_kinematics
from ..body.poses import pack, unpack
from ..body.skeleton import LEFT_HAND, RIGHT_HAND
from ..core.images import resize
from ..sim.arms import arm_likeness, render_arms

_FIRST_SAMPLES = 96
_LATER_SAMPLES = 32
_LATER_ROUNDS = 3
_NARROWING = 0.65  # of the spread, each round
_ELITES = 6  # of the first round, and half as many in each later one
_LEAST_SHOWN = 0.002  # share of the picture
_LEAST_GAIN = 0.15  # in misfit, for which an arm is moved
_MISFIT_A_METRE = 0.3
_SIZE = 32  # pixels across the pictures that are compared
_HANDS = torch.tensor([RIGHT_HAND, LEFT_HAND])


class Arms(NamedTuple):
    """A pose whose arms have been fitted."""

    pose: Tensor  # (48,)
    renders: int  # small pictures of the arms that finding it took


def reach(poses: Tensor, offsets: Tensor, hands: Tensor, wrists: Tensor, swivels: Tensor) -> Tensor:
    """`poses` (N, 48), each with its joint of `hands` (N,) as near `wrists` (N, 3) as the arm reaches.

    The elbow points as it did, turned by `swivels` (N,) radians about the line from shoulder to wrist.
    """
    position, rotations = unpack(poses)
    rows = torch.arange(len(poses), device=hands.device)
    joints = forward_kinematics(position, rotations, offsets)
    shoulder, elbow, wrist = (joints[rows, hands - back] for back in (2, 1, 0))
    upper = (elbow - shoulder).norm(dim=1, keepdim=True)
    lower = (wrist - elbow).norm(dim=1, keepdim=True)
    line = normalize(wrists - shoulder)
    span = (wrists - shoulder).norm(dim=1, keepdim=True).clamp(0.35 * (upper + lower), 0.995 * (upper + lower))
    along = (upper.square() - lower.square() + span.square()) / (2 * span)
    outward = normalize(elbow - shoulder) + position.new_tensor([0, 0, -0.5])
    outward = normalize(outward - line * (outward * line).sum(1, keepdim=True))
    outward = swivels.cos()[:, None] * outward + swivels.sin()[:, None] * torch.linalg.cross(line, outward)
    new_elbow = shoulder + along * line + (upper.square() - along.square()).clamp_min(0).sqrt() * outward
    whole = _turn_between(elbow - shoulder, new_elbow - shoulder)
    forearm = _turn_between((whole @ (wrist - elbow)[..., None])[..., 0], shoulder + span * line - new_elbow) @ whole
    for back, turn in ((2, whole), (1, forearm), (0, forearm)):
        rotations[rows, hands - back] = turn @ rotations[rows, hands - back]
    return pack(position, rotations)


def _turn_between(before: Tensor, after: Tensor) -> Tensor:
    """(N, 3, 3): the least rotation from one direction (N, 3) to another."""
    before = normalize(before)
    after = normalize(after)
    quaternion = torch.cat([torch.linalg.cross(before, after), 1.000001 + (before * after).sum(1, keepdim=True)], 1)
    return roma.unitquat_to_rotmat(normalize(quaternion))


@torch.no_grad()
def place_arms(camera: Camera, pose: Tensor, offsets: Tensor, goal: Tensor, generator: torch.Generator) -> Arms:
    """`pose` (48,) has the camera of `goal` (3, H, H) in [0, 1]. An arm that the goal does not show stays as it is."""
    shown = resize(_mark_arms(goal), _SIZE)  # (2, S, S): skin and sleeve
    if shown.sum(0).mean() < _LEAST_SHOWN:
        return Arms(pose, 0)
    origin, axes = camera.extrinsics(pose, offsets)
    rays = pixel_rays(camera.lens, _SIZE).to(pose).view(-1, 3) @ axes.T
    joints = forward_kinematics(*unpack(pose), offsets)
    usual = joints[_HANDS]
    wanted = _pyramid(shown[None])

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(pose)

    def misfit(poses: Tensor) -> Tensor:
        """(N,): 1 for drawing no arms at all, and a little more for each metre that the hands have moved."""
        drawn = render_arms(camera, _SIZE, poses, offsets)
        skin = ((drawn[:, 0] - drawn[:, 2]) > 0).to(drawn)
        kinds = torch.stack([skin, 1 - skin], 1) * drawn[:, 3:]
        moved = (forward_kinematics(*unpack(poses), offsets)[:, _HANDS] - usual).norm(dim=-1).sum(1)
        return (_pyramid(kinds) - wanted).square().sum(1) / wanted.square().sum() + _MISFIT_A_METRE * moved

    best = misfit(pose[None])[0]
    renders = 1
    hands = _HANDS.repeat(_FIRST_SAMPLES // 2)
    for _ in range(2):  # the arm that explains most of the picture, and then the other
        pixels = (shown[0] + 0.1 * shown[1]).flatten().cpu().multinomial(len(hands), True, generator=generator)
        wrists = origin + rays[pixels] * (0.42 + 0.1 * normal(len(hands), 1))
        # A pixel shows a finger or a sleeve more often than the wrist itself, which may well be out of view.
        wrists = wrists.lerp(joints[hands], 0.25 * normal(len(hands), 1).abs()) + 0.05 * normal(len(hands), 3)
        swivels = 0.4 * normal(len(hands))
        for number in range(_LATER_ROUNDS + 1):
            poses = reach(pose.expand(len(hands), -1), offsets, hands, wrists, swivels)
            costs, order = misfit(poses).sort()
            renders += len(costs)
            kept = order[: max(1, _ELITES >> number)].repeat(_LATER_SAMPLES)[:_LATER_SAMPLES]
            spread = (torch.arange(len(kept)) > 0).to(pose)[:, None] * _NARROWING**number
            hands = hands[kept.cpu()]
            wrists = wrists[kept] + 0.06 * spread * normal(len(kept), 3)
            swivels = swivels[kept] + 0.35 * spread[:, 0] * normal(len(kept))
        if costs[0] > best - _LEAST_GAIN:
            break
        pose = poses[order[0]]
        best = costs[0]
        hands = (_HANDS.sum() - hands[:1]).repeat(_FIRST_SAMPLES // 2)
    return Arms(pose, renders)


def _mark_arms(goal: Tensor) -> Tensor:
    """(2, H, H): the pixels of skin and of sleeve, from 0 to 1. A pixel alone is some edge's blend of two colours."""
    likeness = (2.5 * arm_likeness(goal) - 0.75).clamp(0, 1)
    return likeness * (avg_pool2d(likeness.sum(0, keepdim=True), 3, 1, 1) > 0.25)


def _pyramid(maps: Tensor) -> Tensor:
    """(N, 2, S, S) -> (N, P): with coarser copies, which give a slope where the fine ones do not overlap."""
    coarse = [0.75 * side * avg_pool2d(maps, side, side // 2, side // 2).flatten(1) for side in (4, 8)]
    return torch.cat([maps.flatten(1), *coarse], 1)
