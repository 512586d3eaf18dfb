"""The lifting's interface: it turns the env's actions into joint actions."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from torch import Tensor

from ..body.constants import constant
from ..body.skeleton import POSE_DIM
from ..core.images import to_float, to_uint8
from ..core.noise import Noise
from ..core.parts import Part
from ..core.prior import Prior
from ..core.protocols import Lifter
from ..core.records import Context

JOINT_UNITS = np.array([1.0] * 3 + [math.pi] * (POSE_DIM - 3))
"""The metres and radians in one unit of a joint-mode action."""
_UNITS = tuple(JOINT_UNITS.tolist())
_JOINT_SPREAD = 0.15  # metres and radians per frame; the paper's 0.05 is too narrow to reach far goals


class Lifting(Part, ABC):
    """A subclass sets `frames` and `prior`, and writes `lift`."""

    frames: int
    """Frames per action."""
    prior: Prior
    """Over one action (A,)."""
    context_frames: int = 1
    """The recent frames that it reads."""
    waypoint_size: int = 0
    """If an action is four waypoints, the values in each."""
    deterministic: bool = False
    """Whether an action gives nearly the same motion whatever the noise."""

    def encode(self, context: Context) -> Context:
        """What `lift` is given. Work that does not depend on the actions belongs here, where a search does it once."""
        return context

    @abstractmethod
    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        """(N, A) in [-1, 1] -> (N, frames, 48) in metres and radians."""


class JointLifting(Lifting):
    """The identity lifting: an action is `frames` joint actions."""

    differentiable = True
    deterministic = True

    def __init__(self, frames: int = 1) -> None:
        self.frames = frames
        prior = Prior(np.zeros(POSE_DIM), _JOINT_SPREAD / JOINT_UNITS)
        self.prior = prior if frames == 1 else prior.repeat(frames)

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        return actions.reshape(len(actions), self.frames, POSE_DIM) * constant(_UNITS, actions)


class PlainLifting(Lifting):
    """A `Lifter` as a lifting."""

    def __init__(self, lifter: Lifter) -> None:
        self.lifter = lifter
        self.frames = lifter.frames
        self.prior = lifter.prior
        self.context_frames = lifter.context_frames
        self.adopt(lifter)

    def encode(self, context: Context) -> Context:
        return replace(context, images=(to_float if self.differentiable else to_uint8)(context.images))

    def lift(self, context: Context, actions: Tensor, noise: Noise) -> Tensor:
        return self.lifter.lift(context, actions, noise)
