"""How loops are compiled for the CPU. The machine code is kept on disk between runs, where there is a place for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

single: Any = np.float32
"""For the numbers in a kernel. A plain one would make its whole expression float64, at half the speed."""


def _compiler(fastmath: bool) -> Callable[[Callable[..., Any]], Any]:
    # A call that is not inlined reaches other machine code when it is new than when it is read from disk, and with
    # fastmath the two round differently.
    options: dict[str, Any] = {"fastmath": fastmath, "forceinline": True, "nogil": True, "error_model": "numpy"}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, **options)
        except RuntimeError:  # no folder is writable; a shared one such as /tmp would run whatever others put there
            return njit(function, **options)

    return decorate


kernel = _compiler(fastmath=True)
exact = _compiler(fastmath=False)
