"""`lwm eval` and `lwm report`: compare agents on the same tasks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from ..core.processes import find_place
from ..evaluation.agents import parse_agents
from ..evaluation.episodes import Episode
from ..evaluation.harness import Evaluation, Setup
from ..evaluation.results import Results, StoredAgent, load_episode
from ..evaluation.statistics import Summary
from ..report.comparison import write_report
from ..report.wording import counted
from .console import messages, progress_bar
from .tables import print_summary

_SETUP = Setup()
RETRY = "Edit the agent's file and repeat this command. If the cause lay elsewhere, add --retry-failed."


def _announce(stored: Results, summary: Summary) -> None:
    print_summary(summary, stored.run)
    messages.print(f"Report: {stored.folder / 'report.html'}")


def raise_failures(episodes: Sequence[Episode], remedy: str) -> None:
    """Ends the command with the first failure among these episodes, if there is one."""
    if failed := [episode for episode in episodes if episode.failure]:
        first = failed[0]
        raise ValueError(
            f"{counted(len(failed), 'episode')} failed, and each is scored where the body stood. The first was "
            f"{first.agent} on {first.task}:\n{(first.traceback or str(first.failure)).rstrip()}\n{remedy}"
        )


def evaluate(
    out: Path,
    agent: tuple[str, ...] = ("cem",),
    num_tasks: int | None = None,
    action_mode: str = "waypoint",
    setup: Annotated[Setup, tyro.conf.arg(name="")] = _SETUP,
    allow_training_data: bool = False,
    retry_failed: bool = False,
    device: str = "auto",
) -> None:
    """Run agents on the same tasks, and compare them with the first. `accelerate launch -m lwm_gym eval` shards it.

    Args:
        out: The results folder. Episodes already in it are not run again.
        agent: Each is NAME[@MODE][,SETTING=VALUE...], as in cem@joint,samples=16. NAME is cem, mppi, icem, cma,
            refine, cem-paper, random, unconditioned, prior-mean, mean-motion, nearest, goal-image, scripted, an
            installed agent, file.py:Class or module:Class.
        num_tasks: By default 128, all of a smaller dataset, or a suite's 256.
        action_mode: For agents that do not name one: waypoint or joint.
        allow_training_data: Run even on recordings that a model was trained on.
        retry_failed: Replace the stored episodes in which an agent failed.
        device: Where the models run.
    """
    specs = parse_agents(agent, action_mode)
    place = find_place(device)
    evaluation = Evaluation(out, setup, specs, num_tasks, place, allow_training_data)
    with progress_bar(shown=place.rank == 0) as progress:
        bar = progress.add_task("Tasks", total=len(evaluation.own_tasks))
        evaluation.run(lambda done: progress.update(bar, completed=done), retry_failed)
    place.wait()
    if place.rank == 0:
        runs = evaluation.collect()
        summary = write_report(evaluation.results, runs, lambda index: evaluation.film(0, evaluation.numbers[index]))
        _announce(evaluation.results, summary)
        raise_failures([episode for run in runs for episode in run], RETRY)


def _load(agent: StoredAgent, numbers: Sequence[int]) -> list[Episode]:
    name = agent.name if agent.latest else f"{agent.name} (earlier version {agent.version})"
    return [replace(episode, agent=name) for number in numbers if (episode := load_episode(agent.shelf, number))]


def _remedy(stored: Results, agent: StoredAgent) -> str:
    if stored.run.resumable:
        again = "repeat the `lwm eval` command that named this agent, with --retry-failed"
    else:
        again = "use `lwm eval` with a new --out folder, because this one is from other library versions"
    return f"To run it again, {again}. To drop it from the report, delete {agent.shelf}."


def report(folder: Path, /, all_versions: bool = False) -> None:
    """Write the tables and the page again, for every agent in a results folder. It needs no models and no tasks.

    Args:
        folder: What `lwm eval` wrote, with this release or an earlier one.
        all_versions: Also show the versions of an agent from before its file was edited.
    """
    stored = Results(folder)
    everyone = stored.agents()
    agents = [agent for agent in everyone if agent.latest or all_versions]
    numbers = sorted(frozenset.intersection(*(agent.tasks for agent in agents))) if agents else []
    if not numbers:
        raise ValueError(f"no task in {folder} has been finished by all its agents; run `lwm eval` to its end")
    notes = []
    if left_out := len(everyone) - len(agents):
        notes.append(
            f"This leaves out {counted(left_out, 'earlier version')} of agents that were edited and run again; "
            "`lwm report --all-versions` shows every version."
        )
    if (most := max(len(agent.tasks) for agent in agents)) > len(numbers):
        notes.append(f"Every agent has finished only {len(numbers)} of the {most} tasks, so the ranking is on those.")
    for note in notes:
        messages.print(note)
    runs = [_load(agent, numbers) for agent in agents]
    baseline = agents[0]
    filmed = sorted(baseline.tasks)  # `lwm eval` chose its videos from all of these, not from the shared ones
    summary = write_report(
        stored, runs, lambda index: baseline.shelf / f"{filmed[index]}.mp4", _load(baseline, filmed), notes
    )
    _announce(stored, summary)
    for agent, run in zip(agents, runs, strict=True):
        if agent.latest:  # nothing can run an earlier version again
            raise_failures(run, _remedy(stored, agent))
