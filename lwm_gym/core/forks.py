"""Tells whether this process is a fork, which has its parent's memory but none of its threads."""

import multiprocessing
import os

_IMPORTED_BY = os.getpid()


def is_fork() -> bool:
    """The start method also gives away a worker that was forked before this package was imported."""
    if os.getpid() != _IMPORTED_BY:
        return True
    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method(allow_none=True) == "fork"
