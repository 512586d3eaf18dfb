"""DINOv2 patch features, as a cost and as a measure of predicted frames. First use downloads 88 MB of weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..core.images import resize
from ..networks.pretrained import load_pretrained, normalise

MODEL = "vit_small_patch14_dinov2.lvd142m"
_SHIFT_WEIGHT = 0.25  # per image width


class DinoCost(nn.Module):
    """How unlike its best match in the goal each patch is, and how far it lies from it."""

    def __init__(self, size: int = 112) -> None:
        super().__init__()
        self.encoder: Any = load_pretrained(MODEL, img_size=size, num_classes=0)
        self.size = size

    def features(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W) -> unit vectors (N, patches, 384)."""
        tokens = self.encoder.forward_features(normalise(resize(images / 255, self.size)))
        return normalize(tokens[:, self.encoder.num_prefix_tokens :], dim=-1)

    def forward(self, images: Tensor, goal: Tensor) -> Tensor:
        features = self.features(torch.cat([images, goal[None]]))
        similarity, match = (features[:-1] @ features[-1].T).max(-1)
        ticks = torch.arange(self.size // 14, device=goal.device) * 14 / self.size
        places = torch.cartesian_prod(ticks, ticks)
        return (1 - similarity + _SHIFT_WEIGHT * (places[match] - places).norm(dim=-1)).mean(1)
