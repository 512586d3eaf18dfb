"""One agent's attempt at one task, scored by what the env really executed."""

import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import torch

from ..body.poses import transform
from ..core.protocols import Declaration
from ..core.records import Iterate, Task
from ..envs.actions import check_actions
from ..envs.dynamics import fork_noise
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.observations import Observation
from ..envs.reports import MJE_KEYS
from ..envs.unwrapping import unwrap
from .outcomes import Outcome, errors_from, stages_of

POLICY_SAMPLES = 64
_FAILURE_LENGTH = 1000
_TRACEBACK_LENGTH = 20_000


class Actor(Protocol):
    """All that evaluation needs of an agent. `AgentFacts` has what else one may declare."""

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode."""

    def act(self, observation: Observation) -> np.ndarray:
        """The next env action, (A,)."""


@dataclass(frozen=True)
class AgentFacts(Declaration):
    """What an agent may declare, as attributes of these names."""

    oracle: bool = False
    """It plans with the hidden room."""
    trained_on: frozenset[str] = frozenset()
    """The recordings that its own models or examples come from."""
    iterates: Sequence[Iterate] = ()
    """What its last search would have returned after each iteration."""
    model_calls: int | None = None
    """A running count, for an agent that looks ahead by means of its own. Calls through the env are counted there."""


@dataclass(frozen=True)
class Scored:
    """An iterate, judged by the goal pose that the agent never saw. Errors are all-joint MJE in metres."""

    cost: float
    mje: float  # the mean over the policy's samples
    best_sample: float | None  # None where the plan has only one outcome


@dataclass(frozen=True)
class Episode:
    """Errors are (leaf, intermediate, all-joint) MJE in metres. Like the calls and seconds, they are means per goal.

    Footage has no true body, so there all three are the camera's error.
    """

    agent: str
    action_mode: str
    oracle: bool
    task: str
    clip: str
    initial: tuple[float, float, float]
    final: tuple[float, float, float]
    model_calls: float | None  # None for an agent that does not count them
    seconds: float  # in the agent
    failure: str | None = None  # the agent's error, after which the body stood still
    iterations: tuple[Scored, ...] = ()  # of a search for the only goal
    actions: tuple[tuple[float, ...], ...] = ()  # to replay it with
    traceback: str | None = None  # of the failure
    outcomes: tuple[Outcome, ...] = ()  # of each goal; earlier releases stored none
    standing: tuple[float, float, float] | None = None  # the final errors, had the body never moved
    angles: tuple[float, float] | None = None  # on footage: the camera's first and last error, in radians


def start_episode(env: gym.Env[Any, Any], task: Task, number: int, seed: int) -> tuple[Observation, int]:
    """The first observation, and a seed for the agent. Both depend on `seed` and the task's `number` alone."""
    env_seed, agent_seed = np.random.SeedSequence([seed, number]).generate_state(2).tolist()
    return env.reset(seed=env_seed, options={"task": task})[0], agent_seed


