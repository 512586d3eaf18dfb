"""Reaches for the surface under a hand's waypoint. Positions are in metres, in the episode frame.

A waypoint is only a ray, and recorded hands mostly move through the air, so a network learns no way of stopping at
things. Predicted depth says where the ray ends, and geometry does the rest.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad

from ..body.camera import pixel_rays
from ..body.constants import constant
from ..body.kinematics import forward_kinematics
from ..body.poses import STANDING, actions_along, euler_to_matrix, pack, relative, rotate, unpack, yaw_matrix
from ..body.skeleton import CHEST, HEAD, JOINTS, LEAVES
from ..body.waypoints import visible
from ..core.records import Context
from ..locating.hands import reach
from ..world_models.reproject.depth import DepthModel
from .motions import end_in

_FURTHEST = 2.6  # metres from the camera
_HEIGHTS = (-0.7, 1.1)  # metres from the pelvis, between which a surface is neither floor nor ceiling
_HAND = 0.16  # metres from the wrist to the surface that the fingers touch
_BRUSH = 0.18  # metres from the ray, within which it brushes past a thing
_APART = 0.6  # metres before the ray's end, from which that is another thing than the one that it ends on
_ARM = 0.52  # metres from shoulder to wrist, with the elbow a little bent
_ROOM = 0.32  # metres that the pelvis and the head keep from things
_STANCES = torch.cartesian_prod(torch.linspace(-1.2, 1.2, 9), torch.linspace(0.3, 1.1, 9))  # radians round, metres off
_BENDS = torch.cartesian_prod(torch.linspace(0, 1.0, 6), torch.linspace(0, 0.4, 3))  # radians of lean, metres of crouch
_FINALISTS = 64  # bodies whose heads are checked for room
_LEAN_SHARES = (0.45, 0.6, 0.75, 0.9, 1.0, 0.8, 0.45)  # of each trunk segment, pelvis to head


def reach_for_surfaces(depth: DepthModel, context: Context, waypoints: Tensor, actions: Tensor) -> Tensor:
    """The policy's `actions` (N, T, 48), replaced where the only one of `waypoints` (N, 4, 2) is a hand on a thing."""
    shown = visible(waypoints)
    (rows,) = ((shown.sum(1) == 1) & shown[:, 2:].any(1)).nonzero(as_tuple=True)
    if len(rows) == 0:
        return actions
    camera = depth.config.camera
    seen = context.last(1).rows(rows.tolist())
    pose = seen.path[:, -1]
    with torch.no_grad():
        log_depth = depth.estimate(seen.images[:, 0], relative(pose, pose), camera.lens).log_depth
    pose, offsets, log_depth = (part.expand(len(rows), *part.shape[1:]) for part in (pose, seen.offsets, log_depth))
    origins, axes = camera.extrinsics(pose, offsets)
    leaves = 2 + shown[rows, 3].long()
    points = waypoints[rows, leaves]
    ranges = grid_sample(log_depth[:, None], 2 * points[:, None, None], padding_mode="border", align_corners=False)
    ranges = ranges.view(-1, 1).exp()
    rays = constant(pixel_rays(camera.lens, log_depth.shape[-1]), pose)
    surfaces = (rays * log_depth.exp()[..., None]).flatten(1, 2) @ axes.mT + origins[:, None]
    directions = rotate(axes, camera.lens.unproject(points))
    wrists = origins + directions * _first_touch(surfaces - origins[:, None], directions, ranges)
    heights = wrists[:, 2] - pose[:, 2]
    (near,) = (
        ((wrists - origins).norm(dim=1) < _FURTHEST) & (heights > _HEIGHTS[0]) & (heights < _HEIGHTS[1])
    ).nonzero(as_tuple=True)
    if len(near) == 0:
        return actions
    hands = leaves.new_tensor(LEAVES)[leaves[near]]
    pose = pose[near]
    body = _stand_for(pose, offsets[near], hands, wrists[near], surfaces[near, ::3])
    ends = reach(body, offsets[near], hands, wrists[near], torch.zeros_like(pose[:, 0]))
    paths = end_in(pose[:, None].expand(-1, actions.shape[1], -1), ends)
    return actions.index_copy(0, rows[near], actions_along(torch.cat([pose[:, None], paths], 1)).to(actions))


