"""A checkpoint is a folder with `config.json` and `weights.safetensors`. Loading is strict."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ..core.devices import Runtime
from ..core.storage import as_json, read_record, write_record, write_tensors

BUNDLED = Path(__file__).parents[1] / "weights"
FILES = ("config.json", "weights.safetensors")


class Checkpointed(nn.Module):
    """A network that its `config`, a frozen dataclass, fully describes."""

    kind: ClassVar[str]
    config_class: ClassVar[type]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.runtime = Runtime()
        self.trained_on: frozenset[str] = frozenset()
        """The sources of its training recordings, as far as they are known."""

    def save(self, folder: Path, half: bool = False) -> None:
        """`half` stores float16, for half the size."""
        state = {
            key: value.to("cpu", torch.float16 if half else torch.float32) for key, value in self.state_dict().items()
        }
        write_record(folder / FILES[0], self.kind, self.config)
        write_tensors(folder / FILES[1], state, {"trained_on": json.dumps(sorted(self.trained_on))})

    def deploy(self, runtime: Runtime) -> None:
        """Ready the frozen model to predict."""
        self.runtime = runtime
        self.to(runtime.device)

    def lower_precision(self) -> torch.autocast:
        """Around the networks, and not around geometry."""
        return torch.autocast(self.runtime.device.type.replace("meta", "cpu"), torch.bfloat16, self.runtime.bfloat16)


M = TypeVar("M", bound=Checkpointed)


def digest_weights(model: nn.Module) -> str:
    """16 hex digits that change with the model's settings or weights, and not with a setting that a release adds."""
    settings = (
        as_json(model.config, defaults=False) if isinstance(model, Checkpointed) else getattr(model, "config", "")
    )
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:16]


def assemble(build: Callable[[], M], state: dict[str, Tensor], source: Path, remedy: str) -> M:
    """The frozen float32 model with the weights in `state`, which came from `source`. It takes them without a copy."""
    try:
        # On "meta", wrong sizes are refused before any memory goes on them; but its first use takes seconds.
        with torch.random.fork_rng(devices=[]), torch.device("cpu" if source.is_relative_to(BUNDLED) else "meta"):
            model = build()
    except (TypeError, RuntimeError, AssertionError, ArithmeticError, LookupError, ValueError) as error:
        raise ValueError(f"the settings for {source} describe no network ({error}); {remedy}") from error
    wanted, found = ({key: tuple(value.shape) for key, value in part.items()} for part in (model.state_dict(), state))
    if wrong := sorted(key for key in wanted | found if wanted.get(key) != found.get(key)):
        raise ValueError(
            f"{source} does not match its settings in {len(wrong)} tensor(s): {wrong[0]} is "
            f"{found.get(wrong[0], 'absent')} but should be {wanted.get(wrong[0], 'absent')}; {remedy}"
        )
    state = {key: value.float() for key, value in state.items()}
    if broken := [key for key, value in state.items() if not value.sum().isfinite()]:
        raise ValueError(f"{source} has NaN or infinite values in {broken[0]}; use an earlier checkpoint")
    if any(
        name not in state and buffer.is_meta for name, buffer in model.named_buffers()
    ):  # computed ones, which no file holds
        with torch.random.fork_rng(devices=[]):  # building a network must not move the user's random stream
            model = build()
    model.load_state_dict(state, assign=True)
    return model.eval().requires_grad_(False)


def load_checkpoint(folder: str | Path, *classes: type[M]) -> M:
    """The frozen float32 model, on the CPU. It must be of one of `classes`."""
    settings, weights = (Path(folder).expanduser() / name for name in FILES)
    for path in (settings, weights):
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing; pass a folder that `lwm train` wrote, with both its files")
    config: Any = read_record(settings, {cls.kind: cls.config_class for cls in classes})
    try:
        with safe_open(weights, "pt") as file:
            state = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a dict)
            trained_on = frozenset(json.loads((file.metadata() or {}).get("trained_on", "[]")))
    except (SafetensorError, ValueError, TypeError) as error:
        raise ValueError(f"{weights} is corrupt ({error}); copy it again, or train again") from error
    cls = next(cls for cls in classes if isinstance(config, cls.config_class))
    model = assemble(lambda: cls(config), state, weights, f"use the {settings.name} that was saved with it")
    model.trained_on = trained_on
    return model
