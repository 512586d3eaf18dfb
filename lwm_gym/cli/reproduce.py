"""`lwm reproduce`: the paper's experiments, and their report."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from ..core.errors import check_choice
from ..core.processes import find_place
from ..core.storage import FORMAT_VERSION, as_json, replacing, write_text
from ..evaluation.results import Run
from ..experiments import pictures, planning, policies
from ..experiments.study import Design, Study
from ..report.comparison import failures_sections
from ..report.page import Section, write_page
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
        only: The experiments to run.
        device: Where the models run.
    """
    for name in only:
        check_choice("experiment", name, _EXPERIMENTS)
    if "unseen" in only and not (design.unseen_tasks and design.unseen_data):
        raise ValueError("the experiment 'unseen' needs --unseen-tasks and --unseen-data; or leave it out with --only")
    place, out = find_place(device), out.expanduser().resolve()
    design = replace(design, data=tuple(folder.expanduser().resolve() for folder in design.data))

    @contextmanager
    def track(name: str, total: int) -> Iterator[Callable[[int], None]]:
        with progress_bar(shown=place.rank == 0) as progress:
            bar = progress.add_task(name, total=total)
            yield lambda done: progress.update(bar, completed=done)

    study = Study(design, out, place, track)
    sections = [section for name in dict.fromkeys(only) for section in _EXPERIMENTS[name](study)]
    if place.rank == 0:
        _publish(study, sections + (failures := failures_sections(study.played)), set(only) == set(_EXPERIMENTS))
        if failures:
            raise ValueError(f"{failures[0].text} The report lists them")


def _publish(study: Study, sections: list[Section], whole: bool) -> None:
    """A report of some experiments has its own name, so that it never replaces the whole one."""
    stem, tables = "report" if whole else f"report-{sections[0].name}-{len(sections)}", {}
    for section in sections:
        if section.table:
            results.print(f"\n{section.title}. {section.text}", soft_wrap=True)
            print_table(section.table)
            write_text(study.out / "tables" / f"{section.name}.csv", section.table.csv())
            tables[section.name] = [dict(zip(section.table.columns, row, strict=True)) for row in section.table.rows]
        for number, (_, kind, data) in enumerate(section.media, 1):
            with replacing(study.out / "pictures" / f"{section.name}-{number}.{kind.partition('/')[2]}") as scratch:
                scratch.write_bytes(data)
    facts = Run.describe(study.env, as_json(study.design)).facts()
    record = {"format": "lwm-gym experiments", "format_version": FORMAT_VERSION, "settings": facts, "tables": tables}
    write_text(study.out / f"{stem}.json", json.dumps(record, indent=1) + "\n")
    write_page(page := study.out / f"{stem}.html", "The paper's experiments in lwm-gym", sections, facts)
    messages.print(f"Report: {page}")
