"""Observations: a flat dictionary of HWC uint8 images and 1-D float32 vectors, to and from tensors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..body.skeleton import JOINTS, POSE_DIM
from ..core.records import Context

Observation = dict[str, np.ndarray]
MAX_DEADLINE = 1024  # frames
_POSE_BOUND = 1024.0  # metres or radians; a context spans far less
_EPISODE_BOUND = 2.0**23  # frames or metres; an episode spans less


class Moment(NamedTuple):
    """An observation as tensors."""

    context: Context
    goal_image: Tensor  # (3, H, W) uint8
    frames_left: int
    frames_elapsed: int

    def new_frames(self, earlier: "Moment") -> int | None:
        """How many of the context's frames `earlier` lacks; or None, if it is not from earlier in this episode."""
        count = self.frames_elapsed - earlier.frames_elapsed
        now = self.context
        before = earlier.context
        if count < 0 or not now.offsets.equal(before.offsets):
            return None
        shared = max(0, now.images.shape[1] - count)
        if shared and not now.images[:, :shared].equal(before.images[:, -shared:]):
            return None
        if count == 0 and not (now.poses.equal(before.poses) and now.odometry.equal(before.odometry)):
            return None
        return now.images.shape[1] - shared


def observation_space(image_size: int, context_frames: int) -> spaces.Dict:
    """Of one env."""

    def images(count: int) -> spaces.Box:
        return spaces.Box(0, 255, (image_size, image_size, 3 * count), np.uint8)

    return spaces.Dict(
        image=images(1),
        past_images=images(context_frames - 1),
        goal_image=images(1),
        poses=spaces.Box(-_POSE_BOUND, _POSE_BOUND, (context_frames * POSE_DIM,), np.float32),
        offsets=spaces.Box(-1, 1, (JOINTS * 3,), np.float32),
        odometry=spaces.Box(-_EPISODE_BOUND, _EPISODE_BOUND, (6,), np.float32),
        frames_left=spaces.Box(0, MAX_DEADLINE, (1,), np.float32),
        frames_elapsed=spaces.Box(0, _EPISODE_BOUND, (1,), np.float32),
    )


def to_tensors(moment: Moment) -> dict[str, Tensor]:
    """A batch of fresh tensors (N, ...), on the context's device. Each row may have its own goal and clocks."""
    context = moment.context
    count = len(context.images)
    clocks = torch.empty(2, count, 1)
    clocks[0, :, 0] = moment.frames_left
    clocks[1, :, 0] = moment.frames_elapsed
    frames_left, frames_elapsed = clocks.to(context.images.device)
    pictures = {
        "image": context.images[:, -1],
        "past_images": context.images[:, :-1].flatten(1, 2),
        "goal_image": moment.goal_image.expand(count, -1, -1, -1),
    }
    vectors = {
        "poses": context.poses.flatten(1),
        "offsets": context.offsets.flatten(1),
        "odometry": context.odometry,
        "frames_left": frames_left,
        "frames_elapsed": frames_elapsed,
    }
    channels_last = {key: torch.stack(value.unbind(1), -1) for key, value in pictures.items()}  # quicker than a permute
    return channels_last | {key: value.clone(memory_format=torch.contiguous_format) for key, value in vectors.items()}


def to_observations(moment: Moment) -> Observation:
    """The same as arrays."""
    return {key: value.cpu().numpy() for key, value in to_tensors(moment).items()}


def check_observation(observation: Mapping[str, Any], space: spaces.Dict) -> None:
    """Raise a ValueError unless it is one observation of this space."""
    for key, box in space.items():
        value = np.asarray(observation.get(key) if isinstance(observation, Mapping) else None)
        if value.shape != box.shape or value.dtype != box.dtype or not np.isfinite(value).all():
            raise ValueError(
                f"the observation needs a finite {key!r} of shape {box.shape} and dtype {box.dtype}, but has shape "
                f"{value.shape} and dtype {value.dtype}; pass one observation, as the unwrapped env returns it"
            )


def restore(observation: Mapping[str, Any], space: spaces.Dict, device: torch.device) -> Moment:
    """One observation, copied. Its context has one row."""
    check_observation(observation, space)
    part = {key: torch.from_numpy(np.array(observation[key])).to(device) for key in space}
    images = torch.cat([part["past_images"], part["image"]], -1).permute(2, 0, 1).unflatten(0, (1, -1, 3))
    poses = part["poses"].view(1, -1, POSE_DIM)
    context = Context(images.contiguous(), poses, part["offsets"].view(1, JOINTS, 3), part["odometry"][None])
    goal_image = part["goal_image"].permute(2, 0, 1).contiguous()
    return Moment(context, goal_image, int(observation["frames_left"][0]), int(observation["frames_elapsed"][0]))
