"""Orients a camera by a picture's edges, most of which run along the three axes of a built room.

That needs no view in common with another picture, and no texture. It leaves open which of four walls the camera faces.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, normalize, pad

from ..body.camera import Lens, axes_looking, pixel_rays, quarter_rolls
from ..body.constants import constant
from ..body.poses import turn_angle, yaw_matrix
from ..core.images import resize, to_float
from ..world_models.reproject.keyframes import Keyframes
from .registration import is_distinct

_SIZE = 224  # pixels across
_WINDOW = 9  # pixels across a piece of edge
_STRIDE = 4
_MOST_EDGES = 600  # pieces in a picture
_FEW_EDGES = 300  # that every trial orientation is tried on
_FAINT = 3e-5  # squared slope of brightness, at which an edge counts half
_TOLERANCE = 0.03  # radians by which an edge may miss its axis
_RECENT = 4  # keyframes that give the room's axes
_PROMISING = 16  # of the trial orientations, which are refined
_STEPS = 8
_SAME_TURN = 0.15  # radians
_RIVALS = 2  # orientations that a goal's edges may suggest
_CHANCE = 0.05  # by how much the best orientation's fit stands out where a room has no axes
_CLEAR = 0.2  # and where it plainly has
_WEIGHT = 0.1 / _TOLERANCE**2  # of a piece of edge against a match; neighbouring pieces err alike


class Edges(NamedTuple):
    """P short pieces of straight edge."""

    normals: Tensor  # (P, 3) in the camera's frame, of the plane through its centre and each piece
    weights: Tensor  # (P,) from 0 to 1

    def fit(self, axes: Tensor, tolerance: float = _TOLERANCE) -> Tensor:
        """(S,): the share that runs along the room's axes, for cameras with `axes` (S, 3, 3) in the room's frame."""
        misses = (axes @ self.normals.T).square().amin(1)
        return (1 / (1 + misses / tolerance**2)) @ self.weights / (self.weights.sum() + 10)

    def normal_equations(self, axes: Tensor, tolerance: float = _TOLERANCE) -> tuple[Tensor, Tensor]:
        """The Hessians (S, 3, 3) and gradients (S, 3, 1) of their misses, by a turn in each camera's own frame."""
        misses = self.normals @ axes.mT
        nearest = misses.abs().argmin(2, keepdim=True)
        misses = misses.gather(2, nearest)
        jacobian = torch.linalg.cross(self.normals[None], axes.gather(1, nearest.expand(-1, -1, 3)))
        weighted = jacobian * self.weights[:, None] / (1 + (misses / tolerance).square()).square()
        return weighted.mT @ jacobian, weighted.mT @ misses


class Bearings(NamedTuple):
    """What a goal's edges say of its camera's axes, in the episode frame."""

    edges: Edges
    room: Tensor  # (3, 3) its axes as columns, the last upward
    trust: float  # from 0, where the keyframes' edges follow no axes, to 1
    axes: Tensor  # (S, 3, 3): the orientations that fit best

    def misfit(self, axes: Tensor) -> Tensor:
        """(S,): the share of the edges that cameras with `axes` (S, 3, 3) leave unexplained, and the best explains."""
        fits = self.edges.fit(self.room.T @ torch.cat([self.axes[:1], axes]))
        return self.trust * (fits[0] - fits[1:])

    def normal_equations(self, axes: Tensor) -> tuple[Tensor, Tensor]:
        """As for `Edges`, in the units of matches' variances."""
        hessians, gradients = self.edges.normal_equations(self.room.T @ axes)
        return self.trust * _WEIGHT * hessians, self.trust * _WEIGHT * gradients


def take_bearings(lens: Lens, keyframes: Keyframes, goal: Tensor) -> Bearings:
    """Of a `goal` (3, H, H), in the room that the newest `keyframes` show."""
    recent = keyframes.rows(slice(-_RECENT, None))
    newest = recent.axes[-1]
    quarters = quarter_rolls(newest[2])
    seen = [find_edges(lens, image) for image in recent.images]
    normals = torch.cat([edges.normals @ axes.T @ newest for edges, axes in zip(seen, recent.axes, strict=True)])
    pooled = Edges(normals, torch.cat([edges.weights for edges in seen]))
    in_room = find_orientations(pooled, quarters, up=newest[2])[0]
    room = newest @ in_room.T
    fits = pooled.fit(yaw_matrix(torch.arange(18).to(room) * math.pi / 36) @ in_room)
    trust = float(((fits[0] - fits.median() - _CHANCE) / (_CLEAR - _CHANCE)).clamp(0, 1))
    edges = find_edges(lens, goal)
    rivals = find_orientations(edges, quarters)[:_RIVALS]
    return Bearings(edges, room, trust, room @ _facing_each_wall(rivals).flatten(0, 1))


