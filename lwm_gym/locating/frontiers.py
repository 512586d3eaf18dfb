"""Where to go next, to see most of what has not been seen."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, gaussian_filter
from torch import Tensor
from torch.nn.functional import interpolate

from ..core.images import resize, to_float
from ..world_models.reproject.keyframes import Keyframes
from .floor_map import CELL, SIDE, FloorMap, mappable
from .routes import Routes

_PALETTE = 8  # cells across a goal image, whose colours are looked for
_SAME_COLOUR = 0.05
_SEEN_COLOUR = 0.04
_FAMILIAR = 0.7  # share of the goal
_EYE_LEVEL = (-0.4, 0.25)  # metres from the camera, which is below a door's lintel and above most furniture
_STEEPEST = 5.0  # change in log range per picture width, along a wall
_STRIDE = 3  # cells between the places that are tried
_FAN_STEPS = np.arange(1, 29)  # cells
_FAN_HEADINGS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_FAN = np.rint(_FAN_STEPS[:, None] * np.c_[np.cos(_FAN_HEADINGS), np.sin(_FAN_HEADINGS)][:, None]).astype(int)
_FAN_AREAS = _FAN_STEPS * CELL**2 * _FAN_HEADINGS[1]  # square metres
_NEW_PLACE = 1.5  # metres from any earlier view


def promising_place(keyframes: Keyframes, routes: Routes, goal: Tensor) -> np.ndarray:
    """(2,): open floor that is easy to walk to, and from which much would show that has not been seen.

    It counts for more among things that are coloured as in `goal` (3, H, H) in [0, 1].
    """
    floor = routes.floor
    crossed, walls = _sight_lines(keyframes, floor)
    is_open = gaussian_filter(crossed, 1.5)[::_STRIDE, ::_STRIDE] > 0.85
    cells = np.vstack([_STRIDE * np.argwhere(is_open), floor.cells(floor.here)])
    x, y = np.moveaxis((cells[:, None, None] + _FAN).clip(0, SIDE - 1), -1, 0)  # (places, headings, steps)
    new_areas = ((1 - walls[x, y]).cumprod(2) * (1 - crossed[x, y]) * _FAN_AREAS).sum((1, 2))
    appeal = np.minimum(_novelty(keyframes, floor), _NEW_PLACE) * (1 + 3 * _likeness(keyframes, floor, goal))
    numbers = cells @ (SIDE, 1)
    worth = (np.sqrt(new_areas) + 0.3) * appeal.flat[numbers]
    return floor.places(numbers[(worth - 0.25 * routes.totals[numbers] - 0.5 * routes.efforts[numbers]).argmax()])


def is_familiar(keyframes: Keyframes, goal: Tensor) -> bool:
    """Whether they have nearly all the colours of `goal`, which is then likely in sight but too far off to match."""
    return bool((-(_colour_gaps(keyframes, goal).amin(0) / _SEEN_COLOUR).square()).exp().mean() > _FAMILIAR)


def familiar_place(keyframes: Keyframes, routes: Routes, goal: Tensor) -> np.ndarray:
    """(2,): floor that has been seen but not visited, among things coloured as in `goal`."""
    floor = routes.floor
    appeal = np.minimum(_novelty(keyframes, floor), 3) * (0.7 + 3 * _likeness(keyframes, floor, goal))
    return floor.places((appeal.ravel() * routes.is_floor - 0.2 * routes.totals - 0.3 * routes.efforts).argmax())


def _novelty(keyframes: Keyframes, floor: FloorMap) -> np.ndarray:
    """A map of the metres to the nearest place that a keyframe was taken from."""
    unvisited = np.ones((SIDE, SIDE), bool)
    unvisited.flat[floor.numbers(keyframes.origins[:, :2].cpu().numpy())] = False
    return CELL * distance_transform_edt(unvisited)


def _colour_gaps(keyframes: Keyframes, goal: Tensor) -> Tensor:
    """(points, cells): from the colour of each of the keyframes' points to that of each cell of the goal."""
    colours = resize(to_float(keyframes.images), keyframes.nearness.shape[-1]).flatten(2).mT
    return torch.cdist(colours.flatten(0, 1), resize(goal, _PALETTE).flatten(1).T)


def _likeness(keyframes: Keyframes, floor: FloorMap, goal: Tensor) -> np.ndarray:
    """A map from 0 to 1: the share of the things round each cell that have one of the goal's colours."""
    gaps = _colour_gaps(keyframes, goal).amin(1)
    weights = mappable(keyframes.usable, keyframes.nearness).flatten()
    alike = weights * (-(gaps / _SAME_COLOUR).square()).exp()
    return floor.count(keyframes.points.mT, alike, 5) / (floor.count(keyframes.points.mT, weights, 5) + 0.02)


def _sight_lines(keyframes: Keyframes, floor: FloorMap) -> tuple[np.ndarray, np.ndarray]:
    """Two maps from 0 to 1: the cells that the wearer has looked across, and those that stop a look."""
    side = keyframes.nearness.shape[-1]
    width = 3 * side  # or a far wall would have gaps
    points = interpolate(keyframes.points.unflatten(2, (side, side)), (side, width), mode="bilinear").movedim(1, -1)
    origins = keyframes.origins[:, None, None].expand_as(points)
    rays = points - origins
    ranges = rays.norm(dim=-1)
    level = (rays[..., 2] > _EYE_LEVEL[0]) & (rays[..., 2] < _EYE_LEVEL[1])
    # Between a door's edge and the room beyond, smoothed depth leaves points in the open air.
    solid = level & (torch.gradient(ranges.log(), dim=2)[0].abs() * width < _STEEPEST)
    walls = floor.count(points[solid], ranges[solid] / side**2, 0.8)
    shares = torch.linspace(0.04, 0.96, 24).to(rays)[:, None, None]
    crossed = floor.count(origins[level][::3] + shares * rays[level][::3], None, 1)
    return np.minimum(crossed / 0.15, 1), walls / (walls + 0.002)
