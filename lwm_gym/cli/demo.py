"""`lwm demo`: one recorded episode, and a small comparison of the agents."""

from pathlib import Path

import numpy as np

from ..core.errors import check_count
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.recording import RecordEpisodes
from ..evaluation.agents import AgentSpec
from ..evaluation.episodes import Episode, run_episode
from ..evaluation.statistics import summarise
from ..report.tables import agents_table
from .console import progress_bar, results
from .tables import print_table

_SAMPLES, _ITERATIONS = 24, 3
_PLANNERS, _BASELINES = ("cem", "mppi", "cem@joint"), ("unconditioned", "random")


def demo(out: Path = Path("demo"), num_tasks: int = 8, seed: int = 0, device: str = "auto") -> None:
    """Record CEM reaching three goals, then compare the agents on a few tasks at a small budget.

    Args:
        out: The folder for the video.
        num_tasks: Tasks in the comparison.
        seed: Chooses the tasks and the noise.
        device: Where the models run.
    """
    check_count("num_tasks", num_tasks, 1, 1000)
    check_count("seed", seed, 0, 2**32)
    specs = [AgentSpec.parse(f"{name},samples={_SAMPLES},iterations={_ITERATIONS}", "waypoint") for name in _PLANNERS]
    specs += [AgentSpec.parse(name, "waypoint") for name in _BASELINES]
    rng = np.random.default_rng(seed)
    with progress_bar() as progress:
        for _ in progress.track([0], description="Recording (a first run also compiles the renderer)"):
            with RecordEpisodes(env := LiftedEgoEnv(device=device), out) as recorder:
                agent = AgentSpec.parse("cem", "waypoint").build(recorder)
                filmed = run_episode(recorder, agent, "cem", env.tasks.sample(rng, seed), seed, seed)
        source = LiftedEgoEnv(goals=1, device=device).tasks
        tasks = {number: source.sample(rng, number) for number in range(seed, seed + num_tasks)}
        bar = progress.add_task("Comparing agents", total=len(specs) * num_tasks)
        runs: list[list[Episode]] = []
        for spec in specs:
            agent = spec.build(env := LiftedEgoEnv(spec.action_mode, goals=1, device=device))
            runs.append([])
            for number, task in tasks.items():
                runs[-1].append(run_episode(env, agent, spec.name, task, number, seed))
                progress.advance(bar)
    for episode in (filmed, *(episode for run in runs for episode in run)):
        if episode.failure:
            raise ValueError(f"{episode.agent} failed: {episode.failure}")
    table = agents_table(summarise(runs).rows).only(["Agent", "Mode", "MJE (m)", "Share of start", "Calls", "Seconds"])
    print_table(table, intervals=False)
    results.print(
        f"Planners had {_ITERATIONS} × {_SAMPLES} model calls, not the usual 6 × 64. So few tasks give only a rough "
        f"ranking; `lwm eval` gives intervals.\nVideo of CEM at the usual budget: {recorder.paths[0]}",
        soft_wrap=True,
    )
