"""Checks for your own agents and world models, in the spirit of Gymnasium's `check_env`. They raise AssertionError."""

import copy
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.utils.env_checker import data_equivalence
from torch import Tensor

from ..core.devices import Runtime
from ..core.noise import seeded_noise
from ..core.protocols import FIDELITIES, Fidelity
from ..core.records import Context, Task
from ..core.torch_defaults import torch_defaults
from ..envs.episodes import shown_to
from ..envs.unwrapping import unwrap
from ..loading.parts import WorldModelLike, load_world_model
from ..tasks.shape import TaskShape
from ..tasks.sources import GeneratedTasks
from ..world_models.base import State, WorldModel
from .episodes import Actor


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


@torch_defaults()
def check_agent(build: Callable[[gym.Env[Any, Any]], Actor], env: gym.Env[Any, Any]) -> None:
    """Plays three episodes on `env` with the agent that `build(env)` makes."""
    agent = build(env)
    inner = unwrap(env)

    def play(task: Task) -> list[np.ndarray]:
        observation, _ = env.reset(seed=0, options={"task": task})
        agent.reset(0)
        actions = []
        done = False
        while not done:
            shown = copy.deepcopy(observation)
            episode_state = inner.episode_state
            rng_state = inner.np_random.bit_generator.state
            action = np.asarray(agent.act(observation))
            shape = env.action_space.shape
            _require(action.shape == shape, f"act must return shape {shape}, got {action.shape}")
            _require((np.abs(action) <= 1).all(), "act must return finite values from -1 to 1")
            _require(data_equivalence(shown, observation, exact=True), "act must not alter the observation")
            untouched = inner.episode_state is episode_state
            _require(untouched, "act must not step or reset the env; look ahead with lwm_gym.imagine(env)")
            same_rng = inner.np_random.bit_generator.state == rng_state
            _require(same_rng, "act must not draw from the env's generator; give the agent its own")
            actions.append(action.copy())
            observation, _, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
        return actions

    task = inner.tasks.sample(np.random.default_rng(0))
    first = play(task)
    moved = replace(task, goal_poses=task.goal_poses + 1, actions=torch.zeros_like(task.actions))
    _require(np.array_equal(first, play(task)), "after reset(seed), an agent must repeat itself; seed all its noise")
    _require(np.array_equal(first, play(moved)), "actions must not depend on the goal pose or the true motion")


@torch_defaults(grad=False)
def check_world_model(
    model: WorldModelLike, device: str | None = None, fidelities: tuple[Any, ...] = FIDELITIES[:2]
) -> None:
    """Rolls out a few frames of a generated task, on `device`: by default that of the model's weights, or the CPU.

    It judges a model by its pictures, or if it has no decoder by its latents.
    """
    runtime = Runtime.choose("cpu" if device is None else device, "float32")
    try:
        world_model = load_world_model(model, runtime)
        where = _device_of(world_model) if device is None else runtime.device
        shape = TaskShape(world_model.camera, world_model.image_size, world_model.context_frames, 1, 8)
        task = GeneratedTasks(shape).sample(np.random.default_rng(0))
        context = shown_to(world_model, task.context(where), [task], task.origin[None])
        actions = torch.stack([task.actions[:3], -task.actions[:3]]).to(where)
        for fidelity in fidelities:
            _check_rollouts(world_model, context, actions, fidelity)
    except ValueError as error:
        raise AssertionError(str(error)) from error


def _device_of(model: WorldModel) -> torch.device:
    tensors = () if model.weights is None else chain(model.weights.parameters(), model.weights.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def _check_rollouts(model: WorldModel, context: Context, actions: Tensor, fidelity: Fidelity) -> None:
    """`actions` (2, T, 48) are opposite."""

    def outcome(state: State, rows: slice = slice(None)) -> Tensor:
        rollout = model.rollout(state, actions[rows], seeded_noise(0, 2)[rows], fidelity)
        count = len(rollout.poses)
        if not model.has_decoder:
            parts = rollout.states[-1].expand(count).tensors()[2:]  # after the pose and the offsets
            return torch.cat([part.reshape(count, -1).float() for part in parts], 1)
        frames = rollout.frames
        shape = (count, 1, 3, model.image_size, model.image_size)
        right = frames.is_floating_point() and frames.shape == shape
        _require(right, f"decode must return floats {shape}, got {frames.dtype} {tuple(frames.shape)}")
        return frames

    state = model.observe(None, context)
    inputs = [*context.tensors(), *state.tensors(), actions]
    kept = [part.clone() for part in inputs]
    both = outcome(state)
    _require(all(map(torch.equal, inputs, kept)), "a model must not alter its inputs, or the state that it starts from")
    _require(both.isfinite().all(), "a model's predictions must be finite")
    tolerance = 0.004 * both.abs().mean()
    rounding = 0 if both.is_cpu else tolerance / 10  # a GPU may sum in another order each time
    repeats = (outcome(state) - both).abs().mean() <= rounding
    _require(repeats, "a model must keep no state of its own, and draw randomness from `noise` alone")
    _require(not both[0].equal(both[1]), "opposite actions gave the same frames")
    others = outcome(state, slice(1, 2)), outcome(State.join([state] * 2))
    gap = max((other[-1] - both[-1]).abs().mean() for other in others)
    _require(gap <= tolerance, "a row's frames must not depend on the rest of the batch; row i draws from noise[i]")
