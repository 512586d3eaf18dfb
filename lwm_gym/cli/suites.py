"""`lwm suites`: run agents on the suites, and report them beside the stored baselines."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import tyro

from ..core.errors import check_count
from ..evaluation.baselines import BUNDLED, load_baselines
from ..evaluation.suite_runs import QUICK_TASKS, SMALL_CEM, SuiteRun, SuiteSettings
from ..report.suites import READING, SuiteResult, write_suites_report
from ..tasks.suites import FIXED_TASKS, SUITES
from .console import messages, progress_bar, results
from .evaluate import RETRY, raise_failures
from .parallel import run_jobs
from .tables import print_table

_SETTINGS = SuiteSettings()
_opened = cache(SuiteRun.open)  # once in each process


def _play(run: SuiteRun, number: int, retry_failed: bool) -> str:
    _opened(run).play(number, retry_failed)
    return ""


def suites(
    out: Path,
    agent: tuple[str, ...] = (SMALL_CEM,),
    only: tuple[str, ...] = tuple(SUITES),
    quick: bool = False,
    num_tasks: int | None = None,
    settings: Annotated[SuiteSettings, tyro.conf.arg(name="")] = _SETTINGS,
    videos: bool = False,
    baselines: Path | None = None,
    retry_failed: bool = False,
    workers: int = 2,
) -> None:
    """Run agents on the suites, which need no data, and report them beside the stored baselines.

    Args:
        out: The results folder. Episodes already in it are not run again.
        agent: Each is NAME[@MODE][,SETTING=VALUE...], as for `lwm eval`. The others are compared with the first.
        only: The suites to run.
        quick: Only the first few tasks of each suite. A later run in the same folder adds the rest.
        num_tasks: For each suite. By default, all 256.
        videos: Put the first agent's best, median and worst episodes of each suite on the page.
        baselines: A file from scripts/make_baselines.py, in place of the bundled one.
        retry_failed: Replace the stored episodes in which an agent failed.
        workers: Processes that play episodes, on one thread each. With 0, this one does.
    """
    check_count("workers", workers, 0, 1024)
    if quick and num_tasks is not None:
        raise ValueError("--quick chooses the number of tasks; pass either it or --num-tasks")
    if not only:
        raise ValueError(f"name at least one suite after --only: {', '.join(SUITES)}")
    out = out.expanduser()
    usual = FIXED_TASKS if num_tasks is None else num_tasks
    counts = {suite: QUICK_TASKS.get(suite, usual) if quick else usual for suite in only}
    runs = [SuiteRun(out, suite, agent, settings, count) for suite, count in counts.items()]
    stored = load_baselines((baselines or BUNDLED).expanduser()) if baselines or BUNDLED.exists() else []
    _opened.cache_clear()
    evaluations = list(map(_opened, runs))
    jobs = {}
    for run, evaluation in reversed(list(zip(runs, evaluations, strict=True))):  # the long ones first, to end together
        evaluation.record_use()
        for number in evaluation.unplayed(retry_failed):
            jobs[f"task {number} of {run.suite}"] = partial(_play, run, number, retry_failed)
    with progress_bar() as progress:
        for outcome in progress.track(run_jobs(jobs, workers, "play {}: it"), len(jobs), description="Tasks"):
            if isinstance(outcome, ValueError):
                raise outcome
    played = [
        SuiteResult(run.suite, one.results.run, one.collect(), partial(one.film, 0) if videos else None)
        for run, one in zip(runs, evaluations, strict=True)
    ]
    overview, notes = write_suites_report(out, played, stored)
    print_table(overview)
    results.print(" ".join([READING, *notes]), soft_wrap=True)
    messages.print(f"Report: {out / 'report.html'}")
    raise_failures([episode for result in played for run in result.episodes for episode in run], RETRY)
