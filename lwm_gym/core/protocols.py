"""The short ways to write a world model, a lifting and a cost, and what each may declare about itself.

They hold weights only: state and randomness are passed in. The full interfaces are the classes `WorldModel`,
`Lifting` and `Objective`, which wrap these.
"""

from dataclasses import dataclass, fields
from typing import Literal, Protocol, Self, get_args, runtime_checkable

import numpy as np
from torch import Tensor

from ..body.camera import Camera
from .noise import Noise
from .prior import Prior
from .records import Context, Task

Fidelity = Literal["fast", "standard", "stepwise", "reference"]
FIDELITIES: tuple[str, ...] = get_args(Fidelity)


@dataclass(frozen=True)
class Declaration:
    """Optional attributes, with the values that hold for an object that leaves them out."""

    @classmethod
    def of(cls, part: object) -> Self:
        """What `part` declares."""
        return cls(**{field.name: getattr(part, field.name, field.default) for field in fields(cls)})


@dataclass(frozen=True)
class Capabilities(Declaration):
    """What a predictor, a lifter or a cost may declare, as attributes of these names."""

    bytes_per_row: int = 1
    """The memory that one candidate takes, by which batches are cut to the env's budget."""
    differentiable: bool = False
    """It takes and gives images as floats in [0, 1] in place of uint8, and gradients pass through it."""
    trained_on: frozenset[str] = frozenset()
    """The sources of its training recordings, which an evaluation must avoid."""
    default_fidelity: Fidelity | None = None
    """Of a predictor: what envs and planners use unless told otherwise. None lets them take shortcuts."""
    takes_goal_batches: bool = False
    """Of a cost: it also takes a goal for each image, (N, 3, H, W)."""


@runtime_checkable
class Predictor(Protocol):
    """A world model that maps recent frames and actions to frames."""

    @property
    def image_size(self) -> int:
        """Pixels across a frame."""

    @property
    def context_frames(self) -> int:
        """The recent frames that it reads."""

    @property
    def camera(self) -> Camera:
        """What its frames are seen through."""

    def predict(self, context: Context, actions: Tensor, noise: Noise, fidelity: Fidelity) -> Tensor:
        """Joint actions (N, T, 48), metres and radians -> uint8 frames (N, T, 3, H, W).

        At "fast" fidelity it may return the last frame alone, as (N, 1, 3, H, W).
        """
        ...


@runtime_checkable
class Lifter(Protocol):
    """A lifting, which turns the env's actions into joint actions."""

    @property
    def frames(self) -> int:
        """Frames per action."""
        ...

    @property
    def context_frames(self) -> int:
        """The recent frames that it reads."""

    @property
    def prior(self) -> Prior:
        """Over one action (A,)."""
        ...

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """(N, A) in [-1, 1] -> (N, frames, 48) in metres and radians."""
        ...


class Cost(Protocol):
    """An objective that compares two pictures."""

    def __call__(self, images: Tensor, goal: Tensor) -> Tensor:
        """uint8 images (N, 3, H, W) and one uint8 goal (3, H, W) -> (N,); lower is closer."""
        ...


class TaskSource(Protocol):
    """Numbered tasks."""

    def sample(self, rng: np.random.Generator, index: int | None = None) -> Task:
        """A random task, or the one numbered `index`."""
        ...

    def identity(self) -> str:
        """Text that differs between sources whose numbered tasks differ."""
        ...
