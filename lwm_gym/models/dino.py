"""DINOv2 patch features, as a cost and as a measure of predicted frames. First use downloads 88 MB of weights."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..core.images import resize

MODEL = "vit_small_patch14_dinov2.lvd142m"
_SHIFT_WEIGHT = 0.25  # per image width


class DinoCost(nn.Module):
    """How unlike its best match in the goal each patch is, and how far it lies from it."""

    def __init__(self, size: int = 112) -> None:
        super().__init__()
        try:
            with torch.random.fork_rng(devices=[]):
                self.encoder = timm.create_model(MODEL, pretrained=True, img_size=size, num_classes=0)
        except (OSError, RuntimeError) as error:
            raise OSError(f"cannot fetch timm/{MODEL} ({error}); go online once, or choose another cost") from error
        self.size = size
        self.eval().requires_grad_(False)

    def features(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W) -> unit vectors (N, patches, 384)."""
        scaled, config = resize(images / 255, self.size), self.encoder.pretrained_cfg
        mean, std = (scaled.new_tensor(config[key])[:, None, None] for key in ("mean", "std"))
        return normalize(
            self.encoder.forward_features((scaled - mean) / std)[:, self.encoder.num_prefix_tokens :], dim=-1
        )

    def forward(self, images: Tensor, goal: Tensor) -> Tensor:
        features = self.features(torch.cat([images, goal[None]]))
        similarity, match = (features[:-1] @ features[-1].T).max(-1)
        ticks = torch.arange(self.size // 14, device=goal.device) * 14 / self.size
        places = torch.cartesian_prod(ticks, ticks)
        return (1 - similarity + _SHIFT_WEIGHT * (places[match] - places).norm(dim=-1)).mean(1)
