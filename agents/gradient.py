"""Gradient descent through a differentiable world model, from several starts at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.torch_defaults import torch_defaults
from lwm_gym.envs.lookahead import GRADIENT_CALLS

from .planner import SearchAgent
from .search import Iteration, search


@dataclass(frozen=True, kw_only=True)
class _Descent(Prior):
    """A belief whose candidates are the plans that are descending. Its mean is the cheapest plan so far."""

    plans: np.ndarray  # (N, steps, A)
    cost: float  # of the mean

    def candidates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.plans


class GradientAgent(SearchAgent):
    """Scores `samples` plans from the prior, then moves the best few downhill with Adam. It returns the cheapest.

    `samples` × `iterations` is still the budget. A plan with its gradient counts as 3 model calls, so what is left
    after the first iteration buys `samples` × (`iterations` − 1) // (3 × `starts`) steps.

    Args:
        starts: The plans that descend. By default, an eighth of `samples`.
        learning_rate: The first step's size, as a share of the prior's spread. It falls linearly to nothing.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        starts: int | None = None,
        learning_rate: float = 0.15,
        **search: Any,
    ) -> None:
        super().__init__(env, seed, **search)
        self.lookahead.require_gradients()
        self.starts = max(1, self.samples // 8) if starts is None else starts
        check_count("starts", self.starts, 1, self.samples)
        if not 0 < learning_rate < np.inf:
            raise ValueError(f"learning_rate must be above 0, got {learning_rate!r}")
        self.learning_rate = learning_rate

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        """Chooses the starts."""
        return _Descent(candidates[0], belief.std, plans=candidates[: self._count_starts()], cost=costs[0])

    def _count_starts(self) -> int:
        return max(1, self.starts * self.population // self.samples)

    @torch_defaults(grad=True)
    def minimise(
        self, cost: Callable[[Tensor], Tensor], belief: Prior, samples: int, iterations: int
    ) -> list[Iteration]:
        trace = super().minimise(cost, belief, samples, 1)
        first = trace[0].belief
        assert isinstance(first, _Descent)
        steps = samples * (iterations - 1) // (GRADIENT_CALLS * self._count_starts())
        spread = torch.from_numpy(first.std)
        scaled = (torch.from_numpy(first.plans) / spread).requires_grad_()
        optimiser = torch.optim.Adam([scaled], self.learning_rate, betas=(0.5, 0.9), eps=1e-12)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)

        def score(_: np.ndarray) -> np.ndarray:
            costs = cost((scaled * spread).clamp(-1, 1))
            # A cost that the plans do not touch, as when all waypoints are masked, has no slope.
            slopes = torch.autograd.grad(costs.sum(), scaled, materialize_grads=True)[0] if costs.requires_grad else 0
            scaled.grad = (torch.zeros_like(scaled) + slopes).nan_to_num(0, 0, 0)
            return costs.detach().numpy()

        def descend(belief: Any, candidates: np.ndarray, costs: np.ndarray) -> Prior:
            optimiser.step()
            schedule.step()
            best, least = (candidates[0], costs[0]) if costs[0] < belief.cost else (belief.mean, belief.cost)
            return _Descent(best, belief.std, plans=(scaled * spread).detach().numpy(), cost=least)

        return trace + search(score, descend, first, len(first.plans), steps, self.rng)
