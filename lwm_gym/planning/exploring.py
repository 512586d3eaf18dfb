"""Motions that show more of the home. Poses are in the episode frame."""

import math

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import head_frame
from ..body.poses import pack, unpack, yaw_matrix
from ..core.images import to_float
from ..envs.observations import Moment
from ..locating.frontiers import familiar_place, is_familiar, promising_place
from ..locating.routes import Routes
from ..policy.model import Policy
from ..world_models.reproject.memory import Memory
from .walking import walk

_SCAN = math.radians(95)  # to either side
_TWIST_SHARES = (0.3, 0.35, 0.4, 0.45, 0.5, 0.75, 1.0) + (0.5,) * 8  # of the trunk's segments, and the arms'
_PACE = 2.0  # metres a second
_NEARBY = 2.0  # metres within which a view counts as taken from here
_WIDEST_GAP = math.radians(200)  # between the headings seen from here, above which it is worth looking round
_EARLY = 16  # keyframes, before which the first one's colours are trusted to lead to the goal
_HALF_VIEW = math.radians(50)


def _turn_on_the_spot(pose: Tensor, angles: Tensor) -> Tensor:
    """(T, 48): the body at `pose` (48,), turned to the left by each of `angles` (T,) radians."""
    position, rotations = unpack(pose)
    return pack(position.expand(len(angles), -1), yaw_matrix(angles.to(pose))[:, None] @ rotations)


def scan(path: Tensor, period: int) -> Tensor:
    """`path` (T, 48), looking to the left, to the right and back in every `period` frames."""
    angles = _SCAN * (math.tau * torch.arange(1, len(path) + 1).to(path) / period).sin()
    positions, rotations = unpack(path)
    return pack(positions, yaw_matrix(angles[:, None] * path.new_tensor(_TWIST_SHARES)) @ rotations)


def explore(policy: Policy, camera: Camera, moment: Moment, memory: Memory, may_turn: bool) -> Tensor:
    """Poses (frames, 48): a walk to a promising place, looking from side to side.

    If it `may_turn` on the spot, and has not looked round from near here, it does that first, unless the goal
    looks as if it is in sight.
    """
    context = moment.context
    pose = context.path[0, -1]
    keyframes = memory.keyframes
    forward = camera.extrinsics(pose, context.offsets[0])[1][:, 2]
    nearby = keyframes.axes[(keyframes.origins[:, :2] - pose[:2]).norm(dim=1) < _NEARBY, :, 2]
    headings = (torch.atan2(nearby[:, 1], nearby[:, 0]) - torch.atan2(forward[1], forward[0])) % math.tau
    headings = torch.cat([headings, headings.new_tensor([0, math.tau])]).sort().values
    gap, first = headings.diff().max(0)
    goal = to_float(moment.goal_image)
    seems_in_sight = may_turn and len(keyframes) < _EARLY and is_familiar(keyframes.rows(slice(1)), goal)
    if may_turn and gap > _WIDEST_GAP and not seems_in_sight:
        leftward = float(headings[first + 1]) - 2 * _HALF_VIEW
        rightward = float(headings[first]) + 2 * _HALF_VIEW - math.tau
        turn = min(leftward, rightward, key=abs)
        return _turn_on_the_spot(pose, torch.linspace(0, turn, policy.frames + 1)[1:])
    routes = Routes(keyframes, pose[:2].cpu().numpy())
    choose_place = familiar_place if seems_in_sight else promising_place
    route = routes.to(choose_place(keyframes, routes, goal))
    heading = route[-1] - route[max(0, len(route) - 6)]
    height = head_frame(pose, context.offsets[0])[2]
    axes = yaw_matrix(pose.new_tensor(math.atan2(heading[1], heading[0])))
    motions = math.ceil(moment.frames_left / policy.frames)
    path = walk(policy, context, route, pose.new_tensor([*route[-1], height]), axes, motions, _PACE)
    return scan(path, policy.frames)
