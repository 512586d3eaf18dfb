"""Draws a guessed room where a view shows nothing."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...body.camera import Lens, pixel_rays
from ...body.constants import constant
from ..reproject.warping import Views
from .network import SCALES, WALLS, Room
from .scaling import rescale

NOISE_SIDE = 4
"""Of what `vary` takes."""
_CORNER = 0.06  # the difference in two faces' log ranges within which they shade each other
_SHADE = 0.15  # of the brightness, right in a corner
_NEIGHBOURHOOD = 8  # cells across a view
_VARIETY = 0.7  # of a wall's doubt; all of it would cost twice the accuracy
_TINT = 0.1  # a wall's variation in colour, against that in its log distance


def vary(room: Room, noise: Tensor) -> Room:
    """One of the rooms that it might be, for standard normal `noise` (N, 4, 4). A wall varies as far as it is doubted.

    The noise belongs to compass directions, so a wall keeps its own while the camera turns.
    """
    x, y, _ = room.normals[:, :WALLS].unbind(2)
    harmonics = torch.stack([x, y, x * x - y * y, 2 * x * y], 2) / 2**0.5
    shift, tint = (_VARIETY * room.doubts[:, :WALLS, None] * (harmonics @ noise)).split([1, 3], 2)
    log_distances = room.log_distances + pad(shift[..., 0], (0, 2))
    colours = room.colours + _TINT * pad(tint.repeat(1, 2, 1), (0, 0, 0, 2))
    return room._replace(log_distances=log_distances, colours=colours)


def world_rays(lens: Lens, axes: Tensor, size: int) -> Tensor:
    """(N, 3, size × size): each pixel's direction, for cameras with `axes` (N, 3, 3)."""
    return axes @ constant(pixel_rays(lens, size), axes).view(-1, 3).T


def log_nearness(room: Room, rays: Tensor) -> Tensor:
    """(N, 6, P): the log of the inverse range at which `rays` (N, 3, P) meet each face. The greatest is seen."""
    return (room.normals @ rays).clamp_min(1e-3).log() - room.log_distances[..., None]


def fill(views: Views, room: Room, rays: Tensor, reluctance: Tensor) -> Views:
    """`views` with the room where they know nothing. It is drawn along `rays` (N, 3, S × S), and then enlarged."""
    side = round(rays.shape[-1] ** 0.5)
    bare, surfaces, shade, nearness = (part.unflatten(2, (side, side)) for part in _draw(room, rays))
    colours, known = (rescale(part, side) for part in (views.colours, views.known))
    guess = shade * (bare + _tints(colours - bare, known.square(), surfaces, reluctance))
    # A small hole is better filled from round about, as it has been.
    openness = 1 - rescale(rescale(known, _NEIGHBOURHOOD), side)
    change = rescale(openness * (guess - colours), views.colours.shape[-1])
    colours = torch.addcmul(views.colours, change, (1 - views.known).square()).clamp(0, 1)
    grid = views.nearness.shape[-1]
    return Views(colours, views.known, rescale(nearness, grid).lerp(views.nearness, rescale(known, grid).clamp(0, 1)))


def _draw(room: Room, rays: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(N, ., P) each: the colours; the shares of wall, floor and ceiling; the shade; and the inverse range."""
    faces = log_nearness(room, rays)
    nearest = faces.amax(1, keepdim=True)
    closeness = ((faces - nearest) / _CORNER).clamp_min(-12).exp()  # denormal numbers are slow
    shares = closeness.square().square()
    walls, levels = (shares / shares.sum(1, keepdim=True)).split(WALLS, 1)
    floor, ceiling = room.log_distances[:, WALLS:, None].exp().split(1, 1)
    nearness = nearest.exp()
    rise = ((rays[:, 2:] / nearness + floor) / (floor + ceiling)).clamp(0, 1)
    colours = room.colours.mT @ torch.cat([walls * (1 - rise), walls * rise, levels], 1)
    shade = 1 - _SHADE * (closeness.sum(1, keepdim=True) - 1)
    return colours, torch.cat([walls.sum(1, keepdim=True), levels], 1), shade, nearness


def _tints(errors: Tensor, weights: Tensor, surfaces: Tensor, reluctance: Tensor) -> Tensor:
    """(N, 3, S, S): the bare room's `errors` (N, 3, S, S) where it was seen, fading away from there.

    They spread within each of the `surfaces` (N, 3, S, S), so that a rug runs on along the floor and not up a wall.
    """
    finest = 2**SCALES
    sums = rescale(torch.cat([errors * weights, weights], 1), finest)
    pyramid = [(rescale(surfaces, finest)[:, :, None] * sums[:, None]).flatten(1, 2)]
    for _ in range(SCALES - 1):
        pyramid.insert(0, rescale(pyramid[0], pyramid[0].shape[-1] // 2))
    halfway = (5 * reluctance).exp().view(3, SCALES, 1, 1, 1).unbind(1)
    tints = errors.new_zeros(())
    for level, half, size in zip(pyramid, halfway, (4, 8, 16, errors.shape[-1]), strict=True):
        totals, seen = level.unflatten(1, (3, 4)).split(3, 2)
        tints = rescale(((totals + half * tints) / (seen + half)).flatten(1, 2), size).unflatten(1, (3, 3))
    return (surfaces[:, :, None] * tints).sum(1)
