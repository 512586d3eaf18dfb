"""Checks for your own agents and world models, in the spirit of Gymnasium's `check_env`. They raise AssertionError."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.utils.env_checker import data_equivalence

from ..core.noise import seeded_noise
from ..core.protocols import FIDELITIES, WorldModel
from ..core.records import Context, Task
from ..envs.unwrapping import unwrap
from ..tasks.sources import GeneratedTasks, TaskShape
from .episodes import Actor


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def check_agent(build: Callable[[gym.Env[Any, Any]], Actor], env: gym.Env[Any, Any]) -> None:
    """Plays three episodes on `env` with the agent that `build(env)` makes."""
    agent, inner = build(env), unwrap(env)

    def play(task: Task) -> list[np.ndarray]:
        observation, _ = env.reset(seed=0, options={"task": task})
        agent.reset(0)
        actions, done = [], False
        while not done:
            before = copy.deepcopy(observation), inner.progress, inner.np_random.bit_generator.state
            action = np.asarray(agent.act(observation))
            shape = env.action_space.shape
            _require(action.shape == shape, f"act must return shape {shape}, got {action.shape}")
            _require((np.abs(action) <= 1).all(), "act must return finite values from -1 to 1")
            _require(data_equivalence(before[0], observation, exact=True), "act must not alter the observation")
            untouched = before[1:] == (inner.progress, inner.np_random.bit_generator.state)
            _require(untouched, "act must not step or reset the env; look ahead with lwm_gym.imagine(env)")
            actions.append(action.copy())
            observation, _, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
        return actions

    task = inner.tasks.sample(np.random.default_rng(0))
    first, moved = play(task), replace(task, goal_poses=task.goal_poses + 1, actions=torch.zeros_like(task.actions))
    _require(np.array_equal(first, play(task)), "after reset(seed), an agent must repeat itself; seed all its noise")
    _require(np.array_equal(first, play(moved)), "actions must not depend on the goal pose or the true motion")


@torch.no_grad()
def check_world_model(model: WorldModel, device: str = "cpu", fidelities: tuple[Any, ...] = FIDELITIES[:2]) -> None:
    """Predicts a few frames of a generated task, with the model already on `device`."""
    missing = [name for name in ("image_size", "context_frames", "camera", "predict") if not hasattr(model, name)]
    _require(not missing, f"a world model needs {', '.join(missing)}")
    size = model.image_size
    task = GeneratedTasks(TaskShape(model.camera, size, model.context_frames, 1, 8)).sample(np.random.default_rng(0))
    context = task.context(device)
    actions = torch.stack([task.actions[:3], -task.actions[:3]]).to(device)
    inputs = [context.images, context.poses, context.offsets, actions]
    kept = [part.clone() for part in inputs]
    for fidelity in fidelities:
        frames = model.predict(context, actions, seeded_noise(0, 2), fidelity)
        shapes = [(2, count, 3, size, size) for count in ((3, 1) if fidelity == "fast" else (3,))]
        right = isinstance(frames, torch.Tensor) and frames.dtype == torch.uint8 and frames.shape in shapes
        _require(right, f"at {fidelity!r}, predict must return a uint8 tensor {shapes[0]}, got {np.shape(frames)}")
        _require(all(map(torch.equal, inputs, kept)), "predict must not alter its inputs")
        again = model.predict(context, actions, seeded_noise(0, 2), fidelity)
        _require(again.equal(frames), "predict must keep no state, and draw its randomness from `noise` alone")
        _require(not frames[0].equal(frames[1]), "opposite actions gave the same frames")
        alone = model.predict(context, actions[1:], seeded_noise(0, 2)[1:], fidelity)
        joined = model.predict(Context.join([context] * 2), actions, seeded_noise(0, 2), fidelity)
        gap = max((other[-1].float() - frames[-1]).abs().mean() for other in (alone, joined))
        _require(gap < 0.5, "a row's frames must not depend on the rest of the batch; row i draws from noise[i]")
