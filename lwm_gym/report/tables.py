"""A table of figures, and its forms as text."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from scipy.stats import rankdata

from ..evaluation.breakdown import Figures
from ..evaluation.episodes import Episode
from ..evaluation.intervals import Estimate
from ..evaluation.statistics import Row

Cell = Estimate | str | int | float | None
_RANK = "Rank"


@dataclass(frozen=True)
class Table:
    """Rows of cells. The first cell of each names its row."""

    columns: dict[str, str]  # each heading, and the format of its numbers
    rows: list[list[Cell]]

    def only(self, headings: Sequence[str]) -> "Table":
        """These columns, but for any that are empty."""
        places = {heading: place for place, heading in enumerate(self.columns)}
        kept = [heading for heading in headings if any(row[places[heading]] is not None for row in self.rows)]
        return Table(
            {key: self.columns[key] for key in kept}, [[row[places[key]] for key in kept] for row in self.rows]
        )

    def ranked(self) -> "Table":
        """For readers: the best row first, and its rank beside its name. A table with no ranks stays as it is."""
        if _RANK not in self.columns:
            return self
        name, *others = self.columns
        table = self.only(list(dict.fromkeys([name, _RANK, *others])))
        return Table(table.columns, sorted(table.rows, key=itemgetter(1)))

    def text(self, intervals: bool = True) -> list[list[str]]:
        """Each cell, in its column's format."""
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


def name_of(row: Row) -> str:
    """The agent's name, marked if it is an oracle."""
    return row.agent + " (oracle)" * row.oracle


def agents_table(rows: Sequence[Row]) -> Table:
    """The rows in the order given. The first is the baseline, which the others are compared with."""
    any_failed = any(row.failures for row in rows)
    means = [round(row.mje.value, 6) for row in rows]  # so that float32's rounding breaks no tie
    columns: dict[str, tuple[str, list[Cell]]] = {
        "Agent": ("", [name_of(row) for row in rows]),
        "Mode": ("", [row.action_mode for row in rows]),
        f"{rows[0].measure} (m)": (".3f", [row.mje for row in rows]),
        "Angle (°)": (".1f", [row.degrees for row in rows]),
        "Share of start": (".2f", [row.share_of_start for row in rows]),
        f"Gap to {rows[0].agent} (m)": ("+.3f", [None, *(row.gap_to_first for row in rows[1:])]),
        "Success": (".0%", [row.success for row in rows]),
        "Path efficiency": (".2f", [row.efficiency for row in rows]),
        "Failed": ("d", [row.failures if any_failed else None for row in rows]),
        "Calls": (".0f", [row.model_calls for row in rows]),
        "Seconds": (".1f", [row.seconds for row in rows]),
        "Best iteration, by ground truth (m)": (".3f", [row.best_iteration for row in rows]),
        "Best of 64 samples, by ground truth (m)": (".3f", [row.best_sample for row in rows]),
        "Leaf MJE (m)": (".3f", [None if row.degrees else row.leaf_mje for row in rows]),
        "Intermediate MJE (m)": (".3f", [None if row.degrees else row.intermediate_mje for row in rows]),
        _RANK: ("d", rankdata(means, "min").astype(int).tolist()),
    }
    return from_columns(columns)


def from_columns(columns: dict[str, tuple[str, list[Cell]]]) -> Table:
    """From each heading's format and cells. Empty columns are left out."""
    styles = {heading: style for heading, (style, _) in columns.items()}
    by_row = zip(*(cells for _, cells in columns.values()), strict=True)
    return Table(styles, [list(cells) for cells in by_row]).only(list(columns))


def figures_table(figures: Sequence[Figures], names: Sequence[str], measure: str = "MJE") -> Table:
    """A row for each agent in each group of goals. `names` are the runs', and gaps are to the first."""
    return from_columns(
        {
            "Agent": ("", [names[row.run] for row in figures]),
            "Which goals": ("", [row.group for row in figures]),
            "Goals": ("d", [row.goals for row in figures]),
            "Success": (".0%", [row.success for row in figures]),
            "Path efficiency": (".2f", [row.efficiency for row in figures]),
            f"{measure} (m)": (".3f", [row.mje for row in figures]),
            "Share of start": (".2f", [row.share_of_start for row in figures]),
            "Success gap": ("+.0%", [row.success_gap if row.run else None for row in figures]),
            "Efficiency gap": ("+.2f", [row.efficiency_gap if row.run else None for row in figures]),
            f"{measure} gap (m)": ("+.3f", [row.mje_gap if row.run else None for row in figures]),
        }
    )


def episodes_table(runs: Sequence[Sequence[Episode]]) -> Table:
    """A row for every episode."""
    errors = [f"{when} {joints}MJE (m)" for when in ("Initial", "Final") for joints in ("leaf ", "intermediate ", "")]
    if runs[0][0].angles:
        errors = [f"{when} camera {unit}" for unit in ("error (m)", "angle (rad)") for when in ("Initial", "Final")]
    columns = ["Agent", "Mode", "Oracle", "Task", "Clip", *errors, "Calls", "Seconds", "Failure"]

    def figures(e: Episode) -> tuple[float, ...]:
        return (e.initial[2], e.final[2], *e.angles) if e.angles else (*e.initial, *e.final)

    rows: list[list[Cell]] = [
        [e.agent, e.action_mode, e.oracle, e.task, e.clip, *figures(e), e.model_calls, e.seconds, e.failure]
        for run in runs
        for e in run
    ]
    return Table(dict.fromkeys(columns, ""), rows)
