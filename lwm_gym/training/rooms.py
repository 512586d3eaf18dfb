"""What the network that guesses rooms learns from: the depth and colours of views that are largely new."""

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Lens
from ..body.success import camera_errors
from ..datasets.dataset import Recording
from ..world_models.reproject.keyframes import Sources
from ..world_models.reproject.warping import Views
from ..world_models.rooms.filling import fill, log_nearness, world_rays
from ..world_models.rooms.network import RoomNet
from ..world_models.rooms.patches import find_patches

_RADIANS_A_METRE = 0.2  # a turn that reveals as much as a step
_FURNISHED = 0.65  # furniture is nearer than the walls behind it, so the room is fitted to this quantile of depth
_LEAST_ERROR = 0.003  # squared, in colour; views that are right already teach nothing


def novelty(recording: Recording, horizon: int) -> np.ndarray:
    """For each window, how far its camera moves, as a weight. Most reveal nothing, and so have nothing to teach."""
    poses, offsets = recording.body()
    metres, radians = camera_errors(recording.camera, poses[:-horizon], poses[horizon:], offsets).unbind(-1)
    moves = radians + _RADIANS_A_METRE * metres
    return moves.clamp(0.2, 1.2).double().numpy() ** 3


def room_loss(
    network: RoomNet, lens: Lens, sources: Sources, views: Views, arms: Tensor, truth: Tensor, log_depth: Tensor
) -> tuple[Tensor, Views]:
    """The loss, and `views` with the expected room in them. Depth alone shapes the room, or colour would blur it.

    `arms` is (N, 4, H, H), `truth` (N, 3, H, H) in [0, 1], and `log_depth` (N, 1, g, g), NaN where it is not known.
    """
    room = network(find_patches(sources))
    nearness, faces = log_nearness(room, world_rays(lens, sources.axes, log_depth.shape[-1])).max(1)
    measured = log_depth.flatten(1).isfinite()
    shortfall = nearness + log_depth.flatten(1).nan_to_num()
    errors = 2 * torch.maximum(_FURNISHED * shortfall, (_FURNISHED - 1) * shortfall)
    doubts = room.doubts.gather(1, faces)
    shape = measured * (errors + 0.1 * (errors.detach() / doubts + doubts.log()))
    fixed = room._replace(normals=room.normals.detach(), log_distances=room.log_distances.detach())
    filled = fill(views, fixed, world_rays(lens, sources.axes, truth.shape[-1]), network.reluctance)
    squared = ((filled.colours - truth) * (1 - arms[:, 3:])).square().mean((1, 2, 3))
    return shape.mean() + (1 + squared / _LEAST_ERROR).log().mean(), Views(*map(Tensor.detach, filled))
