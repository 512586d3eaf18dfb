"""What planners look ahead with: a world model and a cost of their own, and a memory of what they observed."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.skeleton import POSE_DIM
from ..core.noise import Noise
from ..core.prior import Prior
from ..core.protocols import Fidelity
from ..core.records import Context
from ..core.torch_defaults import torch_defaults
from ..loading.parts import CostLike, WorldModelLike, load_cost
from ..policy.lifting import JointLifting, Lifting
from ..world_models.base import WorldModel
from .dynamics import Dynamics, ScoredPlans, Situation, choose_fidelity, fork_noise
from .observations import Moment, Observation, restore
from .unwrapping import camera_of, unwrap

MAX_CANDIDATES = 16_384
GRADIENT_CALLS = 3
"""The model calls that a forward and backward pass counts as."""


@dataclass(frozen=True)
class Outlook:
    """What a planner knows at one step: the observation, and its model's state after all that it has observed."""

    moment: Moment
    situation: Situation
    _encoded: dict[Lifting, Context] = field(default_factory=dict)

    def encoded(self, lifting: Lifting) -> Context:
        """The context as `lifting` takes it. It is encoded only once."""
        if lifting not in self._encoded:
            with torch.no_grad():
                self._encoded[lifting] = lifting.encode(self.situation.context)
        return self._encoded[lifting]


