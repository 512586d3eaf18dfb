"""The search loop that all planners share. It knows nothing of envs, so it can minimise any function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lwm_gym.core.prior import Prior

UpdateRule = Callable[[Prior, np.ndarray, np.ndarray], Prior]
"""The current belief, candidates (N, ...) and their finite costs (N,), best first -> the next belief."""


class Iteration(NamedTuple):
    """One round of a search."""

    candidates: np.ndarray  # (N, ...) as they were scored
    costs: np.ndarray  # (N,); infinite where the cost was not a finite number
    belief: Prior  # after the update


def search(
    score: Callable[[np.ndarray], np.ndarray],
    update: UpdateRule,
    belief: Prior,
    samples: int,
    iterations: int,
    rng: np.random.Generator,
) -> list[Iteration]:
    """Minimise `score`, (N, ...) in [-1, 1] -> (N,), on `samples` × `iterations` candidates. Returns the trace."""
    trace = []
    for _ in range(iterations):
        candidates = belief.candidates(rng, samples).clip(-1, 1)
        costs = np.asarray(score(candidates.copy()), np.float64)
        costs = np.where(np.isfinite(costs), costs, np.inf)
        order = costs.argsort(kind="stable")[: np.isfinite(costs).sum()]
        if len(order) == 0:
            raise ValueError(f"the cost is NaN or infinite for all {samples} candidates; check the cost function")
        belief = update(belief, candidates[order], costs[order])
        trace.append(Iteration(candidates, costs, belief))
    return trace


def leaders(trace: list[Iteration]) -> list[tuple[int, int, float]]:
    """After each iteration, the cheapest candidate so far: its iteration, its row and its cost."""
    winners = [(number, int(it.costs.argmin()), float(it.costs.min())) for number, it in enumerate(trace)]
    return [min(winners[: number + 1], key=lambda winner: winner[2]) for number in range(len(trace))]
