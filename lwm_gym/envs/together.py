"""Resets and steps envs as one batch of episodes. A single env is a batch of one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import torch
from torch import Tensor

from ..core.records import Task
from ..tasks.choice import sample_tasks
from .episode_state import EpisodeState, gather
from .episodes import Episodes

if TYPE_CHECKING:
    from .lifted_ego import LiftedEgoEnv


def batch_of(envs: Sequence["LiftedEgoEnv"]) -> Episodes:
    """Their episodes as one batch, which they are rows of from now on."""
    batch = gather([env.episode_state for env in envs])
    if batch is not envs[0].episode_state.batch:
        for row, env in enumerate(envs):
            env.episode_state = EpisodeState(batch, row)
    return batch


def reset_together(
    envs: Sequence["LiftedEgoEnv"], seeds: Sequence[int | None] = (), options: Sequence[dict[str, Any]] = ()
) -> None:
    """Reset `envs`, which share their settings. Each model runs once for all."""
    if not envs:
        return
    for env, seed in zip(envs, seeds, strict=False):
        gym.Env.reset(env, seed=seed)
    first = envs[0]
    choices = [first.choose_task(chosen) for chosen in options] or [None] * len(envs)
    draws = [(env.np_random, choice) for env, choice in zip(envs, choices, strict=True) if not isinstance(choice, Task)]
    drawn = iter(sample_tasks(first.tasks, draws))
    tasks = [choice if isinstance(choice, Task) else next(drawn) for choice in choices]
    for rows in _group([(task.camera, len(task.images)) for task in tasks]):
        dynamics = first.dynamics.with_camera(tasks[rows[0]].camera)
        rules = first.rules_for(dynamics)
        chunks = first.runtime.chunks(len(rows), len(tasks[rows[0]].images) * dynamics.world_model.bytes_per_row)
        batch = Episodes.join([Episodes.begin(rules, [tasks[row] for row in rows[chunk]]) for chunk in chunks])
        for number, row in enumerate(rows):
            envs[row].look_through(dynamics)
            envs[row].publish(EpisodeState(batch, number))


def step_together(envs: Sequence["LiftedEgoEnv"], actions: Tensor) -> None:
    """Step `envs`, which share their settings, with checked `actions` (N, A). Each model runs once for all."""
    groups = _group([env.dynamics.world_model.camera for env in envs])
    for rows in groups:
        some = [envs[row] for row in rows]
        batch = batch_of(some)
        if not batch.frames_left.all():
            raise gym.error.ResetNeeded("the episode has ended; call reset() first")
        if len(groups) > 1 or batch.rules.dynamics.world_model is not some[0].dynamics.world_model:
            batch = batch.ruled_by(some[0].rules_for(some[0].dynamics))
        noise = [torch.Generator().manual_seed(int(env.np_random.integers(2**32))) for env in some]
        batch = batch.step(actions[rows] if len(groups) > 1 else actions, noise, any(env.is_watched for env in some))
        for row, env in enumerate(some):
            env.publish(EpisodeState(batch, row))


def _group(keys: Sequence[Hashable]) -> list[list[int]]:
    """The places of equal `keys`."""
    groups = defaultdict(list)
    for place, key in enumerate(keys):
        groups[key].append(place)
    return list(groups.values())
