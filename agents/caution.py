"""A preference for plans that end near where the body would have ended anyway."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import imagine
from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import integrate
from lwm_gym.body.skeleton import POSE_DIM
from lwm_gym.body.waypoints import MASKED
from lwm_gym.envs.imagined import ImaginedEnv
from lwm_gym.envs.observations import Observation
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.objectives.costs import RotationCost
from lwm_gym.policy.model import Policy

USUAL_CAUTION = 0.4


def current_pose(observation: Observation) -> torch.Tensor:
    return torch.tensor(observation["poses"][-POSE_DIM:])


class Caution:
    """Where the goal shows what the model has never seen, all plans cost about the same and the cheapest is a guess.

    So a cost grows by the share `weight` for each metre that its plan ends from both standing still and carrying on.
    A `weight` of None is the usual one where that helps, in a waypoint search with the default cost, and otherwise 0.
    """

    def __init__(self, env: gym.Env[Any, Any], weight: float | None, search_mode: str) -> None:
        if weight is None:
            real = unwrap(env)
            tuned = isinstance(real.dynamics.cost, RotationCost) and isinstance(real.policy, Policy)
            weight = USUAL_CAUTION if tuned and search_mode == "waypoint" else 0
        if not 0 <= weight < np.inf:
            raise ValueError(f"caution must be 0 or more, got {weight!r}")
        self.weight, self._habit = weight, imagine(env, 1, action_mode="waypoint") if weight else None

    def begin(self, observation: Observation, rewind: Callable[[ImaginedEnv, Observation], None]) -> None:
        """`rewind` is the agent's own."""
        if self._habit is not None:
            rewind(self._habit, observation)
            habit = torch.from_numpy(self._habit.lift(np.full(self._habit.action_space.shape or (), MASKED))[0])
            self._pose = pose = current_pose(observation)
            self._usual_ends = torch.stack([pose, integrate(pose, habit)[-1]])

    def adjust(self, costs: np.ndarray, motions: np.ndarray) -> np.ndarray:
        """Costs (N,) of the joint actions `motions` (N, T, 48)."""
        if self._habit is None:
            return costs
        ends = integrate(self._pose.expand(len(motions), -1), torch.from_numpy(motions))[:, -1]
        detour = mje(ends[:, None], self._usual_ends)[..., 2].amin(1).numpy()
        return costs * (1 + self.weight * np.sign(costs) * detour)
