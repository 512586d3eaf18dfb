"""The report on the suites: the agents that were run, beside the stored baselines and standing still."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.storage import write_text
from ..evaluation.baselines import Baseline, on_tasks_of
from ..evaluation.breakdown import ALL_GOALS, break_down
from ..evaluation.episodes import Episode
from ..evaluation.results import Run
from ..evaluation.statistics import standing_still
from .comparison import failures_sections
from .page import Section, write_page
from .tables import Table, figures_table
from .videos import Film, videos_section
from .wording import MJE

READING = (
    "Brackets are 95% intervals, from resampling homes. A gap is the row's figure less the first agent's, paired on "
    "the same goals. Where a stored baseline has fewer goals than the first agent, compare them by the gaps."
)
_OVERVIEW = ("Agent", "Suite", "Goals", "Success", "Path efficiency", "MJE (m)", "Share of start", "MJE gap (m)")


@dataclass(frozen=True)
class SuiteResult:
    """What the agents did in one suite."""

    suite: str
    run: Run
    episodes: Sequence[Sequence[Episode]]  # each agent's
    film: Film | None = None  # of the first agent


def _name(episode: Episode, *remarks: str) -> str:
    remarks = (*["joint"] * (episode.action_mode == "joint"), *["oracle"] * episode.oracle, *remarks)
    return f"{episode.agent} ({', '.join(remarks)})" if remarks else episode.agent


def _table(result: SuiteResult, baselines: Sequence[Baseline]) -> Table:
    """Every group's figures, with the suite's name after the agent's."""
    own = [*result.episodes, list(map(standing_still, result.episodes[0]))]
    names = [_name(run[0]) for run in own] + [_name(baseline.episodes[0], "stored") for baseline in baselines]
    table = figures_table(break_down([*own, *(baseline.episodes for baseline in baselines)]), names)
    rows = [[row[0], result.suite, *row[1:]] for row in table.rows]
    return Table({"Agent": "", "Suite": ""} | table.columns, rows)


def _provenance(baseline: Run, run: Run) -> str:
    """What a baseline was made with, and whether a model of the same name has other weights now."""
    model, policy, cost = (baseline.settings[key] for key in ("planning_model", "policy", "cost"))
    text = f"Stored baselines are from lwm-gym {baseline.version}, with {model}, {policy} and the {cost} cost."
    for key in ("planning_model", "policy"):
        if baseline.settings[key] == run.settings[key] and baseline.digests.get(key) != run.digests.get(key):
            text += f" The weights of {run.settings[key]} have changed since."
    return text


def write_suites_report(
    folder: Path, results: Sequence[SuiteResult], baselines: Sequence[Baseline]
) -> tuple[Table, list[str]]:
    """Write report.html and suites.csv. Returns the table over all goals of each suite, and its notes."""
    stored = [on_tasks_of(result.episodes[0], baselines) for result in results]
    tables = list(map(_table, results, stored))
    whole = Table(tables[0].columns, [row for table in tables for row in table.rows])
    overview = Table(whole.columns, [row for row in whole.rows if row[2] == ALL_GOALS])
    notes = sorted({_provenance(one.run, results[0].run) for some in stored for one in some})
    notes = notes or ["No stored baseline has these tasks."]
    sections = [Section("overview", "All goals", READING, overview)]
    for result, table in zip(results, tables, strict=True):
        shown = table.only([heading for heading in table.columns if heading != "Suite"])
        sections.append(Section(result.suite, result.suite, f"Task set: {result.run.task_set}.", shown))
        if result.film:
            videos = videos_section(result.episodes[0], result.film)
            sections.append(replace(videos, name=f"{result.suite}-videos", title=f"{result.suite}: videos"))
    sections += failures_sections([run for result in results for run in result.episodes])
    run = results[0].run
    introduction = [
        "In each task an agent has a first-person view and a goal image, and must move a human upper body to the pose "
        f"from which the goal image was taken. {MJE}",
        f"The simulator steps the env, and the agents plan in {run.settings['planning_model']}.",
        *notes,
    ]
    facts = {key: value for key, value in run.facts().items() if not key.startswith(("goal", "tasks"))}
    write_text(folder / "suites.csv", whole.csv())
    write_page(folder / "report.html", "lwm-gym suites", introduction, sections, facts)
    return overview.only(_OVERVIEW), notes
