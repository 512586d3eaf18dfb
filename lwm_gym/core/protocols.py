"""What the env needs from its parts. They hold weights only: state and randomness are passed in."""

from typing import Literal, Protocol, get_args, runtime_checkable

import numpy as np
from torch import Tensor

from ..body.camera import Camera
from .noise import Noise
from .prior import Prior
from .records import Context, Task

Fidelity = Literal["fast", "standard", "stepwise", "reference"]
FIDELITIES: tuple[str, ...] = get_args(Fidelity)


@runtime_checkable
class WorldModel(Protocol):
    @property
    def image_size(self) -> int: ...

    @property
    def context_frames(self) -> int: ...

    @property
    def camera(self) -> Camera: ...

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """Joint actions (N, T, 48), metres and radians -> uint8 frames (N, T, 3, H, W).

        At "fast" fidelity it may return the last frame alone, as (N, 1, 3, H, W).
        """
        ...


@runtime_checkable
class Lifting(Protocol):
    """Turns the env's actions into joint actions."""

    @property
    def frames(self) -> int:
        """Frames per action."""
        ...

    @property
    def context_frames(self) -> int: ...

    @property
    def prior(self) -> Prior:
        """Over one action (A,)."""
        ...

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """(N, A) in [-1, 1] -> (N, frames, 48) in metres and radians."""
        ...


class Cost(Protocol):
    def __call__(self, images: Tensor, goal: Tensor) -> Tensor:
        """uint8 images (N, 3, H, W) and one uint8 goal (3, H, W) -> (N,); lower is closer.

        A cost whose `takes_goal_batches` is true is also given a goal per image, (N, 3, H, W), by vector envs.
        """
        ...


class TaskSource(Protocol):
    def sample(self, rng: np.random.Generator, index: int | None = None) -> Task:
        """A random task, or the one numbered `index`."""
        ...

    def identity(self) -> str:
        """Text that differs between sources whose numbered tasks differ."""
        ...
