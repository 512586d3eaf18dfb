"""Finds users' own classes and functions, named as `file.py:Name` or `module:Name`."""

import pkgutil
import re
import runpy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import check_choice


def is_plugin(name: object) -> bool:
    """Whether `name` has one of the two forms."""
    return isinstance(name, str) and re.fullmatch(r"(.+\.py|[A-Za-z_][\w.]+):[\w.]+", name) is not None


def plugin_file(name: object) -> Path | None:
    """The file in a `file.py:Name`, and None for anything else."""
    source = str(name).rpartition(":")[0]
    return Path(source).expanduser() if is_plugin(name) and source.endswith(".py") else None


def find_plugin(name: str, kind: str) -> Any:
    """The object called `name`. `kind` is what the user asked for, such as "agent"."""
    if (path := plugin_file(name)) is None:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import the {kind} {name!r}: {error}") from error
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path} for the {kind} {name!r}; check the path")
    found = _run(path.resolve(), path.read_bytes())
    attribute = name.rpartition(":")[2]
    if attribute not in found:
        own = [key for key, value in found.items() if getattr(value, "__module__", None) == found["__name__"]]
        check_choice(f"name in {path}", attribute, own)
    return found[attribute]


@lru_cache(maxsize=16)
def _run(path: Path, text: bytes) -> dict[str, Any]:
    """A file runs once until its `text` changes, so that a model and a cost from it share their classes."""
    return runpy.run_path(str(path))
