"""Connects the search loop to an env, through `imagine` alone."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym import imagine, joint_action
from lwm_gym.body.waypoints import MASKED, NAMES
from lwm_gym.core.errors import check_choice, check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.protocols import Fidelity, WorldModel
from lwm_gym.core.records import Iterate
from lwm_gym.envs.imagined import MAX_CANDIDATES, ImaginedEnv
from lwm_gym.envs.observations import Observation

from .base import Agent
from .caution import Caution
from .search import Iteration, leaders, search


class SearchAgent(Agent):
    """Plans up to the goal's deadline, with `samples` × `iterations` × `repeats` model calls.

    A subclass writes `update`, and may change the belief that the search starts from in `begin`.

    Args:
        repeats: Rollouts per candidate, whose costs are averaged, for models that are noisy.
        replan_every: Env steps before planning again, warm-started from the rest of the plan. By default, never.
        world_model: The model to plan in, if not the env's.
        fidelity: How carefully that model predicts. By default "fast", unless the model asks for another.
        caution: How much dearer a plan is for each metre that it ends from standing still and from carrying on.
        common_noise: Whether an iteration's candidates share their random numbers.
        waypoints: The only ones to search, as in "pelvis+head". The others stay masked.
        search_mode: The action mode to search in, if not the env's. "waypoint" can drive a joint-mode env, which
            then executes exactly the joint actions of the best candidate.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        samples: int = 64,
        iterations: int = 6,
        repeats: int = 1,
        replan_every: int | None = None,
        world_model: str | Path | WorldModel | None = None,
        fidelity: Fidelity | None = None,
        search_mode: str | None = None,
        caution: float | None = None,
        common_noise: bool = False,
        waypoints: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__(env, seed, replan_every=replan_every)
        check_count("samples", samples, 1, MAX_CANDIDATES)
        check_count("iterations", iterations, 1, 1000)
        check_count("repeats", repeats, 1, 1000)
        self.samples, self.iterations, self.repeats = samples, iterations, repeats
        self._look_ahead = partial(
            imagine, env, 1, world_model=world_model, fidelity=fidelity, common_noise=common_noise
        )
        self._imagined = self._look_ahead(action_mode=search_mode)
        self._unused = _left_out(waypoints, self._imagined)
        self._caution = Caution(env, caution, self._imagined.action_mode)
        self.trained_on = getattr(self._imagined.dynamics.world_model, "trained_on", frozenset())
        self.search_mode, self.oracle = self._imagined.action_mode, self._imagined.oracle
        if (self.search_mode, self.action_mode) == ("joint", "waypoint"):
            raise ValueError("a waypoint-mode env cannot execute joint actions; make it with action_mode='joint'")
        self.trace: list[Iteration] = []
        """The last plan's iterations."""

    def begin(self, prior: Prior) -> Prior:
        """The first belief, from the action space's prior over whole plans (steps, A)."""
        return prior

    @abstractmethod
    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        """The next belief, from candidates (N, steps, A) and their finite costs (N,), best first."""

    def plan(self, observation: Observation) -> np.ndarray:
        return self.search_plan(observation, self.iterations)

    def search_plan(self, observation: Observation, iterations: int) -> np.ndarray:
        """Env actions (steps, A) from a search of so many `iterations`."""
        imagined, frames = self._imagined, int(observation["frames_left"][0])
        lifted = self.search_mode != self.action_mode
        if lifted and frames % imagined.frames_per_step:
            raise ValueError(
                f"a waypoint action lasts {imagined.frames_per_step} frames, but {frames} are left; "
                "make goal_deadline and replan_every multiples of that"
            )
        self._caution.begin(observation, self.rewind)
        belief, motions = self.begin(imagined.plan_prior(observation)), []
        if self.unused_plan is not None and not lifted:
            belief = replace(belief, mean=self.unused_plan.astype(np.float64))

        def score(candidates: np.ndarray) -> np.ndarray:
            costs, motion = self.roll_out(imagined, observation, self._masked(candidates))
            motions.extend([motion] * lifted)
            return costs

        self.trace = search(score, self.update, belief, self.samples, iterations, self.rng)
        self.iterates = [
            Iterate(joint_action(motions[number][row]) if lifted else self._masked(it.belief.mean), cost)
            for it, (number, row, cost) in zip(self.trace, leaders(self.trace), strict=True)
        ]
        return self.iterates[-1].plan

    def roll_out(
        self, imagined: ImaginedEnv, observation: Observation, candidates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Candidates (N, steps, A) -> their mean costs (N,), and the last rollout's joint actions (N, T, 48)."""
        seeds = self.rng.integers(2**62, size=self.repeats).tolist()
        costs, motions = zip(*(imagined.roll_out(observation, candidates, seed) for seed in seeds), strict=True)
        self.model_calls += len(candidates) * self.repeats
        return self._caution.adjust(np.mean(costs, 0), motions[-1]), motions[-1]

    def _masked(self, plans: np.ndarray) -> np.ndarray:
        return np.where(self._unused, MASKED, plans)


def _left_out(waypoints: str | Sequence[str] | None, imagined: ImaginedEnv) -> np.ndarray:
    """(A,) bool: the action's values that belong to other waypoints than these."""
    size = len(imagined.prior.mean)
    if waypoints is None:
        return np.zeros(size, bool)
    names = waypoints.split("+") if isinstance(waypoints, str) else list(waypoints)
    for name in names:
        check_choice("waypoint", name, NAMES)
    if imagined.action_mode != "waypoint" or size not in (8, 12):
        raise ValueError("`waypoints` needs a search over a policy's four waypoints; leave it out")
    return np.repeat([name not in names for name in NAMES], size // 4)
