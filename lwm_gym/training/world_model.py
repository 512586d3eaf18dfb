"""What PEVA learns from: target frames that lie random time skips ahead of a context."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..body.poses import action_between
from ..core.noise import seeded_noise
from ..models.embeddings import grid_sinusoids
from ..models.peva.model import Peva, PevaConfig
from ..models.peva.network import Attention, CDiT
from ..models.reprojection import Reproject, Sources
from .windows import Batch, Windows

_TARGETS = 3  # per window, which share the cost of its depth


@torch.no_grad()
def initialise(network: CDiT) -> None:
    """DiT's start as the identity, plus attention that already looks at the same place, which is slow to learn."""
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            (nn.init.zeros_ if "adaLN" in name or "final_layer" in name else nn.init.xavier_uniform_)(module.weight)
            module.bias.zero_()
    for module in network.modules():
        if isinstance(module, Attention):
            queries, keys, _ = module.packed_proj.weight.chunk(3)
            keys.copy_(queries.mul_(1.5))
    side = network.config.input_size // network.config.patch_size
    places = grid_sinusoids((side, side), network.config.width // 2).flatten(0, 1)
    network.pos_embed[..., : places.shape[1]] += 2 * (places - places.mean(0))


def psnr(images: Tensor, truth: Tensor) -> Tensor:
    """uint8 images (N, 3, H, W) -> (N,) decibels."""
    return -10 * (images / 255 - truth / 255).square().mean((1, 2, 3)).clamp_min(1e-6).log10()


@dataclass(frozen=True)
class PevaObjective:
    config: PevaConfig
    guide: Reproject | None
    train: Windows
    val: Windows | None

    def build(self) -> Peva:
        model = Peva(self.config)
        initialise(model.network)
        if model.guide and self.guide:
            model.guide.load_state_dict(self.guide.state_dict())
        return model

    def loss(self, model: Peva, size: int, rng: np.random.Generator) -> Tensor:
        longest = self.config.max_skip
        skips = np.where(rng.random(size) < 0.3, longest, rng.integers(1, longest + 1, size))  # plans use the longest
        rows = np.arange(size) // _TARGETS
        with torch.autocast(self.train.device.type, enabled=False):
            batch = self.train.sample(int(rows[-1]) + 1, model.context_frames, rng)
            sources = Sources(*(part[rows] for part in model.guide.sources(batch.context))) if model.guide else None
            batch = Batch(batch.context.rows(rows), batch.future[rows], [batch.starts[row] for row in rows])
            actions = action_between(batch.context.poses[:, -1], batch.future[np.arange(size), skips - 1])
        denoiser, base = model.prepare(batch.context, sources, actions, torch.from_numpy(skips).to(actions))
        return model.diffusion.training_step(
            denoiser, model.gain * (batch.read("images", skips.tolist()) / 255 - base)
        )[0]

    def validate(self, model: Peva) -> dict[str, float]:
        """PSNR at the longest skip, with fast sampling, beside what the model starts from."""
        if self.val is None:
            return {}
        size, longest = 128, self.config.max_skip
        batch = self.val.sample(size, model.context_frames, np.random.default_rng(0))
        actions = action_between(torch.cat([batch.context.poses[:, -1:], batch.future[:, :-1]], 1), batch.future)
        frames = {"copy": batch.context.images}
        for name, predictor in (("guide", model.guide), ("model", model)):
            if predictor:
                frames[name] = predictor.predict(batch.context, actions, seeded_noise(0, size), "fast")
        truth = batch.read("images", [longest] * size)
        return {f"PSNR {name}": psnr(images[:, -1], truth).mean().item() for name, images in frames.items()}
