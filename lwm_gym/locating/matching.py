"""Finds a real picture's camera, whatever its exposure: roughly by descriptors and edges, then by its texture."""

import math
from collections.abc import Callable
from dataclasses import replace

import roma
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, normalize, pad

from ..body.camera import Lens, pixel_rays
from ..body.poses import STANDING, turn_angle
from ..core.images import resize
from ..world_models.reproject.depth import DepthModel
from ..world_models.reproject.keyframes import Keyframes
from ..world_models.reproject.memory import Memory, gather_sources, join_frames
from ..world_models.reproject.parallax import texture
from ..world_models.reproject.warping import Views, warp
from .edges import Bearings, take_bearings
from .locate import Located
from .registration import Cameras, is_distinct
from .resection import Matches, resect, support

_MOST_MATCHES = 192
_LEAST_LIKENESS = 0.3
_PATCH_ERROR = 0.04  # picture widths
_TRIALS = 384
_PROMISING = 32  # of the trials, which are refined
_FINALISTS = 4  # of those, which go into the first round
_EDGE_FINALISTS = 2  # and of the orientations that edges suggest
_EDGE_TRIALS = 48  # places for each of those orientations
_EDGE_EVIDENCE = 0.15  # lost by a camera that explains none of the edges
_EDGE_SUPPORT = 30.0  # the same, in matches
_TURN_SUPPORT = 5.0  # matches lost per squared radian from the expected orientation
_ROUNDS = ((48, 4), (48, 2), (96, 2), (96, 2))  # pixels across, and the cameras that are kept after it
_CELLS = 12  # across a picture, each of which is matched as a block
_RADIUS = 4  # pixels that a block is moved by
_SHARPNESS = 25.0
_SEARCH_CALLS = 64  # what the encoder and the trials count as, in model calls


@torch.no_grad()
def locate_by_matching(
    model: DepthModel, memory: Memory, goal: Tensor, here: Tensor, guesses: Cameras, doubt: Callable[[Tensor], Tensor]
) -> Located:
    """As `locate`, for a `model` with an encoder. The first of `guesses` is where the camera is expected."""
    lens = memory.lens
    observed = join_frames(memory.observed)
    log_depth, descriptors = model.estimate(goal[None], STANDING[None].to(here), lens)
    matches, patches = _match_descriptors(observed, descriptors[0])
    bearings = take_bearings(lens, observed, goal)
    expected = guesses.origins[0]
    side = descriptors.shape[-1]
    seen = (pixel_rays(lens, side).to(here).view(-1, 3) * resize(log_depth, side).exp().view(-1, 1))[patches]

    drawn = Cameras.join([_draw_cameras(seen, matches), guesses])
    drawn = drawn.rows(support(lens, drawn, matches, expected).topk(_PROMISING).indices)
    drawn = resect(lens, drawn, matches, bearings, expected, 8)
    drawn = _distinct(drawn, support(lens, drawn, matches, expected), _FINALISTS)
    oriented = _place_cameras(lens, bearings.axes, seen, matches, expected)
    oriented = resect(lens, oriented, matches, bearings, expected, 8)
    supports = support(lens, oriented, matches, expected)
    cameras = Cameras.join([drawn, _distinct(oriented, supports, _EDGE_FINALISTS)])
    calls = _SEARCH_CALLS
    for size, kept in _ROUNDS:
        cameras = resect(lens, cameras, _match_blocks(memory, cameras, goal, size), bearings, expected, 5)
        agreed = support(lens, cameras, matches, expected) / side**2
        doubts = doubt(cameras.origins) + _EDGE_EVIDENCE * bearings.misfit(cameras.axes)
        evidence = _agreement(memory, cameras, goal) + agreed - doubts
        calls += math.ceil(len(evidence) * (1 + (size / 64) ** 2))
        evidence, rows = evidence.topk(min(len(evidence), kept))
        cameras = cameras.rows(rows)
    return Located(cameras, evidence, calls, _guess(bearings, oriented.axes, supports, guesses.rows(slice(1))))


def _guess(bearings: Bearings, axes: Tensor, supports: Tensor, expected: Cameras) -> Cameras:
    """The one `expected` camera, turned to the likeliest of `axes` (S, 3, 3), which have `supports` (S,).

    Even between views that do not overlap, like things are likelier to face the same way than not.
    """
    if not bearings.trust:
        return expected
    turns = turn_angle(expected.axes.mT @ axes)
    scores = supports - _EDGE_SUPPORT * bearings.misfit(axes) - _TURN_SUPPORT * turns.square()
    return expected._replace(axes=axes[scores.argmax(0, keepdim=True)])


def _patch_places(side: int, like: Tensor) -> Tensor:
    """(side × side, 2): the middles of so many cells across a picture."""
    ticks = (torch.arange(side).to(like) + 0.5) / side - 0.5
    return torch.cartesian_prod(ticks, ticks).flip(1)


