"""The one way in for motion files."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .amass import lacks_motion, read_amass
from .amc import read_amc
from .bvh import read_bvh
from .kinds import MAX_BYTES, other_kind
from .motion import Motion
from .mvnx import read_mvnx
from .retarget import Hints, retarget


def is_motion(path: Path) -> bool:
    """Whether a search of a folder should take this file."""
    suffix = path.suffix.lower()
    return suffix in MAX_BYTES and not (suffix == ".npz" and lacks_motion(path))


def read_motion(path: Path, hints: Hints | None = None) -> Motion:
    """Raises ValueError, naming the file, if it cannot be read or is not a human rig."""
    hints = hints or Hints()
    with _checked(path), warnings.catch_warnings(action="ignore"):  # NumPy's, on numbers that are then refused
        match path.suffix.lower():
            case ".mvnx":
                return read_mvnx(path)
            case ".npz":
                return retarget(read_amass(path, hints.fps), hints)
            case ".amc":
                return retarget(read_amc(path, hints.fps), hints)
            case _:
                return retarget(read_bvh(path), hints)


def hash_motion(path: Path) -> "hashlib._Hash":
    """The SHA-256 of a motion file. Raises ValueError as `read_motion` does."""
    with _checked(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256")


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    """Refuses a file of another kind or size, and names the file in any error."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".asf":
            raise ValueError("it is a skeleton with no motion; name its .amc files, or their folder")
        if suffix not in MAX_BYTES:
            raise other_kind(f"{suffix or 'extensionless'} files are not read")
        if path.stat().st_size > MAX_BYTES[suffix]:
            raise ValueError(f"it is over the limit of {MAX_BYTES[suffix] >> 20} MiB; split the take")
        yield
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot import {path}: {error}") from error
