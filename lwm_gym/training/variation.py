"""Bends recorded motion a little, so that a policy must read its waypoints and cannot recall the clip."""

import torch

from ..body.poses import euler_to_matrix, mirror, pack, relative, unpack
from ..body.skeleton import HEAD, JOINTS
from ..core.records import Context
from .objective import Share
from .windows import Batch

_HABIT = torch.full((JOINTS, 3), 0.04)  # radians that a segment sits askew throughout
_HABIT[HEAD] = torch.tensor([0.04, 0.1, 0.08])
_HABIT[HEAD + 1 :] = 0.08
_DRIFT = torch.full((JOINTS, 3), 0.05)  # radians that it strays by the end
_DRIFT[HEAD + 1 :] = 0.125
_STRIDE = 0.15  # of the path's length
_PATH_DRIFT = 0.04  # metres


def vary(batch: Batch, share: Share, told: torch.Tensor) -> Batch:
    """The future strays from the past only where `told` (N,) of it by a waypoint. Images are at most mirrored."""
    context = batch.context
    horizon = batch.future.shape[1]
    position, rotations = unpack(torch.cat([context.poses, batch.future], 1))
    time = (torch.arange(1 - context.poses.shape[1], horizon + 1).clamp_min(0) / horizon)[:, None] * told[:, None, None]

    def normal(*shape: int) -> torch.Tensor:
        return torch.from_numpy(share.normal(1, *shape))

    position = position * (_STRIDE * (normal(1) + normal(1) * time)).exp() + _PATH_DRIFT * normal(3) * time
    askew = _HABIT * normal(JOINTS, 3) + _DRIFT * normal(JOINTS, 3) * time[..., None]
    poses = pack(position, rotations @ euler_to_matrix(askew))
    images = context.images.clone()
    flipped = torch.from_numpy(share.uniform() < 0.5)
    poses[flipped] = mirror(poses[flipped])
    images[flipped] = images[flipped].flip(-1)
    past = poses[:, :-horizon]
    future = poses[:, -horizon:]
    return Batch(Context.from_path(images, past, context.offsets), relative(future, past[:, -1:]), batch.starts)
