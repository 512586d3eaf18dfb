"""Planning as a plain function, for outside optimisers."""

from typing import Any, overload

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..core.errors import check_count
from ..core.torch_defaults import torch_defaults
from ..envs.actions import check_actions
from ..envs.lookahead import GRADIENT_CALLS, MAX_CANDIDATES, Lookahead
from ..envs.observations import Observation
from .guide import Course, Guide


class Scorer:
    """`Scorer(env, obs)(plans)` is the cost at the goal's deadline of each of `plans`, (N, size) or (N, *shape).

    `prior` is over plans of `shape`, which is (env steps, A). Values are clipped to [-1, 1], as the env clips them.
    `settings` are `Lookahead`'s. Costs are a NumPy array; or for plans that require a gradient, a tensor that has one.

    With `locate`, it first seeks where the goal image was taken, as the built-in planners do. Plans then last 8 frames
    at most, and their cost is the metres from where the way there has got to. `found` says whether it was found.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        observation: Observation,
        seed: int | None = None,
        *,
        locate: bool = False,
        **settings: Any,
    ) -> None:
        self._lookahead = Lookahead(env, **settings)
        self._outlook = self._lookahead.observe(observation)
        self._rng = np.random.default_rng(seed)
        self.prior = self._lookahead.prior(self._outlook)
        self.model_calls = 0
        self.found: bool | None = None
        if locate:
            self._locate(env, observation)
        self.shape = self.prior.mean.shape
        self.size = self.prior.mean.size

    def _locate(self, env: gym.Env[Any, Any], observation: Observation) -> None:
        if not (guide := Guide.make(env, self._lookahead)):
            raise ValueError("locating needs a world model with depth and a cost on pictures; leave `locate` out")
        surveyed = guide.survey.observe(observation) if guide.survey else self._outlook
        course = guide.course(self._outlook, surveyed, Course(), self._rng)
        self.model_calls = course.calls
        self.found = course.found
        if course.motion is not None:
            self._outlook = guide.aim(self._outlook, course.motion)
            self.prior = self._lookahead.prior(self._outlook)

    @overload
    def __call__(self, plans: Tensor) -> Any: ...

    @overload
    def __call__(self, plans: ArrayLike) -> np.ndarray: ...

    @torch_defaults()
    def __call__(self, plans: Tensor | ArrayLike) -> Tensor | np.ndarray:
        shape = tuple(plans.shape) if isinstance(plans, Tensor) else np.shape(plans)
        if shape[1:] not in (self.shape, (self.size,)):
            raise ValueError(f"plans must have shape (N, {self.size}) or (N, *{self.shape}), got {shape}")
        check_count("the number of plans", shape[0], 1, MAX_CANDIDATES)
        checked = check_actions(plans, shape, self._lookahead.action_mode)
        if isinstance(plans, Tensor) and plans.requires_grad and torch.is_grad_enabled():
            checked = plans.clamp(-1, 1)
        seed = int(self._rng.integers(2**62))
        costs = self._lookahead.score(self._outlook, checked.reshape(-1, *self.shape), seed).costs
        self.model_calls += len(costs) * (GRADIENT_CALLS if checked.requires_grad else 1)
        return costs.to(checked) if checked.requires_grad else costs.cpu().double().numpy()
