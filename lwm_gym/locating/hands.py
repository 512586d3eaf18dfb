"""Places the arms so that the wearer's camera would see them as a goal image shows them."""

from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.camera import Camera, pixel_rays
from ..body.kinematics import forward_kinematics
from ..body.poses import pack, unpack
from ..body.skeleton import LEFT_HAND, RIGHT_HAND
from ..core.images import resize
from ..sim.arms import arm_likeness, render_arms

H = dict(first=40, later=16, rounds=3, least=0.002, miss=0.5, gate=0.3, pull=0.0005)
_SIZE = 32  # pixels across the pictures that are compared
_HANDS = torch.tensor([RIGHT_HAND, LEFT_HAND])


class Arms(NamedTuple):
    pose: Tensor  # (48,)
    calls: int  # what finding it cost


def reach(poses: Tensor, offsets: Tensor, hands: Tensor, wrists: Tensor, swivels: Tensor) -> Tensor:
    """`poses` (N, 48), each with its joint of `hands` (N,) as near `wrists` (N, 3) as the arm reaches.

    The elbow points as it did, turned by `swivels` (N,) radians about the line from shoulder to wrist.
    """
    position, rotations = unpack(poses)
    rows = torch.arange(len(poses))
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
    shown = resize(arm_likeness(goal), _SIZE)  # (2, S, S): skin and sleeve
    if shown.mean((1, 2)).sum() < H["least"]:
        return Arms(pose, 0)
    origin, axes = camera.extrinsics(pose, offsets)
    rays = pixel_rays(camera.lens, _SIZE).to(pose).view(-1, 3) @ axes.T
    usual = forward_kinematics(*unpack(pose), offsets)[_HANDS]

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(pose)

    def misfit(poses: Tensor) -> Tensor:
        drawn = render_arms(camera, _SIZE, poses, offsets)
        kinds = arm_likeness(drawn[:, :3] / drawn[:, 3:].clamp_min(1e-3)) * drawn[:, 3:]
        moved = (forward_kinematics(*unpack(poses), offsets)[:, _HANDS] - usual).norm(dim=-1).sum(1)
        return (kinds - shown).square().sum(1).mean((1, 2)) + H["pull"] * moved

    best = misfit(pose[None])[0]
    calls = 1
    for _ in range(2):  # the arm that explains most of the picture, and then the other
        pixels = (shown[0] + 0.05 * shown[1]).flatten().cpu().multinomial(H["first"], True, generator=generator)
        wrists = origin + rays[pixels] * (0.45 + 0.08 * normal(len(pixels), 1)) + 0.03 * normal(len(pixels), 3)
        wrists = wrists + 0.06 * normalize(pose[:3] + pose.new_tensor([0, 0, 0.2]) - wrists)
        hands = _HANDS.repeat(len(pixels) // 2)
        swivels = 0.3 * normal(len(pixels))
        for number in range(H["rounds"] + 1):
            poses = reach(pose.expand(len(hands), -1), offsets, hands, wrists, swivels)
            costs = misfit(poses)
            calls += len(costs)
            winner = int(costs.argmin())
            kept = costs.argsort()[: 4 if number == 0 else 2].repeat(H["later"])[: H["later"]]
            spread = (torch.arange(len(kept)) > 0).to(pose)[:, None] * 0.6**number
            hands = hands[kept.cpu()]
            wrists = wrists[kept] + 0.05 * spread * normal(len(kept), 3)
            swivels = swivels[kept] + 0.3 * spread[:, 0] * normal(len(kept))
        if costs[winner] > (1 - H["gate"]) * best:
            break
        pose = poses[winner]
        best = costs[winner]
    return Arms(pose, calls)
