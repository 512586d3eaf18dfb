"""The frozen VAE between 8-bit images and PEVA's latents."""

import warnings
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from ...core.images import to_uint8
from ...core.noise import Noise, normal
from ...networks.hub import is_hub_id, split_revision

OFFICIAL_VAE = "stabilityai/sd-vae-ft-ema"
REDUCTION = 8
CHANNELS = 4
_SCALE = 0.18215


class Vae:
    """A diffusers `AutoencoderKL`, from a hub id or a folder."""

    def __init__(self, name: str, device: torch.device) -> None:
        from diffusers import AutoencoderKL  # here, because it takes seconds and pixel models do without

        source = str(Path(name).expanduser()) if name.startswith("~") else name
        source, revision = split_revision(name) if is_hub_id(name) and not Path(name).is_dir() else (source, None)
        try:
            with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):  # of its own hub calls
                self.network, report = AutoencoderKL.from_pretrained(
                    source, revision=revision, use_safetensors=True, output_loading_info=True
                )
        except (OSError, ValueError) as error:
            raise OSError(
                f"cannot load the VAE {name} ({error}); go online once, or set `vae` to a folder that holds it"
            ) from error
        config = self.network.config
        if report["missing_keys"] or (2 ** (len(config.block_out_channels) - 1), config.latent_channels) != (8, 4):
            raise ValueError(f"{name} is not a whole VAE with 4 channels at an eighth of the size, like {OFFICIAL_VAE}")
        self.network.to(device).eval().requires_grad_(False)

    def encode(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, H) -> the posterior's scaled mean and deviation, (N, 8, H / 8, H / 8)."""
        posterior = self.network.encode(images / 127.5 - 1).latent_dist
        return _SCALE * torch.cat([posterior.mean, posterior.std], 1).float()

    def decode(self, latents: Tensor) -> Tensor:
        """(N, 4, S, S) -> uint8 (N, 3, 8 S, 8 S)."""
        return to_uint8(self.network.decode(latents / _SCALE).sample.float() / 2 + 0.5)


def draw_latents(posterior: Tensor, noise: Noise | None) -> Tensor:
    """(N or 1, ..., 8, S, S) -> a sample (N, ..., 4, S, S), or without `noise` the mean."""
    mean, deviation = posterior.chunk(2, -3)
    return mean if noise is None else mean + deviation * normal(noise, *mean.shape[1:]).to(mean)


load_vae = lru_cache(maxsize=2)(Vae)
