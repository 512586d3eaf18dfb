"""Agents that ignore the goal. A planner has earned its model calls only if it beats them all."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from lwm_gym import imagine, joint_action
from lwm_gym.body.waypoints import MASKED
from lwm_gym.envs.observations import Observation

from .base import Agent


class RandomAgent(Agent):
    """Draws each action from its action space's prior."""

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._prior = imagine(env, 1).prior

    def plan(self, observation: Observation) -> np.ndarray:
        return self._prior.sample(self.rng, 1)


class UnconditionedAgent(Agent):
    """The policy with all four waypoints masked."""

    _motions: ClassVar[int] = 1

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._imagined = imagine(env, self._motions, action_mode="waypoint")

    def waypoints(self) -> np.ndarray:
        """(A,), the same in every situation."""
        return np.full(len(self._imagined.prior.mean), MASKED)

    def plan(self, observation: Observation) -> np.ndarray:
        if self.action_mode == "waypoint":
            return self.waypoints()[None]
        self.rewind(self._imagined, observation)
        return joint_action(self._imagined.lift(np.tile(self.waypoints(), (self._motions, 1))).mean(0))


class PriorMeanAgent(UnconditionedAgent):
    """The policy with the mean waypoints of its training motion."""

    def waypoints(self) -> np.ndarray:
        return self._imagined.prior.mean


class MeanMotionAgent(UnconditionedAgent):
    """The mean of 64 motions from the unconditioned policy, which hedges better than any one of them."""

    _motions = 64

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(env, seed)
        if self.action_mode != "joint":
            raise ValueError("no waypoints ask for the policy's mean motion; use action_mode='joint'")
