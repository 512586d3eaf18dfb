"""What memory suggests of the parts of a view that no keyframe shows."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from ...body.camera import Lens, pixel_rays
from ...body.constants import constant
from ..reproject.keyframes import Sources

_CELLS = 8
_LEVELNESS = 50.0  # one over the variance of the sine of elevation, within which a point counts
_NEARNESS = 4.0  # how much more a point counts for lying in the same direction


def find_hints(lens: Lens, sources: Sources, nearness: Tensor, size: int) -> Tensor:
    """(N, 5, size, size), about 0 to 1: each pixel's elevation, its `nearness` (N, 1, g, g), and a likely colour.

    Rooms change far more from floor to ceiling than from side to side, so the colour is that of points at the same
    elevation, and most of all those in a nearby direction.
    """
    keyframes, chosen, origins, axes = sources
    probes = torch.cat([keyframes.outlines[..., :-1], keyframes.colours], 1)[chosen.clamp_min(0)].transpose(
        1, 2
    )  # (N, 7, K, P)
    usable = (probes[:, 3] * (chosen >= 0)[..., None]).flatten(1)[:, None]
    directions = normalize(probes[:, :3].flatten(2) - origins[..., None], dim=1, eps=1e-3)
    rise = directions[:, 2:]
    keys = torch.cat([_NEARNESS * directions, _LEVELNESS * rise, 20 * usable - _LEVELNESS / 2 * rise.square()], 1)
    rays = constant(pixel_rays(lens, _CELLS), axes).view(-1, 3) @ axes.mT
    queries = pad(torch.cat([rays, rays[..., 2:]], -1), (0, 1), value=1)
    colours = (queries @ keys).softmax(-1) @ probes[:, 4:].flatten(2).mT
    colours = interpolate(colours.mT.unflatten(2, (_CELLS, _CELLS)).contiguous(), size, mode="bilinear")
    elevation = axes[:, 2] @ constant(pixel_rays(lens, size), axes).view(-1, 3).T
    depth = interpolate(0.75 + nearness.clamp_min(0.05).log() / 3, size, mode="bilinear")
    return torch.cat([0.5 + 0.75 * elevation.view(-1, 1, size, size), depth, colours], 1)
