"""Model predictive path integral control."""

from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.prior import Prior

from .planner import SearchAgent


class MPPIAgent(SearchAgent):
    """Weights every candidate by exp(-cost / temperature).

    `temperature` is in units of the gap between the best and the median cost, so the cost's own scale does not matter.
    """

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, temperature: float = 0.25, **search: Any
    ) -> None:
        super().__init__(env, seed, **search)
        if not 0 < temperature < np.inf:
            raise ValueError(f"temperature must be above 0, got {temperature!r}; CEMAgent(elites=1) is its limit at 0")
        self.temperature = temperature

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        excess = costs - costs[0]
        if len(costs) > 1 and excess[-1] == 0:  # nothing was learned, and averaging would only drift
            return belief
        gap = np.median(excess) or excess[-1] or 1
        return belief.refit(candidates, np.exp(-excess / gap / self.temperature))
