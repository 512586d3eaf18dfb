"""PEVA's conditional diffusion transformer (CDiT). Attribute names are the reference checkpoints' keys.

B is the batch, F or K frames, N tokens per frame, D the width. The context frames never pass through a block, so
generating a frame needs only its own tokens, and keys and values that are computed once.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu

from ...body.skeleton import POSE_DIM
from ...core.errors import check_count
from ...networks.embeddings import sinusoids
from ...networks.onednn import Dense, attention, dense

KeysValues = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class NetworkConfig:
    """The size and variant of a `CDiT`."""

    depth: int
    width: int
    heads: int
    input_size: int = 28
    """The side of a latent, or of an image."""
    patch_size: int = 2
    context_size: int = 15
    in_channels: int = 4
    out_channels: int = 8
    conditioning: Literal["concat", "mlp", "embed"] = "concat"
    feature_width: int = 0
    """The reference's `total_feature_dim`; "concat" has none."""
    action_size: int = POSE_DIM

    def __post_init__(self) -> None:
        limits = {"depth": 256, "width": 16_384, "heads": 256, "input_size": 2048, "patch_size": 64, "context_size": 64}
        for name, most in limits.items():
            check_count(name, getattr(self, name), 1, most)
        if self.width % self.heads or self.input_size % self.patch_size:
            raise ValueError("heads must divide width, and patch_size must divide input_size")


SIZES = {
    "S/2": NetworkConfig(12, 384, 6),
    "B/2": NetworkConfig(12, 768, 12),
    "L/2": NetworkConfig(24, 1024, 16),
    "XL/2": NetworkConfig(28, 1152, 16),
    "XXL/2": NetworkConfig(32, 1360, 16),
}


