"""What every agent shares: seeding, following a plan to its end, and SB3's interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lwm_gym.envs.imagined import ImaginedEnv
from lwm_gym.envs.lifted_ego import unwrap
from lwm_gym.envs.observations import Observation, check_observation


class _Remainder(NamedTuple):
    """The rest of a plan, and the goal and time that it continues from."""

    actions: np.ndarray
    goal_image: np.ndarray
    frames_left: int


class Agent(ABC):
    """A subclass writes `plan`. It is called again when its actions run out, or the goal or the episode changes."""

    oracle = False
    """Whether it plans with the hidden room."""

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        self.env, real = env, unwrap(env)
        self.action_mode, self._space = real.action_mode, real.observation_space
        self._frames_per_step = real.dynamics.lifting.frames
        self.rng = np.random.default_rng()
        self.reset(seed)

    @abstractmethod
    def plan(self, observation: Observation) -> np.ndarray:
        """One or more env actions, (steps, A)."""

    def reset(self, seed: int | None = None) -> None:
        """Forget any plan, and zero `model_calls`. Without a seed, the random stream carries on."""
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])  # unlike the stream of an env with the same seed
        self.model_calls = 0
        self._remainders: dict[int, _Remainder] = {}

    def act(self, observation: Observation) -> np.ndarray:
        """The next env action, (A,) float32."""
        return self._next(observation, row=0)

    def predict(
        self, observation: Observation, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, None]:
        """As in Stable-Baselines3, for one observation or a batch. The seed, not `deterministic`, makes it repeat."""
        for row in np.flatnonzero(episode_start if episode_start is not None else []).tolist():
            self._remainders.pop(row, None)
        if np.ndim(observation["frames_left"]) == 1:
            return self.act(observation), None
        rows = range(len(observation["frames_left"]))
        return np.stack([self._next({k: v[row] for k, v in observation.items()}, row) for row in rows]), None

    def rewind(self, imagined: ImaginedEnv, observation: Observation) -> None:
        """Start `imagined` from `observation`, with noise from this agent's stream."""
        imagined.reset(seed=int(self.rng.integers(2**62)), options={"observation": observation})

    def _next(self, observation: Observation, row: int) -> np.ndarray:
        check_observation(observation, self._space)
        goal, frames_left = observation["goal_image"], int(observation["frames_left"][0])
        if frames_left == 0:
            raise ValueError("this observation ends its episode, so there is nothing to plan; reset the env")
        rest = self._remainders.pop(row, None)
        if rest and rest.frames_left == frames_left and np.array_equal(rest.goal_image, goal):
            actions = rest.actions
        else:
            actions = np.clip(self.plan(observation), -1, 1).astype(np.float32)
        if len(actions) > 1:
            self._remainders[row] = _Remainder(actions[1:], goal.copy(), frames_left - self._frames_per_step)
        return actions[0].copy()
