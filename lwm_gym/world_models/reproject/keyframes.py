"""Frames with the depth and camera that place them in the room."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, max_pool2d

from ...body.camera import Lens, pixel_rays
from ...body.poses import relative
from ...core.batched import Batched
from ...core.images import resize, to_float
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
    probes: Tensor  # (M, 7, PROBES * PROBES): a few of the points, how usable each is, and its colour
    origins: Tensor  # (M, 3) metres
    axes: Tensor  # (M, 3, 3) the camera's, as columns
    imagined: Tensor  # (M,) bool

    @classmethod
    def place(
        cls, lens: Lens, images: Tensor, nearness: Tensor, usable: Tensor, origins: Tensor, axes: Tensor, imagined: bool
    ) -> "Keyframes":
        """Shapes as for the fields."""
        side = nearness.shape[-1]
        rays = pixel_rays(lens, side).to(origins).view(-1, 3)
        points = axes @ (rays.T / nearness.flatten(1)[:, None]) + origins[..., None]
        cells = ((torch.arange(PROBES, device=points.device) + 0.5) * side / PROBES).long()
        probes = torch.cat([points, usable.flatten(1)[:, None]], 1)[..., (cells[:, None] * side + cells).flatten()]
        probes = torch.cat([probes, to_float(resize(images, PROBES)).flatten(2).to(probes)], 1)
        flags = torch.full_like(origins[:, 0], imagined, dtype=torch.bool)
        return cls(images, nearness, usable, points, probes, origins, axes, flags)


class Sources(NamedTuple):
    """N cameras, each with the keyframes that its view is drawn from."""

    keyframes: Keyframes
    chosen: Tensor  # (N, K) numbers of keyframes; -1 is none
    origins: Tensor  # (N, 3) metres
    axes: Tensor  # (N, 3, 3) as columns


def observe_keyframes(model: DepthModel, seen: Context) -> Keyframes:
    """The N × K frames of `seen`, row by row, placed by their predicted depth."""
    camera = model.config.camera
    size = model.config.image_size
    path = seen.path
    offsets = seen.offsets[:, None]
    images = seen.images.flatten(0, 1)
    # Averaging is how a smaller picture of the same view would have been made.
    small = adaptive_avg_pool2d(to_float(images).to(path), size)
    nearness = (-model.depth(small, relative(path, path).flatten(0, 1))[:, 0].clamp(-3, 3)).exp()
    arms = max_pool2d(render_arms(camera, size, path, offsets).flatten(0, 1)[:, 3], 4, 2, 1)
    origins, axes = (part.flatten(0, 1) for part in camera.extrinsics(path, offsets))
    return Keyframes.place(camera.lens, images, nearness.to(path), (arms == 0).to(path), origins, axes, imagined=False)