def run_episode(env: gym.Env[Any, Any], agent: Actor, name: str, task: Task, number: int, seed: int) -> Episode:
    """Play `task` to its end, or until the agent fails."""
    observation, agent_seed = start_episode(env, task, number, seed)
    real = unwrap(env)
    info = real.episode_state.step_info()
    initial = {0: _errors(info, "initial_")}
    angles: dict[int, Any] = {0: (info.get("camera_angle"),) * 2}
    final = {}
    stages = stages_of(task)
    outcomes = {}
    actions: list[tuple[float, ...]] = []
    iterations: tuple[Scored, ...] = ()
    seconds = 0.0
    failure = trace = None
    calls_before = real.model_calls
    own_calls_before = None
    while real.episode_state.frames_left:
        try:
            if not actions:
                agent.reset(agent_seed)
                own_calls_before = AgentFacts.of(agent).model_calls
            clock = time.perf_counter()
            action = check_actions(agent.act(observation), real.action_space.shape, real.action_mode).numpy()
            seconds += time.perf_counter() - clock
            if not actions:
                iterations = _score(real, AgentFacts.of(agent).iterates, agent_seed)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # an agent may raise anything, or call sys.exit(); that must cost only this task
            failure, trace = _describe_failure(error)
            break
        actions.append(tuple(action.tolist()))
        observation, *_, info = env.step(action)
        initial[info["goal"]] = _errors(info, "initial_")
        final[info["goal"]] = _errors(info)
        angles[info["goal"]] = (info.get("initial_camera_angle"), info.get("camera_angle"))
        outcomes[info["goal"]] = Outcome.from_info(stages[info["goal"]], info)
    goals = len(task.goal_poses)
    for goal in range(real.episode_state.goal, goals) if failure else ():
        final[goal] = errors_from(task, real.episode_state.pose)[goal].tolist()
        initial.setdefault(goal, final[goal])
        walked = outcomes[goal].walked if goal in outcomes else 0.0
        outcomes[goal] = Outcome(stages[goal], initial[goal][2], final[goal][2], False, walked)
    facts = AgentFacts.of(agent)
    calls: int | None = real.model_calls - calls_before
    if not calls:
        calls = None if facts.model_calls is None else facts.model_calls - (own_calls_before or 0)
    return Episode(
        agent=name,
        action_mode=real.action_mode,
        oracle=bool(facts.oracle),
        task=task.name,
        clip=task.clip,
        initial=tuple(np.mean([*initial.values()], 0).tolist()),
        final=tuple(np.mean([*final.values()], 0).tolist()),
        model_calls=None if calls is None else float(calls / goals),
        seconds=seconds / goals,
        failure=failure,
        iterations=iterations,
        actions=tuple(actions),
        traceback=trace,
        outcomes=tuple(outcomes.values()),
        standing=tuple(errors_from(task, task.poses[-1]).mean(0).tolist()),
        angles=None if task.has_body else tuple(np.mean([*angles.values()], 0).tolist()),
    )


def _describe_failure(error: BaseException) -> tuple[str, str]:
    """The error's message and its traceback, as text that can be stored."""
    captured = traceback.TracebackException.from_exception(error)  # its str() works even if the error's does not
    message = f"the agent called sys.exit({error.code!r})" if isinstance(error, SystemExit) else str(captured)
    texts = (f"{type(error).__name__}: {message}", "".join(captured.format()))
    failure, trace = (text.encode(errors="backslashreplace").decode() for text in texts)
    if len(trace) > _TRACEBACK_LENGTH:
        trace = f"{trace[: _TRACEBACK_LENGTH // 2]}\n[...]\n{trace[-_TRACEBACK_LENGTH // 2 :]}"
    return failure[:_FAILURE_LENGTH], trace


def _errors(info: dict[str, Any], prefix: str = "") -> list[float]:
    return [info[prefix + (key if key in info else "camera_error")] for key in MJE_KEYS]


@torch.no_grad()
def _score(env: LiftedEgoEnv, iterates: Sequence[Iterate], seed: int) -> tuple[Scored, ...]:
    """As the paper scores its searches. It draws no frames, so it is only for plans of one waypoint action."""
    task = env.task
    dynamics = env.dynamics
    lifted = env.action_mode == "waypoint"
    steps = env.deadline // dynamics.lifting.frames
    if len(task.goal_poses) > 1 or (lifted and steps > 1) or {len(one.plan) for one in iterates} != {steps}:
        return ()
    samples = 1 if dynamics.lifting.deterministic else POLICY_SAMPLES
    plans = torch.tensor(np.stack([one.plan for one in iterates]).clip(-1, 1)).float().repeat_interleave(samples, 0)
    noise = fork_noise(np.random.default_rng(seed), 2, len(plans) * steps)
    encoded = dynamics.lifting.encode(env.episode_state.context)
    motions = dynamics.lift(encoded, plans.flatten(0, 1).to(env.device), noise)
    moved = dynamics.world_model.move(env.episode_state.situation.state, motions.reshape(len(plans), env.deadline, -1))
    ends = transform(moved.poses[:, -1].cpu(), task.origin)
    errors = errors_from(task, ends)[:, 2].view(-1, samples)
    return tuple(
        Scored(float(one.cost), float(row.mean()), float(row.min()) if samples > 1 else None)
        for one, row in zip(iterates, errors, strict=True)
    )
