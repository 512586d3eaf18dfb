"""The report on agents that played the same tasks."""

from collections.abc import Sequence

from ..core.storage import write_text
from ..evaluation.episodes import Episode
from ..evaluation.results import Results
from ..evaluation.statistics import Summary, summarise
from .page import Section, write_page
from .plots import Bars
from .tables import Cell, Table, agents_table, episodes_table, figures_table, name_of
from .videos import Film, videos_section
from .wording import BRACKETS, counted, in_a_sentence, introduction, verdict, with_distinct_names

_TRACEBACKS_SHOWN = 50


def agents_section(name: str, title: str, summary: Summary, text: str = "") -> Section:
    """The verdict, the ranking and its plot. `text` says what is compared."""
    summary = with_distinct_names(summary)
    measure = summary.rows[0].measure
    caption = f"{measure} in metres; shorter is better. Lines are 95% intervals."
    plot = Bars(caption, {name_of(row): row.mje for row in summary.rows})
    size = f"{counted(summary.tasks, 'task')} from {counted(summary.clips, 'clip')}"
    text = f"{text} Ranked by {in_a_sentence(measure)} on {size}. {BRACKETS}"
    return Section(name, title, text.lstrip(), agents_table(summary.rows), plots=[plot], verdict=verdict(summary))


def groups_sections(summary: Summary) -> list[Section]:
    """A section by distance band and by sight; or none, for the episodes of earlier releases."""
    if not summary.groups:
        return []
    names = list(map(name_of, with_distinct_names(summary).rows))
    text = f'Each gap is paired with "{names[0]}", on the same goals. {BRACKETS}'
    return [
        Section("groups", "By distance and sight", text, figures_table(summary.groups, names, summary.rows[0].measure))
    ]


def failures_sections(runs: Sequence[Sequence[Episode]]) -> list[Section]:
    """A section with each distinct error, its tasks and its first traceback; or none, if no episode failed."""
    failed = [episode for run in runs for episode in run if episode.failure]
    if not failed:
        return []
    alike: dict[str, list[Episode]] = {}
    for episode in failed:
        alike.setdefault(f"{episode.agent}, in {episode.action_mode} mode: {episode.failure}", []).append(episode)
    details = []
    for line, episodes in list(alike.items())[:_TRACEBACKS_SHOWN]:
        trace = episodes[0].traceback or "The release that ran this episode kept no traceback."
        tasks = "\n".join(episode.task for episode in episodes)
        details.append((f"{line} ({counted(len(episodes), 'task')})", f"{trace.rstrip()}\n\nTasks:\n{tasks}"))
    text = f"{counted(len(failed), 'episode')} failed. Each is scored where the body then stood, and is in every mean."
    if len(alike) > len(details):
        text += f" Only {len(details)} of the {len(alike)} distinct errors are shown; the CSV files have them all."
    rows: list[list[Cell]] = [[episode.agent, episode.task, episode.failure] for episode in failed]
    table = Table(dict.fromkeys(("Agent", "Task", "Error"), ""), rows)
    return [Section("failures", "Failures", text, table, details=details)]


def write_report(
    results: Results,
    runs: Sequence[Sequence[Episode]],
    film: Film,
    filmed: Sequence[Episode] = (),
    notes: Sequence[str] = (),
) -> Summary:
    """Write summary.json, summary.csv, episodes.csv and report.html.

    `film` is for the episodes `filmed`, by default the first agent's. `notes` say what the report leaves out.
    """
    summary = summarise(runs)
    results.save_summary(summary)
    write_text(results.folder / "summary.csv", agents_table(summary.rows).csv())
    write_text(results.folder / "episodes.csv", episodes_table(runs).csv())
    sections = [
        agents_section("agents", "Ranking", summary),
        *groups_sections(summary),
        *failures_sections(runs),
        videos_section(filmed or runs[0], film),
    ]
    paragraphs = [*introduction(results.run), *notes]
    write_page(results.folder / "report.html", "lwm-gym evaluation", paragraphs, sections, results.run.facts())
    return summary
