"""The one way in for motion files."""

import warnings
from pathlib import Path

from .bvh import read_bvh
from .motion import Motion
from .mvnx import read_mvnx
from .retarget import Hints, retarget

SUFFIXES = (".bvh", ".mvnx")
MAX_BVH_BYTES, MAX_MVNX_BYTES = 2**29, 2**32


def read_motion(path: Path, hints: Hints | None = None) -> Motion:
    """Raises ValueError, naming the file, if it cannot be read or is not a human rig."""
    mvnx = path.suffix.lower() == ".mvnx"
    try:
        if path.stat().st_size > (most := MAX_MVNX_BYTES if mvnx else MAX_BVH_BYTES):
            raise ValueError(f"it is over the limit of {most >> 20} MiB; split the take")
        with warnings.catch_warnings(action="ignore"):  # NumPy's, on numbers that are then refused
            return read_mvnx(path) if mvnx else retarget(read_bvh(path), hints or Hints())
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot import {path}: {error}") from error
