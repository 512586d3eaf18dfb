"""A world model that generates pixels with PEVA's network, optionally correcting a reprojected frame."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...body.camera import Camera
from ...body.poses import accumulate, integrate
from ...core.images import to_uint8
from ...core.noise import Noise, normal
from ...core.protocols import Fidelity
from ...core.records import Context
from ..checkpoints import Checkpointed
from ..diffusion import Denoiser, Diffusion, Prediction
from ..reprojection import Reproject, ReprojectConfig, Sources
from .network import CDiT, NetworkConfig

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

    def __post_init__(self) -> None:
        if self.network.in_channels != 3 + GUIDE_CHANNELS * bool(self.guide) or self.network.out_channels not in (3, 6):
            raise ValueError("the network needs 3 input channels (7 with a guide), and 3 outputs (6 with a variance)")


def scale_actions(actions: Tensor, translation_scale: tuple[float, float, float]) -> Tensor:
    """(..., 48) as the network takes them."""
    return torch.cat([actions[..., :3] * actions.new_tensor(translation_scale), actions[..., 3:]], -1)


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
        self.network = CDiT(config.network)
        self.guide = Reproject(config.guide).requires_grad_(False) if config.guide else None
        self.diffusion = Diffusion(1000, "linear", config.prediction, False, config.network.out_channels == 6)
        self.image_size, self.camera = config.network.input_size, config.camera
        self.context_frames = max(config.network.context_size, config.guide.context_frames if config.guide else 0)
        self.gain = _CORRECTION_GAIN if config.guide else 2.0

    def prepare(
        self, context: Context, sources: Sources | None, actions: Tensor, skips: Tensor
    ) -> tuple[Denoiser, Tensor | float]:
        """For combined `actions` (N, 48) over `skips` (N,) frames: the denoiser, and the image that it corrects.

        The diffused quantity is `gain` * (frame - that image), with images in [0, 1].
        """
        past = context.last(self.config.network.context_size).images / 127.5 - 1
        scaled = scale_actions(actions, self.config.translation_scale)
        if self.guide is None or sources is None:
            return make_denoiser(self.network, past, scaled, skips), 0.5
        with torch.autocast(actions.device.type, enabled=False):
            view = self.guide.view(sources, integrate(context.poses[:, -1], actions[:, None])[:, 0])
        # A context frame is its own guide, fully seen, and needs no correction.
        past = pad(pad(2 * past, (0, 0, 0, 0, 0, 1), value=2), (0, 0, 0, 0, 3, 0))
        return make_denoiser(self.network, past, scaled, skips, 4 * view - 2), view[:, :3]

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """The reference takes 64 steps, a frame at a time. Other fidelities take few, and skip to each frame."""
        config, frames = self.config, []
        steps = {"fast": config.fast_steps, "standard": config.standard_steps, "reference": 64}[fidelity]
        for leg in actions.split(1 if fidelity == "reference" else config.max_skip, 1):
            sources, combined, made = self.guide.sources(context) if self.guide else None, accumulate(leg), []
            for skip in range(leg.shape[1] if fidelity == "fast" else 1, leg.shape[1] + 1):
                denoiser, base = self.prepare(context, sources, combined[:, skip - 1], leg.new_full((len(leg),), skip))
                start = normal(noise, 3, self.image_size, self.image_size).to(leg)
                sample = self.diffusion.sample(denoiser, start, steps, noise if fidelity == "reference" else None)
                made.append(to_uint8(base + sample / self.gain))
            frames.append(torch.stack(made, 1))
            context = context.advance(leg, frames[-1])
        return frames[-1] if fidelity == "fast" else torch.cat(frames, 1)
