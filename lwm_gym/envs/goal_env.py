"""The goal-env layout that hindsight experience replay (HER) needs."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ..core.torch_defaults import torch_defaults
from ..objectives.base import ImageObjective
from .observations import Observation
from .unwrapping import unwrap


class GoalEnv(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Goals are images (3, H, W), and the reward is minus the cost between them, so that any frame can be a goal.

    It needs `goals=1`, because HER takes an episode to have one goal. "observation" is the poses and the time left.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._inner = inner = unwrap(env, as_is=True)
        if inner.task_shape.goals != 1:
            raise ValueError("HER takes an episode to have one goal; make the env with goals=1")
        if not isinstance(inner.dynamics.objective, ImageObjective):
            raise ValueError("HER relabels goals by their pictures alone; make the env with a cost on (images, goal)")
        size = inner.task_shape.image_size
        space = inner.observation_space
        self._vector = gym.spaces.Dict(poses=space["poses"], frames_left=space["frames_left"])
        image = gym.spaces.Box(0, 255, (3, size, size), np.uint8)
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.flatten_space(self._vector), achieved_goal=image, desired_goal=image
        )

    @torch_defaults(grad=False)
    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        """For one pair of images, or batches of them."""
        images, goals = (
            torch.tensor(part, device=self._inner.device).reshape(-1, *part.shape[-3:])
            for part in (achieved_goal, desired_goal)
        )
        cost = self._inner.dynamics.objective
        assert isinstance(cost, ImageObjective)
        chunks = self._inner.runtime.chunks(len(images), cost.bytes_per_row)
        costs = torch.cat([cost(images[rows], goals[rows]) for rows in chunks])
        return -costs.cpu().double().numpy().reshape(achieved_goal.shape[:-3])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """The env's own, in the goal layout."""
        observation, info = super().reset(seed=seed, options=options)
        return self._convert(observation), info

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The reward is minus the cost of the new frame."""
        observation, _, terminated, truncated, info = super().step(action)
        goals = self._convert(observation)
        reward = (
            -info["cost"]
            if "cost" in info
            else self.compute_reward(goals["achieved_goal"], goals["desired_goal"], info)
        )
        return goals, float(reward), terminated, truncated, info

    def _convert(self, observation: Observation) -> Observation:
        return {
            "observation": np.asarray(gym.spaces.flatten(self._vector, observation)),
            "achieved_goal": observation["image"].transpose(2, 0, 1).copy(),
            "desired_goal": observation["goal_image"].transpose(2, 0, 1).copy(),
        }
