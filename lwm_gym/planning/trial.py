"""Tries motions in the planning model."""

import math

import numpy as np
import torch
from torch import Tensor

from ..body.poses import actions_along
from ..body.waypoints import MASKED
from ..core.images import resize, to_float
from ..envs.actions import joint_action
from ..envs.lookahead import Lookahead, Outlook


class Trial:
    """Starts every motion from one outlook, and counts the calls."""

    def __init__(self, lookahead: Lookahead, outlook: Outlook, rng: np.random.Generator) -> None:
        self._lookahead = lookahead
        self._outlook = outlook
        self._rng = rng
        self.pose = outlook.situation.state.pose
        self.calls = 0

    def guess(self, count: int) -> Tensor:
        """(count, T, 48): the joint actions of ordinary motions, of which the first carries on."""
        waypoints = torch.from_numpy(self._lookahead.waypoint_prior.sample(self._rng, count)).clamp(-1, 1)
        waypoints[0] = MASKED
        return self._lookahead.lift(self._outlook, waypoints, int(self._rng.integers(2**62)))

    def costs(self, motions: Tensor) -> Tensor:
        """(N,): of joint actions (N, T, 48) in metres and radians."""
        plans = torch.from_numpy(joint_action(motions.cpu().numpy())).clamp(-1, 1)
        self.calls += len(plans)
        return self._lookahead.score(self._outlook, plans, int(self._rng.integers(2**62)), "joint").costs.cpu()

    def cost_of_goal(self) -> float:
        """The cost of seeing the goal image itself."""
        model = self._lookahead.dynamics.world_model
        situation = self._outlook.situation
        picture = resize(to_float(self._outlook.moment.goal_image[None, None]), model.image_size)
        return float(situation.score.final(model.stay(situation.state).showing(picture)))

    def cheapest(self, paths: list[Tensor]) -> tuple[float, Tensor]:
        """The cost and the joint actions (T, 48) of the best of `paths`, each hurried if it is longer than the time."""
        scored = []
        for path in paths:
            frames = min(len(path), self._outlook.moment.frames_left)
            kept = [math.ceil(frame * len(path) / frames) - 1 for frame in range(1, frames + 1)]
            motion = actions_along(torch.cat([self.pose, path[kept]]))
            scored.append((float(self.costs(motion[None])), motion))
        return min(scored, key=lambda one: one[0])
