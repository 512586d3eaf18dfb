"""Refuses to score a model on motion that it was trained on, or that it cannot be shown not to have been."""

import re
from collections.abc import Collection, Iterable

from ..datasets.dataset import Recording
from ..datasets.sources import NYMERIA_NAME, UNLISTED_NYMERIA, archive_files, file_stem, source_of_clip
from ..importers.replay import SOURCE_DIGITS
from ..tasks.sources import DatasetTasks

_FILE_DIGEST = re.compile(f"[0-9a-f]{{{SOURCE_DIGITS}}}")


def refuse_training_data(tasks: object, numbers: Iterable[int], parts: Iterable[tuple[str, Collection[str]]]) -> None:
    """Raises ValueError unless the tasks with these `numbers` are held out from each (name, `trained_on`) pair."""
    if not isinstance(tasks, DatasetTasks):
        return
    recordings = [tasks.dataset.recordings[tasks.starts[number][0]] for number in numbers]
    for name, trained_on in parts:
        if leak := find_leak(recordings, trained_on):
            raise ValueError(f"{name} {leak}, or pass --allow-training-data")


def find_leak(recordings: Collection[Recording], trained_on: Collection[str]) -> str | None:
    """Why `recordings` are not held out from a model, and the remedy, as the rest of a sentence about it."""
    listed = {source_of_clip(source) for source in trained_on}
    # Of a motion file in a dataset of format 1, only its name is known.
    stems = {file_stem(source) for source in trained_on if file_stem(source) != source}
    sources = {recording.source for recording in recordings}
    if shared := {r.source for r in recordings if r.source in listed or file_stem(r.labels.clip) in stems}:
        return (
            f"was trained on {len(shared)} of the {len(sources)} recordings in these tasks, such as "
            f"{next(r.labels.clip for r in recordings if r.source in shared)}, so its figures would flatter it; use "
            "held-out tasks (see `lwm data split`)"
        )
    if UNLISTED_NYMERIA in listed and any(NYMERIA_NAME.search(source) for source in sources):
        return (
            "comes from an official checkpoint, which trained on most of Nymeria and does not say on which sequences; "
            "copy the authors' train/traj_names.txt beside that checkpoint (see docs/official.md)"
        )
    unnamed = {source for source in listed if _FILE_DIGEST.fullmatch(source)} - set(archive_files().values())
    if unnamed and (unknown := [r for r in recordings if not r.labels.source and r.source == r.labels.clip]):
        return (
            f"was trained on motion files, and {unknown[0].path} is from lwm-gym 0.1.0, which did not record whether "
            "it is one of them; import its motion again into a new folder"
        )
    return None
