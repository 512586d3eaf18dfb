"""CMA-ES, through the `cma` package."""

import warnings
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior

from .planner import SearchAgent

_MOST_CORRELATED = 100  # dimensions; beyond this a search is too short to learn a full covariance


@dataclass(frozen=True)
class _Strategy(Prior):
    strategy: Any = None

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.reshape(self.strategy.ask(count), (count, *self.mean.shape))


class CMAAgent(SearchAgent):
    """Spends its first iteration on the prior, like the other planners, and starts CMA-ES from the best of those."""

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, **search: Any) -> None:
        super().__init__(env, seed, **search)
        check_count("samples, for CMA-ES,", self.samples, 4, 4096)

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        if not isinstance(belief, _Strategy):
            mean = candidates[: max(1, len(candidates) // 16)].mean(0)
            return _Strategy(mean, belief.std, strategy=self._start(mean.ravel(), belief.std.ravel()))
        lost = self.population - len(costs)  # the mean, ranked last, stands in for candidates with no finite cost
        plans = [plan.ravel() for plan in (*candidates, *[belief.mean] * lost)]
        belief.strategy.tell(plans, list(range(self.population)))
        mean = np.reshape(belief.strategy.result.xfavorite, belief.mean.shape).clip(-1, 1)
        return _Strategy(mean, belief.std, strategy=belief.strategy)

    def _start(self, mean: np.ndarray, std: np.ndarray) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about plotting
            import cma  # here, because it takes a second

        options = {"popsize": self.population, "CMA_stds": std, "CMA_diagonal": len(mean) > _MOST_CORRELATED}
        quiet = {"verbose": -9, "seed": np.nan, "randn": lambda *shape: self.rng.standard_normal(shape)}
        return cma.CMAEvolutionStrategy(
            mean, 0.5, options | quiet | {"CMA_mu": max(2, self.population // 4), "CMA_mirrors": 0, "CMA_active": False}
        )
