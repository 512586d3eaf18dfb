"""The network that guesses a room's four walls, floor and ceiling from patches.

It mixes colours that it has seen in place of making its own, and treats all walls alike, so it learns in minutes.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ...body.constants import constant
from .patches import Patches

WALLS = 4
SCALES = 4
"""Grids, 2 to 16 cells across, on which what is seen of a surface tints the rest of it."""
_WIDTH = 32  # features of a patch
_WALL_WIDTH = 16  # features of a patch, as one wall sees it
_ROOM_WIDTH = 64
_PALETTE = 5  # colours that are picked from the whole room
_WALL_PALETTE = 2  # and for each wall
_LEVEL_NORMALS = torch.tensor([[0.0, 0, -1], [0, 0, 1]])


class Room(NamedTuple):
    """A box round each of N cameras. Its six faces are four walls, the floor and the ceiling."""

    normals: Tensor  # (N, 6, 3) outwards, with the episode frame's axes
    log_distances: Tensor  # (N, 6) of metres from the camera
    doubts: Tensor  # (N, 6) the usual error of those
    colours: Tensor  # (N, 10, 3): each wall's at its foot, each wall's at its top, the floor's and the ceiling's


def _mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.SiLU())))


def _attend(scores: Tensor, standing: Tensor) -> Tensor:
    """Scores (..., P, K) -> (..., K, P): K sets of weights over the patches."""
    return (3 * scores + standing).mT.softmax(-1)


def _mix(outputs: Tensor, palette: Tensor) -> Tensor:
    """`outputs` (..., C, 3 + K) -> (..., C, 3): mixtures of the `palette` (..., K, 3), each with a small shift."""
    return (2 * outputs[..., 3:]).softmax(-1) @ palette + 0.15 * outputs[..., :3]


class RoomNet(nn.Module):
    """Patches -> `Room`."""

    def __init__(self) -> None:
        super().__init__()
        self.patch = _mlp(12, _WIDTH, _WIDTH)
        self.pick = nn.Linear(_WIDTH, _PALETTE + 1)
        self.whole = _mlp(_PALETTE * (_WIDTH + 3), _ROOM_WIDTH, _ROOM_WIDTH)
        self.wall_patch = nn.Linear(_WIDTH, _WALL_WIDTH)
        self.wall_place = nn.Linear(6, _WALL_WIDTH)
        self.wall_pick = nn.Linear(_WALL_WIDTH, _WALL_PALETTE)
        self.wall = _mlp(_ROOM_WIDTH + 3 * _WALL_PALETTE * (_WALL_WIDTH + 4), 2 * _ROOM_WIDTH, _ROOM_WIDTH)
        self.wall_head = nn.Linear(_ROOM_WIDTH, 2 + 2 * (3 + _PALETTE + _WALL_PALETTE))
        self.level_head = nn.Linear(2 * _ROOM_WIDTH, 2 * (2 + 3 + _PALETTE))
        self.reluctance = nn.Parameter(torch.tensor([0.0, -0.3, -0.8, -1.3]).repeat(3))
        """For walls, floor and ceiling at each scale: a fifth of the log of the seen share that tints a cell half."""

    def forward(self, patches: Patches) -> Room:
        """Turning the patches about the vertical turns the room with them."""
        features = self.patch(_describe(patches))
        weights, squareness = _attend(self.pick(features), patches.standing).split(_PALETTE, 1)
        palette = weights @ patches.colours
        whole = self.whole(torch.cat([weights @ features, 4 * palette - 2], 2).flatten(1))
        normals = _wall_normals(patches.normals, squareness)
        walls, wall_palettes = self._read_walls(patches, features, normals.detach(), whole)
        wall_shapes, wall_colours = self.wall_head(walls).tensor_split([2], 2)
        levels = self.level_head(torch.cat([whole, walls.mean(1)], 1)).unflatten(1, (2, -1))
        palettes = torch.cat([palette[:, None].expand(-1, WALLS, -1, -1), wall_palettes], 2)
        wall_colours = _mix(wall_colours.unflatten(2, (2, -1)), palettes).transpose(1, 2).flatten(1, 2)
        log_distances = torch.cat([1 + 0.5 * wall_shapes[..., 0], 0.2 + 0.3 * levels[..., 0]], 1).clamp(-3, 3)
        doubts = torch.cat([wall_shapes[..., 1], levels[..., 1]], 1).sub(1.5).sigmoid()
        normals = torch.cat([normals, constant(_LEVEL_NORMALS, normals).expand(len(normals), -1, -1)], 1)
        return Room(normals, log_distances, doubts, torch.cat([wall_colours, _mix(levels[..., 2:], palette)], 1))

    def _read_walls(self, patches: Patches, features: Tensor, normals: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
        """The features (N, 4, .) and the palette (N, 4, ., 3) of the walls with `normals` (N, 4, 3)."""
        ahead = normals @ patches.places.mT
        facing = normals @ patches.normals.mT
        log_ahead = ahead.clamp_min(0.3).log()
        bearing = ahead / _ranges(patches).mT
        # The next wall's normal runs along this one.
        place = (ahead / 2, ahead.roll(1, 1).abs() / 2, 2 * bearing, 2 * facing, facing.roll(1, 1).abs(), log_ahead)
        features = silu(self.wall_place(torch.stack(place, 3)) + self.wall_patch(features)[:, None])
        weights = _attend(self.wall_pick(features), patches.standing[:, None])
        palettes = weights @ patches.colours[:, None]
        own = torch.cat([weights @ features, 4 * palettes - 2, weights @ log_ahead[..., None]], 3).flatten(2)
        beside = (own.roll(1, 1) + own.roll(-1, 1)) / 2
        return self.wall(torch.cat([whole[:, None].expand(-1, WALLS, -1), own, beside, own.roll(2, 1)], 2)), palettes


def _ranges(patches: Patches) -> Tensor:
    return patches.places.square().sum(2, keepdim=True).clamp_min(0.01).sqrt()


def _describe(patches: Patches) -> Tensor:
    """(N, P, 12): what is true of each patch whichever way the room faces."""
    ranges = _ranges(patches)
    height = patches.places[..., 2:]
    upward = patches.normals[..., 2:]
    plane = (patches.normals * patches.places).sum(2, keepdim=True) / 3
    heights = (height, 2 * height / ranges, (2 * height).sin(), (2 * height).cos())
    slopes = (upward, 2 * upward.abs() - 1)
    return torch.cat([4 * patches.colours - 2, patches.standing.exp(), ranges.log(), plane, *heights, *slopes], 2)


def _wall_normals(normals: Tensor, weights: Tensor) -> Tensor:
    """(N, 4, 3): the four directions at right angles that `normals` (N, P, 3) favour, by `weights` (N, 1, P)."""
    x, y, _ = normals.unbind(2)
    cosine = x * x - y * y  # of twice the angle; at four times, all four walls agree
    sine = 2 * x * y
    mean = weights @ torch.stack([cosine * cosine - sine * sine, 2 * cosine * sine], 2)
    heading = torch.atan2(mean[..., 1], mean[..., 0] + 1e-6) / WALLS
    headings = heading + torch.arange(WALLS, device=normals.device) * (math.tau / WALLS)
    return pad(torch.stack([headings.cos(), headings.sin()], 2), (0, 1))
