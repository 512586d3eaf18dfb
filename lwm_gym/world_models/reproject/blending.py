"""Blends warped frames. Most pixels need one or two, so on a CPU a kernel skips what `grid_sample` would look up."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, pad

from ...core.kernels import exact
from ...core.threads import PIXELS_A_JOB, run_all

_MARGIN = 4  # pixels of repeated border, so that no lookup need be checked
_LEVEL = np.float32(1 / 255)
_ONE = np.float32(1)
_A = np.float32(-0.75)  # the cubic's sharpness, as in torch


@exact
def _cubic(t: np.float32) -> tuple[np.float32, ...]:
    """The weights of four samples in a row, for a point `t` of the way from the second to the third."""
    u = _ONE - t
    bend = _A + _ONE + _ONE
    return _A * t * u * u, u * (_ONE + t - bend * t * t), t * (_ONE + u - bend * u * u), _A * u * t * t


@exact
def _dot(a: tuple[np.float32, ...], b: tuple[np.float32, ...]) -> np.float32:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


@exact
def _along_row(image: np.ndarray, channel: int, row: int, left: int, weights: tuple[np.float32, ...]) -> np.float32:
    """The weighted sum of four samples, of which `left` is the second. Unsigned indices need no check for wrapping."""
    y = np.uint64(row)
    x = np.uint64(left - 1)
    one = np.uint64(1)
    samples = (
        image[channel, y, x],
        image[channel, y, x + one],
        image[channel, y, x + one + one],
        image[channel, y, x + one + one + one],
    )
    return _dot(weights, samples)


@exact
def _add_frame(image: np.ndarray, fields: np.ndarray, cells: np.ndarray, parts: np.ndarray, out: np.ndarray) -> None:
    """Add a padded `image` (3, ., .), moved and weighted by `fields` (3, g, g), to `out` (4, H, H).

    Pixel i lies the share `parts[i]` of the way from the field's cell `cells[i]` to the next.
    """
    size = out.shape[1]
    low = np.float32(_MARGIN - 2)
    high = np.float32(size + _MARGIN + 1)
    line = np.empty((3, fields.shape[2]), np.float32)  # the fields along one row of pixels
    for y in range(size):
        for field in range(3):
            above = fields[field, cells[y]]
            below = fields[field, cells[y] + 1]
            for cell in range(len(above)):
                line[field, cell] = above[cell] + parts[y] * (below[cell] - above[cell])
        for x in range(size):
            before = cells[x]
            after = before + np.uint32(1)
            share = line[2, before] + parts[x] * (line[2, after] - line[2, before])
            if share > 0:
                u = np.float32(x + _MARGIN) + line[0, before] + parts[x] * (line[0, after] - line[0, before])
                v = np.float32(y + _MARGIN) + line[1, before] + parts[x] * (line[1, after] - line[1, before])
                u = min(max(u, low), high)
                v = min(max(v, low), high)
                left = int(u)
                top = int(v)
                across = _cubic(u - np.float32(left))
                along = _cubic(v - np.float32(top))
                for channel in range(3):
                    rows = (
                        _along_row(image, channel, top - 1, left, across),
                        _along_row(image, channel, top, left, across),
                        _along_row(image, channel, top + 1, left, across),
                        _along_row(image, channel, top + 2, left, across),
                    )
                    out[channel, y, x] += share * _LEVEL * _dot(along, rows)
                out[3, y, x] += share


@exact
def _add_frames(images: np.ndarray, chosen: np.ndarray, fields: np.ndarray, out: np.ndarray) -> None:
    side = fields.shape[-1]
    places = np.clip((np.arange(out.shape[-1]) + 0.5) * side / out.shape[-1] - 0.5, 0, side - 1)
    cells = np.minimum(places, side - 2).astype(np.uint32)
    parts = (places - cells).astype(np.float32)
    for n in range(len(out)):
        for k in range(chosen.shape[1]):
            if fields[n, k, 2].any():
                _add_frame(images[chosen[n, k]].astype(np.float32), fields[n, k], cells, parts, out[n])


def blend(images: Tensor, chosen: Tensor, flow: Tensor, shares: Tensor) -> Tensor:
    """-> (N, 4, H, H): the sum of `shares` times RGB, and the sum of `shares`.

    Each pixel looks bicubically in the `chosen` (N, K) of uint8 `images` (M, 3, H, H), `flow` (N, K, 2, g, g) pixels
    right and down from itself. The flow and `shares` (N, K, g, g), which are 0 or more, are enlarged bilinearly.
    """
    fields = torch.cat([flow, shares[:, :, None]], 2)
    size = images.shape[-1]
    if fields.requires_grad or not fields.is_cpu or fields.dtype != torch.float32:
        fields = interpolate(fields.flatten(0, 1), size, mode="bilinear")
        ticks = torch.arange(size, device=flow.device) + 0.5
        places = fields[:, :2].movedim(1, -1) + torch.stack(torch.meshgrid(ticks, ticks, indexing="xy"), -1)
        colours = grid_sample(
            images[chosen.flatten()].to(flow) / 255, 2 * places / size - 1, "bicubic", "border", False
        )
        return torch.cat([colours * fields[:, 2:], fields[:, 2:]], 1).unflatten(0, chosen.shape).sum(1)
    # The kernel does not check its indices, so it must never be given a NaN or an overflow.
    fields = fields.nan_to_num_(0).clamp_(-1e6, 1e6).contiguous()
    padded = pad(images, (_MARGIN,) * 4, "replicate").contiguous().numpy()
    out = fields.new_zeros(len(flow), 4, size, size)
    step = max(1, PIXELS_A_JOB // size**2)
    groups = zip(*(part.split(step) for part in (chosen.contiguous(), fields, out)), strict=True)
    run_all([partial(_add_frames, padded, *(part.numpy() for part in group)) for group in groups])
    return out
