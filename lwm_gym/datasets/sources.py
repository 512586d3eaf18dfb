"""A recording's source names its motion, and is the same for every import of it. Checkpoints list sources.

It is a digest for a motion file, `actor-SEED-NUMBER-HOME` for the procedural actor, and the name of a Nymeria sequence.
Datasets of format 1 hold only the clip's name, and so do the lists of the models that trained on them.
"""

import re
from functools import cache
from pathlib import Path

from ..core.storage import read_json
from ..sim.homes import TRAINING_HOMES, UNSEEN_HOMES

UNLISTED_NYMERIA = "unlisted Nymeria sequences"
"""Stands in a model's list for the sequences that it trained on, when it is not known which they were."""
NYMERIA_NAME = re.compile(r"\d{8}_s\d+_(?P<subject>.+)_act\d+_\w+")
_ACTOR_CLIP = re.compile(r"actor-(?P<seed>\d+)-(?P<number>\d+)-\d+-(?P<first_home>\d+)")
_HOMES = {homes[0]: homes for homes in (TRAINING_HOMES, UNSEEN_HOMES)}


@cache
def archive_files() -> dict[str, str]:
    """The source of each motion file in the benchmark's archive, by its name without the suffix."""
    return read_json(Path(__file__).with_name("archive-files.json"), "table of motion files")


def file_stem(clip: str) -> str:
    """The name of the motion file that `clip` came from, without the digest that an import adds."""
    return re.sub(r"-[0-9a-f]{8}$", "", clip)


def source_of_clip(clip: str) -> str:
    """The source of a clip of format 1, where its name tells it. Anything else is returned as it is."""
    if (actor := _ACTOR_CLIP.fullmatch(clip)) and (homes := _HOMES.get(int(actor["first_home"]))):
        return f"actor-{actor['seed']}-{actor['number']}-{homes[int(actor['number']) % len(homes)]}"
    return archive_files().get(file_stem(clip), clip)


def read_sequence_list(path: Path) -> frozenset[str]:
    """The names in a text file of one sequence a line, as the authors' `traj_names.txt` is."""
    try:
        names = frozenset(line.strip() for line in path.expanduser().read_text("utf-8-sig").splitlines()) - {""}
        if not names:
            raise ValueError("it is empty")
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot read {path} as a list of sequences ({error}); pass a text file with one name a line"
        ) from error
    return names
