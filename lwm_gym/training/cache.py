"""What a frozen network makes of every frame, kept beside the recordings so that it is computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..core.processes import Place
from ..core.storage import write_tensors
from ..datasets.dataset import Recording, read_rows
from .windows import Windows

_AT_ONCE = {"cpu": 4}  # frames; 64 on a GPU


@dataclass(frozen=True)
class FeatureCache:
    """One network's features, for every frame of some datasets."""

    key: str  # names the network's weights, and how images are framed for it

    @classmethod
    @torch.no_grad()
    def fill(cls, name: str, windows: Windows, encode: Callable[[Tensor], Tensor], place: Place) -> "FeatureCache":
        """Do this process's share of what is missing. `encode` takes uint8 images (N, 3, H, H) on its device."""
        cache = cls(f"{name}-{windows.image_size}px-{windows.camera.crop:g}")
        size = _AT_ONCE.get(place.device.type, 64)
        for recording in windows.recordings[place.rank :: place.processes]:
            if not (path := cache._path(recording)).exists():
                frames = range(recording.length)
                batches = (recording.read("images", frames[first : first + size]) for first in frames[::size])
                parts = [encode(windows.reframe(images).to(place.device)).half().cpu() for images in batches]
                write_tensors(path, {"features": torch.cat(parts)})
        return cache

    def _path(self, recording: Recording) -> Path:
        """The time in its name keeps a recording that is imported anew from taking the old one's features."""
        stamp = int(recording.path.stat().st_mtime)
        return recording.path.parents[1] / "cache" / self.key / f"{recording.path.stem}-{stamp}.safetensors"

    def read(self, wanted: Sequence[tuple[Recording, Sequence[int]]]) -> Tensor:
        """(N, F, ...) float32: the features of F frames from each of N recordings."""
        return torch.stack(
            [read_rows(self._path(recording), features=frames)[0] for recording, frames in wanted]
        ).float()
