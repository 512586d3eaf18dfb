"""`lwm demo`: one recorded episode, and a small comparison of the agents."""

from collections.abc import Sized
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..body.kinematics import mje
from ..core.errors import check_count
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.recording import RecordEpisodes
from ..evaluation.agents import AgentSpec
from ..evaluation.episodes import Episode, run_episode
from ..evaluation.statistics import summarise
from ..report.tables import agents_table
from ..sim.events import seen_before
from ..sim.homes import make_home
from .console import progress_bar, results
from .tables import print_table

_IMAGE_SIZE = 224
_HISTORY = 28  # frames that the filmed task brings, which with its context fill the memory
_CANDIDATES = 16  # tasks that the filmed one is chosen from
_STRIDE = 0.5  # metres from goal to goal, below which there is little to watch
_SAMPLES = 24
_ITERATIONS = 3
_PLANNERS = ("cem", "mppi", "cem@joint")
_BASELINES = ("unconditioned", "random")


def _best_remembered(env: LiftedEgoEnv, rng: np.random.Generator) -> int:
    """Of a few tasks that go somewhere, the number of the one whose goals look most at what its past has shown.

    A learned model is sharp only where it has seen the room. The choice is by geometry, and not by any result.
    """

    def merit(number: int) -> float:
        task = env.tasks.sample(rng, number)
        if task.home is None:
            return 0
        poses = torch.cat([task.poses, task.goal_poses])
        past, goals = np.meshgrid(np.arange(len(task.poses)), np.arange(len(task.poses), len(poses)))
        seen = seen_before(make_home(task.home), task.camera, poses, past, goals).max(1).min()
        strides = mje(poses[len(task.poses) - 1 : -1], task.goal_poses, task.offsets)[:, 2]
        return float(seen) * min(1, float(strides.mean()) / _STRIDE)

    available = len(env.tasks) if isinstance(env.tasks, Sized) else 10**6
    return max(rng.choice(available, min(available, _CANDIDATES), replace=False).tolist(), key=merit)


def demo(
    out: Path = Path("demo"),
    tasks: str | None = None,
    world_model: str = "peva-mini",
    policy: str = "policy-mini",
    cost: str = "rotation",
    image_size: int | None = None,
    goals: int = 3,
    num_tasks: int = 8,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Record a planner reaching three goals, then compare the agents on a few tasks at a small budget.

    Args:
        out: The folder for the video.
        tasks: A dataset folder, such as `lwm data import` makes. By default, tasks come from the procedural actor.
        world_model: peva-mini, reproject, sim, a checkpoint's path or hub id, or file.py:Name.
        policy: policy-mini, a checkpoint's path or hub id, or file.py:Name.
        cost: rotation, pixel, dino, dreamsim, or file.py:Name.
        image_size: Pixels across the video's frames. By default 224, for a model that can draw at any size.
        goals: Goals in the video.
        num_tasks: Tasks in the comparison.
        seed: Chooses the tasks and the noise.
        device: Where the models run.
    """
    check_count("num_tasks", num_tasks, 1, 1000)
    check_count("seed", seed, 0, 2**32)
    make = partial(LiftedEgoEnv, world_model=world_model, policy=policy, cost=cost, tasks=tasks, device=device)
    specs = [AgentSpec.parse(f"{name},samples={_SAMPLES},iterations={_ITERATIONS}", "waypoint") for name in _PLANNERS]
    specs += [AgentSpec.parse(name, "waypoint") for name in _BASELINES]
    rng = np.random.default_rng(seed)
    with progress_bar() as progress:
        for _ in progress.track([0], description="Recording (a first run also compiles the renderer)"):
            small = make(goals=goals, history=_HISTORY)
            number = _best_remembered(small, rng)
            size = image_size or small.dynamics.world_model.at_size(_IMAGE_SIZE).image_size
            env = make("joint", goals=goals, history=_HISTORY, image_size=size)
            with RecordEpisodes(env, out) as recorder:
                agent = AgentSpec.parse("refine", "joint").build(recorder)
                filmed = run_episode(recorder, agent, "refine", env.tasks.sample(rng, number), number, seed)
        source = make(goals=1).tasks
        compared = [source.sample(rng) for _ in range(num_tasks)]
        bar = progress.add_task("Comparing agents", total=len(specs) * num_tasks)
        runs: list[list[Episode]] = []
        for spec in specs:
            agent = spec.build(env := make(spec.action_mode, goals=1))
            runs.append([])
            for number, task in enumerate(compared):
                runs[-1].append(run_episode(env, agent, spec.name, task, number, seed))
                progress.advance(bar)
    for episode in (filmed, *(episode for run in runs for episode in run)):
        if episode.failure:
            raise ValueError(f"{episode.agent} failed: {episode.failure}")
    table = agents_table(summarise(runs).rows).only(["Agent", "Mode", "MJE (m)", "Share of start", "Calls", "Seconds"])
    print_table(table, intervals=False)
    results.print(
        f"Planners had {_ITERATIONS} × {_SAMPLES} model calls, not the usual 6 × 64. So few tasks give only a rough "
        f"ranking; `lwm eval` gives intervals.\nVideo of RefineAgent at the usual budget, on the best remembered "
        f"of up to {_CANDIDATES} tasks: {recorder.paths[0]}",
        soft_wrap=True,
    )
