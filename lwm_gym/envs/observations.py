"""Observations: a flat dictionary of HWC uint8 images and 1-D float32 vectors, to and from a `Context`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..body.skeleton import JOINTS, POSE_DIM
from ..core.records import Context

Observation = dict[str, np.ndarray]
MAX_DEADLINE = 1024  # frames
_POSE_BOUND = 256.0  # metres or radians; a context spans far less


def observation_space(image_size: int, context_frames: int) -> spaces.Dict:
    def images(count: int) -> spaces.Box:
        return spaces.Box(0, 255, (image_size, image_size, 3 * count), np.uint8)

    return spaces.Dict(
        image=images(1),
        past_images=images(context_frames - 1),
        goal_image=images(1),
        poses=spaces.Box(-_POSE_BOUND, _POSE_BOUND, (context_frames * POSE_DIM,), np.float32),
        offsets=spaces.Box(-1, 1, (JOINTS * 3,), np.float32),
        frames_left=spaces.Box(0, MAX_DEADLINE, (1,), np.float32),
    )


def observe(context: Context, goal: Tensor, frames_left: int) -> Observation:
    """A batch of fresh arrays, (N, ...), for `goal` (3, H, W)."""
    count = len(context.images)
    tensors = {
        "image": context.images[:, -1].permute(0, 2, 3, 1),
        "past_images": context.images[:, :-1].flatten(1, 2).permute(0, 2, 3, 1),
        "goal_image": goal.permute(1, 2, 0).contiguous().expand(count, -1, -1, -1),
        "poses": context.poses.flatten(1),
        "offsets": context.offsets.flatten(1),
        "frames_left": torch.full((count, 1), float(frames_left)),
    }
    return {
        key: value.to("cpu", copy=True, memory_format=torch.contiguous_format).numpy() for key, value in tensors.items()
    }


def check_observation(observation: Mapping[str, Any], space: spaces.Dict) -> None:
    for key, box in space.items():
        value = np.asarray(observation.get(key) if isinstance(observation, Mapping) else None)
        if value.shape != box.shape or value.dtype != box.dtype or not np.isfinite(value).all():
            raise ValueError(
                f"the observation needs a finite {key!r} of shape {box.shape} and dtype {box.dtype}, but has shape "
                f"{value.shape} and dtype {value.dtype}; pass one observation, as the unwrapped env returns it"
            )


def restore(observation: Mapping[str, Any], space: spaces.Dict, device: torch.device) -> tuple[Context, Tensor, int]:
    """One observation -> its context (N = 1), goal image (3, H, W) and frames left."""
    check_observation(observation, space)
    part = {key: torch.from_numpy(np.array(observation[key])).to(device) for key in space}
    images = torch.cat([part["past_images"], part["image"]], -1).permute(2, 0, 1).unflatten(0, (1, -1, 3))
    context = Context(images.contiguous(), part["poses"].view(1, -1, POSE_DIM), part["offsets"].view(1, JOINTS, 3))
    return context, part["goal_image"].permute(2, 0, 1).contiguous(), int(part["frames_left"])
