"""Look-ahead through the standard vector API."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ..core.errors import check_count
from ..core.images import resize
from ..core.noise import Noise
from ..core.prior import Prior
from ..core.protocols import Fidelity, WorldModel
from ..core.records import Context
from ..loading.registry import load_world_model
from ..world_models.simulator import Simulator
from .actions import JointLifting, check_actions
from .dynamics import Dynamics, choose_fidelity, fork_noise
from .lifted_ego import LiftedEgoEnv
from .observations import Observation, observation_space, observe, restore
from .unwrapping import unwrap

MAX_CANDIDATES = 16_384
_KEPT_AT_ONCE = 512  # candidates whose frames a rollout holds


def imagine(
    env: gym.Env[Any, Any],
    num_envs: int = 64,
    *,
    action_mode: str | None = None,
    world_model: str | Path | WorldModel | None = None,
    fidelity: Fidelity | None = None,
    frames_per_step: int | None = None,
    common_noise: bool = False,
) -> "ImaginedEnv":
    """`num_envs` imagined futures that share `env`'s frozen weights. Settings left out are the env's own.

    In joint mode, `frames_per_step=T` makes an action a whole (T, 48) sequence. With `common_noise`, all candidates
    of a step get the same random numbers, so that their costs differ by their actions alone.
    """
    check_count("num_envs", num_envs, 1, MAX_CANDIDATES)
    real = unwrap(env, as_is=True)
    model = real.dynamics.world_model if world_model is None else load_world_model(world_model, real.runtime)
    if model.camera != real.dynamics.world_model.camera:
        raise ValueError("this world model has another camera than the env's; choose one that matches")
    mode = action_mode or real.action_mode
    lifting = real.make_lifting(mode, model, frames_per_step)
    dynamics = Dynamics(model, lifting, real.dynamics.cost, choose_fidelity(fidelity, model, "fast"), real.runtime)
    return ImaginedEnv(real, num_envs, mode, dynamics, common_noise)


class ImaginedEnv(VectorEnv[Observation, np.ndarray, np.ndarray]):
    """Reset it with `options={"observation": obs}`. The goal stays fixed, and rewards are drops in cost.

    `info` has each candidate's "cost" (N,), and the "joint_actions" (N, T, 48) rolled out, in metres and radians.
    Candidates terminate together at the goal's deadline, never reset by themselves, and may be stepped past it.
    """

    def __init__(
        self, env: LiftedEgoEnv, num_envs: int, action_mode: str, dynamics: Dynamics, common_noise: bool
    ) -> None:
        self._common_noise = common_noise
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.num_envs, self.action_mode, self.dynamics, self.device = num_envs, action_mode, dynamics, env.device
        self.prior, self.frames_per_step = dynamics.lifting.prior, dynamics.lifting.frames
        self.oracle = isinstance(dynamics.world_model, Simulator)
        """Whether it looks at the hidden room."""
        self._real = env if self.oracle else None
        self._real_space = env.observation_space
        self.single_action_space = dynamics.action_space()
        self.single_observation_space = observation_space(
            dynamics.world_model.image_size, env.task_shape.context_frames
        )
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._context: Context | None = None

    @cached_property
    def observation_space(self) -> gym.Space[Any]:  # type: ignore[override]
        """Built on demand: its bounds are several times the size of a batch of observations."""
        return batch_space(self.single_observation_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if not options or "observation" not in options:
            raise ValueError("an imagined env starts from an observation: reset(options={'observation': obs})")
        context, goal, frames_left = self._restore(options["observation"])
        self._context, self._goal, self._frames_left = context, goal, frames_left
        self._costs = self.dynamics.costs(context.images[:, -1], goal).repeat(self.num_envs)
        start = {key: value.repeat(self.num_envs, 0) for key, value in observe(context, goal, frames_left).items()}
        return start, self._info(cost=self._costs.copy())

    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        context, _, joint_actions = self.dynamics.step(*self._inputs(actions))
        before, self._costs = self._costs, self.dynamics.costs(context.images[:, -1], self._goal)
        self._context, self._frames_left = context, max(0, self._frames_left - self.frames_per_step)
        info = self._info(cost=self._costs.copy(), joint_actions=joint_actions.cpu().numpy())
        terminated, truncated = np.full(self.num_envs, self._frames_left == 0), np.zeros(self.num_envs, bool)
        return observe(context, self._goal, self._frames_left), before - self._costs, terminated, truncated, info

    def lift(self, actions: ArrayLike) -> np.ndarray:
        """Joint actions (N, T, 48), metres and radians, for `actions`. It neither steps nor calls the world model."""
        return self.dynamics.lift(*self._inputs(actions)).cpu().numpy()

    def plan_prior(self, observation: Observation) -> Prior:
        """The prior over plans (steps, ...) that last until the goal's deadline."""
        steps = math.ceil(self._restore(observation)[2] / self.frames_per_step)
        if steps == 0:
            raise ValueError("this observation ends its episode, so there is nothing to plan; reset the env")
        return self.prior.repeat(steps)

    def roll_out(self, observation: Observation, plans: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The last costs (N,) and all joint actions (N, T, 48) of any number of `plans` (N, steps, ...).

        It leaves this env as it is. A joint plan is one step of the model, so that only its last frame need be made.
        """
        (start, goal, _), dynamics = self._restore(observation), self.dynamics
        legs = check_actions(plans, np.shape(plans), self.action_mode).view(len(plans), -1, self.prior.mean.shape[-1])
        if self.action_mode == "joint":
            legs, dynamics = legs[:, None], replace(dynamics, lifting=JointLifting(legs.shape[1]))
        rng, costs, motions = np.random.default_rng(seed), [], []
        noises = [self._noise(rng, len(plans)) for _ in range(legs.shape[1])]
        for first in range(0, len(plans), _KEPT_AT_ONCE):
            context, rows, parts = start, slice(first, first + _KEPT_AT_ONCE), []
            for leg, noise in zip(legs[rows].to(self.device).unbind(1), noises, strict=True):
                context, _, joint_actions = dynamics.step(context, leg, noise[rows])
                parts.append(joint_actions)
            costs.append(dynamics.costs(context.images[:, -1], goal))
            motions.append(torch.cat(parts, 1).cpu().numpy())
        return np.concatenate(costs), np.concatenate(motions)

    def _restore(self, observation: Observation) -> tuple[Context, torch.Tensor, int]:
        context, goal, frames_left = restore(observation, self._real_space, self.device)
        if self._real is not None:
            actual = self._real.progress.context
            if not (actual.images.equal(context.images) and actual.poses.equal(context.poses)):
                raise ValueError("'sim' knows where the body is only now; pass the env's latest observation")
            context = replace(context, scene=actual.scene)
        size = self.dynamics.world_model.image_size
        return replace(context, images=resize(context.images, size)), resize(goal, size), frames_left

    def _inputs(self, actions: ArrayLike) -> tuple[Context, torch.Tensor, Noise]:
        if self._context is None:
            raise gym.error.ResetNeeded("call reset(options={'observation': obs}) first")
        checked = check_actions(actions, (self.num_envs, *self.prior.mean.shape), self.action_mode)
        return self._context, checked.to(self.device), self._noise(self.np_random, self.num_envs)

    def _noise(self, rng: np.random.Generator, rows: int) -> Noise:
        if not self._common_noise:
            return fork_noise(rng, stream=1, rows=rows)
        (first,) = fork_noise(rng, stream=1, rows=1)
        return [first.clone_state() for _ in range(rows)]

    def _info(self, **values: np.ndarray) -> dict[str, Any]:
        """With the masks that Gymnasium's vector wrappers expect."""
        return values | {f"_{key}": np.ones(self.num_envs, bool) for key in values}
