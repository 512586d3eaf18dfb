"""`lwm eval` and `lwm report`: compare agents on the same tasks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import tyro

from ..core.processes import find_place
from ..evaluation.agents import AgentSpec
from ..evaluation.episodes import Episode
from ..evaluation.harness import Evaluation, Setup
from ..evaluation.results import Results, load_episode
from ..report.comparison import write_report
from .console import messages, progress_bar
from .tables import print_summary

_SETUP = Setup()


def _conclude(stored: Results, runs: Sequence[Sequence[Episode]], film: Callable[[int], Path]) -> None:
    print_summary(write_report(stored, runs, film))
    messages.print(f"Report: {stored.folder / 'report.html'}")
    if failed := [episode for run in runs for episode in run if episode.failure]:
        raise ValueError(
            f"{len(failed)} episodes failed, and are scored where the body stood; --retry-failed runs them again. "
            f"The first was {failed[0].agent} on {failed[0].task}: {failed[0].failure}"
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
            refine, cem-paper, random, unconditioned, prior-mean, mean-motion, nearest, goal-image, an installed
            agent, file.py:Class or module:Class.
        num_tasks: By default 128, or all of a smaller dataset.
        action_mode: For agents that do not name one: waypoint or joint.
        allow_training_data: Run even on recordings that a model was trained on.
        retry_failed: Replace the stored episodes in which an agent failed.
        device: Where the models run.
    """
    specs, place = [AgentSpec.parse(text, action_mode) for text in agent], find_place(device)
    evaluation = Evaluation(out, setup, specs, num_tasks, place, allow_training_data)
    with progress_bar(shown=place.rank == 0) as progress:
        bar = progress.add_task("Tasks", total=len(evaluation.own_tasks))
        evaluation.run(lambda done: progress.update(bar, completed=done), retry_failed)
    place.wait()
    if place.rank == 0:
        runs = evaluation.collect()
        _conclude(evaluation.results, runs, lambda place: evaluation.film(0, evaluation.numbers[place]))


def report(folder: Path, /) -> None:
    """Write the tables and the page again, for every agent in a results folder. It needs no models and no tasks.

    Args:
        folder: What `lwm eval` wrote, with this release or an earlier one.
    """
    shelves = (stored := Results(folder)).shelves()
    if not (numbers := sorted(set.intersection(*shelves.values())) if shelves else []):
        raise ValueError(f"no task in {folder} has been finished by all its agents; run `lwm eval` to its end")
    if (most := max(map(len, shelves.values()))) > len(numbers):
        messages.print(f"Only {len(numbers)} of the {most} tasks have been finished by every agent; this is of those.")
    order = sorted(shelves, key=lambda shelf: not any(shelf.glob("*.mp4")))  # first, an agent that was filmed
    runs = [[episode for number in numbers if (episode := load_episode(shelf, number))] for shelf in order]
    _conclude(stored, runs, lambda place: order[0] / f"{numbers[place]}.mp4")
