"""The surfaces that keyframes show, as small discs. They come from predicted depth alone, never from the room."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ...body.camera import Lens
from .keyframes import Keyframes

_FARTHEST = 5.0  # metres; predicted depth is too rough beyond it
_GRAZING = 0.35  # the least cosine between a ray and a normal; below it lie the false slopes round an object's outline
_UPRIGHT = 0.7  # the most z in the normal of a wall
_SEEN_THROUGH = 1.1  # times a disc's range, which a nearer frame must see to overrule it
_BLOCK = ((0, 0), (0, 1), (1, 1), (1, 0))  # rows and columns, going round


@torch.no_grad()
def find_discs(lens: Lens, observed: Keyframes, groups: int) -> list[np.ndarray]:
    """(D, 7) for each of so many equal `groups` of frames, in the episode frame.

    A row is a disc's centre in metres, its unit normal towards its camera, and its radius in metres. A disc stands for
    2 × 2 cells of an observed frame. Imagined frames have no depth of their own, and must not be among them.
    """
    side = observed.nearness.shape[-1]
    grid = torch.cat([observed.points.unflatten(2, (side, side)), observed.usable[:, None]], 1)
    corners = torch.stack(
        [grid[..., row : side - 1 + row : 2, column : side - 1 + column : 2] for row, column in _BLOCK]
    )
    points, usable = corners.flatten(3).split([3, 1], 2)  # (4, M, ., B)
    centres = points.mean(0)
    diagonals = points[2:] - points[:2]
    normals = unit(torch.linalg.cross(diagonals[1], diagonals[0], dim=1))
    rays = observed.origins[..., None] - centres
    ranges = _lengths(rays)
    facing = (normals * rays).sum(1, keepdim=True) / ranges
    kept = (usable.amin(0) > 0.5) & (ranges < _FARTHEST) & (facing.abs() > _GRAZING)
    discs = torch.cat([centres, _straightened(normals * facing.sign()), _lengths(diagonals).amax(0), ranges, kept], 1)
    discs = discs.unflatten(0, (groups, -1)).transpose(1, 2).flatten(2)  # (groups, 9, D)
    discs[:, 8] *= ~_seen_through(lens, observed, discs[:, :3], discs[:, 7])
    return [group[:7, group[8] > 0].T.astype(float, order="C") for group in discs.cpu().numpy()]


def _lengths(vectors: Tensor) -> Tensor:
    """(..., 3, P) -> (..., 1, P)."""
    return vectors.square().sum(-2, keepdim=True).sqrt()


def unit(vectors: Tensor) -> Tensor:
    """Vectors (..., 3, P), each made of length 1."""
    return vectors / _lengths(vectors).clamp_min(1e-12)


def _straightened(normals: Tensor) -> Tensor:
    """Normals (M, 3, B) made level or vertical, or a body would climb a wall whose predicted depth leans."""
    upright = normals[:, 2:].abs() < _UPRIGHT
    return unit(normals * torch.cat([upright, upright, ~upright], 1))


def _seen_through(lens: Lens, keyframes: Keyframes, centres: Tensor, ranges: Tensor) -> Tensor:
    """(G, D) bool: the `centres` (G, 3, D), seen from `ranges` (G, D) metres, that a nearer frame shows to be air."""
    each = len(keyframes) // len(centres)
    points = keyframes.axes.mT @ (centres.repeat_interleave(each, 0) - keyframes.origins[..., None])  # (M, 3, D)
    distances = _lengths(points)[:, 0]
    guards = torch.stack([keyframes.nearness, keyframes.usable], 1)
    nearness, usable = grid_sample(guards, 2 * lens.project(points.mT)[:, None], align_corners=False)[:, :, 0].unbind(1)
    behind = ((usable > 0.99) & (_SEEN_THROUGH * distances * nearness < 1)).unflatten(0, (-1, each))
    return (behind & (distances.view_as(behind) < ranges[:, None])).any(1)
