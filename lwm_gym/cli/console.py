"""Terminal output that the commands share. Progress and problems go to stderr, results to stdout."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

# Markup is off so that users' file names are printed as they are.
results = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar(shown: bool = True) -> Progress:
    """A bar on stderr, to use in a `with` block."""
    label = TextColumn("{task.description}", markup=False)
    return Progress(label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=messages, disable=not shown)
