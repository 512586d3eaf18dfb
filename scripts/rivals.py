"""Other libraries' solvers as agents, for `lwm eval --agent scripts/rivals.py:SwmCEM`. They plan one waypoint action.

They get our model and cost, and start from the mean and spread of our prior. All but the last need stable-worldmodel.
"""

import io
from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import Any, ClassVar

import cma
import gymnasium as gym
import numpy as np
import torch

from lwm_agents import Agent
from lwm_gym import Scorer
from lwm_gym.envs.lookahead import GRADIENT_CALLS
from lwm_gym.envs.observations import Observation

SAMPLES = 64
ITERATIONS = 6


class _Rival(Agent):
    """`spread` multiplies the prior's. The other settings are the solver's own."""

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, spread: float = 1.0, **settings: Any
    ) -> None:
        super().__init__(env, seed)
        self.spread = spread
        self.settings = settings

    def plan(self, observation: Observation) -> np.ndarray:
        score = Scorer(self.env, observation, int(self.rng.integers(2**31)))
        mean = score.prior.mean.ravel()
        std = self.spread * score.prior.std.ravel()

        def cost(points: Any) -> Any:
            plans = torch.from_numpy(mean) + torch.from_numpy(std) * torch.as_tensor(points)
            return score(plans)

        found = self.minimise(cost, score.size)
        self.model_calls += score.model_calls
        return (mean + std * found).reshape(score.shape)

    def minimise(self, function: Any, size: int) -> np.ndarray:
        """From a standard normal start."""
        raise NotImplementedError


class _Swm(_Rival):
    """One of stable-worldmodel's solvers."""

    solver: ClassVar[str]

    def minimise(self, function: Any, size: int) -> np.ndarray:
        from stable_worldmodel import solver

        model = SimpleNamespace(get_cost=lambda _, plans: torch.as_tensor(function(plans[0, :, 0])).float()[None])
        settings = {"num_samples": SAMPLES, "n_steps": ITERATIONS} | self.settings
        search = getattr(solver, self.solver)(model, seed=int(self.rng.integers(2**31)), **settings)
        search.configure(
            action_space=gym.spaces.Box(-9, 9, (1, size)), n_envs=1, config=SimpleNamespace(horizon=1, action_block=1)
        )
        with redirect_stdout(io.StringIO()):
            return search.solve({"task": torch.zeros(1, 1)})["actions"].flatten().numpy()


class SwmCEM(_Swm):
    """stable-worldmodel's CEM."""

    solver = "CEMSolver"

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, *, topk: int = 8, **settings: Any) -> None:
        super().__init__(env, seed, topk=topk, **settings)


class SwmMPPI(SwmCEM):
    """stable-worldmodel's MPPI."""

    solver = "MPPISolver"

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, temperature: float = 0.5, **settings: Any
    ) -> None:
        super().__init__(env, seed, temperature=temperature, **settings)


class SwmGradient(_Swm):
    """stable-worldmodel's gradient solver, with Adam, on the same budget."""

    solver = "GradientSolver"

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, starts: int = 16, rate: float = 0.2, **settings: Any
    ) -> None:
        steps = SAMPLES * ITERATIONS // (GRADIENT_CALLS * starts)
        descent: dict[str, Any] = {"optimizer_cls": torch.optim.Adam, "optimizer_kwargs": {"lr": rate}}
        super().__init__(env, seed, num_samples=starts, n_steps=steps, **descent, **settings)


class PyCMA(_Rival):
    """pycma's CMA-ES."""

    def minimise(self, function: Any, size: int) -> np.ndarray:
        options = {"popsize": SAMPLES, "seed": 1 + int(self.rng.integers(2**31)), "verbose": -9}
        strategy = cma.CMAEvolutionStrategy(np.zeros(size), 1.0, options)
        for _ in range(ITERATIONS):
            strategy.tell(points := strategy.ask(), function(np.array(points)).tolist())
        return strategy.result.xfavorite
