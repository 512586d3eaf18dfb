"""Runs jobs in worker processes, so that one which fails, or crashes its process, costs only itself."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch

Outcome = str | ValueError
"""A job's remark, or what was wrong with its input."""


def _attempt(job: Callable[[], str]) -> Outcome:
    try:
        return job()
    except ValueError as error:
        return ValueError(str(error))


def _start_worker() -> None:
    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    torch.set_num_threads(1)
    threading.Thread(target=follow_parent, daemon=True).start()  # or a killed import would leave its workers running


def run_jobs(
    jobs: Mapping[str, Callable[[], str]], workers: int, doing: str = "import {}: reading it"
) -> Iterator[Outcome]:
    """Each named job's outcome, in order. With no workers, the jobs run in this process.

    `doing` words a crash, with the job's name in its braces.
    """
    if workers == 0:
        yield from map(_attempt, jobs.values())
        return
    names = list(jobs)
    done = 0
    alone = False
    while done < len(names):
        # After a crash, the first unfinished job runs alone, to see whether it was the cause.
        some = names[done : done + 1] if alone else names[done:]
        pool = ProcessPoolExecutor(min(workers, len(some)), multiprocessing.get_context("spawn"), _start_worker)
        try:
            for outcome in pool.map(_attempt, [jobs[name] for name in some]):
                done += 1
                yield outcome
            alone = False
        except BrokenProcessPool:
            if alone:
                done += 1
                yield ValueError(f"cannot {doing.format(some[0])} crashed, or ran out of memory")
            alone = not alone
        finally:
            pool.shutdown(cancel_futures=True)
