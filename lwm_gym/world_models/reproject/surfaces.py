"""The surfaces that keyframes show, as small discs. They come from predicted depth alone, never from the room."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from ...body.camera import Lens
from .keyframes import Keyframes

_FARTHEST = 5.0  # metres; predicted depth is too rough beyond it
_GRAZING = 0.35  # the least cosine between a ray and a normal; below it lie the false slopes round an object's outline
_UPRIGHT = 0.7  # the most z in the normal of a wall
_SEEN_THROUGH = 1.1  # times a disc's range, which a nearer frame must see to overrule it
_BLOCK = ((0, 0), (0, 1), (1, 1), (1, 0))  # rows and columns, going round


@torch.no_grad()
def find_discs(lens: Lens, keyframes: Keyframes) -> np.ndarray:
    """(D, 7) in the episode frame: each disc's centre in metres, unit normal towards its camera, and radius in metres.

    A disc stands for 2 × 2 cells of an observed frame. Imagined frames have no depth of their own, and give none.
    """
    observed = keyframes.rows((~keyframes.imagined).nonzero()[:, 0].tolist())
    side = observed.nearness.shape[-1]
    grid = torch.cat([observed.points.mT.unflatten(1, (side, side)), observed.usable[..., None]], -1)
    corners = torch.stack([grid[:, row : side - 1 + row : 2, column : side - 1 + column : 2] for row, column in _BLOCK])
    points, usable = corners.flatten(2, 3).split([3, 1], -1)  # (4, M, B, .)
    centres = points.mean(0)
    diagonals = points[2:] - points[:2]
    normals = normalize(torch.linalg.cross(diagonals[1], diagonals[0]), dim=-1)
    rays = observed.origins[:, None] - centres
    ranges = rays.norm(dim=-1)
    facing = (normals * rays).sum(-1) / ranges
    kept = (usable.amin(0)[..., 0] > 0.5) & (ranges < _FARTHEST) & (facing.abs() > _GRAZING)
    normals = _straightened(normals * facing.sign()[..., None])
    discs = torch.cat([centres, normals, diagonals.norm(dim=-1, keepdim=True).amax(0)], -1)[kept]
    return discs[~_seen_through(lens, observed, discs[:, :3], ranges[kept])].double().cpu().numpy()


def _straightened(normals: Tensor) -> Tensor:
    """Normals (..., 3) made level or vertical, or a body would climb a wall whose predicted depth leans."""
    upright = normals[..., 2:].abs() < _UPRIGHT
    return normalize(normals * torch.cat([upright, upright, ~upright], -1), dim=-1)


def _seen_through(lens: Lens, keyframes: Keyframes, centres: Tensor, ranges: Tensor) -> Tensor:
    """(D,) bool: which `centres` (D, 3), seen from `ranges` (D,) metres, a nearer keyframe shows to be empty air."""
    points = keyframes.axes.mT @ (centres.T - keyframes.origins[..., None])  # (M, 3, D)
    distances = points.square().sum(1).sqrt()
    guards = torch.stack([keyframes.nearness, keyframes.usable], 1)
    nearness, usable = grid_sample(guards, 2 * lens.project(points.mT)[:, None], align_corners=False)[:, :, 0].unbind(1)
    return ((usable > 0.99) & (distances < ranges) & (_SEEN_THROUGH * distances * nearness < 1)).any(0)
