"""What a body's camera sees: the home, with the wearer's own arms in front."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.skeleton import DEFAULT_OFFSETS
from ..core.images import to_uint8
from ..core.threads import PIXELS_A_JOB, run_all
from .arms import draw_arms, render_arms
from .raycast import cast_home
from .solids import Home
from .tiles import SIDE, make_tiles

_PIXELS_AT_ONCE = 2**18


def _cast(homes: Sequence[Home], camera: Camera, size: int, poses: Tensor, offsets: Tensor) -> Tensor:
    """(..., 4, size, size): RGB and inverse range, without the arms. The poses are divided evenly among `homes`."""
    origins, axes = camera.extrinsics(poses.detach(), offsets)
    cameras = torch.cat([axes, origins[..., None, :]], -2).cpu().float().numpy().reshape(len(homes), -1, 4, 3)
    whole = size + -size % (SIDE // 2)
    out = np.empty((*cameras.shape[:2], 4, whole, whole), np.float32)
    tiles = make_tiles(camera.lens, size)
    step = max(1, PIXELS_A_JOB // whole**2)
    run_all(
        [
            partial(
                cast_home, home.solids, home.rooms, views[first : first + step], tiles, pixels[first : first + step]
            )
            for home, views, pixels in zip(homes, cameras, out, strict=True)
            for first in range(0, len(views), step)
        ]
    )
    return torch.from_numpy(out).view(*poses.shape[:-1], 4, whole, whole)[..., :size, :size].to(poses.device)


def render_colours(homes: Sequence[Home], camera: Camera, size: int, poses: Tensor, offsets: Tensor) -> Tensor:
    """Poses (N, ..., 48), in one home or in one for each row -> pictures (N, ..., 3, size, size) in [0, 1]."""
    room = _cast(homes, camera, size, poses, offsets)
    return draw_arms(room[..., :3, :, :], render_arms(camera, size, poses, offsets))


def render_pictures(homes: Sequence[Home], camera: Camera, size: int, poses: Tensor, offsets: Tensor) -> Tensor:
    """`render_colours` as uint8, for a home a row. A few rows are drawn at a time, which stay in the cache."""
    step = max(1, _PIXELS_AT_ONCE // (poses[0, ..., 0].numel() * size**2))
    groups = (slice(first, first + step) for first in range(0, len(homes), step))
    return torch.cat([to_uint8(render_colours(homes[rows], camera, size, poses[rows], offsets)) for rows in groups])


def render_depth(home: Home, camera: Camera, size: int, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """The depth that `render` gives, at less cost."""
    return _to_depth(_cast([home], camera, size, poses, offsets))


def render(
    home: Home, camera: Camera, size: int, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS
) -> tuple[Tensor, Tensor]:
    """Poses (..., 48) in the home's frame -> uint8 images (..., 3, size, size) and depth (..., size, size).

    Depth is metres along each ray to the home, ignoring the arms, and 1000 where a ray leaves it.
    """
    room = _cast([home], camera, size, poses, offsets)
    images = draw_arms(room[..., :3, :, :], render_arms(camera, size, poses, offsets))
    return to_uint8(images), _to_depth(room)


def _to_depth(room: Tensor) -> Tensor:
    return 1 / room[..., 3, :, :].clamp_min(1e-3)
