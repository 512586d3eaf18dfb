"""Draws new views from keyframes. Every step is continuous in the camera, so that gradients mean something."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from ...body.camera import Lens, pixel_rays
from ...body.constants import constant
from ...core.scatter import sum_at
from .blending import blend
from .keyframes import Keyframes

IMAGINED_WEIGHT = 0.01
"""Against an observed frame's 1, where both have a say."""
_USUAL_NEARNESS = 0.4  # 1/m, where nothing is known
_SAME_PLACE = 0.03  # metres between cameras, below which one frame is as good as another
_LEAST_SHARE = 0.1  # of the best frame's weight; a frame with less would only add a ghost


class Views(NamedTuple):
    """What N cameras see of the room."""

    colours: Tensor  # (N, 3, H, H) in [0, 1]
    known: Tensor  # (N, 1, H, H): 1 where a keyframe showed the pixel, and 0 where it is filled from round about
    nearness: Tensor  # (N, 1, g, g) inverse range, in 1/m


def warp(lens: Lens, keyframes: Keyframes, chosen: Tensor, origins: Tensor, axes: Tensor) -> Views:
    """The views of cameras at `origins` (N, 3) with `axes` (N, 3, 3), each from its `chosen` (N, K) keyframes.

    A choice of -1 is no frame. Splatted colours would crack as a camera nears them, but depth can be filled, so depth
    is moved forward and colour is then fetched backward.
    """
    present = chosen >= 0
    chosen = chosen.clamp_min(0)
    distances = ((origins[:, None] - keyframes.origins[chosen]).square().sum(-1) + _SAME_PLACE**2).sqrt()
    nearness = _splat(lens, keyframes, chosen, present / distances, origins, axes)
    flow, trust = _look_back(lens, keyframes, chosen, origins, axes, nearness)
    shares = _share(trust * present[..., None], distances, keyframes.imagined[chosen])
    images = keyframes.images
    grid = nearness.shape[-2:]
    sums = blend(images, chosen, (flow * images.shape[-1]).unflatten(-1, grid), shares.unflatten(-1, grid))
    usual_colour = keyframes.colours[chosen[:, 0], :, None, None]
    return Views(_fill(sums, usual_colour).clamp(0, 1), sums[:, 3:], nearness)


def _fill(sums: Tensor, default: Tensor | float, enough: float = 1 / 3) -> Tensor:
    """C totals and their weight (N, C + 1, H, H) -> C means, made up from coarser ones below `enough` weight."""
    sums = sums / sums[:, -1:].clamp_min(enough)
    if sums.shape[-1] > 1:
        coarser = _fill(avg_pool2d(sums, 2, ceil_mode=True), default, enough=1 / 2)
        default = interpolate(coarser, sums.shape[-2:], mode="bilinear")
    return sums[:, :-1] + (1 - sums[:, -1:]) * default


def _splat(
    lens: Lens, keyframes: Keyframes, chosen: Tensor, closeness: Tensor, origins: Tensor, axes: Tensor
) -> Tensor:
    """(N, 1, g, g): the inverse range that each camera sees. `closeness` (N, K) is in 1/m, and 0 for no frame."""
    side = keyframes.nearness.shape[-1]
    points = axes.mT[:, None] @ (keyframes.points[chosen] - origins[:, None, :, None])
    nearness = points.square().sum(2).clamp_min(0.01).rsqrt()
    standing = closeness / closeness.amax(1, keepdim=True) * torch.where(keyframes.imagined[chosen], IMAGINED_WEIGHT, 1)
    weights = 40 * standing[..., None] * nearness.square()  # near things hide far ones
    # Each point is shared among four cells. A border of cells takes the points that fall outside.
    places = (lens.project(points.mT).mT * side + (side + 1) / 2).clamp(0, side + 1)
    corners = places.detach().floor()
    right, down = (places - corners).unbind(2)
    stride = side + 3
    cells = (corners[:, :, 1] * stride + corners[:, :, 0]).long().flatten(1)
    values = torch.stack([weights * nearness, weights], 1)
    moments = torch.cat([values, values * right[:, None]], 1)
    moments = torch.cat([moments, moments * down[:, None]], 1).flatten(2)
    whole, rightward, downward, diagonal = sum_at(moments, cells, stride**2).view(-1, 4, 2, stride, stride).unbind(1)
    inside = slice(1, side + 1)
    before = slice(0, side)
    sums = (
        (whole - rightward - downward + diagonal)[..., inside, inside]
        + (rightward - diagonal)[..., inside, before]
        + (downward - diagonal)[..., before, inside]
        + diagonal[..., before, before]
    ).clamp_min(0)
    return _fill(sums, _USUAL_NEARNESS)


def _look_back(
    lens: Lens, keyframes: Keyframes, chosen: Tensor, origins: Tensor, axes: Tensor, nearness: Tensor
) -> tuple[Tensor, Tensor]:
    """Where each cell lies in each keyframe, and how surely that frame shows it.

    The first is a displacement (N, K, 2, g * g) in image widths, because enlarging that keeps the border exact. The
    second is (N, K, g * g), from 0 to 1.
    """
    side = nearness.shape[-1]
    rays = constant(pixel_rays(lens, side), origins).view(-1, 3)
    back = keyframes.axes[chosen].mT
    local = (rays.T.contiguous() / nearness.flatten(2))[:, None]
    points = back @ axes[:, None] @ local + back @ (origins[:, None] - keyframes.origins[chosen])[..., None]
    places = lens.project(points.mT)  # (N, K, g * g, 2)
    guards = torch.stack([keyframes.nearness, keyframes.usable], 1)[chosen.flatten()]
    guards = grid_sample(guards, 2 * places.flatten(0, 1)[:, None], padding_mode="border", align_corners=False)
    blocker, usable = guards.view(*chosen.shape, 2, -1).unbind(2)
    in_view = ((1 - 2 * torch.maximum(*places.abs().unbind(-1))) * side + 0.5).clamp(0, 1)
    unhidden = (4 - 2 * blocker * points.square().sum(2).clamp_min(1e-12).sqrt()).clamp(0.05, 1)
    return places.mT - lens.project(rays).T, in_view * usable.square().square() * unhidden


def _share(trust: Tensor, distances: Tensor, imagined: Tensor) -> Tensor:
    """(N, K, P): each keyframe's share of each cell, from its `trust` (N, K, P), `distances` and `imagined` (N, K).

    Of the frames that show a cell, those taken nearest the camera win, because errors of depth move them least.
    """
    known = trust.amax(1, keepdim=True)
    preference = (distances.amin(1, keepdim=True) / distances).square().clamp_min(1e-3)
    weights = trust.square().square() * preference.where(~imagined, 1e-3 * IMAGINED_WEIGHT)[..., None]
    weights = (weights / weights.amax(1, keepdim=True).clamp_min(1e-16) - _LEAST_SHARE).clamp_min(0)
    return weights * (known / weights.sum(1, keepdim=True).clamp_min(0.5))
