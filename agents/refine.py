"""The best planner here: it finds where the goal image was taken, or else samples and corrects the winner."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lwm_gym import joint_action
from lwm_gym.core.errors import check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.records import Iterate
from lwm_gym.envs.lookahead import Outlook
from lwm_gym.envs.observations import Observation
from lwm_gym.policy.lifting import JOINT_UNITS

from .caution import USUAL_CAUTION
from .cem import CEMAgent
from .correction import SPREAD, STANDING_STILL, correct
from .search import leaders, search


class RefineAgent(CEMAgent):
    """Locates the goal image in what it has seen, walks there, and places the hands as the image shows them.

    The planning model scores the motions that this proposes, and may reject them. Where it has not found the goal, it
    looks round and explores while there is time, and for its last motion it samples.

    It needs a joint-mode env to do more than `CEMAgent`. Locating needs a model with depth, a cost that is least at
    the goal image, and `samples` × `iterations` of at least `LOCATING_CALLS`. Sampling searches waypoints, and spends
    the last `refinements` iterations on correcting where the best motion ends and looks.
    """

    def __init__(
        self, env: gym.Env[Any, Any], seed: int | None = None, *, refinements: int | None = None, **search: Any
    ) -> None:
        super().__init__(env, seed, **{"search_mode": "waypoint", "caution": USUAL_CAUTION, **search})
        self.refinements = self.iterations // 3 if refinements is None else refinements
        check_count("refinements", self.refinements, 0, self.iterations - 1)

    @property
    def follows_courses(self) -> bool:
        return (self.search_mode, self.action_mode) == ("waypoint", "joint")

    def plan(self, observation: Observation) -> np.ndarray:
        if self.action_mode != "joint":
            return super().plan(observation)
        outlook = self.remember(self.lookahead, observation)
        course = self.ask_guide(observation, outlook)
        if course.motion is not None and self.follows_courses:
            self.trace = []
            self.iterates = [Iterate(joint_action(course.motion.cpu().numpy()), course.cost)]
            return self.iterates[0].plan
        if self.follows_courses:
            self.check_whole_actions(outlook)
        plan = self.search_along(outlook, course, self.iterations - self.refinements)
        return self._correct(outlook, plan, self.population, self.refinements) if self.refinements else plan

    def _correct(self, outlook: Outlook, actions: np.ndarray, samples: int, iterations: int) -> np.ndarray:
        """Standing still is always a candidate, and the best candidate is returned as it was scored."""
        pose = outlook.moment.context.poses[0, -1].cpu()
        plan = torch.from_numpy(actions * JOINT_UNITS).float()

        def motions(corrections: np.ndarray) -> np.ndarray:
            return joint_action(correct(pose, plan, torch.from_numpy(corrections).float()))

        def score(corrections: np.ndarray) -> np.ndarray:
            return self.score(outlook, torch.from_numpy(motions(corrections)).clamp(-1, 1), "joint")[0].numpy()

        belief = Prior(0 * SPREAD, SPREAD, seeds=STANDING_STILL[None])
        trace = search(score, self.update, belief, samples, iterations, self.rng)
        self.trace += trace
        best = leaders(trace)
        plans = motions(np.stack([trace[number].candidates[row] for number, row, _ in best]))
        self.iterates = [*self.iterates, *(Iterate(plan, cost) for plan, (*_, cost) in zip(plans, best, strict=True))]
        return plans[-1]
