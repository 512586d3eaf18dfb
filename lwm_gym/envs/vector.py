"""What `gym.make_vec` builds: one batch of episodes, with each model run once a step for all of them."""

import copy
import sys
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ..core.errors import check_count, check_keywords
from ..core.torch_defaults import torch_defaults
from .actions import check_actions
from .episode_state import moment_of
from .episodes import Episodes
from .lifted_ego import SETTINGS, LiftedEgoEnv
from .observations import to_observations, to_tensors
from .reports import vector_info
from .together import batch_of, reset_together, step_together

MAX_ENVS = 4096
MAKE_KEYWORDS = (*SETTINGS, "max_episode_steps", "disable_env_checker")
"""What `gym.make` takes for this env. A batched env has no checker to disable."""


class LiftedEgoVectorEnv(SyncVectorEnv):
    """Takes `gym.make`'s keywords. It gives `SyncVectorEnv`'s results, up to rounding, in any autoreset mode.

    With `tensors`, observations, rewards and flags are tensors on the env's device. Actions may always be tensors.
    """

    envs: list[LiftedEgoEnv]  # type: ignore[assignment]

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        tensors: bool = False,
        **settings: Any,
    ) -> None:
        check_keywords("LiftedEgoVectorEnv.__init__", settings, (*MAKE_KEYWORDS, "autoreset_mode", "tensors"))
        self._limit = StepLimit(settings.get("max_episode_steps"))
        self._tensors = tensors
        super().__init__(siblings(num_envs, settings), autoreset_mode=autoreset_mode)

    @torch_defaults()
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """A "reset_mask" (N,) among the options resets only those envs."""
        count = self.num_envs
        options = dict(options or {})
        mask = check_mask(options.pop("reset_mask", None), count)
        seeds = [None] * count if seed is None else range(seed, seed + count) if np.ndim(seed) == 0 else seed
        if len(seeds) != count:
            raise ValueError(f"seed must be one number, or a list of {count}; got {len(seeds)}")
        rows = np.flatnonzero(mask)
        reset_together([self.envs[row] for row in rows], [seeds[row] for row in rows], [options] * len(rows))
        batch = batch_of(self.envs)
        return self._observe(batch), _describe(batch, mask)

    @torch_defaults()
    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """One action for each env."""
        first = self.envs[0]
        checked = check_actions(actions, (self.num_envs, *first.action_space.shape), first.action_mode, first.device)
        ended = np.logical_or(*self._limit.ends(batch_of(self.envs)))
        if ended.any() and self.autoreset_mode != AutoresetMode.NEXT_STEP:
            raise gym.error.ResetNeeded("an episode has ended; call reset(options={'reset_mask': ended}) first")
        step_together(self._some(~ended), checked[torch.from_numpy(~ended)] if ended.any() else checked)
        reset_together(self._some(ended))
        batch = batch_of(self.envs)
        terminated, truncated = self._limit.ends(batch)
        outcome = [batch.report.rewards.numpy().copy(), terminated, truncated]
        infos: dict[str, Any] = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            last = self._observe(batch)
            rows = [{key: value[row] for key, value in last.items()} if end else None for row, end in enumerate(ended)]
            infos = {"final_obs": np.array(rows, object), "final_info": _describe(batch, ended)}
            infos |= {"_final_obs": ended, "_final_info": ended.copy()}
            reset_together(self._some(ended))
            batch = batch_of(self.envs)
        if self._tensors:
            rewards, *flags = torch.from_numpy(np.stack(outcome).astype(np.float32)).to(first.device)
            outcome = [rewards, *(flag > 0 for flag in flags)]
        return self._observe(batch), *outcome, infos | _describe(batch, np.ones(self.num_envs, bool))  # type: ignore[return-value]

    def _some(self, mask: np.ndarray) -> list[LiftedEgoEnv]:
        return [env for env, wanted in zip(self.envs, mask, strict=True) if wanted]

    def _observe(self, batch: Episodes) -> dict[str, Any]:
        return (to_tensors if self._tensors else to_observations)(moment_of(batch))


def _describe(batch: Episodes, rows: np.ndarray) -> dict[str, Any]:
    return vector_info(batch.report.columns(batch.tasks, batch.rules.has_cost), rows)


def check_mask(mask: Any, count: int) -> np.ndarray:
    """(count,) bool: the rows to reset, which for None are all."""
    rows = np.ones(count, bool) if mask is None else np.asarray(mask.cpu() if torch.is_tensor(mask) else mask)
    if rows.shape != (count,) or rows.dtype != bool:
        raise ValueError(f"reset_mask must be bool of shape ({count},), got {rows.dtype} {rows.shape}")
    return rows


class StepLimit:
    """Gymnasium's `TimeLimit`, for envs that are stepped together. None and -1 set no limit."""

    def __init__(self, max_episode_steps: int | None) -> None:
        self._steps = sys.maxsize if max_episode_steps in (None, -1) else max_episode_steps
        check_count("max_episode_steps", self._steps, 1, sys.maxsize)

    def ends(self, batch: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """(N,) bool each: which episodes have terminated, and which are truncated."""
        steps = batch.frames_elapsed.numpy() // batch.rules.dynamics.lifting.frames
        return batch.frames_left.numpy() == 0, steps >= self._steps


def siblings(count: int, settings: dict[str, Any]) -> list[Any]:
    """Functions that make `count` envs, which share one copy of the models and of the task index.

    They take those of `settings` that are the env's own. Only the first has a window.
    """
    check_count("num_envs", count, 1, MAX_ENVS)
    first = LiftedEgoEnv(**{name: value for name, value in settings.items() if name in SETTINGS})
    other = copy.copy(first)  # before its first reset, an env has no state
    other.window = None
    return [partial(copy.copy, env) for env in [first, *[other] * (count - 1)]]
