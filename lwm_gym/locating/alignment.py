"""Finds the head rotation between two fisheye images: a coarse search, then Gauss-Newton steps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..body.camera import Lens, pixel_rays
from ..body.constants import constant
from ..core.batched import Batched
from ..core.images import resize

SIZE = 32
"""Pixels across an aligned image."""
_COARSE = 12
_STEPS = ((16, 0.15), (16, 0.1), (SIZE, 0.08))  # the image size, and the residual beyond which a pixel counts less
_LEAST_OVERLAP = 0.3
_ANGLE_WEIGHT = 0.003  # per squared radian, which settles ties between blank walls
_LOST_WEIGHT = 0.004  # squared error, per share of the image that has no counterpart


@dataclass(frozen=True)
class Pyramid(Batched):
    """Images (N, 3, ., .) in [0, 1], at the three sizes that aligning uses."""

    fine: Tensor
    half: Tensor
    coarse: Tensor

    def at(self, size: int) -> Tensor:
        """The level that is `size` across."""
        return {SIZE: self.fine, SIZE // 2: self.half, _COARSE: self.coarse}[size]


def make_pyramid(images: Tensor) -> Pyramid:
    """Of images (N, 3, H, W) in [0, 1]."""
    fine = resize(images, SIZE)
    return Pyramid(fine, resize(fine, SIZE // 2), resize(fine, _COARSE))


class Alignment(NamedTuple):
    """Images, and a goal that is turned to match each."""

    images: Tensor  # (N, 3, SIZE, SIZE) in [0, 1]
    goals: Tensor  # (N, 3, SIZE, SIZE): the goal as each image's camera would see it, had it only turned
    overlap: Tensor  # (N, 1, SIZE, SIZE): 1 where the goal covers the pixel, falling to 0 at its edge
    turn: Tensor  # (N, 3) rotation vector in radians, about the camera's x (right), y (down) and z (forward)


def _lookup(lens: Lens, rotations: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Where the pixels of cameras turned by `rotations` (N, 3, 3) fall: a grid (N, S, S, 2), and overlap (N, S, S)."""
    rays = constant(pixel_rays(lens, size), rotations).view(-1, 3)
    grid = 2 * lens.project((rotations @ rays.T).mT).unflatten(1, (size, size))
    return grid, ((1 - torch.maximum(*grid.abs().unbind(-1))) * size / 2 + 0.5).clamp(0, 1)


def _sample(goals: Tensor, grid: Tensor) -> Tensor:
    return grid_sample(goals.expand(len(grid), -1, -1, -1), grid, padding_mode="border", align_corners=False)


@lru_cache(maxsize=8)
def _views(lens: Lens, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """V trial rotations (V, 3, 3), with the lookups (V, P, 2), pixel weights (V, P) and penalties (V,) of each."""
    with torch.inference_mode(False):
        pitch, yaw, roll = (0.13 * torch.arange(-n, n + 1, device=device) for n in (5, 9, 3))
        turns = torch.cartesian_prod(pitch, yaw, 1.5 * roll)
        # A wearer who looks down and turns about the vertical rolls the camera too, so roll goes with yaw.
        turns = turns[(turns[:, 2] - 0.4 * turns[:, 1]).abs() < 0.3]
        rotations = roma.rotvec_to_rotmat(turns)
        grid, overlap = _lookup(lens, rotations, _COARSE)
        share = overlap.mean((1, 2))
        penalty = _ANGLE_WEIGHT * turns.square().sum(1) + _LOST_WEIGHT * (1 - share)
        weights = overlap.flatten(1) / (3 * overlap.sum((1, 2))[:, None]).clamp_min(1)
        kept = share > min(_LEAST_OVERLAP, float(share.max()) / 2)
        return rotations[kept], grid.flatten(1, 2)[kept], weights[kept], penalty[kept]


@lru_cache(maxsize=8)
def _flow(lens: Lens, size: int) -> Tensor:
    """(3, 2, S, S): how far each pixel moves along x and y, in pixels per radian of turn about each axis."""
    with torch.inference_mode(False):
        nudges = roma.rotvec_to_rotmat(0.01 * torch.cat([torch.eye(3), -torch.eye(3)]))
        ahead, behind = _lookup(lens, nudges, size)[0].chunk(2)
        return ((ahead - behind) / 0.02 * size / 2).permute(0, 3, 1, 2).contiguous()


def _search(lens: Lens, images: Tensor, goal: Tensor) -> Tensor:
    """(N, 3, 3): the best trial rotation for each coarse image. All N × V masked distances are two matrix products."""
    rotations, grid, weights, penalty = _views(lens, images.device)
    views = _sample(goal, grid[None])[0].transpose(0, 1)  # (V, 3, P)
    small = images.flatten(2)
    weighted = views * weights[:, None]
    errors = small.square().sum(1) @ weights.T - 2 * small.flatten(1) @ weighted.flatten(1).T
    return rotations[(errors + (weighted * views).sum((1, 2)) + penalty).argmin(1)]


def align(lens: Lens, images: Pyramid, goal: Pyramid) -> Alignment:
    """Turn `goal`, one for all or one apiece, to match each of `images`."""
    groups = zip(images.coarse.detach().chunk(len(goal)), goal.coarse.split(1), strict=True)
    rotations = torch.cat([_search(lens, *group) for group in groups])
    for size, tolerance in _STEPS:
        small = images.at(size)
        flow = constant(_flow(lens, size), small)
        grid, overlap = _lookup(lens, rotations, size)
        warped = _sample(goal.at(size), grid)
        residual = small - warped
        down, across = torch.gradient(small + warped, spacing=2, dim=(2, 3))
        jacobian = (across[:, None] * flow[:, :1] + down[:, None] * flow[:, 1:]).flatten(2)  # (N, 3, 3 * S * S)
        weights = overlap / (1 + residual.square().sum(1) / tolerance**2)
        weighted = jacobian * weights.flatten(1).repeat(1, 3)[:, None]
        damping = 2e-3 * size**2 * torch.eye(3, device=small.device)
        step = torch.linalg.solve(weighted @ jacobian.mT + damping, weighted @ residual.flatten(1)[..., None])
        rotations = rotations @ roma.rotvec_to_rotmat(step[..., 0].clamp(-0.15, 0.15))
    grid, overlap = _lookup(lens, rotations, SIZE)
    return Alignment(images.fine, _sample(goal.fine, grid), overlap[:, None], roma.rotmat_to_rotvec(rotations))
