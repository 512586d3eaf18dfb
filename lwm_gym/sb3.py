"""A batched `VecEnv` for Stable-Baselines3, which does not accept Gymnasium's vector envs."""

import copy
from typing import Any

import numpy as np

from .core.errors import check_keywords, needs_extra
from .core.torch_defaults import torch_defaults

with torch_defaults():  # modules make their constant tensors as they are imported
    from .envs.actions import check_actions
    from .envs.episode_state import moment_of
    from .envs.episodes import Episodes
    from .envs.lifted_ego import LiftedEgoEnv
    from .envs.observations import to_observations
    from .envs.reports import one_info
    from .envs.together import batch_of, reset_together, step_together
    from .envs.vector import MAKE_KEYWORDS, StepLimit, siblings

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn


class LiftedEgoVecEnv(DummyVecEnv):
    """Takes `gym.make`'s keywords, and gives `DummyVecEnv`'s results with each model run once a step."""

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(self, num_envs: int = 1, **settings: Any) -> None:
        check_keywords("LiftedEgoVecEnv.__init__", settings, MAKE_KEYWORDS)
        self._limit = StepLimit(settings.get("max_episode_steps"))
        super().__init__(siblings(num_envs, settings))
        self.observation_space = copy.deepcopy(self.observation_space)  # VecNormalize alters it in place

    @torch_defaults()
    def reset(self) -> VecEnvObs:
        """Begin every episode, with any seeds and options that were set."""
        reset_together(self.envs, self._seeds, self._options)
        self._reset_seeds()
        self._reset_options()
        batch = batch_of(self.envs)
        self.reset_infos = _infos(batch)
        return to_observations(moment_of(batch))

    @torch_defaults()
    def step_wait(self) -> VecEnvStepReturn:
        """Step every env, and reset those that end."""
        first = self.envs[0]
        shape = (self.num_envs, *first.action_space.shape)
        step_together(self.envs, check_actions(self.actions, shape, first.action_mode, first.device))
        batch = batch_of(self.envs)
        terminated, truncated = self._limit.ends(batch)
        observations = to_observations(moment_of(batch))
        infos = _infos(batch)
        for info, cut_short in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_short
        if rows := np.flatnonzero(terminated | truncated).tolist():
            envs = [self.envs[row] for row in rows]
            reset_together(envs)
            fresh = batch_of(envs)
            for row, info in zip(rows, _infos(fresh), strict=True):
                infos[row]["terminal_observation"] = {key: value[row].copy() for key, value in observations.items()}
                self.reset_infos[row] = info
            for key, value in to_observations(moment_of(fresh)).items():
                observations[key][rows] = value
        return observations, batch.report.rewards.float().numpy(), terminated | truncated, infos


def _infos(batch: Episodes) -> list[dict[str, Any]]:
    columns = batch.report.columns(batch.tasks, batch.rules.has_cost)
    return [one_info(columns, row) for row in range(len(batch))]
