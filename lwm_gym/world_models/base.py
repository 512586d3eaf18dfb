"""The world model's interface: observe once, roll joint actions out from the state, and decode on request."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.limits import limit_actions
from ..body.poses import euler_to_matrix, integrate, rotate
from ..core.batched import Batched
from ..core.noise import Noise
from ..core.parts import Part
from ..core.protocols import Fidelity
from ..core.records import Context
from .reproject.depth import DepthModel


@dataclass(frozen=True)
class State(Batched):
    """All that a model knows at one moment. It is never altered, so any number of rollouts can start from it."""

    pose: Tensor  # (N, 48) in the episode frame
    offsets: Tensor  # (N, 15, 3) bone offsets in metres
    latent: Any  # the model's own: a tensor (N, ...), a tuple with an item a row, or a `Batched` record


@dataclass(frozen=True)
class Trajectory(Batched):
    """How N bodies really moved over T frames, which a wall may make other than what was asked."""

    poses: Tensor  # (N, T, 48) in the episode frame
    joint_actions: Tensor  # (N, T, 48) metres and radians: the actions that lead through those poses
    contacts: Tensor  # (N, T) bool: where something stopped the body

    def path_from(self, start: Tensor) -> Tensor:
        """(N, T + 1, 48): the poses, after the pose `start` (N or 1, 48) that they began at."""
        return torch.cat([start[:, None].expand(len(self.poses), -1, -1), self.poses], 1)

    def shifted(self, start: Tensor, shifts: Tensor, contacts: Tensor) -> "Trajectory":
        """From the same `start` (N or 1, 48), with each pose moved by `shifts` (N, T, 3) metres, episode frame."""
        pelvises = euler_to_matrix(self.path_from(start)[:, :-1, 3:6])
        steps = rotate(pelvises.mT, shifts.diff(dim=1, prepend=torch.zeros_like(shifts[:, :1])))
        return Trajectory(_translated(self.poses, shifts), _translated(self.joint_actions, steps), contacts)


def upload_slide(shifts: np.ndarray, contacts: np.ndarray, like: Tensor) -> tuple[Tensor, Tensor]:
    """A kernel's `shifts` (N, T, 3) and `contacts` (N, T) on the device of `like`, in one transfer."""
    both = torch.from_numpy(np.concatenate([shifts, contacts[..., None]], 2)).to(like.dtype).to(like.device)
    return both[..., :3], both[..., 3] > 0


def _translated(values: Tensor, metres: Tensor) -> Tensor:
    """Poses or actions (..., 48), with `metres` (..., 3) added to the translation."""
    return torch.cat([values[..., :3] + metres, values[..., 3:]], -1)


@dataclass(frozen=True)
class Rollout(Trajectory):
    """A trajectory, with the states after its last L frames."""

    states: list[State]
    model: "WorldModel"

    @cached_property
    def frames(self) -> Tensor:
        """(N, L, 3, H, H) in [0, 1]: the pictures of `states`, decoded when first asked for."""
        return self.model.decode(self.states)

    def showing(self, frames: Tensor) -> "Rollout":
        """The same rollout, with pictures that are known already."""
        shown = Rollout(self.poses, self.joint_actions, self.contacts, self.states, self.model)
        vars(shown)["frames"] = frames
        return shown


