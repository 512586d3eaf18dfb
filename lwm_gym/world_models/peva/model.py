"""A world model that generates frames with PEVA's network: as latents, pixels, or a reprojected frame's correction."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...body.camera import Camera
from ...body.poses import accumulate, integrate
from ...body.skeleton import POSE_DIM
from ...core.devices import Runtime
from ...core.errors import check_count
from ...core.images import MAX_IMAGE_SIZE, to_uint8
from ...core.noise import Noise, normal, on_device
from ...core.protocols import Fidelity
from ...core.records import Context
from ...networks.checkpoints import Checkpointed
from ...networks.diffusion import Denoiser, Diffusion, Prediction
from ..reproject.model import Reproject, ReprojectConfig, Sources
from .network import CDiT, NetworkConfig
from .vae import CHANNELS, REDUCTION, Vae, draw_latents, load_vae

GUIDE_CHANNELS = 4
_CORRECTION_GAIN = 8.0  # brings a typical correction to about unit size


@dataclass(frozen=True)
class PevaConfig:
    network: NetworkConfig
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    guide: ReprojectConfig | None = None
    """With a guide, the reprojected frame joins the noisy one as extra channels, and their difference is diffused."""
    prediction: Prediction = "sample"
    max_skip: int = 8
    """The longest time skip that it was trained on, in frames."""
    fast_steps: int = 1
    standard_steps: int = 1
    translation_scale: tuple[float, float, float] = (0.5, 1.0, 1.0)
    vae: str | None = None
    """A hub id or folder. With a VAE, the network works on its latents."""
    context_frames: int | None = None
    """Past frames to predict from, if fewer than the network has room for."""
    reference_steps: int = 64
    default_fidelity: Fidelity | None = None
    """What envs and planners use unless told otherwise. None lets them take shortcuts."""

    def __post_init__(self) -> None:
        network, made = self.network, CHANNELS if self.vae else 3
        taken = made + GUIDE_CHANNELS * bool(self.guide)
        if network.in_channels != taken or network.out_channels not in (made, 2 * made):
            raise ValueError(f"the network needs {taken} input channels, and {made} outputs or twice as many")
        if network.action_size != POSE_DIM:
            raise ValueError(f"it takes {network.action_size} action values, and the env has the upper body's 48")
        if self.guide and (self.vae or (self.guide.camera, self.guide.image_size) != (self.camera, self.image_size)):
            raise ValueError("a guide needs a model on pixels, with its own camera and image size")
        check_count("the image size", self.image_size, 8, MAX_IMAGE_SIZE)
        check_count(
            "context_frames", 1 if self.context_frames is None else self.context_frames, 1, network.context_size
        )
        for name, least in (("max_skip", 1), ("fast_steps", 1), ("standard_steps", 1), ("reference_steps", 2)):
            check_count(name, getattr(self, name), least, 1000)
        if not all(abs(scale) < 1e3 for scale in self.translation_scale):
            raise ValueError("translation_scale must be three numbers under 1,000")

    @property
    def image_size(self) -> int:
        return self.network.input_size * (REDUCTION if self.vae else 1)


def scale_actions(actions: Tensor, translation_scale: tuple[float, float, float]) -> Tensor:
    """(..., 48) as the network takes them."""
    return torch.cat(
        [*(actions[..., i, None] * scale for i, scale in enumerate(translation_scale)), actions[..., 3:]], -1
    )


def make_denoiser(
    network: CDiT, context: Tensor, actions: Tensor, skips: Tensor, guide: Tensor | None = None
) -> Denoiser:
    """Denoises the frame `skips` (N,) frames after `context` (N or 1, K, C, S, S), under scaled `actions` (N, A).

    As in the reference planner, every context frame but the first is told the current action too.
    """
    frames, times = context.shape[1], skips / 128
    rows = len(actions) if frames > 1 else 1
    told = actions[:rows, None].expand(-1, frames - 1, -1), times[:rows, None].expand(-1, frames - 1)
    memory = network.remember(context, network.window_condition(actions.new_zeros(rows, frames), *told))

    def denoiser(noisy: Tensor, t: Tensor) -> Tensor:
        target = noisy if guide is None else torch.cat([noisy, guide], 1)
        return network(target, network.condition(t, actions, times), memory)

    return denoiser


class Peva(Checkpointed):
    kind = "lwm-gym PEVA checkpoint"
    config_class = PevaConfig
    config: PevaConfig

    def __init__(self, config: PevaConfig) -> None:
        super().__init__(config)
        self.network, self.channels = CDiT(config.network), CHANNELS if config.vae else 3
        self.guide = Reproject(config.guide).requires_grad_(False) if config.guide else None
        variance = config.network.out_channels > self.channels
        self.diffusion = Diffusion(1000, "linear", config.prediction, False, variance)
        self.image_size, self.camera, self.default_fidelity = config.image_size, config.camera, config.default_fidelity
        self.window = config.context_frames or config.network.context_size  # the frames that the network attends to
        self.context_frames = max(self.window, config.guide.context_frames if config.guide else 0)
        self.gain = _CORRECTION_GAIN if config.guide else 2.0

    @property
    def vae(self) -> Vae | None:
        """It is no part of the checkpoint, and models share it."""
        return load_vae(self.config.vae, self.network.pos_embed.device) if self.config.vae else None

    @property
    def bytes_per_row(self) -> int:
        """One candidate's keys and values, and a generous share of activations."""
        network = self.config.network
        values = self.network.pos_embed[0].numel() * (2 * network.depth * self.window + 6 * self.window + 24)
        return (2 if self.runtime.bfloat16 else 4) * (values + self.image_size**2 * (1400 if self.config.vae else 150))

    def deploy(self, runtime: Runtime) -> None:
        if runtime.bfloat16:  # autocast would convert them again at every call
            for layer in self.network.modules():
                if isinstance(layer, nn.Linear):
                    layer.to(torch.bfloat16)
        super().deploy(runtime)
        if runtime.compile:  # the blocks are alike, so one compilation serves them all
            for block in self.network.blocks:
                block.compile(dynamic=False)
        _ = self.vae  # a VAE that cannot be had is an error now, not at the first step

    def encode(self, images: Tensor) -> Tensor:
        """uint8 (B, K, 3, H, H) -> (B, K, C, S, S): posteriors with a VAE, and otherwise pixels in [-1, 1]."""
        if not (vae := self.vae):
            return images / 127.5 - 1
        with self.lower_precision():
            return torch.stack([vae.encode(frame) for frame in images.unbind(1)], 1)

    def _encode_window(self, context: Context) -> Tensor:
        return self.encode(context.last(self.window).images)

    def prepare(
        self,
        past: Tensor,
        view: Tensor | None,
        actions: Tensor,
        skips: Tensor,
        noise: Noise | None,
        make: Callable[..., Denoiser] = make_denoiser,
    ) -> Denoiser:
        """The denoiser for combined `actions` (N, 48) over `skips` (N,) frames, after the encoded frames `past`.

        `view` (N, 4, H, H) is the guide's. `noise` draws a VAE's latents; without it they are the posterior's mean.
        """
        scaled = scale_actions(actions, self.config.translation_scale)
        if view is None:
            return make(self.network, draw_latents(past, noise) if self.config.vae else past, scaled, skips)
        # A context frame is its own guide, fully seen, and needs no correction.
        past = pad(pad(2 * past, (0, 0, 0, 0, 0, 1), value=2), (0, 0, 0, 0, 3, 0))
        return make(self.network, past, scaled, skips, 4 * view - 2)

    def look(self, sources: Sources | None, context: Context, actions: Tensor) -> Tensor | None:
        """The guide's view after combined `actions` (N, 48)."""
        if self.guide is None or sources is None:
            return None
        return self.guide.view(sources, integrate(context.poses[:, -1], actions[:, None])[:, 0])

    def to_pixels(self, sample: Tensor, view: Tensor | None) -> Tensor:
        """Without a VAE, what is diffused is `gain` times a frame's difference from the view, or from grey."""
        return (0.5 if view is None else view[:, :3]) + sample / self.gain

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """The reference takes 64 steps, and "stepwise" a few, a frame at a time. The others skip to each frame."""
        noise, by_frame = on_device(noise, actions.device), fidelity in ("reference", "stepwise")
        legs, past = actions.split(1 if by_frame else self.config.max_skip, 1), self._encode_window(context)
        frames = [self._generate(context, past, legs[0], noise, fidelity)]
        for done, leg in pairwise(legs):
            context = context.advance(done, frames[-1])
            if by_frame:  # only the newest frame's posterior is new
                past = torch.cat([past[:, 1:].expand(len(leg), -1, -1, -1, -1), self.encode(frames[-1])], 1)
            else:
                past = self._encode_window(context)
            frames.append(self._generate(context, past, leg, noise, fidelity))
        return frames[-1] if fidelity == "fast" else torch.cat(frames, 1)

    def _generate(self, context: Context, past: Tensor, leg: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """uint8 (N, T, 3, H, H): each frame of `leg` (N, T, 48), or at "fast" fidelity the last, in one jump."""
        config, exact, side = self.config, fidelity == "reference", self.config.network.input_size
        steps = config.reference_steps if exact else config.fast_steps if fidelity == "fast" else config.standard_steps
        sources, combined = self.guide.sources(context) if self.guide else None, accumulate(leg)
        skips = torch.arange(leg.shape[1] if fidelity == "fast" else 1, leg.shape[1] + 1, device=leg.device)
        made, alone = [], len(leg) == 1 and not config.vae  # one body's frames make a batch of their own
        for group in skips.split(len(skips) if alone else 1):
            actions, ahead = combined[:, group - 1].flatten(0, 1), group.repeat(len(leg)).float()
            start = torch.cat([normal(noise, self.channels, side, side) for _ in range(len(group))]).to(leg)
            view = self.look(sources, context, actions)
            with self.lower_precision():
                denoiser = self.prepare(past, view, actions, ahead, None if fidelity == "fast" else noise)
                sample = self.diffusion.sample(denoiser, start, steps, noise if exact else None)
                frames = vae.decode(sample) if (vae := self.vae) else to_uint8(self.to_pixels(sample, view))
            made.append(frames.unflatten(0, (len(leg), -1)))
        return torch.cat(made, 1)
