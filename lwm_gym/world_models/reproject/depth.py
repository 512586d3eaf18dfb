"""The networks that predict metric depth from one frame, and the checkpoint that holds one."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from ...body.camera import Camera, Lens, pixel_rays
from ...body.constants import constant
from ...core.errors import check_count
from ...core.images import MAX_IMAGE_SIZE, to_float, to_uint8
from ...networks.checkpoints import Checkpointed
from .encoder_depth import GRID, DepthHead, Encoder, load_encoder


@dataclass(frozen=True)
class DepthConfig:
    """The settings of a `reproject` checkpoint."""

    image_size: int = 64
    """Pixels across the network's input. Pictures of any size can be moved by its depth."""
    context_frames: int = 4
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    widths: tuple[int, ...] = (16, 48, 96, 128)
    encoder: str | None = None
    """A timm vision transformer. The network is then a head on it, with two `widths`, and takes any camera."""
    features: int = 0
    """The channels that the encoder gives."""

    def __post_init__(self) -> None:
        check_count("image_size", self.image_size, 8, MAX_IMAGE_SIZE)
        check_count("context_frames", self.context_frames, 1, 64)
        check_count("the number of widths", len(self.widths), 1, 12)
        if self.camera.crop != 1 or self.image_size % 2 or any(width % 8 or width < 8 for width in self.widths):
            raise ValueError("reprojection needs whole views of an even size, and widths that are multiples of 8")
        if self.encoder and len(self.widths) != 2:
            raise ValueError("a head on an encoder takes two widths, such as 96 and 32")


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.GroupNorm(8, outputs), nn.ReLU())


class DepthNet(nn.Module):
    """A U-Net with `widths` channels at its levels."""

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
        rays = constant(pixel_rays(self.camera.lens, images.shape[-1]), images)
        # The pelvis is usually upright, so its z axis tells each pixel roughly how far below the horizon it looks.
        elevation = torch.einsum("hwc,nc->nhw", rays, self.camera.extrinsics(poses)[1][:, 2])
        x = torch.cat([images * 4 - 2, rays.permute(2, 0, 1).expand_as(images), 2 * elevation[:, None]], 1)
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        x = x + self.whole(x.mean((2, 3)))[..., None, None]
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips), strict=True):
            x = up(skip + interpolate(narrow(x), skip.shape[-2:]))
        return self.head(x).float() + 0.8


class Estimate(NamedTuple):
    """What a depth network makes of N pictures."""

    log_depth: Tensor  # (N, g, g) of metres along each ray
    descriptors: Tensor  # (N, C, GRID, GRID) unit vectors that tell places apart; without an encoder, C is 0


class DepthModel(Checkpointed):
    """The weights of a `Reproject` world model."""

    kind = "lwm-gym reproject checkpoint"
    config_class = DepthConfig
    config: DepthConfig

    def __init__(self, config: DepthConfig) -> None:
        super().__init__(config)
        self.depth = (
            DepthHead(config.features, config.widths) if config.encoder else DepthNet(config.camera, config.widths)
        )

    @property
    def encoder(self) -> Encoder | None:
        """On the head's device."""
        return load_encoder(self.config.encoder, next(self.parameters()).device) if self.config.encoder else None

    def estimate(self, images: Tensor, poses: Tensor, lens: Lens) -> Estimate:
        """For images (N, 3, H, H) of any size through `lens`, at poses (N, 48) in their own pelvis frames."""
        if not (encoder := self.encoder):
            # Averaging is how a smaller picture of the same view would have been made.
            small = adaptive_avg_pool2d(to_float(images).to(poses), self.config.image_size)
            return Estimate(self.depth(small, poses)[:, 0].clamp(-3, 3).to(poses), small[:, :0, :1, :1])
        features = encoder.remembering(to_uint8(images))
        log_depth = self.depth(features, head_rays(lens).to(features).expand(len(images), -1, -1, -1))
        return Estimate(log_depth[:, 0].clamp(-3, 3), encoder.describe(features))


def head_rays(lens: Lens) -> Tensor:
    """(3, g, g): what a `DepthHead` is told of the lens."""
    return pixel_rays(lens, 2 * GRID).permute(2, 0, 1)
