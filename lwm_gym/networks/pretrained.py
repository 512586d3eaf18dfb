"""Pretrained image encoders from timm."""

from typing import Any

import timm
import torch
from torch import Tensor, nn


def load_pretrained(name: str, **options: Any) -> nn.Module:
    """The frozen model. First use downloads its weights."""
    try:
        with torch.random.fork_rng(devices=[]):
            return timm.create_model(name, pretrained=True, **options).eval().requires_grad_(False)
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"cannot fetch timm/{name} ({error}). Go online once. If the model is gated, accept its licence on "
            "huggingface.co and run `hf auth login`"
        ) from error


def normalise(images: Tensor) -> Tensor:
    """(..., 3, H, W) in [0, 1] -> ImageNet's standard scores."""
    mean, std = images.new_tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])[..., None, None]
    return (images - mean) / std
