"""Says whose each motion file is, so that a take which is renamed or copied stays one take of one subject."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..datasets.dataset import Dataset
from .mocap.files import hash_motion
from .replay import SOURCE_DIGITS


class Take(NamedTuple):
    """A motion file to import."""

    path: Path
    subject: str
    clips: list[str]  # that the dataset has of it already


def identify_takes(dataset: Dataset, paths: Sequence[Path], subject: str | None) -> tuple[list[Take], list[str]]:
    """One take for each distinct content among `paths`, and remarks on any that do not get the subject expected.

    A file that the dataset has keeps its subject. Others get `subject`, or else their folder's: its name, or the name
    that it had before, if it holds every take of one of the dataset's subjects.
    """
    clips: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by source, then subject
    known: dict[str, set[str]] = defaultdict(set)  # each subject's sources
    for recording in Dataset(dataset.folder).recordings.values():  # afresh, as `dataset` is sent to workers
        labels = recording.labels
        clips[labels.source].setdefault(labels.subject, []).append(labels.clip)
        known[labels.subject].add(labels.source)
    sources = {path: _source(path) for path in paths}
    folders: dict[Path, set[str]] = defaultdict(set)
    for path, source in sources.items():
        folders[path.resolve().parent].add(source)
    owners = {folder: _owner(folder.name, held, known) for folder, held in folders.items()}

    takes: dict[str, Take] = {}
    kept: Counter[tuple[str, str]] = Counter()
    for path, source in sources.items():
        folder = path.resolve().parent
        who = subject or owners[folder]
        if clips[source] and who not in clips[source]:
            who = min(clips[source])
        take = takes.setdefault(source, Take(path, who, clips[source].get(who, [])))
        if take.subject != (expected := subject or folder.name):
            kept[expected, take.subject] += 1
    remarks = [
        f"{count} of the files of {expected!r} go under the subject {who!r}, who has the same takes; "
        "to change a subject, import into a new folder"
        for (expected, who), count in kept.items()
    ]
    return list(takes.values()), remarks


def _source(path: Path) -> str:
    try:
        return hash_motion(path).hexdigest()[:SOURCE_DIGITS]
    except ValueError:  # its import will say why
        return str(path)


def _owner(name: str, held: set[str], known: dict[str, set[str]]) -> str:
    """The subject of a folder of this `name` that holds these sources."""
    former = [subject for subject, sources in known.items() if sources <= held]
    return former[0] if name not in known and len(former) == 1 else name
