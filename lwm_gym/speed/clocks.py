"""Stopwatches."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import torch

T = TypeVar("T")


def timed(work: Callable[[], T], device: torch.device | None = None) -> tuple[T, float]:
    """The result, and the seconds until `device` has finished too. None stands for the current GPU, if it is in use."""
    _wait(device)
    start = time.perf_counter()
    result = work()
    _wait(device)
    return result, time.perf_counter() - start


def _wait(device: torch.device | None) -> None:
    if device is None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    elif device.type != "cpu":
        torch.accelerator.synchronize(device)


@contextmanager
def watching(owner: type, method: str, device: torch.device | None = None) -> Iterator[list[float]]:
    """Yields a list that gains the seconds of every call to the method, which works on `device`."""
    seconds: list[float] = []
    original = getattr(owner, method)

    def watched(*args: Any, **keywords: Any) -> Any:
        result, spent = timed(lambda: original(*args, **keywords), device)
        seconds.append(spent)
        return result

    with patch.object(owner, method, watched):
        yield seconds
