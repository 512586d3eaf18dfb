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
from ..body.poses import STANDING, actions_along, euler_to_matrix, pack, relative, rotate, unpack
from ..body.skeleton import CHEST, HEAD, JOINTS, LEAVES
from ..body.waypoints import visible
from ..core.records import Context
from ..locating.hands import reach
from ..world_models.reproject.depth import DepthModel
from .motions import end_in, yaw_matrix

_FURTHEST = 2.6  # metres from the camera
_HEIGHTS = (-0.7, 1.1)  # metres from the pelvis, between which a surface is neither floor nor ceiling
_HAND = 0.16  # metres from the wrist to the surface that the fingers touch
_BRUSH = 0.18  # metres from the ray, within which it brushes past a thing
_APART = 0.3  # metres before the ray's end, from which that is another thing than the one that it ends on
_ARM = 0.52  # metres from shoulder to wrist, with the elbow a little bent
_ROOM = 0.32  # metres that the pelvis and the head keep from things
_STANCES = torch.cartesian_prod(torch.linspace(-1.2, 1.2, 9), torch.linspace(0.3, 1.1, 9))  # radians round, metres off
_BENDS = torch.cartesian_prod(torch.linspace(0, 1.0, 6), torch.linspace(0, 0.4, 3))  # radians of lean, metres of crouch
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
    """(N, 48): the bodies, clear of `surfaces` (N, P, 3), from which `hands` (N,) reach `wrists` (N, 3) most easily."""
    rows = torch.arange(len(poses), device=poses.device)
    turns, gaps = constant(_STANCES, poses).unbind(1)
    leans, crouches = constant(_BENDS, poses).unbind(1)
    here = poses[:, None, :2]
    towards = wrists[:, None, :2] - here
    headings = torch.atan2(towards[..., 1], towards[..., 0]) + turns  # (N, S)
    forwards = torch.stack([headings.cos(), headings.sin()], -1)
    places = wrists[:, None, :2] - gaps[:, None] * forwards
    rotations = _bend(leans)
    with torch.no_grad():
        pelvises = pad(-crouches[:, None], (2, 0))
        joints = forward_kinematics(pelvises, rotations, offsets[:, None])  # (N, B, 15, 3)
        shoulders = joints[rows, :, hands - 2]
        rises = (wrists[:, 2] - poses[:, 2])[:, None].expand(-1, len(gaps))
        targets = torch.stack([gaps.expand_as(rises), 0 * rises, rises], -1)  # (N, S, 3) as each stance sees it
        stretches = torch.cdist(targets, shoulders)
        crowding = _crowding(poses, places, surfaces)
        efforts = 10 * crowding + 0.2 * (places - here).norm(dim=-1) + 0.1 * turns.abs()
        efforts = efforts[..., None] + 0.4 * leans + 1.2 * crouches
        efforts += 5 * (stretches - _ARM).relu() + 2 * (0.7 * _ARM - stretches).relu()
        heads = places[:, :, None] + joints[:, None, :, HEAD, :1] * forwards[:, :, None]
        heads = torch.cat(
            [heads, (poses[:, None, None, 2:3] + joints[:, None, :, HEAD, 2:]).expand_as(heads[..., :1])], -1
        )
        efforts += 10 * (_ROOM - torch.cdist(heads.flatten(1, 2), surfaces).amin(2)).relu().view_as(efforts)
        stance, bend = torch.unravel_index(efforts.flatten(1).argmin(1), efforts.shape[1:])
    positions = torch.cat([places[rows, stance], (poses[:, 2] - crouches[bend])[:, None]], 1)
    return pack(positions, yaw_matrix(headings[rows, stance])[:, None] @ rotations[bend])


def _crowding(poses: Tensor, places: Tensor, surfaces: Tensor) -> Tensor:
    """(N, S): the metres by which the straight way to each of `places` (N, S, 2) lacks room, at its worst."""
    heights = surfaces[..., 2] - poses[:, 2:3]
    in_the_way = (heights > _HEIGHTS[0]) & (heights < 0.3)
    things = (surfaces[..., :2] - poses[:, None, :2])[:, None]  # (N, 1, P, 2)
    ways = (places - poses[:, None, :2])[:, :, None]
    directions = normalize(ways, dim=-1)
    along = torch.minimum((things * directions).sum(-1, keepdim=True).relu(), ways.norm(dim=-1, keepdim=True))
    return ((_ROOM - (things - along * directions).norm(dim=-1)).relu() * in_the_way[:, None]).amax(2)
