"""What `gym.make_vec` builds: many episodes, with each model run once a step for all of them."""

import copy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ..core.errors import check_count
from .actions import check_actions
from .lifted_ego import LiftedEgoEnv, step_together
from .observations import Observation

MAX_ENVS = 4096


class LiftedEgoVectorEnv(SyncVectorEnv):
    """Takes `LiftedEgoEnv`'s arguments. It gives `SyncVectorEnv`'s results, up to rounding, in any autoreset mode."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(
        self, num_envs: int = 1, autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP, **settings: Any
    ) -> None:
        super().__init__(siblings(num_envs, settings), autoreset_mode=autoreset_mode)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """A "reset_mask" (N,) among the options resets only those envs."""
        _, infos = super().reset(seed=seed, options=options)
        return self._observe(), infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """One action for each env."""
        first = self.envs[0]
        checked = check_actions(actions, (self.num_envs, *first.action_space.shape), first.action_mode)
        resets_next = self.autoreset_mode == AutoresetMode.NEXT_STEP
        rows = [row for row, env in enumerate(self.envs) if env.progress.frames_left or not resets_next]
        results = dict(zip(rows, step_together([self.envs[row] for row in rows], checked[rows]), strict=True))
        rewards = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        for row, env in enumerate(self.envs):
            if row not in results:
                info = env.reset()[1]
            else:
                rewards[row], terminated[row], info = results[row]
                if terminated[row] and self.autoreset_mode == AutoresetMode.SAME_STEP:
                    infos = self._add_info(infos, {"final_obs": env.progress.observation(), "final_info": info}, row)
                    info = env.reset()[1]
            infos = self._add_info(infos, info, row)
        return self._observe(), rewards, terminated, np.zeros(self.num_envs, bool), infos

    def _observe(self) -> Observation:
        observations = [env.progress.observation() for env in self.envs]
        return {key: np.stack([observation[key] for observation in observations]) for key in observations[0]}


def siblings(count: int, settings: dict[str, Any]) -> list[Any]:
    """Functions that make `count` envs, which share one copy of the models and of the task index."""
    check_count("num_envs", count, 1, MAX_ENVS)
    return [partial(copy.copy, LiftedEgoEnv(**settings))] * count  # before its first reset, an env has no state
