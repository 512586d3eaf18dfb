"""The wearer's own arms, as capsules. Their edges are soft, so the picture is differentiable in the pose."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..body.camera import Camera, Lens, pixel_rays
from ..body.constants import constant, pick
from ..body.kinematics import forward_kinematics
from ..body.poses import unpack
from ..body.skeleton import DEFAULT_OFFSETS, LEFT_HAND, RIGHT_HAND
from ..core.scatter import sum_at

_SKIN = (0.93, 0.68, 0.54)
_SLEEVE = (0.16, 0.27, 0.50)
# Capsules of the right arm: segments above the hand, both ends in that segment's frame, radius, colour.
_ARM = [
    (2, (0, 0, 0), (0, -0.29, 0), 0.047, _SLEEVE),
    (1, (0, 0, 0), (0, -0.12, 0), 0.042, _SLEEVE),
    (1, (0, -0.14, 0), (0, -0.24, 0), 0.030, _SKIN),
    *[(0, (x / 2, -0.01, 0), (x, -0.08, 0), 0.022, _SKIN) for x in (-0.02, 0.02)],
    *[(0, (x, -0.09, 0), (1.4 * x, -0.17 + abs(x) / 2, -0.025), 0.0105, _SKIN) for x in (-0.03, -0.01, 0.01, 0.03)],
    (0, (0.025, -0.03, -0.005), (0.07, -0.09, -0.025), 0.0125, _SKIN),
]
_SEGMENTS = tuple(hand - capsule[0] for hand in (RIGHT_HAND, LEFT_HAND) for capsule in _ARM)
_RIGHT_ENDS = torch.tensor([capsule[1:3] for capsule in _ARM])
_ENDS = torch.cat([_RIGHT_ENDS, _RIGHT_ENDS * torch.tensor([1, -1, 1])])
_LOOKS = torch.tensor([(radius, *colour) for *_, radius, colour in _ARM] * 2)
_COLOUR_TOLERANCE = 0.012
_HIDING = 300.0  # per metre: how quickly a capsule fades behind a nearer one
_LIGHT = (0.0, -0.7, -0.7)  # from above the camera, so that arms can be drawn without knowing the room


class _Tiles(NamedTuple):
    """An image's pixels in square groups, so that a capsule is drawn only in those that it may touch."""

    rays: Tensor  # (tiles, 3, P) unit vectors in the camera frame
    middles: Tensor  # (3, tiles) each tile's central ray
    spreads: Tensor  # (tiles,) radians from it to a pixel past the tile's corner


class _Approach(NamedTuple):
    """Where a ray passes closest to a capsule's axis."""

    along: Tensor  # from 0 at the axis's start to 1 at its end
    depth: Tensor  # metres along the ray
    squared_gap: Tensor  # square metres between the two


@lru_cache(maxsize=8)
def _make_tiles(lens: Lens, size: int, device: torch.device) -> _Tiles:
    count = 8 if size < 128 else 16
    side = math.ceil(size / count)
    padding = (0, count * side - size) * 2

    def tiled(grid: Tensor) -> Tensor:
        return grid.view(-1, count, side, count, side).permute(1, 3, 0, 2, 4).reshape(count**2, -1, side**2)

    with torch.inference_mode(False):
        rays = tiled(pad(pixel_rays(lens, size).permute(2, 0, 1).contiguous(), padding, "replicate"))
        middles = torch.nn.functional.normalize(rays.mean(-1), dim=1)
        spreads = (rays - middles[..., None]).norm(dim=1).amax(1) + 1 / (lens.focal * size)
        return _Tiles(*(part.contiguous().to(device) for part in (rays, middles.T, spreads)))


def _approach(axes: Tensor, rays: Tensor) -> _Approach:
    """Each axis's start and span (..., 2, 3), and unit `rays` (..., 3, P) -> (..., P) each."""
    start_depth, span_depth = (axes @ rays).unbind(-2)
    start_start, start_span, _, span_span = (axes @ axes.mT).flatten(-2)[..., None].unbind(-2)
    along = ((start_depth * span_depth - start_span) / (span_span + 1e-6 - span_depth.square())).clamp(0, 1)
    depth = torch.addcmul(start_depth, along, span_depth)
    squared_range = torch.addcmul(start_start, along, torch.addcmul(2 * start_span, along, span_span))
    return _Approach(along, depth, squared_range - depth.square())


