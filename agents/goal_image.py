"""A policy that is shown the goal image, and does not search."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import joint_action
from lwm_gym.envs.dynamics import fork_noise
from lwm_gym.envs.observations import Observation, restore
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.loading.registry import POLICIES

from .base import Agent


class GoalImageAgent(Agent):
    """`policy` is a checkpoint from `lwm train policy --model.goal image`."""

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, *, policy: str | Path = "") -> None:
        super().__init__(env, seed)
        if self.action_mode != "joint" or not policy:
            raise ValueError("a goal-image agent needs action_mode='joint', and policy= a goal-image checkpoint")
        self._policy = POLICIES.load(policy, unwrap(env).runtime)
        real = unwrap(env)
        config = self._policy.config
        self.trained_on = self._policy.trained_on
        if (config.goal, config.output, config.camera) != ("image", "actions", real.task_shape.camera):
            raise ValueError(
                f"{policy} does not map this camera's goal images to actions; train it with --model.goal image"
            )
        if config.context_frames > real.task_shape.frames_shown:
            raise ValueError(f"{policy} needs {config.context_frames} past frames, which is more than the env shows")

    @torch.no_grad()
    def plan(self, observation: Observation) -> np.ndarray:
        context, goal, *_ = restore(observation, self._space, self._policy.runtime.device)
        return joint_action(self._policy.act(context, goal[None], fork_noise(self.rng, 1, 1))[0].cpu())
