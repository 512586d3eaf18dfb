"""A loss on how frames look, which punishes the blur that a loss on pixels rewards."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from ..networks.pretrained import load_pretrained, normalise

_PIXELS = 3.0
_FEATURES = 12.0


class PerceptualLoss(nn.Module):
    """On ResNet-18's features, and not DINOv2's, so that DINOv2 remains an independent measure of the result."""

    def __init__(self) -> None:
        super().__init__()
        self.network = load_pretrained("resnet18.a1_in1k", features_only=True, out_indices=(1, 2, 3))
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _features(self, images: Tensor) -> list[Tensor]:
        enlarged = normalise(interpolate(images, max(112, images.shape[-1]), mode="bilinear"))
        layers = self.network(enlarged.contiguous(memory_format=torch.channels_last))
        return [normalize(layer.float(), dim=1, eps=1e-3) for layer in layers]

    def forward(self, images: Tensor, truth: Tensor) -> Tensor:
        """Both (N, 3, H, W) in [0, 1]."""
        pairs = zip(self._features(images), self._features(truth), strict=True)
        features = torch.stack([(ours - true).square().sum(1).mean() for ours, true in pairs]).mean()
        return _PIXELS * (images - truth).abs().mean() + _FEATURES * features
