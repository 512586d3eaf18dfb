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
        target = noisy if guide is None else torch.cat([noisy, guide], 1)
        h = clean = network.embed(torch.cat([context.expand(count, -1, -1, -1, -1), target[:, None]], 1))
        for block in network.blocks:
            h = attend(block, h, clean, condition)  # type: ignore[arg-type]
        return network.unembed(h[:, -1], condition[:, -1])

    return denoiser
