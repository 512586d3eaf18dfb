"""Copies the motion of the most alike training example."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lwm_gym import joint_action
from lwm_gym.body.poses import actions_along
from lwm_gym.core.errors import check_count
from lwm_gym.core.images import resize
from lwm_gym.envs.observations import Observation, restore
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.training.windows import Windows

from .base import Agent


def _thumbnails(start: Tensor, goal: Tensor) -> Tensor:
    """uint8 (N, 3, H, W) each -> (N, 1536)."""
    return resize(torch.cat([start, goal], 1) / 255, 16).flatten(1)


class NearestAgent(Agent):
    """Compares the current and goal images, as thumbnails, with those of `examples` windows of the dataset `data`."""

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, data: str | Path = "", examples: int = 8192
    ) -> None:
        super().__init__(env, seed)
        if self.action_mode != "joint" or not data:
            raise ValueError("a nearest-neighbour agent needs action_mode='joint', and data= a dataset folder")
        check_count("examples", examples, 1, 10**6)
        shape = unwrap(env).task_shape
        keys = []
        motions = []
        windows = Windows([Path(data)], shape.horizon, 0, shape.image_size, shape.camera.crop)
        for chances in np.array_split((np.arange(examples) + 0.5) / examples, 1 + examples // 256):
            context, future, starts = windows.sample(chances, 1)
            keys.append(_thumbnails(context.images[:, 0], windows.images_ahead(starts, [shape.horizon] * len(starts))))
            motions.append(actions_along(torch.cat([context.poses, future], 1)))
        self._keys = torch.cat(keys)
        self._motions = torch.cat(motions)
        self.trained_on = frozenset(recording.source for recording in windows.recordings)

    def plan(self, observation: Observation) -> np.ndarray:
        context, goal, *_ = restore(observation, self._space, self._keys.device)
        return joint_action(
            self._motions[torch.cdist(_thumbnails(context.images[:, -1], goal[None]), self._keys).argmin()]
        )