class WorldModel(Part, ABC):
    """A frozen model of what a moving body sees. It holds weights only: the state goes in and comes out.

    A subclass writes `encode` and `advance`. It writes `decode` unless it predicts only features, and `move` if
    anything can stop the body. Callers use `observe`, `rollout` and `decode`.
    """

    image_size: int = 64
    context_frames: int = 1
    """The recent frames that an observation must hold for it."""
    camera: Camera = Camera()
    default_fidelity: Fidelity | None = None
    """What envs and planners use unless told otherwise. None lets them take shortcuts."""
    oracle: bool = False
    """Whether it is given the hidden room, as `Context.scene`."""
    constrained: bool = False
    """Whether `move` holds the body to its joint and speed limits, and to any surfaces that the model knows."""
    observes_in_full: bool = False
    """Whether `encode` is given frames at the size that they were seen at, and not at `image_size`."""
    depth_model: DepthModel | None = None
    """The network by which it knows depth, if it has one. A planner can then find where a goal image was taken."""

    @abstractmethod
    def encode(self, latent: Any, seen: Context) -> Any:
        """The latent after the new frames in `seen`. `latent` is None at an episode's start."""

    @abstractmethod
    def advance(self, state: State, trajectory: Trajectory, noise: Noise, fidelity: Fidelity, last: int) -> list[Any]:
        """The latents after each frame of `trajectory`. All but the `last` ones may be left out."""

    def decode(self, states: Sequence[State]) -> Tensor:
        """L states of N rows -> pictures (N, L, 3, H, H) in [0, 1]."""
        raise ValueError(f"{type(self).__name__} predicts only features, and has no pictures to decode")

    def move(self, state: State, joint_actions: Tensor) -> Trajectory:
        """Where `joint_actions` (N, T, 48) take the body. By default nothing is in its way."""
        if self.constrained:
            joint_actions = limit_actions(state.pose, joint_actions)
        contacts = torch.zeros_like(joint_actions[..., 0], dtype=torch.bool)
        return Trajectory(integrate(state.pose, joint_actions), joint_actions, contacts)

    def with_constraints(self, constrained: bool) -> Self:
        """A copy that shares the weights, with `constrained` set."""
        model = copy.copy(self)
        model.constrained = constrained
        return model

    def at_size(self, image_size: int) -> "WorldModel":
        """The same model with pictures `image_size` across; or itself, if it has only one size."""
        return self

    def takes(self, camera: Camera) -> bool:
        """Whether `with_camera` makes it see through `camera`."""
        return self.with_camera(camera).camera == camera

    @property
    def has_decoder(self) -> bool:
        """Whether it writes `decode`."""
        return type(self).decode is not WorldModel.decode

    def observe(self, state: State | None, seen: Context) -> State:
        """The state after `seen`, which holds only frames that `state` has not taken in. It is None at first."""
        seen = seen if self.observes_in_full else seen.resized(self.image_size)
        return State(seen.path[:, -1], seen.offsets, self.encode(None if state is None else state.latent, seen))

    def rollout(
        self, state: State, joint_actions: Tensor, noise: Noise, fidelity: Fidelity = "fast", last: int = 1
    ) -> Rollout:
        """Roll `joint_actions` (N, T, 48), metres and radians, out from a `state` of N rows or of one.

        The rollout has the states of the `last` frames, or of all T if there are fewer. Row i draws from `noise[i]`.
        """
        last = min(last, joint_actions.shape[1])
        trajectory = self.move(state, joint_actions)
        latents = self.advance(state, trajectory, noise, fidelity, last)
        if len(latents) < last:
            raise ValueError(f"{type(self).__name__}.advance must return at least {last} latents, got {len(latents)}")
        offsets = state.offsets.expand(len(joint_actions), -1, -1)
        poses = trajectory.poses[:, -last:].unbind(1)
        states = [State(pose, offsets, latent) for pose, latent in zip(poses, latents[-last:], strict=True)]
        return Rollout(trajectory.poses, trajectory.joint_actions, trajectory.contacts, states, self)

    def stay(self, state: State) -> Rollout:
        """The rollout of one frame in which nothing happens, by which an objective scores `state` itself."""
        poses = state.pose[:, None]
        contacts = torch.zeros_like(poses[..., 0], dtype=torch.bool)
        return Rollout(poses, torch.zeros_like(poses), contacts, [state], self)


def stack_poses(states: Sequence[State]) -> Tensor:
    """(N, L, 48): the poses of L states."""
    return torch.stack([state.pose for state in states], 1)
