"""The one way in for motion files."""

import warnings
from pathlib import Path

from .bvh import read_bvh
from .motion import Motion
from .mvnx import read_mvnx
from .retarget import Hints, retarget

SUFFIXES = (".bvh", ".mvnx")
MAX_FILE_BYTES = {".mvnx": 4 * 2**30}  # XML takes far more room; the others may have 512 MiB


def read_motion(path: Path, hints: Hints | None = None) -> Motion:
    """Raises ValueError, naming the file, if it cannot be read or is not a human rig."""
    try:
        if path.stat().st_size > (most := MAX_FILE_BYTES.get(path.suffix.lower(), 2**29)):
            raise ValueError(f"it is over the limit of {most >> 20} MiB; split the take")
        with warnings.catch_warnings(action="ignore"):  # NumPy's, on numbers that are then refused
            return read_mvnx(path) if path.suffix.lower() == ".mvnx" else retarget(read_bvh(path), hints or Hints())
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot import {path}: {error}") from error
