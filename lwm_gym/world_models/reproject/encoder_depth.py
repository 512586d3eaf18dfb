"""Depth through any lens and in real rooms: a small head on the features of a pretrained, frozen encoder."""

from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, normalize

from ...core.images import resize, to_float
from ...networks.pretrained import load_pretrained, normalise

GRID = 16
"""Patches across a picture."""
_LAYERS = (-4, -1)
_PLACE_AXES = 32
_REMEMBERED = 64  # frames


class Encoder:
    """A timm vision transformer. It is no part of a checkpoint, and first use downloads it."""

    def __init__(self, name: str, device: torch.device) -> None:
        network: Any = load_pretrained(name, num_classes=0, dynamic_img_size=True)
        self.network = network.to(device)
        self.size: int = GRID * self.network.patch_embed.patch_size[0]
        self._of_bytes = lru_cache(_REMEMBERED)(self._encode_bytes)

    def __call__(self, images: Tensor) -> Tensor:
        """Images (N, 3, H, H) -> (N, C, GRID, GRID): a middle layer's features, and then as many of the last's."""
        inputs = normalise(resize(to_float(images), self.size, "bicubic"))
        layers = self.network.forward_intermediates(inputs, indices=list(_LAYERS), norm=True, intermediates_only=True)
        return torch.cat(layers, 1)

    def describe(self, features: Tensor) -> Tensor:
        """Its `features` -> unit vectors (N, C / 2, GRID, GRID) that say what a patch shows, and not where it lies."""
        last = features.chunk(2, 1)[1].flatten(2)
        return normalize(last - self._places @ (self._places.T @ last), dim=1).unflatten(2, (GRID, GRID))

    @cached_property
    def _places(self) -> Tensor:
        """(C / 2, _PLACE_AXES): the directions in which features vary over pictures of noise, which show nothing."""
        noise = torch.rand(2, 3, self.size, self.size, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            features = (
                normalize(self(noise.to(next(self.network.parameters()))).chunk(2, 1)[1], dim=1).mean(0).flatten(1)
            )
        return torch.linalg.svd(features - features.mean(1, keepdim=True))[0][:, :_PLACE_AXES]

    def remembering(self, images: Tensor) -> Tensor:
        """The same for uint8 images. An env and its planner see the same frames, so the latest results are kept."""
        return torch.cat([self._of_bytes(image.tobytes(), images.shape[-1]) for image in images.cpu().numpy()])

    def _encode_bytes(self, data: bytes, size: int) -> Tensor:
        image = torch.frombuffer(bytearray(data), dtype=torch.uint8).view(1, 3, size, size)
        with torch.no_grad():
            return self(image.to(next(self.network.parameters()).device))


load_encoder = lru_cache(maxsize=4)(Encoder)


def count_features(name: str) -> int:
    """The channels that the encoder of this name gives."""
    return len(_LAYERS) * load_encoder(name, torch.device("cpu")).network.num_features


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 1, 1, padding_mode="replicate"), nn.GELU())


class DepthHead(nn.Module):
    """It is shallow, to leave it little room to learn the look of simulated rooms."""

    def __init__(self, features: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        coarse, fine = widths
        self.read = nn.Sequential(nn.Dropout(0.15), nn.Conv2d(features, coarse, 1))
        self.lens = nn.Conv2d(5, coarse, 1)
        self.whole = nn.Sequential(nn.Linear(coarse, coarse), nn.GELU(), nn.Linear(coarse, coarse))
        self.near = _block(coarse, coarse)
        self.wide = _block(coarse, coarse)
        self.up = nn.Sequential(nn.Conv2d(coarse, 4 * fine, 1), nn.PixelShuffle(2), nn.GELU(), _block(fine, fine))
        self.out = nn.Conv2d(fine, 1, 1)

    def forward(self, features: Tensor, rays: Tensor) -> Tensor:
        """The encoder's `features`, and unit `rays` (N, 3, g, g) with g = 2 GRID -> log metres (N, 1, g, g)."""
        spans = rays[:, :2].amax((2, 3), keepdim=True).log().expand(-1, -1, GRID, GRID)
        x = self.read(features) + self.lens(torch.cat([3 * avg_pool2d(rays, 2), 2 * spans], 1))
        x = x + self.whole(x.mean((2, 3)))[..., None, None]
        x = x + interpolate(self.wide(avg_pool2d(x, 4)), GRID, mode="bilinear")
        x = x + self.near(x)
        return self.out(self.up(x)).float() + 0.8 - rays[:, 2:].clamp_min(0.5).log()
