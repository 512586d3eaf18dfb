"""What the authors' two checkpoint formats share: a state dict from `torch.save`, and a YAML file beside it."""

import re
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from ...datasets.sources import UNLISTED_NYMERIA, read_sequence_list

_MAX_YAML_BYTES = 2**18
_TRAINING_LIST = "traj_names.txt"


class State(dict[str, Tensor]):
    """The tensors of the file at `path`, without the prefixes that compiling and parallel training add."""

    def __init__(self, path: Path, kind: str, tensors: object) -> None:
        if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
            raise ValueError(f"{path} is not {kind}: it holds no state dict where one has it; check the path")
        super().__init__((re.sub(r"^(_orig_mod\.|module\.)+", "", str(key)), value) for key, value in tensors.items())
        self.path = path
        self.kind = kind

    def shape(self, key: str, axes: int) -> tuple[int, ...]:
        """Of the tensor at `key`, which must have this many `axes`."""
        if key not in self or self[key].ndim != axes or not self[key].numel():
            raise ValueError(f"{self.path} is not {self.kind}: it has no {key} with {axes} axes; check the path")
        return tuple(self[key].shape)

    def count(self, prefix: str) -> int:
        """How many numbered modules follow `prefix`."""
        return len({key.removeprefix(prefix).partition(".")[0] for key in self if key.startswith(prefix)})


def read_yaml_beside(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """The YAML file with the checkpoint's name, or config.yaml, or else the only one in its folder."""
    found = sorted(file for file in path.parent.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
    stem = re.sub(r"(\.pth|\.pt|\.tar)+$", "", path.name)
    found = [file for file in found if file.stem == stem] or [file for file in found if file.stem == "config"] or found
    if len(found) > 1:
        raise ValueError(
            f"it is unclear which of {', '.join(f.name for f in found)} describes {path}; name it {stem}.yaml"
        )
    if not found:
        return None
    try:
        if found[0].stat().st_size > _MAX_YAML_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_YAML_BYTES >> 10} KiB")
        settings = yaml.safe_load(found[0].read_bytes())
        if not isinstance(settings, dict):
            raise ValueError("it holds no 'key: value' lines")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {found[0]} ({error}); mend it, or move it away from the checkpoint") from error
    return found[0], settings


def read_training_list(checkpoint: Path, name: str | None) -> frozenset[str]:
    """The sequences that it trained on, which the file does not hold: from the list at `name`, or the one beside it."""
    path = checkpoint.parent / Path(name or _TRAINING_LIST).expanduser()
    return read_sequence_list(path) if name or path.exists() else frozenset({UNLISTED_NYMERIA})


def check_agreement(checkpoint: Path, source: Path, settings: dict[str, Any], actual: dict[str, Any]) -> None:
    """What the YAML file `source` says must be what the tensors show."""
    for key, value in actual.items():
        if settings.get(key) not in (None, value):
            said = settings[key] if isinstance(settings[key], str | int | float) else "a list"
            raise ValueError(
                f"{source} says {key}: {said}, but the tensors in {checkpoint} show {value}; "
                "put the YAML file of the same run beside the checkpoint"
            )
