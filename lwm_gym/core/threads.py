"""Spreads kernels, which release the GIL, over as many threads as torch is set to use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

PIXELS_A_JOB = 2**14
"""Enough work to be worth handing to a thread."""


def run_all(jobs: Sequence[Callable[[], object]]) -> None:
    """Run `jobs`, which must not depend on each other. No thread outlives the call, so a process may still fork."""
    threads = min(torch.get_num_threads(), len(jobs) // 2)

    def run(first: int) -> None:
        for job in jobs[first :: max(threads, 1)]:
            job()

    if threads < 2:
        return run(0)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, range(threads)))
