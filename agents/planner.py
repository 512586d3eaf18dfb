"""Connects the search loop to an env, through `imagine` alone."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym import imagine, joint_action
from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.protocols import Fidelity, WorldModel
from lwm_gym.envs.imagined import MAX_CANDIDATES
from lwm_gym.envs.observations import Observation

from .base import Agent
from .search import Iteration, search


class SearchAgent(Agent):
    """Plans up to the goal's deadline, with `samples` × `iterations` model calls. A subclass writes `update`.

    Args:
        world_model: The model to plan in, if not the env's.
        fidelity: How carefully that model predicts.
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
        world_model: str | Path | WorldModel | None = None,
        fidelity: Fidelity = "fast",
        search_mode: str | None = None,
    ) -> None:
        super().__init__(env, seed)
        check_count("samples", samples, 1, MAX_CANDIDATES)
        check_count("iterations", iterations, 1, 1000)
        self.samples, self.iterations = samples, iterations
        self._imagined = imagine(env, samples, action_mode=search_mode, world_model=world_model, fidelity=fidelity)
        self.search_mode, self.oracle = self._imagined.action_mode, self._imagined.oracle
        if (self.search_mode, self.action_mode) == ("joint", "waypoint"):
            raise ValueError("a waypoint-mode env cannot execute joint actions; make it with action_mode='joint'")
        self.trace: list[Iteration] = []
        """The last plan's iterations."""

    @abstractmethod
    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        """The next belief, from candidates (N, steps, A) and their finite costs (N,), best first."""

    def plan(self, observation: Observation) -> np.ndarray:
        imagined, frames = self._imagined, int(observation["frames_left"][0])
        steps, lifted = math.ceil(frames / imagined.frames_per_step), self.search_mode != self.action_mode
        if lifted and frames % imagined.frames_per_step:
            raise ValueError(f"waypoint plans last {imagined.frames_per_step} frames; make goal_deadline a multiple")
        prior, motions = imagined.prior.repeat(steps), []
        if self.search_mode == "joint":  # one step for the whole sequence, so only its last frame is predicted
            model, fidelity = imagined.dynamics.world_model, imagined.dynamics.fidelity
            imagined = imagine(self.env, self.samples, world_model=model, fidelity=fidelity, frames_per_step=frames)

        def score(candidates: np.ndarray) -> np.ndarray:
            self.rewind(imagined, observation)
            legs = candidates.reshape(len(candidates), -1, *imagined.single_action_space.shape).swapaxes(0, 1)
            infos = [imagined.step(leg)[-1] for leg in legs]
            self.model_calls += len(candidates)
            if lifted:
                motions.append(np.concatenate([info["joint_actions"] for info in infos], 1))
            return infos[-1]["cost"]

        self.trace = search(score, self.update, prior, self.samples, self.iterations, self.rng)
        if lifted:
            return joint_action(np.concatenate(motions)[np.argmin([iteration.costs for iteration in self.trace])])
        return self.trace[-1].belief.mean
