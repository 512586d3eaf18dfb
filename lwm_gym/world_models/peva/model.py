"""PEVA's network with its diffusion process. It generates latents, pixels, or a reprojected frame's correction."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...body.camera import Camera
from ...body.poses import accumulate
from ...body.skeleton import POSE_DIM
from ...core.devices import Runtime
from ...core.errors import check_count
from ...core.images import MAX_IMAGE_SIZE, to_float, to_uint8
from ...core.noise import Noise, normal, on_device
from ...core.protocols import Fidelity
from ...core.records import Context
from ...networks.checkpoints import Checkpointed
from ...networks.diffusion import Denoiser, Diffusion, Prediction
from ..reproject.depth import DepthConfig, DepthModel
from ..rooms.network import RoomNet
from .network import CDiT, NetworkConfig
from .vae import CHANNELS, REDUCTION, Vae, draw_latents, load_vae

GUIDE_CHANNELS = 4
_CORRECTION_GAIN = 8.0  # brings a typical correction to about unit size


@dataclass(frozen=True)
class PevaConfig:
    """The settings of a PEVA checkpoint."""

    network: NetworkConfig
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    guide: DepthConfig | None = None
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
    rooms: bool = False
    """Whether a guessed room fills what the guide has not seen, before the network corrects it."""

    def __post_init__(self) -> None:
        network = self.network
        made = CHANNELS if self.vae else 3
        taken = made + GUIDE_CHANNELS * bool(self.guide)
        if network.in_channels != taken or network.out_channels not in (made, 2 * made):
            raise ValueError(f"the network needs {taken} input channels, and {made} outputs or twice as many")
        if network.action_size != POSE_DIM:
            raise ValueError(f"it takes {network.action_size} action values, and the env has the upper body's 48")
        if self.guide and (self.vae or (self.guide.camera, self.guide.image_size) != (self.camera, self.image_size)):
            raise ValueError("a guide needs a model on pixels, with its own camera and image size")
        if self.rooms and not self.guide:
            raise ValueError("rooms are guessed from a guide's depth, so they need a guide")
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
        """Pixels across a generated frame."""
        return self.network.input_size * (REDUCTION if self.vae else 1)


def scale_actions(actions: Tensor, translation_scale: tuple[float, float, float]) -> Tensor:
    """(..., 48) as the network takes them."""
    return torch.cat(
        [*(actions[..., i, None] * scale for i, scale in enumerate(translation_scale)), actions[..., 3:]], -1
    )


def make_denoiser(
    network: CDiT, context: Tensor, actions: Tensor, skips: Tensor, guide: Tensor | None = None
) -> Denoiser:
    """Denoises the frame `skips` (N,) frames after `context` (B, K, C, S, S), under scaled `actions` (N, A).

    As in the reference planner, every context frame but the first is told the current action too. B is N or 1; or for
    K = 1, any number that divides N.
    """
    frames = context.shape[1]
    times = skips / 128
    rows = len(actions) if frames > 1 else 1
    context_actions = actions[:rows, None].expand(-1, frames - 1, -1)
    context_times = times[:rows, None].expand(-1, frames - 1)
    condition = network.window_condition(actions.new_zeros(rows, frames), context_actions, context_times)
    keys_values = network.remember(context, condition)
    if 1 < len(context) < len(actions):
        each = len(actions) // len(context)
        keys_values = [
            (keys.repeat_interleave(each, 0), values.repeat_interleave(each, 0)) for keys, values in keys_values
        ]

    def denoiser(noisy: Tensor, t: Tensor) -> Tensor:
        target = noisy if guide is None else torch.cat([noisy, guide], 1)
        return network(target, network.condition(t, actions, times), keys_values)

    return denoiser


class Peva(Checkpointed):
    """Without a guide it is a `Predictor`. With one, it is the weights of a `GuidedPeva`."""

    kind = "lwm-gym PEVA checkpoint"
    config_class = PevaConfig
    config: PevaConfig

    def __init__(self, config: PevaConfig) -> None:
        super().__init__(config)
        self.network = CDiT(config.network)
        self.channels = CHANNELS if config.vae else 3
        self.guide = DepthModel(config.guide).requires_grad_(False) if config.guide else None
        self.rooms = RoomNet() if config.rooms else None
        variance = config.network.out_channels > self.channels
        self.diffusion = Diffusion(1000, "linear", config.prediction, False, variance)
        self.image_size = config.image_size
        self.camera = config.camera
        self.default_fidelity = config.default_fidelity
        self.window = config.context_frames or config.network.context_size  # the frames that the network attends to
        self.context_frames = max(self.window, config.guide.context_frames if config.guide else 0)
        self.gain = _CORRECTION_GAIN if config.guide else 2.0
        """Without a VAE, what is diffused is this times a frame's difference from the guide's view, or from grey."""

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
        """Images (B, K, 3, H, H) -> (B, K, C, S, S): posteriors with a VAE, and otherwise pixels in [-1, 1]."""
        if not (vae := self.vae):
            return 2 * to_float(images) - 1
        with self.lower_precision():
            return torch.stack([vae.encode(frame) for frame in images.unbind(1)], 1)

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

    def to_pixels(self, sample: Tensor, view: Tensor | None) -> Tensor:
        """The frames (N, 3, H, H) in [0, 1] that a `sample` stands for, without a VAE."""
        return (0.5 if view is None else view[:, :3]) + sample / self.gain

    def jump_length(self, fidelity: Fidelity) -> int:
        """The most frames that are generated from one context."""
        return 1 if fidelity in ("reference", "stepwise") else self.config.max_skip

    def start(self, noise: Noise, like: Tensor) -> Tensor:
        """(N, C, S, S): what each row's denoising starts from. A jump's frames share it, so none depends on another."""
        side = self.config.network.input_size
        return normal(noise, self.channels, side, side, device=like.device).to(like)

    def sample(
        self,
        start: Tensor,
        past: Tensor,
        view: Tensor | None,
        actions: Tensor,
        skips: Tensor,
        noise: Noise,
        fidelity: Fidelity,
    ) -> Tensor:
        """(N × L, C, S, S): for each row of `start` and `noise`, L frames that lie `skips` (L,) frames after `past`.

        `actions` (N, T, 48) lead there, and `view` (N × L, 4, H, H) is the guide's.
        """
        config = self.config
        steps = {"reference": config.reference_steps, "fast": config.fast_steps}.get(fidelity, config.standard_steps)
        start = start.repeat_interleave(len(skips), 0)
        combined = accumulate(actions)[:, skips - 1].flatten(0, 1)
        if len(past) > 1 and past.shape[1] > 1:  # one frame is told no action, so a row's jumps share its encoding
            past = past.repeat_interleave(len(skips), 0)
        with self.lower_precision():
            ahead = skips.repeat(len(actions)).to(actions)
            denoiser = self.prepare(past, view, combined, ahead, None if fidelity == "fast" else noise)
            return self.diffusion.sample(denoiser, start, steps, noise if fidelity == "reference" else None)

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """The reference takes 64 steps, and "stepwise" a few, a frame at a time. The others jump to each frame."""
        if fidelity == "reference" or self.config.vae:  # which draw again and again
            noise = on_device(noise, actions.device)
        jumps = actions.split(self.jump_length(fidelity), 1)
        past = self.encode(context.last(self.window).images)
        frames = []
        for jump in jumps[:-1]:
            # The next jump starts from a whole window, so no frame of that may be skipped.
            frames.append(self._generate(past, jump, noise, fidelity, self.window if fidelity == "fast" else None))
            past = torch.cat([past.expand(len(jump), -1, -1, -1, -1), self.encode(frames[-1][:, -self.window :])], 1)
            past = past[:, -self.window :]
        frames.append(self._generate(past, jumps[-1], noise, fidelity, 1 if fidelity == "fast" else None))
        return frames[-1] if fidelity == "fast" else torch.cat(frames, 1)

    def _generate(self, past: Tensor, actions: Tensor, noise: Noise, fidelity: Fidelity, last: int | None) -> Tensor:
        """uint8 (N, L, 3, H, H): the `last` frames along `actions` (N, T, 48), or for None all of them."""
        skips = torch.arange(1, actions.shape[1] + 1, device=actions.device)[-(last or 0) :]
        alone = len(actions) == 1 and not self.config.vae  # one body's frames make a batch of their own
        made = []
        for group in skips.split(len(skips) if alone else 1):
            sample = self.sample(self.start(noise, actions), past, None, actions, group, noise, fidelity)
            with self.lower_precision():
                frames = vae.decode(sample) if (vae := self.vae) else to_uint8(self.to_pixels(sample, None))
            made.append(frames.unflatten(0, (len(actions), -1)))
        return torch.cat(made, 1)
