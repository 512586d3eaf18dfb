"""Motions that show more of the home. Poses are in the episode frame."""

import math

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import head_frame
from ..body.poses import pack, unpack
from ..core.images import to_float
from ..envs.observations import Moment
from ..locating.frontiers import promising_place
from ..locating.routes import Routes
from ..policy.model import Policy
from ..policy.motions import yaw_matrix
from ..world_models.reproject.memory import Memory
from .walking import walk

_GLANCE = math.radians(95)
_SCAN = math.radians(90)  # to either side, while walking
_TWIST_SHARES = (0.3, 0.35, 0.4, 0.45, 0.5, 0.75, 1.0) + (0.5,) * 8  # of the trunk's segments, and the arms'
_PACE = 2.0  # metres a second
_NEARBY = 2.0  # metres within which a view counts as taken from here
_WIDEST_GAP = math.radians(200)  # between the headings seen from here, above which it is worth looking round
_HALF_VIEW = math.radians(50)


def turn_on_the_spot(pose: Tensor, angles: Tensor) -> Tensor:
    """(T, 48): the body at `pose` (48,), turned to the left by each of `angles` (T,) radians."""
    position, rotations = unpack(pose)
    return pack(position.expand(len(angles), -1), yaw_matrix(angles.to(pose))[:, None] @ rotations)


def _to_and_fro(frames: int) -> Tensor:
    """(frames,): to 1, to -1, and back to 0."""
    return (math.tau * torch.arange(1, frames + 1) / frames).sin()


def glance(pose: Tensor, frames: int) -> Tensor:
    """(frames, 48): from `pose` (48,) to the left, to the right, and back."""
    return turn_on_the_spot(pose, _GLANCE * _to_and_fro(frames))


def _twist(path: Tensor, angles: Tensor) -> Tensor:
    """`path` (T, 48), with the head looking further left by `angles` (T,) radians, and the trunk part of the way."""
    positions, rotations = unpack(path)
    return pack(positions, yaw_matrix(angles.to(path)[:, None] * path.new_tensor(_TWIST_SHARES)) @ rotations)


def explore(policy: Policy, camera: Camera, moment: Moment, memory: Memory) -> Tensor:
    """Poses (frames, 48): a walk to a promising place, looking from side to side; or first a look round."""
    context = moment.context
    pose = context.path[0, -1]
    keyframes = memory.keyframes
    forward = camera.extrinsics(pose, context.offsets[0])[1][:, 2]
    nearby = keyframes.axes[(keyframes.origins[:, :2] - pose[:2]).norm(dim=1) < _NEARBY, :, 2]
    headings = (torch.atan2(nearby[:, 1], nearby[:, 0]) - torch.atan2(forward[1], forward[0])) % math.tau
    headings = torch.cat([headings, headings.new_tensor([0, math.tau])]).sort().values
    gap, first = headings.diff().max(0)
    if gap > _WIDEST_GAP:
        leftward = float(headings[first + 1]) - 2 * _HALF_VIEW
        rightward = float(headings[first]) + 2 * _HALF_VIEW - math.tau
        turn = min(leftward, rightward, key=abs)
        return turn_on_the_spot(pose, torch.linspace(0, turn, policy.frames + 1)[1:])
    routes = Routes(keyframes, pose[:2].cpu().numpy())
    route = routes.to(promising_place(keyframes, routes, to_float(moment.goal_image)))
    heading = route[-1] - route[max(0, len(route) - 6)]
    height = head_frame(pose, context.offsets[0])[2]
    axes = yaw_matrix(pose.new_tensor(math.atan2(heading[1], heading[0])))
    motions = math.ceil(moment.frames_left / policy.frames)
    path = walk(policy, context, route, pose.new_tensor([*route[-1], height]), axes, motions, _PACE)
    return _twist(path, _SCAN * _to_and_fro(policy.frames).repeat(len(path) // policy.frames))
