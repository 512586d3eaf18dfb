"""The one stepping path: lift the actions, predict the frames, advance the context."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..core.devices import Runtime
from ..core.errors import check_choice
from ..core.noise import Noise, seeded_noise
from ..core.protocols import FIDELITIES, Cost, Fidelity, Lifting, WorldModel
from ..core.records import Context


class Transition(NamedTuple):
    context: Context
    frames: Tensor  # (N, T or 1, 3, H, W) uint8
    joint_actions: Tensor  # (N, T, 48) metres and radians


def fork_noise(rng: np.random.Generator, stream: int, rows: int) -> Noise:
    """Noise for one step. Different `stream`s differ even where their envs were given the same seed."""
    return seeded_noise([int(rng.integers(2**62)), stream], rows)


def choose_fidelity(asked: Fidelity | None, model: WorldModel, usual: Fidelity) -> Fidelity:
    """A model on which the shortcuts have not been measured asks for the reference's sampling."""
    return asked or getattr(model, "default_fidelity", None) or usual


@dataclass(frozen=True)
class Dynamics:
    world_model: WorldModel
    lifting: Lifting
    cost: Cost
    fidelity: Fidelity
    runtime: Runtime

    def __post_init__(self) -> None:
        check_choice("fidelity", self.fidelity, FIDELITIES)

    def action_space(self) -> spaces.Box:
        return spaces.Box(-1, 1, self.lifting.prior.mean.shape, np.float32)

    @torch.no_grad()
    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """Actions (N, ...) -> joint actions (N, T, 48)."""
        return torch.cat(
            [
                self.lifting.lift(context.rows(rows), actions[rows], noise[rows])
                for rows in self._chunks(actions, self.lifting)
            ]
        )

    @torch.no_grad()
    def step(self, context: Context, actions: Tensor, noise: Noise) -> Transition:
        joint, model = self.lift(context, actions, noise), self.world_model
        frames = torch.cat(
            [
                model.predict(context.rows(rows), joint[rows], noise[rows], self.fidelity)
                for rows in self._chunks(joint, model)
            ]
        )
        shape = (*joint.shape[:2], 3, model.image_size, model.image_size)
        last_only = self.fidelity == "fast" and frames.shape == (shape[0], 1, *shape[2:])
        if frames.dtype != torch.uint8 or not (frames.shape == shape or last_only):
            raise ValueError(f"the world model must return uint8 {shape}, got {frames.dtype} {tuple(frames.shape)}")
        return Transition(context.advance(joint, frames), frames, joint)

    @torch.no_grad()
    def costs(self, images: Tensor, goal: Tensor) -> np.ndarray:
        """(N,) float64: the cost of each of uint8 `images` (N, 3, H, W), to one `goal` (3, H, W) or to its own."""
        if goal.ndim == 3 or getattr(self.cost, "takes_goal_batches", False):
            pairs = [(images[rows], goal if goal.ndim == 3 else goal[rows]) for rows in self._chunks(images, self.cost)]
        else:
            pairs = list(zip(images[:, None], goal, strict=True))
        parts = [torch.as_tensor(self.cost(*pair)) for pair in pairs]
        if any(part.ndim != 1 for part in parts) or sum(map(len, parts)) != len(images):
            raise ValueError(f"the cost must return one value per image, shape (N,), got {tuple(parts[0].shape)}")
        return torch.cat(parts).cpu().double().numpy()

    def _chunks(self, batch: Tensor, part: object) -> list[slice]:
        size = self.runtime.rows(part)
        return [slice(first, first + size) for first in range(0, len(batch), size)]