def _match_descriptors(keyframes: Keyframes, descriptors: Tensor) -> tuple[Matches, Tensor]:
    """The patches of a goal's `descriptors` (C, s, s) that have a twin in a keyframe; and those patches' numbers."""
    side = descriptors.shape[-1]
    places = _patch_places(side, descriptors)
    every = torch.cat([descriptors[None], keyframes.descriptors]).flatten(2)
    every = normalize(every - every.mean((0, 2), keepdim=True), dim=1)  # what the whole room shares tells nothing
    likeness = every[0].T @ every[1:]  # (M, goal patches, keyframe patches)
    peaks, twins = likeness.max(2)
    returned = likeness.argmax(1).gather(1, twins)
    mutual = (places[returned] - places).abs().amax(-1) < 1.5 / side
    # A patch lies between its twin and whichever of that one's neighbours are nearly as like it.
    nearby = (places[twins][:, :, None] - places).abs().amax(-1) < 1.5 / side
    found = (20 * likeness).masked_fill(~nearby, -math.inf).softmax(2) @ places
    cells = keyframes.nearness.shape[-1]
    maps = keyframes.points.unflatten(2, (cells, cells))
    points = grid_sample(maps, 2 * found[:, None], padding_mode="border", align_corners=False)[:, :, 0].mT
    weights, frames = (((peaks - _LEAST_LIKENESS) / (1 - _LEAST_LIKENESS)).clamp_min(0) * mutual).max(0)
    weights, patches = weights.topk(_MOST_MATCHES)
    precisions = (torch.eye(2).to(places) / _PATCH_ERROR**2).expand(1, len(patches), 2, 2)
    return Matches(points[frames[patches], patches][None], places[patches][None], precisions, weights[None]), patches


def _draw_cameras(seen: Tensor, matches: Matches) -> Cameras:
    """Each from three matches, whose points lie at `seen` (P, 3) from the goal's camera, up to a scale."""
    chances = (matches.weights.cpu() + 1e-4).expand(_TRIALS, -1)
    picks = chances.multinomial(3, generator=torch.Generator().manual_seed(0)).to(seen.device)
    local = seen[picks]
    points = matches.points[0, picks]
    axes, _, scales = roma.rigid_points_registration(local, points, compute_scaling=True)
    scales = scales.nan_to_num(1).clamp(0.5, 1.5)[:, None]
    return Cameras.at(points.mean(1) - scales * (axes @ local.mean(1)[..., None])[..., 0], axes)


def _place_cameras(lens: Lens, axes: Tensor, seen: Tensor, matches: Matches, expected: Tensor) -> Cameras:
    """For each of `axes` (S, 3, 3), the best of the places that single matches give. `seen` is as above."""
    origins = matches.points[0, :_EDGE_TRIALS] - seen[:_EDGE_TRIALS] @ axes.mT
    cameras = Cameras.at(origins.flatten(0, 1), axes.repeat_interleave(_EDGE_TRIALS, 0))
    best = support(lens, cameras, matches, expected).view(len(axes), -1).argmax(1)
    return cameras.rows(best + _EDGE_TRIALS * torch.arange(len(axes), device=best.device))


def _distinct(cameras: Cameras, scores: Tensor, count: int) -> Cameras:
    """The best, without those that are nearly the same as a better one."""
    cameras = cameras.rows(scores.argsort(descending=True))
    flat = torch.cat([cameras.origins, cameras.axes.flatten(1)], 1)
    return cameras.rows(is_distinct(torch.cdist(flat, flat), 0.1).nonzero()[:count, 0])


def _look(memory: Memory, cameras: Cameras, size: int) -> Views:
    keyframes, *rest = gather_sources([memory], cameras.origins[:, None].contiguous(), cameras.axes[:, None])
    return warp(memory.lens, replace(keyframes, images=resize(keyframes.images, size)), *rest)


def _agreement(memory: Memory, cameras: Cameras, goal: Tensor, size: int = 48) -> Tensor:
    """(S,): the correlation of the goal's texture with what each camera would see, times the share that is known."""
    views = _look(memory, cameras, size)
    return (texture(views.colours) * views.known * texture(resize(goal, size)[None])).mean((1, 2, 3))


def _match_blocks(memory: Memory, cameras: Cameras, goal: Tensor, size: int) -> Matches:
    """Where in the goal each block of each camera's view lies. An edge pins its block in only one direction."""
    views = _look(memory, cameras, size)
    ours = texture(views.colours) * views.known
    shifted = pad(texture(resize(goal, size)[None]), (_RADIUS,) * 4)[0, 0].unfold(0, size, 1).unfold(1, size, 1)
    block = size // _CELLS
    scores = avg_pool2d(avg_pool2d(ours * shifted.flatten(0, 1), block), 3, 1, 1).flatten(2).mT  # (S, cells, shifts)
    shifts = _patch_places(2 * _RADIUS + 1, scores) * (2 * _RADIUS + 1) / size
    chances = (_SHARPNESS * scores).softmax(2)
    means = chances @ shifts
    strays = shifts - means[:, :, None]
    covariances = (chances[..., None] * strays).mT @ strays + torch.eye(2).to(scores) * (0.7 / size) ** 2
    ranges = 1 / interpolate(views.nearness, _CELLS, mode="bilinear").flatten(1)
    rays = pixel_rays(memory.lens, _CELLS).to(ranges).view(-1, 3)
    points = (rays * ranges[..., None]) @ cameras.axes.mT + cameras.origins[:, None]
    weights = (2 * scores.amax(2)).clamp(0, 1).square() * avg_pool2d(views.known, block).flatten(1)
    return Matches(points, _patch_places(_CELLS, scores) + means, covariances.inverse(), weights)
