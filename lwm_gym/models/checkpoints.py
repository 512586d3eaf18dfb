"""A checkpoint is a folder with `config.json` and `weights.safetensors`. Loading is strict."""

from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from ..core.storage import read_record, replacing, write_record


class Checkpointed(nn.Module):
    """A network that its `config`, a frozen dataclass, fully describes."""

    kind: ClassVar[str]
    config_class: ClassVar[type]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def save(self, folder: Path, half: bool = False) -> None:
        """`half` stores float16, for half the size."""
        state = {
            key: value.to("cpu", torch.float16 if half else torch.float32) for key, value in self.state_dict().items()
        }
        with replacing(folder / "weights.safetensors") as scratch:
            save_file({key: value.contiguous() for key, value in state.items()}, scratch)
        write_record(folder / "config.json", self.kind, self.config)


M = TypeVar("M", bound=Checkpointed)


def load_checkpoint(folder: str | Path, *classes: type[M]) -> M:
    """The frozen float32 model, on the CPU. It must be of one of `classes`."""
    settings, weights = (Path(folder).expanduser() / name for name in ("config.json", "weights.safetensors"))
    for path in (settings, weights):
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing; pass a folder that `lwm train` wrote, with both its files")
    config: Any = read_record(settings, {cls.kind: cls.config_class for cls in classes})
    with torch.random.fork_rng(devices=[]):  # building a network must not move the user's random stream
        model = next(cls for cls in classes if isinstance(config, cls.config_class))(config)
    try:
        state = load_file(weights)
    except SafetensorError as error:
        raise ValueError(f"{weights} is corrupt ({error}); copy it again, or train again") from error
    wanted, found = ({key: tuple(value.shape) for key, value in part.items()} for part in (model.state_dict(), state))
    if wrong := sorted(key for key in wanted | found if wanted.get(key) != found.get(key)):
        raise ValueError(
            f"{weights} does not match {settings} in {len(wrong)} tensor(s): {wrong[0]} is "
            f"{found.get(wrong[0], 'absent')} but should be {wanted.get(wrong[0], 'absent')}; "
            "use the two files that were saved together"
        )
    if broken := [key for key, value in state.items() if not value.isfinite().all()]:
        raise ValueError(f"{weights} has NaN or infinite values in {broken[0]}; train again with a lower rate")
    model.load_state_dict(state)
    return model.eval().requires_grad_(False)
