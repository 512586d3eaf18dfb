"""`lwm reproduce`: the paper's experiments, and their report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from ..core.errors import check_choice
from ..core.processes import find_place
from ..core.storage import as_json
from ..datasets.dataset import Dataset
from ..evaluation.results import Run
from ..evaluation.task_sets import describe_dataset
from ..experiments import pictures, planning, policies
from ..experiments.study import Design, Study
from ..report.comparison import failures_sections
from ..report.experiments import write_experiments
from ..report.page import Section
from ..report.wording import MJE, introduction
from .console import messages, progress_bar, results
from .tables import print_table

_EXPERIMENTS: dict[str, Callable[[Study], list[Section]]] = {
    "main": planning.main,
    "iterations": planning.iterations,
    "horizons": planning.horizons,
    "unseen": planning.unseen,
    "subsets": planning.subsets,
    "policies": policies.policies,
    "pictures": pictures.pictures,
}


def reproduce(
    out: Path,
    design: Annotated[Design, tyro.conf.arg(name="")],
    only: tuple[str, ...] = tuple(_EXPERIMENTS),
    device: str = "auto",
) -> None:
    """Run the paper's experiments. Run it again to resume; `accelerate launch -m lwm_gym reproduce` shares the work.

    Args:
        out: The folder for the report, the tables, the small policies and every episode.
        only: The experiments to run. A report of only some is named after them.
        device: Where the models run.
    """
    for name in only:
        check_choice("experiment", name, _EXPERIMENTS)
    if "unseen" in only and not (design.unseen_tasks and design.unseen_data):
        raise ValueError("the experiment 'unseen' needs --unseen-tasks and --unseen-data; or leave it out with --only")
    if not (chosen := [name for name in _EXPERIMENTS if name in only]):
        raise ValueError("name at least one experiment, as in --only main")
    place = find_place(device)
    out = out.expanduser().resolve()
    design = replace(design, data=tuple(folder.expanduser().resolve() for folder in design.data))

    @contextmanager
    def track(name: str, total: int) -> Iterator[Callable[[int], None]]:
        with progress_bar(shown=place.rank == 0) as progress:
            bar = progress.add_task(name, total=total)
            yield lambda done: progress.update(bar, completed=done)

    study = Study(design, out, place, track)
    sections = [section for name in chosen for section in _EXPERIMENTS[name](study)]
    if place.rank == 0:
        failures = failures_sections(study.played)
        _publish(study, chosen, sections + failures)
        if failures:
            raise ValueError(f"{failures[0].text} The report has their tracebacks")


def _introduction(design: Design, run: Run, chosen: Sequence[str]) -> list[str]:
    paragraphs = [
        "This page repeats experiments from “Lifting Embodied World Models for Planning and Control” (Wang et al.). "
        "A planner tries plans in a world model, which predicts the view that each would lead to, and executes the one "
        "whose view looks most like the goal image. A joint planner searches the motion of every joint. A lifted "
        "planner searches a few waypoints in the image, and a policy turns them into motion.",
        *introduction(run),
    ]
    if design.recordings and {"horizons", "policies"} & set(chosen):
        paragraphs.append(f"The horizons and the policy tables use {describe_dataset(Dataset(design.recordings))}.")
    if design.unseen_tasks and "unseen" in chosen:
        paragraphs.append(f"The unseen locations are {describe_dataset(Dataset(design.unseen_tasks))}.")
    paragraphs.append("Every figure here was measured by this run. None is taken from the paper.")
    if any(recording.labels.home is not None for recording in Dataset(design.tasks).recordings.values()):
        paragraphs[-1] += (
            " These homes are simulated, whereas the paper used real video from the Nymeria dataset, so compare its "
            "patterns with ours, and not its values."
        )
    return paragraphs


def _publish(study: Study, chosen: Sequence[str], sections: Sequence[Section]) -> None:
    results.print(MJE, soft_wrap=True)
    for section in sections:
        if section.table:
            results.print(f"\n{section.title}. {section.text} {section.verdict}".rstrip(), soft_wrap=True)
            print_table(section.table.ranked())
    run = Run.describe(study.env, as_json(study.design))
    only = chosen if len(chosen) < len(_EXPERIMENTS) else []
    page = write_experiments(study.out, only, _introduction(study.design, run, chosen), sections, run.facts())
    messages.print(f"Report: {page}")
