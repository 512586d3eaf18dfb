"""Images behind the env are channel-first: uint8, or floats in [0, 1]."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from ..body.camera import Lens, pixel_rays
from ..body.constants import constant

MAX_IMAGE_SIZE = 2048


def to_uint8(images: Tensor) -> Tensor:
    """Floats in [0, 1] are rounded and clamped, and uint8 stays as it is."""
    if images.dtype == torch.uint8:
        return images
    return (images.detach() * 255).round_().clamp_(0, 255).to(torch.uint8)


def to_float(images: Tensor) -> Tensor:
    """uint8 becomes floats in [0, 1], and floats stay as they are."""
    return images if images.is_floating_point() else images / 255


def resize(images: Tensor, size: int, mode: str = "bilinear") -> Tensor:
    """(..., C, H, W) -> (..., C, size, size), antialiased, in the same dtype."""
    if images.shape[-2:] == (size, size):
        return images
    flat = images.reshape(-1, *images.shape[-3:])
    native = images.is_cpu and images.dtype == torch.uint8
    flat = interpolate(flat if native else flat.float(), size, mode=mode, antialias=True)  # bytes are far quicker
    flat = flat if native or images.is_floating_point() else flat.round().clamp(0, 255)
    return flat.to(images.dtype).reshape(*images.shape[:-2], size, size)


def through_lens(images: Tensor, source: Lens, target: Lens, padding: str = "zeros") -> Tensor:
    """`images` (N, C, H, H) that `source` took, as `target` would have from the same place, in the same dtype."""
    if source == target:
        return images
    size = images.shape[-1]
    pixels = to_float(images)
    rays = constant(pixel_rays(target, size), pixels)
    grid = (2 * source.project(rays)).where(source.in_range(rays)[..., None], 2)
    pixels = resize(pixels, max(1, min(size, round(size * target.focal / source.focal))))  # or it would alias
    seen = grid_sample(pixels, grid.expand(len(images), -1, -1, -1), padding_mode=padding, align_corners=False)
    return seen if images.is_floating_point() else to_uint8(seen)


def reframe(images: Tensor, size: int, crop: float) -> Tensor:
    """Whole views (..., C, H, H) as a model takes them: the middle `crop` of the rows, stretched to `size`."""
    margin = round(images.shape[-2] * (1 - crop) / 2)
    return resize(images[..., margin:-margin, :], size, "bicubic") if margin else resize(images, size)
