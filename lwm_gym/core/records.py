"""The records that layers pass to each other. N is the batch, K the context frames, T the frames of a motion.

The *episode frame* has its origin at the pelvis where the episode began, x along the first heading and z up.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.poses import relative, transform
from .batched import Batched
from .images import resize, to_float


@dataclass(frozen=True)
class Scene(Batched):
    """Where an episode really is. Only an oracle is given it, and no observation holds it."""

    homes: tuple[int, ...]  # each row's seed
    origins: Tensor  # (N, 6) the episode frame, in the home's


@dataclass(frozen=True)
class Context(Batched):
    """The recent past, oldest first. N may be 1 for a past that all candidates share."""

    images: Tensor  # (N, K, 3, H, W) uint8; or floats in [0, 1], for a part that is differentiable
    poses: Tensor  # (N, K, 48), all in the newest frame's pelvis frame
    offsets: Tensor  # (N, 15, 3) bone offsets in metres
    odometry: Tensor  # (N, 6) the newest pelvis's position and angles, in the episode frame
    scene: Scene | None = None

    @classmethod
    def from_path(cls, images: Tensor, path: Tensor, offsets: Tensor) -> "Context":
        """From the poses `path` (N, K, 48) in the episode frame."""
        context = Context(images, relative(path, path[:, -1:]), offsets, path[:, -1, :6])
        vars(context)["path"] = path
        return context

    @cached_property
    def path(self) -> Tensor:
        """(N, K, 48): the poses in the episode frame."""
        return transform(self.poses, self.odometry[:, None])

    def last(self, count: int) -> "Context":
        """The newest `count` frames. A short past is padded by repeating its first frame."""
        length = self.images.shape[1]
        frames = slice(length - count, None) if count <= length else torch.arange(length - count, length).clamp_min(0)
        return replace(self, images=self.images[:, frames], poses=self.poses[:, frames])

    def resized(self, size: int) -> "Context":
        """With images `size` pixels across."""
        return replace(self, images=resize(self.images, size))

    def advance(self, path: Tensor, frames: Tensor) -> "Context":
        """The newest K frames after the poses `path` (N, T, 48), in the episode frame.

        `frames` (N, ., 3, H, W) are what those poses saw: all of them, or at least the last K.
        """
        count = len(path)
        length = self.images.shape[1]
        earlier = to_float(self.images) if frames.is_floating_point() else self.images
        images = torch.cat([earlier.expand(count, -1, -1, -1, -1), frames], 1)[:, -length:]
        path = torch.cat([self.path.expand(count, -1, -1), path], 1)[:, -length:]
        return Context.from_path(images, path, self.offsets.expand(count, -1, -1))


def episode_origins(poses: Tensor) -> Tensor:
    """(..., 6): the frames of episodes that begin at `poses` (..., 48)."""
    return poses[..., :6] * poses.new_tensor([1, 1, 1, 0, 0, 1])


@dataclass(frozen=True)
class Task:
    """A stretch of reference motion: its past, then G goals. Poses share one frame with z up, the home's if any."""

    name: str
    clip: str  # tasks cut from one clip are not independent
    images: Tensor  # (K, 3, H, W) uint8; any number of frames, which the world model all takes in
    poses: Tensor  # (K, 48)
    offsets: Tensor  # (15, 3)
    goal_images: Tensor  # (G, 3, H, W) uint8
    goal_poses: Tensor  # (G, 48); NaN where a goal is only a picture
    actions: Tensor  # (T, 48) the reference's own, up to the last goal
    home: int | None
    camera: Camera = Camera()  # noqa: RUF009 (frozen); the wearer's own
    advances_on_arrival: bool = False  # a goal that is met gives way to the next, before its deadline
    has_body: bool = True  # False where only the camera was recorded, and the body is completed from that

    @property
    def origin(self) -> Tensor:
        """(6,): the episode frame, in the task's."""
        return episode_origins(self.poses[-1])

    def context(self, device: torch.device | str) -> Context:
        """The task's past, as a batch of one."""
        path = relative(self.poses, self.origin)
        return Context.from_path(self.images[None], path[None], self.offsets[None]).to(device)


class Iterate(NamedTuple):
    """What a search would have returned had it stopped after an iteration."""

    plan: np.ndarray  # (steps, A) env actions
    cost: float  # the lowest scored so far
