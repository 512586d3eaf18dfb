"""The vision transformer of the bundled policies. It has timm's keys and results, without timm's seconds of import."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from ..core.errors import nearest

PAPER_ENCODER = "vit_small_plus_patch16_dinov3.lvd1689m"
_NAME = "vit_tiny_patch16_224"
_SIZES = {"patch_size", "embed_dim", "depth", "num_heads"}
_PLAIN = {"class_token": False, "global_pool": ""}


def check_encoder(name: str) -> None:
    """Raise a ValueError unless timm has it. timm would fetch a name with a source in front."""
    if name not in (_NAME, PAPER_ENCODER):  # which every import checks
        import timm

        if ":" in name or not timm.is_model(name.partition("@")[0]):
            raise ValueError(f"timm has no encoder {name!r}.{nearest(name, timm.list_models())}")


def make_encoder(name: str, image_size: int, options: dict[str, Any]) -> Any:
    """timm's model of that `name`, with no head; or its twin here, if that has the same `options`."""
    if name == _NAME and options == {size: options.get(size) for size in _SIZES} | _PLAIN:
        return SmallViT(image_size, **{size: options[size] for size in _SIZES})
    import timm

    return timm.create_model(name, img_size=image_size, num_classes=0, **options)


class _Patches(nn.Module):
    def __init__(self, image_size: int, patch_size: int, width: int) -> None:
        super().__init__()
        self.grid_size = (image_size // patch_size,) * 2
        self.proj = nn.Conv2d(3, width, patch_size, patch_size)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1 = nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, tokens: Tensor) -> Tensor:
        packed = self.attn["qkv"](self.norm1(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.attn["proj"](scaled_dot_product_attention(*packed).transpose(1, 2).flatten(2))
        return tokens + self.mlp["fc2"](gelu(self.mlp["fc1"](self.norm2(tokens))))


class SmallViT(nn.Module):
    """With patch tokens only."""

    num_prefix_tokens = 0

    def __init__(self, image_size: int, patch_size: int, embed_dim: int, depth: int, num_heads: int) -> None:
        super().__init__()
        if embed_dim % num_heads:
            raise ValueError("num_heads must divide embed_dim")
        self.num_features = embed_dim
        places = torch.empty(1, (image_size // patch_size) ** 2, embed_dim)
        self.pos_embed = nn.Parameter(nn.init.uniform_(places, -0.035, 0.035))
        self.patch_embed = _Patches(image_size, patch_size, embed_dim)
        self.blocks = nn.Sequential(*(_Block(embed_dim, num_heads) for _ in range(depth)))
        self.norm = nn.LayerNorm(embed_dim, 1e-6)

    def forward_features(self, images: Tensor) -> Tensor:
        """(N, 3, H, H) -> (N, L, E)."""
        return self.norm(self.blocks(self.patch_embed.proj(images).flatten(2).mT + self.pos_embed))
