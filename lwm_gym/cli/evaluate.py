"""`lwm eval`: compare agents on the same tasks."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import check_count
from ..data.tasks import DatasetTasks
from ..envs.lifted_ego import LiftedEgoEnv
from ..evaluation.episodes import run_episode
from ..evaluation.results import Results, Run
from ..evaluation.statistics import summarise
from .agents import AgentSpec
from .console import progress_bar
from .tables import print_summary

_USUAL_TASKS = 128


def _choose_tasks(env: LiftedEgoEnv, count: int | None) -> list[int]:
    """Fewer tasks are always the start of more, so a run can be extended."""
    available = len(env.tasks) if isinstance(env.tasks, DatasetTasks) else None
    count = min(_USUAL_TASKS, available or _USUAL_TASKS) if count is None else count
    check_count("num_tasks", count, 1, available or 10**6)
    return list(range(count)) if available is None else np.random.default_rng(0).permutation(available)[:count].tolist()


def evaluate(
    out: Path,
    agent: tuple[str, ...] = ("cem",),
    tasks: str | None = None,
    num_tasks: int | None = None,
    action_mode: str = "waypoint",
    world_model: str = "peva-mini",
    policy: str = "policy-mini",
    cost: str = "rotation",
    goals: int = 1,
    goal_horizon: int = 8,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Run agents on the same tasks, and compare them with the first.

    Args:
        out: The results folder. Episodes already in it are not run again.
        agent: Each is NAME[@MODE][,SETTING=VALUE...], as in cem@joint,samples=16. NAME is cem, mppi, icem, cma,
            refine, cem-paper, random, unconditioned, prior-mean, mean-motion, an installed agent,
            file.py:Class or module:Class.
        tasks: A dataset folder, or errands. By default, tasks come from the procedural actor.
        num_tasks: By default 128, or all of a smaller dataset.
        action_mode: For agents that do not name one: waypoint or joint.
        world_model: peva-mini, reproject, sim or a checkpoint folder.
        policy: policy-mini or a checkpoint folder.
        cost: rotation, pixel or dino.
        goals: Goals per episode.
        goal_horizon: Frames from one goal to the next.
        seed: Chooses the noise, not the tasks.
        device: Where the models run.
    """
    check_count("seed", seed, 0, 2**62)
    specs = [AgentSpec.parse(text, action_mode) for text in agent]
    if not specs:
        raise ValueError("name at least one agent, as in --agent cem")
    shared: dict[str, Any] = {"world_model": world_model, "policy": policy, "cost": cost}
    shared |= {"goals": goals, "goal_horizon": goal_horizon}
    envs = [LiftedEgoEnv(spec.action_mode, tasks=tasks, device=device, **shared) for spec in specs]
    agents = [spec.build(env) for spec, env in zip(specs, envs, strict=True)]
    numbers, runs = _choose_tasks(envs[0], num_tasks), []
    stored = Results(out, Run.describe(envs[0], shared | {"seed": seed}))
    with progress_bar() as progress:
        for spec, env, actor in zip(specs, envs, agents, strict=True):
            key, play = f"{spec.label}@{spec.action_mode}", partial(run_episode, env, actor, spec.label, seed=seed)
            filed, tracked = f"{key} {spec.fingerprint()}", progress.track(numbers, description=key)
            runs.append([stored.episode(filed, number, partial(play, number)) for number in tracked])
    stored.save_summary(summary := summarise(runs))
    print_summary(summary)
