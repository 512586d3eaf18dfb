"""Corrects predicted depth by the parallax between frames, whose cameras are known.

A network that has seen only simulated rooms gets their shape about right, and their size wrong. So each frame is
compared with its neighbours at many multiples of its predicted depth, first as a whole and then region by region.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pad

from ...body.camera import Camera, Lens, pixel_rays
from ...body.constants import constant
from ...core.images import resize, to_float
from ...core.records import Context
from .depth import DepthModel
from .keyframes import Keyframes, observe_keyframes
from .memory import Memory, join_frames, make_entries

_FINENESS = 3  # pixels that are compared, across a cell of depth
_TRIALS = torch.linspace(-1.3, 1.0, 36)  # logarithms of the multiples
_PARTNERS = 3
_RECENT = 8  # remembered frames that may be partners
_LEAST_BASELINE = 0.02  # metres
_BEST_BASELINE = 0.2
_WINDOW = 5  # pixels
_FLAT = 0.005  # the contrast below which a window is blank
_SIZE_PRIOR = 0.03  # likeness that a frame gives up per squared logarithm of its multiple
_SHAPE_PRIOR = 0.1  # and a region, per squared logarithm of its multiple over the frame's
_SOFTNESS = 0.01
_REACH = 0.14  # of the picture's width, over which a region extends
_SAME_DEPTH = 0.25  # in logarithms
_RIM = 1 / 224  # of the picture's width


def observe_with_parallax(model: DepthModel, camera: Camera, memory: Memory, seen: Context, size: int) -> Memory:
    """`memory` with the frames of one row, `seen` in all their detail and kept `size` pixels across."""
    fresh = Memory(camera.lens).add(make_entries(observe_keyframes(model, camera, seen), imagined=False)).entries
    if not (new := [entry for entry in fresh if not memory.holds(entry.camera)]):
        return memory
    frames = join_frames(new)
    frames = replace(frames, images=_without_rim(frames.images))
    earlier = [entry.frame for entry in memory.observed[-_RECENT:]]
    side = _FINENESS * frames.nearness.shape[-1]
    pool = Keyframes.join([replace(part, images=resize(part.images, side)) for part in (frames, *earlier)])
    likeness = torch.stack([_sweep(camera.lens, pool, number) for number in range(len(frames))])
    nearness = frames.nearness * (-_choose_multiples(likeness, -frames.nearness.log())).exp()
    parts = (resize(frames.images, size), nearness, frames.usable, frames.descriptors, frames.origins, frames.axes)
    return memory.add(make_entries(Keyframes.place(camera.lens, *parts, imagined=False), imagined=False))


def _without_rim(images: Tensor) -> Tensor:
    """Of images (N, 3, H, H). Many cameras leave a dark outermost row, which would spread over all that lies beyond."""
    rim = round(_RIM * images.shape[-1])
    inner = slice(rim, images.shape[-1] - rim)
    return pad(images[..., inner, inner], (rim,) * 4, "replicate")


def local_mean(maps: Tensor) -> Tensor:
    """(N, C, H, H), averaged over a small window round each pixel."""
    eye = torch.arange(maps.shape[-1], device=maps.device)
    window = ((eye[:, None] - eye).abs() <= _WINDOW // 2).to(maps)
    window = window / window.sum(1, keepdim=True)
    return window @ maps @ window.T


def texture(images: Tensor) -> Tensor:
    """Images (N, 3, H, H) -> (N, 1, H, H): their detail, at one contrast whatever the exposure."""
    grey = to_float(images).mean(1, keepdim=True).sqrt()
    detail = grey - local_mean(grey)
    return detail / (local_mean(detail.square()) + _FLAT**2).sqrt()


def _sweep(lens: Lens, pool: Keyframes, number: int) -> Tensor:
    """(trials, g, g): how like its partners each cell of one frame is, at each multiple of its depth. 0 is chance."""
    side = pool.images.shape[-1]
    baselines = (pool.origins - pool.origins[number]).norm(dim=1)
    turns = (pool.axes[..., 2] @ pool.axes[number, :, 2]).clamp(-1, 1).acos()
    merit = (
        (1 - turns * lens.focal).clamp_min(0)
        * (baselines > _LEAST_BASELINE)
        / (baselines / _BEST_BASELINE + _BEST_BASELINE / baselines)
    )
    merit, partners = merit.topk(min(_PARTNERS, len(merit)))
    ranges = (-interpolate(pool.nearness[None, None, number].log(), side, mode="bilinear")).exp().flatten()
    points = pool.axes[number] @ (constant(pixel_rays(lens, side), ranges).view(-1, 3).T * ranges)
    multiples = constant(_TRIALS, ranges).exp()[:, None, None]
    textures = texture(pool.images)
    total = ranges.new_zeros(len(_TRIALS), 1, side, side)
    for partner in partners[merit > 0].tolist():
        back = pool.axes[partner].T
        moved = multiples * (back @ points) + (back @ (pool.origins[number] - pool.origins[partner]))[:, None]
        grid = 2 * lens.project(moved.mT)
        found = grid_sample(textures[partner, None], grid[None], align_corners=False)
        total += found.view_as(total) * textures[number]
    return avg_pool2d(total, _FINENESS)[:, 0] / (merit > 0).sum().clamp_min(1)


def _choose_multiples(likeness: Tensor, log_depth: Tensor) -> Tensor:
    """(M, g, g) logarithms, from `_sweep`'s results (M, trials, g, g) and the predicted `log_depth` (M, g, g)."""
    trials = constant(_TRIALS, likeness)
    likeness = likeness.flatten(2)

    def best(scores: Tensor) -> Tensor:
        return ((scores / _SOFTNESS).softmax(1) * trials[:, None]).sum(1, keepdim=True)

    whole = likeness.mean(2, keepdim=True)
    whole = whole + 0.3 * whole.mean(0)  # frames that follow each other err alike
    sizes = best(10 * (whole - _SIZE_PRIOR * trials[:, None].square()))
    ticks = torch.linspace(0, 1 / _REACH, log_depth.shape[-1], device=likeness.device)
    places = torch.cartesian_prod(ticks, ticks).expand(len(likeness), -1, -1)
    traits = torch.cat([places, log_depth.flatten(1)[..., None] / _SAME_DEPTH], 2)
    regions = (-torch.cdist(traits, traits).square() / 2).softmax(1)
    local = best(likeness @ regions - _SHAPE_PRIOR * (trials[:, None] - sizes).square())
    return local.view_as(log_depth)
