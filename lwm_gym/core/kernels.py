"""How loops are compiled for the CPU. The machine code is kept on disk between runs, where there is a place for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

single: Any = np.float32
"""For the numbers in a kernel. A plain one would make its whole expression float64, at half the speed."""


def _compiler(**options: bool) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, error_model="numpy", **options)
        except RuntimeError:  # no folder is writable; a shared one such as /tmp would run whatever others put there
            return njit(function, error_model="numpy", **options)

    return decorate


kernel = _compiler(fastmath=True, nogil=True)
inlined = _compiler(fastmath=True, forceinline=True)
# With fastmath, a kernel that calls others can round differently when it is new than when it is read from disk.
exact = _compiler(nogil=True, forceinline=True)
