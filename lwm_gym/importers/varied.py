"""Fills a dataset with views that vary in all that a real room and camera do, so that depth is learned from shape."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import interpolate

from ..body.camera import Camera, Lens
from ..body.poses import STANDING, transform
from ..body.skeleton import DEFAULT_OFFSETS, HEAD
from ..core.images import resize, to_uint8
from ..datasets.dataset import Dataset, Labels
from ..sim.clutter import clutter
from ..sim.homes import make_home
from ..sim.navigation import floor_plan
from ..sim.render import render, render_depth
from ..sim.solids import Home

_ASPECTS = (4 / 3, 4 / 3, 3 / 2, 16 / 9, 1, 3 / 4, 9 / 16)
_LEAST_DEPTH = 0.7  # metres, at a view's median


def record_varied(dataset: Dataset, seed: int, number: int, frames: int, homes: Sequence[int]) -> str:
    """Add one recording: unrelated views through one lens. As a job, it has nothing to remark."""
    name = f"varied-{seed}-{number}-{frames}-{homes[0]}"
    if dataset.path_of(name).exists():
        return ""
    rng = np.random.default_rng([seed, number, 2])
    camera = Camera(_draw_lens(rng))
    plain = make_home(homes[number % len(homes)])
    views = []
    for _ in range(frames):
        home = clutter(plain, rng)
        pose = _draw_pose(home, camera, rng)
        image, depth = render(home, camera, dataset.header.image_size, pose)
        views.append((_photograph(image / 255, rng), pose, depth))
    images, poses, depths = map(torch.stack, zip(*views, strict=True))
    dataset.add(
        name, Labels(name, "actor", f"home-{plain.seed}", None, name, camera), images, poses, DEFAULT_OFFSETS, depths
    )
    return ""


def _draw_lens(rng: np.random.Generator) -> Lens:
    aspect = float(rng.choice(_ASPECTS))
    fisheye = bool(rng.random() < 0.12)
    longer = Lens.from_fov(rng.uniform(85, 135) if fisheye else rng.triangular(42, 60, 105), fisheye=fisheye)
    return replace(longer, focal=longer.focal / min(aspect, 1), stretch=aspect)


def _draw_pose(home: Home, camera: Camera, rng: np.random.Generator) -> Tensor:
    """(48,): somewhere with a view, at the height of a head or of a hand."""
    for _ in range(30):
        pose = STANDING.clone()
        pose[3 + 3 * HEAD : 5 + 3 * HEAD] = torch.tensor(rng.normal([0, 0.12], [0.09, 0.28]))
        place = [
            *rng.choice(floor_plan(home.seed).points),
            rng.triangular(-0.8, 0, 0.15),
            0,
            0,
            rng.uniform(0, math.tau),
        ]
        pose = transform(pose, torch.tensor(place, dtype=torch.float32))
        depth = render_depth(home, camera, 8, pose)
        if depth.median() > _LEAST_DEPTH * rng.uniform(1, 2.5) and depth.min() > 0.3:
            break
    return pose


def _photograph(image: Tensor, rng: np.random.Generator) -> Tensor:
    """`image` (3, H, H) in [0, 1] -> uint8, with uneven light, an exposure, blur, noise, and perhaps fewer pixels."""
    size = image.shape[-1]
    for cells, strength in ((3, 0.25), (9, 0.1), (40, 0.04)):
        patches = torch.from_numpy(rng.normal(0, rng.uniform(0, strength), (1, 1, cells, cells))).float()
        image = image * interpolate(patches, size, mode="bicubic")[0].exp()
    gains = rng.uniform(0.35, 0.6) / image.mean().item() * rng.normal(1, 0.06, (3, 1, 1))
    pixels = (image.numpy() * gains).clip(0, 1) ** rng.uniform(0.8, 1.7)
    pixels = gaussian_filter(pixels, (0, *rng.exponential(0.5, 2) * size / 224))
    pixels = torch.from_numpy(pixels + rng.normal(0, rng.exponential(0.008), pixels.shape)).float()
    small = int(rng.choice([size, 128, 64], p=[0.7, 0.1, 0.2]))
    return to_uint8(resize(resize(pixels, min(small, size)), size, "bicubic"))
