"""The state of a model that only maps frames and actions to frames, as official PEVA does."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..core.images import to_float
from ..core.noise import Noise
from ..core.protocols import Fidelity, Predictor
from ..core.records import Context
from .base import State, Trajectory, WorldModel


class FrameModel(WorldModel):
    """A `Predictor` as a world model. Its latent is the `Context` of its most recent frames."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.image_size = predictor.image_size
        self.context_frames = predictor.context_frames
        self.camera = predictor.camera
        self.default_fidelity = self.adopt(predictor).default_fidelity

    def encode(self, latent: Context | None, seen: Context) -> Context:
        if self.differentiable:
            seen = replace(seen, images=to_float(seen.images))
        return seen.last(self.context_frames) if latent is None else latent.advance(seen.path, seen.images)

    def advance(
        self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int
    ) -> list[Context]:
        if fidelity == "fast" and last > 1:  # which would let it skip frames that are wanted
            fidelity = "standard"
        frames = self.predictor.predict(state.latent, trajectory.joint_actions, noise, fidelity)
        self._check(frames, trajectory, fidelity)
        steps = trajectory.poses.shape[1]
        if frames.shape[1] < steps:  # the last frame stands in for those that were skipped
            frames = frames.expand(-1, steps, -1, -1, -1)
        ends = range(steps - last + 1, steps + 1)
        windows = [slice(max(0, end - self.context_frames), end) for end in ends]
        return [state.latent.advance(trajectory.poses[:, window], frames[:, window]) for window in windows]

    def decode(self, states: Sequence[State]) -> Tensor:
        return to_float(torch.stack([state.latent.images[:, -1] for state in states], 1))

    def _check(self, frames: Tensor, trajectory: Trajectory, fidelity: Fidelity) -> None:
        count, steps, _ = trajectory.poses.shape
        shapes = [(count, length, 3, self.image_size, self.image_size) for length in (steps, 1)]
        dtype = trajectory.poses.dtype if self.differentiable else torch.uint8
        if not isinstance(frames, Tensor):
            raise ValueError(f"predict must return a {dtype} tensor {shapes[0]}, got a {type(frames).__name__}")
        if frames.dtype != dtype or frames.shape not in shapes[: 2 if fidelity == "fast" else 1]:
            raise ValueError(f"predict must return {dtype} {shapes[0]}, got {frames.dtype} {tuple(frames.shape)}")
