"""Versioned JSON records, and writes that never leave half a file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

FORMAT_VERSION = 1
T = TypeVar("T")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_record(path: Path, kind: str, record: Any) -> None:
    """Save a dataclass as JSON, under the name and version of its format."""
    fields = TypeAdapter(type(record)).dump_python(record, mode="json")
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"format": kind, "format_version": FORMAT_VERSION, **fields}, indent=1) + "\n")


def read_record(path: Path, classes: dict[str, type[T]]) -> T:
    """The inverse of `write_record`, for one of the formats in `classes`. Raises ValueError for anything else."""
    kind = " or ".join(classes)
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {path} as a {kind}: {error}") from error
    found = fields.pop("format", None) if isinstance(fields, dict) else None
    if not isinstance(found, str) or found not in classes:
        raise ValueError(f"{path} describes a {found or 'file of another program'}, but a {kind} is needed here")
    if (version := fields.pop("format_version", None)) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}; upgrade lwm-gym"
        )
    try:
        return TypeAdapter(classes[found]).validate_python(fields)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise ValueError(f"{path} is not a valid {found}: {problems}") from error
