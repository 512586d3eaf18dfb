"""Divides a dataset into train, val and test, keeping each motion, subject or location on one side."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..core.errors import unknown
from .dataset import UNKNOWN, Dataset, Recording
from .sources import read_sequence_list

Grouping = Literal["recording", "subject", "location"]
SPLITS = ("train", "val", "test")
HELD_OUT_LOCATIONS = ("Loc_06", "Loc_19", "Loc_34")


def _group(recording: Recording, by: Grouping) -> str:
    group = recording.source if by == "recording" else getattr(recording.labels, by)
    if group == UNKNOWN:
        raise ValueError(f"the {by} of {recording.path} is not known; import it into a new folder with --metadata")
    return group


def _shuffled(groups: Collection[str]) -> list[str]:
    return sorted(groups, key=lambda name: hashlib.sha256(name.encode()).digest())


def assign(
    groups: Collection[str], test: Collection[str], val_share: float, test_share: float, train: Collection[str] = ()
) -> dict[str, str]:
    """Each group's split. The `test` groups, if there are any, are that whole split, and so are the `train` groups.

    The rest go by a hash. With `train`, val and test divide them in proportion to their shares.
    """
    for name in set(test) - set(groups):
        raise unknown("test group", name, sorted(groups)[:200])
    if both := sorted(set(train) & set(test)):
        raise ValueError(f"{both[0]} is named for both training and testing; pass two lists of the same split")
    if not (val_share >= 0 and test_share >= 0 and val_share + test_share < 1):
        raise ValueError("val_share and test_share must be 0 or more, and add up to less than 1")
    others = _shuffled(set(groups) - set(test) - set(train))
    if train and test:
        sides = ["val"] * len(others)
    elif train:
        if not others:
            raise ValueError("every sequence is on the training list, which leaves none to test on; import others")
        val = int(len(others) * val_share / (val_share + test_share)) if val_share else 0
        sides = ["val"] * val + ["test"] * (len(others) - val)
    else:
        val, more = (max(share > 0, round(share * len(groups))) for share in (val_share, 0 if test else test_share))
        if val + more >= len(others):
            raise ValueError(
                f"{len(groups)} groups leave none to train on; split by something finer, or set a share to 0"
            )
        sides = ["val"] * val + ["train"] * (len(others) - val - more) + ["test"] * more
    return dict(zip(others, sides, strict=True)) | dict.fromkeys(train, "train") | dict.fromkeys(test, "test")


def _listed(path: Path | None, groups: Collection[str]) -> frozenset[str]:
    """The `groups` that the list at `path` names. A dataset may be only a part of what it covers."""
    if path is None:
        return frozenset()
    if not (found := read_sequence_list(path).intersection(groups)):
        raise ValueError(
            f"{path} names none of the dataset's sequences; check the list, and that their folders had Nymeria's names"
        )
    return found


def split_dataset(
    dataset: Dataset,
    out: Path,
    by: Grouping,
    test: Collection[str],
    val_share: float,
    test_share: float,
    train_list: Path | None = None,
    test_list: Path | None = None,
) -> list[Dataset]:
    """Make `out`/train, val and test. They hold hard links, so they take no more space.

    The lists are text files that name sequences.
    """
    if (train_list or test_list) and by != "recording":
        raise ValueError(f"a list names sequences, so it cannot keep each {by} on one side; leave out --by")
    groups = {name: _group(recording, by) for name, recording in dataset.recordings.items()}
    names = set(groups.values())
    if by == "location" and not test:
        test = names.intersection(HELD_OUT_LOCATIONS)
    sides = assign(names, {*test, *_listed(test_list, names)}, val_share, test_share, _listed(train_list, names))
    parts = {side: Dataset.create(out / side, replace(dataset.header, tasks=None)) for side in SPLITS}
    for side, part in parts.items():
        if strays := [name for name in part.recordings if sides.get(groups.get(name, "")) != side]:
            raise ValueError(f"{part.folder} holds {strays[0]}, which this split puts elsewhere; use a new folder")
    for name, group in groups.items():
        if not (link := parts[sides[group]].path_of(name)).exists():
            link.parent.mkdir(exist_ok=True)
            try:
                link.hardlink_to(dataset.path_of(name))
            except OSError as error:
                raise OSError(f"cannot link {link} ({error.strerror}); put --out on the dataset's own disk") from error
    return [Dataset(part.folder) for part in parts.values()]
