"""A small U-Net that predicts metric depth from one frame."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ...body.camera import Camera, pixel_rays


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.GroupNorm(8, outputs), nn.ReLU())


class DepthNet(nn.Module):
    def __init__(self, camera: Camera, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.camera = camera
        self.stem = nn.Sequential(nn.Conv2d(7, widths[0], 4, 2, 1), nn.ReLU())
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(_block(a, b, 2), _block(b, b)) for a, b in pairs)
        self.whole = nn.Sequential(nn.Linear(widths[-1], 256), nn.ReLU(), nn.Linear(256, widths[-1]))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(pairs))
        self.up = nn.ModuleList(_block(a, a) for a, _ in reversed(pairs))
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, images: Tensor, poses: Tensor) -> Tensor:
        """Images (N, 3, H, H) in [0, 1], poses (N, 48) in their own pelvis frames -> log metres (N, 1, H/2, H/2)."""
        rays = pixel_rays(self.camera.lens, images.shape[-1]).to(images)
        # The pelvis is usually upright, so its z axis tells each pixel roughly how far below the horizon it looks.
        elevation = torch.einsum("hwc,nc->nhw", rays, self.camera.extrinsics(poses)[1][:, 2])
        x = torch.cat([images * 4 - 2, rays.permute(2, 0, 1).expand_as(images), 2 * elevation[:, None]], 1)
        x, skips = self.stem(x.contiguous(memory_format=torch.channels_last)), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        x = x + self.whole(x.mean((2, 3)))[..., None, None]
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips), strict=True):
            x = up(skip + interpolate(narrow(x), skip.shape[-2:]))
        return self.head(x).float() + 0.8
