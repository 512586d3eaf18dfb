"""What `gym.make_vec` builds: many episodes, with each model run once a step for all of them."""

import copy
import math
import sys
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ..core.errors import check_count, check_keywords
from .actions import check_actions
from .lifted_ego import SETTINGS, LiftedEgoEnv, step_together
from .observations import Observation

MAX_ENVS = 4096
MAKE_KEYWORDS = (*SETTINGS, "max_episode_steps", "disable_env_checker")
"""What `gym.make` takes for this env. A batched env has no checker to disable."""


class LiftedEgoVectorEnv(SyncVectorEnv):
    """Takes `gym.make`'s keywords. It gives `SyncVectorEnv`'s results, up to rounding, in any autoreset mode."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(
        self, num_envs: int = 1, autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP, **settings: Any
    ) -> None:
        check_keywords("LiftedEgoVectorEnv.__init__", settings, (*MAKE_KEYWORDS, "autoreset_mode"))
        self._limit = StepLimit(settings.get("max_episode_steps"))
        super().__init__(siblings(num_envs, settings), autoreset_mode=autoreset_mode)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """A "reset_mask" (N,) among the options resets only those envs."""
        _, infos = super().reset(seed=seed, options=options)
        return self._observe(), infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """One action for each env."""
        first = self.envs[0]
        checked = check_actions(actions, (self.num_envs, *first.action_space.shape), first.action_mode)
        rows = [
            row for row, env in enumerate(self.envs) if env.episode_state.frames_left and not self._limit.reached(env)
        ]
        if len(rows) < self.num_envs and self.autoreset_mode != AutoresetMode.NEXT_STEP:
            raise gym.error.ResetNeeded("an episode has ended; call reset(options={'reset_mask': ended}) first")
        results = dict(zip(rows, step_together([self.envs[row] for row in rows], checked[rows]), strict=True))
        rewards = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        for row, env in enumerate(self.envs):
            if row not in results:
                info = env.reset()[1]
            else:
                rewards[row], terminated[row], info = results[row]
                truncated[row] = self._limit.reached(env)
                if (terminated[row] or truncated[row]) and self.autoreset_mode == AutoresetMode.SAME_STEP:
                    infos = self._add_info(
                        infos, {"final_obs": env.episode_state.observation(), "final_info": info}, row
                    )
                    info = env.reset()[1]
            infos = self._add_info(infos, info, row)
        return self._observe(), rewards, terminated, truncated, infos

    def _observe(self) -> Observation:
        observations = [env.episode_state.observation() for env in self.envs]
        return {key: np.stack([observation[key] for observation in observations]) for key in observations[0]}


class StepLimit:
    """Gymnasium's `TimeLimit`, for envs that are stepped together. None and -1 set no limit."""

    def __init__(self, max_episode_steps: int | None) -> None:
        self._steps = math.inf
        if max_episode_steps is not None and max_episode_steps != -1:
            check_count("max_episode_steps", max_episode_steps, 1, sys.maxsize)
            self._steps = max_episode_steps

    def reached(self, env: LiftedEgoEnv) -> bool:
        """Whether `env`'s episode is truncated."""
        return env.episode_state.frames_elapsed >= self._steps * env.dynamics.lifting.frames


def siblings(count: int, settings: dict[str, Any]) -> list[Any]:
    """Functions that make `count` envs, which share one copy of the models and of the task index.

    They take those of `settings` that are the env's own. Only the first has a window.
    """
    check_count("num_envs", count, 1, MAX_ENVS)
    first = LiftedEgoEnv(**{name: value for name, value in settings.items() if name in SETTINGS})
    other = copy.copy(first)  # before its first reset, an env has no state
    other.window = None
    return [partial(copy.copy, env) for env in [first, *[other] * (count - 1)]]
