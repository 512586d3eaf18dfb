"""The objective's interface: it is bound to a goal once, and then scores rollouts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..core.batched import Batched
from ..core.images import resize, to_float
from ..core.parts import Part
from ..world_models.base import Rollout, WorldModel


class Objective(Part, ABC):
    """Lower is better. A subclass writes `final_cost`, and may write `encode_goal` and `running_costs`."""

    needs_pictures: bool = True
    """Whether it reads `Rollout.frames`, which a model that predicts only features does not have."""
    needs_states: bool = True
    """If not, it reads only poses, actions and contacts, and a plan's last action is spared all predicting."""
    needs_every_state: bool = False
    """Whether `running_costs` reads the states or pictures along the way, and not just the poses and actions."""
    image_size: int | None = None
    """The most pixels across a picture that it makes use of, so that a planner need not draw more."""

    def encode_goal(self, model: WorldModel, goals: Tensor) -> Any:
        """Goal images (B, 3, H, H) in [0, 1] -> what the costs are given: a tensor (B, ...) or a `Batched` record.

        B is 1 for a goal that all rollouts share, and otherwise N.
        """
        return goals

    @abstractmethod
    def final_cost(self, rollout: Rollout, goal: Any) -> Tensor:
        """(N,): the cost of where `rollout` ends."""

    def running_costs(self, rollout: Rollout, goal: Any) -> Tensor:
        """(N, T): the cost of each frame on the way. By default there is none."""
        return torch.zeros_like(rollout.poses[..., 0])

    def bind(self, model: WorldModel, goal: Tensor) -> "Score":
        """The score of `model`'s rollouts against a goal image (3, H, H), or against one for each row."""
        goals = resize(to_float(goal.reshape(-1, *goal.shape[-3:])), model.image_size)
        return Score(self, self.encode_goal(model, goals))


@dataclass(frozen=True)
class Score(Batched):
    """An objective with its encoded goal. Costs are (N,), and differentiable where the model and objective are."""

    objective: Objective
    goal: Any

    def __call__(self, rollout: Rollout) -> Tensor:
        """The running costs and the final one together."""
        return self.running(rollout) + self.final(rollout)

    def final(self, rollout: Rollout) -> Tensor:
        """The cost of where `rollout` ends."""
        return self._checked(self.objective.final_cost(rollout, self.goal), rollout.poses.shape[:1])

    def running(self, rollout: Rollout) -> Tensor:
        """The sum of its frames' costs."""
        return self._checked(self.objective.running_costs(rollout, self.goal), rollout.poses.shape[:2]).sum(1)

    def _checked(self, costs: Tensor, shape: torch.Size) -> Tensor:
        if not isinstance(costs, Tensor) or costs.shape != shape:
            found = tuple(costs.shape) if isinstance(costs, Tensor) else type(costs).__name__
            raise ValueError(f"{type(self.objective).__name__} must return a tensor {tuple(shape)}, got {found}")
        return costs


class NoCost(Objective):
    """Zero, for an env in which nothing reads the cost."""

    needs_pictures = False

    def bind(self, model: WorldModel, goal: Tensor) -> Score:
        return Score(self, None)

    def final_cost(self, rollout: Rollout, goal: None) -> Tensor:
        return torch.zeros_like(rollout.poses[:, 0, 0])


class ImageObjective(Objective):
    """Compares a rollout's last picture with the goal image. It can be called as a `Cost`, too."""

    def prepare(self, goals: Tensor) -> Any:
        """`encode_goal`, which here needs no model."""
        return goals

    @abstractmethod
    def compare(self, images: Tensor, goal: Any) -> Tensor:
        """Images (N, 3, H, H) in [0, 1], and what `prepare` made of one goal or of N -> (N,)."""

    def encode_goal(self, model: WorldModel, goals: Tensor) -> Any:
        return self.prepare(goals)

    def final_cost(self, rollout: Rollout, goal: Any) -> Tensor:
        return self.compare(rollout.frames[:, -1], goal)

    def __call__(self, images: Tensor, goal: Tensor) -> Tensor:
        """Images (N, 3, H, H), and a goal (3, H, H) or one for each -> (N,)."""
        return self.compare(to_float(images), self.prepare(to_float(goal).reshape(-1, *goal.shape[-3:])))