def render_arms(camera: Camera, size: int, poses: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
    """Poses (..., 48), in any frame -> (..., 4, size, size): premultiplied RGB in [0, 1], then coverage."""
    translation, rotations = unpack(poses)
    joints = forward_kinematics(translation, rotations, offsets)
    ends = pick(joints, -2, _SEGMENTS)[..., None, :] + constant(_ENDS, poses) @ pick(rotations, -3, _SEGMENTS).mT
    origin, axes = camera.on_head(joints, rotations)
    ends = ((ends.flatten(-3, -2) - origin[..., None, :]) @ axes).reshape(-1, *_ENDS.shape)
    return _draw_capsules(ends, camera.lens, size).view(*poses.shape[:-1], 4, size, size)


def _draw_capsules(ends: Tensor, lens: Lens, size: int) -> Tensor:
    """The capsules' `ends` (N, C, 2, 3) in the camera frame -> (N, 4, size, size)."""
    tiles = _make_tiles(lens, size, ends.device)
    looks = constant(_LOOKS, ends)
    axes = torch.stack([ends[:, :, 0], ends[:, :, 1] - ends[:, :, 0]], 2)
    with torch.no_grad():
        middle = _approach(axes, tiles.middles)
        reach = looks[:, :1] + tiles.spreads * ends.norm(dim=-1).amax(-1, keepdim=True)
        view, capsule, tile = ((middle.squared_gap < reach.square()) & (middle.depth > 0)).nonzero().unbind(1)
    if len(view) == 0:
        return ends.new_zeros(len(ends), 4, size, size)

    axes = axes[view, capsule]
    rays = tiles.rays.to(ends)[tile]
    radius = looks[capsule, :1]
    along, depth, squared_gap = _approach(axes, rays)
    pixel_width = depth.clamp_min(1e-3) / (lens.focal * size)
    coverage = (0.5 + (radius - squared_gap.clamp_min(1e-10).sqrt()) / pixel_width).clamp(0, 1)
    entry = depth - ((radius.square() - squared_gap).clamp_min(0) + 1e-5).sqrt()
    coverage = coverage * (100 * entry).clamp(0, 1)  # nothing behind the camera, or round it
    light = constant(_LIGHT, ends)
    lit_start, lit_span = (axes @ light)[..., None].unbind(1)
    shade = 0.68 + 0.3 * ((entry * (light @ tiles.rays.to(ends))[tile] - lit_start - along * lit_span) / radius).clamp(
        -1, 1
    )

    # Only the tiles that hold a capsule are summed, which is a small share of most pictures.
    touched, slot = (view * len(tiles.rays) + tile).unique(return_inverse=True)

    def greatest(values: Tensor) -> Tensor:
        blank = values.new_zeros(len(touched), values.shape[1])
        return blank.scatter_reduce(0, slot[:, None].expand_as(values), values, "amax", include_self=False)

    priority = 3 * coverage.clamp_min(1e-6).log() - _HIDING * entry.where(coverage > 0, 2)
    weights = (priority - greatest(priority.detach())[slot]).clamp_min(-30).exp()
    colours = (weights * shade)[:, None] * looks[capsule, 1:, None]
    sums = sum_at(torch.cat([colours, weights[:, None]], 1).flatten(1).T, slot, len(touched)).T.unflatten(1, (4, -1))
    drawn = sums / sums[:, 3:] * greatest(coverage)[:, None]
    count = math.isqrt(len(tiles.rays))
    side = math.isqrt(drawn.shape[-1])
    pictures = ends.new_zeros(len(ends), 4, count, side, count, side)
    place = (touched // count**2, slice(None), touched // count % count, slice(None), touched % count)
    pictures[place] = drawn.unflatten(-1, (side, side))
    return pictures.view(len(ends), 4, count * side, -1)[..., :size, :size]


def arm_likeness(images: Tensor) -> Tensor:
    """Images (..., 3, H, W) in [0, 1] -> (..., 2, H, W) from 0 to 1: how like skin, and like sleeve, each pixel is."""
    colours = images.new_tensor([_SKIN, _SLEEVE])[..., None, None]
    pixels = images.unsqueeze(-4)
    shade = ((pixels * colours).sum(-3, keepdim=True) / colours.square().sum(-3, keepdim=True)).clamp(0.38, 0.98)
    return (-(pixels - shade * colours).square().sum(-3) / _COLOUR_TOLERANCE**2).exp()


def draw_arms(background: Tensor, arms: Tensor) -> Tensor:
    """`render_arms`' result over RGB images (..., 3, H, W) in [0, 1]."""
    return torch.addcmul(arms[..., :3, :, :], background, 1 - arms[..., 3:, :, :])
