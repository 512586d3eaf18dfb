"""Checks on users' input, with messages that name the cause and the valid choices."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral


def nearest(name: object, choices: Collection[str]) -> str:
    """A sentence that suggests the choice most like `name`, or nothing."""
    return "".join(f" Did you mean {close!r}?" for close in difflib.get_close_matches(str(name), choices, n=1))


def unknown(kind: str, name: object, choices: Collection[str], also: str = "") -> ValueError:
    """The error for a `name` that is not among `choices`. `also` lists what else is accepted."""
    valid = ", ".join(map(repr, choices)) + (f", {also}" if also else "")
    return ValueError(f"unknown {kind} {name!r}.{nearest(name, choices)} Valid choices: {valid}.")


class UnexpectedKeywordError(TypeError, ValueError):
    """A TypeError, which libraries look for when they try a keyword out; and a ValueError, like all other bad input."""


def check_keywords(function: str, given: Collection[str], choices: Collection[str]) -> None:
    """Refuse a keyword that is not among `choices`, in Python's own words."""
    for name in given:
        if name not in choices:
            raise UnexpectedKeywordError(
                f"{function}() got an unexpected keyword argument {name!r}.{nearest(name, choices)} "
                f"Valid choices: {', '.join(map(repr, choices))}."
            )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed; in the lwm-gym folder, run: pip install '.[{extra}]'", name=error.name
        ) from error


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Refuse a `name` that is not among `choices`."""
    if not isinstance(name, str) or name not in choices:
        raise unknown(kind, name, choices)


def check_count(name: str, value: object, low: int, high: int) -> None:
    """Refuse all but a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, got {value!r}")