def find_edges(lens: Lens, image: Tensor) -> Edges:
    """The plainest in an `image` (3, H, H)."""
    grey = resize(to_float(image[None]), _SIZE).mean(1).sqrt()
    # One pass of a square blur would bend the slant of sharp edges towards the diagonals.
    smooth = avg_pool2d(avg_pool2d(pad(grey, (2, 2, 2, 2), "replicate"), 3, 1), 3, 1)
    down, across = torch.gradient(smooth[0])
    xx, xy, yy = _pool(torch.stack([across * across, across * down, down * down])).unbind(1)
    strength = torch.hypot(xx - yy, 2 * xy)
    straightness = strength / (xx + yy + 1e-6)
    # Pure black is where a redrawn or letterboxed picture ends, which is no edge of the room.
    is_inside = max_pool2d(-grey, _WINDOW + 6, _STRIDE, 3).flatten() < 0
    weights, pieces = (is_inside * straightness**8 * strength / (strength + _FAINT)).topk(_MOST_EDGES)
    middles, downward, rightward = constant(_piece_rays(lens), grey)[:, pieces]
    slants = torch.atan2(2 * xy, xx - yy)[pieces, None] / 2
    along = slants.cos() * downward - slants.sin() * rightward
    return Edges(normalize(torch.linalg.cross(middles, along), dim=1), weights)


def find_orientations(edges: Edges, quarters: int, up: Tensor | None = None) -> Tensor:
    """(S, 3, 3): a camera's likely axes in the room's frame, best first and each facing only one of the walls.

    It is rolled by about so many `quarters` of a turn, as when it is held on its side. `up` (3,) is in its frame.
    Edges may overrule that, since a lone photograph is only assumed to be level.
    """

    def doubt(axes: Tensor) -> Tensor:
        if up is None:
            return 0.4 * axes[:, 2, quarters % 2].square()  # it is seldom rolled much further
        strays = (axes[:, 2] - up).square().sum(1)
        return 0.2 * strays / (strays + 0.01) + 0.05 * strays

    rolls = torch.linspace(-0.3, 0.3, 7) + quarters * math.pi / 2
    pitches = torch.linspace(-0.5, 1.2, 18)
    axes = axes_looking(torch.cartesian_prod(rolls, pitches, torch.arange(12) * math.pi / 24).to(edges.normals))
    few = Edges(*(part[:: len(part) // _FEW_EDGES] for part in edges))
    axes = axes[(few.fit(axes, 2 * _TOLERANCE) - doubt(axes)).topk(_PROMISING).indices]
    damping = 0.3 * torch.eye(3).to(axes)
    for slack in torch.logspace(1, 0, _STEPS, base=3).tolist():
        hessians, gradients = edges.normal_equations(axes, slack * _TOLERANCE)
        axes = axes @ roma.rotvec_to_rotmat(-torch.linalg.solve(hessians + damping, gradients)[..., 0])
    axes = axes[(edges.fit(axes) - doubt(axes)).argsort(descending=True)]
    gaps = turn_angle(_facing_each_wall(axes).mT[:, None] @ axes[:, None]).amin(2)
    return axes[is_distinct(gaps, _SAME_TURN)]


def _facing_each_wall(axes: Tensor) -> Tensor:
    """(S, 3, 3) in the room's frame -> (S, 4, 3, 3), a quarter turn apart."""
    return yaw_matrix(torch.arange(4).to(axes) * math.pi / 2) @ axes[:, None]


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _piece_rays(lens: Lens) -> Tensor:
    """(3, pieces, 3): the ray through each piece's middle, and how it changes for a pixel down and to the right."""
    rays = pixel_rays(lens, _SIZE).permute(2, 0, 1)
    return torch.stack([_pool(part) for part in (rays, *torch.gradient(rays, dim=(1, 2)))])


def _pool(maps: Tensor) -> Tensor:
    """(C, _SIZE, _SIZE) -> (pieces, C)."""
    return avg_pool2d(maps, _WINDOW, _STRIDE).flatten(1).T
