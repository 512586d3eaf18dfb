"""Lifted search, then a correction of the winning joint plan."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import imagine, joint_action
from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import integrate
from lwm_gym.body.skeleton import POSE_DIM
from lwm_gym.body.waypoints import MASKED
from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior
from lwm_gym.envs.actions import JOINT_UNITS
from lwm_gym.envs.imagined import ImaginedEnv
from lwm_gym.envs.observations import Observation
from lwm_gym.evaluation.episodes import Iterate

from .cem import CEMAgent
from .correction import SPREAD, STANDING_STILL, correct
from .search import leaders, search


def _pose(observation: Observation) -> torch.Tensor:
    return torch.tensor(observation["poses"][-POSE_DIM:])


class RefineAgent(CEMAgent):
    """Waypoints find the kind of motion; the last `refinements` iterations move where it ends and looks.

    Standing still is always a candidate, and the best candidate is executed as it was scored. A waypoint-mode env
    cannot take a corrected plan, so there every iteration searches waypoints.

    Where the goal shows what the model has never seen, all plans cost about the same and the cheapest is a guess. So a
    cost grows by the share `caution` for each metre that its plan ends from both standing still and carrying on.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        refinements: int | None = None,
        caution: float = 0.4,
        **search: Any,
    ) -> None:
        super().__init__(env, seed, **{"search_mode": "waypoint", **search})
        self.refinements = self.iterations // 3 if refinements is None else refinements
        check_count("refinements", self.refinements, 0, self.iterations - 1)
        if not 0 <= caution < np.inf:
            raise ValueError(f"caution must be 0 or more, got {caution!r}")
        self.caution, self._habit = caution, imagine(env, 1, action_mode="waypoint")
        self._joints = self._look_ahead(action_mode="joint")

    def roll_out(
        self, imagined: ImaginedEnv, observation: Observation, candidates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        costs, motions = super().roll_out(imagined, observation, candidates)
        pose = _pose(observation)
        ends = integrate(pose.expand(len(motions), -1), torch.from_numpy(motions))[:, -1]
        detour = mje(ends[:, None], self._usual_ends)[..., 2].amin(1).numpy()
        return costs * (1 + self.caution * np.sign(costs) * detour), motions

    def plan(self, observation: Observation) -> np.ndarray:
        self.rewind(self._habit, observation)
        pose, habit = (
            _pose(observation),
            torch.from_numpy(self._habit.lift(np.full((1, len(self._habit.prior.mean)), MASKED))[0]),
        )
        self._usual_ends = torch.stack([pose, integrate(pose, habit)[-1]])
        if self.action_mode == "waypoint" or self.refinements == 0:
            return super().plan(observation)
        plan = torch.from_numpy(self.search_plan(observation, self.iterations - self.refinements) * JOINT_UNITS).float()

        def motions(corrections: np.ndarray) -> np.ndarray:
            return joint_action(correct(pose, plan, torch.from_numpy(corrections).float()))

        def score(corrections: np.ndarray) -> np.ndarray:
            return self.roll_out(self._joints, observation, motions(corrections))[0]

        belief = Prior(0 * SPREAD, SPREAD, seeds=STANDING_STILL[None])
        trace = search(score, self.update, belief, self.samples, self.refinements, self.rng)
        self.trace += trace
        best = leaders(trace)
        plans = motions(np.stack([trace[number].candidates[row] for number, row, _ in best]))
        self.iterates = [*self.iterates, *(Iterate(plan, cost) for plan, (*_, cost) in zip(plans, best, strict=True))]
        return plans[-1]
