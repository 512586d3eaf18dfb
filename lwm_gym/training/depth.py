"""What the `reproject` model's depth network learns from."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..body.poses import mirror
from ..models.reprojection import Reproject, ReprojectConfig
from .windows import Windows


@dataclass(frozen=True)
class DepthObjective:
    config: ReprojectConfig
    train: Windows
    val: Windows | None

    def build(self) -> Reproject:
        return Reproject(replace(self.config, camera=self.train.camera, image_size=self.train.image_size))

    @staticmethod
    def _draw(windows: Windows, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Images (N, 3, H, H) in [0, 1], poses (N, 48) and log depth (N, 1, H/2, H/2)."""
        with torch.autocast(windows.device.type, enabled=False):
            batch = windows.sample(size, 1, rng)
        depth = avg_pool2d(batch.read("depth", [0] * size)[:, None].float().clamp(0.05, 20).log(), 2)
        return batch.context.images[:, 0] / 255, batch.context.poses[:, 0], depth

    def loss(self, model: Reproject, size: int, rng: np.random.Generator) -> Tensor:
        images, poses, depth = self._draw(self.train, size, rng)
        # Mirrored and recoloured, so that it learns the look of rooms and not which home it is in.
        if rng.random() < 0.5:
            images, poses, depth = images.flip(-1), mirror(poses), depth.flip(-1)
        images = images * (1 + 0.07 * torch.randn_like(images[..., :1, :1]))
        return (model.depth(images, poses) - depth).abs().mean()

    def validate(self, model: Reproject) -> dict[str, float]:
        if self.val is None:
            return {}
        images, poses, depth = self._draw(self.val, 256, np.random.default_rng(0))
        return {"log depth error": (model.depth(images, poses) - depth).abs().mean().item()}
