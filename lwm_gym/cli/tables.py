"""Prints tables."""

import rich.table
from rich import box

from ..evaluation.statistics import Summary
from ..report.tables import NOTE, Table, agents_table
from .console import results


def print_table(table: Table, intervals: bool = True) -> None:
    """In Markdown, so that it can be pasted."""
    shown = rich.table.Table(*table.columns, box=box.MARKDOWN)
    for row in table.text(intervals):
        shown.add_row(*row)
    shown.width = results.measure(shown, options=results.options.update_width(10_000)).maximum  # never wrapped
    results.print(shown, crop=False)


def print_summary(summary: Summary) -> None:
    table = agents_table(summary.rows)
    print_table(table.only([heading for heading in table.columns if not heading.startswith(("Leaf", "Intermediate"))]))
    results.print(f"{summary.tasks} tasks from {summary.clips} clips. {NOTE}", soft_wrap=True)
