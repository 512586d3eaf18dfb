"""PEVA's forward pass as the reference does it, composed from our own modules."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..networks.diffusion import Denoiser
from ..world_models.peva.network import Block, CDiT, modulate


def all_tokens_denoiser(
    network: CDiT, context: Tensor, actions: Tensor, skips: Tensor, guide: Tensor | None = None
) -> Denoiser:
    """`make_denoiser` as the reference does it.

    At every step, every frame's tokens go through every projection and MLP. Only the target's rows attend.
    """
    count, frames = context.shape[:2]
    told_actions = actions[:, None].expand(-1, frames, -1)
    told_times = (skips / 128)[:, None].expand(-1, frames)

    def attend(block: Block, h: Tensor, clean: Tensor, condition: Tensor) -> Tensor:
        modulation = block.modulation(condition)
        tokens = h.shape[2]

        def spread(target_rows: Tensor) -> Tensor:
            return pad(target_rows[:, None], (0, 0, 0, 0, frames, 0))

        own = block.attn.project(modulate(h, modulation.self_shift, modulation.self_scale).flatten(1, 2), 0, 3)
        mixed = spread(block.attn.mix(*(part[:, :, -tokens:] for part in own)))
        h = torch.addcmul(h, modulation.self_gate, block.attn.out_proj(mixed))
        (queries,) = block.cttn.project(modulate(h, modulation.query_shift, modulation.query_scale).flatten(1, 2), 0, 1)
        past = (part[:, :, :-tokens] for part in block.keys_values(clean, condition))
        recalled = spread(block.cttn.mix(queries[:, :, -tokens:], *past))
        h = torch.addcmul(h, modulation.cross_gate, block.cttn.out_proj(recalled))
        hidden = block.feed_forward(modulate(h, modulation.mlp_shift, modulation.mlp_scale))
        return torch.addcmul(h, modulation.mlp_gate, hidden)

    def denoiser(noisy: Tensor, t: Tensor) -> Tensor:
        condition = network.window_condition(pad(t[:, None].float(), (frames, 0)), told_actions, told_times)
        target = noisy if guide is None else torch.cat([noisy, guide], 1)
        h = clean = network.embed(torch.cat([context.expand(count, -1, -1, -1, -1), target[:, None]], 1))
        for block in network.blocks:
            h = attend(block, h, clean, condition)  # type: ignore[arg-type]
        return network.unembed(h[:, -1], condition[:, -1])

    return denoiser
