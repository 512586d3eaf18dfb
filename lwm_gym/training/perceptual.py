"""A loss on how frames look, which punishes the blur and the sameness that a loss on pixels rewards."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, interpolate, normalize

from ..networks.pretrained import load_pretrained, normalise

_LAYOUT = 4  # cells across a frame, on which two samples gain by differing
_FEATURES = 2.0  # a difference in features, against the same in pixel values


class Appearance(nn.Module):
    """ResNet-18's features, and not DINOv2's, so that DINOv2 remains an independent measure of the result."""

    def __init__(self) -> None:
        super().__init__()
        self.network = load_pretrained("resnet18.a1_in1k", features_only=True, out_indices=(1, 2, 3))
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) in [0, 1] -> (N, F), whose squared distance is the mean of that between unit features."""
        inputs = normalise(interpolate(images, max(112, images.shape[-1]), mode="bilinear"))
        layers = self.network(inputs.contiguous(memory_format=torch.channels_last))
        units = [normalize(layer.float(), dim=1, eps=1e-3) / (3 * layer[0, 0].numel()) ** 0.5 for layer in layers]
        return torch.cat([unit.flatten(1) for unit in units], 1)


def energy_score(truth: Tensor, samples: list[Tensor], spread: Tensor, appearance: Appearance | None) -> Tensor:
    """The mean distance of one or two `samples` from the `truth`, all (N, 3, H, W), less some of that between them.

    `spread` (N,) is that share. Only coarse differences count, or the cheapest way to differ would be speckle.
    """
    score = torch.stack([_distance(sample, truth) for sample in samples]).mean(0)
    score = score - spread * _distance(*(adaptive_avg_pool2d(samples[n], _LAYOUT) for n in (0, -1)))
    if appearance:
        score = score + _FEATURES * ((appearance(samples[0]) - appearance(truth)).square().sum(1) + 1e-6).sqrt()
    return score.mean()


def _distance(first: Tensor, second: Tensor) -> Tensor:
    """(N,): the root of the mean squared difference."""
    return ((first - second).square().flatten(1).mean(1) + 1e-6).sqrt()
