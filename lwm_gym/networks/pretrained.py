"""Pretrained image encoders from timm."""

from typing import Any

import torch
from torch import Tensor, nn

from ..body.constants import constant
from .hub import split_revision

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def load_pretrained(name: str, **options: Any) -> nn.Module:
    """The frozen model. `name` is timm's, and may end in `@revision`. First use downloads its weights."""
    import timm  # here, because it takes seconds and the bundled models do without it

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
    mean, std = constant(_IMAGENET, images)[..., None, None]
    return (images - mean) / std
