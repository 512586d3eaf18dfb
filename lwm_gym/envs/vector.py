"""What `gym.make_vec` builds: many episodes, with each model run once a step for all of them."""

import copy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ..core.errors import check_count
from .actions import check_actions
from .lifted_ego import LiftedEgoEnv, predict_together

MAX_ENVS = 4096


class LiftedEgoVectorEnv(SyncVectorEnv):
    """Takes `LiftedEgoEnv`'s arguments. It gives `SyncVectorEnv`'s results, up to rounding, in any autoreset mode."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(
        self, num_envs: int = 1, autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP, **settings: Any
    ) -> None:
        super().__init__(siblings(num_envs, settings), autoreset_mode=autoreset_mode)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        first = self.envs[0]
        checked = check_actions(actions, (self.num_envs, *first.action_space.shape), first.action_mode).numpy()
        resets_next = self.autoreset_mode == AutoresetMode.NEXT_STEP
        if rows := [row for row, env in enumerate(self.envs) if env.progress.frames_left or not resets_next]:
            predict_together([self.envs[row] for row in rows], list(checked[rows]))
        return super().step(checked)


def siblings(count: int, settings: dict[str, Any]) -> list[Any]:
    """Functions that make `count` envs, which share one copy of the models and of the task index."""
    check_count("num_envs", count, 1, MAX_ENVS)
    return [partial(copy.copy, LiftedEgoEnv(**settings))] * count  # before its first reset, an env has no state
