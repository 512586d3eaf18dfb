"""What a body's camera sees: the home, with the wearer's own arms in front."""

import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.kinematics import forward_kinematics
from ..body.poses import rotate, unpack
from ..body.skeleton import DEFAULT_OFFSETS, LEFT_HAND, RIGHT_HAND
from ..core.images import to_uint8
from .raycast import cast_capsules, cast_home, make_tiles
from .solids import Home

_SKIN, _SLEEVE = (0.93, 0.68, 0.54), (0.16, 0.27, 0.50)
# Capsules of the right arm: segments above the hand, both ends in that segment's frame, radius, colour.
_ARM = [
    (2, (0, 0, 0), (0, -0.29, 0), 0.047, _SLEEVE),
    (1, (0, 0, 0), (0, -0.12, 0), 0.042, _SLEEVE),
    (1, (0, -0.14, 0), (0, -0.24, 0), 0.030, _SKIN),
    *[(0, (x / 2, -0.01, 0), (x, -0.08, 0), 0.022, _SKIN) for x in (-0.02, 0.02)],
    *[(0, (x, -0.09, 0), (1.4 * x, -0.17 + abs(x) / 2, -0.025), 0.0105, _SKIN) for x in (-0.03, -0.01, 0.01, 0.03)],
    (0, (0.025, -0.03, -0.005), (0.07, -0.09, -0.025), 0.0125, _SKIN),
]
_SEGMENTS = [hand - capsule[0] for hand in (RIGHT_HAND, LEFT_HAND) for capsule in _ARM]
_RIGHT_ENDS = torch.tensor([capsule[1:3] for capsule in _ARM])
_ENDS = torch.cat([_RIGHT_ENDS, _RIGHT_ENDS * torch.tensor([1, -1, 1])])
_LOOKS = torch.tensor([(radius, *colour) for *_, radius, colour in _ARM] * 2).numpy()


def render_arms(camera: Camera, size: int, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Poses (..., 48), in any frame -> (..., 4, size, size): premultiplied RGB in [0, 1], then coverage."""
    translation, rotations = unpack(poses)
    joints = forward_kinematics(translation, rotations, offsets)
    ends = joints[..., _SEGMENTS, None, :] + rotate(rotations[..., _SEGMENTS, None, :, :], _ENDS.to(poses))
    ends = camera.to_camera(ends.flatten(-3, -2), poses, offsets).reshape(-1, *_ENDS.shape)
    out = torch.zeros(len(ends), 4, size * size)
    cast_capsules(ends.cpu().contiguous().numpy(), _LOOKS, make_tiles(camera.lens, size), out.numpy())
    return out.view(*poses.shape[:-1], 4, size, size).to(poses.device)


def draw_arms(background: Tensor, arms: Tensor) -> Tensor:
    """`render_arms`' result over RGB images (..., 3, H, W) in [0, 1]."""
    return torch.addcmul(arms[..., :3, :, :], background, 1 - arms[..., 3:, :, :])


def render(
    home: Home, camera: Camera, size: int, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS
) -> tuple[Tensor, Tensor]:
    """Poses (..., 48) in the home's frame -> uint8 images (..., 3, size, size) and depth (..., size, size).

    Depth is metres along each ray to the home, ignoring the arms, and 1000 where a ray leaves it.
    """
    origins, axes = (part.cpu().contiguous() for part in camera.extrinsics(poses, offsets))
    out = torch.zeros(origins.numel() // 3, 4, size * size)
    tiles = make_tiles(camera.lens, size)
    cast_home(home.solids, home.rooms, origins.view(-1, 3).numpy(), axes.view(-1, 3, 3).numpy(), tiles, out.numpy())
    out = out.view(*poses.shape[:-1], 4, size, size).to(poses.device)
    images = draw_arms(out[..., :3, :, :], render_arms(camera, size, poses, offsets))
    return to_uint8(images), 1 / out[..., 3, :, :].clamp_min(1e-3)
