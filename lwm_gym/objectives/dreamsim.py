"""The paper's cost, through the `dreamsim` package."""

import shutil
from pathlib import Path

import filelock
import torch
from torch import Tensor

from ..core.errors import needs_extra
from ..core.images import resize
from .base import ImageObjective


class DreamSimCost(ImageObjective):
    """One minus the cosine between embeddings of DreamSim's default ensemble."""

    bytes_per_row = 20_000_000
    differentiable = True
    image_size = 224

    def __init__(self, device: torch.device) -> None:
        with needs_extra("dreamsim"):
            from dreamsim import dreamsim

        cache = Path(torch.hub.get_dir(), "dreamsim")  # its own default is the working folder
        cache.mkdir(parents=True, exist_ok=True)
        hub = torch.hub.get_dir()
        archive = cache / "pretrained.zip"
        try:
            # The package unpacks in place, and takes any file that exists to be whole.
            with filelock.FileLock(cache / "unpacking.lock"), torch.random.fork_rng(devices=[]):
                if archive.exists():  # the last process was stopped, perhaps while it unpacked
                    shutil.unpack_archive(archive, cache)
                self.model = self.weights = dreamsim(pretrained=True, device=str(device), cache_dir=str(cache))[0]
                archive.unlink(missing_ok=True)
        except OSError as error:
            raise OSError(
                f"cannot fetch DreamSim into {cache} ({error}); go online once, or use another cost"
            ) from error
        finally:
            torch.hub.set_dir(hub)  # which it moves for the whole process

    def prepare(self, goals: Tensor) -> Tensor:
        """Images (N, 3, H, W) in [0, 1] -> embeddings (N, D)."""
        return self.model.embed(resize(goals, 224, "bicubic").clamp(0, 1))

    def compare(self, images: Tensor, goal: Tensor) -> Tensor:
        return 1 - torch.cosine_similarity(self.prepare(images), goal)
