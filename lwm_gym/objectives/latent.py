"""Scores a model in its own features, with no pictures."""

import torch
from torch import Tensor

from ..body.poses import STANDING
from ..body.skeleton import DEFAULT_OFFSETS
from ..core.images import to_uint8
from ..core.records import Context
from ..world_models.base import Rollout, WorldModel
from .base import Objective


class LatentCost(Objective):
    """The mean squared distance between the last latent and that of a wearer who stands and sees the goal image."""

    differentiable = True
    needs_pictures = False

    def encode_goal(self, model: WorldModel, goals: Tensor) -> Tensor:
        count = len(goals)
        seen = Context.from_path(
            to_uint8(goals)[:, None], STANDING.expand(count, 1, -1), DEFAULT_OFFSETS.expand(count, -1, -1)
        )
        latent = None if model.oracle else model.observe(None, seen.to(goals.device).last(model.context_frames)).latent
        if not isinstance(latent, torch.Tensor):
            raise ValueError(
                f"the cost 'latent' needs a model whose latent is one tensor, and {type(model).__name__}'s is not; "
                "choose another cost, or write an Objective"
            )
        return latent

    def final_cost(self, rollout: Rollout, goal: Tensor) -> Tensor:
        difference = rollout.states[-1].latent - goal
        return difference.reshape(len(difference), -1).square().mean(1)
