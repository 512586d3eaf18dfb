"""What a body's camera sees: the home, with the wearer's own arms in front."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.skeleton import DEFAULT_OFFSETS
from ..core.images import to_uint8
from .arms import draw_arms, render_arms
from .raycast import cast_home, make_tiles
from .solids import Home


def _cast(homes: Sequence[Home], camera: Camera, size: int, poses: Tensor, offsets: Tensor) -> Tensor:
    """(..., 4, size, size): RGB and inverse range, without the arms. The poses are divided evenly among `homes`."""
    origins, axes = (part.detach().cpu().float().contiguous() for part in camera.extrinsics(poses, offsets))
    out = torch.zeros(*poses.shape[:-1], 4, size, size, dtype=torch.float32)
    tiles = make_tiles(camera.lens, size)
    groups = zip(
        homes,
        origins.view(len(homes), -1, 3).numpy(),
        axes.view(len(homes), -1, 3, 3).numpy(),
        out.view(len(homes), -1, 4, size * size).numpy(),
        strict=True,
    )
    for home, home_origins, home_axes, pixels in groups:
        cast_home(home.solids, home.rooms, home_origins, home_axes, tiles, pixels)
    return out.to(poses.device)


def render_colours(homes: Sequence[Home], camera: Camera, size: int, poses: Tensor, offsets: Tensor) -> Tensor:
    """Poses (N, ..., 48), in one home or in one for each row -> pictures (N, ..., 3, size, size) in [0, 1]."""
    room = _cast(homes, camera, size, poses, offsets)
    return draw_arms(room[..., :3, :, :], render_arms(camera, size, poses, offsets))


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
