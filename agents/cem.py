"""The cross-entropy method."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior

from .planner import SearchAgent


@dataclass(frozen=True)
class _Belief(Prior):
    seed_cost: float = 0.0
    noise: float = 0.0  # the largest change seen in a plan's cost, when it was scored again


class CEMAgent(SearchAgent):
    """Refits the belief to the `elites` best, weighted by rank.

    By default they are an eighth, or for joints a quarter, and any more that noise in the cost leaves level with those.
    """

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, elites: int | None = None, **search: Any
    ) -> None:
        super().__init__(env, seed, **search)
        usual = max(1, self.samples // (4 if self.search_mode == "joint" else 8))
        self.elites = usual if elites is None else elites
        self._widens = elites is None
        check_count("elites", self.elites, 1, self.samples)

    @property
    def elite_count(self) -> int:
        """In the present search, whose population may be fewer than `samples`."""
        return math.ceil(self.elites * self.population / self.samples)

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        count = min(self.elite_count, len(costs))
        noise = 0.0
        if self._widens and isinstance(belief, _Belief):
            is_last_winner = (candidates == belief.seeds).reshape(len(costs), -1).all(1)
            noise = np.abs(costs[is_last_winner] - belief.seed_cost).max(initial=belief.noise)
            level_with_elites = int((costs < costs[count - 1] + noise).sum())
            count = max(count, min(level_with_elites, len(costs) // 2))
        fitted = belief.refit(candidates[:count], np.log((count + 0.5) / np.arange(1, count + 1)))
        return _Belief(**vars(fitted), seed_cost=costs[0], noise=noise)
