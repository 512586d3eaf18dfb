"""Versioned JSON records, tensor files, and writes that never leave half a file."""

import argparse
import json
import pickle
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from .errors import nearest

FORMAT_VERSION = 5
"""Each version only adds fields that have defaults, so the older ones are read as they are."""
MAX_RECORD_BYTES = 64 * 2**20
T = TypeVar("T")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Save a safetensors file, with the permissions of any other new file."""
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors puts a private file in its place, whatever the umask
        try:
            save_file({key: value.contiguous() for key, value in tensors.items()}, scratch, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path} ({error}); free some disk space, and run again") from error
        scratch.chmod(mode)


def write_text(path: Path, text: str) -> None:
    """Save as UTF-8, with the line ends as they are."""
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", newline="")


def read_torch_file(path: Path) -> dict[str, Any]:
    """A dictionary that `torch.save` wrote. No code in it runs, and its tensors stay on disk until they are used."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; copy it again")
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is cut short, or is not a file from torch.save; copy or download it again")
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            contents = torch.load(path, "cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise ValueError(
            f"{path} holds code or objects other than tensors, which are not safe to load; "
            "if you trust it, open it yourself and save only its tensors"
        ) from error
    except (RuntimeError, EOFError, LookupError, ValueError, TypeError, AssertionError) as error:
        raise ValueError(f"{path} is damaged ({error}); copy or download it again") from error
    if not isinstance(contents, dict):
        raise ValueError(f"{path} holds a {type(contents).__name__}, not a dictionary of tensors; check the path")
    return contents


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(record: Any, defaults: bool = True) -> Any:
    """A dataclass as plain dictionaries and lists, with or without the fields that have their `defaults`."""
    return _adapter(type(record)).dump_python(record, mode="json", exclude_defaults=not defaults)


def from_json(cls: type[T], fields: object, problem: str) -> T:
    """The inverse of `as_json`. A ValueError begins with `problem`, and names the fields at fault."""
    try:
        return _adapter(cls).validate_python(fields, extra="forbid")
    except ValidationError as error:
        schema = _adapter(cls).json_schema()
        known = {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())}
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'its settings'}: "
            + (f"no such setting.{nearest(fault['loc'][-1], known)}" if "unexpected" in fault["type"] else fault["msg"])
            for fault in error.errors()[:5]
        )
        raise ValueError(f"{problem}: {'; '.join(faults)}") from error


def read_json(path: Path, kind: str) -> Any:
    """The file's contents. A ValueError says that it is no `kind`."""
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise ValueError(f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {path} as a {kind}: {error}") from error


def write_record(path: Path, kind: str, record: Any) -> None:
    """Save a dataclass as JSON, under the name and version of its format."""
    write_text(path, json.dumps({"format": kind, "format_version": FORMAT_VERSION, **as_json(record)}, indent=1) + "\n")


def read_record(path: Path, classes: dict[str, type[T]]) -> T:
    """The inverse of `write_record`, for one of the formats in `classes`. Raises ValueError for anything else."""
    fields = read_json(path, kind := " or ".join(classes))
    found = fields.pop("format", None) if isinstance(fields, dict) else None
    if not isinstance(found, str) or found not in classes:
        raise ValueError(f"{path} describes a {found or 'file of another program'}, but a {kind} is needed here")
    if (version := fields.pop("format_version", None)) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade lwm-gym"
        )
    return from_json(classes[found], fields, f"{path} is not a valid {found}")
