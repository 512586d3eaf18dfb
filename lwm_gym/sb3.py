"""A batched `VecEnv` for Stable-Baselines3, which does not accept Gymnasium's vector envs."""

from typing import Any

import numpy as np

from .core.errors import needs_extra
from .envs.actions import check_actions
from .envs.lifted_ego import LiftedEgoEnv, step_together
from .envs.vector import siblings

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class LiftedEgoVecEnv(DummyVecEnv):
    """Takes `LiftedEgoEnv`'s arguments, and gives `DummyVecEnv`'s results with each model run once a step."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(self, num_envs: int = 1, **settings: Any) -> None:
        super().__init__(siblings(num_envs, settings))

    def step_wait(self) -> VecEnvStepReturn:
        """Step every env, and reset those that end."""
        first = self.envs[0]
        actions = check_actions(self.actions, (self.num_envs, *first.action_space.shape), first.action_mode)
        rewards, ended, infos = zip(*step_together(self.envs, actions), strict=True)
        for row, env in enumerate(self.envs):
            observation = env.progress.observation()
            infos[row]["TimeLimit.truncated"] = False
            if ended[row]:
                infos[row]["terminal_observation"] = observation
                observation, self.reset_infos[row] = env.reset()
            self._save_obs(row, observation)
        return self._obs_from_buf(), np.array(rewards, np.float32), np.array(ended), list(infos)
