"""Divides a dataset into train, val and test, keeping each motion, subject or location on one side."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..core.errors import unknown
from .dataset import UNKNOWN, Dataset, Recording

Grouping = Literal["recording", "subject", "location"]
SPLITS = ("train", "val", "test")
HELD_OUT_LOCATIONS = ("Loc_06", "Loc_19", "Loc_34")


def _group(recording: Recording, by: Grouping) -> str:
    group = recording.source if by == "recording" else getattr(recording.labels, by)
    if group == UNKNOWN:
        raise ValueError(f"the {by} of {recording.path} is not known; import it into a new folder with --metadata")
    return group


def assign(groups: Collection[str], test: Collection[str], val_share: float, test_share: float) -> dict[str, str]:
    """Each group's split. The `test` groups are the whole test split, if there are any; the rest go by a hash."""
    for name in set(test) - set(groups):
        raise unknown("test group", name, sorted(groups)[:200])
    others = sorted(set(groups) - set(test), key=lambda name: hashlib.sha256(name.encode()).digest())
    if not (val_share >= 0 and test_share >= 0 and val_share + test_share < 1):
        raise ValueError("val_share and test_share must be 0 or more, and add up to less than 1")
    val, more = (max(share > 0, round(share * len(groups))) for share in (val_share, 0 if test else test_share))
    if val + more >= len(others):
        raise ValueError(f"{len(groups)} groups leave none to train on; split by something finer, or set a share to 0")
    sides = ["val"] * val + ["train"] * (len(others) - val - more) + ["test"] * more
    return dict(zip(others, sides, strict=True)) | dict.fromkeys(test, "test")


def split_dataset(
    dataset: Dataset, out: Path, by: Grouping, test: Collection[str], val_share: float, test_share: float
) -> list[Dataset]:
    """Make `out`/train, val and test. They hold hard links, so they take no more space."""
    groups = {name: _group(recording, by) for name, recording in dataset.recordings.items()}
    if by == "location" and not test:
        test = set(HELD_OUT_LOCATIONS) & set(groups.values())
    sides = assign(set(groups.values()), test, val_share, test_share)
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
