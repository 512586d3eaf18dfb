"""A table of figures, and its forms as text."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from ..evaluation.statistics import SUCCESS, Estimate, Row

Cell = Estimate | str | int | float | None


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # each heading, and the format of its numbers
    rows: list[list[Cell]]

    def only(self, headings: Sequence[str]) -> "Table":
        """These columns, but for any that are empty."""
        places = {heading: place for place, heading in enumerate(self.columns)}
        kept = [heading for heading in headings if any(row[places[heading]] is not None for row in self.rows)]
        return Table(
            {key: self.columns[key] for key in kept}, [[row[places[key]] for key in kept] for row in self.rows]
        )

    def text(self, intervals: bool = True) -> list[list[str]]:
        return [
            [_format(*pair, intervals) for pair in zip(row, self.columns.values(), strict=True)] for row in self.rows
        ]

    def csv(self) -> str:
        """An estimate takes three columns. Text that a spreadsheet would run as a formula gets a leading quote."""
        wide = [any(isinstance(cell, Estimate) for cell in column) for column in zip(*self.rows, strict=True)]
        header: list[Cell] = [Estimate(name, f"{name} low", f"{name} high") for name in self.columns]  # type: ignore[arg-type]
        writer = csv.writer(text := io.StringIO())
        for row in [header, *self.rows]:
            spread = (cell if isinstance(cell, Estimate) else (cell, None, None) for cell in row)
            cells = [part for cell, three in zip(spread, wide, strict=True) for part in cell[: 1 + 2 * three]]
            writer.writerow(
                f"'{c}" if isinstance(c, str) and c.lstrip().startswith(tuple("=+-@")) else c for c in cells
            )
        return text.getvalue()


def _format(cell: Cell, style: str, intervals: bool) -> str:
    if not isinstance(cell, Estimate):
        return "" if cell is None else cell if isinstance(cell, str) else format(cell, style)
    bounds = f" [{cell.low:{style}}, {cell.high:{style}}]" if intervals and cell.low is not None else ""
    return f"{cell.value:{style}}{bounds}"


BEST_ITERATION, BEST_SAMPLE = "Best iteration, by ground truth (m)", "Best of 64 samples, by ground truth (m)"
NOTE = (
    "MJE is that of the executed plan, over all joints. Brackets are 95% intervals, bootstrapped by clip. Success is "
    f"an MJE within {SUCCESS} m. Calls and seconds are per goal. No planner can reach the columns by ground truth, "
    "which are the paper's. An oracle plans with the hidden room."
)


def name_of(row: Row) -> str:
    return row.agent + " (oracle)" * row.oracle


def agents_table(rows: Sequence[Row]) -> Table:
    """The first row is the one that the others are compared with."""
    columns = {
        "Agent": "",
        "Mode": "",
        "MJE (m)": ".3f",
        "Share of start": ".2f",
        f"Gap to {rows[0].agent} (m)": "+.3f",
    }
    columns |= {"Success": ".0%", "Failed": "d", "Calls": ".0f", "Seconds": ".1f", BEST_ITERATION: ".3f"}
    columns |= {BEST_SAMPLE: ".3f", "Leaf MJE (m)": ".3f", "Intermediate MJE (m)": ".3f"}
    failed = any(row.failures for row in rows)
    cells: list[list[Cell]] = [
        [
            name_of(row), row.action_mode, row.mje, row.share_of_start, None if row is rows[0] else row.gap_to_first,
            row.success, row.failures if failed else None, row.model_calls, row.seconds, row.best_iteration,
            row.best_sample, row.leaf_mje, row.intermediate_mje,
        ]
        for row in rows
    ]  # fmt: skip
    return Table(columns, cells).only(list(columns))
