"""Tries a goal image at every place and heading within reach, in a coarse volume of what has been seen."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, max_pool2d, normalize, pad

from ..body.camera import Lens, axes_looking, pixel_rays
from ..body.poses import euler_to_matrix
from ..core.images import resize, to_float
from ..world_models.reproject.keyframes import Keyframes
from .registration import Cameras

_MATCHING_COLOUR = 0.08
_SURFACE = 0.2  # metres either side of a surface
_CONFLICT = 0.6  # what a pixel in plain sight costs, against 2 that it gains by matching
_TILTS = 2
_CELL = 0.25  # metres
_REACH = 24  # cells from the present camera to the furthest that is tried
_SIGHT = 20  # cells from a tried camera to the furthest point that counts
_EXTENT = 36  # cells from the present camera to the volume's side; nothing is known beyond
_HEIGHT = 8  # cells above and below the present camera
_HEADINGS = 36
_SIDE = 10  # goal pixels across


def find_tilts(lens: Lens, log_depth: Tensor, count: int) -> Tensor:
    """(count, 3, 3): the likeliest axes of a camera that heads along x, if most surfaces are level or upright."""
    points = pixel_rays(lens, 16).to(log_depth) * resize(log_depth[None], 16)[0].exp()[..., None]
    normals = normalize(torch.linalg.cross(*torch.gradient(points, dim=(0, 1))), dim=-1).view(-1, 3)
    rolls = torch.linspace(-0.6, 0.6, 13)
    pitches = torch.linspace(-0.7, 1.5, 23)
    angles = torch.cartesian_prod(rolls, pitches, torch.zeros(1)).to(log_depth)
    axes = axes_looking(angles)
    rise = (axes[:, 2] @ normals.T).square()
    fit = (1 / (1 + torch.minimum(rise, 1 - rise) / 0.02)).mean(1)
    fit = (fit - 0.3 * angles[:, 0].square() - 0.05 * (angles[:, 1] - 0.3).square()).view(1, len(rolls), len(pitches))
    peaks = fit.where(fit == max_pool2d(fit, 5, 1, 2), -1)
    return axes[peaks.flatten().topk(count).indices]


def sweep(lens: Lens, keyframes: Keyframes, goal: Tensor, log_depth: Tensor, centre: Tensor, count: int) -> Cameras:
    """The `count` best cameras at the height of `centre` (3,), for a `goal` (3, H, H) with its `log_depth` (g, g)."""
    headings = torch.zeros(_HEADINGS, 3).to(centre)
    headings[:, 2] = torch.arange(_HEADINGS) * math.tau / _HEADINGS
    axes = (euler_to_matrix(headings) @ find_tilts(lens, log_depth, _TILTS)[:, None]).flatten(0, 1)
    points = (pixel_rays(lens, _SIDE).to(goal) * resize(log_depth[None], _SIDE)[0].exp()[..., None]).view(-1, 3)
    cells = (points @ axes.mT / _CELL).round().long()  # (A, P, 3)

    # A pixel's evidence at every cell; then a camera's is the sum of its pixels', each shifted by where that lies.
    colours, surface, visible = _fuse(lens, keyframes, centre).split([3, 1, 1])
    wanted = resize(goal, _SIDE).flatten(1).T
    border = _REACH + _SIGHT - _EXTENT
    side = 2 * _REACH + 1
    scores = goal.new_zeros(len(axes), side, side)
    for colour, (x, y, z) in zip(wanted, cells.permute(1, 2, 0), strict=True):
        layers, layer = (z.clamp(-_HEIGHT, _HEIGHT) + _HEIGHT).unique(return_inverse=True)
        misfit = (colours[:, layers] - colour[:, None, None, None]).square().mean(0) / _MATCHING_COLOUR**2
        evidence = 2 * surface[0, layers] / (1 + misfit) - _CONFLICT * visible[0, layers]
        windows = pad(evidence, (border,) * 4).unfold(1, side, 1).unfold(2, side, 1)
        near = (torch.maximum(x.abs(), y.abs()) <= _SIGHT)[:, None, None]
        scores += near * windows[layer, x.clamp(-_SIGHT, _SIGHT) + _SIGHT, y.clamp(-_SIGHT, _SIGHT) + _SIGHT]
    scores = scores.view(-1, _HEADINGS, side, side)
    neighbours = max_pool2d(scores, 3, 1, 1)
    neighbours = torch.maximum(neighbours, torch.maximum(neighbours.roll(1, 1), neighbours.roll(-1, 1)))
    best = scores.where(scores == neighbours, -math.inf).flatten().topk(count).indices
    turn, x, y = torch.unravel_index(best, (len(axes), side, side))
    origins = centre + _CELL * torch.stack([x - _REACH, y - _REACH, 0 * x], 1)
    return Cameras.at(origins, axes[turn])


def _fuse(lens: Lens, keyframes: Keyframes, centre: Tensor) -> Tensor:
    """(5, z, x, y): each cell's colour, how surely a surface passes through it, and whether it was in plain sight."""
    across = _CELL * torch.arange(-_EXTENT, _EXTENT + 1).to(centre)
    upward = _CELL * torch.arange(-_HEIGHT, _HEIGHT + 1).to(centre)
    z, x, y = torch.meshgrid(upward, across, across, indexing="ij")
    cells = torch.stack([x, y, z]).flatten(1) + centre[:, None]
    size = keyframes.nearness.shape[-1]
    maps = torch.cat([resize(to_float(keyframes.images), size), keyframes.nearness[:, None]], 1)
    fused = cells.new_zeros(5, cells.shape[1])
    for frame, origin, axes in zip(maps, keyframes.origins, keyframes.axes, strict=True):
        points = axes.T @ (cells - origin[:, None])
        grid = 2 * lens.project(points.T)
        (inside,) = (torch.maximum(*grid.abs().unbind(-1)) < 1).nonzero(as_tuple=True)
        found = grid_sample(frame[None], grid[None, None, inside], padding_mode="border", align_corners=False)[0, :, 0]
        # In front of the surface this is above 0. It is measured in the cell's width, plus the depth's usual error.
        gap = (1 / found[3] - points[:, inside].square().sum(0).sqrt()) / (_SURFACE + 0.06 / found[3])
        surface = 1 / (1 + gap.square().square())
        before = fused[:, inside]
        seen = torch.cat([found[:3], surface[None]]).where(surface > before[3], before[:4])
        fused[:, inside] = torch.cat([seen, torch.maximum(before[4:], (2 + gap).clamp(0, 1))])
    return fused.view(5, *x.shape)
