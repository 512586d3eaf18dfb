"""Prints tables."""

import rich.table
from rich import box

from ..evaluation.results import Run
from ..evaluation.statistics import Summary
from ..report.tables import Table, agents_table
from ..report.wording import BRACKETS, counted, explain_error, task_set, verdict, with_distinct_names
from .console import results


def print_table(table: Table, intervals: bool = True) -> None:
    """In Markdown, so that it can be pasted."""
    shown = rich.table.Table(*table.columns, box=box.MARKDOWN)
    for row in table.text(intervals):
        shown.add_row(*row)
    shown.width = results.measure(shown, options=results.options.update_width(10_000)).maximum  # never wrapped
    results.print(shown, crop=False)


def print_summary(summary: Summary, run: Run) -> None:
    """The ranking, how to read it, and the verdict."""
    summary = with_distinct_names(summary)
    table = agents_table(summary.rows).ranked()
    print_table(table.only([heading for heading in table.columns if not heading.startswith(("Leaf", "Intermediate"))]))
    size = f"{counted(summary.tasks, 'task')} from {counted(summary.clips, 'clip')}."
    results.print(
        f"{task_set(run)} {size}\n{explain_error(run)} {BRACKETS} The report explains the other columns.",
        soft_wrap=True,
    )
    results.print(verdict(summary), soft_wrap=True)
