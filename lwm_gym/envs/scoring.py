"""Planning as a plain function, for outside optimisers."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import check_count
from .imagined import MAX_CANDIDATES, imagine
from .observations import Observation


class Scorer:
    """`Scorer(env, obs)(plans)` is the cost at the goal's deadline of each of `plans`, (N, size) or (N, *shape).

    `prior` is over plans of `shape`, which is (env steps, A). Values are clipped to [-1, 1], as the env clips them.
    `settings` are `imagine`'s `world_model`, `fidelity` and `common_noise`.
    """

    def __init__(
        self, env: gym.Env[Any, Any], observation: Observation, seed: int | None = None, **settings: Any
    ) -> None:
        self._imagined, self._observation = imagine(env, 1, **settings), observation
        self.prior, self.model_calls, self._rng = self._imagined.plan_prior(observation), 0, np.random.default_rng(seed)
        self.shape, self.size = self.prior.mean.shape, self.prior.mean.size

    def __call__(self, plans: ArrayLike) -> np.ndarray:
        batch = np.asarray(plans)
        if batch.shape[1:] not in (self.shape, (self.size,)):
            raise ValueError(f"plans must have shape (N, {self.size}) or (N, *{self.shape}), got {batch.shape}")
        check_count("the number of plans", len(batch), 1, MAX_CANDIDATES)
        self.model_calls += len(batch)
        return self._imagined.roll_out(self._observation, batch, int(self._rng.integers(2**62)))[0]
