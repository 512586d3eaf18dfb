"""The records that layers pass to each other. N is the batch, K the context frames, T the frames of a motion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.poses import integrate, relative, transform


@dataclass(frozen=True)
class Scene:
    """Where a body really is. Only the simulator reads it, and no observation holds it."""

    homes: np.ndarray  # (N,) the homes' seeds
    poses: Tensor  # (N, 48) the current pose, in the home's frame


@dataclass(frozen=True)
class Context:
    """The recent past, oldest first. N may be 1 for a past that all candidates share."""

    images: Tensor  # (N, K, 3, H, W) uint8
    poses: Tensor  # (N, K, 48), all in the newest frame's pelvis frame
    offsets: Tensor  # (N, 15, 3) bone offsets in metres
    scene: Scene | None = None

    @classmethod
    def from_world(cls, images: Tensor, poses: Tensor, offsets: Tensor, home: int | None = None) -> "Context":
        """From `poses` (N, K, 48) in any one frame, which is the home's if `home` is given."""
        scene = None if home is None else Scene(np.full(len(poses), home), poses[:, -1])
        return cls(images, relative(poses, poses[:, -1:]), offsets, scene)

    @classmethod
    def join(cls, contexts: Sequence["Context"]) -> "Context":
        """One batch from several. It has a scene only if they all do."""
        scenes, scene = [context.scene for context in contexts if context.scene], None
        if len(scenes) == len(contexts):
            scene = Scene(np.concatenate([one.homes for one in scenes]), torch.cat([one.poses for one in scenes]))
        images, poses, offsets = zip(*((one.images, one.poses, one.offsets) for one in contexts), strict=True)
        return cls(torch.cat(images), torch.cat(poses), torch.cat(offsets), scene)

    def last(self, count: int) -> "Context":
        """The newest `count` frames. A short past is padded by repeating its first frame."""
        length = self.images.shape[1]
        frames = slice(length - count, None) if count <= length else torch.arange(length - count, length).clamp_min(0)
        return replace(self, images=self.images[:, frames], poses=self.poses[:, frames])

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Context":
        scene = self.scene and Scene(self.scene.homes, self.scene.poses.to(device))
        images, poses, offsets = (
            p.to(device, non_blocking=non_blocking) for p in (self.images, self.poses, self.offsets)
        )
        return Context(images, poses, offsets, scene)

    def rows(self, rows: slice | np.ndarray) -> "Context":
        """Some of the batch. A shared past stays shared."""
        if len(self.images) == 1:
            return self
        scene = self.scene and Scene(self.scene.homes[rows], self.scene.poses[rows])
        return Context(self.images[rows], self.poses[rows], self.offsets[rows], scene)

    def advance(self, actions: Tensor, frames: Tensor) -> "Context":
        """The context after `actions` (N, T, 48), given their `frames` (N, T, 3, H, W).

        Given only the last frame (N, 1, 3, H, W), the past restarts from that frame.
        """
        count, length = len(actions), self.images.shape[1]
        poses = integrate(self.poses[:, -1], actions)
        scene = self.scene and Scene(np.resize(self.scene.homes, count), transform(poses[:, -1], self.scene.poses))
        if frames.shape[1] < actions.shape[1]:
            poses = poses[:, -1:]
        else:
            frames = torch.cat([self.images.expand(count, -1, -1, -1, -1), frames], 1)[:, -length:]
            poses = torch.cat([self.poses.expand(count, -1, -1), poses], 1)[:, -length:]
        return Context(frames, relative(poses, poses[:, -1:]), self.offsets.expand(count, -1, -1), scene).last(length)


@dataclass(frozen=True)
class Task:
    """A stretch of reference motion: the context, then G goals. Poses share one frame, the home's if there is one."""

    name: str
    clip: str  # tasks cut from one clip are not independent
    images: Tensor  # (K, 3, H, W) uint8
    poses: Tensor  # (K, 48)
    offsets: Tensor  # (15, 3)
    goal_images: Tensor  # (G, 3, H, W) uint8
    goal_poses: Tensor  # (G, 48); NaN where a goal is only a picture
    actions: Tensor  # (T, 48) the reference's own, up to the last goal
    home: int | None
    camera: Camera = Camera()  # noqa: RUF009 (frozen); the wearer's own

    def context(self, device: torch.device | str) -> Context:
        """Where the task starts, as a batch of one."""
        return Context.from_world(self.images[None], self.poses[None], self.offsets[None], self.home).to(device)


class Iterate(NamedTuple):
    """What a search would have returned had it stopped after an iteration."""

    plan: np.ndarray  # (steps, A) env actions
    cost: float  # the lowest scored so far
