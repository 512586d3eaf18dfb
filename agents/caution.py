"""A preference for plans that end near where the body would have ended anyway."""

import numpy as np
import torch
from torch import Tensor

from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import integrate
from lwm_gym.body.waypoints import MASKED
from lwm_gym.envs.lookahead import Lookahead, Outlook

USUAL_CAUTION = 0.4


class Caution:
    """Where the goal shows what the model has never seen, all plans cost about the same and the cheapest is a guess.

    So a cost grows by the share `weight` for each metre that its plan ends from both standing still and carrying on.
    Carrying on is the motion of an action of `action_size` masked values.
    """

    def __init__(self, weight: float, action_size: int) -> None:
        if not 0 <= weight < np.inf:
            raise ValueError(f"caution must be 0 or more, got {weight!r}")
        self.weight = weight
        self._masked = torch.full((1, action_size), MASKED)
        self._usual_ends: Tensor | None = None

    def begin(self, lookahead: Lookahead, outlook: Outlook, seed: int, needed: bool) -> None:
        """Work out the two usual ends, before a search. It is not `needed` for one that knows where to go."""
        self._usual_ends = None
        if self.weight and needed:
            pose = outlook.situation.state.pose
            carried_on = integrate(pose, lookahead.lift(outlook, self._masked, seed))[:, -1]
            self._usual_ends = torch.cat([pose, carried_on])

    def adjust(self, costs: Tensor, ends: Tensor) -> Tensor:
        """The costs (N,) of plans that end in the poses `ends` (N, 48), in the episode frame."""
        if self._usual_ends is None:
            return costs
        detour = mje(ends[:, None], self._usual_ends)[..., 2].amin(1)
        return costs + self.weight * costs.abs() * detour.to(costs)