class Lookahead:
    """Rolls plans out from observations of `env`, and leaves the env as it is. Settings left out are the env's own.

    With `common_noise`, all candidates of a step get the same random numbers, so that their costs differ by their
    actions alone. Pictures are drawn no larger than the cost can use, unless `full_size` is set.
    """

    @torch_defaults()
    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        action_mode: str | None = None,
        world_model: WorldModelLike | None = None,
        cost: CostLike | None = None,
        fidelity: Fidelity | None = None,
        common_noise: bool = False,
        full_size: bool = False,
    ) -> None:
        self._env = real = unwrap(env, as_is=True)
        self._given = env
        self._common_noise = common_noise
        self.action_mode = action_mode or real.action_mode
        self.device = real.device
        camera = real.camera
        model = real.planning_model if world_model is None else real.load_model(world_model)
        _check_camera(model, camera)
        model = model.with_camera(camera)
        objective = real.dynamics.objective if cost is None else load_cost(cost, camera, real.runtime)
        size = real.task_shape.image_size
        model = model.at_size(size if full_size else min(size, objective.image_size or size))
        fidelity = choose_fidelity(fidelity, model, "fast")
        self.dynamics = Dynamics(model, real.make_lifting(self.action_mode), objective, fidelity, real.runtime)

    @property
    def differentiable(self) -> bool:
        """Whether `score`'s costs have a gradient with respect to plans."""
        dynamics = self.dynamics
        return all(part.differentiable for part in (dynamics.world_model, dynamics.lifting, dynamics.objective))

    def require_gradients(self) -> None:
        """Raise a ValueError that names the part at fault, unless it is `differentiable`."""
        _require_gradients(self.dynamics)

    @torch_defaults(grad=False)
    def observe(self, observation: Observation, earlier: Outlook | None = None) -> Outlook:
        """The outlook after `observation`. It remembers what `earlier` did, if that was of the same episode."""
        moment = restore(observation, self._env.observation_space, self.device)
        if (camera := camera_of(self._given)) != self.dynamics.world_model.camera:
            _check_camera(self.dynamics.world_model, camera)
            self.dynamics = self.dynamics.with_camera(camera)
            earlier = None
        model = self.dynamics.world_model
        seen = self._with_scene(moment.context) if model.oracle else moment.context
        new_frames = None if earlier is None or model.oracle else moment.new_frames(earlier.moment)
        if earlier is None or new_frames is None:
            state = model.observe(None, seen)
        elif new_frames:
            state = model.observe(earlier.situation.state, seen.last(new_frames))
        else:
            state = earlier.situation.state
        if earlier is not None and moment.goal_image.equal(earlier.moment.goal_image):
            score = earlier.situation.score
        else:
            score = self.dynamics.objective.bind(model, moment.goal_image)
        return Outlook(moment, Situation(state, moment.context, score))

    @property
    def waypoint_prior(self) -> Prior:
        """Over one action (A,) of the env's policy, whatever the action mode."""
        return self._env.policy.prior

    def prior(self, outlook: Outlook) -> Prior:
        """The prior over plans (steps, A) that last until the goal's deadline."""
        steps = math.ceil(outlook.moment.frames_left / self.dynamics.lifting.frames)
        if steps == 0:
            raise ValueError("this observation ends its episode, so there is nothing to plan; reset the env")
        return self.dynamics.lifting.prior.repeat(steps)

    @torch_defaults()
    def score(self, outlook: Outlook, plans: Tensor, seed: int, action_mode: str | None = None) -> ScoredPlans:
        """Roll out any number of `plans` (N, steps, A) in [-1, 1], which may be of another `action_mode`.

        If they require a gradient, so do the costs. A joint plan is one step of the model, so that only its last
        frame need be made.
        """
        dynamics = self.dynamics
        plans = plans.to(self.device, torch.float32)
        if (action_mode or self.action_mode) == "joint":
            plans = plans.reshape(len(plans), 1, -1, POSE_DIM)
            dynamics = replace(dynamics, lifting=JointLifting(plans.shape[2]))
            encoded = outlook.situation.context
        else:
            dynamics = replace(dynamics, lifting=self._env.policy)
            encoded = outlook.encoded(dynamics.lifting)
        with_gradient = plans.requires_grad and torch.is_grad_enabled()
        if with_gradient:
            _require_gradients(dynamics)
        self.count_calls(len(plans) * (GRADIENT_CALLS if with_gradient else 1))
        rng = np.random.default_rng(seed)
        noises = [self.noise(rng, len(plans)) for _ in range(plans.shape[1])]
        with torch.set_grad_enabled(with_gradient):
            return dynamics.score_plans(outlook.situation, encoded, plans, noises)

    @torch_defaults(grad=False)
    def lift(self, outlook: Outlook, actions: Tensor, seed: int) -> Tensor:
        """The policy's joint actions (N, T, 48) for waypoint `actions` (N, A). It does not call the world model."""
        dynamics = replace(self.dynamics, lifting=self._env.policy)
        noise = self.noise(np.random.default_rng(seed), len(actions))
        return dynamics.lift(outlook.encoded(dynamics.lifting), actions.to(self.device, torch.float32), noise)

    def noise(self, rng: np.random.Generator, rows: int) -> Noise:
        """For one step of so many candidates. It is never the env's own."""
        if not self._common_noise:
            return fork_noise(rng, stream=1, rows=rows)
        (first,) = fork_noise(rng, stream=1, rows=1)
        return [first.clone_state() for _ in range(rows)]

    def count_calls(self, calls: int) -> None:
        """Add to the env's tally of the candidates that were rolled out for it."""
        self._env.model_calls += calls

    def _with_scene(self, context: Context) -> Context:
        episode_state = self._env.episode_state
        if not (
            episode_state.context.images.equal(context.images) and episode_state.context.poses.equal(context.poses)
        ):
            raise ValueError("'sim' knows where the body is only now; pass the env's latest observation")
        return episode_state.shown_to(self.dynamics.world_model, context)


def _check_camera(model: WorldModel, camera: Camera) -> None:
    if not model.takes(camera):
        raise ValueError("this world model has another camera than the env's; choose one that matches")


def _require_gradients(dynamics: Dynamics) -> None:
    for part in (dynamics.lifting, dynamics.world_model, dynamics.objective):
        if not part.differentiable:
            raise ValueError(
                f"plans have no gradient through {type(part).__name__}, which does not declare "
                "`differentiable = True`; search by sampling, or use a learned model and a cost that are bundled"
            )
