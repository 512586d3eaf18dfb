"""What the `reproject` model's depth network learns from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from ..body.poses import mirror
from ..body.skeleton import HEAD
from ..core.images import to_uint8
from ..core.noise import Noise
from ..core.processes import Place
from ..viz.overlay import strips
from ..world_models.reproject.depth import DepthConfig, DepthModel
from .objective import Share, Validation
from .windows import Windows


class Frames(NamedTuple):
    """A batch of frames with their true depth."""

    images: Tensor  # (N, 3, H, H) in [0, 1]
    poses: Tensor  # (N, 48)
    depth: Tensor  # (N, 1, H/2, H/2) log metres


def _frames(windows: Windows, share: Share) -> Frames:
    batch = windows.sample(share.uniform(), 1)
    depth = torch.stack([recording.read("depth", [start]) for recording, start in batch.starts])
    return Frames(
        batch.context.images[:, 0] / 255, batch.context.poses[:, 0], avg_pool2d(depth.float().clamp(0.05, 20).log(), 2)
    )


def _vary_images(images: Tensor, share: Share) -> Tensor:
    """Other colours and exposures; and the softness of a picture that was predicted, or made smaller."""
    gains = 1 + 0.06 * share.normal(3, 1, 1) + 0.08 * share.normal(1, 1, 1)
    softness = (1.4 * share.uniform(1, 1, 1) - 0.7).clip(0).astype(np.float32)
    blurred = avg_pool2d(pad(images, (1, 1, 1, 1), "replicate"), 3, 1)
    return images.lerp(blurred, torch.from_numpy(softness)) * torch.from_numpy(gains)


def _misplace_heads(poses: Tensor, share: Share) -> Tensor:
    """A goal image or a user's picture comes with no pose, so the network must not lean on one."""
    errors = (0.3 * share.normal(3) * (share.uniform(1) < 0.3)).astype(np.float32)
    return poses + pad(torch.from_numpy(errors), (3 + 3 * HEAD, poses.shape[1] - 6 - 3 * HEAD))


@dataclass
class DepthObjective:
    """The error in log depth, from single frames."""

    start: DepthConfig | DepthModel
    train: Windows
    val: Windows | None

    def __post_init__(self) -> None:
        for recording in (*self.train.recordings, *(self.val.recordings if self.val else ())):
            if not recording.has_depth:
                raise ValueError(f"{recording.path} has no depth to learn from; train a world model without --guide")

    def build(self) -> DepthModel:
        if isinstance(self.start, DepthModel):
            return self.start.requires_grad_(True)
        return DepthModel(replace(self.start, camera=self.train.camera, image_size=self.train.image_size))

    def settings(self) -> dict[str, Any]:
        return {}

    def prepare(self, model: DepthModel, place: Place) -> None:
        """It has no frozen part to cache."""

    def draw(self, share: Share) -> Frames:
        """Varied, so that it learns the look of rooms and not which home it is in."""
        images, poses, depth = _frames(self.train, share)
        if share.rng.random() < 0.5:
            images = images.flip(-1)
            poses = mirror(poses)
            depth = depth.flip(-1)
        return Frames(_vary_images(images, share), _misplace_heads(poses, share), depth)

    def loss(self, model: DepthModel, examples: Frames, noise: Noise) -> Tensor:
        return (model.depth(examples.images, examples.poses) - examples.depth).abs().mean()

    def validate(self, model: DepthModel) -> Validation | None:
        if self.val is None:
            return None
        images, poses, depth = (part.to(next(model.parameters())) for part in _frames(self.val, Share.whole(0, 256)))
        guess = model.depth(images, poses)
        shown = {"frame": images, "true nearness": 0.7 - depth / 3, "predicted": 0.7 - guess / 3}
        strip = strips({name: to_uint8(part).expand(-1, 3, -1, -1) for name, part in shown.items()})
        return Validation({"log depth error": (guess - depth).abs().mean().item()}, strip)
