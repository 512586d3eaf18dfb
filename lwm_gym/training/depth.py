"""What the `reproject` model's depth network learns from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..body.poses import mirror
from ..core.images import to_uint8
from ..core.noise import Noise, normal
from ..core.processes import Place
from ..viz.overlay import strips
from ..world_models.reproject.model import Reproject, ReprojectConfig
from .objective import Share, Validation
from .windows import Windows


class Frames(NamedTuple):
    images: Tensor  # (N, 3, H, H) in [0, 1]
    poses: Tensor  # (N, 48)
    depth: Tensor  # (N, 1, H/2, H/2) log metres


def _frames(windows: Windows, share: Share) -> Frames:
    batch = windows.sample(share.uniform(), 1)
    depth = torch.stack([recording.read("depth", [start]) for recording, start in batch.starts])
    return Frames(
        batch.context.images[:, 0] / 255, batch.context.poses[:, 0], avg_pool2d(depth.float().clamp(0.05, 20).log(), 2)
    )


@dataclass
class DepthObjective:
    start: ReprojectConfig | Reproject
    train: Windows
    val: Windows | None

    def __post_init__(self) -> None:
        for recording in (*self.train.recordings, *(self.val.recordings if self.val else ())):
            if not recording.has_depth:
                raise ValueError(f"{recording.path} has no depth to learn from; train a world model without --guide")

    def build(self) -> Reproject:
        if isinstance(self.start, Reproject):
            return self.start.requires_grad_(True)
        return Reproject(replace(self.start, camera=self.train.camera, image_size=self.train.image_size))

    def settings(self) -> dict[str, Any]:
        return {}

    def prepare(self, model: Reproject, place: Place) -> None:
        """It has no frozen part to cache."""

    def draw(self, share: Share) -> Frames:
        """Mirrored here and recoloured later, so that it learns the look of rooms and not which home it is in."""
        images, poses, depth = frames = _frames(self.train, share)
        return Frames(images.flip(-1), mirror(poses), depth.flip(-1)) if share.rng.random() < 0.5 else frames

    def loss(self, model: Reproject, examples: Frames, noise: Noise) -> Tensor:
        images = examples.images * (1 + 0.07 * normal(noise, 3, 1, 1).to(examples.images))
        return (model.depth(images, examples.poses) - examples.depth).abs().mean()

    def validate(self, model: Reproject) -> Validation | None:
        if self.val is None:
            return None
        images, poses, depth = (part.to(next(model.parameters())) for part in _frames(self.val, Share.whole(0, 256)))
        guess = model.depth(images, poses)
        shown = {"frame": images, "true nearness": 0.7 - depth / 3, "predicted": 0.7 - guess / 3}
        strip = strips({name: to_uint8(part).expand(-1, 3, -1, -1) for name, part in shown.items()})
        return Validation({"log depth error": (guess - depth).abs().mean().item()}, strip)
