"""A batched `VecEnv` for Stable-Baselines3, which does not accept Gymnasium's vector envs."""

from typing import Any

from .core.errors import needs_extra
from .envs.lifted_ego import predict_together
from .envs.vector import siblings

with needs_extra("sb3"):
    from stable_baselines3.common.vec_env import DummyVecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


class LiftedEgoVecEnv(DummyVecEnv):
    """Takes `LiftedEgoEnv`'s arguments, and gives `DummyVecEnv`'s results with each model run once a step."""

    def __init__(self, num_envs: int = 1, **settings: Any) -> None:
        super().__init__(siblings(num_envs, settings))

    def step_wait(self) -> VecEnvStepReturn:
        predict_together(self.envs, list(self.actions))  # type: ignore[arg-type]
        return super().step_wait()
