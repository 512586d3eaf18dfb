"""Look-ahead through the standard vector API."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ..body.skeleton import POSE_DIM
from ..core.errors import check_count, unknown
from ..core.images import resize
from ..core.protocols import Fidelity
from ..core.torch_defaults import torch_defaults
from ..loading.parts import CostLike, WorldModelLike
from .actions import check_actions
from .dynamics import Situation
from .lookahead import MAX_CANDIDATES, Lookahead
from .observations import Moment, Observation, observation_space, to_observations
from .unwrapping import unwrap
from .vector import check_mask

_OPTIONS = ("observation", "reset_mask")


def imagine(
    env: gym.Env[Any, Any],
    num_envs: int = 64,
    *,
    action_mode: str | None = None,
    world_model: WorldModelLike | None = None,
    cost: CostLike | None = None,
    fidelity: Fidelity | None = None,
    frames_per_step: int | None = None,
    common_noise: bool = False,
) -> "ImaginedEnv":
    """`num_envs` imagined futures that share `env`'s frozen weights. The settings are `Lookahead`'s.

    In joint mode, `frames_per_step=T` makes an action a whole (T, 48) sequence.
    """
    check_count("num_envs", num_envs, 1, MAX_CANDIDATES)
    lookahead = Lookahead(
        env,
        action_mode=action_mode,
        world_model=world_model,
        cost=cost,
        fidelity=fidelity,
        common_noise=common_noise,
        full_size=True,
    )
    return ImaginedEnv(env, lookahead, num_envs, frames_per_step)


class ImaginedEnv(VectorEnv[Observation, np.ndarray, np.ndarray]):
    """Reset it with `options={"observation": obs}`. The goal stays fixed, and rewards are drops in cost.

    A "reset_mask" (N,) among the options resets only those rows, and the others go on. `info` has each candidate's
    "cost" (N,), and the "joint_actions" (N, T, 48) rolled out, in metres and radians. Candidates terminate at their
    goal's deadline, never reset by themselves, and may be stepped past it.
    """

    @torch_defaults()
    def __init__(self, env: gym.Env[Any, Any], lookahead: Lookahead, num_envs: int, frames: int | None) -> None:
        real = unwrap(env)
        model = lookahead.dynamics.world_model
        if not model.has_decoder:
            raise ValueError(f"{type(model).__name__} has no `decode` to make observations with; use lwm_gym.Scorer")
        self._lookahead = lookahead
        self._context_frames = real.task_shape.frames_shown
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.num_envs = num_envs
        self.action_mode = lookahead.action_mode
        self.dynamics = replace(lookahead.dynamics, lifting=real.make_lifting(self.action_mode, frames))
        self.prior = self.dynamics.lifting.prior
        self.frames_per_step = self.dynamics.lifting.frames
        self.oracle = model.oracle
        """Whether it looks at the hidden room."""
        self.single_action_space = self.dynamics.action_space()
        self.single_observation_space = observation_space(model.image_size, self._context_frames)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._situation: Situation | None = None
        self._costs = np.zeros(num_envs)
        self._uncounted = np.zeros(num_envs, bool)  # the rows that have not been stepped since their reset

    @cached_property
    def observation_space(self) -> gym.Space[Any]:  # type: ignore[override]
        """Built on demand: its bounds are several times the size of a batch of observations."""
        return batch_space(self.single_observation_space, self.num_envs)

    @torch_defaults()
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Without an "observation", the rows in "reset_mask" go back to the last one."""
        options = options or {}
        for key in options.keys() - set(_OPTIONS):
            raise unknown("reset option", key, _OPTIONS)
        mask = self._check_mask(options.get("reset_mask"))
        if "observation" in options:
            self._outlook = self._lookahead.observe(options["observation"])
        elif self._situation is None or "reset_mask" not in options:
            raise ValueError("an imagined env starts from an observation: reset(options={'observation': obs})")
        super().reset(seed=seed)
        moment = self._outlook.moment
        size = self.dynamics.world_model.image_size
        start = replace(self._outlook.situation, context=moment.context.resized(size))
        moment = moment._replace(context=start.context, goal_image=resize(moment.goal_image, size))
        observations = {key: value.repeat(self.num_envs, 0) for key, value in to_observations(moment).items()}
        costs = self.dynamics.cost(start).cpu().double().numpy().repeat(self.num_envs)
        if self._situation is not None and not mask.all():
            both = Situation.join([self._situation.expand(self.num_envs), start])
            start = both.rows(np.where(mask, self.num_envs, np.arange(self.num_envs)).tolist())
            costs[~mask] = self._costs[~mask]
            for key, value in self._observe().items():
                observations[key][~mask] = value[~mask]
        self._uncounted |= mask
        self._situation = start
        self._costs = costs
        self._kept = {key: observations[key].copy() for key in ("goal_image", "frames_left", "frames_elapsed")}
        no_motion = np.zeros((self.num_envs, self.frames_per_step, POSE_DIM), np.float32)
        return observations, self._info(mask, cost=costs.copy(), joint_actions=no_motion)

    @torch_defaults()
    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """One action for each candidate."""
        if self._situation is None:
            raise gym.error.ResetNeeded("call reset(options={'observation': obs}) first")
        checked = check_actions(actions, (self.num_envs, *self.prior.mean.shape), self.action_mode)
        noise = self._lookahead.noise(self.np_random, self.num_envs)
        transition = self.dynamics.step(
            self._situation, checked.to(self._lookahead.device), noise, self._context_frames
        )
        self._lookahead.count_calls(int(self._uncounted.sum()))  # a candidate is one call, however many steps it takes
        self._uncounted[:] = False
        costs = transition.final_costs.cpu().double().numpy()
        rewards = self._costs - costs - transition.running_costs.cpu().double().numpy()
        self._situation = transition.situation
        self._costs = costs
        self._kept["frames_left"] = (self._kept["frames_left"] - self.frames_per_step).clip(0)
        self._kept["frames_elapsed"] += self.frames_per_step
        joint_actions = transition.trajectory.joint_actions.cpu().numpy()
        info = self._info(np.ones(self.num_envs, bool), cost=costs.copy(), joint_actions=joint_actions)
        terminated = self._kept["frames_left"][:, 0] == 0
        return self._observe(), rewards, terminated, np.zeros(self.num_envs, bool), info

    def _observe(self) -> Observation:
        """Rows that were reset apart have their own goals and clocks, which are kept as arrays."""
        assert self._situation is not None
        context = self._situation.context.expand(self.num_envs)
        observations = to_observations(Moment(context, context.images[0, -1], 0, 0))
        return observations | {key: value.copy() for key, value in self._kept.items()}

    def _check_mask(self, mask: ArrayLike | None) -> np.ndarray:
        rows = check_mask(mask, self.num_envs)
        if self._situation is None and not rows.all():
            raise ValueError("the first reset must be of every row; leave reset_mask out")
        return rows

    @staticmethod
    def _info(rows: np.ndarray, **values: np.ndarray) -> dict[str, Any]:
        """With the masks that Gymnasium's vector wrappers expect."""
        return values | {f"_{key}": rows.copy() for key in values}
