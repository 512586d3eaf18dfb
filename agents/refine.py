"""Lifted search, then a correction of the winning joint plan."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import joint_action
from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.records import Iterate
from lwm_gym.envs.observations import Observation
from lwm_gym.policy.lifting import JOINT_UNITS

from .caution import USUAL_CAUTION
from .cem import CEMAgent
from .correction import SPREAD, STANDING_STILL, correct
from .search import leaders, search


class RefineAgent(CEMAgent):
    """Waypoints find the kind of motion; the last `refinements` iterations move where it ends and looks.

    Standing still is always a candidate, and the best candidate is executed as it was scored. A waypoint-mode env
    cannot take a corrected plan, so there every iteration searches waypoints.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        refinements: int | None = None,
        **search: Any,
    ) -> None:
        super().__init__(env, seed, **{"search_mode": "waypoint", "caution": USUAL_CAUTION, **search})
        self.refinements = self.iterations // 3 if refinements is None else refinements
        check_count("refinements", self.refinements, 0, self.iterations - 1)

    def plan(self, observation: Observation) -> np.ndarray:
        if self.action_mode == "waypoint" or self.refinements == 0:
            return super().plan(observation)
        outlook = self.remember(self.lookahead, observation)
        pose = outlook.moment.context.poses[0, -1].cpu()
        plan = torch.from_numpy(self.search_plan(outlook, self.iterations - self.refinements) * JOINT_UNITS).float()

        def motions(corrections: np.ndarray) -> np.ndarray:
            return joint_action(correct(pose, plan, torch.from_numpy(corrections).float()))

        def score(corrections: np.ndarray) -> np.ndarray:
            return self.score(outlook, motions(corrections), "joint")[0]

        belief = Prior(0 * SPREAD, SPREAD, seeds=STANDING_STILL[None])
        trace = search(score, self.update, belief, self.samples, self.refinements, self.rng)
        self.trace += trace
        best = leaders(trace)
        plans = motions(np.stack([trace[number].candidates[row] for number, row, _ in best]))
        self.iterates = [*self.iterates, *(Iterate(plan, cost) for plan, (*_, cost) in zip(plans, best, strict=True))]
        return plans[-1]
