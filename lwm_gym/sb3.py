"""A batched `VecEnv` for Stable-Baselines3, which does not accept Gymnasium's vector envs."""

import copy
from typing import Any

import numpy as np

from .core.errors import check_keywords, needs_extra
from .core.torch_defaults import torch_defaults

with torch_defaults():  # modules make their constant tensors as they are imported
    from .envs.actions import check_actions
    from .envs.lifted_ego import LiftedEgoEnv, step_together
    from .envs.vector import MAKE_KEYWORDS, StepLimit, siblings

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class LiftedEgoVecEnv(DummyVecEnv):
    """Takes `gym.make`'s keywords, and gives `DummyVecEnv`'s results with each model run once a step."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(self, num_envs: int = 1, **settings: Any) -> None:
        check_keywords("LiftedEgoVecEnv.__init__", settings, MAKE_KEYWORDS)
        self._limit = StepLimit(settings.get("max_episode_steps"))
        super().__init__(siblings(num_envs, settings))
        self.observation_space = copy.deepcopy(self.observation_space)  # VecNormalize alters it in place

    def step_wait(self) -> VecEnvStepReturn:
        """Step every env, and reset those that end."""
        first = self.envs[0]
        actions = check_actions(self.actions, (self.num_envs, *first.action_space.shape), first.action_mode)
        rewards, terminated, infos = zip(*step_together(self.envs, actions), strict=True)
        ended = np.array(terminated) | [self._limit.reached(env) for env in self.envs]
        for row, env in enumerate(self.envs):
            observation = env.episode_state.observation()
            infos[row]["TimeLimit.truncated"] = bool(ended[row]) and not terminated[row]
            if ended[row]:
                infos[row]["terminal_observation"] = observation
                observation, self.reset_infos[row] = env.reset()
            self._save_obs(row, observation)
        return self._obs_from_buf(), np.array(rewards, np.float32), ended, list(infos)
