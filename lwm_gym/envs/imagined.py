"""Look-ahead through the standard vector API."""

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
from ..core.protocols import Fidelity, WorldModel
from ..core.records import Context
from ..models.registry import load_world_model
from ..models.simulator import Simulator
from .actions import check_actions
from .dynamics import Dynamics, fork_noise
from .lifted_ego import LiftedEgoEnv
from .observations import Observation, observation_space, observe, restore
from .unwrapping import unwrap

MAX_CANDIDATES = 16_384


def imagine(
    env: gym.Env[Any, Any],
    num_envs: int = 64,
    *,
    action_mode: str | None = None,
    world_model: str | Path | WorldModel | None = None,
    fidelity: Fidelity = "fast",
    frames_per_step: int | None = None,
) -> "ImaginedEnv":
    """`num_envs` imagined futures that share `env`'s frozen weights. Settings left out are the env's own.

    In joint mode, `frames_per_step=T` makes an action a whole (T, 48) sequence.
    """
    check_count("num_envs", num_envs, 1, MAX_CANDIDATES)
    real = unwrap(env, as_is=True)
    model = real.dynamics.world_model if world_model is None else load_world_model(world_model, real.device)
    if model.camera != real.dynamics.world_model.camera:
        raise ValueError("this world model has another camera than the env's; choose one that matches")
    mode = action_mode or real.action_mode
    lifting = real.make_lifting(mode, model, frames_per_step)
    return ImaginedEnv(real, num_envs, mode, Dynamics(model, lifting, real.dynamics.cost, fidelity))


class ImaginedEnv(VectorEnv[Observation, np.ndarray, np.ndarray]):
    """Reset it with `options={"observation": obs}`. The goal stays fixed, and rewards are drops in cost.

    `info` has each candidate's "cost" (N,), and the "joint_actions" (N, T, 48) rolled out, in metres and radians.
    Candidates terminate together at the goal's deadline, never reset by themselves, and may be stepped past it.
    """

    def __init__(self, env: LiftedEgoEnv, num_envs: int, action_mode: str, dynamics: Dynamics) -> None:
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
        context, goal, frames_left = restore(options["observation"], self._real_space, self.device)
        if self._real is not None:
            actual = self._real.progress.context
            if not (actual.images.equal(context.images) and actual.poses.equal(context.poses)):
                raise ValueError("'sim' knows where the body is only now; pass the env's latest observation")
            context = replace(context, scene=actual.scene)
        size = self.dynamics.world_model.image_size
        self._context = context = replace(context, images=resize(context.images, size))
        self._goal, self._frames_left = resize(goal, size), frames_left
        self._costs = self.dynamics.costs(context.images[:, -1], self._goal).repeat(self.num_envs)
        start = observe(context, self._goal, frames_left)
        return {key: value.repeat(self.num_envs, 0) for key, value in start.items()}, self._info(
            cost=self._costs.copy()
        )

    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        context, _, joint_actions = self.dynamics.step(*self._inputs(actions))
        before, self._costs = self._costs, self.dynamics.costs(context.images[:, -1], self._goal)
        self._context, self._frames_left = context, max(0, self._frames_left - self.frames_per_step)
        info = self._info(cost=self._costs.copy(), joint_actions=joint_actions.cpu().numpy())
        terminated, truncated = np.full(self.num_envs, self._frames_left == 0), np.zeros(self.num_envs, bool)
        return observe(context, self._goal, self._frames_left), before - self._costs, terminated, truncated, info

    def roll_out(self, observation: Observation, plans: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Reset, and step through `plans` (N, steps, ...). Returns the last costs (N,) and all joint actions."""
        self.reset(seed=seed, options={"observation": observation})
        infos = [self.step(leg)[-1] for leg in plans.reshape(len(plans), -1, *self.prior.mean.shape).swapaxes(0, 1)]
        return infos[-1]["cost"], np.concatenate([info["joint_actions"] for info in infos], 1)

    def lift(self, actions: ArrayLike) -> np.ndarray:
        """Joint actions (N, T, 48), metres and radians, for `actions`. It neither steps nor calls the world model."""
        return self.dynamics.lift(*self._inputs(actions)).cpu().numpy()

    def _inputs(self, actions: ArrayLike) -> tuple[Context, torch.Tensor, Noise]:
        if self._context is None:
            raise gym.error.ResetNeeded("call reset(options={'observation': obs}) first")
        checked = check_actions(actions, (self.num_envs, *self.prior.mean.shape), self.action_mode)
        return self._context, checked.to(self.device), fork_noise(self.np_random, stream=1, rows=self.num_envs)

    def _info(self, **values: np.ndarray) -> dict[str, Any]:
        """With the masks that Gymnasium's vector wrappers expect."""
        return values | {f"_{key}": np.ones(self.num_envs, bool) for key in values}
