"""Pretrained image encoders from timm."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from .hub import split_revision


def load_pretrained(name: str, **options: Any) -> nn.Module:
    """The frozen model. `name` is timm's, and may end in `@revision`. First use downloads its weights."""
    model, at, revision = name.partition("@")
    try:
        published = timm.models.get_pretrained_cfg(model)
        if published and published.hf_hub_id:
            repository, commit = split_revision(published.hf_hub_id + at + revision)
            options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{repository}@{commit or 'main'}"}
        elif revision:
            raise ValueError(f"timm does not take {model} from the hub, so it has no revisions; leave out @{revision}")
        with torch.random.fork_rng(devices=[]):
            return timm.create_model(model, pretrained=True, **options).eval().requires_grad_(False)
    except (OSError, RuntimeError) as error:
        raise OSError(
            f"cannot fetch timm/{name} ({error}). Go online once. If the model is gated, accept its licence on "
            "huggingface.co and run `hf auth login`"
        ) from error


def normalise(images: Tensor) -> Tensor:
    """(..., 3, H, W) in [0, 1] -> ImageNet's standard scores."""
    mean, std = images.new_tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])[..., None, None]
    return (images - mean) / std
