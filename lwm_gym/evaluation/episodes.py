"""One agent's attempt at one task, scored by what the env really executed."""

import time
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from ..envs.observations import Observation
from ..envs.progress import MJE_KEYS
from ..envs.unwrapping import unwrap


class Actor(Protocol):
    """All that evaluation needs of an agent. It also reads `model_calls` and `oracle`, where they exist."""

    def reset(self, seed: int | None = None) -> None: ...

    def act(self, observation: Observation) -> np.ndarray: ...


@dataclass(frozen=True)
class Episode:
    """Errors are (leaf, intermediate, all-joint) MJE in metres. Like the calls and seconds, they are means per goal."""

    agent: str
    action_mode: str
    oracle: bool
    task: str
    clip: str
    initial: tuple[float, float, float]
    final: tuple[float, float, float]
    model_calls: float | None  # None for an agent that does not count them
    seconds: float  # in the agent


def run_episode(env: gym.Env[Any, Any], agent: Actor, name: str, task: int, seed: int) -> Episode:
    """The noise depends on `seed` and `task` alone, so results do not depend on what ran before."""
    env_seed, agent_seed = np.random.SeedSequence([seed, task]).generate_state(2).tolist()
    observation, _ = env.reset(seed=env_seed, options={"task": task})
    agent.reset(agent_seed)
    ends, seconds, done = {}, 0.0, False
    while not done:
        clock = time.perf_counter()
        action = agent.act(observation)
        seconds += time.perf_counter() - clock
        observation, _, terminated, truncated, info = env.step(action)
        ends[info["goal"]], done = info, terminated or truncated
    initial, final = (
        tuple(np.mean([[end[prefix + key] for key in MJE_KEYS] for end in ends.values()], 0).tolist())
        for prefix in ("initial_", "")
    )
    real, calls = unwrap(env), getattr(agent, "model_calls", None)
    return Episode(
        name, real.action_mode, getattr(agent, "oracle", False), real.task.name, real.task.clip, initial, final,
        None if calls is None else calls / len(ends), seconds / len(ends),
    )  # fmt: skip
