"""Finds the head rotation between two images: a coarse search, then Gauss-Newton steps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..body.camera import Lens, pixel_rays
from ..body.constants import constant
from ..body.poses import euler_to_matrix
from ..core.batched import Batched
from ..core.images import resize

SIZE = 32
"""Pixels across an aligned image."""
_COARSE = 12
_EYE = torch.eye(3)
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
    turn: Tensor  # (N, 3, 3): the axes of each image's camera, in the goal's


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
        # Every lens has the default's trials, scaled to its view, so that the goals of several make one batch.
        turns = turns[_lookup(Lens(), roma.rotvec_to_rotmat(turns), _COARSE)[1].mean((1, 2)) > _LEAST_OVERLAP]
        turns = turns * min(1, Lens().focal / lens.focal)
        rotations = roma.rotvec_to_rotmat(turns)
        grid, overlap = _lookup(lens, rotations, _COARSE)
        penalty = _ANGLE_WEIGHT * turns.square().sum(1) + _LOST_WEIGHT * (1 - overlap.mean((1, 2)))
        weights = overlap.flatten(1) / (3 * overlap.sum((1, 2))[:, None]).clamp_min(1)
        return rotations, grid.flatten(1, 2), weights, penalty


@lru_cache(maxsize=8)
def _flow(lens: Lens, size: int) -> Tensor:
    """(3, 2, S, S): how far each pixel moves along x and y, in pixels per radian of turn about each axis."""
    with torch.inference_mode(False):
        nudges = roma.rotvec_to_rotmat(0.01 * torch.cat([torch.eye(3), -torch.eye(3)]))
        ahead, behind = _lookup(lens, nudges, size)[0].chunk(2)
        return ((ahead - behind) / 0.02 * size / 2).permute(0, 3, 1, 2).contiguous()


@lru_cache(maxsize=8)
def _slopes(size: int) -> Tensor:
    """(S, S): takes half the slope down a picture, in one operation where `torch.gradient` has a dozen."""
    with torch.inference_mode(False):
        return torch.gradient(torch.eye(size), spacing=2, dim=0)[0]


@dataclass(frozen=True)
class Target(Batched):
    """B goals, with what the search for a rotation needs of each."""

    pyramid: Pyramid
    views: Tensor  # (B, 3, V, P): the goal as each trial rotation shows it, times the weights of its pixels
    floors: Tensor  # (B, V): the part of each trial's error that no image changes


def make_target(lens: Lens, goals: Tensor) -> Target:
    """Of goal images (B, 3, H, W) in [0, 1]."""
    pyramid = make_pyramid(goals)
    _, grid, weights, penalty = _views(lens, goals.device)
    # As channels of one picture, the goals share the work of a lookup.
    seen = _sample(pyramid.coarse.flatten(0, 1)[None], grid[None].to(goals)).view(len(goals), 3, *weights.shape)
    floors = [(view.square().sum(0) * weights).sum(1) + penalty for view in seen]  # one at a time stays in the cache
    return Target(pyramid, seen.mul_(weights), torch.stack(floors))


def _search(lens: Lens, images: Tensor, goal: Target) -> Tensor:
    """(N, 3, 3): the best trial rotation for each coarse image. All N × V masked distances are two matrix products."""
    rotations, _, weights, _ = _views(lens, images.device)
    small = images.flatten(2)
    likeness = (small.unflatten(0, (len(goal.views), -1)).transpose(1, 2) @ goal.views.mT).sum(1).flatten(0, 1)
    return rotations[(small.square().sum(1) @ weights.T.to(small) - 2 * likeness + goal.floors).argmin(1)].to(small)


def align(lens: Lens, images: Pyramid, target: Target) -> Alignment:
    """Turn the goal, one for all or one apiece, to match each of `images`."""
    goal = target.pyramid
    rotations = _search(lens, images.coarse.detach(), target)
    for size, tolerance in _STEPS:
        small = images.at(size)
        flow = constant(_flow(lens, size), small)
        grid, overlap = _lookup(lens, rotations, size)
        warped = _sample(goal.at(size), grid)
        residual = small - warped
        both = small + warped
        slopes = constant(_slopes(size), both)
        down = slopes @ both
        across = both @ slopes.T
        jacobian = (across[:, None] * flow[:, :1] + down[:, None] * flow[:, 1:]).flatten(2)  # (N, 3, 3 * S * S)
        weights = overlap / (1 + residual.square().sum(1) / tolerance**2)
        weighted = jacobian * weights.flatten(1).repeat(1, 3)[:, None]
        damping = 2e-3 * size**2 * constant(_EYE, small)
        step = torch.linalg.solve_ex(weighted @ jacobian.mT + damping, weighted @ residual.flatten(1)[..., None])[0]
        rotations = rotations @ euler_to_matrix(step[..., 0].clamp(-0.15, 0.15))  # small turns commute
    grid, overlap = _lookup(lens, rotations, SIZE)
    return Alignment(images.fine, _sample(goal.fine, grid), overlap[:, None], rotations)
