"""A saved Stable-Baselines3 model as an agent."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.errors import check_choice, needs_extra
from lwm_gym.envs.observations import Observation

from .base import Agent


class SB3Agent(Agent):
    """Acts deterministically. SB3's files can hold code, so load only ones that you trust."""

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, path: str | Path = "", algorithm: str = "PPO"
    ) -> None:
        super().__init__(env, seed)
        check_choice("algorithm", algorithm, ("A2C", "DDPG", "PPO", "SAC", "TD3"))
        if not (file := Path(path).expanduser()).is_file():
            raise FileNotFoundError(
                f"there is no file at path={str(path)!r}; name the .zip that the model's save wrote"
            )
        with needs_extra("sb3"):
            import stable_baselines3

        self.model = getattr(stable_baselines3, algorithm).load(file, custom_objects={"buffer_size": 1})
        if self.model.action_space.shape != (self._action_size,):
            raise ValueError(f"{path} was not trained with action_mode={self.action_mode!r}; use the other mode")

    def plan(self, observation: Observation) -> np.ndarray:
        known = {key: observation[key] for key in self.model.observation_space}  # it may predate some keys
        return self.model.predict(known, deterministic=True)[0][None]
