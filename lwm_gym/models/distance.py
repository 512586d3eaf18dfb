"""A learned cost: it looks at a frame and the goal image, turned to match, and estimates the MJE between them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize, softplus

from ..body.camera import Camera, pixel_rays
from .alignment import SIZE, Alignment, align
from .checkpoints import Checkpointed

_REACH = 3  # cells that a feature is matched across, each way
_CELLS = SIZE // 2


@dataclass(frozen=True)
class DistanceConfig:
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    features: int = 24
    widths: tuple[int, int, int] = (48, 64, 96)


def _stage(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2), nn.ReLU())


def correlate(first: Tensor, second: Tensor) -> Tensor:
    """Features (N, C, S, S) -> (N, (2 * _REACH + 1)², S, S): each cell's match with the cells around it."""
    count, _, size, _ = first.shape
    steps, cells = torch.arange(-_REACH, _REACH + 1, device=first.device), torch.arange(size, device=first.device)
    near = (cells[:, None] + steps).clamp(0, size - 1)
    index = (near[:, None, :, None] * size + near[None, :, None, :]).reshape(size * size, -1)
    # Matching all pairs is one matrix product, which is quicker than shifting the features 49 times.
    matches = (first.flatten(2).mT @ second.flatten(2)).gather(2, index.expand(count, -1, -1))
    return matches.view(count, size, size, -1).permute(0, 3, 1, 2)


class Distance(Checkpointed):
    kind = "lwm-gym distance checkpoint"
    config_class = DistanceConfig
    config: DistanceConfig
    takes_goal_batches = True

    def __init__(self, config: DistanceConfig) -> None:
        super().__init__(config)
        features, (a, b, c) = config.features, config.widths
        self.describe = nn.Sequential(_stage(3, features, 4, 2), nn.Conv2d(features, features, 3, padding=1))
        self.compare = nn.Sequential(
            _stage((2 * _REACH + 1) ** 2 + 2 * features + 7, a, 1),
            _stage(a, b, 3, 2),
            _stage(b, b, 3),
            _stage(b, c, 3, 2),
        )
        self.head = nn.Sequential(nn.Linear(c * 5 + 8, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
        self.output = nn.Linear(256, 4)

    def estimate(self, pair: Alignment) -> tuple[Tensor, Tensor]:
        """MJE (N,), and the way (N, 3) from the frame's camera to the goal's, in its axes. Both are in metres."""
        images, goals, overlap, turn = pair
        both = (torch.cat([images, goals]) * 4 - 2).contiguous(memory_format=torch.channels_last)
        mine, theirs = (4 * normalize(self.describe(both), dim=1)).chunk(2)
        plain = avg_pool2d(torch.cat([8 * (images - goals).abs() * overlap, overlap], 1), 2)
        rays = pixel_rays(self.config.camera.lens, _CELLS).to(plain).permute(2, 0, 1).expand(len(turn), -1, -1, -1)
        matches = (correlate(mine, theirs) / 4 - 3) * plain[:, 3:]
        parts = [part.to(matches).permute(0, 2, 3, 1) for part in (matches, mine, theirs - mine, plain, rays)]
        x = self.compare(torch.cat(parts, -1).permute(0, 3, 1, 2))
        whole = torch.stack([2 * (pair.residual() + 0.005).log() + 6, 3 * overlap.mean((1, 2, 3)) - 2], 1)
        x = torch.cat([avg_pool2d(x, 2).flatten(1), x.mean((2, 3)), 2 * turn, 2 * turn.abs(), whole], 1)
        output = self.output(self.head(x)).float()
        return softplus(output[:, 0]), output[:, 1:]

    def forward(self, images: Tensor, goal: Tensor) -> Tensor:
        """As a `Cost`."""
        return self.estimate(align(self.config.camera.lens, images, goal))[0]
