"""Agents that ignore the goal. A planner has earned its model calls only if it beats them all."""

from dataclasses import replace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import joint_action
from lwm_gym.body.waypoints import MASKED
from lwm_gym.envs.dynamics import Dynamics, fork_noise
from lwm_gym.envs.observations import Observation, restore
from lwm_gym.envs.unwrapping import unwrap

from .base import Agent


class RandomAgent(Agent):
    """Draws each action from its action space's prior."""

    def plan(self, observation: Observation) -> np.ndarray:
        return unwrap(self.env).dynamics.lifting.prior.sample(self.rng, 1)


class UnconditionedAgent(Agent):
    """The policy with all four waypoints masked."""

    _motions: ClassVar[int] = 1

    @property
    def _dynamics(self) -> Dynamics:
        """For the episode's camera."""
        env = unwrap(self.env)
        return replace(env.dynamics, lifting=env.policy)

    def waypoints(self) -> np.ndarray:
        """(A,), the same in every situation."""
        return np.full(len(self._dynamics.lifting.prior.mean), MASKED)

    @torch.no_grad()
    def plan(self, observation: Observation) -> np.ndarray:
        if self.action_mode == "waypoint":
            return self.waypoints()[None]
        device = self._dynamics.runtime.device
        encoded = self._dynamics.lifting.encode(restore(observation, self._space, device).context)
        waypoints = torch.tensor(np.tile(self.waypoints(), (self._motions, 1)), dtype=torch.float32, device=device)
        motions = self._dynamics.lift(encoded, waypoints, fork_noise(self.rng, stream=1, rows=self._motions))
        return joint_action(motions.mean(0).cpu())


class PriorMeanAgent(UnconditionedAgent):
    """The policy with the mean waypoints of its training motion."""

    def waypoints(self) -> np.ndarray:
        return self._dynamics.lifting.prior.mean


class MeanMotionAgent(UnconditionedAgent):
    """The mean of 64 motions from the unconditioned policy, which hedges better than any one of them."""

    _motions = 64

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(env, seed)
        if self.action_mode != "joint":
            raise ValueError("no waypoints ask for the policy's mean motion; use action_mode='joint'")
