"""What PEVA learns from: target frames that lie random time skips ahead of a context, fed as planners feed them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..body.camera import Camera
from ..body.poses import action_between, actions_along, integrate
from ..core.images import to_uint8
from ..core.noise import Noise, seeded_noise
from ..core.processes import Place
from ..core.records import Context
from ..loading.parts import load_world_model
from ..networks.checkpoints import digest_weights
from ..networks.embeddings import grid_sinusoids
from ..tasks.shape import frames_before
from ..viz.overlay import strips
from ..world_models.peva.guided import guide_view
from ..world_models.peva.model import Peva, PevaConfig
from ..world_models.peva.network import Attention, CDiT
from ..world_models.peva.vae import draw_latents
from ..world_models.reproject.depth import DepthModel
from ..world_models.reproject.model import Reproject
from .cache import FeatureCache
from .objective import Share, Validation
from .perceptual import PerceptualLoss
from .rooms import novelty, room_loss
from .windows import Windows, pool_log_depth, read_depth

PLANNED_SKIP = 8  # frames; the skip that plans use
_TINT = 0.04
_GUIDED_TARGETS = 3  # per window, which share the cost of its depth


@torch.no_grad()
def initialise(network: CDiT) -> None:
    """DiT's start as the identity, plus attention that already looks at the same place, which is slow to learn."""
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            (nn.init.zeros_ if "adaLN" in name or "final_layer" in name else nn.init.xavier_uniform_)(module.weight)
            module.bias.zero_()
    for module in network.modules():
        if isinstance(module, Attention):
            queries, keys, _ = module.packed_proj.weight.chunk(3)
            keys.copy_(queries.mul_(1.5))
    side = network.config.input_size // network.config.patch_size
    places = grid_sinusoids((side, side), network.config.width // 2).flatten(0, 1)
    network.pos_embed[..., : places.shape[1]] += 2 * (places - places.mean(0))


def psnr(images: Tensor, truth: Tensor) -> Tensor:
    """uint8 images (N, 3, H, W) -> (N,) decibels."""
    return -10 * (images / 255 - truth / 255).square().mean((1, 2, 3)).clamp_min(1e-6).log10()


class Examples(NamedTuple):
    """A batch for PEVA: N targets, which share W contexts."""

    context: Context  # of W windows
    windows: Tensor  # (N,) each row's window
    actions: Tensor  # (N, 48) combined
    skips: Tensor  # (N,) frames
    targets: Tensor  # (N, 3, H, H) uint8
    latents: Tensor | None  # (N, K + 1, 8, S, S) cached posteriors of the context and the target
    depth: Tensor | None = None  # (N, 1, H/2, H/2) log metres, for a model that guesses rooms


def _tinted(examples: Examples, gains: Tensor) -> Examples:
    """With each window's colours times its `gains` (W, 3, 1, 1), so that a home cannot be learned by heart."""
    context = replace(examples.context, images=to_uint8(examples.context.images / 255 * gains[:, None]))
    return examples._replace(context=context, targets=to_uint8(examples.targets / 255 * gains[examples.windows]))


def _look(model: Peva, camera: Camera, examples: Examples) -> tuple[Tensor | None, Tensor | float]:
    """The guide's views (N, 4, H, H) of the targets, and the loss of the rooms in them."""
    if not model.guide:
        return None, 0
    guide = Reproject(model.guide, camera=camera)
    context = examples.context
    memories = guide.encode(None, context.last(guide.context_frames))
    poses = integrate(context.path[examples.windows, -1], examples.actions[:, None])
    offsets = context.offsets[examples.windows]
    sources = guide.sources(tuple(memories[window] for window in examples.windows.tolist()), poses, offsets)
    views = guide.draw(sources)
    arms = guide.arms(poses, offsets)[:, 0]
    loss: Tensor | float = 0
    if model.rooms and examples.depth is not None:
        loss, views = room_loss(model.rooms, camera.lens, sources, views, arms, examples.targets / 255, examples.depth)
    return guide_view(views, arms, guide.image_size), loss


@dataclass
class PevaObjective:
    """The diffusion loss on one target frame a row."""

    start: PevaConfig | Peva
    guide: DepthModel | None
    train: Windows
    val: Windows | None
    perceptual: bool = False
    cached: bool = True
    _cache: FeatureCache | None = None

    def __post_init__(self) -> None:
        self.config = config = self.start.config if isinstance(self.start, Peva) else self.start
        if self.perceptual and (config.vae or config.prediction != "sample"):
            raise ValueError("the perceptual loss needs a model that predicts clean pixels; leave --perceptual out")
        if config.guide and any(r.camera != self.train.camera for r in self.train.recordings if not r.has_body):
            raise ValueError("a guided model trains on one camera at a time; import each camera's footage on its own")
        if config.rooms:
            if not (isinstance(self.start, Peva) or any(recording.has_depth for recording in self.train.recordings)):
                raise ValueError("rooms are learned from depth, and these data have none; leave --rooms out")
            self.train = self.train.favouring(partial(novelty, horizon=self.train.horizon))

    def build(self) -> Peva:
        if isinstance(self.start, Peva):
            for part in filter(None, (self.start.network, self.start.rooms)):
                part.requires_grad_(True)
            return self.start
        model = Peva(self.config)
        initialise(model.network)
        if model.guide and self.guide:
            model.guide.load_state_dict(self.guide.state_dict())
            model.trained_on = self.guide.trained_on
        return model

    def settings(self) -> dict[str, Any]:
        return {"perceptual": self.perceptual}

    def prepare(self, model: Peva, place: Place) -> None:
        self._perceptual = PerceptualLoss().to(place.device) if self.perceptual else None
        if self.cached and (vae := model.vae):
            self._cache = FeatureCache.fill(f"latents-{digest_weights(vae.network)}", self.train, vae.encode, place)

    def draw(self, share: Share) -> Examples:
        config = self.config
        frames = self.config.network.context_size
        if config.context_frames:  # it will predict from fewer frames than it has room for, so it sees every length
            frames = int(share.rng.integers(1, frames + 1))
        spread = ((config.max_skip + 1) ** share.uniform()).astype(int)  # as many short skips as long ones
        skips = np.where(share.uniform() < 0.3, min(PLANNED_SKIP, config.max_skip), spread)
        numbers, windows = np.unique(share.rows // (_GUIDED_TARGETS if config.guide else 1), return_inverse=True)
        batch = self.train.sample(
            share.rng.random(share.size)[numbers], max(frames, config.guide.context_frames if config.guide else 0)
        )
        rows = batch.rows(windows)
        actions = action_between(rows.context.poses[:, -1], rows.future[np.arange(len(skips)), skips - 1])
        shown = [(one, start + skip) for (one, start), skip in zip(rows.starts, skips.tolist(), strict=True)]
        latents = None
        if self._cache:
            past = self._cache.read([(recording, frames_before(start, frames)) for recording, start in rows.starts])
            ahead = [(recording, [frame]) for recording, frame in shown]
            latents = torch.cat([past, self._cache.read(ahead)], 1)
        targets = self.train.images_ahead(rows.starts, skips.tolist())
        examples = Examples(
            batch.context, torch.from_numpy(windows), actions, torch.from_numpy(skips).float(), targets, latents
        )
        if not config.rooms:
            return examples
        gains = 1 + _TINT * share.rng.standard_normal((share.size, 3, 1, 1), np.float32)[numbers]
        depth = pool_log_depth(read_depth(shown), config.image_size // 2)
        return _tinted(examples, torch.from_numpy(gains))._replace(depth=depth)

    def loss(self, model: Peva, examples: Examples, noise: Noise) -> Tensor:
        shared, rows, actions, skips, targets, encoded, _ = examples
        if encoded is None:
            past = shared.images[rows, -self.config.network.context_size :]
            encoded = model.encode(torch.cat([past, targets[:, None]], 1))
        with torch.autocast(actions.device.type, enabled=False):
            view, rooms_loss = _look(model, self.train.camera, examples)
        denoiser = model.prepare(encoded[:, :-1], view, actions, skips, noise)
        if self.config.vae:
            return model.diffusion.training_step(denoiser, draw_latents(encoded[:, -1], noise), noise)[0]
        wanted = model.gain * (targets / 255 - model.to_pixels(targets.new_zeros(()), view))
        if view is not None:  # what the guide knows is left as it is
            wanted = wanted * (1 - view[:, 3:])
        loss, clean = model.diffusion.training_step(denoiser, wanted, noise)
        if self._perceptual:
            loss = self._perceptual(model.to_pixels(clean, view), targets / 255)
        return loss + rooms_loss

    def validate(self, model: Peva) -> Validation | None:
        """PSNR at the planned skip, with fast sampling, beside what the model starts from."""
        if self.val is None:
            return None
        size = 4 if self.config.vae else 128
        device = model.network.pos_embed.device
        batch = self.val.sample(np.random.default_rng(0).random(size), model.context_frames)
        actions = actions_along(torch.cat([batch.context.poses[:, -1:], batch.future], 1)).to(device)
        truth = self.val.images_ahead(batch.starts, [self.val.horizon] * size)
        frames = {"copy": batch.context.images[:, -1]}
        for name, weights in (("guide", model.guide), ("model", model)):
            if weights:
                world_model = load_world_model(weights, model.runtime).with_camera(self.val.camera)
                state = world_model.observe(None, batch.context.to(device))
                frames[name] = to_uint8(world_model.rollout(state, actions, seeded_noise(0, size)).frames[:, -1]).cpu()
        strip = strips(frames | {"true": truth})
        return Validation({f"PSNR {name}": psnr(images, truth).mean().item() for name, images in frames.items()}, strip)
