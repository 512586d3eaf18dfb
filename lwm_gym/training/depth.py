"""What the `reproject` model's depth network learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from ..body.poses import mirror, relative
from ..body.skeleton import HEAD
from ..core.images import to_uint8
from ..core.noise import Noise
from ..core.processes import Place
from ..datasets.dataset import read_rows
from ..networks.checkpoints import digest_weights
from ..viz.overlay import strips
from ..world_models.reproject.depth import DepthConfig, DepthModel, head_rays
from ..world_models.reproject.encoder_depth import GRID, count_features
from .cache import FeatureCache
from .objective import Share, Validation
from .windows import Start, Windows, pool_log_depth, read_depth


class Frames(NamedTuple):
    """A batch of frames with their true depth, and how each is to be varied on the model's device."""

    images: Tensor  # (N, 3, H, H) uint8
    poses: Tensor  # (N, 48)
    depth: Tensor  # (N, 1, H, H) metres; 0 where none was measured
    gains: Tensor  # (N, 3, 1, 1): other colours and exposures
    softness: Tensor  # (N, 1, 1, 1) from 0 to 1: as of a picture that was predicted, or made smaller


def _frames(windows: Windows, share: Share) -> Frames:
    starts = windows.starts(share.uniform())
    rows = [read_rows(recording.path, images=[start], poses=[start], depth=[start]) for recording, start in starts]
    images, poses, depth = (torch.cat(column) for column in zip(*rows, strict=True))
    gains = torch.from_numpy(1 + 0.06 * share.normal(3, 1, 1) + 0.08 * share.normal(1, 1, 1))
    softness = torch.from_numpy(1.4 * share.uniform(1, 1, 1) - 0.7).clamp_min(0).float()
    return Frames(images, relative(poses, poses), depth[:, None], gains, softness)


def _slope_error(errors: Tensor) -> Tensor:
    """Of errors (N, 1, g, g), finely and coarsely. It keeps walls flat and edges sharp."""
    sides = [side for side in (1, 4) if 2 * side <= errors.shape[-1]]  # a slope takes two cells
    slopes = (avg_pool2d(errors, side).diff(dim=dim) for side in sides for dim in (2, 3))
    return torch.stack([slope.abs().mean() for slope in slopes]).sum()


def _errors(guess: Tensor, truth: Tensor) -> Tensor:
    """0 where the truth is not known."""
    return (guess - truth.nan_to_num()) * truth.isfinite()


def _report(images: Tensor, guess: Tensor, truth: Tensor) -> Validation:
    shown = {"frame": images, "true nearness": 0.7 - truth.nan_to_num(3) / 3, "predicted": 0.7 - guess / 3}
    strip = strips({name: to_uint8(part).expand(-1, 3, -1, -1) for name, part in shown.items()})
    return Validation({"log depth error": (guess - truth).abs().nanmean().item()}, strip)


def _misplace_heads(poses: Tensor, share: Share) -> Tensor:
    """A goal image or a user's picture comes with no pose, so the network must not lean on one."""
    errors = (0.3 * share.normal(3) * (share.uniform(1) < 0.3)).astype(np.float32)
    return poses + pad(torch.from_numpy(errors), (3 + 3 * HEAD, poses.shape[1] - 6 - 3 * HEAD))


@dataclass
class DepthObjective:
    """The error in log depth, from single frames."""

    start: DepthConfig | DepthModel
    train: Windows
    val: Windows | None

    def __post_init__(self) -> None:
        for recording in (*self.train.recordings, *(self.val.recordings if self.val else ())):
            if not recording.has_depth:
                raise ValueError(f"{recording.path} has no depth to learn from; train a world model without --guide")

    def build(self) -> DepthModel:
        if isinstance(self.start, DepthModel):
            return self.start.requires_grad_(True)
        return DepthModel(replace(self.start, camera=self.train.camera, image_size=self.train.image_size))

    def settings(self) -> dict[str, Any]:
        return {}

    def prepare(self, model: DepthModel, place: Place) -> None:
        """It has no frozen part to cache."""

    def draw(self, share: Share) -> Frames:
        """Varied, so that it learns the look of rooms and not which home it is in."""
        frames = _frames(self.train, share)
        if share.rng.random() < 0.5:
            frames = Frames(frames.images.flip(-1), mirror(frames.poses), frames.depth.flip(-1), *frames[3:])
        return frames._replace(poses=_misplace_heads(frames.poses, share))

    def loss(self, model: DepthModel, examples: Frames, noise: Noise) -> Tensor:
        images = examples.images / 255
        blurred = avg_pool2d(pad(images, (1, 1, 1, 1), "replicate"), 3, 1)
        guess = model.depth(images.lerp(blurred, examples.softness) * examples.gains, examples.poses)
        errors = _errors(guess, pool_log_depth(examples.depth, guess.shape[-1]))
        return errors.abs().mean() + 0.25 * _slope_error(errors)

    def validate(self, model: DepthModel) -> Validation | None:
        if self.val is None:
            return None
        frames = _frames(self.val, Share.whole(0, 256))
        images, poses, depth = (part.to(next(model.parameters())) for part in frames[:3])
        guess = model.depth(images / 255, poses)
        return _report(images / 255, guess, pool_log_depth(depth, guess.shape[-1]))


class Features(NamedTuple):
    """A batch of frames as an encoder sees them, with their true depth."""

    features: Tensor  # (N, C, GRID, GRID)
    rays: Tensor  # (N, 3, g, g)
    depth: Tensor  # (N, 1, g, g) log metres


class HeadObjective(DepthObjective):
    """For a head on an encoder. Shape counts most, because parallax will give the scale."""

    def build(self) -> DepthModel:
        if isinstance(self.start, DepthModel):
            return super().build()
        assert self.start.encoder
        return DepthModel(replace(self.start, features=count_features(self.start.encoder)))

    def prepare(self, model: DepthModel, place: Place) -> None:
        assert model.encoder
        name = f"features-{digest_weights(model.encoder.network)}"
        self._cache = FeatureCache.fill(name, self.train, model.encoder, place)

    def draw(self, share: Share) -> Features:  # type: ignore[override]
        starts = self.train.starts(share.uniform())
        features = self._cache.read([(recording, [start]) for recording, start in starts])[:, 0]
        return Features(features, _rays(starts), pool_log_depth(read_depth(starts), 2 * GRID))

    def loss(self, model: DepthModel, examples: Features, noise: Noise) -> Tensor:  # type: ignore[override]
        errors = _errors(model.depth(examples.features, examples.rays), examples.depth)
        known = examples.depth.isfinite()
        scale = errors.sum((2, 3), keepdim=True) / known.sum((2, 3), keepdim=True).clamp_min(1)
        shape = (errors - scale) * known
        return shape.abs().mean() + 0.3 * scale.abs().mean() + 0.5 * _slope_error(shape)

    def validate(self, model: DepthModel) -> Validation | None:
        if self.val is None:
            return None
        assert model.encoder
        batch = self.val.sample(Share.whole(0, 32).uniform(), 1)
        truth = pool_log_depth(read_depth(batch.starts), 2 * GRID)
        parts = batch.context.images[:, 0] / 255, _rays(batch.starts), truth
        images, rays, depth = (part.to(next(model.parameters())) for part in parts)
        return _report(images, model.depth(model.encoder(images), rays), depth)


def _rays(starts: Sequence[Start]) -> Tensor:
    return torch.stack([head_rays(recording.camera.lens) for recording, _ in starts])
