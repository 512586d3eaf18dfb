"""Where a search should start. It belongs to an action space, so that all planners share it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Prior:
    """A distribution over plans of shape (..., A), in the env's action units."""

    mean: np.ndarray
    std: np.ndarray
    examples: np.ndarray | None = None  # (M, A) actions that people really take; without them it is Gaussian

    def repeat(self, steps: int) -> "Prior":
        """The prior of `steps` independent actions: (A,) -> (steps, A)."""
        return Prior(np.tile(self.mean, (steps, 1)), np.tile(self.std, (steps, 1)), self.examples)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, ..., A), not clipped."""
        if self.examples is None:
            return rng.normal(self.mean, self.std, (count, *self.mean.shape))
        return rng.choice(self.examples, (count, *self.mean.shape[:-1]))
