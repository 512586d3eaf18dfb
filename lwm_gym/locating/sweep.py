"""Tries a goal image at every place and heading within reach, in a coarse volume of what has been seen."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, max_pool2d, normalize

from ..body.camera import Lens, axes_looking, pixel_rays
from ..body.poses import yaw_matrix
from ..core.images import resize, to_float
from ..core.kernels import exact, single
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
_BORDER = _REACH + _SIGHT - _EXTENT
_BEHIND = 3  # thicknesses of a surface, beyond which it leaves no trace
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
    headings = yaw_matrix((torch.arange(_HEADINGS) * math.tau / _HEADINGS).to(centre))
    axes = (headings @ find_tilts(lens, log_depth, _TILTS)[:, None]).flatten(0, 1)
    points = (pixel_rays(lens, _SIDE).to(goal) * resize(log_depth[None], _SIDE)[0].exp()[..., None]).view(-1, 3)
    cells = (points @ axes.mT / _CELL).round().long()  # (A, P, 3)

    scores = _score_cameras(_fuse(lens, keyframes, centre), resize(goal, _SIDE).flatten(1).T, cells)
    scores = scores.unflatten(0, (-1, _HEADINGS))
    neighbours = max_pool2d(scores, 3, 1, 1)
    neighbours = torch.maximum(neighbours, torch.maximum(neighbours.roll(1, 1), neighbours.roll(-1, 1)))
    best = scores.where(scores == neighbours, -math.inf).flatten().topk(count).indices
    turn, x, y = torch.unravel_index(best, (len(axes), *scores.shape[2:]))
    origins = centre + _CELL * torch.stack([x - _REACH, y - _REACH, 0 * x], 1)
    return Cameras.at(origins, axes[turn])


def _score_cameras(volume: Tensor, colours: Tensor, cells: Tensor) -> Tensor:
    """(A, x, y): the evidence for a camera at each place, with each of A orientations.

    It is the sum over P pixels, which have `colours` (P, 3) and lie `cells` (A, P, 3) from the camera in `volume`.
    """
    is_near = cells[..., :2].abs().amax(2) <= _SIGHT
    layers = (cells[..., 2].clamp(-_HEIGHT, _HEIGHT) + _HEIGHT).where(is_near, -1).T.cpu().numpy()
    corners = (cells[..., :2] + _SIGHT).transpose(0, 1).cpu().numpy()
    known = volume.float().contiguous().cpu().numpy()
    scores = np.zeros((len(cells), 2 * _REACH + 1, 2 * _REACH + 1), np.float32)
    evidence = np.zeros((2 * (_REACH + _SIGHT) + 1,) * 2, np.float32)
    for colour, pixel_layers, pixel_corners in zip(colours.tolist(), layers, corners, strict=True):
        for layer in set(pixel_layers.tolist()) - {-1}:
            (turns,) = (pixel_layers == layer).nonzero()
            _match_layer(known[layer], *map(single, colour), evidence)
            _add_windows(evidence, turns, pixel_corners[turns].astype(np.uint64), scores)
    return torch.from_numpy(scores).to(volume)


@exact
def _match_layer(layer: np.ndarray, red: float, green: float, blue: float, evidence: np.ndarray) -> None:
    """Fill `evidence`, but for its border, with that for a pixel of this colour in each cell of `layer` (5, x, y)."""
    for x in range(layer.shape[1]):
        for y in range(layer.shape[2]):
            squared = (layer[0, x, y] - red) ** 2 + (layer[1, x, y] - green) ** 2 + (layer[2, x, y] - blue) ** 2
            match = layer[3, x, y] / (single(1) + squared / single(3 * _MATCHING_COLOUR**2))
            evidence[_BORDER + x, _BORDER + y] = single(2) * match - single(_CONFLICT) * layer[4, x, y]


@exact
def _add_windows(evidence: np.ndarray, turns: np.ndarray, corners: np.ndarray, scores: np.ndarray) -> None:
    """To each of `scores[turns]`, add the part of `evidence` that starts at its row of `corners` (., 2).

    Those are unsigned, so that no index need be checked for wrapping.
    """
    side = np.uint64(scores.shape[1])
    for row in range(len(turns)):
        total = scores[turns[row]]
        first_x = corners[row, 0]
        first_y = corners[row, 1]
        for x in range(side):
            for y in range(side):
                total[x, y] += evidence[first_x + x, first_y + y]


def _fuse(lens: Lens, keyframes: Keyframes, centre: Tensor) -> Tensor:
    """(z, 5, x, y): each cell's colour, how surely a surface passes through it, and whether it was in plain sight."""
    across = _CELL * torch.arange(-_EXTENT, _EXTENT + 1).to(centre)
    upward = _CELL * torch.arange(-_HEIGHT, _HEIGHT + 1).to(centre)
    z, x, y = torch.meshgrid(upward, across, across, indexing="ij")
    cells = torch.stack([x, y, z]) + centre[:, None, None, None]
    size = keyframes.nearness.shape[-1]
    maps = torch.cat([resize(to_float(keyframes.images), size), keyframes.nearness[:, None]], 1)
    fused = cells.new_zeros(5, *x.shape)
    boxes = _boxes(keyframes, centre)
    for frame, origin, axes, box in zip(maps, keyframes.origins, keyframes.axes, boxes, strict=True):
        before = fused[box]
        points = axes.T @ (cells[box].flatten(1) - origin[:, None])
        grid = 2 * lens.project(points.T)
        inside = (torch.maximum(*grid.abs().unbind(-1)) < 1).view_as(before[0])
        found = grid_sample(frame[None], grid[None, None], padding_mode="border", align_corners=False)[0, :, 0]
        ranges = 1 / found[3]
        gap = (ranges - points.square().sum(0).sqrt()) / _thickness(ranges)  # above 0 in front of the surface
        found[3] = 1 / (1 + gap.square().square())
        seen = found.view_as(before[:4])
        before[:4] = seen.where(inside & (seen[3] > before[3]), before[:4])
        before[4] = torch.maximum(before[4], inside * (2 + gap).clamp(0, 1).view_as(inside))
    return fused.transpose(0, 1)


def _thickness(ranges: Tensor) -> Tensor:
    """Metres either side of a surface at `ranges` metres: about a cell's width, plus the depth's usual error."""
    return _SURFACE + 0.06 * ranges


def _boxes(keyframes: Keyframes, centre: Tensor) -> list[tuple[slice, ...]]:
    """For each keyframe, the part of the volume (., z, x, y) that it can say anything of. It is never empty."""
    places = torch.cat([keyframes.points, keyframes.origins[..., None]], 2)[:, :2] - centre[:2, None]
    margins = _BEHIND * _thickness(1 / keyframes.nearness.amin((1, 2)))[:, None]
    corners = torch.stack([places.amin(2) - margins, places.amax(2) + margins], 2)
    ends = ((corners / _CELL).round() + _EXTENT).clamp(0, 2 * _EXTENT).long().tolist()
    return [(slice(None), slice(None), *(slice(first, last + 1) for first, last in box)) for box in ends]
