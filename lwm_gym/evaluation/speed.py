"""Times PEVA's target-only forward pass against the reference's, composed from the same modules."""

import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.noise import seeded_noise
from ..models.diffusion import Denoiser, Diffusion
from ..models.peva.model import make_denoiser
from ..models.peva.network import Block, CDiT, NetworkConfig, modulate


def all_tokens_denoiser(network: CDiT, context: Tensor, actions: Tensor, skips: Tensor) -> Denoiser:
    """`make_denoiser` as the reference does it.

    At every step, every frame's tokens go through every projection and MLP. Only the target's rows attend.
    """
    count, frames = context.shape[:2]
    told = actions[:, None].expand(-1, frames, -1), (skips / 128)[:, None].expand(-1, frames)

    def attend(block: Block, h: Tensor, clean: Tensor, condition: Tensor) -> Tensor:
        m, tokens = block.modulation(condition), h.shape[2]

        def spread(target_rows: Tensor) -> Tensor:
            return pad(target_rows[:, None], (0, 0, 0, 0, frames, 0))

        own = block.attn.project(modulate(h, *m[0:2]).flatten(1, 2), 0, 3)
        h = torch.addcmul(h, m[2], block.attn.out_proj(spread(block.attn.mix(*(p[:, :, -tokens:] for p in own)))))
        (queries,) = block.cttn.project(modulate(h, *m[5:7]).flatten(1, 2), 0, 1)
        past = (part[:, :, :-tokens] for part in block.keys_values(clean, condition))
        h = torch.addcmul(h, m[7], block.cttn.out_proj(spread(block.cttn.mix(queries[:, :, -tokens:], *past))))
        return torch.addcmul(h, m[10], block.feed_forward(modulate(h, *m[8:10])))

    def denoiser(noisy: Tensor, t: Tensor) -> Tensor:
        condition = network.window_condition(pad(t[:, None].float(), (frames, 0)), *told)
        h = clean = network.embed(torch.cat([context.expand(count, -1, -1, -1, -1), noisy[:, None]], 1))
        for block in network.blocks:
            h = attend(block, h, clean, condition)  # type: ignore[arg-type]
        return network.unembed(h[:, -1], condition[:, -1])

    return denoiser


@dataclass(frozen=True)
class Timing:
    baseline_seconds: float
    seconds: float
    difference: float  # between the two samples, relative to the largest value


@torch.no_grad()
def time_peva(config: NetworkConfig, context_frames: int, steps: int, device: torch.device) -> Timing:
    """One whole sample each way, with the same random weights and noise."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = CDiT(replace(config, context_size=context_frames)).to(device)
        latents = torch.randn(1, context_frames + 1, config.in_channels, config.input_size, config.input_size).to(
            device
        )
        inputs = latents[:, :-1], 0.1 * torch.randn(1, config.action_size).to(device), torch.ones(1, device=device)
    diffusion, seconds, samples = Diffusion(1000, "linear", "epsilon", False, True), [], []
    for make in (all_tokens_denoiser, make_denoiser):
        make(network, *inputs)(latents[:, -1], torch.zeros(1, device=device)).cpu()  # warm up
        clock = time.perf_counter()
        sample = diffusion.sample(make(network, *inputs), latents[:, -1], steps, seeded_noise(0, 1))
        samples.append(sample.cpu())
        seconds.append(time.perf_counter() - clock)
    return Timing(seconds[0], seconds[1], float((samples[0] - samples[1]).abs().max() / samples[0].abs().max()))
