"""Prints an evaluation's summary."""

from rich import box
from rich.table import Table

from ..evaluation.statistics import Estimate, Summary
from .console import results


def _format(estimate: Estimate, style: str) -> str:
    value, low, high = estimate
    return f"{value:{style}}" + ("" if low is None else f" [{low:{style}}, {high:{style}}]")


def print_summary(summary: Summary, intervals: bool = True) -> None:
    """As a Markdown table, so that it can be pasted."""
    first = summary.rows[0]
    table = Table("Agent", "Mode", "MJE (m)", "Share of start", box=box.MARKDOWN)
    for heading in [f"Gap to {first.agent} (m)"] * intervals + ["Calls", "Seconds"]:
        table.add_column(heading)
    for row in summary.rows:
        figures = [f"{row.mje.value:.3f}", f"{row.share_of_start.value:.2f}"]
        if intervals:
            gap = "" if row is first else _format(row.gap_to_first, "+.3f")
            figures = [_format(row.mje, ".3f"), _format(row.share_of_start, ".2f"), gap]
        calls = "" if row.model_calls is None else f"{row.model_calls:.0f}"
        table.add_row(
            row.agent + " (oracle)" * row.oracle, row.action_mode or "", *figures, calls, f"{row.seconds:.1f}"
        )
    table.width = results.measure(table, options=results.options.update_width(10_000)).maximum  # never wrapped
    results.print(table, crop=False)
    note = " Brackets are 95% intervals, bootstrapped by clip." * intervals
    results.print(
        f"{summary.tasks} tasks from {summary.clips} clips. Calls and seconds are per goal.{note}", soft_wrap=True
    )
