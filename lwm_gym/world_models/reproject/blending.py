"""Blends warped frames in one pass. Most pixels need one frame, and `grid_sample` would look up them all."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core.kernels import exact

_MARGIN = 4  # pixels of repeated border, so that no lookup need be checked
_ONE, _NEAR, _FAR = np.float32(1), np.float32(0.75), np.float32(0.25)
_A = np.float32(-0.75)  # the cubic's sharpness, as in torch


@exact
def _cubic(t: np.float32) -> tuple[np.float32, ...]:
    """The weights of four samples in a row, for a point `t` of the way from the second to the third."""
    u, bend = _ONE - t, _A + _ONE + _ONE
    return _A * t * u * u, u * (_ONE + t - bend * t * t), t * (_ONE + u - bend * u * u), _A * u * t * t


@exact
def _enlarged(field: np.ndarray, y: int, x: int) -> float:
    """Of a padded `field` (h + 2, h + 2), at a pixel of an image that is twice its size."""
    row, column = np.uint32((y >> 1) + 1), np.uint32((x >> 1) + 1)
    next_row, next_column = np.uint32((y >> 1) + 2 * (y & 1)), np.uint32((x >> 1) + 2 * (x & 1))
    own = _NEAR * field[row, column] + _FAR * field[row, next_column]
    return _NEAR * own + _FAR * (_NEAR * field[next_row, column] + _FAR * field[next_row, next_column])


@exact
def _add_frame(image: np.ndarray, fields: np.ndarray, out: np.ndarray) -> None:
    """A padded `image` (., ., 3), moved and weighted by padded `fields` (3, ., .), into `out` (4, H, H)."""
    size, right, down, shares = out.shape[1], fields[0], fields[1], fields[2]
    low, high = np.float32(_MARGIN - 2), np.float32(size + _MARGIN + 1)
    for y in range(size):
        for x in range(size):
            share = _enlarged(shares, y, x)
            if share > 0:
                u = min(max(np.float32(x + _MARGIN) + _enlarged(right, y, x), low), high)
                v = min(max(np.float32(y + _MARGIN) + _enlarged(down, y, x), low), high)
                left, top = int(u), int(v)
                across, along = _cubic(u - np.float32(left)), _cubic(v - np.float32(top))
                red = green = blue = np.float32(0)
                for j in range(4):
                    for i in range(4):
                        weight, row, column = along[j] * across[i], np.uint32(top + j - 1), np.uint32(left + i - 1)
                        red += weight * image[row, column, 0]
                        green += weight * image[row, column, 1]
                        blue += weight * image[row, column, 2]
                out[0, y, x] += share * red
                out[1, y, x] += share * green
                out[2, y, x] += share * blue
                out[3, y, x] += share


@exact
def _add_frames(images: np.ndarray, fields: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(out)):
        for k in range(images.shape[1]):
            _add_frame(images[n % len(images), k], fields[n, k], out[n])


def blend(images: Tensor, flow: Tensor, shares: Tensor) -> Tensor:
    """-> (N, 4, H, H): the sum of `shares` times RGB, and the sum of `shares`.

    Each pixel looks in `images` (N or 1, K, 3, H, H) bicubically, `flow` (N, K, 2, H/2, H/2) pixels right and down
    from itself. The flow and `shares` (N, K, H/2, H/2) are enlarged bilinearly.
    """

    def padded(grids: Tensor, margin: int) -> Tensor:
        return pad(grids.cpu().flatten(0, 1), (margin,) * 4, "replicate").unflatten(0, grids.shape[:2])

    # The kernel does not check its indices, so it must never be given a NaN.
    fields = padded(torch.cat([flow, shares[:, :, None]], 2).nan_to_num_(0, 0, 0), 1).contiguous()
    out = torch.zeros(len(flow), 4, *images.shape[-2:])
    _add_frames(padded(images, _MARGIN).movedim(2, -1).contiguous().numpy(), fields.numpy(), out.numpy())
    return out.to(images.device)
