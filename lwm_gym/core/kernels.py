"""How loops are compiled for the CPU. The machine code is kept on disk between runs."""

from numba import njit

kernel = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
inlined = njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
# With fastmath, a kernel that calls others can round differently when it is new than when it is read from disk.
exact = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)
