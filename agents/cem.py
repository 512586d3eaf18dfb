"""The cross-entropy method."""

from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior

from .planner import SearchAgent


class CEMAgent(SearchAgent):
    """Refits the belief to the `elites` best, weighted by rank. By default an eighth; for joints, a quarter."""

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, elites: int | None = None, **search: Any
    ) -> None:
        super().__init__(env, seed, **search)
        usual = max(1, self.samples // (4 if self.search_mode == "joint" else 8))
        self.elites = usual if elites is None else elites
        check_count("elites", self.elites, 1, self.samples)

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        elites = candidates[: self.elites]
        return belief.refit(elites, np.log((len(elites) + 0.5) / np.arange(1, len(elites) + 1)))
