"""The report on agents that played the same tasks."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..core.storage import write_text
from ..evaluation.episodes import Episode
from ..evaluation.results import Results
from ..evaluation.statistics import Summary, summarise
from .page import Media, Section, write_page
from .plots import bars
from .tables import NOTE, Cell, Table, agents_table, name_of

_FAILURES_SHOWN = 200


def agents_section(name: str, title: str, summary: Summary, text: str = "") -> Section:
    plot = bars(
        [(f"{name_of(row)}, {row.action_mode}".removesuffix(", None"), row.mje) for row in summary.rows], "MJE (m)"
    )
    text = f"{summary.tasks} tasks from {summary.clips} clips. {text} {NOTE}"
    return Section(
        name, title, text, agents_table(summary.rows), [Media("MJE of the executed plan.", "image/png", plot)]
    )


def videos_section(run: Sequence[Episode], film: Callable[[int], Path]) -> Section:
    """`film` gives the video of the episode at a place in `run`."""
    order = sorted(range(len(run)), key=lambda place: run[place].final[2])
    chosen, media = {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]}, []
    for rank, place in chosen.items():
        if (path := film(place)).exists():
            episode = run[place]
            caption = f"{rank}: {episode.task}, from {episode.initial[2]:.2f} m to {episode.final[2]:.2f} m."
            media.append(Media(caption, "video/mp4", path.read_bytes()))
    return Section("episodes", "Episodes", f"{run[0].agent}, ranked by final MJE.", media=media)


def failures_sections(runs: Sequence[Sequence[Episode]]) -> list[Section]:
    rows: list[list[Cell]] = [[e.agent, e.task, e.failure] for run in runs for e in run if e.failure]
    text = f"{len(rows)} episodes failed. Each is scored where the body then stood, and is in every mean."
    table = Table(dict.fromkeys(("Agent", "Task", "Error"), ""), rows[:_FAILURES_SHOWN])
    return [Section("failures", "Failures", text, table)] if rows else []


def episodes_table(runs: Sequence[Sequence[Episode]]) -> Table:
    errors = [f"{when} {joints}MJE (m)" for when in ("Initial", "Final") for joints in ("leaf ", "intermediate ", "")]
    columns = ["Agent", "Mode", "Oracle", "Task", "Clip", *errors, "Calls", "Seconds", "Failure"]
    rows: list[list[Cell]] = [
        [e.agent, e.action_mode, e.oracle, e.task, e.clip, *e.initial, *e.final, e.model_calls, e.seconds, e.failure]
        for run in runs
        for e in run
    ]
    return Table(dict.fromkeys(columns, ""), rows)


def write_report(results: Results, runs: Sequence[Sequence[Episode]], film: Callable[[int], Path]) -> Summary:
    """Writes summary.json, summary.csv, episodes.csv and report.html. `film` is for the first agent's episodes."""
    results.save_summary(summary := summarise(runs))
    write_text(results.folder / "summary.csv", agents_table(summary.rows).csv())
    write_text(results.folder / "episodes.csv", episodes_table(runs).csv())
    sections = [agents_section("agents", "Agents", summary), *failures_sections(runs), videos_section(runs[0], film)]
    write_page(results.folder / "report.html", "lwm-gym evaluation", sections, results.run.facts())
    return summary