def modulate(tokens: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Adaptive layer norm, of tokens (..., D)."""
    return torch.addcmul(shift, layer_norm(tokens, tokens.shape[-1:], eps=1e-6), 1 + scale)


class _ScalarEmbedder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, values: Tensor) -> Tensor:
        return self.mlp(sinusoids(values.float(), 256).roll(128, -1))  # cosines first


class Attention(nn.Module):
    """Multi-head attention in two halves, so that keys and values can be kept."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width = width
        self.heads = heads
        self.head_size = width // heads
        self.packed_proj = nn.Linear(width, 3 * width)
        self.out_proj = Dense(width, width)

    def project(self, tokens: Tensor, first: int, count: int) -> tuple[Tensor, ...]:
        """(B, L, D) -> `count` of (queries, keys, values), from number `first` on, each (B, heads, L, d).

        Fused kernels need d to be a multiple of 8, so a head size such as XXL's 85 is padded with zeros.
        """
        rows = slice(first * self.width, (first + count) * self.width)
        packed = dense(tokens, self.packed_proj.weight[rows], self.packed_proj.bias[rows])
        packed = packed.unflatten(-1, (count, self.heads, -1))
        spare = -self.head_size % 8
        return (pad(packed, (0, spare)) if spare else packed).permute(2, 0, 3, 1, 4).unbind()

    def mix(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """-> (B, L, D), before `out_proj`. Keys and values with B = 1 serve the whole batch."""
        keys, values = (part.expand(len(queries), -1, -1, -1) for part in (keys, values))
        mixed = attention(queries, keys, values, self.head_size**-0.5)
        return mixed[..., : self.head_size].transpose(1, 2).flatten(2)


class Modulation(NamedTuple):
    """What a condition does to a block: eleven (..., 1, D), in the order of the reference's weights."""

    self_shift: Tensor
    self_scale: Tensor
    self_gate: Tensor
    context_shift: Tensor
    context_scale: Tensor
    query_shift: Tensor
    query_scale: Tensor
    cross_gate: Tensor
    mlp_shift: Tensor
    mlp_scale: Tensor
    mlp_gate: Tensor


class Block(nn.Module):
    """Attention within a frame, attention to the context frames, and an MLP."""

    def __init__(self, width: int, heads: int, features: int) -> None:
        super().__init__()
        self.attn = Attention(width, heads)
        self.cttn = Attention(width, heads)
        self.adaLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(features, 11 * width))
        self.mlp = nn.ModuleDict({"fc1": Dense(width, 4 * width), "fc2": Dense(4 * width, width)})

    def modulation(self, condition: Tensor) -> Modulation:
        """Of conditions (..., features)."""
        return Modulation(*self.adaLN_modulation(condition).unsqueeze(-2).chunk(len(Modulation._fields), -1))

    def feed_forward(self, tokens: Tensor) -> Tensor:
        """The MLP, on tokens (..., D)."""
        return self.mlp["fc2"](self.mlp["fc1"](tokens, gelu=True))

    def keys_values(self, context: Tensor, condition: Tensor) -> KeysValues:
        """Context tokens (B, K, N, D) and their conditions (B, K, features)."""
        modulation = self.modulation(condition)
        context = modulate(context, modulation.context_shift, modulation.context_scale)
        keys, values = self.cttn.project(context.flatten(1, 2), 1, 2)
        return keys.contiguous(), values.contiguous()

    def forward(self, tokens: Tensor, condition: Tensor, past: KeysValues) -> Tensor:
        """One frame's tokens (B, N, D) and condition (B, features)."""
        modulation = self.modulation(condition)
        own = self.attn.project(modulate(tokens, modulation.self_shift, modulation.self_scale), 0, 3)
        tokens = torch.addcmul(tokens, modulation.self_gate, self.attn.out_proj(self.attn.mix(*own)))
        (queries,) = self.cttn.project(modulate(tokens, modulation.query_shift, modulation.query_scale), 0, 1)
        recalled = self.cttn.mix(queries, *past) if past[0].shape[2] else torch.zeros_like(tokens)
        tokens = torch.addcmul(tokens, modulation.cross_gate, self.cttn.out_proj(recalled))
        hidden = self.feed_forward(modulate(tokens, modulation.mlp_shift, modulation.mlp_scale))
        return torch.addcmul(tokens, modulation.mlp_gate, hidden)


class CDiT(nn.Module):
    """The denoising network."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        patch = config.patch_size
        features = config.action_size + 2
        if config.conditioning == "mlp":
            self.c_fc1 = Dense(features, 512)
            self.c_fc2 = Dense(512, 512)
            self.c_fc_embed = nn.Linear(512, features := config.feature_width)
        elif config.conditioning == "embed":
            self.y_embedder = _ScalarEmbedder(each := config.feature_width // config.action_size)
            features = each * config.action_size
            self.t_embedder = _ScalarEmbedder(features)
            self.time_embedder = _ScalarEmbedder(features)
        self.x_embedder = nn.ModuleDict({"proj": nn.Conv2d(config.in_channels, width, patch, patch)})
        tokens = (config.input_size // patch) ** 2
        self.pos_embed = nn.Parameter(0.02 * torch.randn(config.context_size + 1, tokens, width))
        self.blocks = nn.ModuleList(Block(width, config.heads, features) for _ in range(config.depth))
        modulation = nn.ModuleDict({"1": nn.Linear(features, 2 * width)})
        projection = nn.Linear(width, patch * patch * config.out_channels)
        self.final_layer = nn.ModuleDict({"adaLN_modulation": modulation, "linear": projection})

    def condition(self, t: Tensor, actions: Tensor | None = None, times: Tensor | None = None) -> Tensor:
        """Diffusion steps (...,), actions (..., A) and relative times (...,) -> (..., features).

        A window's first frame has no action or time.
        """
        if self.config.conditioning == "embed":
            if actions is None or times is None:
                return self.t_embedder(t)
            return self.t_embedder(t) + self.time_embedder(times) + self.y_embedder(actions).flatten(-2)
        if actions is None or times is None:
            condition = pad(t[..., None] / 1000, (self.config.action_size, 1))
        else:
            condition = torch.cat([actions, t[..., None] / 1000, times[..., None]], -1)
        if self.config.conditioning == "mlp":
            return self.c_fc_embed(self.c_fc2(self.c_fc1(condition, gelu=True), gelu=True))
        return condition

    def window_condition(self, t: Tensor, actions: Tensor, times: Tensor) -> Tensor:
        """Steps (B, F), and actions (B, F - 1, A) and times (B, F - 1) for all but the first -> (B, F, features)."""
        return torch.cat([self.condition(t[:, :1]), self.condition(t[:, 1:], actions, times)], 1)

    def embed(self, frames: Tensor, first: int = 0) -> Tensor:
        """(B, F, C, S, S), the first of them being frame number `first` -> (B, F, N, D)."""
        tokens = self.x_embedder["proj"](frames.flatten(0, 1)).flatten(2).mT.unflatten(0, frames.shape[:2])
        return (tokens + self.pos_embed[first : first + frames.shape[1]]).contiguous()

    def unembed(self, h: Tensor, condition: Tensor) -> Tensor:
        """(B, N, D) -> (B, out_channels, S, S)."""
        shift, scale = self.final_layer.get_submodule("adaLN_modulation.1")(silu(condition))[:, None].chunk(2, -1)
        patch = self.config.patch_size
        side = self.config.input_size
        patches = self.final_layer["linear"](modulate(h, shift, scale)).view(
            len(h), side // patch, -1, patch, patch, self.config.out_channels
        )
        return patches.permute(0, 5, 1, 3, 2, 4).reshape(len(h), -1, side, side)

    def remember(self, context: Tensor, condition: Tensor) -> list[KeysValues]:
        """Context frames (B, K, C, S, S) and their conditions (B, K, features) -> each block's keys and values."""
        tokens = self.embed(context)
        return [block.keys_values(tokens, condition) for block in self.blocks]  # type: ignore[operator]

    def forward(self, target: Tensor, condition: Tensor, memory: list[KeysValues]) -> Tensor:
        """The noisy frame (B, C, S, S) that follows the remembered ones -> (B, out_channels, S, S)."""
        h = self.embed(target[:, None], memory[0][0].shape[2] // self.pos_embed.shape[1])[:, 0]
        for block, past in zip(self.blocks, memory, strict=True):
            h = block(h, condition, past)
        return self.unembed(h, condition)
