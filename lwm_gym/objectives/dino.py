"""DINOv2 patch features, as a cost and as a measure of predicted frames. First use downloads 88 MB of weights."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.images import resize, to_float
from ..networks.pretrained import load_pretrained, normalise
from .base import ImageObjective

MODEL = "vit_small_patch14_dinov2.lvd142m"
_SHIFT_WEIGHT = 0.25  # per image width


class DinoCost(ImageObjective):
    """How unlike its best match in the goal each patch is, and how far it lies from it."""

    differentiable = True
    weights: Any

    def __init__(self, device: torch.device | str = "cpu", size: int = 112) -> None:
        self.weights = load_pretrained(MODEL, img_size=size, num_classes=0).to(device)
        self.size = self.image_size = size

    def prepare(self, goals: Tensor) -> Tensor:
        """Images (N, 3, H, W) -> unit vectors (N, patches, 384)."""
        tokens = self.weights.forward_features(normalise(resize(to_float(goals), self.size)))
        return normalize(tokens[:, self.weights.num_prefix_tokens :], dim=-1)

    def compare(self, images: Tensor, goal: Tensor) -> Tensor:
        similarity, match = (self.prepare(images) @ goal.mT).max(-1)
        ticks = torch.arange(self.size // 14, device=goal.device) * 14 / self.size
        places = torch.cartesian_prod(ticks, ticks)
        return (1 - similarity + _SHIFT_WEIGHT * (places[match] - places).norm(dim=-1)).mean(1)
