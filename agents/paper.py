"""CEM with the paper's settings."""

from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym import joint_action
from lwm_gym.core.prior import Prior
from lwm_gym.policy.model import PAPER_SPREAD

from .planner import SearchAgent


class PaperCEMAgent(SearchAgent):
    """A diagonal Gaussian around zero, refitted to 4 elites (2 in joint space), with no floor and no carry-over.

    It samples as the paper does too, which takes hundreds of times longer than `fidelity="fast"`.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, **search: Any) -> None:
        super().__init__(env, seed, **{"fidelity": "reference", "caution": 0, "locate": False, **search})

    def begin(self, prior: Prior) -> Prior:
        ones = np.ones_like(prior.mean)
        return Prior(0 * ones, PAPER_SPREAD * ones if self.search_mode == "waypoint" else joint_action(0.05 * ones))

    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        elites = candidates[: 4 if self.search_mode == "waypoint" else 2]
        return Prior(elites.mean(0), elites.std(0, ddof=1) if len(elites) > 1 else belief.std)
