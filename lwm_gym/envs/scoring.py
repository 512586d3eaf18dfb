"""Planning as a plain function, for outside optimisers."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from .imagined import imagine
from .observations import Observation


class Scorer:
    """`Scorer(env, obs)(plans)` is the cost at the goal's deadline of each of `plans`, (N, size) or (N, *shape).

    `prior` is over plans of `shape`, which is (env steps, A). Values are clipped to [-1, 1], as the env clips them.
    `settings` are `imagine`'s `world_model` and `fidelity`.
    """

    def __init__(
        self, env: gym.Env[Any, Any], observation: Observation, seed: int | None = None, **settings: Any
    ) -> None:
        one = imagine(env, 1, **settings)
        one.reset(options={"observation": observation})
        steps = math.ceil(float(observation["frames_left"][0]) / one.frames_per_step)
        if steps == 0:
            raise ValueError("this observation ends its episode, so there is nothing to plan; reset the env")
        self._env, self._observation, self._rng = env, observation, np.random.default_rng(seed)
        self._settings: dict[str, Any] = settings | ({"frames_per_step": steps} if one.action_mode == "joint" else {})
        self.prior, self.model_calls = one.prior.repeat(steps), 0
        self.shape, self.size = self.prior.mean.shape, self.prior.mean.size

    def __call__(self, plans: ArrayLike) -> np.ndarray:
        batch = np.asarray(plans)
        if batch.shape[1:] not in (self.shape, (self.size,)):
            raise ValueError(f"plans must have shape (N, {self.size}) or (N, *{self.shape}), got {batch.shape}")
        imagined = imagine(self._env, len(batch), **self._settings)
        self.model_calls += len(batch)
        return imagined.roll_out(self._observation, batch, int(self._rng.integers(2**62)))[0]