def _first_touch(surfaces: Tensor, directions: Tensor, ranges: Tensor) -> Tensor:
    """(N, 1): how far along unit `directions` (N, 3) a wrist goes, given `surfaces` (N, P, 3) from the camera.

    It stops short of where the ray ends, at `ranges` (N, 1). Depth is too coarse to show small things, so if the ray
    first brushes past something, that is what was meant.
    """
    along = (surfaces @ directions[..., None])[..., 0]
    brushed = (surfaces.square().sum(-1) - along.square() < _BRUSH**2) & (along < ranges - _APART)
    return torch.minimum(along.where(brushed, torch.inf).amin(1, keepdim=True), ranges - _HAND)


def _bend(leans: Tensor) -> Tensor:
    """Radians forward (B,) -> (B, 15, 3, 3): the segments of a body that faces along x, with its arms hanging."""
    shares = constant(_LEAN_SHARES + (0.0,) * (JOINTS - HEAD - 1), leans).clone()
    shares[[hand - 3 for hand in LEAVES[2:]]] = _LEAN_SHARES[CHEST]  # the collarbones go with the chest
    return euler_to_matrix(pad((leans[:, None] * shares)[..., None], (1, 1))) @ unpack(constant(STANDING, leans))[1]


def _stand_for(poses: Tensor, offsets: Tensor, hands: Tensor, wrists: Tensor, surfaces: Tensor) -> Tensor:
    """(N, 48): the bodies, clear of `surfaces` (N, P, 3), from which `hands` (N,) reach `wrists` (N, 3) most easily.

    It tries S stances round the wrist, each with B bends.
    """
    rows = torch.arange(len(poses), device=poses.device)
    turns, gaps = constant(_STANCES, poses).unbind(1)
    leans, crouches = constant(_BENDS, poses).unbind(1)
    towards = wrists - poses[:, :3]
    headings = torch.atan2(towards[:, 1:2], towards[:, :1]) + turns  # (N, S)
    forwards = torch.stack([headings.cos(), headings.sin(), torch.zeros_like(headings)], -1)
    steps = pad(towards[:, None, :2], (0, 1)) - gaps[:, None] * forwards  # (N, S, 3) from the pelvis
    rotations = _bend(leans)
    drops = pad(-crouches[:, None], (2, 0))
    with torch.no_grad():
        things = surfaces - poses[:, None, :3]
        joints = forward_kinematics(drops, rotations, offsets[:, None])  # (N, B, 15, 3) as a stance sees them
        targets = pad(gaps[:, None], (0, 2)) + pad(towards[:, None, 2:], (2, 0))
        stretches = torch.cdist(targets, joints[rows, :, hands - 2])  # (N, S, B) from the shoulder
        efforts = 10 * _crowding(steps, things) + 0.2 * steps.norm(dim=-1) + 0.1 * turns.abs()
        efforts = efforts[..., None] + 0.4 * leans + 1.2 * crouches
        efforts += 5 * (stretches - _ARM).relu() + 2 * (0.7 * _ARM - stretches).relu()
        efforts, easiest = efforts.flatten(1).topk(_FINALISTS, largest=False)
        stances = easiest // len(leans)
        bends = easiest % len(leans)
        heads = joints[rows[:, None], bends, HEAD]
        heads = (
            steps[rows[:, None], stances]
            + heads[..., :1] * forwards[rows[:, None], stances]
            + pad(heads[..., 2:], (2, 0))
        )
        best = (efforts + 10 * (_ROOM - torch.cdist(heads, things).amin(2)).relu()).argmin(1)
    stance = stances[rows, best]
    bend = bends[rows, best]
    positions = poses[:, :3] + steps[rows, stance] + drops[bend]
    return pack(positions, yaw_matrix(headings[rows, stance])[:, None] @ rotations[bend])


def _crowding(steps: Tensor, things: Tensor) -> Tensor:
    """(N, S): the metres by which each straight way of `steps` (N, S, 3) lacks room among `things` (N, P, 3).

    Both are measured from the pelvis.
    """
    in_the_way = (things[..., 2] > _HEIGHTS[0]) & (things[..., 2] < 0.3)
    level = things[..., :2].where(in_the_way[..., None], 100)
    along = normalize(steps[..., :2], dim=-1) @ level.mT
    nearest = torch.minimum(along.relu(), steps.norm(dim=-1, keepdim=True))
    squares = level.square().sum(-1)[:, None] + nearest * (nearest - 2 * along)
    return (_ROOM - squares.amin(2).relu().sqrt()).relu()
