"""How loops are compiled for the CPU. The machine code is kept on disk between runs."""

from numba import njit

kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
