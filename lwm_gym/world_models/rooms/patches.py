"""The small pieces of surface that a room is guessed from."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..reproject.keyframes import Sources
from ..reproject.surfaces import unit
from .scaling import rescale

_SIDE = 8  # patches across a keyframe
_UNUSABLE = -8.0
_ABSENT = -1e4


class Patches(NamedTuple):
    """P patches for each of N cameras. Vectors have the episode frame's axes."""

    colours: Tensor  # (N, P, 3) in [0, 1]
    places: Tensor  # (N, P, 3) metres from the camera
    normals: Tensor  # (N, P, 3) towards the keyframe that saw it
    standing: Tensor  # (N, P, 1) the log of how much it counts, 0 or less


def find_patches(sources: Sources) -> Patches:
    """Of the keyframes that each camera's view is drawn from."""
    keyframes, chosen, origins, _ = sources
    grid = rescale(keyframes.points.unflatten(2, keyframes.nearness.shape[1:]), 2 * _SIDE)
    diagonals = grid[..., 1::2, ::2] - grid[..., ::2, 1::2], grid[..., 1::2, 1::2] - grid[..., ::2, ::2]
    normals = unit(torch.linalg.cross(*diagonals, dim=1).flatten(2)).unflatten(2, (_SIDE, _SIDE))
    colours = rescale(keyframes.images.to(grid), _SIDE) / 255
    standing = _UNUSABLE * (1 - rescale(keyframes.usable[:, None], _SIDE))
    table = torch.cat([colours, rescale(grid, _SIDE), normals, standing], 1).flatten(2).mT
    colours, places, normals, standing = table[chosen.clamp_min(0)].flatten(1, 2).split(3, 2)
    absent = (chosen < 0).repeat_interleave(_SIDE**2, 1)[..., None]
    return Patches(colours, places - origins[:, None], normals, standing.masked_fill(absent, _ABSENT))
