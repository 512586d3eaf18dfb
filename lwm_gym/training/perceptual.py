"""A loss on how frames look, which punishes the blur and the sameness that a loss on pixels rewards."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..networks.pretrained import load_pretrained, normalise

_FEATURES = 0.3  # a difference in features, against the same in pixel values


class Appearance(nn.Module):
    """ResNet-18's features, and not DINOv2's, so that DINOv2 remains an independent measure of the result."""

    def __init__(self) -> None:
        super().__init__()
        self.network = load_pretrained("resnet18.a1_in1k", features_only=True, out_indices=(1, 2, 3))
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) in [0, 1] -> (N, F), whose squared distance is the mean of that between unit features."""
        inputs = normalise(images)
        layers = self.network(inputs.contiguous(memory_format=torch.channels_last))
        units = [normalize(layer.float(), dim=1, eps=1e-3) / (3 * layer[0, 0].numel()) ** 0.5 for layer in layers]
        return torch.cat([unit.flatten(1) for unit in units], 1)


def energy_score(truth: Tensor, samples: list[Tensor], spread: Tensor, appearance: Appearance | None) -> Tensor:
    """The mean distance of one or two `samples` from the `truth`, all (N, 3, H, W), less some of that between them.

    Where `spread` (N,) is 1, the least score is for samples that vary as the truth does.
    """
    frames = [truth, *samples]
    views = [[frame.flatten(1) / frame[0].numel() ** 0.5 for frame in frames]]
    if appearance:
        views.append([_FEATURES * appearance(frame) for frame in frames])

    def distance(first: int, second: int) -> Tensor:
        return torch.stack([((view[first] - view[second]).square().sum(1) + 1e-6).sqrt() for view in views]).sum(0)

    return (distance(0, 1) + distance(0, -1) - spread * distance(1, -1)).mean()
