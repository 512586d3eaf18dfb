"""Frames with the depth and camera that place them in the room."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from ...body.camera import Camera, Lens, pixel_rays
from ...body.constants import constant, pick
from ...body.poses import relative
from ...core.batched import Batched
from ...core.records import Context
from ...sim.arms import render_arms
from .depth import DepthModel

PROBES = 10
"""Points across the coarse grid by which keyframes are compared."""


@dataclass(frozen=True)
class Keyframes(Batched):
    """M frames, in the episode frame. Their geometry is g cells across, whatever the pictures' size."""

    images: Tensor  # (M, 3, H, H) uint8
    nearness: Tensor  # (M, g, g) inverse range, in 1/m
    usable: Tensor  # (M, g, g) from 0 to 1; 0 where an arm is in the way, or an imagined frame adds nothing
    points: Tensor  # (M, 3, g * g) metres
    outlines: Tensor  # (M, 4, P + 1): a few points, and how usable each is; then the origin, and whether it is imagined
    colours: Tensor  # (M, 3) each picture's mean, in [0, 1]
    descriptors: Tensor  # (M, C, ., .) as `Estimate` has them; zeros for an imagined frame
    origins: Tensor  # (M, 3) metres
    axes: Tensor  # (M, 3, 3) the camera's, as columns
    imagined: Tensor  # (M,) bool

    @classmethod
    def place(
        cls,
        lens: Lens,
        images: Tensor,
        nearness: Tensor,
        usable: Tensor,
        descriptors: Tensor,
        origins: Tensor,
        axes: Tensor,
        imagined: bool,
    ) -> "Keyframes":
        """Shapes as for the fields."""
        side = nearness.shape[-1]
        rays = constant(pixel_rays(lens, side), origins).view(-1, 3)
        points = axes @ (rays.T / nearness.flatten(1)[:, None]) + origins[..., None]
        probes = pick(torch.cat([points, usable.flatten(1)[:, None]], 1), 2, _probe_cells(side))
        outlines = torch.cat([probes, pad(origins, (0, 1), value=imagined)[..., None]], 2)
        colours = images.to(probes).mean((2, 3)) / 255
        flags = torch.full_like(origins[:, 0], imagined, dtype=torch.bool)
        return cls(images, nearness, usable, points, outlines, colours, descriptors, origins, axes, flags)


@cache
def _probe_cells(side: int) -> tuple[int, ...]:
    ticks = [int((tick + 0.5) * side / PROBES) for tick in range(PROBES)]
    return tuple(row * side + column for row in ticks for column in ticks)


class Sources(NamedTuple):
    """N cameras, each with the keyframes that its view is drawn from."""

    keyframes: Keyframes
    chosen: Tensor  # (N, K) numbers of keyframes; -1 is none
    origins: Tensor  # (N, 3) metres
    axes: Tensor  # (N, 3, 3) as columns


def observe_keyframes(model: DepthModel, camera: Camera, seen: Context) -> Keyframes:
    """The N × K frames of `seen`, row by row, placed by their predicted depth."""
    path = seen.path
    offsets = seen.offsets[:, None]
    images = seen.images.flatten(0, 1)
    log_depth, descriptors = model.estimate(images, relative(path, path).flatten(0, 1), camera.lens)
    arms = max_pool2d(render_arms(camera, 2 * log_depth.shape[-1], path, offsets).flatten(0, 1)[:, 3], 4, 2, 1)
    origins, axes = (part.flatten(0, 1) for part in camera.extrinsics(path, offsets))
    usable = (arms == 0).to(path)
    return Keyframes.place(camera.lens, images, (-log_depth).exp(), usable, descriptors, origins, axes, imagined=False)
