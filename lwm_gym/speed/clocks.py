"""Stopwatches."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds until a GPU has finished too."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    clock, result = time.perf_counter(), work()
    wait()
    return result, time.perf_counter() - clock


@contextmanager
def watching(owner: type, method: str) -> Iterator[list[float]]:
    """Yields a list that gains the seconds of every call to the method."""
    seconds, original = [], getattr(owner, method)

    def watched(*args: Any) -> Any:
        result, spent = timed(lambda: original(*args))
        seconds.append(spent)
        return result

    with patch.object(owner, method, watched):
        yield seconds
