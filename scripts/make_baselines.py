"""Make the baselines that `lwm suites` reports beside a run: python scripts/make_baselines.py --work FOLDER"""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro

from lwm_gym.cli.parallel import run_jobs
from lwm_gym.evaluation.baselines import BUNDLED, gather_baselines, save_baselines
from lwm_gym.evaluation.suite_runs import SMALL_CEM, SuiteRun, SuiteSettings
from lwm_gym.tasks.suites import FIXED_TASKS, SUITES

AGENTS = ("refine@joint", SMALL_CEM, "unconditioned", "random", "scripted@joint")
SETTINGS = SuiteSettings()


def play(run: SuiteRun, seconds: float, deadline: float) -> str:
    """Play the next tasks, starting none after `seconds`, or after `deadline` on the system's clock."""
    if time.time() >= deadline:
        return "no time left"
    evaluation = run.open()
    evaluation.record_use()
    start = time.time()
    played = 0
    for number in evaluation.unplayed():
        evaluation.play(number)
        played += 1
        if time.time() >= min(start + seconds, deadline):
            break
    left = len(evaluation.unplayed())
    return f"{run.num_tasks - left} tasks, at {(time.time() - start) / max(played, 1):.2f} s each"


def main(
    work: Path,
    agent: tuple[str, ...] = AGENTS,
    only: tuple[str, ...] = tuple(SUITES),
    num_tasks: int = FIXED_TASKS,
    minutes: float = 24 * 60,
    settings: Annotated[SuiteSettings, tyro.conf.arg(name="")] = SETTINGS,
    out: Path = BUNDLED,
    workers: int = 2,
) -> None:
    """Play the episodes that `work` lacks, and then store every agent that it has, named here or not.

    Args:
        work: The results folder. Running again adds to it. After changing weights or planners, use a new one.
        agent: As for `lwm suites`.
        only: The suites to run.
        num_tasks: The most for each agent and suite.
        minutes: Shared equally among the unfinished pairs of agent and suite. Episodes under way are finished.
        out: The file to write.
        workers: Processes that play episodes.
    """
    deadline = time.time() + 60 * minutes
    runs = [SuiteRun(work, suite, (one,), settings, num_tasks) for suite in reversed(only) for one in agent]
    while time.time() < deadline and (runs := [run for run in runs if run.open().unplayed()]):
        # A pair may overrun by an episode. Keeping a quarter back leaves time for the last pairs all the same.
        share = 0.75 * (deadline - time.time()) * min(max(workers, 1) / len(runs), 1)
        jobs = {f"{run.agents[0]} on {run.suite}": partial(play, run, share, deadline) for run in runs}
        for name, outcome in zip(jobs, run_jobs(jobs, workers, "play {}: it"), strict=True):
            if isinstance(outcome, ValueError):
                raise outcome
            print(f"{name}: {outcome}", flush=True)
    if not (baselines := gather_baselines(work)):
        raise ValueError(f"{work} has no episodes; allow more --minutes")
    save_baselines(baselines, out)
    print(f"{out}: {sum(len(baseline.episodes) for baseline in baselines)} episodes")


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except ValueError as error:
        sys.exit(str(error))
