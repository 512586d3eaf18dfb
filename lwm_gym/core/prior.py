"""A distribution over plans. The one that a search starts from belongs to the action space, so planners share it."""

from dataclasses import dataclass

import numpy as np

_KEPT_SPREAD = 0.4


@dataclass(frozen=True)
class Prior:
    """A distribution over plans of shape (..., A), in the env's action units."""

    mean: np.ndarray
    std: np.ndarray
    examples: np.ndarray | None = None  # (M, A) actions that people really take; without them it is Gaussian
    directions: np.ndarray | None = None  # (M, ..., A) a Gaussian's correlated part, on top of `std`
    seeds: np.ndarray | None = None  # (M, ..., A) plans that a search scores as they are, after the mean

    def repeat(self, steps: int) -> "Prior":
        """The prior of `steps` independent actions: (A,) -> (steps, A)."""
        return Prior(np.tile(self.mean, (steps, 1)), np.tile(self.std, (steps, 1)), self.examples)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, ..., A), not clipped."""
        if self.examples is not None:
            return rng.choice(self.examples, (count, *self.mean.shape[:-1]))
        plans = rng.normal(self.mean, self.std, (count, *self.mean.shape))
        if self.directions is not None:
            plans += np.tensordot(rng.normal(size=(count, len(self.directions))), self.directions, 1)
        return plans

    def candidates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """What a search scores: `count` samples, of which up to half give way to the mean and the seeds."""
        plans = self.sample(rng, count)
        for row, plan in enumerate([self.mean, *(() if self.seeds is None else self.seeds)][: count // 2]):
            plans[row] = plan
        return plans

    def refit(self, plans: np.ndarray, weights: np.ndarray | None = None) -> "Prior":
        """The Gaussian of `plans` (M, ..., A), best first, with their correlations.

        It keeps a share of the present spread, because a few plans span too few directions to search in. It keeps the
        best plan as a seed, because the mean of plans from two valleys lies in neither.
        """
        weights = np.ones(len(plans)) if weights is None else weights
        shares = (weights / weights.sum()).reshape(-1, *[1] * self.mean.ndim)
        mean = (shares * plans).sum(0)
        spread = np.sqrt(self.std**2 + (0 if self.directions is None else (self.directions**2).sum(0)))
        return Prior(mean, _KEPT_SPREAD * spread, directions=np.sqrt(shares) * (plans - mean), seeds=plans[:1])
